// torch-mlir clamps the ends of each slice as Python does, so `x[:, 1:]` has
// `max(n - min(n, 1), 0)` columns. That is no formula that the size solver
// knows, but `n - 1` is. PyTorch's exporter takes for granted that each
// run-time size is at least 2. Where only that decides a clamp, the kernel
// asserts the outcome.

#include "Rewrites.h"
#include "epifuse/Sizes/Materialize.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using Predicate = mlir::arith::CmpIPredicate;

namespace epifuse {

/// The scalar ops that the sizes of slices are computed by.
static DenseSet<Operation *> findSliceArithmetic(Block &block) {
  DenseSet<Operation *> found;
  auto addProducers = [&](ValueRange values) {
    for (Value value : values)
      if (value.getType().isIntOrIndex() && value.getDefiningOp())
        found.insert(value.getDefiningOp());
  };
  for (Operation &op : llvm::reverse(block))
    if (auto slice = dyn_cast<tensor::ExtractSliceOp>(op))
      addProducers(slice.getSizes());
    else if (found.contains(&op))
      addProducers(op.getOperands());
  return found;
}

namespace {
class ClampFolder {
public:
  void visit(Operation *op, bool mayDecide);

private:
  std::optional<Extent> formulaOf(OpFoldResult value) const;
  Extent lengthOf(Value tensor, unsigned axis);
  std::optional<Extent> compute(Operation *op);
  /// What `op` gives if each size is at least `least`, or null.
  OpFoldResult decide(Operation *op, int64_t least) const;

  DenseMap<Value, Extent> formulas;
  /// The variable of each length that has no formula.
  DenseMap<std::pair<Value, unsigned>, unsigned> variables;
};
} // namespace

std::optional<Extent> ClampFolder::formulaOf(OpFoldResult value) const {
  if (std::optional<int64_t> constant = getConstantIntValue(value))
    return *constant;
  auto known = formulas.find(cast<Value>(value));
  return known == formulas.end() ? std::nullopt : std::optional(known->second);
}

Extent ClampFolder::lengthOf(Value tensor, unsigned axis) {
  while (auto step = tensor.getDefiningOp<DestinationStyleOpInterface>())
    tensor = step.getTiedOpOperand(cast<OpResult>(tensor))->get();
  SmallVector<OpFoldResult> sizes;
  if (auto empty = tensor.getDefiningOp<tensor::EmptyOp>())
    sizes = empty.getMixedSizes();
  else if (auto expand = tensor.getDefiningOp<tensor::ExpandShapeOp>())
    sizes = expand.getMixedOutputShape();
  else if (auto slice = tensor.getDefiningOp<tensor::ExtractSliceOp>();
           slice && slice.getDroppedDims().none())
    sizes = slice.getMixedSizes();
  if (axis < sizes.size())
    if (std::optional<Extent> formula = formulaOf(sizes[axis]))
      return *formula;
  return Extent::ofSize(
      variables.try_emplace({tensor, axis}, variables.size()).first->second);
}

std::optional<Extent> ClampFolder::compute(Operation *op) {
  if (auto dim = dyn_cast<tensor::DimOp>(op); dim && dim.getConstantIndex())
    return lengthOf(dim.getSource(), *dim.getConstantIndex());
  SmallVector<Extent, 2> x;
  for (Value operand : op->getOperands()) {
    std::optional<Extent> formula = formulaOf(operand);
    if (!formula)
      return std::nullopt;
    x.push_back(*formula);
  }
  if (auto apply = dyn_cast<affine::AffineApplyOp>(op))
    return fromAffineExpr(apply.getMap().getResult(0), x,
                          apply.getMap().getNumDims());
  if (isa<arith::IndexCastOp>(op))
    return x[0];
  if (isa<arith::AddIOp>(op))
    return x[0] + x[1];
  if (isa<arith::SubIOp>(op))
    return x[0] - x[1];
  if (isa<arith::MulIOp>(op))
    return x[0] * x[1];
  if (isa<arith::FloorDivSIOp>(op) && x[1].isStatic() && x[1].value() > 0)
    return floorDivide(x[0], x[1].value());
  return std::nullopt;
}

OpFoldResult ClampFolder::decide(Operation *op, int64_t least) const {
  if (auto choice = dyn_cast<arith::SelectOp>(op)) {
    std::optional<int64_t> holds = getConstantIntValue(choice.getCondition());
    return holds ? op->getOperand(*holds != 0 ? 1 : 2) : OpFoldResult();
  }
  if (!isa<arith::MinSIOp, arith::MaxSIOp, arith::CmpIOp>(op))
    return {};
  std::optional<Extent> left = formulaOf(op->getOperand(0));
  std::optional<Extent> right = formulaOf(op->getOperand(1));
  if (!left || !right)
    return {};
  auto isAtMost = [&](const Extent &small, const Extent &large) {
    Extent room = (large - small).substitute([&](unsigned variable) {
      return Extent::ofSize(variable) + least;
    });
    return room.isValid() && !room.hasNegativeTerms();
  };
  if (auto test = dyn_cast<arith::CmpIOp>(op)) {
    Predicate predicate = test.getPredicate();
    if (predicate == Predicate::sgt || predicate == Predicate::sle)
      std::swap(left, right);
    else if (predicate != Predicate::slt && predicate != Predicate::sge)
      return {};
    bool isLess = isAtMost(*left + 1, *right);
    bool isStrict = predicate == Predicate::slt || predicate == Predicate::sgt;
    if (!isLess && !isAtMost(*right, *left))
      return {};
    return BoolAttr::get(op->getContext(), isLess == isStrict);
  }
  bool isLeftLess = isAtMost(*left, *right);
  if (!isLeftLess && !isAtMost(*right, *left))
    return {};
  return op->getOperand(isLeftLess == isa<arith::MinSIOp>(op) ? 0 : 1);
}

void ClampFolder::visit(Operation *op, bool mayDecide) {
  if (op->getNumResults() != 1 || !op->getResult(0).getType().isIntOrIndex())
    return;
  Value result = op->getResult(0);
  if (result.getType().isIndex() || result.getType().isInteger(64))
    if (std::optional<Extent> formula = compute(op))
      formulas[result] = *formula;
  if (!mayDecide)
    return;
  OpFoldResult proven = decide(op, 0);
  OpFoldResult outcome = proven ? proven : decide(op, 2);
  if (!outcome)
    return;
  ImplicitLocOpBuilder b(op->getLoc(), op);
  b.setInsertionPointAfter(op);
  auto value = dyn_cast<Value>(outcome);
  if (!value)
    value =
        arith::ConstantOp::create(b, cast<TypedAttr>(cast<Attribute>(outcome)));
  result.replaceAllUsesWith(value);
  if (!proven)
    cf::AssertOp::create(b,
                         arith::CmpIOp::create(b, Predicate::eq, result, value),
                         "a slice must lie within its array");
}

void foldSliceClamps(func::FuncOp function) {
  DenseSet<Operation *> arithmetic = findSliceArithmetic(function.front());
  if (arithmetic.empty())
    return;
  ClampFolder folder;
  for (Operation &op : llvm::make_early_inc_range(function.front()))
    folder.visit(&op, arithmetic.contains(&op));
}

} // namespace epifuse
