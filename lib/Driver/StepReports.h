// Gathers what `explain` and `verify` learn about a kernel's steps, on their
// way through the pipeline.

#ifndef EPIFUSE_LIB_DRIVER_STEPREPORTS_H
#define EPIFUSE_LIB_DRIVER_STEPREPORTS_H

#include "epifuse/Driver/Compiler.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace epifuse {

class StepReporter {
public:
  /// Notes the steps of a function that has just been fused, while their
  /// activations still have their names.
  StepReporter(mlir::func::FuncOp function, const Program &program);
  /// Sets the kernel's steps, once they are planned.
  mlir::LogicalResult report(CompiledKernel &kernel);
  /// Finds the code and the weights of each, once the kernel is bufferized.
  static void addCode(mlir::func::FuncOp entry, CompiledKernel &kernel);

private:
  mlir::func::FuncOp function;
  const Program &program;
};

} // namespace epifuse

#endif // EPIFUSE_LIB_DRIVER_STEPREPORTS_H
