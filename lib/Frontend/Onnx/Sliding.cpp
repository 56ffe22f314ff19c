#include "Sliding.h"

#include "Families.h"

using namespace mlir;

namespace epifuse::onnx_import {

SmallVector<int64_t> readList(const Call &call, StringRef name, size_t count,
                              int64_t least) {
  SmallVector<int64_t> list = call.integers(name);
  if (list.size() == count && all_of(list, [&](int64_t entry) {
        return entry >= least && entry <= INT32_MAX;
      }))
    return list;
  if (!list.empty())
    call.build.fail("its " + name + " must be " + Twine(count) +
                    " numbers from " + Twine(least) + " to 2^31 - 1");
  return SmallVector<int64_t>(count, least);
}

Sliding readAxes(const Call &call, ArrayRef<int64_t> kernel) {
  // Each tap along the leading axes is a layer of its own.
  constexpr int64_t kMostPlanes = 1024;
  size_t count = kernel.size();
  if (count > 2 &&
      productOf(llvm::to_vector_of<Extent, 2>(kernel.drop_back(2))).value() >
          kMostPlanes)
    call.build.fail("its window may have at most " + Twine(kMostPlanes) +
                    " taps along all but its last two axes");
  SmallVector<int64_t> strides = readList(call, "strides", count, 1);
  SmallVector<int64_t> dilations = readList(call, "dilations", count, 1);
  SmallVector<int64_t> pads = readList(call, "pads", 2 * count, 0);
  StringRef padding = call.text("auto_pad", "NOTSET");
  if (llvm::is_contained({"SAME_LOWER", "SAME_UPPER", "VALID"}, padding))
    pads.assign(2 * count, 0);
  else if (padding != "NOTSET" && !padding.empty())
    call.build.fail("its auto_pad is NOTSET, SAME_LOWER, SAME_UPPER or VALID, "
                    "not " +
                    padding);
  Sliding axes;
  for (size_t axis : llvm::seq(count))
    axes.push_back({kernel[axis], strides[axis], dilations[axis], pads[axis],
                    pads[axis + count]});
  return axes;
}

/// Pads so that there is a place for each stride that begins in the image.
static void padToSame(TensorBuilder &build, SlidingAxis &axis,
                      const Extent &length, bool favoursFront) {
  Extent places = floorDivide(length + axis.stride - 1, axis.stride);
  Extent total = ((places - 1) * axis.stride) + axis.span() - length;
  if (axis.size == 1 || (total.isStatic() && total.value() < 0))
    total = 0;
  if (!total.isStatic() && axis.span().value() < axis.stride)
    build.fail("with auto_pad and strides beyond its kernel, it needs static "
               "sizes");
  axis.before = floorDivide(total + (favoursFront ? 1 : 0), 2);
  axis.after = total - axis.before;
}

Sliding readSliding(const Call &call, const Tensor &image,
                    ArrayRef<int64_t> kernel) {
  Sliding axes = readAxes(call, kernel);
  StringRef padding = call.text("auto_pad", "NOTSET");
  for (auto [axis, length] : zip(axes, drop_begin(image.shape))) {
    if (padding.starts_with("SAME_")) {
      padToSame(call.build, axis, length, padding == "SAME_LOWER");
    } else if (call.integer("ceil_mode", 0) != 0) {
      // The last window may hang over, but must not begin behind the image.
      axis.overhang = std::clamp<int64_t>(
          (axis.span() - 1 - axis.after).value(), 0, axis.stride - 1);
      axis.after = axis.after + axis.overhang;
    }
    if (Extent places = axis.placesIn(length);
        !places.isValid() || (places.isStatic() && places.value() < 0))
      call.build.fail("its window of " + call.build.describe({axis.span()}) +
                      " does not fit an axis of " +
                      call.build.describe({length}));
  }
  return axes;
}

static Tensor moveChannels(const Call &call, const Tensor &x,
                           Tensor (*move)(TensorBuilder &, const Tensor &)) {
  if (x.rank() < 3 || call.integer("channels_last", 0) != 0)
    return x;
  return rearrange(call.build, x,
                   [&](const Tensor &part) { return move(call.build, part); });
}

Tensor toChannelsLast(const Call &call, const Tensor &x) {
  return moveChannels(call, x, toChannelsLast);
}

Tensor toChannelsFirst(const Call &call, const Tensor &x) {
  return moveChannels(call, x, toChannelsFirst);
}

static Tensor slideOverPlanes(TensorBuilder &build, const Tensor &image,
                              ArrayRef<SlidingAxis> axes,
                              const WindowFunction &function, int64_t tap) {
  Planes planes{.image = image, .tap = tap};
  for (auto [index, axis] : enumerate(axes)) {
    planes.size[index] = axis.size;
    planes.places[index] = axis.placesIn(image.shape[index + 1]);
    if (isStatic({axis.before, axis.after})) {
      planes.window[index] = {axis.stride, axis.dilation, axis.before.value(),
                              axis.after.value()};
    } else {
      planes.window[index] = {axis.stride, axis.dilation};
      planes.image = pad(build, planes.image, index + 1, axis.before,
                         axis.after, function.filling);
    }
  }
  return build.hasFailed() ? Tensor() : function.ofPlanes(planes);
}

Tensor slide(TensorBuilder &build, Tensor image, ArrayRef<SlidingAxis> axes,
             const WindowFunction &function, int64_t tap) {
  if (build.hasFailed())
    return {};
  if (axes.size() == 2)
    return slideOverPlanes(build, image, axes, function, tap);
  Shape shape = image.shape;
  if (axes.size() == 1) {
    shape.insert(shape.begin() + 1, 1);
    Tensor row = slide(build, build.reshape(image, shape),
                       {SlidingAxis(), axes.front()}, function, tap);
    if (row)
      row = build.reshape(row, {shape[0], row.shape[2], row.shape[3]});
    // The transposition that follows is then the inverse of the one before.
    row.origin = nullptr;
    return row;
  }

  const SlidingAxis &depth = axes.front();
  Extent images = shape[0];
  Extent places = depth.placesIn(shape[1]);
  shape.erase(shape.begin());
  shape[0] = build.product({images, places});
  image = pad(build, image, 1, depth.before, depth.after, function.filling);
  Tensor result;
  for (int64_t index : llvm::seq(depth.size)) {
    Tensor planes =
        build.slice(image, 1, index * depth.dilation, places, depth.stride);
    Tensor part = slide(build, build.reshape(planes, shape), axes.drop_front(),
                        function, (tap * depth.size) + index);
    if (build.hasFailed())
      return {};
    result = result ? applyFunction(build, function.combination, {result, part})
                    : part;
  }
  shape = {images, places};
  append_range(shape, drop_begin(result.shape));
  return build.reshape(result, shape);
}

} // namespace epifuse::onnx_import
