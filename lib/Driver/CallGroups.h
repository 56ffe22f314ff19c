// LLVM's time grows with the square of the calls in a block, since it splits
// the live range of a value such as the workspace's address at each in turn. So
// a long run of calls becomes several functions.

#ifndef EPIFUSE_LIB_DRIVER_CALLGROUPS_H
#define EPIFUSE_LIB_DRIVER_CALLGROUPS_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace epifuse {

/// Wraps groups of the calls of a bufferized kernel in `epifuse.outline`.
void groupCalls(mlir::func::FuncOp kernel);

} // namespace epifuse

#endif // EPIFUSE_LIB_DRIVER_CALLGROUPS_H
