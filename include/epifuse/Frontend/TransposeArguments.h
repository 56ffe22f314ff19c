// A kernel takes arrays whose last axis is contiguous. One that is given a
// transposed view takes the array behind it, and transposes that itself, which
// a product or a loop does without a copy.

#ifndef EPIFUSE_FRONTEND_TRANSPOSEARGUMENTS_H
#define EPIFUSE_FRONTEND_TRANSPOSEARGUMENTS_H

#include "epifuse/Frontend/Program.h"

namespace epifuse {

/// Swaps the last two axes of these arguments of an imported expression, and
/// keeps what it computes.
void transposeArguments(mlir::ModuleOp module,
                        llvm::ArrayRef<unsigned> numbers);

} // namespace epifuse

#endif // EPIFUSE_FRONTEND_TRANSPOSEARGUMENTS_H
