// The loops of a product: over tasks, batches and cache blocks.

#ifndef EPIFUSE_LIB_CODEGEN_PRODUCT_TILEPRODUCT_H
#define EPIFUSE_LIB_CODEGEN_PRODUCT_TILEPRODUCT_H

#include "Blocking.h"
#include "TileBlock.h"
#include "epifuse/Codegen/Emit/Threads.h"

namespace epifuse {

/// Where the left matrix of a convolution begins in an epifuse.windows.
struct WindowRows {
  mlir::Value windows;
  Index pixel = 0;
  Index group = 0;
};

/// One product of a batch, as two-dimensional views.
struct Matrices {
  mlir::Value lhs;
  /// If it has windows, `lhs` only gives the sizes.
  WindowRows left;
  /// Depth x columns; or, if it is packed ahead, its first panel.
  Values rhs;
  /// The width of each matrix's panels, for those that are packed ahead.
  llvm::SmallVector<std::optional<Index>> packedWidths;
  /// Groups x columns for each matrix, if the weights have scales, and the same
  /// for any zero points. Like `rhs`, each may be packed ahead.
  Values scales;
  llvm::SmallVector<std::optional<Index>> scaleWidths;
  /// Those of quantized rows, or null.
  mlir::Value summaries;
  /// A row for each matrix, or null if no packed buffer holds it.
  Values columnSums;
  ResultArrays arrays;
  /// The indices of the batch loops.
  Indices batch;
};

/// One thread's share of one product of a batch.
struct ShareContext {
  Emitter &b;
  TiledProduct &product;
  const Matrices &matrices;
  ProductShape shape;
  Share share;
  const Schedule &schedule = product.schedule;

  /// The same with other columns.
  ShareContext between(Index firstColumn, Index endColumn) const {
    ShareContext part = *this;
    part.share.firstColumn = firstColumn;
    part.share.endColumn = endColumn;
    return part;
  }
};

/// Replaces the op by its tasks.
void tileProduct(TiledProduct &product);

/// `scratch` is the layout of the share's scratch memory.
void emitCacheBlocks(const ShareContext &context, const Scratch &scratch);

} // namespace epifuse

#endif // EPIFUSE_LIB_CODEGEN_PRODUCT_TILEPRODUCT_H
