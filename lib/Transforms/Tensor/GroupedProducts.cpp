#include "GroupedProducts.h"

#include "Nest.h"
#include "epifuse/Dialect/QuantizedOps.h"
#include "epifuse/Support/Constants.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace epifuse {

static constexpr StringLiteral kUnsignedWeightsAttr =
    "epifuse.unsigned_weights";

/// What the op states, or what follows from static sizes, or else 0.
static int64_t findGroupDepth(GroupedProductOp op) {
  if (op.getGroupDepth())
    return static_cast<int64_t>(op.getGroupDepth());
  std::optional<unsigned> dimension = op.getGroupDimension();
  int64_t depth = staticShapeOf(op.getLhs()).back();
  int64_t groups = dimension ? staticShapeOf(op.getScales())[*dimension] : 1;
  return depth > 0 && groups > 0 ? depth / groups : 0;
}

static QuantizeOp createQuantize(ImplicitLocOpBuilder &b, GroupedProductOp op) {
  Location loc = b.getLoc();
  SmallVector<OpFoldResult> sizes;
  for (unsigned dim : llvm::seq<unsigned>(staticShapeOf(op.getLhs()).size()))
    sizes.push_back(createSize(b, loc, op.getLhs(), dim));
  Value values = tensor::EmptyOp::create(b, sizes, b.getI8Type());

  std::optional<unsigned> dimension = op.getGroupDimension();
  OpFoldResult groups = dimension
                            ? createSize(b, loc, op.getScales(), *dimension)
                            : b.getIndexAttr(1);
  sizes.back() = getAsOpFoldResult(b.createOrFold<arith::MulIOp>(
      getValueOrCreateConstantIndexOp(b, loc, groups),
      arith::ConstantIndexOp::create(b, 2)));
  Value summaries = tensor::EmptyOp::create(b, sizes, b.getF32Type());

  auto quantize = QuantizeOp::create(
      b, TypeRange{values.getType(), summaries.getType()}, op.getLhs(), values,
      summaries, static_cast<uint64_t>(findGroupDepth(op)));
  OpBuilder::InsertionGuard guard(b);
  b.createBlock(&quantize.getRegion());
  YieldOp::create(b, ValueRange());
  return quantize;
}

/// The inputs are those of the op, with the summaries of quantized rows last.
static void expand(GroupedProductOp op) {
  ImplicitLocOpBuilder b(op.getLoc(), op);
  unsigned depth = op.getType().getRank();
  SmallVector<AffineMap> maps = op.getMaps();
  maps.pop_back();
  SmallVector<Value> inputs = op.getOperands().take_front(maps.size());
  for (AffineMap &map : maps)
    map = map.replace(b.getAffineDimExpr(depth + 1), b.getAffineDimExpr(depth),
                      depth + 1, 0);
  llvm::append_range(inputs, op.getPlanes());
  maps.resize(inputs.size(), AffineMap(maps.back()));
  if (op.getSummaries()) {
    inputs.push_back(op.getSummaries());
  } else if (op.getQuantizes()) {
    QuantizeOp quantize = createQuantize(b, op);
    inputs.front() = quantize.getResult(0);
    inputs.push_back(quantize.getResult(1));
  }
  maps.resize(inputs.size(), AffineMap(maps.front()));

  linalg::GenericOp fill = createNest(b, b.getLoc(), depth, {}, {},
                                      createEmptyLike(b, b.getLoc(), op));
  Value zeros = fill.getResult(0);
  linalg::GenericOp nest =
      createNest(b, b.getLoc(), depth + 1, inputs, maps, zeros);
  nest->setAttr(kGroupDepthAttr, b.getI64IntegerAttr(findGroupDepth(op)));
  // Its BlockFormat, and any part of a schedule.
  for (NamedAttribute attribute : op->getDiscardableAttrs())
    nest->setAttr(attribute.getName(), attribute.getValue());
  if (op.getIsUnsigned())
    nest->setAttr(kUnsignedWeightsAttr, b.getUnitAttr());

  auto startBody = [&](linalg::GenericOp owner) -> Value {
    Block *body = b.createBlock(&owner.getRegion());
    for (Value operand : owner->getOperands())
      body->addArgument(getElementTypeOrSelf(operand), b.getLoc());
    return arith::ConstantOp::create(b, b.getF32FloatAttr(0));
  };
  linalg::YieldOp::create(b, startBody(fill));
  Value zero = startBody(nest);
  Value sum =
      math::FmaOp::create(b, zero, zero, nest.getBody()->getArguments().back());
  linalg::YieldOp::create(b, sum);
  op->replaceAllUsesWith(nest);
  op.erase();
}

void expandGroupedProducts(Block &block) {
  for (GroupedProductOp op :
       llvm::make_early_inc_range(block.getOps<GroupedProductOp>()))
    expand(op);
}

/// Of a constant i4 only the low bits count, where a caller's is a whole byte.
static Value widenNibbles(ImplicitLocOpBuilder &b, Attribute constant,
                          bool isUnsigned) {
  auto resource = dyn_cast<DenseResourceElementsAttr>(constant);
  DenseElementsAttr nibbles =
      resource ? copyToDense(resource) : cast<DenseElementsAttr>(constant);
  return arith::ConstantOp::create(
      b, nibbles.mapValues(b.getI8Type(), [&](const APInt &nibble) {
        return isUnsigned ? nibble.zext(CHAR_BIT) : nibble.sext(CHAR_BIT);
      }));
}

void settleGroupedInputs(linalg::GenericOp nest) {
  ImplicitLocOpBuilder b(nest.getLoc(), nest);
  for (OpOperand *input : nest.getDpsInputOperands()) {
    Attribute constant;
    if (!isa<ShapedType>(input->get().getType()))
      input->set(createMapping(
          b, input->get(), [](ImplicitLocOpBuilder &, Value x) { return x; }));
    else if (input->getOperandNumber() > 1 &&
             getElementTypeOrSelf(input->get()).isInteger(4) &&
             matchPattern(input->get(), m_Constant(&constant)))
      input->set(
          widenNibbles(b, constant, nest->hasAttr(kUnsignedWeightsAttr)));
  }
}

std::optional<std::pair<Factor, Factor>> matchGroupedFactors(Operation *op) {
  auto nest = dyn_cast<linalg::GenericOp>(op);
  if (!nest || !op->hasAttr(kGroupDepthAttr) || nest.getNumDpsInputs() < 3)
    return std::nullopt;
  SmallVector<Access> inputs;
  for (OpOperand *input : nest.getDpsInputOperands())
    inputs.push_back({input->get(), nest.getMatchingIndexingMap(input)});

  Factor left{.matrix = inputs[0]};
  if (getElementTypeOrSelf(left.matrix.value).isInteger())
    left.scale = inputs.pop_back_val();
  size_t planes = BlockFormat::of(op).planes().size();
  Factor right{.matrix = inputs[1],
               .isUnsigned = op->hasAttr(kUnsignedWeightsAttr),
               .zero = inputs.size() - planes > 3 ? inputs[3] : Access(),
               .scale = inputs[2],
               .groupDepth = statedGroupDepth(op),
               .planes =
                   llvm::to_vector<0>(ArrayRef(inputs).take_back(planes))};
  return std::pair(left, right);
}

} // namespace epifuse
