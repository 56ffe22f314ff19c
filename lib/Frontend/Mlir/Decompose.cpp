#include "../Layers.h"
#include "Rewrites.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace epifuse {

Value convertFloats(ArrayBuilder &arrays, Value array, Type type) {
  if (getElementTypeOrSelf(array) == type)
    return array;
  return arrays.map(array, [&](ImplicitLocOpBuilder &b, ValueRange elements) {
    return convertScalarToDtype(b, b.getLoc(), elements[0], type,
                                /*isUnsignedCast=*/false);
  });
}

static Value decompose(ArrayBuilder &arrays, linalg::SoftmaxOp op) {
  Type type = getElementTypeOrSelf(op.getInput());
  if (!isa<Float32Type, Float16Type, BFloat16Type>(type) ||
      !isa<RankedTensorType>(op.getInput().getType()) ||
      getElementTypeOrSelf(op->getResult(0)) != type)
    return {};
  Value wide =
      convertFloats(arrays, op.getInput(), arrays.builder().getF32Type());
  return convertFloats(
      arrays,
      layers::softmax(arrays, wide, static_cast<int64_t>(op.getDimension())),
      type);
}

static Value pad(ArrayBuilder &arrays, Value array, int64_t axis,
                 OpFoldResult low, OpFoldResult high, Value filler) {
  SmallVector<Value> pieces;
  auto addBorder = [&](OpFoldResult width) {
    if (isZeroInteger(width))
      return;
    ArrayBuilder::Sizes sizes = arrays.sizesOf(array);
    sizes[axis] = width;
    pieces.push_back(arrays.broadcastTo(filler, sizes));
  };
  addBorder(low);
  pieces.push_back(array);
  addBorder(high);
  return arrays.concat(pieces, axis);
}

static Value decompose(ArrayBuilder &arrays, tensor::PadOp op) {
  Value filler = op.getConstantPaddingValue();
  if (!filler || op.getRegion().isAncestor(filler.getParentRegion()))
    return {};
  auto isNegative = [](int64_t width) {
    return ShapedType::isStatic(width) && width < 0;
  };
  if (llvm::any_of(op.getStaticLow(), isNegative) ||
      llvm::any_of(op.getStaticHigh(), isNegative))
    return {};
  Value padded = op.getSource();
  for (auto [axis, low, high] :
       llvm::enumerate(op.getMixedLowPad(), op.getMixedHighPad()))
    padded = pad(arrays, padded, axis, low, high, filler);
  return padded;
}

/// Puts `step - 1` fillers after each position along `axis`.
static Value spread(ArrayBuilder &arrays, Value array, int64_t axis,
                    int64_t step, Value filler) {
  ImplicitLocOpBuilder &b = arrays.builder();
  SmallVector<ReassociationIndices> runs;
  for (int64_t each : llvm::seq(cast<ShapedType>(array.getType()).getRank()))
    runs.push_back({each + (each > axis ? 1 : 0)});
  runs[axis].push_back(axis + 1);
  array = pad(arrays, arrays.restoreAxes(array, axis + 1), axis + 1,
              b.getIndexAttr(0), b.getIndexAttr(step - 1), filler);
  return tensor::CollapseShapeOp::create(b, array, runs);
}

/// torch-mlir spreads the image of a transposed convolution over zeros so.
static Value decompose(ArrayBuilder &arrays, tensor::InsertSliceOp op) {
  auto fill = op.getDest().getDefiningOp<linalg::FillOp>();
  if (!fill || op.getSourceType().getRank() != op.getType().getRank() ||
      fill.getInputs()[0].getType() != op.getType().getElementType() ||
      llvm::any_of(op.getStaticStrides(), [](int64_t n) { return n < 1; }))
    return {};
  ImplicitLocOpBuilder &b = arrays.builder();
  Value filler = fill.getInputs()[0];
  Value array = op.getSource();
  for (auto [axis, offset, count, step, length] :
       llvm::enumerate(op.getMixedOffsets(), op.getMixedSizes(),
                       op.getStaticStrides(), arrays.sizesOf(op.getDest()))) {
    AffineExpr end =
        b.getAffineSymbolExpr(0) + (b.getAffineSymbolExpr(1) - 1) * step + 1;
    OpFoldResult rest = affine::makeComposedFoldedAffineApply(
        b, b.getLoc(), b.getAffineSymbolExpr(2) - end, {offset, count, length});
    if (step > 1)
      array = spread(arrays, array, axis, step, filler);
    array = pad(arrays, array, axis, offset, rest, filler);
    if (step > 1)
      array = arrays.slice(array, axis, b.getIndexAttr(0), length);
  }
  return array;
}

static Value decompose(ArrayBuilder &arrays, tensor::ReshapeOp op) {
  auto type = dyn_cast<RankedTensorType>(op.getType());
  auto listed = op.getShape().getDefiningOp<tensor::FromElementsOp>();
  if (!type || !isa<RankedTensorType>(op.getSource().getType()) ||
      (!listed && !type.hasStaticShape()))
    return {};
  ImplicitLocOpBuilder &b = arrays.builder();
  ArrayBuilder::Sizes sizes;
  for (auto [axis, size] : llvm::enumerate(type.getShape())) {
    if (ShapedType::isStatic(size)) {
      sizes.push_back(b.getIndexAttr(size));
      continue;
    }
    Value given = listed.getElements()[axis];
    if (!given.getType().isIndex())
      given = b.createOrFold<arith::IndexCastOp>(b.getIndexType(), given);
    sizes.push_back(given);
  }
  // Upstream's reshapes are static on both sides or on neither.
  Value source = op.getSource();
  auto from = cast<RankedTensorType>(source.getType());
  if (from.hasStaticShape() != type.hasStaticShape()) {
    if (from.getRank() == 0 || type.getRank() == 0)
      return {};
    SmallVector<int64_t> open(from.getRank(), ShapedType::kDynamic);
    source = b.createOrFold<tensor::CastOp>(from.clone(open), source);
    if (type.hasStaticShape())
      sizes[0] =
          arith::ConstantIndexOp::create(b, type.getDimSize(0)).getResult();
  }
  return arrays.reshape(source, sizes);
}

static Value decompose(ArrayBuilder &arrays, tensor::FromElementsOp op) {
  constexpr size_t kMostElements = 64;
  ValueRange elements = op.getElements();
  if (op->use_empty() || elements.empty() || elements.size() > kMostElements)
    return {};
  ArrayRef<int64_t> shape = op.getType().getShape();
  return arrays.generate(
      getAsIndexOpFoldResult(op.getContext(), shape),
      [&](ImplicitLocOpBuilder &b, ValueRange at) {
        auto number = [&](int64_t value) -> Value {
          return arith::ConstantIndexOp::create(b, value);
        };
        Value place = number(0);
        for (auto [index, length] : llvm::zip(at, shape))
          place = b.createOrFold<arith::AddIOp>(
              index, b.createOrFold<arith::MulIOp>(place, number(length)));
        Value chosen = elements[0];
        for (int64_t other : llvm::seq<int64_t>(1, std::ssize(elements)))
          chosen = arith::SelectOp::create(
              b,
              arith::CmpIOp::create(b, arith::CmpIPredicate::eq, place,
                                    number(other)),
              elements[other], chosen);
        return chosen;
      });
}

template <typename Op>
static void decomposeEach(func::FuncOp function) {
  for (Op op : llvm::make_early_inc_range(function.front().getOps<Op>())) {
    if (op->getNumResults() != 1)
      continue;
    ImplicitLocOpBuilder b(op.getLoc(), op);
    ArrayBuilder arrays(b);
    Value result = decompose(arrays, op);
    if (!result)
      continue;
    Value old = op->getResult(0);
    old.replaceAllUsesWith(
        b.createOrFold<tensor::CastOp>(old.getType(), result));
    op.erase();
  }
}

void decomposeOps(func::FuncOp function) {
  decomposeEach<tensor::InsertSliceOp>(function);
  decomposeEach<tensor::PadOp>(function);
  decomposeEach<linalg::SoftmaxOp>(function);
  // A reshape reads its sizes from the list, so that goes last.
  decomposeEach<tensor::ReshapeOp>(function);
  decomposeEach<tensor::FromElementsOp>(function);
}

} // namespace epifuse
