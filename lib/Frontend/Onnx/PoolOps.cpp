// Pools, in a window or over the whole image. Narrow floats are pooled in f32.
// The average of dequantized bytes is their exact sum, with a smaller scale.

#include "../Layers.h"
#include "Sliding.h"

#include <array>
#include <cmath>

using namespace mlir;

namespace epifuse::onnx_import {

namespace {
/// The input of a pool, with its channels last, and the windows in it.
struct Pool {
  explicit Pool(const Call &call);

  Tensor maximum() const;
  /// Of `terms - zero`, in f32 or i32. `zero` may be absent.
  Tensor sum(const Tensor &terms, const Tensor &zero = {}) const;
  /// The number of terms in each sum, in f32 and to broadcast against them.
  Tensor count() const;
  Tensor indicesOf(const Tensor &maxima) const;
  /// As the op gives it.
  Tensor finish(const Tensor &result) const {
    return convert(build, toChannelsFirst(call, result), call[0].type);
  }

  const Call &call;
  TensorBuilder &build;
  Tensor image;
  /// None for a global pool.
  Sliding axes;

private:
  Tensor reduce(const Tensor &x, TensorBuilder::Reduction reduction) const {
    return build.reduce(x, llvm::to_vector(llvm::seq<int64_t>(1, x.rank() - 1)),
                        /*keeps=*/true, reduction);
  }
  Tensor countAlong(size_t index) const;
};
} // namespace

Pool::Pool(const Call &call)
    : call(call), build(call.build), image(toChannelsLast(call, call[0])) {
  if (image.rank() < 3) {
    build.fail("it takes a batch of images with channels, not " +
               build.describe(image.shape));
    return;
  }
  if (isFloat(image.type))
    image = convert(build, image, ElementType::F32);
  if (StringRef(call.node.op_type()).contains("Global"))
    return;
  if (call.integers("kernel_shape").empty())
    build.fail("it lacks the attribute 'kernel_shape'");
  axes = readSliding(call, image,
                     readList(call, "kernel_shape", image.rank() - 2, 1));
}

static Tensor leastOf(TensorBuilder &build, ElementType type) {
  return isFloat(type) ? build.scalar(-INFINITY)
                       : build.integers({rangeOf(type).first}, {}, type);
}

Tensor Pool::maximum() const {
  if (axes.empty())
    return convert(
        build, reduce(convert(build, image, widened(image.type)), layers::max),
        image.type);
  auto ofPlanes = [&](const Planes &planes) {
    return build.layer(planes.image, image.type,
                       planes.resultShape(image.shape.back()),
                       [&](ArrayBuilder &arrays, ArrayRef<Value> x) {
                         return layers::maxPool(arrays, samplesOf(image, x[0]),
                                                planes.size, planes.window);
                       });
  };
  return slide(build, image, axes,
               {ofPlanes, "maximum", leastOf(build, image.type)});
}

Tensor Pool::sum(const Tensor &terms, const Tensor &zero) const {
  ElementType type = widened(terms.type);
  if (axes.empty())
    return reduce(convert(build, center(build, terms, zero), type),
                  layers::sum);
  auto ofPlanes = [&](const Planes &planes) {
    return build.layer(
        {planes.image, zero}, type, planes.resultShape(terms.shape.back()),
        [&](ArrayBuilder &arrays, ArrayRef<Value> x) {
          return layers::sumPool(arrays, samplesOf(terms, x[0], x[1]),
                                 planes.size, planes.window);
        });
  };
  return slide(build, terms, axes,
               {ofPlanes, "+", zero ? zero : build.scalar(0, terms.type)});
}

/// What hangs over the padding never counts.
Tensor Pool::countAlong(size_t index) const {
  const Extent &length = image.shape[index + 1];
  auto number = [&](const Extent &value) {
    return build.integers({value}, {}, ElementType::I32);
  };
  if (axes.empty())
    return number(length);
  const SlidingAxis &axis = axes[index];
  bool includes = call.integer("count_include_pad", 0) != 0;
  Extent begin = includes ? 0 : axis.before;
  Extent end =
      axis.before + length + (includes ? axis.after - axis.overhang : 0);
  Extent places = axis.placesIn(length);
  Extent beyond = ((places - 1) * axis.stride) + axis.span() - end;
  if (begin == 0 && (end == axis.before + length + axis.after ||
                     (beyond.isStatic() && beyond.value() <= 0)))
    return number(axis.size);
  // PyTorch counts as ONNX Runtime does, but has no dilations.
  if (includes && axis.dilation != 1)
    return build.fail("with dilations, ceil_mode and count_include_pad, ONNX "
                      "and ONNX Runtime count its last window differently");

  auto tapsIn = [&](const Extent &start, int64_t step) {
    Tensor pixels = applyFunction(
        build, "relu", build.range(start, places, step, ElementType::I32));
    return axis.dilation == 1
               ? pixels
               : divide(build,
                        add(build, pixels, number(axis.dilation - 1),
                            ElementType::I32),
                        number(axis.dilation), ElementType::I32);
  };
  Tensor outside =
      add(build, tapsIn(begin, -axis.stride),
          tapsIn(axis.span() - end, axis.stride), ElementType::I32);
  Tensor inside = subtract(build, number(axis.size), outside, ElementType::I32);
  // A window that has only padding has the sum 0, which is also its average.
  return build.reshape(applyFunction(build, "maximum", {inside, number(1)}),
                       alongAxis(places, 0, image.rank() - 1 - index));
}

Tensor Pool::count() const {
  Tensor total;
  for (size_t index : llvm::seq(image.rank() - 2)) {
    Tensor own = convert(build, countAlong(index), ElementType::F32);
    total = total ? multiply(build, total, own) : own;
  }
  return total;
}

/// The first tap in each window that equals its maximum, as a position in the
/// whole input. Each tap is a slice of the image, so this suits small windows.
Tensor Pool::indicesOf(const Tensor &maxima) const {
  constexpr ElementType kIndex = ElementType::I64;
  constexpr int64_t kMostTaps = 256;
  Extent taps = 1;
  for (const SlidingAxis &axis : axes)
    taps = taps * axis.size;
  if (!taps.isValid() || taps.value() > kMostTaps)
    return build.fail("its output 'Indices' needs a window of at most " +
                      Twine(kMostTaps) + " elements");
  auto order = llvm::to_vector(llvm::seq<size_t>(1, image.rank() - 1));
  if (call.integer("storage_order", 0) != 0)
    std::ranges::reverse(order);
  order.insert(order.begin(), image.rank() - 1);
  Tensor positions = build.positions(image.shape, 0);
  for (size_t axis : order)
    positions = add(build,
                    multiply(build, positions,
                             build.integers({image.shape[axis]}, {}), kIndex),
                    build.positions(image.shape, axis), kIndex);

  Tensor none = build.integers({-1}, {});
  Tensor indices = none;
  Tensor padded = image;
  for (auto [index, axis] : enumerate(axes)) {
    padded = pad(build, padded, index + 1, axis.before, axis.after,
                 leastOf(build, image.type));
    positions = pad(build, positions, index + 1, axis.before, axis.after, none);
  }
  for (int64_t tap : llvm::reverse(llvm::seq(taps.value()))) {
    auto atTap = [&](Tensor x) {
      int64_t rest = tap;
      for (size_t index : llvm::reverse(llvm::seq(axes.size()))) {
        const SlidingAxis &axis = axes[index];
        x = build.slice(x, index + 1, rest % axis.size * axis.dilation,
                        maxima.shape[index + 1], axis.stride);
        rest /= axis.size;
      }
      return x;
    };
    Tensor value = atTap(padded);
    Tensor position = atTap(positions);
    Tensor own =
        where(build, compare(build, "==", position, none), indices, position);
    own = where(build, compare(build, "<", value, maxima), indices, own);
    // Where the maximum is a NaN, only a NaN is taken.
    indices = where(build,
                    compare(build, ">", compare(build, "==", value, value),
                            compare(build, "==", maxima, maxima)),
                    indices, own);
  }
  return indices;
}

static Tensor maxPool(Call &call) {
  if (!isByte(call[0]) && !call.areFloats(call[0]))
    return {};
  Pool pool(call);
  Tensor maxima = call.build.hasFailed() ? Tensor() : pool.maximum();
  if (maxima && call.hasOutput(1))
    call.moreOutputs = {toChannelsFirst(call, pool.indicesOf(maxima))};
  return pool.finish(maxima);
}

static Tensor averagePool(Call &call) {
  TensorBuilder &build = call.build;
  Pool pool(call);
  if (!call.areFloats(call[0]))
    return {};
  if (!hasUniformBytes(pool.image)) {
    Tensor sums = pool.sum(pool.image);
    return pool.finish(divide(build, sums, pool.count()));
  }
  const Quantization &parts = *pool.image.quantization;
  return pool.finish(
      dequantize(build, {.integers = pool.sum(parts.integers, parts.zero),
                         .scale = divide(build, parts.scale, pool.count()),
                         .isProduct = true}));
}

static Tensor lpPool(Call &call) {
  TensorBuilder &build = call.build;
  Pool pool(call);
  auto order = static_cast<double>(call.integer("p", 2));
  if (order < 1)
    return build.fail("its p must be positive");
  if (!call.areFloats(call[0]))
    return {};
  auto power = [&](const Tensor &x, double exponent) {
    return exponent == 1
               ? x
               : applyFunction(build, "**", {x, build.scalar(exponent)});
  };
  Tensor terms = power(applyFunction(build, "abs", pool.image), order);
  return pool.finish(power(pool.sum(terms), 1 / order));
}

ArrayRef<Op> poolOps() {
  static constexpr auto kOps = std::to_array<Op>({
      {"AveragePool", averagePool},
      {"GlobalAveragePool", averagePool},
      {"GlobalLpPool", lpPool},
      {"GlobalMaxPool", maxPool},
      {"LpPool", lpPool},
      {"MaxPool", maxPool},
  });
  return kOps;
}

} // namespace epifuse::onnx_import
