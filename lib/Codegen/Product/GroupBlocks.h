// The cache blocks of a product whose left rows are quantized. Its rows and its
// weights take a byte a value at most, so K is never split. A block is a range
// of columns, whose weights, scales and zero points are first packed into
// scratch memory unless they are packed ahead. It is visited in bands of rows,
// and a band in strips of columns.

#ifndef EPIFUSE_LIB_CODEGEN_PRODUCT_GROUPBLOCKS_H
#define EPIFUSE_LIB_CODEGEN_PRODUCT_GROUPBLOCKS_H

#include "TileProduct.h"

namespace epifuse {

/// One thread's scratch memory, which is negative if it would overflow.
Index groupScratchBytes(MatmulOp op, const Schedule &schedule, Index depth,
                        Index columns, Index width, unsigned pointerBits);
/// The same at any vector length, for extents that may be unknown.
std::optional<int64_t> boundGroupScratch(MatmulOp op, const Schedule &schedule,
                                         llvm::ArrayRef<int64_t> extents);

/// Emits `share` of one product of a batch.
void emitGroupBlocks(const ShareContext &context);

} // namespace epifuse

#endif // EPIFUSE_LIB_CODEGEN_PRODUCT_GROUPBLOCKS_H
