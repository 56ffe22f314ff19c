#include "BodyBuilder.h"
#include "Nest.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace epifuse {

/// Each multiplication rounds, so only low powers stay accurate.
constexpr int64_t kLargestExponent = 8;

static std::optional<int64_t> matchSmallExponent(Value value) {
  APFloat real(0.0);
  APInt integer;
  if (matchPattern(value, m_ConstantInt(&integer)))
    real = APFloat(integer.signedRoundToDouble());
  else if (!matchPattern(value, m_ConstantFloat(&real)))
    return std::nullopt;
  if (!real.isInteger() || std::abs(real.convertToDouble()) > kLargestExponent)
    return std::nullopt;
  return static_cast<int64_t>(real.convertToDouble());
}

static Value createPower(OpBuilder &builder, Location loc, Value base,
                         int64_t exponent) {
  if (exponent == 1)
    return base;
  if (exponent <= 0) {
    Value one = arith::ConstantOp::create(
        builder, loc, builder.getFloatAttr(base.getType(), 1));
    if (exponent == 0)
      return one;
    return arith::DivFOp::create(builder, loc, one,
                                 createPower(builder, loc, base, -exponent));
  }
  Value root = createPower(builder, loc, base, exponent / 2);
  Value square = arith::MulFOp::create(builder, loc, root, root);
  return exponent % 2 ? arith::MulFOp::create(builder, loc, square, base)
                      : square;
}

/// `x / y`, rounded down or up, from the division that rounds toward 0.
static Value createRoundedQuotient(ImplicitLocOpBuilder b, Value x, Value y,
                                   bool roundsDown) {
  using namespace arith;
  Value zero = ConstantOp::create(b, b.getZeroAttr(x.getType()));
  Value step =
      ConstantOp::create(b, b.getIntegerAttr(x.getType(), roundsDown ? -1 : 1));
  Value quotient = DivSIOp::create(b, x, y);
  Value rest = SubIOp::create(b, x, MulIOp::create(b, quotient, y));
  Value isInexact = CmpIOp::create(b, CmpIPredicate::ne, rest, zero);
  Value wentOtherWay =
      CmpIOp::create(b, roundsDown ? CmpIPredicate::slt : CmpIPredicate::sge,
                     XOrIOp::create(b, x, y), zero);
  return AddIOp::create(
      b, quotient,
      SelectOp::create(b, AndIOp::create(b, isInexact, wentOtherWay), step,
                       zero));
}

TypedAttr evaluateConstant(Operation *op, ArrayRef<Attribute> operands) {
  if (!isa<arith::ArithDialect>(op->getDialect()) || operands.empty() ||
      llvm::is_contained(operands, Attribute()))
    return {};

  // Upstream folds a truncation only if it is exact.
  if (auto truncate = dyn_cast<arith::TruncFOp>(op);
      truncate && !truncate.getRoundingmode()) {
    APFloat value = cast<FloatAttr>(operands[0]).getValue();
    bool inexact = false;
    value.convert(cast<FloatType>(truncate.getType()).getFloatSemantics(),
                  APFloat::rmNearestTiesToEven, &inexact);
    return FloatAttr::get(truncate.getType(), value);
  }
  SmallVector<OpFoldResult> results;
  if (failed(op->fold(operands, results)) || results.empty())
    return {};
  Attribute result = dyn_cast<Attribute>(results[0]);
  if (!result)
    matchPattern(cast<Value>(results[0]), m_Constant(&result));
  return isa_and_present<FloatAttr, IntegerAttr>(result)
             ? cast<TypedAttr>(result)
             : nullptr;
}

Value createPosition(OpBuilder &builder, Location loc, AffineExpr index) {
  if (auto loop = dyn_cast<AffineDimExpr>(index))
    return linalg::IndexOp::create(builder, loc, loop.getPosition());
  return arith::ConstantIndexOp::create(builder, loc, 0);
}

/// The tensor of one element that `op` extracts from, or null.
static Value matchSoleElement(Operation *op) {
  auto extract = dyn_cast_if_present<tensor::ExtractOp>(op);
  if (!extract)
    return {};
  RankedTensorType type = extract.getTensor().getType();
  return type.hasStaticShape() && type.getNumElements() == 1
             ? extract.getTensor()
             : Value();
}

BodyBuilder::BodyBuilder(Location loc, unsigned numLoops, InlinePolicy inlines)
    : loc(loc), inlines(inlines),
      nowhere(AffineMap::get(numLoops, 0, loc.getContext())),
      builder(loc.getContext()) {
  builder.setInsertionPointToEnd(&body);
}

Value BodyBuilder::addPlaceholder(Type type, Value tensor) {
  Value placeholder = body.addArgument(type, loc);
  if (tensor)
    placeholders[tensor] = placeholder;
  return placeholder;
}

Value BodyBuilder::addInput(Element element) {
  inputs.push_back(element.first);
  inputMaps.push_back(element.second);
  return inputArguments.emplace_back(
      body.addArgument(getElementTypeOrSelf(element.first), loc));
}

void BodyBuilder::addExtent(Value tensor, AffineMap position) {
  addInput({tensor, position});
}

SmallVector<BodyBuilder::Element>
BodyBuilder::getDependencies(Element element) {
  auto [value, position] = element;
  Operation *op = value.getDefiningOp();
  SmallVector<Element> dependencies;
  if (!op || placeholders.contains(value))
    return dependencies;
  if (isScalarOp(op)) {
    for (Value operand : op->getOperands())
      dependencies.emplace_back(operand, nowhere);
  } else if (Value tensor = matchSoleElement(op)) {
    SmallVector<AffineExpr> zeros(staticShapeOf(tensor).size(),
                                  builder.getAffineConstantExpr(0));
    dependencies.emplace_back(tensor, AffineMap::get(nowhere.getNumDims(), 0,
                                                     zeros, loc.getContext()));
  } else if (inlines && inlines(op)) {
    auto nest = cast<linalg::GenericOp>(op);
    for (OpOperand *input : nest.getDpsInputOperands())
      dependencies.emplace_back(
          input->get(), nest.getMatchingIndexingMap(input).compose(position));
  }
  return dependencies;
}

/// Only a product reads a matrix of i4, which stays one even if it is a splat.
static bool isWeights(ShapedType type) {
  return type.getElementType().isInteger(4) && type.getRank() >= 2;
}

Value BodyBuilder::build(Element element) {
  auto [value, position] = element;
  if (Value placeholder = placeholders.lookup(value))
    return placeholder;
  Operation *op = value.getDefiningOp();
  if (!op)
    return addInput(element);
  if (isScalarOp(op))
    return cloneScalarOp(
        op, llvm::map_to_vector(op->getOperands(), [&](Value operand) {
          return elements.at({operand, nowhere});
        }));
  if (matchSoleElement(op))
    return elements.at(getDependencies(element).front());
  if (inlines && inlines(op))
    return inlineOp(cast<linalg::LinalgOp>(op), position).front();
  if (SplatElementsAttr splat; inlines &&
                               matchPattern(value, m_Constant(&splat)) &&
                               !isWeights(splat.getType()))
    return arith::ConstantOp::create(builder, op->getLoc(),
                                     splat.getSplatValue<TypedAttr>());
  return addInput(element);
}

Value BodyBuilder::getElement(Value value, AffineMap position) {
  // No recursion: a chain of producers is as long as the user likes.
  SmallVector<Element> pending = {{value, position}};
  while (!pending.empty()) {
    Element element = pending.back();
    if (elements.contains(element)) {
      pending.pop_back();
      continue;
    }
    SmallVector<Element> dependencies = getDependencies(element);
    for (Element dependency : llvm::reverse(dependencies))
      if (!elements.contains(dependency))
        pending.push_back(dependency);
    if (pending.back() == element) {
      Value built = build(element);
      elements[element] = built;
    }
  }
  return elements.at({value, position});
}

Value BodyBuilder::cloneScalarOp(Operation *op, ValueRange operands) {
  if (isa<math::PowFOp, math::FPowIOp>(op))
    if (std::optional<int64_t> exponent = matchSmallExponent(operands[1]))
      return createPower(builder, op->getLoc(), operands[0], *exponent);
  if (isa<arith::FloorDivSIOp, arith::CeilDivSIOp>(op))
    return createRoundedQuotient({op->getLoc(), builder}, operands[0],
                                 operands[1], isa<arith::FloorDivSIOp>(op));

  Operation *copy = builder.clone(*op);
  copy->setOperands(operands);
  if (auto flagged = dyn_cast<arith::ArithFastMathInterface>(copy))
    copy->setAttr(flagged.getFastMathAttrName(),
                  arith::FastMathFlagsAttr::get(op->getContext(),
                                                arith::FastMathFlags::none));
  SmallVector<Attribute> constants(operands.size());
  for (auto [operand, constant] : llvm::zip(operands, constants))
    matchPattern(operand, m_Constant(&constant));
  if (TypedAttr constant = evaluateConstant(copy, constants))
    return arith::ConstantOp::create(builder, op->getLoc(), constant);
  return copy->getResult(0);
}

SmallVector<Value> BodyBuilder::inlineOp(linalg::LinalgOp op,
                                         AffineMap position,
                                         ValueRange accumulators) {
  Block *source = op.getBlock();
  IRMapping copies;
  copies.map(source->getArguments().take_back(accumulators.size()),
             accumulators);
  for (auto [argument, operand, map] :
       llvm::zip(source->getArguments(), op->getOperands(),
                 op.getIndexingMapsArray()))
    if (!argument.use_empty() && !copies.contains(argument))
      copies.map(argument, getElement(operand, map.compose(position)));

  auto getOperands = [&](Operation &inner) {
    return llvm::map_to_vector(inner.getOperands(), [&](Value operand) {
      Value copy = copies.lookupOrNull(operand);
      return copy ? copy : getElement(operand, nowhere);
    });
  };
  for (Operation &inner : source->without_terminator()) {
    Value copy;
    if (auto extract = dyn_cast<tensor::ExtractOp>(inner)) {
      copy = getElement(extract.getTensor(),
                        getExtractMap(extract).compose(position));
    } else if (auto index = dyn_cast<linalg::IndexOp>(inner)) {
      copy = createPosition(builder, inner.getLoc(),
                            position.getResult(index.getDim()));
    } else {
      copy = cloneScalarOp(&inner, getOperands(inner));
    }
    copies.map(inner.getResult(0), copy);
  }
  return getOperands(source->back());
}

void BodyBuilder::prune() {
  cleanUp(body);
  for (size_t i = inputs.size(); i-- > 0;)
    if (inputArguments[i].use_empty()) {
      inputs.erase(inputs.begin() + i);
      inputMaps.erase(inputMaps.begin() + i);
      inputArguments.erase(inputArguments.begin() + i);
    }
}

void BodyBuilder::moveInto(Region &region, ValueRange leading,
                           ValueRange trailing) {
  Block &block = region.emplaceBlock();
  for (ValueRange arguments : {leading, ValueRange(inputArguments), trailing})
    for (Value argument : arguments)
      argument.replaceAllUsesWith(block.addArgument(argument.getType(), loc));
  block.getOperations().splice(block.end(), body.getOperations());
}

/// The loops of `op` as a function of those of a nest that writes `init`.
/// Reductions of extent 1 are dropped, unless that would leave none.
static AffineMap orderLoops(linalg::LinalgOp op, OpOperand &init) {
  MLIRContext *context = op.getContext();
  SmallVector<AffineExpr> loops(op.getNumLoops(),
                                getAffineConstantExpr(0, context));
  unsigned count = 0;
  for (AffineExpr index : op.getMatchingIndexingMap(&init).getResults()) {
    if (auto loop = dyn_cast<AffineDimExpr>(index))
      loops[loop.getPosition()] = getAffineDimExpr(count, context);
    ++count;
  }
  unsigned rank = count;
  SmallVector<unsigned> reductions;
  op.getReductionDims(reductions);
  for (unsigned loop : reductions) {
    auto [operand, dim] = findExtent(op, loop);
    if (staticShapeOf(operand)[dim] != 1 ||
        (loop == reductions.back() && count == rank))
      loops[loop] = getAffineDimExpr(count++, context);
  }
  return AffineMap::get(count, 0, loops, context);
}

static Value rebuildElementwise(linalg::LinalgOp op, unsigned result,
                                InlinePolicy inlines) {
  OpBuilder builder(op);
  OpOperand &init = *op.getDpsInitOperand(result);
  AffineMap loops = orderLoops(op, init);
  BodyBuilder body(op.getLoc(), loops.getNumDims(), inlines);
  body.finish<linalg::YieldOp>(body.inlineOp(op, loops)[result]);
  linalg::GenericOp nest = createNest(
      builder, op.getLoc(), loops.getNumDims(), body.getInputs(),
      body.getInputMaps(), createEmptyLike(builder, op.getLoc(), init.get()));
  body.moveInto(nest.getRegion(), {},
                body.addPlaceholder(getElementTypeOrSelf(init.get())));
  return nest.getResult(0);
}

static ValueRange rebuildReduction(linalg::LinalgOp op, InlinePolicy inlines) {
  OpBuilder builder(op);
  Location loc = op.getLoc();
  AffineMap loops = orderLoops(op, *op.getDpsInitOperand(0));
  BodyBuilder body(loc, loops.getNumDims(), inlines);
  SmallVector<Value> accumulators;
  for (Value init : op.getDpsInits())
    accumulators.push_back(body.addPlaceholder(getElementTypeOrSelf(init)));
  body.finish<linalg::YieldOp>(body.inlineOp(op, loops, accumulators));

  // A sum of constants has no input left that says how long it is.
  SmallVector<unsigned> reductions;
  op.getReductionDims(reductions);
  for (unsigned old : reductions) {
    auto loop = dyn_cast<AffineDimExpr>(loops.getResult(old));
    if (!loop || llvm::any_of(body.getInputMaps(), [&](AffineMap map) {
          return map.isFunctionOfDim(loop.getPosition());
        }))
      continue;
    auto [operand, dim] = findExtent(op, old);
    body.addExtent(tensor::EmptyOp::create(
                       builder, loc, {createSize(builder, loc, operand, dim)},
                       builder.getF32Type()),
                   loops.getSubMap({old}));
  }

  linalg::GenericOp nest =
      rebuildNest(builder, op, loops.getNumDims(), body.getInputs(),
                  body.getInputMaps(), op.getDpsInits());
  body.moveInto(nest.getRegion(), {}, accumulators);
  return nest.getResults();
}

SmallVector<Value> rebuildAsNests(linalg::LinalgOp op, InlinePolicy inlines) {
  if (op.getNumReductionLoops() != 0)
    return rebuildReduction(op, inlines);
  return llvm::map_to_vector(llvm::seq(op->getNumResults()), [&](unsigned i) {
    return rebuildElementwise(op, i, inlines);
  });
}

} // namespace epifuse
