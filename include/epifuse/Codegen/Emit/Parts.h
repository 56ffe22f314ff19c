// What the kinds of step share whose region holds other steps, their parts.

#ifndef EPIFUSE_CODEGEN_EMIT_PARTS_H
#define EPIFUSE_CODEGEN_EMIT_PARTS_H

#include "epifuse/Codegen/Emit/Threads.h"
#include "epifuse/Dialect/Step.h"

namespace epifuse {

inline llvm::SmallVector<StepOpInterface> stepsOf(mlir::Operation *op) {
  return llvm::to_vector(op->getRegion(0).getOps<StepOpInterface>());
}

inline bool multiplies(StepOpInterface step) {
  return llvm::any_of(step->getOpOperands(), [&](OpOperand &operand) {
    return step.getRole(operand) == Role::Weights;
  });
}

/// Gives the steps that `body` emits other scratch memory than the enclosing
/// `epifuse.steps` has, and only `count` of its threads.
inline void emitWithThreads(Emitter &b, Value scratch, Index count,
                            llvm::function_ref<void()> body) {
  StepsOp outer = findEnclosingSteps(b);
  auto inner =
      StepsOp::create(b, scratch, outer.getScratchBytes(), outer.getThreads(),
                      count.get(b), outer.getFailure());
  b.createBlock(&inner.getRegion());
  body();
  b.setInsertionPointAfter(inner);
}

/// The threads go either to the rows of `work`, if `splitsRows`, or else to
/// each of the products that `body` emits. It is told how many those may use.
inline void
emitSharesOfParts(Emitter &b, llvm::StringRef symbol, const Workload &work,
                  llvm::function_ref<Condition(Index threads)> splitsRows,
                  llvm::function_ref<void(const Share &, Index)> body) {
  StepsOp outer = findEnclosingSteps(b);
  Index threads(b, outer.getThreadCount());
  Condition splits = splitsRows(threads);
  Index productThreads = select(splits, 1, threads);
  emitIf(b, work.rows > 0, [&] {
    emitWithThreads(b, outer.getScratch(), select(splits, threads, 1), [&] {
      emitShares(b, symbol, work,
                 [&](const Share &share) { body(share, productThreads); });
    });
  });
}

} // namespace epifuse

#endif // EPIFUSE_CODEGEN_EMIT_PARTS_H
