#include "ArrayBuilder.h"

#include "Casts.h"
#include "epifuse/Dialect/Repetition.h"
#include "epifuse/Support/Constants.h"
#include "epifuse/Support/Signature.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/AsmState.h"

using namespace mlir;

namespace epifuse {

/// Broadcasts `sizes` into `result`, aligned at their last axes.
static void broadcastInto(SmallVector<OpFoldResult> &result,
                          ArrayRef<OpFoldResult> sizes) {
  if (sizes.size() > result.size())
    result.insert(result.begin(), sizes.begin(), sizes.end() - result.size());
  for (auto [known, size] : zip(reverse(result), reverse(sizes)))
    if (isOneInteger(known))
      known = size;
}

/// How an array of `sizes` is indexed by loops over `result`.
static SmallVector<AffineExpr> broadcastIndices(Builder &builder,
                                                ArrayRef<OpFoldResult> sizes,
                                                ArrayRef<OpFoldResult> result) {
  SmallVector<AffineExpr> indices;
  for (auto [axis, size] : enumerate(sizes)) {
    size_t loop = result.size() - sizes.size() + axis;
    bool repeats = isOneInteger(size) && !isOneInteger(result[loop]);
    indices.push_back(repeats ? builder.getAffineConstantExpr(0)
                              : builder.getAffineDimExpr(loop));
  }
  return indices;
}

ArrayBuilder::Sizes ArrayBuilder::sizesOf(Value value) {
  if (!isa<RankedTensorType>(value.getType()))
    return {};
  // Asking the destination keeps every tensor.dim on an argument, so that a
  // value's only users are those that read its elements.
  while (auto producer = value.getDefiningOp<DestinationStyleOpInterface>())
    value = producer.getTiedOpOperand(cast<OpResult>(value))->get();
  if (auto destination = value.getDefiningOp<tensor::EmptyOp>())
    return destination.getMixedSizes();
  return tensor::getMixedSizes(b, b.getLoc(), value);
}

Value ArrayBuilder::empty(ArrayRef<OpFoldResult> sizes, Value like) {
  return tensor::EmptyOp::create(b, sizes, getElementTypeOrSelf(like));
}

Value ArrayBuilder::fill(ArrayRef<OpFoldResult> sizes, Value value) {
  return linalg::FillOp::create(b, value, empty(sizes, value)).getResult(0);
}

Value ArrayBuilder::scalar(double value, ElementType type) {
  Type element = mlirTypeOf(type, b);
  if (isFloat(type))
    return arith::ConstantOp::create(b, b.getFloatAttr(element, value));
  return arith::ConstantIntOp::create(b, element, static_cast<int64_t>(value));
}

Value ArrayBuilder::constant(const Array &array, StringRef name) {
  if (array.shape().empty())
    return scalar(array.valueAt(0), array.elementType());
  auto type =
      RankedTensorType::get(array.shape(), mlirTypeOf(array.elementType(), b));
  if (array.elementCount() == 0)
    return arith::ConstantOp::create(b, b.getZeroAttr(type));
  ArrayRef<char> bytes = array.bytes();
  Attribute &resource = resources[{bytes.data(), bytes.size()}];
  if (!resource) {
    llvm::Align alignment =
        llvm::commonAlignment(llvm::Align(bytesOf(array.elementType())),
                              reinterpret_cast<uintptr_t>(bytes.data()));
    // The deleter's copy of the array keeps the elements alive.
    resource = DenseResourceElementsAttr::get(
        type, identifierFor(name),
        UnmanagedAsmResourceBlob::allocateWithAlign(
            bytes, alignment.value(), [array](void *, size_t, size_t) {}));
  }
  return arith::ConstantOp::create(b, reshapeConstant(resource, type));
}

Value ArrayBuilder::asTensor(Value value) {
  return isa<RankedTensorType>(value.getType()) ? value : fill({}, value);
}

/// An array of what `body` gives for the inputs' elements and the position. Its
/// type is known only once the body is built.
static Value createGeneric(ImplicitLocOpBuilder &b, ValueRange inputs,
                           SmallVector<AffineMap> maps,
                           ArrayRef<OpFoldResult> sizes,
                           ArrayBuilder::Body body) {
  auto block = std::make_unique<Block>();
  ImplicitLocOpBuilder scalars(b.getLoc(), b.getContext());
  scalars.setInsertionPointToEnd(block.get());
  SmallVector<Value> arguments;
  for (Value input : inputs)
    arguments.push_back(
        block->addArgument(getElementTypeOrSelf(input), b.getLoc()));
  for (uint64_t loop : llvm::seq(sizes.size()))
    arguments.push_back(linalg::IndexOp::create(scalars, loop));
  Value element = body(scalars, arguments);
  linalg::YieldOp::create(scalars, element);
  block->addArgument(element.getType(), b.getLoc());
  for (Value position : ArrayRef(arguments).drop_front(inputs.size()))
    if (position.use_empty())
      position.getDefiningOp()->erase();

  Value result = tensor::EmptyOp::create(b, sizes, element.getType());
  maps.push_back(b.getMultiDimIdentityMap(sizes.size()));
  SmallVector<utils::IteratorType> loops(sizes.size(),
                                         utils::IteratorType::parallel);
  auto generic = linalg::GenericOp::create(b, result.getType(), inputs, result,
                                           maps, loops);
  generic.getRegion().push_back(block.release());
  return generic.getResult(0);
}

static bool isScalarConstant(Value value) {
  return !isa<ShapedType>(value.getType()) &&
         value.getDefiningOp<arith::ConstantOp>();
}

Value ArrayBuilder::map(ValueRange inputs, Body body) {
  // The body uses scalar constants directly, where later passes can see them.
  SmallVector<Value> arrays;
  SmallVector<Sizes> arraySizes;
  Sizes sizes;
  for (Value input : inputs) {
    if (isScalarConstant(input))
      continue;
    arrays.push_back(input);
    broadcastInto(sizes, arraySizes.emplace_back(sizesOf(input)));
  }

  SmallVector<AffineMap> maps;
  for (const Sizes &own : arraySizes)
    maps.push_back(AffineMap::get(
        sizes.size(), 0, broadcastIndices(b, own, sizes), b.getContext()));
  auto compute = [&](ImplicitLocOpBuilder &scalars, ValueRange arguments) {
    auto next = arguments.begin();
    return body(scalars, llvm::map_to_vector(inputs, [&](Value input) {
                  return isScalarConstant(input) ? input : *next++;
                }));
  };
  return createGeneric(b, arrays, maps, sizes, compute);
}

Value ArrayBuilder::squeeze(Value value, SmallVector<AffineExpr> &indices) {
  SmallVector<ReassociationIndices> runs;
  ReassociationIndices run;
  for (auto [axis, index] : enumerate(indices)) {
    run.push_back(static_cast<int64_t>(axis));
    if (!isa<AffineConstantExpr>(index))
      runs.push_back(std::exchange(run, {}));
  }
  if (runs.size() == indices.size())
    return value;
  erase_if(indices, llvm::IsaPred<AffineConstantExpr>);
  return tensor::CollapseShapeOp::create(b, value, runs);
}

Value ArrayBuilder::matmul(Value left, Value right) {
  Sizes leftSizes = sizesOf(left);
  Sizes rightSizes = sizesOf(right);
  bool hasRows = leftSizes.size() > 1;
  bool hasColumns = rightSizes.size() > 1;
  ArrayRef leftBatch = ArrayRef(leftSizes).drop_back(hasRows ? 2 : 1);
  ArrayRef rightBatch = ArrayRef(rightSizes).drop_back(hasColumns ? 2 : 1);

  // The loops are the result's axes and then k.
  Sizes sizes(leftBatch);
  broadcastInto(sizes, rightBatch);
  SmallVector<AffineExpr> leftIndices = broadcastIndices(b, leftBatch, sizes);
  SmallVector<AffineExpr> rightIndices = broadcastIndices(b, rightBatch, sizes);
  if (hasRows) {
    leftIndices.push_back(b.getAffineDimExpr(sizes.size()));
    sizes.push_back(leftSizes[leftBatch.size()]);
  }
  if (hasColumns)
    sizes.push_back(rightSizes.back());
  unsigned depthLoop = sizes.size();
  leftIndices.push_back(b.getAffineDimExpr(depthLoop));
  rightIndices.push_back(b.getAffineDimExpr(depthLoop));
  if (hasColumns)
    rightIndices.push_back(b.getAffineDimExpr(depthLoop - 1));

  Value zeros = fill(sizes, arith::ConstantOp::create(
                                b, b.getZeroAttr(getElementTypeOrSelf(left))));
  if (leftSizes.size() == 2 && rightSizes.size() == 2)
    return linalg::MatmulOp::create(b, ValueRange{left, right}, zeros)
        .getResult(0);

  // linalg.contract broadcasts only along axes that an operand lacks.
  SmallVector<Value> inputs{squeeze(left, leftIndices),
                            squeeze(right, rightIndices)};
  ArrayAttr maps = b.getAffineMapArrayAttr(
      {AffineMap::get(depthLoop + 1, 0, leftIndices, b.getContext()),
       AffineMap::get(depthLoop + 1, 0, rightIndices, b.getContext()),
       b.getMultiDimIdentityMap(depthLoop + 1).dropResult(depthLoop)});
  return linalg::ContractOp::create(b, zeros.getType(), inputs, zeros, maps)
      .getResult(0);
}

Value ArrayBuilder::transpose(Value value) {
  auto type = dyn_cast<RankedTensorType>(value.getType());
  int64_t rank = type ? type.getRank() : 0;
  if (rank < 2)
    return value;
  auto order = to_vector(llvm::seq(rank));
  std::swap(order[rank - 2], order[rank - 1]);
  return permute(value, order);
}

Value ArrayBuilder::permute(Value value, ArrayRef<int64_t> order) {
  Sizes sizes = applyPermutation(sizesOf(value), order);
  return linalg::TransposeOp::create(b, value, empty(sizes, value), order)
      ->getResult(0);
}

Value ArrayBuilder::reshape(Value value, ArrayRef<OpFoldResult> sizes) {
  Type element = getElementTypeOrSelf(value);
  if (any_of(sizes, isZeroInteger))
    return fill(sizes, arith::ConstantOp::create(b, b.getZeroAttr(element)));
  // Through one axis, or through none if a side has none.
  value = asTensor(value);
  int64_t rank = cast<RankedTensorType>(value.getType()).getRank();
  size_t middle = rank == 0 || sizes.empty() ? 0 : 1;
  auto allOf = [&](int64_t count) {
    return SmallVector<ReassociationIndices>(
        middle, llvm::to_vector<2>(llvm::seq(count)));
  };
  if (std::cmp_greater(rank, middle))
    value = tensor::CollapseShapeOp::create(b, value, allOf(rank));
  if (sizes.size() == middle)
    return value;
  auto type = RankedTensorType::get(decomposeMixedValues(sizes).first, element);
  return tensor::ExpandShapeOp::create(b, type, value, allOf(std::ssize(sizes)),
                                       sizes);
}

Value ArrayBuilder::reduce(Value value, ArrayRef<int64_t> axes, Value initial,
                           Body body) {
  if (axes.empty())
    return map({value, initial}, body);
  Sizes sizes = sizesOf(value);
  // The last axis stays as a 1, or the one before it would count as the last.
  if (axes.size() > 1 && axes.back() + 1 == std::ssize(sizes))
    value = restoreAxes(reduce(value, axes.back(), initial, body), axes.back());
  for (int64_t axis : reverse(axes))
    sizes.erase(sizes.begin() + axis);
  auto combine = [&](OpBuilder &nested, Location loc, ValueRange elements) {
    ImplicitLocOpBuilder scalars(loc, nested);
    linalg::YieldOp::create(scalars, body(scalars, elements));
  };
  return linalg::ReduceOp::create(b, value, fill(sizes, initial), axes, combine)
      .getResult(0);
}

Value ArrayBuilder::restoreAxes(Value value, ArrayRef<int64_t> axes) {
  if (axes.empty())
    return value;
  Sizes sizes = sizesOf(value);
  for (int64_t axis : axes)
    sizes.insert(sizes.begin() + axis, b.getIndexAttr(1));
  return linalg::BroadcastOp::create(b, asTensor(value), empty(sizes, value),
                                     axes)
      ->getResult(0);
}

Value ArrayBuilder::generate(ArrayRef<OpFoldResult> sizes, Body body) {
  return createGeneric(b, {}, {}, sizes, body);
}

Value ArrayBuilder::broadcastTo(Value value, ArrayRef<OpFoldResult> sizes) {
  AffineMap map = AffineMap::get(sizes.size(), 0,
                                 broadcastIndices(b, sizesOf(value), sizes),
                                 b.getContext());
  return createGeneric(
      b, value, {map}, sizes,
      [](ImplicitLocOpBuilder &, ValueRange elements) { return elements[0]; });
}

Value ArrayBuilder::slice(Value value, int64_t axis, OpFoldResult start,
                          OpFoldResult count, int64_t step) {
  if (step < 0) {
    Value first = getValueOrCreateConstantIndexOp(b, b.getLoc(), start);
    Value stride = arith::ConstantIndexOp::create(b, step);
    Value positions =
        generate(count, [&](ImplicitLocOpBuilder &scalars, ValueRange at) {
          Value position = arith::AddIOp::create(
              scalars, first, arith::MulIOp::create(scalars, at[0], stride));
          return arith::IndexCastOp::create(scalars, b.getI64Type(), position);
        });
    return gather(value, axis, positions);
  }
  Sizes sizes = sizesOf(value);
  Sizes offsets(sizes.size(), b.getIndexAttr(0));
  Sizes strides(sizes.size(), b.getIndexAttr(1));
  offsets[axis] = start;
  // MLIR refuses a static offset at the end of an axis, which an empty slice
  // may have.
  for (auto [offset, size] : zip_equal(offsets, sizes)) {
    std::optional<int64_t> first = getConstantIntValue(offset);
    if (first && *first >= getConstantIntValue(size).value_or(INT64_MAX))
      offset = getValueOrCreateConstantIndexOp(b, b.getLoc(), offset);
  }
  sizes[axis] = count;
  strides[axis] = b.getIndexAttr(step);
  return tensor::ExtractSliceOp::create(b, value, offsets, sizes, strides);
}

Value ArrayBuilder::concat(ValueRange values, int64_t axis) {
  if (values.size() == 1)
    return values.front();
  return tensor::ConcatOp::create(b, axis, values);
}

Value ArrayBuilder::gather(Value table, int64_t axis, ValueRange indices) {
  Sizes picked;
  for (Value index : indices)
    broadcastInto(picked, sizesOf(index));
  // A size that is asked of the table itself shows that its axis is kept whole.
  Sizes lengths = tensor::getMixedSizes(b, b.getLoc(), table);
  Sizes sizes(ArrayRef(lengths).take_front(axis));
  sizes.append(picked);
  llvm::append_range(sizes,
                     ArrayRef(lengths).drop_front(axis + indices.size()));

  SmallVector<AffineMap> maps;
  SmallVector<Value> ends;
  for (auto [number, index] : llvm::enumerate(indices)) {
    maps.push_back(AffineMap::get(
        sizes.size(), 0,
        broadcastIndices(b, sizesOf(index),
                         ArrayRef(sizes).take_front(axis + picked.size())),
        b.getContext()));
    ends.push_back(
        getValueOrCreateConstantIndexOp(b, b.getLoc(), lengths[axis + number]));
  }
  auto read = [&](ImplicitLocOpBuilder &scalars, ValueRange arguments) {
    ValueRange position = arguments.drop_front(indices.size());
    SmallVector<Value> at = position.take_front(axis);
    for (auto [end, given] : zip_first(ends, arguments)) {
      Type type = given.getType();
      Value index = given;
      if (type.getIntOrFloatBitWidth() < 32) {
        type = b.getI32Type();
        index = arith::ExtSIOp::create(scalars, type, given);
      }
      Value isNegative =
          arith::CmpIOp::create(scalars, arith::CmpIPredicate::slt, index,
                                arith::ConstantIntOp::create(scalars, type, 0));
      Value fromEnd = arith::AddIOp::create(
          scalars, index, arith::IndexCastOp::create(scalars, type, end));
      at.push_back(arith::IndexCastOp::create(
          scalars, b.getIndexType(),
          arith::SelectOp::create(scalars, isNegative, fromEnd, index)));
    }
    llvm::append_range(at, position.drop_front(axis + picked.size()));
    return tensor::ExtractOp::create(scalars, table, at).getResult();
  };
  return createGeneric(b, indices, maps, sizes, read);
}

Value ArrayBuilder::repeatRows(Value source, Value model) {
  Sizes sizes = sizesOf(source);
  if (sizes.size() < 2 || isOneInteger(sizes[sizes.size() - 2]))
    return source;
  size_t axis = sizes.size() - 2;
  Value groups = getValueOrCreateConstantIndexOp(b, b.getLoc(), sizes[axis]);
  sizes[axis] = sizesOf(model)[axis];
  Value rows = getValueOrCreateConstantIndexOp(b, b.getLoc(), sizes[axis]);
  Value one = arith::ConstantIndexOp::create(b, 1);
  Value count =
      arith::DivUIOp::create(b, rows, arith::MaxUIOp::create(b, groups, one));
  cf::AssertOp::create(
      b,
      arith::CmpIOp::create(b, arith::CmpIPredicate::eq,
                            arith::MulIOp::create(b, groups, count), rows),
      "the rows of dequant's scales must divide those of its weights");

  auto buildBody = [&](OpBuilder &nested, Location loc, ValueRange) {
    SmallVector<Value> indices;
    for (uint64_t loop : llvm::seq(sizes.size()))
      indices.push_back(linalg::IndexOp::create(nested, loc, loop));
    indices[axis] = arith::DivUIOp::create(nested, loc, indices[axis], count);
    Value element = tensor::ExtractOp::create(nested, loc, source, indices);
    linalg::YieldOp::create(nested, loc, element);
  };
  Value result = empty(sizes, source);
  SmallVector<utils::IteratorType> loops(sizes.size(),
                                         utils::IteratorType::parallel);
  auto repetition = linalg::GenericOp::create(
      b, result.getType(), ValueRange(), result,
      b.getMultiDimIdentityMap(sizes.size()), loops, buildBody);
  repetition->setAttr(kRepeatsRowsAttr, b.getUnitAttr());
  return repetition.getResult(0);
}

} // namespace epifuse
