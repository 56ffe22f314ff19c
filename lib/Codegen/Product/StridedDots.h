// Dot products on an in-order core with strided loads. The lanes lie down the
// columns of the larger matrix, and the sums of a dozen rows of the smaller one
// share each load, whose elements arrive while those sums are updated.

#ifndef EPIFUSE_LIB_CODEGEN_PRODUCT_STRIDEDDOTS_H
#define EPIFUSE_LIB_CODEGEN_PRODUCT_STRIDEDDOTS_H

#include "Parts.h"

namespace epifuse {

/// The rows of the smaller matrix whose sums fit the registers.
constexpr int64_t kMostStridedRows = 12;

void emitStridedDots(Emitter &b, const Target &target, DotsOp op);

} // namespace epifuse

#endif // EPIFUSE_LIB_CODEGEN_PRODUCT_STRIDEDDOTS_H
