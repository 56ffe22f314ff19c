// Winograd's algorithm gets m results of a filter of three weights from m + 2
// multiplications, and so m x m results of a 3 x 3 filter from (m + 2)^2. The
// filter is a polynomial, which is evaluated at m + 2 points: 0, pairs of
// opposite numbers, and infinity, in that order.

#ifndef EPIFUSE_DIALECT_WINOGRADOP_H
#define EPIFUSE_DIALECT_WINOGRADOP_H

#include "epifuse/Dialect/EpifuseOps.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"

#define GET_OP_CLASSES
#include "epifuse/Dialect/WinogradOp.h.inc"

namespace epifuse {

/// The positive one of each pair of points. For m = 4 they round far less than
/// the textbook's 1 and 2, and all that is derived from them is exact in f32.
inline llvm::SmallVector<double, 2> winogradPairs(int64_t patch) {
  if (patch == 2)
    return {1};
  return {0.625, 1.5};
}

} // namespace epifuse

#endif // EPIFUSE_DIALECT_WINOGRADOP_H
