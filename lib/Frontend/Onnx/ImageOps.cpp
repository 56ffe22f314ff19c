// Ops on images that have no window: the norms of groups and of neighbouring
// channels, and the moves between pixels and channels.

#include "../Images.h"
#include "Families.h"

#include <array>

using namespace mlir;
using namespace epifuse::scalar;

namespace epifuse::onnx_import {

/// `gain` and `bias` have an element for each channel, or for each group.
static Tensor normalizeGroups(const Call &call, const Tensor &images,
                              int64_t groupSize, bool isByGroup) {
  TensorBuilder &build = call.build;
  Extent channels = images.shape[1];
  auto byChannel = [&](size_t input, StringRef what) {
    Tensor given = convert(build, call[input], ElementType::F32);
    Extent count = isByGroup ? floorDivide(channels, groupSize) : channels;
    if (!build.expect(given, {count}, what) || count == channels)
      return given;
    return build.reshape(
        build.broadcastTo(build.reshape(given, {count, 1}), {count, groupSize}),
        {channels});
  };
  Tensor x = convert(build, toChannelsLast(build, images), ElementType::F32);
  Tensor normal = build.layer(
      {x, byChannel(1, "its scale"), byChannel(2, "its bias"),
       build.scalar(call.real("epsilon", 1e-5F))},
      x.type, x.shape, [&](ArrayBuilder &arrays, ArrayRef<Value> v) {
        return layers::groupNorm(arrays, v[0], groupSize, v[1], v[2], v[3]);
      });
  return toChannelsFirst(build, convert(build, normal, images.type));
}

/// 0 unless `images` has a static number of channels that `groups` divides.
static int64_t groupSizeOf(const Tensor &images, const Extent &groups) {
  if (images.rank() < 2 || !isStatic({images.shape[1], groups}) ||
      groups.value() <= 0 || images.shape[1].value() % groups.value() != 0)
    return 0;
  return images.shape[1].value() / groups.value();
}

static Tensor groupNormalization(Call &call) {
  if (!call.areFloats({call[0], call[1], call[2]}))
    return {};
  int64_t size = groupSizeOf(call[0], call.integer("num_groups", 0));
  if (size == 0)
    return call.build.fail("its num_groups must divide the channels of " +
                           call.build.describe(call[0].shape));
  return normalizeGroups(call, call[0], size, /*isByGroup=*/call.opset < 21);
}

static Tensor instanceNormalization(Call &call) {
  Tensor x = call[0];
  if (!call.areFloats({x, call[1], call[2]}) || x.rank() < 2)
    return call.build.fail("it takes a batch of channels");
  // PyTorch writes a group norm as this op on N x groups x rest.
  const Tensor *images = sourceOf(x, Origin::Reshape);
  if (int64_t size = images ? groupSizeOf(*images, x.shape[1]) : 0;
      size != 0 && x.rank() == 3 && images->shape[0] == x.shape[0])
    return call.build.reshape(
        normalizeGroups(call, *images, size, /*isByGroup=*/true), x.shape);
  return normalizeGroups(call, x, 1, /*isByGroup=*/false);
}

static Tensor localResponseNormalization(Call &call) {
  // Each channel of the window is an operand of one loop.
  constexpr int64_t kWidest = 255;
  TensorBuilder &build = call.build;
  int64_t size = call.integer("size", 0);
  if (!call.areFloats(call[0]) || call[0].rank() < 2 || size < 1 ||
      size > kWidest)
    return build.fail("it takes a batch of channels, and a size from 1 to " +
                      Twine(kWidest));
  Tensor x = toChannelsLast(build, call[0]);
  size_t axis = x.rank() - 1;
  Tensor squares = pad(build, multiply(build, x, x), axis, (size - 1) / 2,
                       size / 2, build.scalar(0));
  std::vector<Tensor> inputs = {x};
  for (int64_t start : llvm::seq(size))
    inputs.push_back(build.slice(squares, axis, start, call[0].shape[1]));
  auto formula = [&](ArrayRef<Scalar> e) {
    Scalar sum = e[1];
    for (Scalar square : e.drop_front(2))
      sum = sum + square;
    Scalar base = sum * (call.real("alpha", 1e-4F) / static_cast<float>(size)) +
                  call.real("bias", 1);
    return e[0] * base.build<math::PowFOp>(
                      base.value, Term(-call.real("beta", 0.75F)).at(base));
  };
  return toChannelsFirst(build, mapScalars(build, inputs, formula, x.type));
}

/// A block's pixels are the outer part of the channels, or in the mode CRD the
/// inner part.
template <bool ToSpace>
static Tensor moveBlocks(Call &call) {
  TensorBuilder &build = call.build;
  int64_t side = call.integer("blocksize", 0);
  StringRef mode = call.text("mode", "DCR");
  if (call[0].rank() != 4 || side < 1 || side > INT32_MAX ||
      (mode != "DCR" && mode != "CRD"))
    return build.fail("it takes images, a positive blocksize and the mode DCR "
                      "or CRD");
  auto part = [&](size_t axis, int64_t parts) {
    std::optional<Extent> size = epifuse::divide(call[0].shape[axis], parts);
    if (!size || size->isFraction())
      build.fail("its blocksize " + Twine(side) + " does not fit " +
                 build.describe(call[0].shape));
    return build.hasFailed() ? Extent(1) : *size;
  };
  Extent n = call[0].shape[0];
  Extent c = part(1, ToSpace ? side * side : 1);
  Extent h = part(2, ToSpace ? 1 : side);
  Extent w = part(3, ToSpace ? 1 : side);
  using Order = SmallVector<int64_t>;
  bool isOuter = mode == "DCR";
  Shape apart = !ToSpace  ? Shape{n, h, side, w, side, c}
                : isOuter ? Shape{n, h, w, side, side, c}
                          : Shape{n, h, w, c, side, side};
  Order order = isOuter   ? Order{0, 1, 3, 2, 4, 5}
                : ToSpace ? Order{0, 1, 4, 2, 5, 3}
                          : Order{0, 1, 3, 5, 2, 4};
  Shape joined = ToSpace ? Shape{n, h * side, w * side, c}
                         : Shape{n, h, w, c * side * side};
  return moveElements(build, call[0], [&](const Tensor &x) {
    Tensor blocks = build.reshape(toChannelsLast(build, x), apart);
    return toChannelsFirst(build,
                           build.reshape(build.permute(blocks, order), joined));
  });
}

ArrayRef<Op> imageOps() {
  static constexpr auto kOps = std::to_array<Op>({
      {"DepthToSpace", moveBlocks</*ToSpace=*/true>},
      {"GroupNormalization", groupNormalization},
      {"InstanceNormalization", instanceNormalization},
      {"LRN", localResponseNormalization},
      {"SpaceToDepth", moveBlocks</*ToSpace=*/false>},
  });
  return kOps;
}

} // namespace epifuse::onnx_import
