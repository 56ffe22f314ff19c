#include "CallGroups.h"

#include "epifuse/Dialect/KernelOps.h"
#include "epifuse/Dialect/Step.h"

#include "mlir/IR/IRMapping.h"

using namespace mlir;

namespace epifuse {

/// Up to here, the square does not show.
static constexpr size_t kMostCalls = 256;
static constexpr size_t kCallsInGroup = 64;
/// What a group takes as parameters lies on the stack. From 2 KiB of them on,
/// LLVM cannot reach its emergency spill slot on RISC-V, and may give up.
static constexpr size_t kWordsInGroup = 128;

/// The op that a group computes `value` with, or null if it takes the value.
static Operation *recomputedBy(Value value, Block *block) {
  Operation *source = value.getDefiningOp();
  return source && source->getBlock() == block && isPure(source) ? source
                                                                 : nullptr;
}

/// The most words that a group takes for `op`, besides what it has `seen`.
static size_t countNewWords(Operation *op, DenseSet<Value> &seen) {
  size_t words = 0;
  for (Value operand : op->getOperands()) {
    if (!seen.insert(operand).second)
      continue;
    auto view = dyn_cast<MemRefType>(operand.getType());
    if (Operation *source = recomputedBy(operand, op->getBlock()))
      words += countNewWords(source, seen);
    else
      words += 1 + (view ? 2 * view.getRank() : 0);
  }
  return words;
}

static ArrayRef<func::CallOp> firstGroupOf(ArrayRef<func::CallOp> calls) {
  DenseSet<Value> seen;
  size_t words = countNewWords(calls.front(), seen);
  size_t count = 1;
  for (; count < std::min(calls.size(), kCallsInGroup); ++count) {
    words += countNewWords(calls[count], seen);
    if (words > kWordsInGroup)
      break;
  }
  return calls.take_front(count);
}

/// Copies `op`, after the pure ops of `block` that lead to it.
static void copyWithOperands(OpBuilder &b, Operation &op, Block *block,
                             IRMapping &copies) {
  for (Value operand : op.getOperands())
    if (Operation *source = recomputedBy(operand, block);
        source && !copies.contains(operand))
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
    for (size_t first = 0; calls.size() > kMostCalls && first < calls.size();) {
      ArrayRef<func::CallOp> group =
          firstGroupOf(ArrayRef(calls).drop_front(first));
      outline(group, stepSymbol(kernel.getName(), step + first) + ".calls");
      first += group.size();
    }
    step += calls.size();
  }
}

} // namespace epifuse
