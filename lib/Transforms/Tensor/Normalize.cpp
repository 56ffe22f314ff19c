#include "BodyBuilder.h"
#include "Nest.h"
#include "Transforms.h"
#include "epifuse/Dialect/Interface.h"
#include "epifuse/Support/Constants.h"
#include "epifuse/Transforms/WidenFloats.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace epifuse {

static bool takesPower(Operation *op) {
  auto stopAtPower = [](Operation *inner) {
    return isa<math::PowFOp, math::FPowIOp>(inner) ? WalkResult::interrupt()
                                                   : WalkResult::advance();
  };
  return op->walk(stopAtPower).wasInterrupted();
}

/// Copies a resource whose elements the passes may look at: a small one, which
/// may be a splat or equal another, one of a type that must be converted, and
/// what may be an exponent. The bytes of any other are never read.
static void loadResource(arith::ConstantOp constant) {
  constexpr uint64_t kMostBytes = 4096;
  auto resource = dyn_cast<DenseResourceElementsAttr>(constant.getValue());
  if (!resource || !hasElements(resource))
    return;
  Type element = resource.getType().getElementType();
  if (!element.isInteger(4) && element.getIntOrFloatBitWidth() % CHAR_BIT != 0)
    return;
  if (storedBytesOf(resource.getType()) <= kMostBytes ||
      !(isStorableType(element) || element.isInteger(4)) ||
      llvm::any_of(constant->getUsers(), takesPower))
    constant.setValueAttr(copyToDense(resource));
}

/// The input that `value` is, apart from conversions, or null.
static Value findConvertedInput(linalg::LinalgOp op, Value value) {
  while (isa_and_present<arith::ExtFOp, arith::TruncFOp, arith::SIToFPOp,
                         arith::UIToFPOp, arith::ExtSIOp, arith::ExtUIOp>(
      value.getDefiningOp()))
    value = value.getDefiningOp()->getOperand(0);
  return llvm::is_contained(op.getRegionInputArgs(), value) ? value : Value();
}

/// Adds the inputs of a factor: one, or an integer and its scale.
static bool collectFactor(linalg::LinalgOp op, Value factor,
                          SmallVectorImpl<Value> &inputs) {
  auto scaling = factor.getDefiningOp<arith::MulFOp>();
  if (!scaling)
    return inputs.emplace_back(findConvertedInput(op, factor)) != nullptr;
  Value first = inputs.emplace_back(findConvertedInput(op, scaling.getLhs()));
  Value second = inputs.emplace_back(findConvertedInput(op, scaling.getRhs()));
  return first && second &&
         first.getType().isInteger() != second.getType().isInteger();
}

/// Makes `op` sum in f32, and rounds its result once.
static void widenSum(linalg::LinalgOp op) {
  ImplicitLocOpBuilder builder(op.getLoc(), op);
  OpOperand &init = *op.getDpsInitOperand(0);
  Type narrow = getElementTypeOrSelf(init.get());
  Value start =
      createMapping(builder, init.get(), [](ImplicitLocOpBuilder &b, Value x) {
        return arith::ExtFOp::create(b, b.getF32Type(), x);
      });
  auto isFillOrView = [](Operation *producer) {
    return asView(producer) ||
           (asElementwise(producer) && producer->getNumOperands() == 1);
  };
  init.set(
      rebuildAsNests(start.getDefiningOp<linalg::LinalgOp>(), isFillOrView)[0]);
  op.getMatchingBlockArgument(&init).setType(builder.getF32Type());
  Value sums = op->getResult(0);
  sums.setType(start.getType());
  builder.setInsertionPointAfter(op);
  Value rounded =
      createMapping(builder, sums, [&](ImplicitLocOpBuilder &b, Value x) {
        return arith::TruncFOp::create(b, narrow, x);
      });
  sums.replaceAllUsesExcept(rounded, rounded.getDefiningOp());
}

/// The multiply and add of a contraction mean one rounding, in f32. Any other
/// pair of them is the user's own arithmetic, and stays.
static void contractToFma(linalg::LinalgOp op) {
  Block *body = op.getBlock();
  if (op.getNumReductionLoops() == 0 || op.getNumDpsInits() != 1)
    return;
  Value sum = body->getArguments().back();
  auto add = body->back().getOperand(0).getDefiningOp<arith::AddFOp>();
  if (!add || !sum.hasOneUse() || *sum.user_begin() != add)
    return;
  auto multiply = (add.getLhs() == sum ? add.getRhs() : add.getLhs())
                      .getDefiningOp<arith::MulFOp>();
  SmallVector<Value> inputs;
  if (!multiply || !collectFactor(op, multiply.getLhs(), inputs) ||
      !collectFactor(op, multiply.getRhs(), inputs) ||
      !std::ranges::is_permutation(
          inputs, llvm::to_vector_of<Value>(op.getRegionInputArgs())))
    return;

  ImplicitLocOpBuilder builder(add.getLoc(), add);
  SmallVector<Value> factors = multiply->getOperands();
  if (findConvertedInput(op, factors[0]) != op.getRegionInputArgs()[0])
    std::swap(factors[0], factors[1]);
  if (isNarrowFloat(sum.getType())) {
    widenSum(op);
    for (Value &factor : factors)
      factor = arith::ExtFOp::create(builder, sum.getType(), factor);
  }
  body->back().setOperand(
      0, math::FmaOp::create(builder, factors[0], factors[1], sum));
  add.erase();
}

/// A sum over the last axis has an order of its own. It is marked before a
/// folded transpose could make another axis the last.
static void chainRowSum(linalg::LinalgOp op) {
  std::optional<Combiner> combiner = findCombiner(op);
  if (!combiner || !isa<arith::AddFOp>(combiner->op) ||
      !combiner->element.getType().isF32() || op.getNumReductionLoops() != 1)
    return;
  SmallVector<unsigned> loop;
  op.getReductionDims(loop);
  for (AffineMap map : op.getIndexingMapsArray())
    if (map.isFunctionOfDim(loop[0]) &&
        !map.getResults().back().isFunctionOfDim(loop[0]))
      return;
  IRRewriter(combiner->op)
      .replaceOpWithNewOp<ChainedAddOp>(combiner->op,
                                        op.getBlock()->getArguments().back(),
                                        combiner->element);
}

/// Gives a reduction that was printed after planning its first values again.
static void restoreStart(linalg::LinalgOp op) {
  auto start = op->getAttrOfType<TypedAttr>(kStartAttr);
  if (!start || op->getNumResults() != 1 ||
      start.getType() != getElementTypeOrSelf(op->getResult(0)))
    return;
  OpBuilder builder(op);
  Location loc = op.getLoc();
  OpOperand &init = *op.getDpsInitOperand(0);
  Value number = arith::ConstantOp::create(builder, loc, start);
  linalg::GenericOp fill = createCopy(
      builder, loc, number, createEmptyLike(builder, loc, init.get()));
  init.set(rebuildAsNests(fill, nullptr).front());
  fill.erase();
}

/// Kernels load neither f64 nor i1, so stores as f32 an f64 constant that is
/// only truncated, and a constant mask.
static void storeConstantsAsF32(linalg::LinalgOp op) {
  for (OpOperand *input : op.getDpsInputOperands()) {
    DenseElementsAttr constant;
    if (!matchPattern(input->get(), m_Constant(&constant)) ||
        constant.isSplat())
      continue;
    BlockArgument element = op.getMatchingBlockArgument(input);
    OpBuilder builder(op);
    Type f32 = builder.getF32Type();
    SmallVector<float> values;
    if (element.getType().isInteger(1)) {
      llvm::append_range(values, constant.getValues<bool>());
      builder.setInsertionPointToStart(op.getBlock());
      Value zero = arith::ConstantOp::create(builder, op.getLoc(),
                                             builder.getZeroAttr(f32));
      Value isSet = arith::CmpFOp::create(
          builder, op.getLoc(), arith::CmpFPredicate::OGT, element, zero);
      element.replaceAllUsesExcept(isSet, isSet.getDefiningOp());
    } else if (element.getType().isF64() &&
               llvm::all_of(element.getUsers(), [](Operation *user) {
                 auto truncate = dyn_cast<arith::TruncFOp>(user);
                 return truncate && truncate.getType().isF32() &&
                        !truncate.getRoundingmode();
               })) {
      llvm::append_range(values, constant.getValues<double>());
      for (Operation *user : llvm::to_vector(element.getUsers())) {
        user->getResult(0).replaceAllUsesWith(element);
        user->erase();
      }
    } else {
      continue;
    }
    element.setType(f32);
    builder.setInsertionPoint(op);
    input->set(arith::ConstantOp::create(
        builder, op.getLoc(),
        DenseElementsAttr::get(constant.getType().clone(f32),
                               ArrayRef(values))));
  }
}

static Operation *convertSplat(tensor::SplatOp splat) {
  OpBuilder builder(splat);
  Value empty = tensor::EmptyOp::create(
      builder, splat.getLoc(), splat.getType(), splat.getDynamicSizes());
  Operation *fill =
      linalg::FillOp::create(builder, splat.getLoc(), splat.getInput(), empty);
  splat->replaceAllUsesWith(fill);
  return fill;
}

static Operation *convertMappedScalarOp(Operation *op) {
  OpBuilder builder(op);
  Location loc = op->getLoc();
  Value result = op->getResult(0);
  Value empty = createEmptyLike(builder, loc, op->getOperands().back());
  empty.setType(
      cast<ShapedType>(empty.getType()).clone(getElementTypeOrSelf(result)));
  SmallVector<AffineMap> maps = getIdentityMaps(op);
  linalg::GenericOp nest = createNest(builder, loc, maps.back().getNumDims(),
                                      op->getOperands(), maps, empty);
  result.replaceAllUsesWith(nest.getResult(0));

  Block *body = builder.createBlock(&nest.getRegion());
  for (Value operand : nest->getOperands())
    body->addArgument(getElementTypeOrSelf(operand), loc);
  op->moveBefore(linalg::YieldOp::create(builder, loc, result));
  op->setOperands(body->getArguments().drop_back());
  result.setType(getElementTypeOrSelf(result));
  return nest;
}

/// A size taken from a result would keep that result in memory.
static void resolveSize(tensor::DimOp op) {
  std::optional<int64_t> dim = op.getConstantIndex();
  Operation *producer = op.getSource().getDefiningOp();
  if (!dim || !producer || !isKnownOp(producer) ||
      static_cast<size_t>(*dim) >= staticShapeOf(op.getSource()).size())
    return;
  OpBuilder builder(op);
  op.replaceAllUsesWith(getValueOrCreateConstantIndexOp(
      builder, op.getLoc(),
      createSize(builder, op.getLoc(), op.getSource(), *dim)));
}

static bool isUnstorableNest(Operation *op) {
  return asElementwise(op) && !isWorthStoring(op->getResult(0));
}

/// Masks and indices are computed where they are used, before a reshape can
/// come between the two.
static bool endsUnstorableChain(Operation *op) {
  return llvm::all_of(op->getResults(), isWorthStoring) &&
         !llvm::all_of(op->getOperands(), isWorthStoring);
}

void normalize(Block &block) {
  for (Operation &original : llvm::make_early_inc_range(block)) {
    Operation *op = &original;
    if (auto constant = dyn_cast<arith::ConstantOp>(op))
      loadResource(constant);
    else if (auto dim = dyn_cast<tensor::DimOp>(op))
      resolveSize(dim);
    else if (auto splat = dyn_cast<tensor::SplatOp>(op))
      op = convertSplat(splat);
    else if (isMappedScalarOp(op))
      op = convertMappedScalarOp(op);
    else if (isScalarOp(op))
      widenFloats(op);
    if (!isKnownLinalgOp(op))
      continue;
    auto linalgOp = cast<linalg::LinalgOp>(op);
    // A sum that has been through fusion may look like another by now.
    if (!op->hasAttr(kUnfusedAttr)) {
      contractToFma(linalgOp);
      chainRowSum(linalgOp);
    }
    restoreStart(linalgOp);
    widenFloats(op);
    storeConstantsAsF32(linalgOp);
    op->replaceAllUsesWith(rebuildAsNests(
        linalgOp,
        endsUnstorableChain(op) ? InlinePolicy(isUnstorableNest) : nullptr));
    op->erase();
  }
  cleanUp(block);
}

} // namespace epifuse
