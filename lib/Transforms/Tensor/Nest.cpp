#include "Nest.h"
#include "epifuse/Dialect/Attributes.h"
#include "epifuse/Dialect/DistinctOps.h"
#include "epifuse/Dialect/EpifuseOps.h"
#include "epifuse/Dialect/QuantizedOps.h"
#include "epifuse/Dialect/Repetition.h"
#include "epifuse/Transforms/WidenFloats.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace epifuse {

static bool isArithmetic(Operation *op) {
  return isa_and_present<arith::ArithDialect, math::MathDialect,
                         EpifuseDialect>(op->getDialect()) &&
         op->getNumResults() == 1 && op->getNumRegions() == 0 &&
         !isa<epifuse::IndexOp>(op);
}

bool isScalarOp(Operation *op) {
  auto isScalar = [](Type type) { return type.isIntOrIndexOrFloat(); };
  return isArithmetic(op) && isScalar(op->getResult(0).getType()) &&
         llvm::all_of(op->getOperandTypes(), isScalar);
}

static bool isKnownElement(Type type) {
  return type.isF32() || type.isF64() || isNarrowFloat(type) ||
         type.isSignlessIntOrIndex();
}

static bool isKnownType(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  return tensor
             ? !tensor.getEncoding() && isKnownElement(tensor.getElementType())
             : isKnownElement(type);
}

bool isMappedScalarOp(Operation *op) {
  return isArithmetic(op) && OpTrait::hasElementwiseMappableTraits(op) &&
         isa<RankedTensorType>(op->getResult(0).getType()) &&
         isKnownType(op->getResult(0).getType()) &&
         llvm::all_of(op->getOperandTypes(), isKnownType);
}

SmallVector<AffineMap> getIdentityMaps(Operation *op) {
  AffineMap identity = AffineMap::getMultiDimIdentityMap(
      staticShapeOf(op->getResult(0)).size(), op->getContext());
  return llvm::map_to_vector(op->getOperands(), [&](Value operand) {
    return identity.getSliceMap(0, staticShapeOf(operand).size());
  });
}

ArrayRef<int64_t> staticShapeOf(Value value) {
  auto type = dyn_cast<RankedTensorType>(value.getType());
  return type ? type.getShape() : ArrayRef<int64_t>();
}

bool isStorableType(Type type) {
  return type.isF32() || isNarrowFloat(type) || type.isSignlessInteger(64) ||
         type.isSignlessInteger(32) || type.isSignlessInteger(8);
}

bool isStorable(Value value) {
  return isStorableType(getElementTypeOrSelf(value));
}

bool isWorthStoring(Value value) {
  return isStorable(value) && !getElementTypeOrSelf(value).isInteger(64);
}

/// Positions, bytes and truth values are small enough to stay in 32 bits.
static bool makesWideIntegers(linalg::GenericOp nest) {
  return llvm::any_of(*nest.getBody(), [](Operation &op) {
    if (APInt number; matchPattern(&op, m_ConstantInt(&number)))
      return !number.isSignedIntN(32);
    return isa<arith::FPToSIOp, arith::FPToUIOp, arith::ExtSIOp,
               arith::ExtUIOp>(op) &&
           op.getResult(0).getType().isInteger(64) &&
           op.getOperand(0).getType().getIntOrFloatBitWidth() > 8;
  });
}

bool needsWideIntegers(linalg::GenericOp nest) {
  if (makesWideIntegers(nest))
    return true;
  SetVector<Value> inputs(llvm::from_range, nest.getInputs());
  for (size_t i = 0; i < inputs.size(); ++i) {
    Value input = inputs[i];
    if (!isa<ShapedType>(input.getType()) || isWorthStoring(input))
      continue;
    linalg::GenericOp producer = asElementwise(input.getDefiningOp());
    if (producer ? makesWideIntegers(producer) : !matchUniform(input))
      return true;
    if (producer)
      inputs.insert_range(producer.getInputs());
  }
  return false;
}

DenseSet<Operation *> findCrowdedNests(Block &block) {
  constexpr unsigned kMostArrays = 24;
  DenseSet<Operation *> crowded;
  // The arrays that a nest would bring into the body of its one user.
  DenseMap<Operation *, DenseSet<Value>> brought;
  for (Operation &op : block) {
    linalg::GenericOp nest = asElementwise(&op);
    if (!nest)
      continue;
    DenseSet<Value> arrays;
    for (Value input : nest.getInputs())
      if (auto own = brought.find(input.getDefiningOp()); own != brought.end())
        arrays.insert_range(own->second);
      else if (isa<ShapedType>(input.getType()))
        arrays.insert(input);
    if (arrays.size() >= kMostArrays && isStorable(nest.getResult(0)))
      crowded.insert(&op);
    else if (op.hasOneUse())
      brought[&op] = std::move(arrays);
  }
  return crowded;
}

bool readsOperand(linalg::LinalgOp op, OpOperand &operand) {
  Block *body = op.getBlock();
  unsigned number = operand.getOperandNumber();
  return number < body->getNumArguments() &&
         !body->getArgument(number).use_empty();
}

std::pair<Value, unsigned> findExtent(linalg::LinalgOp op, unsigned loop) {
  AffineExpr wanted = getAffineDimExpr(loop, op.getContext());
  std::pair<Value, unsigned> found;
  for (auto [operand, map] :
       llvm::zip(op->getOperands(), op.getIndexingMapsArray()))
    if (std::optional<unsigned> dim = map.getResultPosition(wanted))
      if (!found.first || ShapedType::isStatic(staticShapeOf(operand)[*dim]))
        found = {operand, *dim};
  return found;
}

static int64_t staticExtent(linalg::LinalgOp op, unsigned loop) {
  auto [operand, dim] = findExtent(op, loop);
  return operand ? staticShapeOf(operand)[dim] : ShapedType::kDynamic;
}

/// Upstream's own allowance for zeros refuses more results than loops.
static bool namesLoopsOnce(AffineMap map) {
  return map.dropZeroResults().isProjectedPermutation();
}

AffineMap getExtractMap(tensor::ExtractOp extract) {
  auto op = cast<linalg::LinalgOp>(extract->getParentOp());
  MLIRContext *context = op.getContext();
  SmallVector<AffineExpr> indices;
  for (auto [index, size] :
       llvm::zip(extract.getIndices(), staticShapeOf(extract.getTensor()))) {
    auto loop = index.getDefiningOp<linalg::IndexOp>();
    // A computed index may be out of range, even where there is only one row.
    if (size == 1 &&
        (loop || isZeroInteger(index) || op->hasAttr(kRepeatsRowsAttr)))
      indices.push_back(getAffineConstantExpr(0, context));
    else if (loop && ShapedType::isStatic(size) &&
             staticExtent(op, loop.getDim()) == size)
      indices.push_back(getAffineDimExpr(loop.getDim(), context));
    else
      return {};
  }
  auto map = AffineMap::get(op.getNumLoops(), 0, indices, context);
  return namesLoopsOnce(map) ? map : AffineMap();
}

static bool hasKnownTypes(linalg::LinalgOp op) {
  return llvm::all_of(op->getOperandTypes(), isKnownType) &&
         (op.getNumReductionLoops() == 0 ||
          llvm::all_of(op->getResults(), isStorable));
}

/// Whether each result is written once for each step of the parallel loops.
static bool hasKnownResultMaps(linalg::LinalgOp op) {
  SmallVector<utils::IteratorType> kinds = op.getIteratorTypesArray();
  AffineMap first = op.getMatchingIndexingMap(op.getDpsInitOperand(0));
  for (OpOperand &init : op.getDpsInitsMutable()) {
    AffineMap map = op.getMatchingIndexingMap(&init);
    for (auto [index, size] :
         llvm::zip(map.getResults(), staticShapeOf(init.get())))
      if (index == 0 && size != 1)
        return false;
    for (auto [loop, kind] : llvm::enumerate(kinds)) {
      bool named = map.isFunctionOfDim(loop);
      if (kind == utils::IteratorType::reduction
              ? named || map != first
              : !named && staticExtent(op, loop) != 1)
        return false;
    }
  }
  return true;
}

bool isKnownLinalgOp(Operation *op) {
  auto linalgOp = dyn_cast<linalg::LinalgOp>(op);
  if (!linalgOp || op->getNumResults() == 0 || !hasKnownTypes(linalgOp) ||
      !llvm::all_of(linalgOp.getIndexingMapsArray(), namesLoopsOnce) ||
      !hasKnownResultMaps(linalgOp))
    return false;
  return llvm::all_of(*linalgOp.getBlock(), [](Operation &inner) {
    if (auto extract = dyn_cast<tensor::ExtractOp>(inner))
      return static_cast<bool>(getExtractMap(extract));
    return isScalarOp(&inner) || isa<linalg::IndexOp, linalg::YieldOp>(inner);
  });
}

bool isKnownOp(Operation *op) {
  return op->hasTrait<OpTrait::ConstantLike>() || isScalarOp(op) ||
         isMappedScalarOp(op) || isAlias(op) ||
         isa<tensor::ConcatOp, tensor::EmptyOp, tensor::DimOp, tensor::CastOp,
             tensor::SplatOp, tensor::ExtractOp, affine::AffineApplyOp,
             linalg::IndexOp>(op) ||
         isa<GroupedProductOp, QuantizeOp>(op) || isKnownLinalgOp(op) ||
         findRepeatedTensor(op);
}

linalg::GenericOp asNest(Operation *op) {
  auto nest = dyn_cast_if_present<linalg::GenericOp>(op);
  if (!nest || !isKnownLinalgOp(nest))
    return {};
  OpOperand &init = *nest.getDpsInitOperand(0);
  if (nest.getMatchingIndexingMap(&init) !=
      AffineMap::getMultiDimIdentityMap(nest.getNumLoops(), op->getContext())
          .getSliceMap(0, nest.getNumParallelLoops()))
    return {};
  if (nest.getNumReductionLoops() == 0 &&
      (nest.getNumResults() != 1 || readsOperand(nest, init)))
    return {};
  for (Operation &inner : *nest.getBody())
    for (Value operand : inner.getOperands())
      if (operand.getParentBlock() != nest.getBody())
        return {};
  return nest;
}

StepOpInterface asStep(Operation *op) {
  if (isa_and_present<linalg::LinalgOp>(op) && !asNest(op))
    return {};
  return dyn_cast_if_present<StepOpInterface>(op);
}

linalg::GenericOp asElementwise(Operation *op) {
  linalg::GenericOp nest = asNest(op);
  return nest && nest.getNumReductionLoops() == 0 ? nest : nullptr;
}

linalg::GenericOp asView(Operation *op) {
  auto generic = dyn_cast_if_present<linalg::GenericOp>(op);
  if (!generic || generic.getNumDpsInputs() != 1 ||
      !llvm::hasSingleElement(*generic.getBody()))
    return {};
  return asElementwise(op);
}

Operation *findMultiplication(linalg::GenericOp op) {
  Value sum = op.getBody()->getArguments().back();
  Operation *step = op.getBody()->back().getOperand(0).getDefiningOp();
  if (!sum.hasOneUse() || *sum.user_begin() != step)
    return nullptr;
  if (auto fma = dyn_cast<math::FmaOp>(step))
    return fma.getC() == sum ? step : nullptr;
  if (!isa<arith::AddIOp>(step))
    return nullptr;
  return step->getOperand(step->getOperand(0) == sum ? 1 : 0)
      .getDefiningOp<arith::MulIOp>();
}

linalg::GenericOp asContraction(Operation *op) {
  auto nest = dyn_cast_if_present<linalg::GenericOp>(op);
  if (!nest || nest.getNumResults() != 1 || nest.getNumReductionLoops() == 0 ||
      !findMultiplication(nest))
    return {};
  return asNest(op);
}

AffineMap alignShapes(ArrayRef<int64_t> from, ArrayRef<int64_t> to,
                      MLIRContext *context) {
  if (from == to)
    return AffineMap::getMultiDimIdentityMap(from.size(), context);
  SmallVector<AffineExpr> indices;
  unsigned next = 0;
  for (int64_t size : to) {
    while (size != 1 && from[next] == 1)
      ++next;
    indices.push_back(size == 1 ? getAffineConstantExpr(0, context)
                                : getAffineDimExpr(next++, context));
  }
  return AffineMap::get(from.size(), 0, indices, context);
}

OpFoldResult createSize(OpBuilder &builder, Location loc, Value tensor,
                        unsigned dim) {
  while (auto op = tensor.getDefiningOp<DestinationStyleOpInterface>())
    tensor = op.getTiedOpOperand(cast<OpResult>(tensor))->get();
  if (int64_t size = staticShapeOf(tensor)[dim]; ShapedType::isStatic(size))
    return builder.getIndexAttr(size);
  if (auto empty = tensor.getDefiningOp<tensor::EmptyOp>())
    return empty.getDynamicSize(dim);
  if (auto expand = tensor.getDefiningOp<tensor::ExpandShapeOp>())
    return expand.getMixedOutputShape()[dim];
  if (auto slice = tensor.getDefiningOp<tensor::ExtractSliceOp>();
      slice && slice.getDroppedDims().none())
    return slice.getMixedSizes()[dim];
  auto sizeOf = [&](Value part, unsigned partDim) {
    return getValueOrCreateConstantIndexOp(
        builder, loc, createSize(builder, loc, part, partDim));
  };
  if (auto concat = tensor.getDefiningOp<tensor::ConcatOp>()) {
    Value sum = sizeOf(concat.getInputs().front(), dim);
    if (dim == concat.getDim())
      for (Value piece : concat.getInputs().drop_front())
        sum = arith::AddIOp::create(builder, loc, sum, sizeOf(piece, dim));
    return sum;
  }
  auto collapse = tensor.getDefiningOp<tensor::CollapseShapeOp>();
  if (!collapse)
    return tensor::DimOp::create(builder, loc, tensor, dim).getResult();

  Value product;
  ReassociationIndices parts = collapse.getReassociationIndices()[dim];
  for (int64_t part : parts) {
    Value factor = sizeOf(collapse.getSrc(), part);
    product =
        product ? arith::MulIOp::create(builder, loc, product, factor) : factor;
  }
  return product;
}

Value createEmptyLike(OpBuilder &builder, Location loc, Value tensor) {
  SmallVector<Value> sizes;
  for (auto [dim, size] : llvm::enumerate(staticShapeOf(tensor)))
    if (ShapedType::isDynamic(size))
      sizes.push_back(getValueOrCreateConstantIndexOp(
          builder, loc, createSize(builder, loc, tensor, dim)));
  return tensor::EmptyOp::create(builder, loc, tensor.getType(), sizes);
}

TypedAttr matchUniform(Value tensor) {
  tensor = withoutAliases(tensor);
  if (SplatElementsAttr splat; matchPattern(tensor, m_Constant(&splat)))
    return splat.getSplatValue<TypedAttr>();
  if (tensor.getDefiningOp<tensor::EmptyOp>())
    return Builder(tensor.getContext())
        .getZeroAttr(getElementTypeOrSelf(tensor));
  TypedAttr value;
  if (linalg::GenericOp fill = asElementwise(tensor.getDefiningOp()))
    matchPattern(fill.getBody()->back().getOperand(0), m_Constant(&value));
  return value;
}

linalg::GenericOp createNest(OpBuilder &builder, Location loc,
                             unsigned numLoops, ValueRange inputs,
                             ArrayRef<AffineMap> inputMaps, ValueRange inits) {
  unsigned rank = staticShapeOf(inits.front()).size();
  SmallVector<AffineMap> maps(inputMaps);
  maps.append(inits.size(),
              builder.getMultiDimIdentityMap(numLoops).getSliceMap(0, rank));
  SmallVector<utils::IteratorType> kinds(rank, utils::IteratorType::parallel);
  kinds.resize(numLoops, utils::IteratorType::reduction);
  return linalg::GenericOp::create(builder, loc, inits.getTypes(), inputs,
                                   inits, maps, kinds);
}

linalg::GenericOp rebuildNest(OpBuilder &builder, Operation *old,
                              unsigned numLoops, ValueRange inputs,
                              ArrayRef<AffineMap> inputMaps, ValueRange inits) {
  linalg::GenericOp nest =
      createNest(builder, old->getLoc(), numLoops, inputs, inputMaps, inits);
  if (Attribute overrides = old->getAttr(kScheduleAttr))
    nest->setAttr(kScheduleAttr, overrides);
  return nest;
}

linalg::GenericOp createCopy(OpBuilder &builder, Location loc, Value source,
                             Value empty) {
  AffineMap map = alignShapes(staticShapeOf(empty), staticShapeOf(source),
                              builder.getContext());
  linalg::GenericOp copy =
      createNest(builder, loc, map.getNumDims(), source, map, empty);
  OpBuilder::InsertionGuard guard(builder);
  Type type = getElementTypeOrSelf(source);
  Block *body =
      builder.createBlock(&copy.getRegion(), {}, {type, type}, {loc, loc});
  linalg::YieldOp::create(builder, loc, body->getArgument(0));
  return copy;
}

Value createMapping(ImplicitLocOpBuilder &builder, Value source,
                    function_ref<Value(ImplicitLocOpBuilder &, Value)> body) {
  Location loc = builder.getLoc();
  Value empty = isa<ShapedType>(source.getType())
                    ? createEmptyLike(builder, loc, source)
                    : tensor::EmptyOp::create(builder, ArrayRef<int64_t>(),
                                              source.getType());
  linalg::GenericOp nest = createCopy(builder, loc, source, empty);
  Operation *yield = &nest.getBody()->back();
  ImplicitLocOpBuilder inner(loc, yield);
  Value element = body(inner, yield->getOperand(0));
  yield->setOperand(0, element);
  nest.getBody()->getArgument(1).setType(element.getType());
  empty.setType(cast<ShapedType>(empty.getType()).clone(element.getType()));
  nest.getResult(0).setType(empty.getType());
  return nest.getResult(0);
}

void separateEmpties(Block &block) {
  for (auto op : block.getOps<DestinationStyleOpInterface>()) {
    if (!asStep(op))
      continue;
    for (OpOperand &init : op.getDpsInitsMutable())
      if (auto empty = init.get().getDefiningOp<tensor::EmptyOp>();
          empty && !empty->hasOneUse())
        init.set(OpBuilder(op).clone(*empty)->getResult(0));
  }
}

void eraseUnusedOps(Block &block) {
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(block)))
    if (op.use_empty() && isKnownOp(&op))
      op.erase();
}

void cleanUp(Block &block, function_ref<bool(Operation *)> mayMerge) {
  eraseUnusedOps(block);
  DistinctOps distinct;
  for (Operation &op : llvm::make_early_inc_range(block)) {
    if (!isKnownOp(&op) || (mayMerge && !mayMerge(&op)))
      continue;
    if (Operation *twin = distinct.findOrAdd(&op)) {
      op.replaceAllUsesWith(twin);
      op.erase();
    }
  }
}

} // namespace epifuse
