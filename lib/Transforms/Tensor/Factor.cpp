#include "Factor.h"
#include "GroupedProducts.h"
#include "Nest.h"
#include "WindowLoops.h"
#include "epifuse/Dialect/Repetition.h"
#include "epifuse/Support/Constants.h"
#include "epifuse/Transforms/WidenFloats.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace epifuse {
namespace {

/// Follows a value back from a contraction. An Access here is a tensor, or a
/// scalar of some nest's body with the position of that nest's loops. Its map
/// has two dimensions more than the contraction: where a reshape splits k, they
/// are the group and the place within it.
class Tracer {
public:
  Tracer(linalg::GenericOp nest, bool leavesNest);

  std::optional<std::pair<Factor, Factor>> traceFactors();
  /// Makes `access` an operand that the contraction's loops can index.
  Access settle(OpBuilder &builder, Access access) const;

private:
  using Test = function_ref<bool(Access)>;

  Access stepBack(Access at) const;
  Access stepThroughReshape(Access at) const;
  /// The op that computes the elements at `at`, which moves to it.
  Operation *findProducer(Access &at) const;
  /// The earliest place where the same elements are in memory and pass `test`.
  Access findSource(Access at, Test test) const;
  std::optional<unsigned> findSplit(AffineMap map) const;

  Access traceMatrix(Access at) const;
  /// A zero point or a scale.
  Access traceCompanion(Access at, Access matrix, bool mayUseDepth) const;
  Access traceFloat(Access at, function_ref<Access(Access)> trace) const;
  Access traceWeights(Access at) const;
  Factor traceQuantized(Access at) const;
  Factor traceInteger(Access at) const;

  linalg::GenericOp nest;
  bool leavesNest;
  unsigned numLoops;
  AffineExpr depth, group, place;
};

} // namespace

static Access operandOf(Operation *op, unsigned index, Access at) {
  return {op->getOperand(index), at.map};
}

static bool uses(AffineMap map, AffineExpr loop) {
  return llvm::is_contained(map.getResults(), loop);
}

static AffineMap withIndices(AffineMap map, ArrayRef<AffineExpr> indices) {
  return AffineMap::get(map.getNumDims(), 0, indices, map.getContext());
}

static bool holdsIntegers(Access access, unsigned bits) {
  return access && getElementTypeOrSelf(access.value).isInteger(bits);
}

Tracer::Tracer(linalg::GenericOp nest, bool leavesNest)
    : nest(nest), leavesNest(leavesNest), numLoops(nest.getNumLoops()),
      depth(getAffineDimExpr(numLoops - 1, nest.getContext())),
      group(getAffineDimExpr(numLoops, nest.getContext())),
      place(getAffineDimExpr(numLoops + 1, nest.getContext())) {}

std::optional<unsigned> Tracer::findSplit(AffineMap map) const {
  std::optional<unsigned> first = map.getResultPosition(group);
  return first && map.getResultPosition(place) == *first + 1 ? first
                                                             : std::nullopt;
}

Access Tracer::stepThroughReshape(Access at) const {
  Operation *op = at.value.getDefiningOp();
  Value source = op->getOperand(0);
  auto indices = llvm::to_vector(at.map.getResults());
  size_t rank = staticShapeOf(source).size();
  if (auto collapse = dyn_cast<tensor::CollapseShapeOp>(op)) {
    std::optional<unsigned> dim = at.map.getResultPosition(depth);
    if (!dim || rank != indices.size() + 1 ||
        collapse.getReassociationIndices()[*dim].size() != 2)
      return {};
    indices[*dim] = place;
    indices.insert(indices.begin() + *dim, group);
  } else {
    std::optional<unsigned> dim = findSplit(at.map);
    if (!dim || rank + 1 != indices.size() ||
        cast<tensor::ExpandShapeOp>(op).getReassociationIndices()[*dim] !=
            ReassociationIndices{*dim, *dim + 1})
      return {};
    indices.erase(indices.begin() + *dim);
    indices[*dim] = depth;
  }
  return {source, withIndices(at.map, indices)};
}

Access Tracer::stepBack(Access at) const {
  if (auto argument = dyn_cast<BlockArgument>(at.value)) {
    auto owner =
        dyn_cast<linalg::GenericOp>(argument.getOwner()->getParentOp());
    if (!owner || argument.getOwner() == nest->getBlock())
      return {};
    OpOperand *input = owner.getMatchingOpOperand(argument);
    return {input->get(), owner.getMatchingIndexingMap(input).compose(at.map)};
  }
  Operation *op = at.value.getDefiningOp();
  if (!leavesNest)
    return {};
  if (linalg::GenericOp producer = asElementwise(op))
    return {producer.getBody()->back().getOperand(0), at.map};
  if (isReshape(op))
    return stepThroughReshape(at);
  Value repeated = findRepeatedTensor(op);
  if (!repeated ||
      at.map.getResultPosition(depth) != at.map.getNumResults() - 2)
    return {};
  return {repeated, at.map.replace(depth, group, at.map.getNumDims(), 0)};
}

Operation *Tracer::findProducer(Access &at) const {
  while (Access earlier = stepBack(at))
    at = earlier;
  Operation *op = at.value.getDefiningOp();
  return op && isScalarOp(op) ? op : nullptr;
}

Access Tracer::findSource(Access at, Test test) const {
  Access found;
  for (; at; at = stepBack(at)) {
    Access candidate = at;
    if (at.value.getParentRegion()->isAncestor(nest->getParentRegion())) {
      // Joining a split matrix again is the last resort.
      if (found && uses(at.map, place))
        continue;
    } else if (leavesNest && matchPattern(at.value, m_Constant())) {
      candidate.map = withIndices(at.map, {});
    } else {
      continue;
    }
    if (test(candidate))
      found = candidate;
  }
  return found;
}

Access Tracer::traceMatrix(Access at) const {
  return findSource(at, [&](Access source) {
    return uses(source.map, depth) || findSplit(source.map);
  });
}

Access Tracer::traceCompanion(Access at, Access matrix,
                              bool mayUseDepth) const {
  auto dropUnits = [](Access source) {
    auto indices = llvm::to_vector(source.map.getResults());
    for (auto [index, size] : llvm::zip(indices, staticShapeOf(source.value)))
      if (size == 1)
        index = getAffineConstantExpr(0, index.getContext());
    return withIndices(source.map, indices);
  };
  Access found = findSource(at, [&](Access source) {
    return llvm::all_of(dropUnits(source).getResults(), [&](AffineExpr index) {
      if (index == depth || index == group)
        return mayUseDepth;
      return index == 0 || (index != place && uses(matrix.map, index));
    });
  });
  return found ? Access{found.value, dropUnits(found)} : Access();
}

Access Tracer::traceFloat(Access at, function_ref<Access(Access)> trace) const {
  Access inner = at;
  if (auto extend = dyn_cast_if_present<arith::ExtFOp>(findProducer(inner));
      extend && isNarrowFloat(extend.getIn().getType()))
    if (Access narrow = trace(operandOf(extend, 0, inner)))
      return narrow;
  return trace(at);
}

Access Tracer::traceWeights(Access at) const {
  Operation *op = findProducer(at);
  if (!isa_and_present<arith::SIToFPOp>(op))
    return {};
  Access weights;
  do {
    at = operandOf(op, 0, at);
    if (Access narrower = traceMatrix(at);
        holdsIntegers(narrower, 8) || holdsIntegers(narrower, 4))
      weights = narrower;
    op = findProducer(at);
  } while (isa_and_present<arith::ExtSIOp>(op));
  return weights;
}

Factor Tracer::traceQuantized(Access at) const {
  Operation *op = findProducer(at);
  if (!isa_and_present<arith::MulFOp>(op))
    return {.matrix = traceWeights(at)};
  for (unsigned side : {0, 1}) {
    Access weights = traceWeights(operandOf(op, side, at));
    if (!weights)
      continue;
    if (Access scale = traceFloat(operandOf(op, 1 - side, at), [&](Access at) {
          return traceCompanion(at, weights, /*mayUseDepth=*/true);
        }))
      return {.matrix = weights, .scale = scale};
  }
  return {};
}

static bool extendsByte(Operation *op) {
  return isa_and_present<arith::ExtSIOp, arith::ExtUIOp>(op) &&
         op->getOperand(0).getType().isInteger(8);
}

Factor Tracer::traceInteger(Access at) const {
  Operation *op = findProducer(at);
  Access zero;
  if (isa_and_present<arith::SubIOp>(op)) {
    zero = operandOf(op, 1, at);
    at = operandOf(op, 0, at);
    op = findProducer(at);
  }
  if (!extendsByte(op))
    return {};
  Factor factor{traceMatrix(operandOf(op, 0, at)), isa<arith::ExtUIOp>(op)};
  if (!factor.matrix || !zero)
    return factor;

  Access inner = zero;
  if (Operation *extend = findProducer(inner); extendsByte(extend)) {
    bool isForeign = isa<arith::ExtUIOp>(extend) != factor.isUnsigned;
    if (!isForeign || leavesNest)
      factor.zero = traceCompanion(operandOf(extend, 0, inner), factor.matrix,
                                   /*mayUseDepth=*/false);
    factor.hasForeignZero = factor.zero && isForeign;
  }
  if (!factor.zero)
    factor.zero = traceCompanion(zero, factor.matrix, /*mayUseDepth=*/false);
  return factor.zero ? factor : Factor();
}

std::optional<std::pair<Factor, Factor>> Tracer::traceFactors() {
  AffineMap loops =
      AffineMap::getMultiDimIdentityMap(numLoops + 2, nest.getContext())
          .getSliceMap(0, numLoops);
  Operation *multiply = findMultiplication(nest);
  std::array<Access, 2> sides = {Access{multiply->getOperand(0), loops},
                                 Access{multiply->getOperand(1), loops}};
  Type type = multiply->getResult(0).getType();
  std::array<Factor, 2> factors;
  for (auto [factor, side] : llvm::zip(factors, sides))
    if (type.isInteger(32))
      factor = traceInteger(side);
    else if (type.isF32())
      factor.matrix =
          traceFloat(side, [&](Access at) { return traceMatrix(at); });

  // The vectors of a product run along its last parallel loop. Weights must be
  // the matrix that has it, and no broadcast along it is looked through.
  ArrayRef<int64_t> shape = staticShapeOf(nest.getResult(0));
  auto hasColumns = [&](const Factor &factor) {
    return shape.empty() || shape.back() == 1 ||
           factor.matrix.map.isFunctionOfDim(shape.size() - 1);
  };
  for (unsigned side : {1, 0}) {
    Factor other = factors[1 - side];
    Factor weights = type.isF32() ? traceQuantized(sides[side]) : Factor();
    if (other.matrix && weights.matrix && hasColumns(weights))
      return std::pair(other, weights);
  }
  if (!factors[0].matrix || !factors[1].matrix ||
      (leavesNest && llvm::none_of(factors, hasColumns)))
    return std::nullopt;
  return std::pair(factors[0], factors[1]);
}

Access Tracer::settle(OpBuilder &builder, Access access) const {
  if (!access)
    return {};
  auto [value, map] = access;
  if (!value.getParentRegion()->isAncestor(nest->getParentRegion()))
    value = builder.clone(*value.getDefiningOp())->getResult(0);
  if (std::optional<unsigned> split = findSplit(map)) {
    SmallVector<ReassociationIndices> runs;
    for (unsigned dim : llvm::seq(map.getNumResults()))
      (dim == *split + 1 ? runs.back() : runs.emplace_back()).push_back(dim);
    auto joined =
        tensor::CollapseShapeOp::create(builder, value.getLoc(), value, runs);
    TypedAttr reshaped;
    if (Attribute constant; matchPattern(value, m_Constant(&constant)))
      reshaped = reshapeConstant(constant, joined.getType());
    if (reshaped)
      value = arith::ConstantOp::create(builder, value.getLoc(), reshaped);
    else
      value = joined;
    map = map.dropResult(*split + 1);
  }
  return {value, map.replace(group, depth, numLoops, 0)};
}

static Value widen(ImplicitLocOpBuilder &b, Value element, Type type,
                   bool isUnsigned) {
  if (element.getType() == type)
    return element;
  if (isa<FloatType>(element.getType()))
    return arith::ExtFOp::create(b, type, element);
  if (isa<FloatType>(type))
    return arith::SIToFPOp::create(b, type, element);
  if (isUnsigned)
    return arith::ExtUIOp::create(b, type, element);
  return arith::ExtSIOp::create(b, type, element);
}

/// Turns what has been traced into operands that epifuse.matmul takes.
static void prepare(ImplicitLocOpBuilder &builder, const Tracer &tracer,
                    Factor &factor) {
  if (factor.zero && matchPattern(factor.zero.value, m_Zero()))
    factor.zero = {};
  for (Access *access : {&factor.matrix, &factor.zero, &factor.scale})
    *access = tracer.settle(builder, *access);
  if (factor.zero && factor.hasForeignZero)
    factor.zero.value = createMapping(
        builder, factor.zero.value, [&](ImplicitLocOpBuilder &b, Value x) {
          return widen(b, x, b.getI32Type(), !factor.isUnsigned);
        });
  if (factor.scale && !isa<ShapedType>(factor.scale.value.getType()))
    factor.scale.value =
        createMapping(builder, factor.scale.value,
                      [](ImplicitLocOpBuilder &, Value x) { return x; });
}

static void rebuild(linalg::GenericOp nest, const Tracer &tracer,
                    std::array<Factor, 2> factors) {
  ImplicitLocOpBuilder builder(nest.getLoc(), nest);
  SmallVector<Value> inputs;
  SmallVector<AffineMap> maps;
  for (Factor &factor : factors) {
    prepare(builder, tracer, factor);
    for (Access access : {factor.matrix, factor.zero, factor.scale})
      if (access) {
        inputs.push_back(access.value);
        maps.push_back(access.map);
      }
  }
  linalg::GenericOp gathered = rebuildNest(builder, nest, nest.getNumLoops(),
                                           inputs, maps, nest.getOutputs());
  Block *body = builder.createBlock(&gathered.getRegion());
  Type type = getElementTypeOrSelf(nest.getResult(0));
  SmallVector<Value> elements;
  for (const Factor &factor : factors) {
    auto read = [&](Access access) {
      Value element =
          body->addArgument(getElementTypeOrSelf(access.value), nest.getLoc());
      return widen(builder, element, type, factor.isUnsigned);
    };
    Value element = read(factor.matrix);
    if (factor.zero)
      element = arith::SubIOp::create(builder, element, read(factor.zero));
    if (factor.scale)
      element = arith::MulFOp::create(builder, element, read(factor.scale));
    elements.push_back(element);
  }
  Value sum = body->addArgument(type, nest.getLoc());
  if (type.isF32())
    sum = math::FmaOp::create(builder, elements[0], elements[1], sum);
  else
    sum = arith::AddIOp::create(
        builder, sum, arith::MulIOp::create(builder, elements[0], elements[1]));
  linalg::YieldOp::create(builder, sum);
  nest->replaceAllUsesWith(gathered);
  nest.erase();
}

static linalg::GenericOp asSingleSum(Operation *op) {
  linalg::GenericOp nest = asContraction(op);
  return nest && nest.getNumReductionLoops() == 1 && !isWindowLoop(nest)
             ? nest
             : nullptr;
}

std::optional<std::pair<Factor, Factor>> matchFactors(Operation *op) {
  if (auto grouped = matchGroupedFactors(op))
    return grouped;
  linalg::GenericOp nest = asSingleSum(op);
  if (!nest)
    return std::nullopt;
  Tracer tracer(nest, /*leavesNest=*/false);
  auto factors = tracer.traceFactors();
  if (!factors)
    return std::nullopt;
  // Within the nest, settling creates nothing.
  OpBuilder builder(nest);
  for (Factor *factor : {&factors->first, &factors->second})
    for (Access *access : {&factor->matrix, &factor->zero, &factor->scale})
      *access = tracer.settle(builder, *access);
  return factors;
}

bool leadsToIntegerProduct(Operation *op) {
  if (op->getNumResults() != 1 ||
      !getElementTypeOrSelf(op->getResult(0)).isInteger(32))
    return false;
  return asContraction(op) || (asElementwise(op) && op->hasOneUse() &&
                               leadsToIntegerProduct(*op->user_begin()));
}

bool isWidenedAlong(Operation *op, unsigned loop) {
  linalg::GenericOp nest = asSingleSum(op);
  if (!nest || matchGroupedFactors(nest))
    return false;
  auto factors = Tracer(nest, /*leavesNest=*/true).traceFactors();
  if (!factors)
    return false;
  auto isWidened = [&](Access matrix, Access other) {
    Type type = getElementTypeOrSelf(matrix.value);
    auto holdsIt = [&](OpOperand *input) {
      return getElementTypeOrSelf(input->get()) == type &&
             nest.getMatchingIndexingMap(input).isFunctionOfDim(loop);
    };
    // Halves lose little by a copy, and attention needs its batches split.
    return matrix.map.isFunctionOfDim(loop) &&
           (type.isInteger() || !other.map.isFunctionOfDim(loop)) &&
           llvm::none_of(nest.getDpsInputOperands(), holdsIt);
  };
  return isWidened(factors->first.matrix, factors->second.matrix) ||
         isWidened(factors->second.matrix, factors->first.matrix);
}

void gatherFactors(Block &block) {
  for (Operation &op : llvm::make_early_inc_range(block)) {
    linalg::GenericOp nest = asSingleSum(&op);
    if (!nest)
      continue;
    if (matchGroupedFactors(nest)) {
      settleGroupedInputs(nest);
      continue;
    }
    Tracer tracer(nest, /*leavesNest=*/true);
    auto factors = tracer.traceFactors();
    auto isF32 = [](const Factor &factor) {
      return getElementTypeOrSelf(factor.matrix.value).isF32();
    };
    if (factors && !(isF32(factors->first) && isF32(factors->second)))
      rebuild(nest, tracer, {factors->first, factors->second});
  }
}

} // namespace epifuse
