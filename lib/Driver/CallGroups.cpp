#include "CallGroups.h"

#include "epifuse/Dialect/KernelOps.h"
#include "epifuse/Dialect/Step.h"

#include "mlir/IR/IRMapping.h"

using namespace mlir;

namespace epifuse {

/// Up to here, the square does not show.
static constexpr size_t kMostCalls = 256;
/// What a group takes as parameters lies on the stack.
static constexpr size_t kCallsInGroup = 64;

/// Copies `op`, after the pure ops of `block` that lead to it.
static void copyWithOperands(OpBuilder &b, Operation &op, Block *block,
                             IRMapping &copies) {
  for (Value operand : op.getOperands())
    if (Operation *source = operand.getDefiningOp();
        source && source->getBlock() == block && isPure(source) &&
        !copies.contains(operand))
      copyWithOperands(b, *source, block, copies);
  b.clone(op, copies);
}

/// Only calls have effects here, a profile's among them, and none has a result.
/// Each group computes its own addresses. Otherwise the kernel would have to
/// keep those of long-lived results on its stack.
static void outline(ArrayRef<func::CallOp> calls, StringRef symbol) {
  Block *block = calls.front()->getBlock();
  OpBuilder b(calls.back()->getNextNode());
  auto group = OutlineOp::create(b, calls.front()->getLoc(), symbol);
  b.createBlock(&group.getRegion());
  IRMapping copies;
  for (Operation &op : llvm::make_early_inc_range(llvm::make_range(
           calls.front()->getIterator(), group->getIterator())))
    if (!isPure(&op)) {
      copyWithOperands(b, op, block, copies);
      op.erase();
    }
}

void groupCalls(func::FuncOp kernel) {
  unsigned step = 0;
  for (Block &block : kernel) {
    auto calls = llvm::to_vector(block.getOps<func::CallOp>());
    if (calls.size() > kMostCalls)
      for (size_t first = 0; first < calls.size(); first += kCallsInGroup)
        outline(ArrayRef(calls).drop_front(first).take_front(kCallsInGroup),
                stepSymbol(kernel.getName(), step + first) + ".calls");
    step += calls.size();
  }
}

} // namespace epifuse
