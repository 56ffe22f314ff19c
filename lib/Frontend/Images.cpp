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

/// The mean of each group, at each of its channels and with the image's rank.
/// One axis goes after another, from the innermost on, which keeps the chains
/// short and the vectors along the channels.
static Value meanOfGroups(ArrayBuilder &arrays, Value x, int64_t groupSize) {
  ImplicitLocOpBuilder &b = arrays.builder();
  auto pixels = to_vector(llvm::seq<int64_t>(1, arrays.sizesOf(x).size() - 1));
  for (int64_t axis : reverse(pixels))
    x = mean(arrays, x, axis);
  if (groupSize > 1) {
    ArrayBuilder::Sizes sizes = arrays.sizesOf(x);
    sizes.back() = getAsOpFoldResult(b.createOrFold<arith::DivUIOp>(
        getValueOrCreateConstantIndexOp(b, b.getLoc(), sizes.back()),
        arith::ConstantIndexOp::create(b, groupSize)));
    sizes.push_back(b.getIndexAttr(groupSize));
    x = repeatElements(arrays, mean(arrays, arrays.reshape(x, sizes), 2),
                       {1, groupSize});
  }
  return arrays.restoreAxes(x, pixels);
}

Value groupNorm(ArrayBuilder &arrays, Value image, int64_t groupSize,
                Value gain, Value bias, Value epsilon) {
  auto apply = [&](Value x, Value y, auto formula) {
    return arrays.map({x, y}, [&](ImplicitLocOpBuilder &b, ValueRange e) {
      return formula(Scalar{&b, e[0]}, Scalar{&b, e[1]}).value;
    });
  };
  // The differences are computed twice, which costs less than storing them.
  Value centre = meanOfGroups(arrays, image, groupSize);
  Value squares = apply(image, centre, [](Scalar x, Scalar mean) {
    Scalar difference = x - mean;
    return difference * difference;
  });
  Value factor = apply(
      meanOfGroups(arrays, squares, groupSize), epsilon,
      [](Scalar variance, Scalar eps) { return 1.0F / sqrt(variance + eps); });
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
