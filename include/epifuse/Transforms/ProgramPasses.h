// The passes on a whole program of steps: where its values lie, how it is
// called from C, and which of its steps share their code. They know a step only
// by StepOpInterface.

#ifndef EPIFUSE_TRANSFORMS_PROGRAMPASSES_H
#define EPIFUSE_TRANSFORMS_PROGRAMPASSES_H

#include "epifuse/Weights/File.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Pass/Pass.h"

namespace epifuse {

namespace passes {
#define GEN_PASS_DECL
#include "epifuse/Transforms/ProgramPasses.h.inc"

#define GEN_PASS_REGISTRATION
#include "epifuse/Transforms/ProgramPasses.h.inc"
} // namespace passes

/// Lets a bufferized kernel take `file` as its parameter after the `sizeCount`
/// sizes, and adds NAME_check_weights.
void takeWeightFile(mlir::func::FuncOp kernel, unsigned sizeCount,
                    const WeightFile &file);

/// The most workspace that one thread of a planned function needs at these
/// sizes, at any vector length. Nothing if no memory could hold that.
std::optional<int64_t> boundWorkspace(mlir::func::FuncOp function,
                                      llvm::ArrayRef<int64_t> sizes);

/// A `void(int32_t finishedSteps)` that whoever takes a profile defines.
constexpr llvm::StringLiteral kLapSymbol = "epifuse.lap";

/// Lets a kernel call that before its first step and after each. False if it
/// has only one, whose time is that of the call.
bool markSteps(mlir::func::FuncOp kernel);

} // namespace epifuse

#endif // EPIFUSE_TRANSFORMS_PROGRAMPASSES_H
