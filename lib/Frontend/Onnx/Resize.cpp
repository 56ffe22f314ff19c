// Resize, one axis after another. Each result is a weighted sum of a few
// neighbours, whose places and weights are formulas in f32. With static sizes
// they become constants, so a constant, such as a table of positions, is
// resized at compile time.

#include "../Images.h"
#include "Families.h"

#include <array>
#include <cmath>
#include <numeric>

using namespace mlir;
using namespace epifuse::scalar;

namespace epifuse::onnx_import {

namespace {
struct ResizedAxis {
  size_t axis;
  Extent from, to;
  /// Absent if only a call can tell `to / from`.
  std::optional<float> scale;
  /// The part of the axis that tf_crop_and_resize keeps.
  float first = 0, last = 1;
};
} // namespace

/// Upsample, and Resize in its first opset, have few attributes.
static bool isOld(const Call &call) {
  return call.opset < 11 || call.node.op_type() == "Upsample";
}

static StringRef coordinatesOf(const Call &call) {
  return call.text("coordinate_transformation_mode",
                   isOld(call) ? "asymmetric" : "half_pixel");
}

static bool crops(const Call &call) {
  return coordinatesOf(call) == "tf_crop_and_resize";
}

static StringRef roundingOf(const Call &call, const ResizedAxis &r) {
  if (isOld(call))
    return r.scale < 1.0F ? "ceil" : "floor";
  return call.text("nearest_mode", "round_prefer_floor");
}

/// Where in the input each position of the result lies.
static Tensor findSources(const Call &call, const ResizedAxis &r) {
  TensorBuilder &build = call.build;
  StringRef mode = coordinatesOf(call);
  auto formula = [&](ArrayRef<Scalar> e) {
    Scalar x = e[0];
    Scalar from = e[1];
    Scalar to = e[2];
    Scalar scale = e[3];
    if (mode == "asymmetric")
      return x / scale;
    if (mode == "align_corners")
      return select(to > 1.0F, x * (from - 1.0F) / (to - 1.0F), 0.0F);
    if (crops(call)) {
      Scalar span = from - 1.0F;
      return select(to > 1.0F,
                    span * r.first +
                        x * (r.last - r.first) * span / (to - 1.0F),
                    span * (0.5F * (r.first + r.last)));
    }
    Scalar centre = (x + 0.5F) / scale;
    if (mode == "tf_half_pixel_for_nn")
      return centre;
    if (mode == "pytorch_half_pixel")
      return select(to > 1.0F, centre - 0.5F, 0.0F);
    if (mode == "half_pixel_symmetric")
      return centre - 0.5F + from * 0.5F * (-(to / (scale * from)) + 1.0F);
    if (mode != "half_pixel")
      build.fail("its coordinate_transformation_mode " + mode +
                 " is not supported");
    return centre - 0.5F;
  };
  Tensor from = asFloat(build, r.from);
  Tensor to = asFloat(build, r.to);
  return mapScalars(
      build,
      {convert(build, build.range(0, r.to, 1, ElementType::I32),
               ElementType::F32),
       from, to, r.scale ? build.scalar(*r.scale) : divide(build, to, from)},
      formula);
}

static Scalar ceil(Scalar x) { return x.build<math::CeilOp>(x.value); }

/// The elements of `x` at the whole numbers that `place` makes of `sources`, or
/// at the nearer end of the axis.
static Tensor pick(TensorBuilder &build, const Tensor &x, const ResizedAxis &r,
                   const Tensor &sources, function_ref<Scalar(Scalar)> place) {
  auto formula = [&](ArrayRef<Scalar> e) {
    return nearestIndex(place(e[0]), e[1]);
  };
  return build.gather(x, r.axis,
                      mapScalars(build, {sources, asFloat(build, r.from)},
                                 formula, ElementType::I32));
}

/// How often the nearest neighbour repeats each element, or 1 if it does
/// something else.
static int64_t repeatsOf(const Call &call, const ResizedAxis &r) {
  if (!r.scale || *r.scale != std::trunc(*r.scale) ||
      r.to != r.from * static_cast<int64_t>(*r.scale))
    return 1;
  StringRef mode = coordinatesOf(call);
  StringRef rounding = roundingOf(call, r);
  bool repeats = mode.contains("half_pixel") && rounding.starts_with("round");
  if (mode == "tf_half_pixel_for_nn")
    repeats = rounding == "floor";
  if (mode == "asymmetric")
    repeats = rounding == "floor" ||
              (rounding == "round_prefer_floor" && r.scale == 2.0F);
  return repeats ? static_cast<int64_t>(*r.scale) : 1;
}

static Tensor resizeToNearest(const Call &call, Tensor x,
                              ArrayRef<ResizedAxis> axes) {
  TensorBuilder &build = call.build;
  SmallVector<int64_t> times(x.rank(), 1);
  Shape shape = x.shape;
  for (const ResizedAxis &r : axes) {
    StringRef mode = roundingOf(call, r);
    if (!llvm::is_contained(
            {"floor", "ceil", "round_prefer_floor", "round_prefer_ceil"}, mode))
      return build.fail("its nearest_mode " + mode + " is not supported");
    shape[r.axis] = r.to;
    times[r.axis] = repeatsOf(call, r);
    if (times[r.axis] == 1)
      x = pick(build, x, r, findSources(call, r), [&](Scalar at) {
        return mode == "floor"               ? floor(at)
               : mode == "ceil"              ? ceil(at)
               : mode == "round_prefer_ceil" ? floor(at + 0.5F)
                                             : ceil(at - 0.5F);
      });
  }
  if (x.shape == shape)
    return x;
  Tensor repeated =
      build.layer(x, x.type, shape, [&](auto &arrays, ArrayRef<Value> v) {
        return layers::repeatElements(arrays, v[0], times);
      });
  repeated.isBool = x.isBool;
  return repeated;
}

static Tensor interpolate(const Call &call, const Tensor &x,
                          const ResizedAxis &r, bool isCubic) {
  // Each neighbour is a gather of its own.
  constexpr float kWidest = 256;
  TensorBuilder &build = call.build;
  bool smooths = call.integer("antialias", 0) != 0;
  if (smooths && !(r.scale >= 1 / kWidest))
    return build.fail("with antialias, its scales must be known at compile "
                      "time and be at least 1/256");
  float width = smooths ? std::max(1 / *r.scale, 1.0F) : 1;
  auto reach = static_cast<int64_t>(std::ceil(isCubic ? 2 * width : width));
  bool excludesOutside = call.integer("exclude_outside", 0) != 0;
  Tensor sources = findSources(call, r);

  std::vector<std::pair<Tensor, Tensor>> terms;
  Tensor total;
  for (int64_t tap : llvm::seq_inclusive(1 - reach, reach)) {
    auto placeOf = [&](Scalar at) {
      return floor(at) + static_cast<float>(tap);
    };
    auto weightOf = [&](ArrayRef<Scalar> e) {
      Scalar place = placeOf(e[0]);
      Scalar distance = abs(place - e[0]) / width;
      Scalar weight =
          isCubic ? cubicWeight(distance, call.real("cubic_coeff_a", -0.75F))
                  : select(distance < 1.0F, -distance + 1.0F, 0.0F);
      if (!excludesOutside)
        return weight;
      return select(place < 0.0F, 0.0F, select(place < e[1], weight, 0.0F));
    };
    Tensor weights =
        mapScalars(build, {sources, asFloat(build, r.from)}, weightOf);
    total = total ? add(build, total, weights) : weights;
    terms.emplace_back(pick(build, x, r, sources, placeOf), weights);
  }
  Tensor sum;
  for (auto &[neighbours, weights] : terms) {
    if (width > 1 || excludesOutside)
      weights = divide(build, weights, total);
    Tensor term =
        multiply(build, neighbours,
                 build.reshape(weights, alongAxis(r.to, 0, x.rank() - r.axis)));
    sum = sum ? add(build, sum, term) : term;
  }
  return sum;
}

/// What tf_crop_and_resize finds outside of the input is one value.
static Tensor extrapolate(const Call &call, const Tensor &x,
                          const ResizedAxis &r) {
  TensorBuilder &build = call.build;
  Tensor sources = findSources(call, r);
  Tensor inside = applyFunction(
      build, "clip", {sources, build.scalar(0), asFloat(build, r.from - 1)});
  Tensor stays = build.reshape(compare(build, "==", sources, inside),
                               alongAxis(r.to, 0, x.rank() - r.axis));
  return where(build, stays, x,
               build.scalar(call.real("extrapolation_value", 0), x.type));
}

/// Whole positions are exact in f32 up to here.
constexpr int64_t kLongest = 1 << 24;

static Extent scaleLength(TensorBuilder &build, const Extent &length,
                          float scale) {
  constexpr int64_t kFinest = 256;
  if (!(scale > 0 && scale <= kLongest))
    build.fail("its scales must be above 0 and at most 2^24");
  else if (length.isStatic())
    return static_cast<int64_t>(
        std::min(static_cast<float>(length.value()) * scale, 2.0F * kLongest));
  else if (float parts = scale * kFinest; parts != std::trunc(parts))
    build.fail("the scale of a run-time size must be a multiple of 1/256; "
               "give the input a type that has static sizes");
  if (build.hasFailed())
    return 1;
  auto parts = static_cast<int64_t>(scale * kFinest);
  int64_t common = std::gcd(parts, kFinest);
  return floorDivide(length * (parts / common), kFinest / common);
}

/// Absent unless it is the same for all sizes.
static std::optional<float> ratioOf(const Extent &to, const Extent &from) {
  if (isStatic({to, from}))
    return static_cast<float>(to.value()) / static_cast<float>(from.value());
  auto atOneSize = [](const Extent &length) {
    return length.substitute([](unsigned) { return 1024; });
  };
  Extent above = atOneSize(to);
  Extent below = atOneSize(from);
  if (!isStatic({above, below}) || below == 0 || to * below != from * above)
    return std::nullopt;
  return ratioOf(above, below);
}

static void keepAspectRatio(const Call &call,
                            MutableArrayRef<ResizedAxis> axes) {
  StringRef policy = call.text("keep_aspect_ratio_policy", "stretch");
  if (policy == "stretch" || axes.empty())
    return;
  if ((policy != "not_larger" && policy != "not_smaller") ||
      !all_of(axes, [](auto &r) { return isStatic({r.from, r.to}); })) {
    call.build.fail("its keep_aspect_ratio_policy must be stretch, or with "
                    "static sizes not_larger or not_smaller");
    return;
  }
  auto [least, greatest] = std::ranges::minmax(axes, {}, &ResizedAxis::scale);
  for (ResizedAxis &r : axes) {
    r.scale = (policy == "not_larger" ? least : greatest).scale;
    r.to = std::llround(*r.scale * static_cast<float>(r.from.value()));
  }
}

/// The axes that change.
static SmallVector<ResizedAxis, 2> readAxes(const Call &call) {
  TensorBuilder &build = call.build;
  Shape shape = call[0].shape;
  SmallVector<int64_t> named = call.integers("axes");
  if (named.empty())
    named = llvm::to_vector(llvm::seq<int64_t>(shape.size()));
  Shape sizes = call.sizes(3, "sizes");
  std::optional<Array> scales = call.has("scales")
                                    ? readFloats(call, "scales").data
                                    : call[isOld(call) ? 1 : 2].data;
  size_t count = !sizes.empty() ? sizes.size()
                 : scales       ? scales->elementCount()
                                : 0;
  if (count != named.size())
    build.fail("it needs a size or a constant scale for each axis");
  std::optional<Array> region = crops(call) ? call[1].data : std::nullopt;
  if (crops(call) && (!region || region->elementCount() != 2 * count))
    build.fail("its roi must be a constant start and end for each axis");

  SmallVector<ResizedAxis, 2> axes;
  for (auto [index, given] : enumerate(named)) {
    size_t axis = call.resolve(given, shape.size());
    if (any_of(axes, [&](const ResizedAxis &r) { return r.axis == axis; }))
      build.fail("it names an axis twice");
    if (build.hasFailed())
      return {};
    ResizedAxis &r = axes.emplace_back(ResizedAxis{axis, shape[axis]});
    r.scale = sizes.empty() ? static_cast<float>(scales->valueAt(index))
                            : ratioOf(sizes[index], r.from);
    r.to = !sizes.empty()    ? sizes[index]
           : r.scale == 1.0F ? r.from
                             : scaleLength(build, r.from, *r.scale);
    if (region) {
      r.first = static_cast<float>(region->valueAt(index));
      r.last = static_cast<float>(region->valueAt(index + count));
    }
  }
  if (!sizes.empty())
    keepAspectRatio(call, axes);
  llvm::erase_if(axes, [&](const ResizedAxis &r) {
    return r.from == r.to && (!sizes.empty() || r.scale == 1.0F) &&
           r.first == 0 && r.last == 1;
  });
  for (const ResizedAxis &r : axes)
    for (const Extent &length : {r.from, r.to})
      if (!length.isValid() ||
          (length.isStatic() &&
           (length.value() < 1 || length.value() > kLongest)))
        build.fail("the axes that it changes must have 1 to 2^24 elements");
  return axes;
}

static Tensor resize(Call &call) {
  TensorBuilder &build = call.build;
  StringRef mode = call.text("mode", "nearest");
  if (!llvm::is_contained({"nearest", "linear", "cubic"}, mode))
    return build.fail("its mode is nearest, linear or cubic, not " + mode);
  if (mode != "nearest" && !call.areFloats(call[0]))
    return {};
  SmallVector<ResizedAxis, 2> axes = readAxes(call);
  if (axes.empty() || build.hasFailed())
    return call[0];
  // With the channels last, each gather moves whole vectors.
  Tensor given = build.foldPermuted(call[0]);
  bool isImage = !given.data && given.rank() > 2 &&
                 all_of(axes, [](const ResizedAxis &r) { return r.axis >= 2; });
  for (ResizedAxis &r : axes)
    r.axis -= isImage ? 1 : 0;

  auto resample = [&](const Tensor &input) {
    Tensor x = isImage ? toChannelsLast(build, input) : input;
    if (mode == "nearest" && !build.hasFailed())
      x = resizeToNearest(call, x, axes);
    for (const ResizedAxis &r : reverse(axes))
      if (mode != "nearest" && !build.hasFailed())
        x = interpolate(call, x, r, mode == "cubic");
    for (const ResizedAxis &r : axes)
      if (crops(call) && !build.hasFailed())
        x = extrapolate(call, x, r);
    if (x.type != input.type)
      x = convert(build, x, input.type);
    return isImage ? toChannelsFirst(build, x) : x;
  };
  return mode == "nearest" && !crops(call)
             ? moveElements(build, given, resample)
             : resample(given);
}

ArrayRef<Op> resizeOps() {
  static constexpr auto kOps = std::to_array<Op>({
      {"Resize", resize},
      {"Upsample", resize},
  });
  return kOps;
}

} // namespace epifuse::onnx_import
