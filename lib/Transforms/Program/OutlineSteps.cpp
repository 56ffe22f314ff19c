#include "DistinctSteps.h"
#include "Transforms.h"
#include "epifuse/Codegen/Emit/Views.h"
#include "epifuse/Dialect/KernelOps.h"
#include "epifuse/Dialect/Step.h"
#include "epifuse/Dialect/WindowOps.h"

#include "mlir/IR/IRMapping.h"

using namespace mlir;

namespace epifuse {

namespace {
/// Copies one step into a function that takes only pointers and numbers.
class StepOutliner {
public:
  explicit StepOutliner(StepsOp steps)
      : steps(steps), b(steps.getLoc(), steps.getContext()),
        function(func::FuncOp::create(b, "", b.getFunctionType({}, {}))) {
    b.setInsertionPointToEnd(function->addEntryBlock());
  }

  LogicalResult run() {
    for (auto step : steps.getOps<StepOpInterface>())
      for (OpOperand &operand : step->getOpOperands())
        if (isView(operand.get()) &&
            failed(rebuildView(operand.get(), step.getRole(operand))))
          return failure();
    steps->walk<WalkOrder::PreOrder>([&](Operation *op) {
      for (Value operand : op->getOperands())
        if (!isView(operand))
          inside.map(operand, numberFor(operand));
      return op == steps ? WalkResult::advance() : WalkResult::skip();
    });
    b.clone(*steps, inside);
    func::ReturnOp::create(b);
    function->setType(b.getFunctionType(ValueRange(arguments).getTypes(), {}));
    for (auto [number, role] : roles)
      function->setArgAttr(number, kRoleAttr,
                           RoleAttr::get(b.getContext(), role));
    return success();
  }

  StepsOp steps;
  Emitter b;
  OwningOpRef<func::FuncOp> function;
  /// What a call passes.
  Values arguments;

private:
  Value pass(Value value) {
    arguments.push_back(value);
    return function->front().addArgument(value.getType(), b.getLoc());
  }

  /// Equal sizes stay one value, since the tiling folds by that.
  Value numberFor(Value value) {
    if (Operation *op = value.getDefiningOp();
        op && op->hasTrait<OpTrait::ConstantLike>())
      return b.clone(*op)->getResult(0);
    if (!inside.contains(value))
      inside.map(value, pass(value));
    return inside.lookup(value);
  }

  /// Each view has a pointer of its own, so that a step which happens to work
  /// in place shares its code with one that does not.
  LogicalResult rebuildView(Value view, Role role) {
    if (inside.contains(view))
      return success();
    if (auto windows = view.getDefiningOp<WindowsOp>()) {
      for (Value operand : windows->getOperands())
        if (!isView(operand))
          inside.map(operand, numberFor(operand));
        else if (failed(rebuildView(operand, role)))
          return failure();
      b.clone(*windows, inside);
      return success();
    }
    Value pointer = pointerOf(view);
    if (!pointer)
      return steps.emitError("a step's arrays must be views of pointers");

    roles.emplace_back(arguments.size(), role);
    Values operands{pass(pointer)};
    for (Value number : view.getDefiningOp()->getOperands().drop_front())
      operands.push_back(numberFor(number));
    Operation *copy = b.insert(view.getDefiningOp()->cloneWithoutRegions());
    copy->setOperands(operands);
    inside.map(view, copy->getResult(0));
    return success();
  }

  IRMapping inside;
  SmallVector<std::pair<unsigned, Role>> roles;
};
} // namespace

LogicalResult outlineSteps(func::FuncOp kernel) {
  auto all = llvm::to_vector(kernel.getOps<StepsOp>());
  if (all.size() < 2)
    return success();

  DistinctSteps distinct(kernel);
  for (StepsOp steps : all) {
    StepOutliner outliner(steps);
    if (failed(outliner.run()))
      return failure();
    Emitter b(steps.getLoc(), steps);
    distinct.emitCall(b, std::move(outliner.function), outliner.arguments);
    steps.erase();
  }
  distinct.finish();
  eraseUnusedOps(kernel);
  return success();
}

} // namespace epifuse
