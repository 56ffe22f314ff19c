#include "Windows.h"

#include "epifuse/Dialect/WindowOps.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace epifuse::layers {

using Sizes = ArrayBuilder::Sizes;

static Value asIndex(ImplicitLocOpBuilder &b, OpFoldResult size) {
  return getValueOrCreateConstantIndexOp(b, b.getLoc(), size);
}

static OpFoldResult countPlaces(ImplicitLocOpBuilder &b, OpFoldResult length,
                                OpFoldResult size, const WindowAxis &axis) {
  AffineExpr room = b.getAffineSymbolExpr(0) + (axis.before + axis.after) -
                    (b.getAffineSymbolExpr(1) - 1) * axis.dilation - 1;
  return affine::makeComposedFoldedAffineApply(
      b, b.getLoc(), (room + axis.stride).floorDiv(axis.stride),
      {length, size});
}

/// `size` is KH, KW and the channels of one of the `groups`.
static WindowsOp createWindows(ArrayBuilder &arrays, Value image, Value fill,
                               ArrayRef<OpFoldResult> size, OpFoldResult groups,
                               const Window &window) {
  ImplicitLocOpBuilder &b = arrays.builder();
  Sizes given = arrays.sizesOf(image);
  Value depth = asIndex(b, size[0]);
  for (OpFoldResult factor : size.drop_front())
    depth = b.createOrFold<arith::MulIOp>(depth, asIndex(b, factor));
  Sizes sizes = {given[0], countPlaces(b, given[1], size[0], window[0]),
                 countPlaces(b, given[2], size[1], window[1]),
                 getAsOpFoldResult(depth), groups};
  auto pairOf = [&](int64_t WindowAxis::*entry) {
    return b.getDenseI64ArrayAttr({window[0].*entry, window[1].*entry});
  };
  auto type = RankedTensorType::get(decomposeMixedValues(sizes).first,
                                    getElementTypeOrSelf(image));
  SmallVector<Value> taken =
      getValueOrCreateConstantIndexOp(b, b.getLoc(), size);
  SmallVector<Value> all =
      getValueOrCreateConstantIndexOp(b, b.getLoc(), sizes);
  return WindowsOp::create(
      b, type, image, fill, taken, all, pairOf(&WindowAxis::stride),
      pairOf(&WindowAxis::dilation), pairOf(&WindowAxis::before),
      pairOf(&WindowAxis::after));
}

static Sizes placesOf(WindowsOp windows) {
  return getAsOpFoldResult(windows.getSizes().take_front(WindowsOp::Depth));
}

/// What stands for 0.
static Value zeroOf(ImplicitLocOpBuilder &b, const Samples &image) {
  if (image.zero)
    return image.zero;
  return arith::ConstantOp::create(
      b, b.getZeroAttr(getElementTypeOrSelf(image.values)));
}

static Type sumTypeOf(Builder &b, const Samples &samples) {
  return getElementTypeOrSelf(samples.values).isInteger() ? Type(b.getI32Type())
                                                          : b.getF32Type();
}

namespace {
/// A reduction over its last loop. The loops before that are the result's axes.
class Reduction {
public:
  Reduction(ImplicitLocOpBuilder &b, Sizes sizes)
      : b(b), sizes(std::move(sizes)) {}

  AffineExpr loop(size_t number) const { return b.getAffineDimExpr(number); }
  AffineExpr depth() const { return loop(sizes.size()); }

  void read(Value input, ArrayRef<AffineExpr> indices) {
    inputs.push_back(input);
    maps.push_back(
        AffineMap::get(sizes.size() + 1, 0, indices, b.getContext()));
  }

  /// `step` is given the inputs' elements, and then the result so far.
  Value build(TypedAttr start, ArrayBuilder::Body step) {
    Value empty = tensor::EmptyOp::create(b, sizes, start.getType());
    Value first = arith::ConstantOp::create(b, start);
    Value init = linalg::FillOp::create(b, first, empty).getResult(0);
    maps.push_back(
        b.getMultiDimIdentityMap(sizes.size() + 1).dropResult(sizes.size()));
    SmallVector kinds(sizes.size(), utils::IteratorType::parallel);
    kinds.push_back(utils::IteratorType::reduction);
    auto buildBody = [&](OpBuilder &nested, Location loc, ValueRange elements) {
      ImplicitLocOpBuilder scalars(loc, nested);
      linalg::YieldOp::create(scalars, step(scalars, elements));
    };
    return linalg::GenericOp::create(b, init.getType(), inputs, init, maps,
                                     kinds, buildBody)
        .getResult(0);
  }

private:
  ImplicitLocOpBuilder &b;
  Sizes sizes;
  SmallVector<Value> inputs;
  SmallVector<AffineMap> maps;
};
} // namespace

/// Takes a sample and its zero point off the front of `elements`.
static Value takeSample(ImplicitLocOpBuilder &b, const Samples &samples,
                        ValueRange &elements) {
  Type type = sumTypeOf(b, samples);
  auto take = [&]() -> Value {
    Value element = elements.front();
    elements = elements.drop_front();
    if (element.getType() == type)
      return element;
    if (type.isF32())
      return arith::ExtFOp::create(b, type, element);
    if (samples.isUnsigned)
      return arith::ExtUIOp::create(b, type, element);
    return arith::ExtSIOp::create(b, type, element);
  };
  Value sample = take();
  return samples.zero ? arith::SubIOp::create(b, sample, take()) : sample;
}

/// Splits the last axis of `array` into `groups` and `each`.
static Value splitChannels(ArrayBuilder &arrays, Value array, int64_t groups,
                           OpFoldResult each) {
  Sizes sizes = arrays.sizesOf(array);
  sizes.back() = arrays.builder().getIndexAttr(groups);
  sizes.push_back(each);
  return arrays.reshape(array, sizes);
}

Value convolve(ArrayBuilder &arrays, const Samples &image,
               const Samples &weights, const Window &window, int64_t groups) {
  ImplicitLocOpBuilder &b = arrays.builder();
  Sizes filter = arrays.sizesOf(weights.values);
  OpFoldResult outputs = filter.pop_back_val();
  bool isPointwise = groups == 1 && isOneInteger(filter[0]) &&
                     isOneInteger(filter[1]) &&
                     llvm::all_of(window, [](const WindowAxis &axis) {
                       return axis.stride == 1 && !axis.before && !axis.after;
                     });
  bool isDepthwise = groups > 1 && isOneInteger(filter[2]) &&
                     isConstantIntValue(outputs, groups);
  bool isGrouped = groups > 1 && !isDepthwise;

  WindowsOp windows;
  Sizes sizes = arrays.sizesOf(image.values);
  sizes.pop_back();
  if (!isPointwise) {
    windows = createWindows(arrays, image.values, zeroOf(b, image), filter,
                            b.getIndexAttr(groups), window);
    sizes = placesOf(windows);
  }
  Value matrix = tensor::CollapseShapeOp::create(
      b, weights.values, ArrayRef<ReassociationIndices>{{0, 1, 2}, {3}});
  Value zeros = weights.zero;
  bool hasZeroForEach = zeros && !arrays.sizesOf(zeros).empty();
  if (isGrouped) {
    OpFoldResult each = affine::makeComposedFoldedAffineApply(
        b, b.getLoc(), b.getAffineSymbolExpr(0).floorDiv(groups), outputs);
    sizes.append({b.getIndexAttr(groups), each});
    matrix = splitChannels(arrays, matrix, groups, each);
    if (hasZeroForEach)
      zeros = splitChannels(arrays, zeros, groups, each);
  } else {
    sizes.push_back(outputs);
  }

  Reduction sum(b, sizes);
  SmallVector<AffineExpr> left = {sum.loop(0), sum.loop(1), sum.loop(2),
                                  sum.depth()};
  if (windows)
    left.push_back(groups > 1 ? sum.loop(3) : b.getAffineConstantExpr(0));
  sum.read(windows ? windows.getResult() : image.values, left);
  if (image.zero)
    sum.read(image.zero, {});
  SmallVector<AffineExpr> right = {sum.depth(), sum.loop(3)};
  if (isGrouped)
    right.push_back(sum.loop(4));
  sum.read(matrix, right);
  if (zeros)
    sum.read(zeros,
             ArrayRef(right).drop_front(hasZeroForEach ? 1 : right.size()));

  Value result = sum.build(
      b.getZeroAttr(sumTypeOf(b, image)),
      [&](ImplicitLocOpBuilder &scalars, ValueRange elements) -> Value {
        Value x = takeSample(scalars, image, elements);
        Value w = takeSample(scalars, weights, elements);
        if (x.getType().isF32())
          return math::FmaOp::create(scalars, x, w, elements[0]);
        return arith::AddIOp::create(scalars, elements[0],
                                     arith::MulIOp::create(scalars, x, w));
      });
  if (!isGrouped)
    return result;
  return tensor::CollapseShapeOp::create(
      b, result, ArrayRef<ReassociationIndices>{{0}, {1}, {2}, {3, 4}});
}

/// A reduction that reads each channel's windows.
static Reduction startPool(ArrayBuilder &arrays, Value image, Value fill,
                           WindowSize size, const Window &window) {
  ImplicitLocOpBuilder &b = arrays.builder();
  OpFoldResult channels = arrays.sizesOf(image).back();
  WindowsOp windows = createWindows(
      arrays, image, fill,
      getAsIndexOpFoldResult(b.getContext(), {size[0], size[1], 1}), channels,
      window);
  Sizes sizes = placesOf(windows);
  sizes.push_back(channels);
  Reduction pool(b, sizes);
  pool.read(windows, {pool.loop(0), pool.loop(1), pool.loop(2), pool.depth(),
                      pool.loop(3)});
  return pool;
}

Value maxPool(ArrayBuilder &arrays, const Samples &image, WindowSize size,
              const Window &window) {
  using Kind = arith::AtomicRMWKind;
  ImplicitLocOpBuilder &b = arrays.builder();
  Type type = getElementTypeOrSelf(image.values);
  Kind kind = image.isUnsigned ? Kind::maxu : Kind::maxs;
  if (!type.isInteger())
    kind = Kind::maximumf;
  TypedAttr least = arith::getIdentityValueAttr(kind, type, b, b.getLoc());
  return startPool(arrays, image.values, arith::ConstantOp::create(b, least),
                   size, window)
      .build(least, [&](ImplicitLocOpBuilder &scalars, ValueRange elements) {
        return arith::getReductionOp(kind, scalars, scalars.getLoc(),
                                     elements[1], elements[0]);
      });
}

Value sumPool(ArrayBuilder &arrays, const Samples &image, WindowSize size,
              const Window &window) {
  ImplicitLocOpBuilder &b = arrays.builder();
  Reduction sum =
      startPool(arrays, image.values, zeroOf(b, image), size, window);
  if (image.zero)
    sum.read(image.zero, {});
  return sum.build(
      b.getZeroAttr(sumTypeOf(b, image)),
      [&](ImplicitLocOpBuilder &scalars, ValueRange elements) -> Value {
        Value x = takeSample(scalars, image, elements);
        if (x.getType().isF32())
          return arith::AddFOp::create(scalars, elements[0], x);
        return arith::AddIOp::create(scalars, elements[0], x);
      });
}

} // namespace epifuse::layers
