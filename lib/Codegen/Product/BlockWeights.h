// Where the tiles of a cache block find their weights, and which weights they
// prefetch meanwhile.

#ifndef EPIFUSE_LIB_CODEGEN_PRODUCT_BLOCKWEIGHTS_H
#define EPIFUSE_LIB_CODEGEN_PRODUCT_BLOCKWEIGHTS_H

#include "BlockScratch.h"

namespace epifuse {

/// The values of k that one row of `scales` covers.
Index groupDepthOf(Emitter &b, MatmulOp op, mlir::Value scales, Index depth);

class BlockWeights : private BlockContext {
public:
  explicit BlockWeights(const BlockContext &context)
      : BlockContext(context), memory(context) {}

  Panels packedAhead(mlir::Value matrix, Index width, Span columns, Span depth);
  /// Reads `source` in place; or, if it `packs`, from `offset` of the scratch
  /// memory. It is copied there now, but for the first columns that are
  /// `leftToTiles`.
  Panels plain(mlir::Value source, Index offset, Condition packs,
               Index leftToTiles, Span columns, Span depth);
  /// The working form of a block of matrix `number`, at `offset` of the scratch
  /// memory.
  Panels converted(size_t number, Index offset, Span columns, Span depth);
  mlir::Value scalesOf(size_t number, Span columns);
  Values scaleGroupsOf(size_t number, Span depth);

private:
  /// The elements from a block of weights to the one after it, or 0 if it is
  /// the last.
  Index toNextBlock(Span columns, Span depth, Index depthStride,
                    Index columnStride);
  /// Has the tiles prefetch the next strip; or `nextBlock`, if they are in the
  /// only strip of theirs.
  Panels prefetching(Panels panels, Span columns, mlir::Value nextBlock);
  mlir::Value columnsFrom(const Panels &panels, Index first, Index count);
  Panels storedPanels(mlir::Value matrix, Index width, Span columns,
                      Span depth);
  /// The stored weights of the block after this one.
  mlir::Value nextStoredBlock(const Panels &panels, Span columns, Span depth);

  BlockScratch memory;
};

} // namespace epifuse

#endif // EPIFUSE_LIB_CODEGEN_PRODUCT_BLOCKWEIGHTS_H
