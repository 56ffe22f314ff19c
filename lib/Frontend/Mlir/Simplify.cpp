#include "../ArrayBuilder.h"
#include "Rewrites.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/BitVector.h"

using namespace mlir;
using Predicate = mlir::arith::CmpIPredicate;

namespace epifuse {

/// The outputs that are used, or that a used one is computed from.
static llvm::BitVector findNeededOutputs(linalg::GenericOp op) {
  Block *body = op.getBody();
  llvm::BitVector needed(op.getNumResults());
  SetVector<Value> values;
  auto need = [&](unsigned output) {
    needed.set(output);
    values.insert(body->back().getOperand(output));
  };
  for (OpResult result : op->getResults())
    if (!result.use_empty())
      need(result.getResultNumber());
  for (size_t next = 0; next < values.size(); ++next) {
    Value value = values[next];
    if (value.getParentBlock() != body)
      continue;
    if (Operation *producer = value.getDefiningOp())
      values.insert_range(producer->getOperands());
    else if (int64_t output = cast<BlockArgument>(value).getArgNumber() -
                              op.getNumDpsInputs();
             output >= 0)
      need(output);
  }
  return needed;
}

/// torch-mlir finds a softmax's maximum together with its position.
static void dropUnusedOutputs(linalg::GenericOp op) {
  Block *body = op.getBody();
  if (!llvm::all_of(body->without_terminator(), [](Operation &inner) {
        return inner.getNumRegions() == 0 && isMemoryEffectFree(&inner);
      }))
    return;
  llvm::BitVector needed = findNeededOutputs(op);
  if (needed.all())
    return;
  unsigned inputs = op.getNumDpsInputs();
  SmallVector<AffineMap> all = op.getIndexingMapsArray();
  SmallVector<AffineMap> maps(ArrayRef(all).take_front(inputs));
  SmallVector<Value> outputs;
  for (unsigned output : needed.set_bits()) {
    maps.push_back(all[inputs + output]);
    outputs.push_back(op.getOutputs()[output]);
  }
  // An output may be all that says how long a loop is.
  if (!inversePermutation(concatAffineMaps(maps, op.getContext())))
    return;

  OpBuilder builder(op);
  auto kept = linalg::GenericOp::create(
      builder, op.getLoc(), ValueRange(outputs).getTypes(), op.getInputs(),
      outputs, maps, op.getIteratorTypesArray());
  kept.getRegion().takeBody(op.getRegion());
  body->back().eraseOperands(llvm::BitVector(needed).flip());
  for (Operation &inner : llvm::make_early_inc_range(llvm::reverse(*body)))
    if (isOpTriviallyDead(&inner))
      inner.erase();
  body->eraseArguments([&](BlockArgument argument) {
    return argument.getArgNumber() >= inputs &&
           !needed[argument.getArgNumber() - inputs];
  });
  for (auto [index, output] : llvm::enumerate(needed.set_bits()))
    op.getResult(output).replaceAllUsesWith(kept.getResult(index));
  op.erase();
}

/// Computes by itself a result that is only a function of its own position.
static void generateApart(linalg::GenericOp op, OpResult result) {
  Block *body = op.getBody();
  AffineMap map = op.getIndexingMapMatchingResult(result);
  Value element = body->back().getOperand(result.getResultNumber());
  SetVector<Value> needed;
  needed.insert(element);
  auto axisOf = [&](linalg::IndexOp index) {
    return map.getResultPosition(
        getAffineDimExpr(index.getDim(), op.getContext()));
  };
  for (size_t next = 0; next < needed.size(); ++next) {
    Value value = needed[next];
    if (value.getParentBlock() != body)
      continue;
    Operation *producer = value.getDefiningOp();
    auto index = dyn_cast_if_present<linalg::IndexOp>(producer);
    if (!producer ||
        (index ? !axisOf(index)
               : !isa<arith::ArithDialect>(producer->getDialect())))
      return;
    needed.insert_range(producer->getOperands());
  }
  ImplicitLocOpBuilder b(op.getLoc(), op);
  ArrayBuilder arrays(b);
  result.replaceAllUsesWith(
      arrays.generate(arrays.sizesOf(op.getOutputs()[result.getResultNumber()]),
                      [&](ImplicitLocOpBuilder &scalars, ValueRange at) {
                        IRMapping copies;
                        for (Operation &inner : *body) {
                          if (llvm::none_of(inner.getResults(), [&](Value own) {
                                return needed.contains(own);
                              }))
                            continue;
                          if (auto index = dyn_cast<linalg::IndexOp>(inner))
                            copies.map(index, at[*axisOf(index)]);
                          else
                            scalars.clone(inner, copies);
                        }
                        return copies.lookupOrDefault(element);
                      }));
}

void separateCounts(func::FuncOp function) {
  for (auto op :
       llvm::to_vector(function.front().getOps<linalg::GenericOp>())) {
    for (OpResult result : op->getResults())
      if (AffineMap map = op.getIndexingMapMatchingResult(result);
          map.isProjectedPermutation() &&
          map.getNumResults() < op.getNumParallelLoops())
        generateApart(op, result);
  }
}

void dropUnusedWork(func::FuncOp function) {
  for (Operation &op :
       llvm::make_early_inc_range(llvm::reverse(function.front()))) {
    auto generic = dyn_cast<linalg::GenericOp>(op);
    bool isOnTensors = generic && generic.hasPureTensorSemantics();
    // The assertions in a gather's body are no reason to keep it.
    if (isOpTriviallyDead(&op) || (isOnTensors && op.use_empty()))
      op.erase();
    else if (isOnTensors)
      dropUnusedOutputs(generic);
  }
}

namespace {
/// Goes through a block in order, and keeps one op for each size of a tensor.
class SizeSimplifier {
public:
  void visit(Operation *op);

private:
  /// What `op` is equal to, or null.
  Value simplify(Operation *op);
  Value scaleInIntegers(arith::FPToSIOp op);
  bool isNatural(Value value) const;
  void noteNatural(Value value);

  DenseSet<Value> naturals;
  DenseMap<std::pair<Value, int64_t>, Value> sizes;
};
} // namespace

bool SizeSimplifier::isNatural(Value value) const {
  APInt number;
  return naturals.contains(value) ||
         (matchPattern(value, m_ConstantInt(&number)) &&
          number.isNonNegative());
}

void SizeSimplifier::noteNatural(Value value) {
  naturals.insert(value);
  if (auto cast = value.getDefiningOp<arith::IndexCastOp>();
      cast && (cast.getType().isIndex() || cast.getType().isInteger(64)))
    naturals.insert(cast.getIn());
}

/// `i64(floor(f32(n) * 1.5))`, as the size of a resized image, is `n * 3 / 2`
/// as long as a float holds the product.
Value SizeSimplifier::scaleInIntegers(arith::FPToSIOp op) {
  constexpr int64_t kLastExact = 1 << 24;
  constexpr int64_t kFinestDivisor = 256;
  Value scaled = op.getIn();
  if (auto floor = scaled.getDefiningOp<math::FloorOp>())
    scaled = floor.getOperand();
  auto product = scaled.getDefiningOp<arith::MulFOp>();
  auto source =
      product ? product.getLhs().getDefiningOp<arith::SIToFPOp>() : nullptr;
  FloatAttr scale;
  if (!source || !isNatural(source.getIn()) || !op.getType().isInteger(64) ||
      source.getIn().getType() != op.getType() ||
      source.getType().getIntOrFloatBitWidth() < 32 ||
      !matchPattern(product.getRhs(), m_Constant(&scale)))
    return {};
  double factor = scale.getValueAsDouble();
  int64_t divisor = 1;
  for (; factor != std::floor(factor) && divisor < kFinestDivisor; divisor *= 2)
    factor *= 2;
  if (factor != std::floor(factor) || factor < 1 || factor > kLastExact)
    return {};

  ImplicitLocOpBuilder b(op.getLoc(), op);
  auto number = [&](int64_t value) -> Value {
    return arith::ConstantIntOp::create(b, op.getType(), value);
  };
  auto whole = static_cast<int64_t>(factor);
  cf::AssertOp::create(b,
                       arith::CmpIOp::create(b, Predicate::sle, source.getIn(),
                                             number(kLastExact / whole)),
                       "a size that is scaled in floats must stay exact");
  Value result = b.createOrFold<arith::FloorDivSIOp>(
      b.createOrFold<arith::MulIOp>(source.getIn(), number(whole)),
      number(divisor));
  naturals.insert(result);
  return result;
}

Value SizeSimplifier::simplify(Operation *op) {
  OpBuilder builder(op);
  if (auto dim = dyn_cast<tensor::DimOp>(op); dim && dim.getConstantIndex()) {
    Value &first = sizes[{dim.getSource(), *dim.getConstantIndex()}];
    if (first)
      return first;
    first = dim;
    return {};
  }
  if (!isa<arith::ArithDialect>(op->getDialect()) || isa<arith::ConstantOp>(op))
    return {};
  if (auto rounding = dyn_cast<arith::FPToSIOp>(op))
    if (Value scaled = scaleInIntegers(rounding))
      return scaled;
  // Upstream keeps a round trip through i64, since an index might be wider.
  if (isa<arith::IndexCastOp>(op) && op->getResult(0).getType().isIndex())
    if (auto cast = op->getOperand(0).getDefiningOp<arith::IndexCastOp>();
        cast && cast.getType().isInteger(64))
      return cast.getIn();
  if (op->getNumOperands() == 2 && isNatural(op->getOperand(0)) &&
      isZeroInteger(op->getOperand(1))) {
    if (isa<arith::MaxSIOp>(op))
      return op->getOperand(0);
    if (auto test = dyn_cast<arith::CmpIOp>(op);
        test && llvm::is_contained({Predicate::slt, Predicate::sge},
                                   test.getPredicate()))
      return arith::ConstantOp::create(
          builder, op->getLoc(),
          builder.getBoolAttr(test.getPredicate() == Predicate::sge));
  }
  SmallVector<Value> folded;
  return succeeded(builder.tryFold(op, folded)) && !folded.empty() ? folded[0]
                                                                   : Value();
}

void SizeSimplifier::visit(Operation *op) {
  if (isa<tensor::EmptyOp>(op))
    for (Value size : op->getOperands())
      noteNatural(size);
  if (op->getNumResults() != 1 || !op->getResult(0).getType().isIntOrIndex())
    return;
  Value result = op->getResult(0);
  if (Value simpler = simplify(op)) {
    result.replaceAllUsesWith(simpler);
    op->erase();
    return;
  }
  bool isWide = result.getType().isIndex() || result.getType().isInteger(64);
  if (isa<tensor::DimOp>(op) ||
      (isWide &&
       isa<arith::AddIOp, arith::MulIOp, arith::MinSIOp, arith::MaxSIOp,
           arith::DivSIOp, arith::FloorDivSIOp, arith::IndexCastOp>(op) &&
       llvm::all_of(op->getOperands(),
                    [&](Value operand) { return isNatural(operand); })))
    naturals.insert(result);
}

/// The loop that `index` goes along, if it is `size == 1 ? 0 : i` for the
/// loop's own size, or `i` itself for a static size that is the loop's.
static std::optional<unsigned> matchLoop(linalg::GenericOp op, Value index,
                                         int64_t length) {
  auto choice = index.getDefiningOp<arith::SelectOp>();
  auto position = (choice ? choice.getFalseValue() : index)
                      .getDefiningOp<linalg::IndexOp>();
  auto empty = op.getOutputs()[0].getDefiningOp<tensor::EmptyOp>();
  if (!position || !empty ||
      !op.getIndexingMapsArray()[op.getNumDpsInputs()].isIdentity())
    return std::nullopt;
  OpFoldResult extent = empty.getMixedSizes()[position.getDim()];
  if (!choice)
    return isConstantIntValue(extent, length)
               ? std::optional<unsigned>(position.getDim())
               : std::nullopt;
  auto test = choice.getCondition().getDefiningOp<arith::CmpIOp>();
  if (!test || test.getPredicate() != Predicate::eq ||
      !isOneInteger(test.getRhs()) || !isZeroInteger(choice.getTrueValue()) ||
      extent != OpFoldResult(test.getLhs()))
    return std::nullopt;
  return position.getDim();
}

/// Where a size may really be 1 and broadcast, the read stays a gather.
static void readThroughMap(linalg::GenericOp op, tensor::ExtractOp read) {
  if (llvm::none_of(
          read.getIndices(),
          [](Value index) { return index.getDefiningOp<arith::SelectOp>(); }) ||
      read.getTensor().getParentBlock() == op.getBody())
    return;
  Builder builder(op);
  SmallVector<AffineExpr> indices;
  for (auto [index, length] :
       llvm::zip(read.getIndices(), read.getTensor().getType().getShape())) {
    std::optional<unsigned> loop = matchLoop(op, index, length);
    if (length == 1 && isZeroInteger(index))
      indices.push_back(builder.getAffineConstantExpr(0));
    else if (loop &&
             !llvm::is_contained(indices, builder.getAffineDimExpr(*loop)))
      indices.push_back(builder.getAffineDimExpr(*loop));
    else
      return;
  }
  unsigned place = op.getNumDpsInputs();
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  maps.insert(maps.begin() + place,
              AffineMap::get(op.getNumLoops(), 0, indices, op.getContext()));
  op.setIndexingMapsAttr(builder.getAffineMapArrayAttr(maps));
  op.getInputsMutable().append(read.getTensor());
  read.replaceAllUsesWith(
      op.getBody()->insertArgument(place, read.getType(), read.getLoc()));
  for (Operation &inner :
       llvm::make_early_inc_range(llvm::reverse(*op.getBody())))
    if (&inner == read ||
        (isa<arith::SelectOp, arith::CmpIOp, linalg::IndexOp>(inner) &&
         inner.use_empty()))
      inner.erase();
}

void simplifySizeTests(func::FuncOp function) {
  Block &block = function.front();
  for (auto op : block.getOps<linalg::GenericOp>())
    for (auto dim :
         llvm::make_early_inc_range(op.getBody()->getOps<tensor::DimOp>()))
      if (llvm::all_of(dim->getOperands(), [&](Value operand) {
            return operand.getParentBlock() == &block;
          }))
        dim->moveBefore(op);
  SizeSimplifier simplifier;
  for (Operation &op : llvm::make_early_inc_range(block))
    simplifier.visit(&op);
  for (auto op : block.getOps<linalg::GenericOp>())
    if (op.hasPureTensorSemantics())
      for (auto read :
           llvm::to_vector(op.getBody()->getOps<tensor::ExtractOp>()))
        readThroughMap(op, read);
}

} // namespace epifuse
