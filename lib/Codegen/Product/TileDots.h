// A product with very few columns, such as a matrix times a vector, would leave
// most lanes of a register tile empty, and one with very few rows would spend
// its time packing weights that are used once. Both run as dot products
// instead: the lanes lie along the long side, whose matrix is read where it is.
// The sums of a chunk go to scratch memory, from where the epilogue takes them.

#ifndef EPIFUSE_LIB_CODEGEN_PRODUCT_TILEDOTS_H
#define EPIFUSE_LIB_CODEGEN_PRODUCT_TILEDOTS_H

#include "TileProduct.h"

namespace epifuse {

/// The most rows or columns for which dot products can be quicker, or 0 if the
/// static sizes of `op` rule them out.
int64_t chooseDotLimit(MatmulOp op, const Schedule &schedule,
                       const Target &target, bool reassociate);

/// Whether the types and operands of `op` allow them.
bool suitsDots(MatmulOp op);

/// For the sums of all right-hand matrices.
Index dotScratchBytes(const Schedule &schedule, const ProductShape &shape);

/// Emits a share as dot products where that pays, which may be just in its last
/// few columns, and calls `otherwise` for the rest.
void emitDotsOr(const ShareContext &context,
                llvm::function_ref<void(const ShareContext &)> otherwise);

/// Whether a batch of `count` products of this shape, of which `lanes` shows
/// one element each, is best given a lane for each product.
Condition paysAcrossBatch(Emitter &b, const TiledProduct &product,
                          const Matrices &lanes, const ProductShape &shape,
                          Index count);

/// Emits one element of each product of a batch. The matrices of `lanes` are
/// products x depth, and its other arrays 1 x products. Its `batch` holds the
/// position of the first element, in which `laneLoop` counts the products.
void emitDotsAcrossBatch(Emitter &b, TiledProduct &product,
                         const Matrices &lanes, unsigned laneLoop,
                         mlir::Value scratch);

/// The most products that the function above takes.
constexpr int64_t kBatchChunk = 256;

} // namespace epifuse

#endif // EPIFUSE_LIB_CODEGEN_PRODUCT_TILEDOTS_H
