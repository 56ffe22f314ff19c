// The ops of convolutions and pools. Neither is a kind of step: a convolution
// is a product and a pool is a loop, and both read the windows of an image as
// if those were an array.

#ifndef EPIFUSE_DIALECT_WINDOWOPS_H
#define EPIFUSE_DIALECT_WINDOWOPS_H

#include "epifuse/Dialect/EpifuseOps.h"

#define GET_OP_CLASSES
#include "epifuse/Dialect/WindowOps.h.inc"

namespace epifuse {

/// The first operand of `step` that is the windows of an image, or null.
mlir::OpOperand *findWindows(mlir::Operation *step);

/// The end of the reduction in a loop that has an epilogue, or null.
TotalOp findTotal(mlir::Operation *loop);

} // namespace epifuse

#endif // EPIFUSE_DIALECT_WINDOWOPS_H
