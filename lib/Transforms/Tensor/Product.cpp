#include "Product.h"
#include "Nest.h"
#include "epifuse/Dialect/Attributes.h"
#include "epifuse/Dialect/EpifuseOps.h"
#include "epifuse/Dialect/Interface.h"
#include "epifuse/Dialect/QuantizedOps.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace epifuse {

/// The last loop longer than 1 that `owner` runs along and `other` does not.
static std::optional<unsigned> findOwnLoop(AffineMap owner, AffineMap other,
                                           ArrayRef<int64_t> shape) {
  for (unsigned loop = shape.size(); loop-- > 0;)
    if (shape[loop] != 1 && owner.isFunctionOfDim(loop) &&
        !other.isFunctionOfDim(loop))
      return loop;
  return std::nullopt;
}

/// Only the right matrix can have the last dimension as n, and only the left
/// one can have any other as m.
static bool shouldSwap(AffineMap lhs, AffineMap rhs, ArrayRef<int64_t> shape) {
  std::optional<unsigned> left = findOwnLoop(lhs, rhs, shape);
  std::optional<unsigned> right = findOwnLoop(rhs, lhs, shape);
  return left ? *left + 1 == shape.size() : right && *right + 1 != shape.size();
}

/// Windows can only be on the left, and quantized weights only on the right.
static bool hasFixedSides(const Product &product) {
  return product.lhs.matrix.value.getDefiningOp<WindowsOp>() ||
         product.lhs.scale ||
         (getElementTypeOrSelf(product.lhs.matrix.value).isFloat() &&
          getElementTypeOrSelf(product.rhs.matrix.value).isInteger());
}

std::optional<Product> Product::match(Operation *op) {
  std::optional<std::pair<Factor, Factor>> factors = matchFactors(op);
  if (!factors)
    return std::nullopt;
  Product product{cast<linalg::GenericOp>(op), factors->first, factors->second};
  if (!hasFixedSides(product) &&
      shouldSwap(product.lhs.matrix.map, product.rhs.matrix.map,
                 staticShapeOf(op->getResult(0))))
    std::swap(product.lhs, product.rhs);
  return product;
}

static bool areAlike(Access a, Access b) {
  return a.map == b.map &&
         (!a || getElementTypeOrSelf(a.value) == getElementTypeOrSelf(b.value));
}

/// What is known of the extents of a value, or null.
static Attribute findShape(Value value) {
  auto argument = dyn_cast<BlockArgument>(value);
  if (cast<ShapedType>(value.getType()).hasStaticShape())
    return TypeAttr::get(value.getType());
  auto function =
      argument ? dyn_cast<func::FuncOp>(argument.getOwner()->getParentOp())
               : nullptr;
  return function ? function.getArgAttr(argument.getArgNumber(), kShapeAttr)
                  : nullptr;
}

static bool haveSameGroups(Access a, Access b) {
  if (!a || !a.map.isFunctionOfDim(a.map.getNumDims() - 1))
    return true;
  return findShape(a.value) && findShape(a.value) == findShape(b.value);
}

bool Product::pairsWith(const Product &other) const {
  return lhs == other.lhs && rhs.isUnsigned == other.rhs.isUnsigned &&
         rhs.groupDepth == other.rhs.groupDepth &&
         BlockFormat::of(op) == BlockFormat() &&
         BlockFormat::of(other.op) == BlockFormat() &&
         areAlike(rhs.matrix, other.rhs.matrix) &&
         areAlike(rhs.zero, other.rhs.zero) &&
         areAlike(rhs.scale, other.rhs.scale) &&
         (lhs.scale || rhs.groupDepth ||
          haveSameGroups(rhs.scale, other.rhs.scale)) &&
         op->getResultTypes() == other.op->getResultTypes();
}

/// The loops of `product` as a function of the dimensions of `shape`, and k.
static AffineMap locate(const Product &product, ArrayRef<int64_t> shape) {
  MLIRContext *context = product.op->getContext();
  auto loops = llvm::to_vector(
      alignShapes(shape, staticShapeOf(product.op->getResult(0)), context)
          .getResults());
  loops.push_back(getAffineDimExpr(shape.size(), context));
  return AffineMap::get(shape.size() + 1, 0, loops, context);
}

static bool shouldSwap(const Product &product, ArrayRef<int64_t> shape) {
  AffineMap loops = locate(product, shape);
  return !hasFixedSides(product) &&
         shouldSwap(product.lhs.matrix.map.compose(loops),
                    product.rhs.matrix.map.compose(loops), shape);
}

/// The map from (batch..., m, n, k) to the dimensions of `shape`, and k.
static AffineMap assignLoops(AffineMap lhs, AffineMap rhs,
                             ArrayRef<int64_t> shape) {
  auto hasAlone = [](AffineMap owner, AffineMap other, unsigned loop) {
    return owner.isFunctionOfDim(loop) && !other.isFunctionOfDim(loop);
  };
  unsigned rank = shape.size();
  std::optional<unsigned> row = findOwnLoop(lhs, rhs, shape);
  for (unsigned dim = rank; !row && dim-- > 0;)
    if (dim + 1 != rank && hasAlone(lhs, rhs, dim))
      row = dim;
  std::optional<unsigned> column;
  if (rank != 0 && hasAlone(rhs, lhs, rank - 1))
    column = rank - 1;

  MLIRContext *context = lhs.getContext();
  SmallVector<AffineExpr> dims(rank, getAffineConstantExpr(0, context));
  unsigned batches = 0;
  for (unsigned dim = 0; dim < rank; ++dim)
    if (shape[dim] != 1 && dim != row && dim != column)
      dims[dim] = getAffineDimExpr(batches++, context);
  if (row)
    dims[*row] = getAffineDimExpr(batches, context);
  if (column)
    dims[*column] = getAffineDimExpr(batches + 1, context);
  dims.push_back(getAffineDimExpr(batches + 2, context));
  return AffineMap::get(batches + 3, 0, dims, context);
}

/// Where the sums start, with a map from the dimensions of the product.
static Access findStart(OpBuilder &builder, linalg::GenericOp product) {
  Value init = product.getOutputs()[0];
  unsigned rank = staticShapeOf(init).size();
  if (TypedAttr uniform = matchUniform(init))
    return {arith::ConstantOp::create(builder, product.getLoc(), uniform),
            AffineMap::get(rank, 0, builder.getContext())};
  if (linalg::GenericOp view = asView(init.getDefiningOp()))
    return {view.getInputs()[0], view.getIndexingMapsArray()[0]};
  if (linalg::GenericOp nest = asElementwise(init.getDefiningOp());
      nest && nest.getNumDpsInputs() == 1 &&
      llvm::hasNItems(*nest.getBody(), 2) &&
      isa<arith::ExtFOp>(nest.getBody()->front()))
    return {nest.getInputs()[0], nest.getIndexingMapsArray()[0]};
  return {init, builder.getMultiDimIdentityMap(rank)};
}

static void convertIndices(Block &epilogue, AffineMap dims) {
  for (auto index :
       llvm::make_early_inc_range(epilogue.getOps<linalg::IndexOp>())) {
    OpBuilder builder(index);
    Value position;
    if (auto loop = dyn_cast<AffineDimExpr>(dims.getResult(index.getDim())))
      position = epifuse::IndexOp::create(
          builder, index.getLoc(), static_cast<uint64_t>(loop.getPosition()));
    else
      position = arith::ConstantIndexOp::create(builder, index.getLoc(), 0);
    index.replaceAllUsesWith(position);
    index.erase();
  }
}

SmallVector<Value> createFusedProduct(OpBuilder &builder,
                                      ArrayRef<Product> products,
                                      ValueRange outputs,
                                      InlinePolicy inlines) {
  MLIRContext *context = builder.getContext();
  Product first = products.front();
  Location loc = first.op.getLoc();
  // All results take the shape of `model`. A pair cannot swap its matrices.
  Value model = outputs.back();
  if (products.size() > 1 && shouldSwap(first, staticShapeOf(model)))
    model = first.op.getResult(0);
  ArrayRef<int64_t> shape = staticShapeOf(model);
  if (shouldSwap(first, shape))
    std::swap(first.lhs, first.rhs);

  AffineMap located = locate(first, shape);
  AffineMap assigned =
      assignLoops(first.lhs.matrix.map.compose(located),
                  first.rhs.matrix.map.compose(located), shape);
  AffineMap outputMap = assigned.getSliceMap(0, shape.size());
  AffineMap productLoops = located.compose(assigned);

  SmallVector<Factor> rights = {first.rhs};
  for (const Product &other : products.drop_front())
    rights.push_back(other.rhs);
  // The maps are in the order of the operands.
  SmallVector<AffineMap> maps;
  auto take = [&](ArrayRef<Factor> factors, Access Factor::*part) {
    SmallVector<Value> values;
    for (const Factor &factor : factors)
      if (Access access = factor.*part) {
        values.push_back(access.value);
        maps.push_back(access.map.compose(productLoops));
      }
    return values;
  };
  Value lhs = take(first.lhs, &Factor::matrix).front();
  SmallVector<Value> rhs = take(rights, &Factor::matrix);

  BodyBuilder body(loc, shape.size(), inlines);
  SmallVector<Value> sums;
  SmallVector<Value> starts;
  for (const Product &product : products) {
    Value result = product.op->getResult(0);
    sums.push_back(body.addPlaceholder(getElementTypeOrSelf(result), result));
    Access start = findStart(builder, product.op);
    starts.push_back(start.value);
    maps.push_back(start.map.compose(
        productLoops.dropResult(productLoops.getNumResults() - 1)));
  }
  if (llvm::all_of(starts, [](Value start) {
        return matchPattern(start, m_PosZeroFloat()) ||
               matchPattern(start, m_Zero());
      })) {
    maps.pop_back_n(starts.size());
    starts.clear();
  }

  SmallVector<Value> elements;
  SmallVector<Value> empties;
  for (Value output : outputs) {
    elements.push_back(body.getElement(
        output, alignShapes(shape, staticShapeOf(output), context)));
    Value empty = createEmptyLike(builder, loc, model);
    empty.setType(
        cast<ShapedType>(model.getType()).clone(elements.back().getType()));
    empties.push_back(empty);
  }
  body.finish<YieldOp>(elements);
  for (AffineMap map : body.getInputMaps())
    maps.push_back(map.compose(outputMap));
  maps.append(outputs.size(), outputMap);
  SmallVector<Value> lhsZero = take(first.lhs, &Factor::zero);
  // Zero points that go with scales may differ from group to group.
  SmallVector<Value> scales = take(rights, &Factor::scale);
  SmallVector<Value> rhsZeros;
  (scales.empty() ? rhsZeros : scales).append(take(rights, &Factor::zero));
  for (Access plane : first.rhs.planes) {
    scales.push_back(plane.value);
    maps.push_back(plane.map.compose(productLoops));
  }
  scales.append(take(first.lhs, &Factor::scale));
  Operation *fused =
      createProductStep(builder, loc,
                        {.lhs = lhs,
                         .rhs = rhs,
                         .starts = starts,
                         .inputs = body.getInputs(),
                         .outputs = empties,
                         .lhsZero = lhsZero.empty() ? Value() : lhsZero.front(),
                         .rhsZeros = rhsZeros,
                         .scales = scales,
                         .maps = maps,
                         .lhsUnsigned = first.lhs.isUnsigned,
                         .rhsUnsigned = first.rhs.isUnsigned});
  if (first.rhs.groupDepth)
    fused->setAttr(kGroupDepthAttr,
                   builder.getI64IntegerAttr(first.rhs.groupDepth));
  BlockFormat::of(first.op).recordOn(fused);
  if (Attribute overrides = first.op->getAttr(kScheduleAttr))
    fused->setAttr(kScheduleAttr, overrides);
  body.moveInto(fused->getRegion(0), sums, {});
  convertIndices(fused->getRegion(0).front(), outputMap);

  SmallVector<Value> results = fused->getResults();
  for (auto [result, output] : llvm::zip(results, outputs)) {
    if (result.getType() == output.getType())
      continue;
    linalg::GenericOp copy =
        createCopy(builder, loc, result, createEmptyLike(builder, loc, output));
    copy->setAttr(kUnfusedAttr, builder.getStringAttr(
                                    "copies the product into a second shape"));
    result = copy.getResult(0);
  }
  return results;
}

} // namespace epifuse
