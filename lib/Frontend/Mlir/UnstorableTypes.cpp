#include "../ArrayBuilder.h"
#include "Rewrites.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;

namespace epifuse {

static bool isDouble(Value value) {
  return getElementTypeOrSelf(value).isF64();
}

static Value roundToFloat(OpBuilder &builder, Location loc, APFloat number,
                          llvm::RoundingMode mode, bool &isInexact) {
  number.convert(APFloat::IEEEsingle(), mode, &isInexact);
  return arith::ConstantOp::create(
      builder, loc, builder.getFloatAttr(builder.getF32Type(), number));
}

/// `f64(x) > c` is `x > c` with c rounded down, and so on. This is exact.
static void compareAsFloats(arith::CmpFOp op) {
  using enum arith::CmpFPredicate;
  auto extension = op.getLhs().getDefiningOp<arith::ExtFOp>();
  FloatAttr bound;
  if (!extension || !extension.getType().isF64() ||
      !matchPattern(op.getRhs(), m_Constant(&bound)))
    return;
  bool roundsDown = llvm::is_contained({OGT, UGT, OLE, ULE}, op.getPredicate());
  bool roundsUp = llvm::is_contained({OLT, ULT, OGE, UGE}, op.getPredicate());
  OpBuilder builder(op);
  bool isInexact = false;
  Value rounded = roundToFloat(builder, op.getLoc(), bound.getValue(),
                               roundsUp ? APFloat::rmTowardPositive
                                        : APFloat::rmTowardNegative,
                               isInexact);
  // No float equals such a number, and none equals a NaN.
  if (isInexact && !roundsDown && !roundsUp) {
    if (!llvm::is_contained({OEQ, UNE}, op.getPredicate()))
      return;
    rounded = arith::ConstantOp::create(
        builder, op.getLoc(),
        builder.getF32FloatAttr(std::numeric_limits<float>::quiet_NaN()));
  }
  Value x = extension.getIn();
  if (!x.getType().isF32())
    x = arith::ExtFOp::create(builder, op.getLoc(), builder.getF32Type(), x);
  op->setOperands({x, rounded});
  if (extension->use_empty())
    extension.erase();
}

/// The one op in the body of what computes `array`, if it is an Op.
template <typename Op>
static linalg::GenericOp matchStep(Value array) {
  auto op = array ? array.getDefiningOp<linalg::GenericOp>() : nullptr;
  if (!op || op.getNumResults() != 1 || op.getNumDpsInputs() == 0 ||
      !op.getBody()->back().getOperand(0).template getDefiningOp<Op>())
    return {};
  return op;
}

template <typename Op>
static Value inputOf(Value array) {
  linalg::GenericOp op = matchStep<Op>(array);
  return op ? op.getInputs()[0] : Value();
}

/// sum((f64(x) - mean)^2) / n, perhaps reshaped.
static bool isVariance(Value array) {
  while (isa_and_present<tensor::CollapseShapeOp, tensor::ExpandShapeOp,
                         tensor::CastOp>(array.getDefiningOp()))
    array = array.getDefiningOp()->getOperand(0);
  linalg::GenericOp square = matchStep<arith::MulFOp>(
      inputOf<arith::AddFOp>(inputOf<arith::DivFOp>(array)));
  return square && llvm::all_equal(square.getInputs()) &&
         inputOf<arith::ExtFOp>(inputOf<arith::SubFOp>(square.getInputs()[0]));
}

/// Makes a copy that computed in f64 compute in f32.
static void retype(Operation *copy) {
  Type f32 = Float32Type::get(copy->getContext());
  auto narrow = [&](Value value) {
    auto array = dyn_cast<ShapedType>(value.getType());
    if (isDouble(value))
      value.setType(array ? Type(array.clone(f32)) : f32);
  };
  copy->walk(
      [&](Block *block) { llvm::for_each(block->getArguments(), narrow); });
  copy->walk([&](Operation *op) {
    llvm::for_each(op->getResults(), narrow);
    if (auto constant = dyn_cast<arith::ConstantOp>(op);
        constant && isa<FloatAttr>(constant.getValue()) &&
        constant.getType().isF32())
      constant.setValueAttr(FloatAttr::get(
          f32, cast<FloatAttr>(constant.getValue()).getValueAsDouble()));
    if (op != copy && isa<arith::ExtFOp, arith::TruncFOp>(op) &&
        op->getOperand(0).getType() == op->getResult(0).getType()) {
      op->replaceAllUsesWith(op->getOperands());
      op->erase();
    }
  });
}

/// PyTorch takes the variance of floats in f32. torch-mlir widens it, and no
/// kernel has f64. Other arithmetic in f64 is the author's choice, and is
/// refused.
static void narrowVariance(linalg::GenericOp rounding) {
  SetVector<Operation *> ops;
  ops.insert(rounding);
  for (size_t next = 0; next < ops.size(); ++next) {
    SetVector<Value> used(llvm::from_range, ops[next]->getOperands());
    getUsedValuesDefinedAbove(ops[next]->getRegions(), used);
    for (Value value : llvm::make_filter_range(used, isDouble)) {
      Operation *producer = value.getDefiningOp();
      if (!producer ||
          (isa<ShapedType>(value.getType()) &&
           isa<arith::ConstantOp>(producer)) ||
          isa<arith::ExtFOp, tensor::ExtractOp>(producer))
        return;
      ops.insert(producer);
    }
  }
  // These are copied, since several variances share their zeros.
  SmallVector<Operation *> ordered = ops.takeVector();
  llvm::sort(ordered,
             [](Operation *a, Operation *b) { return a->isBeforeInBlock(b); });
  OpBuilder builder(rounding);
  IRMapping copies;
  for (Operation *op : ordered)
    retype(builder.clone(*op, copies));
  rounding.getResult(0).replaceAllUsesWith(
      copies.lookup(rounding.getResult(0)));
}

/// torch-mlir spells `a // b` so. PyTorch itself divides the integers.
static void divideAsIntegers(arith::FPToSIOp op) {
  auto floor = op.getIn().getDefiningOp<math::FloorOp>();
  auto quotient =
      floor ? floor.getOperand().getDefiningOp<arith::DivFOp>() : nullptr;
  if (!quotient || !quotient.getType().isF64())
    return;
  SmallVector<Value, 2> integers;
  for (Value operand : quotient->getOperands()) {
    auto conversion = operand.getDefiningOp<arith::SIToFPOp>();
    if (!conversion || conversion.getIn().getType() != op.getType())
      return;
    integers.push_back(conversion.getIn());
  }
  IRRewriter(op).replaceOpWithNewOp<arith::FloorDivSIOp>(op, integers[0],
                                                         integers[1]);
}

static Value toByte(ImplicitLocOpBuilder &b, ValueRange bit) {
  return arith::ExtUIOp::create(b, b.getI8Type(), bit[0]);
}

static Value toBit(ImplicitLocOpBuilder &b, ValueRange byte) {
  return arith::CmpIOp::create(
      b, arith::CmpIPredicate::ne, byte[0],
      arith::ConstantIntOp::create(b, b.getI8Type(), 0));
}

/// The table of a gather is in memory, and so cannot be of i1.
static void gatherBytes(tensor::ExtractOp op) {
  auto loop = dyn_cast<linalg::GenericOp>(op->getParentOp());
  if (!loop || !op.getType().isInteger(1) || op.getIndices().empty() ||
      op.getTensor().getParentBlock() == loop.getBody())
    return;
  ImplicitLocOpBuilder b(op.getLoc(), loop);
  Value bytes = ArrayBuilder(b).map(op.getTensor(), toByte);
  b.setInsertionPoint(op);
  Value byte = tensor::ExtractOp::create(b, bytes, op.getIndices());
  op.replaceAllUsesWith(toBit(b, byte));
  op.erase();
}

/// Gives a reduction to i1, such as `all`, a result of i8.
static void reduceInBytes(linalg::GenericOp op) {
  ImplicitLocOpBuilder b(op.getLoc(), op);
  ArrayBuilder arrays(b);
  op.getOutputsMutable().assign(arrays.map(op.getOutputs()[0], toByte));

  Block *body = op.getBody();
  BlockArgument carried = body->getArguments().back();
  carried.setType(b.getI8Type());
  b.setInsertionPointToStart(body);
  Value bit = toBit(b, carried);
  carried.replaceAllUsesExcept(bit, bit.getDefiningOp());
  b.setInsertionPoint(body->getTerminator());
  body->back().setOperand(0, toByte(b, body->back().getOperands()));

  Value result = op.getResult(0);
  SmallVector<OpOperand *> uses(llvm::make_pointer_range(result.getUses()));
  result.setType(op.getOutputs()[0].getType());
  b.setInsertionPointAfter(op);
  Value bits = arrays.map(result, toBit);
  for (OpOperand *use : uses)
    use->set(bits);
}

/// An input that only says how long its loops are may have any type.
static void widenExtents(linalg::GenericOp op) {
  for (OpOperand *input : op.getDpsInputOperands()) {
    auto empty = input->get().getDefiningOp<tensor::EmptyOp>();
    BlockArgument element = op.getMatchingBlockArgument(input);
    if (!empty || !element.getType().isInteger(1) || !element.use_empty())
      continue;
    OpBuilder builder(op);
    element.setType(builder.getI8Type());
    input->set(tensor::EmptyOp::create(
        builder, op.getLoc(), empty.getMixedSizes(), element.getType()));
  }
}

void replaceUnstorableTypes(func::FuncOp function) {
  function.walk(compareAsFloats);
  function.walk(divideAsIntegers);
  function.walk(widenExtents);
  function.walk(gatherBytes);
  for (auto op :
       llvm::to_vector(function.front().getOps<linalg::GenericOp>())) {
    if (op.getNumResults() != 1)
      continue;
    Value result = op.getResult(0);
    if (Value wide = inputOf<arith::TruncFOp>(result);
        wide && isDouble(wide) && isVariance(wide))
      narrowVariance(op);
    else if (op.getNumReductionLoops() > 0 &&
             getElementTypeOrSelf(result).isInteger(1))
      reduceInBytes(op);
  }
}

} // namespace epifuse
