// The kinds of step. Each is a folder of lib/Codegen, which attaches
// StepOpInterface to its op.

#ifndef EPIFUSE_CODEGEN_STEPS_H
#define EPIFUSE_CODEGEN_STEPS_H

#include "epifuse/Codegen/StepReport.h"

#include "mlir/IR/DialectRegistry.h"

namespace epifuse {

void registerProductStep(mlir::DialectRegistry &registry);
void registerQuantizeStep(mlir::DialectRegistry &registry);
void registerLoopStep(mlir::DialectRegistry &registry);
void registerRowsStep(mlir::DialectRegistry &registry);
void registerRecurrenceStep(mlir::DialectRegistry &registry);
void registerWinogradStep(mlir::DialectRegistry &registry);

inline void registerSteps(mlir::DialectRegistry &registry) {
  registerProductStep(registry);
  registerQuantizeStep(registry);
  registerLoopStep(registry);
  registerRowsStep(registry);
  registerRecurrenceStep(registry);
  registerWinogradStep(registry);
}

} // namespace epifuse

#endif // EPIFUSE_CODEGEN_STEPS_H
