// What a cache block keeps in its thread's scratch memory: panels, partial
// sums, padded row vectors, converted rows, and the sums that zero points need.

#ifndef EPIFUSE_LIB_CODEGEN_PRODUCT_BLOCKSCRATCH_H
#define EPIFUSE_LIB_CODEGEN_PRODUCT_BLOCKSCRATCH_H

#include "TileProduct.h"

namespace epifuse {

/// Rows, columns or depth: where a block begins, and its size.
struct Span {
  Index start = 0;
  Index size = 0;
};

/// What is the same for all blocks of one thread's share of a product.
struct BlockContext : ShareContext {
  const Scratch &scratch;
  Multiplication multiplication = shape.multiplication;
  /// Weights packed at another vector length may narrow the tiles.
  Index tileWidth = shape.width;
  Blocks blocks = {};
};

class BlockScratch : private BlockContext {
public:
  explicit BlockScratch(const BlockContext &context) : BlockContext(context) {}

  mlir::Value view(Index offset, mlir::Type element,
                   llvm::ArrayRef<Index> sizes, llvm::ArrayRef<Index> strides);
  Index updatesIn(Index depth) const;
  mlir::Value panels(Index offset, mlir::Type element, Index updates,
                     Index columns);
  mlir::Value columnSums(int64_t matrix, Index rows, Index columns);
  /// Copies `source` into panels at `offset` of the scratch memory.
  void pack(mlir::Value source, Index offset);
  /// Rows x updates, in the scratch memory.
  mlir::Value convertLeft(Span rows, Span depth);
  void sumRows(Span rows);
  /// The arrays of a block that are indexed like its result.
  CacheBlock sliceResult(Span rows, Span columns);

private:
  mlir::Operation *gatherWindows(Index row, Index k, mlir::Value destination,
                                 mlir::Value table = {});
  void sumWindows(Span rows);
  mlir::Value rowSums(Index rows, Index columns);
  /// The sums that the epilogue corrects for zero points with.
  void addZeroPointSums(CacheBlock &block, Span rows, Span columns);
};

} // namespace epifuse

#endif // EPIFUSE_LIB_CODEGEN_PRODUCT_BLOCKSCRATCH_H
