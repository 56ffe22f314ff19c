// A pool and a depthwise convolution treat each channel by itself, so there is
// no matrix to multiply. They stay loops, and get an epilogue as a product
// does.

#ifndef EPIFUSE_LIB_TRANSFORMS_TENSOR_WINDOWLOOPS_H
#define EPIFUSE_LIB_TRANSFORMS_TENSOR_WINDOWLOOPS_H

#include "epifuse/Dialect/WindowOps.h"

namespace epifuse {

/// Whether `op` is a nest that reduces the windows of each channel.
bool isWindowLoop(mlir::Operation *op);

/// Marks the reduction of each such loop with epifuse.carried and total, and
/// takes in the elementwise loop that follows it.
void finishWindowLoops(mlir::Block &block, bool fuseEpilogues);

/// Reports an error unless only steps that can read `windows` do.
mlir::LogicalResult checkReaders(WindowsOp windows);

} // namespace epifuse

#endif // EPIFUSE_LIB_TRANSFORMS_TENSOR_WINDOWLOOPS_H
