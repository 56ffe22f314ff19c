#include "Images.h"

#include "Layers.h"
#include "epifuse/Dialect/Scalar.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using epifuse::scalar::Scalar;

namespace epifuse::layers {

Value repeatElements(ArrayBuilder &arrays, Value x, ArrayRef<int64_t> times) {
  ImplicitLocOpBuilder &b = arrays.builder();
  ArrayBuilder::Sizes sizes;
  SmallVector<int64_t> added;
  SmallVector<ReassociationIndices> runs;
  for (auto [size, count] : llvm::zip_equal(arrays.sizesOf(x), times)) {
    runs.push_back({std::ssize(sizes)});
    sizes.push_back(size);
    if (count == 1)
      continue;
    runs.back().push_back(added.emplace_back(std::ssize(sizes)));
    sizes.push_back(b.getIndexAttr(count));
  }
  if (added.empty())
    return x;
  return tensor::CollapseShapeOp::create(
      b, arrays.broadcastTo(arrays.restoreAxes(x, added), sizes), runs);
}

namespace {
/// Moves between an image and N x groups. The channels are gathered, since a
/// reshape would spread to the loops over the pixels and split their vectors,
/// and those loops would compute for each pixel what a group needs once.
struct Groups {
  Groups(ArrayBuilder &arrays, Value image, int64_t size);

  /// One axis goes after another, from the innermost on, which keeps the chains
  /// short and the vectors along the channels.
  Value meanOf(Value image) const {
    for (int64_t axis : reverse(pixels))
      image = mean(arrays, image, axis);
    return mean(arrays, arrays.gather(image, 1, channelsOfGroups), 2);
  }
  /// Each group's value at its channels, to broadcast against the image.
  Value spread(Value values) const {
    return arrays.restoreAxes(arrays.gather(values, 1, groupsOfChannels),
                              pixels);
  }

  ArrayBuilder &arrays;
  SmallVector<int64_t> pixels;
  Value channelsOfGroups, groupsOfChannels;
};
} // namespace

Groups::Groups(ArrayBuilder &arrays, Value image, int64_t size)
    : arrays(arrays) {
  ImplicitLocOpBuilder &b = arrays.builder();
  ArrayBuilder::Sizes sizes = arrays.sizesOf(image);
  pixels = to_vector(llvm::seq<int64_t>(1, std::ssize(sizes) - 1));
  Value length = arith::ConstantIndexOp::create(b, size);
  OpFoldResult count = getAsOpFoldResult(b.createOrFold<arith::DivUIOp>(
      getValueOrCreateConstantIndexOp(b, b.getLoc(), sizes.back()), length));
  channelsOfGroups = arrays.generate(
      {count, b.getIndexAttr(size)},
      [&](ImplicitLocOpBuilder &b, ValueRange at) -> Value {
        Value first = arith::MulIOp::create(b, at[0], length);
        return arith::IndexCastOp::create(
            b, b.getI32Type(), arith::AddIOp::create(b, first, at[1]));
      });
  groupsOfChannels = arrays.generate(
      sizes.back(), [&](ImplicitLocOpBuilder &b, ValueRange at) -> Value {
        return arith::IndexCastOp::create(
            b, b.getI32Type(), arith::DivUIOp::create(b, at[0], length));
      });
}

Value groupNorm(ArrayBuilder &arrays, Value image, int64_t groupSize,
                Value gain, Value bias, Value epsilon) {
  auto apply = [&](Value x, Value y, auto formula) {
    return arrays.map({x, y}, [&](ImplicitLocOpBuilder &b, ValueRange e) {
      return formula(Scalar{&b, e[0]}, Scalar{&b, e[1]}).value;
    });
  };
  Groups groups(arrays, image, groupSize);
  // The differences are computed twice, which costs less than storing them.
  Value centre = groups.spread(groups.meanOf(image));
  Value squares = apply(image, centre, [](Scalar x, Scalar mean) {
    Scalar difference = x - mean;
    return difference * difference;
  });
  Value factor = groups.spread(
      apply(groups.meanOf(squares), epsilon, [](Scalar variance, Scalar eps) {
        return 1.0F / sqrt(variance + eps);
      }));
  Value result = arrays.map(
      {image, centre, factor}, [](ImplicitLocOpBuilder &b, ValueRange e) {
        return ((Scalar{&b, e[0]} - Scalar{&b, e[1]}) * Scalar{&b, e[2]}).value;
      });
  if (gain)
    result = apply(result, gain, [](Scalar x, Scalar y) { return x * y; });
  if (bias)
    result = apply(result, bias, [](Scalar x, Scalar y) { return x + y; });
  return result;
}

} // namespace epifuse::layers
