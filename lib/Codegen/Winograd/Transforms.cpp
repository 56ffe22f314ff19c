// The transforms along one line of a patch. Opposite points share their even
// and their odd powers, which halves the work.

#include "Patches.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

#include <cmath>

using namespace mlir;

namespace epifuse {

/// `sum + factor * x`, where `sum` may be null.
static Value addTimes(Emitter &b, const Vectors &vectors, Value sum,
                      double factor, Value x) {
  if (factor == 1)
    return sum ? arith::AddFOp::create(b, sum, x) : x;
  if (factor == -1 && sum)
    return arith::SubFOp::create(b, sum, x);
  Value number = vectors.splat(arith::ConstantOp::create(
      b, b.getF32FloatAttr(static_cast<float>(factor))));
  return sum ? vectors.multiplyAdd(number, x, sum, {})
             : arith::MulFOp::create(b, number, x);
}

/// The coefficients, from the highest, of the product of `y - p^2` over all
/// `pairs` but `excluded`.
static SmallVector<double> vanishingAt(ArrayRef<double> pairs,
                                       double excluded) {
  SmallVector<double> coefficients = {1};
  for (double point : pairs) {
    if (point == excluded)
      continue;
    coefficients.push_back(0);
    for (size_t i = coefficients.size() - 1; i > 0; --i)
      coefficients[i] -= point * point * coefficients[i - 1];
  }
  return coefficients;
}

/// A point's row is the polynomial that vanishes at all other points.
Values transformPixels(Emitter &b, const Vectors &vectors,
                       ArrayRef<Value> pixels) {
  SmallVector<double, 2> pairs = winogradPairs(std::ssize(pixels) - 2);
  auto everyOther = [&](size_t last, double excluded) {
    Value sum;
    for (auto [i, factor] : llvm::enumerate(vanishingAt(pairs, excluded)))
      sum = addTimes(b, vectors, sum, factor, pixels[last - (2 * i)]);
    return sum;
  };
  size_t last = pixels.size() - 1;
  Values points = {everyOther(last - 1, 0)};
  for (double point : pairs) {
    Value even = everyOther(last - 1, point);
    Value odd = everyOther(last - 2, point);
    points.push_back(addTimes(b, vectors, even, point, odd));
    points.push_back(addTimes(b, vectors, even, -point, odd));
  }
  points.push_back(everyOther(last, 0));
  return points;
}

/// Sum i has each product times the i-th power of its point.
Values transformProducts(Emitter &b, const Vectors &vectors,
                         ArrayRef<Value> products) {
  Values sums(products.size() - 2);
  sums.front() = products.front();
  sums.back() = products.back();
  for (auto [pair, point] : llvm::enumerate(winogradPairs(std::ssize(sums)))) {
    Value positive = products[(2 * pair) + 1];
    Value negative = products[(2 * pair) + 2];
    Value even = arith::AddFOp::create(b, positive, negative);
    Value odd = arith::SubFOp::create(b, positive, negative);
    for (auto [power, sum] : llvm::enumerate(sums))
      sum = addTimes(b, vectors, sum, std::pow(point, power),
                     power % 2 == 0 ? even : odd);
  }
  return sums;
}

} // namespace epifuse
