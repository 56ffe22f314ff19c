// Images that are read at computed places. A grid's coordinates run from -1 to
// 1, and name the last axis first.

#include "Families.h"

#include <array>

using namespace mlir;
using namespace epifuse::scalar;

namespace epifuse::onnx_import {

static Tensor affineGrid(Call &call) {
  TensorBuilder &build = call.build;
  Shape size = call.sizes(1, "size");
  int64_t count = std::ssize(size) - 2;
  if (count < 1 || !call.areFloats(call[0]) ||
      !build.expect(call[0], {size[0], count, count + 1}, "its theta"))
    return build.fail("its size must have a batch, channels and pixels");
  Shape shape = size;
  shape.erase(shape.begin() + 1);
  shape.push_back(count);
  auto column = [&](int64_t index) {
    Shape apart = alongAxis(count, count + 1, count + 2);
    apart[0] = size[0];
    return build.reshape(build.slice(call[0], 2, index, 1), apart);
  };
  auto coordinate = [&](ArrayRef<Scalar> e) {
    if (call.integer("align_corners", 0) == 0)
      return (e[0] * 2.0F + 1.0F) / e[1] - 1.0F;
    return select(e[1] > 1.0F, e[0] * 2.0F / (e[1] - 1.0F), 0.0F) - 1.0F;
  };
  Tensor sum = column(count);
  for (int64_t axis : llvm::seq_inclusive<int64_t>(1, count)) {
    Tensor at = convert(build, build.positions(shape, axis, ElementType::I32),
                        ElementType::F32);
    at = mapScalars(build, {at, asFloat(build, shape[axis])}, coordinate);
    sum = add(build, sum, multiply(build, at, column(count - axis)));
  }
  return convert(build, sum, call[0].type);
}

namespace {
/// One of the neighbours along one axis, for each place of a grid.
struct Neighbour {
  Tensor index, weight;
};
} // namespace

/// Mirrors `x` at the ends of an axis of `length` until it lies between them.
static Scalar reflect(Scalar x, Scalar length, bool alignsCorners) {
  float first = alignsCorners ? 0 : -0.5F;
  Scalar span = alignsCorners ? length - 1.0F : length;
  Scalar distance = abs(x - first);
  Scalar rest = distance - floor(distance / (span * 2.0F)) * span * 2.0F;
  return select(span > 0.0F, span - abs(span - rest) + first, 0.0F);
}

/// `reach` is 0 for the nearest, 1 for linear and 2 for cubic.
static std::vector<Neighbour> findNeighbours(const Call &call,
                                             const Tensor &coordinates,
                                             const Extent &size,
                                             int64_t reach) {
  TensorBuilder &build = call.build;
  StringRef padding = call.text("padding_mode", "zeros");
  if (!llvm::is_contained({"zeros", "border", "reflection"}, padding))
    build.fail("its padding_mode is zeros, border or reflection");
  bool aligns = call.integer("align_corners", 0) != 0;
  Tensor length = asFloat(build, size);
  Tensor sources =
      mapScalars(build, {coordinates, length}, [&](ArrayRef<Scalar> e) {
        Scalar at = aligns ? (e[0] + 1.0F) * 0.5F * (e[1] - 1.0F)
                           : ((e[0] + 1.0F) * e[1] - 1.0F) * 0.5F;
        return reach == 0 ? at.build<math::RoundEvenOp>(at.value) : at;
      });
  std::vector<Neighbour> neighbours;
  for (int64_t tap : llvm::seq_inclusive(reach == 0 ? 0 : 1 - reach, reach)) {
    auto placeOf = [&](Scalar at) {
      return floor(at) + static_cast<float>(tap);
    };
    auto indexOf = [&](ArrayRef<Scalar> e) {
      Scalar place = placeOf(e[0]);
      return nearestIndex(
          padding == "reflection" ? reflect(place, e[1], aligns) : place, e[1]);
    };
    auto weightOf = [&](ArrayRef<Scalar> e) {
      Scalar place = placeOf(e[0]);
      Scalar distance = abs(place - e[0]);
      Scalar weight =
          reach == 2 ? cubicWeight(distance, -0.75F) : -distance + 1.0F;
      if (padding != "zeros")
        return weight;
      return select(place < 0.0F, 0.0F, select(place < e[1], weight, 0.0F));
    };
    neighbours.push_back(
        {mapScalars(build, {sources, length}, indexOf, ElementType::I32),
         mapScalars(build, {sources, length}, weightOf)});
  }
  return neighbours;
}

/// Sums over the neighbours along the `axes` that `indices` has yet to fix.
static Tensor sample(TensorBuilder &build, const Tensor &images,
                     ArrayRef<std::vector<Neighbour>> axes,
                     std::vector<Tensor> &indices) {
  if (axes.empty())
    return build.gather(images, 0, indices);
  Tensor sum;
  for (const auto &[index, weight] : axes.front()) {
    indices.push_back(index);
    Tensor inner = sample(build, images, axes.drop_front(), indices);
    indices.pop_back();
    Shape shape = weight.shape;
    shape.push_back(1);
    // What stands in for a pixel outside must not count, even if infinite.
    Tensor term = mapScalars(
        build, {inner, build.reshape(weight, shape)}, [](ArrayRef<Scalar> e) {
          return select(equals(e[1], 0.0F), 0.0F, e[0] * e[1]);
        });
    sum = sum ? add(build, sum, term) : term;
  }
  return sum;
}

static Tensor gridSample(Call &call) {
  TensorBuilder &build = call.build;
  StringRef mode = call.text("mode", "linear");
  mode.consume_front("bi");
  size_t rank = call[0].rank();
  if (!call.areFloats(call[0]) || !call.areFloats(call[1]) || rank < 3 ||
      rank > 5 || call[1].rank() != rank ||
      !llvm::is_contained({"nearest", "linear", "cubic"}, mode))
    return build.fail("it takes images of one to three dimensions, a grid of "
                      "their rank, and the mode nearest, linear or cubic");
  Shape places = call[1].shape;
  places.front() = call[0].shape.front();
  places.back() = static_cast<int64_t>(rank) - 2;
  if (!build.expect(call[1], places, "its grid"))
    return {};
  places.pop_back();
  std::vector<std::vector<Neighbour>> axes;
  for (size_t axis : llvm::seq<size_t>(2, rank)) {
    Tensor coordinates = build.slice(call[1], rank - 1,
                                     static_cast<int64_t>(rank - 1 - axis), 1);
    axes.push_back(findNeighbours(call, build.reshape(coordinates, places),
                                  call[0].shape[axis],
                                  mode == "cubic"    ? 2
                                  : mode == "linear" ? 1
                                                     : 0));
  }
  std::vector<Tensor> indices = {build.positions(places, 0, ElementType::I32)};
  Tensor sum = sample(build, toChannelsLast(build, call[0]), axes, indices);
  return toChannelsFirst(build, convert(build, sum, call[0].type));
}

ArrayRef<Op> gridOps() {
  static constexpr auto kOps = std::to_array<Op>({
      {"AffineGrid", affineGrid},
      {"GridSample", gridSample},
  });
  return kOps;
}

} // namespace epifuse::onnx_import
