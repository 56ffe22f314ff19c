// Ops along an axis of time: caches, causal filters and window functions.

#include "Families.h"

#include <array>
#include <cmath>
#include <numbers>

using namespace mlir;

namespace epifuse::onnx_import {

/// The integers of an input that has one for each position along `axis` of `x`.
static Tensor readAlong(const Call &call, size_t input, StringRef what,
                        const Tensor &x, size_t axis) {
  TensorBuilder &build = call.build;
  if (build.hasFailed() || !build.expect(call[input], {x.shape[axis]}, what))
    return {};
  return build.reshape(convert(build, call[input], ElementType::I64),
                       alongAxis(x.shape[axis], axis, x.rank()));
}

static Tensor reverseSequence(Call &call) {
  TensorBuilder &build = call.build;
  Tensor x = call[0];
  size_t time = call.resolve(call.integer("time_axis", 0), x.rank());
  Tensor lengths =
      readAlong(call, 1, "its sequence_lens", x,
                call.resolve(call.integer("batch_axis", 1), x.rank()));
  if (build.hasFailed())
    return {};
  Tensor places = build.positions(x.shape, time);
  Tensor last = subtract(build, lengths, build.integers({1}, {}), places.type);
  Tensor sources = where(build, compare(build, "<", places, lengths),
                         subtract(build, last, places, places.type), places);
  return gatherElements(build, x, time, build.broadcastTo(sources, x.shape));
}

/// Each place of the cache looks for the update that lands on it.
static Tensor tensorScatter(Call &call) {
  TensorBuilder &build = call.build;
  Tensor past = call[0];
  size_t axis = call.resolve(call.integer("axis", -2), past.rank());
  StringRef mode = call.text("mode", "linear");
  if (!call.haveOneType({past, call[1]}) || call[1].rank() != past.rank() ||
      axis == 0 || (mode != "linear" && mode != "circular"))
    return build.fail("it takes an update of its cache's rank, an axis other "
                      "than 0, and the mode linear or circular");
  Shape shape = past.shape;
  shape[axis] = call[1].shape[axis];
  if (!build.expect(call[1], shape, "its update") || shape[axis] == 0)
    return past;
  Tensor zero = build.integers({0}, {});
  Tensor sources = subtract(
      build, build.positions(past.shape, axis),
      call[2] ? readAlong(call, 2, "its write_indices", past, 0) : zero,
      zero.type);
  if (mode == "circular")
    sources =
        remainderOf(build, sources, build.integers({past.shape[axis]}, {}));
  Tensor inside = applyFunction(
      build, "clip", {sources, zero, build.integers({shape[axis] - 1}, {})});
  Tensor written = gatherElements(build, call[1], axis,
                                  build.broadcastTo(inside, past.shape));
  return where(build, compare(build, "==", sources, inside), written, past);
}

/// Each tap of the filter is a slice of the history and the input.
static Tensor causalConvWithState(Call &call) {
  constexpr int64_t kMostTaps = 64;
  TensorBuilder &build = call.build;
  Tensor x = call[0];
  Tensor filters = call[1];
  int64_t dilation = call.integer("dilation", 1);
  StringRef activation = call.text("activation", "none");
  if (!call.areFloats(call.inputs) || x.rank() != 3 || filters.rank() != 3 ||
      !filters.shape[2].isStatic() || filters.shape[2] == 0 ||
      filters.shape[2].value() > kMostTaps || dilation < 1 ||
      dilation > INT32_MAX ||
      !llvm::is_contained({"none", "silu", "swish"}, activation))
    return build.fail("it takes signals, filters of 1 to " + Twine(kMostTaps) +
                      " taps, a positive dilation, and the activation none, "
                      "silu or swish");
  int64_t taps = filters.shape[2].value();
  Shape state = {x.shape[0], x.shape[1], (taps - 1) * dilation};
  Tensor past =
      call[3] ? call[3] : build.broadcastTo(build.scalar(0, x.type), state);
  build.expect(past, state, "its past_state");
  build.expect(filters, {x.shape[1], 1, taps}, "its weight");
  Tensor all = build.concat({past, x}, 2);
  Tensor sum = build.scalar(0);
  for (int64_t tap : llvm::seq(taps)) {
    Tensor weights =
        build.reshape(build.slice(filters, 2, tap, 1), {x.shape[1], 1});
    sum = add(build, sum,
              multiply(build, build.slice(all, 2, tap * dilation, x.shape[2]),
                       weights));
  }
  if (call[2])
    sum = add(build, sum, build.reshape(call[2], {x.shape[1], 1}));
  if (activation != "none")
    sum = applyFunction(build, "silu", sum);
  call.moreOutputs = {build.slice(all, 2, x.shape[2], state[2])};
  return convert(build, sum, x.type);
}

/// The constant a - b cos(t) + c cos(2t), over one turn of t.
static Tensor cosineWindow(const Call &call, double a, double b, double c = 0) {
  constexpr int64_t kLongest = 1 << 24;
  SmallVector<int64_t> size = call.constants(0, "size");
  std::optional<ElementType> type = elementTypeOfOnnx(
      static_cast<int32_t>(call.integer("output_datatype", 1)));
  if (size.size() != 1 || size[0] < 0 || size[0] > kLongest || !type ||
      !isFloat(*type))
    return call.build.fail("it needs a size of at most 2^24, and float, "
                           "float16 or bfloat16 as its output_datatype");
  int64_t period = size[0] - (call.integer("periodic", 1) != 0 ? 0 : 1);
  auto array = Array::allocate(*type, size[0]);
  for (int64_t index : llvm::seq(array ? size[0] : 0)) {
    double t = 2 * std::numbers::pi * static_cast<double>(index) /
               static_cast<double>(period);
    array->setValue(index, a - (b * std::cos(t)) + (c * std::cos(2 * t)));
  }
  return call.build.constant(std::move(array));
}

static Tensor hammingWindow(Call &call) {
  if (call.opset < 29)
    return cosineWindow(call, 25.0 / 46, 21.0 / 46);
  return cosineWindow(call, call.real("alpha", 0.54F),
                      call.real("beta", 0.46F));
}

ArrayRef<Op> sequenceOps() {
  static constexpr auto kOps = std::to_array<Op>({
      {"BlackmanWindow",
       [](Call &call) { return cosineWindow(call, 0.42, 0.5, 0.08); }},
      {"CausalConvWithState", causalConvWithState},
      {"HammingWindow", hammingWindow},
      {"HannWindow", [](Call &call) { return cosineWindow(call, 0.5, 0.5); }},
      {"ReverseSequence", reverseSequence},
      {"TensorScatter", tensorScatter},
  });
  return kOps;
}

} // namespace epifuse::onnx_import
