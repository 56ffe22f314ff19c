#include "Trigonometry.h"

#include <numbers>

using namespace mlir;

namespace epifuse::scalar {

Scalar tan(Scalar x) {
  Scalar sine = apply<math::SinOp>(x);
  return sine / apply<math::CosOp>(x);
}

/// Two halvings of the angle bring it below 1/5, where the series is short.
Scalar atan(Scalar x) {
  Scalar size = abs(x);
  Scalar isSteep = size > 1.0F;
  Scalar slope = select(isSteep, 1.0F / size, size);
  Scalar t = slope / (sqrt(fma(slope, slope, 1.0F)) + 1.0F);
  t = t / (sqrt(fma(t, t, 1.0F)) + 1.0F);
  Scalar square = t * t;
  Scalar series = fma(square, 1.0F / 9, -1.0F / 7);
  for (float coefficient : {1.0F / 5, -1.0F / 3, 1.0F})
    series = fma(series, square, coefficient);
  Scalar angle = select(slope < 0x1p-12F, slope, t * 4.0F * series);
  return copysign(
      select(isSteep, -angle + std::numbers::pi_v<float> / 2, angle), x);
}

Scalar asin(Scalar x) { return atan(x / sqrt(fma(-x, x, 1.0F))); }
Scalar acos(Scalar x) {
  Scalar below = -x + 1.0F;
  return atan(sqrt(below / (x + 1.0F))) * 2.0F;
}

/// exp(|x|) / 2, which is finite for a little longer than exp(|x|).
static Scalar halfExp(Scalar x) {
  Scalar root = apply<math::ExpOp>(abs(x) * 0.5F);
  return root * 0.5F * root;
}

Scalar cosh(Scalar x) {
  Scalar half = halfExp(x);
  return half + 0.25F / half;
}

Scalar sinh(Scalar x) {
  Scalar less = apply<math::ExpM1Op>(abs(x));
  Scalar near = (less + less / (less + 1.0F)) * 0.5F;
  Scalar far = halfExp(x);
  return copysign(select(abs(x) < 16.0F, near, far), x);
}

/// log(1 + `excess`), or where `x` is too large to be squared log(2x).
static Scalar areaOf(Scalar x, Scalar excess) {
  Scalar isLarge = x > 0x1p30F;
  Scalar logarithm = apply<math::Log1pOp>(select(isLarge, x, excess));
  return select(isLarge, logarithm + std::numbers::ln2_v<float>, logarithm);
}

Scalar asinh(Scalar x) {
  Scalar size = abs(x);
  Scalar square = x * x;
  return copysign(areaOf(size, size + square / (sqrt(square + 1.0F) + 1.0F)),
                  x);
}

Scalar acosh(Scalar x) {
  Scalar above = x - 1.0F;
  Scalar root = sqrt(above);
  return areaOf(x, fma(root, sqrt(x + 1.0F), above));
}

Scalar atanh(Scalar x) {
  Scalar size = abs(x);
  Scalar twice = size + size;
  return copysign(apply<math::Log1pOp>(twice / (-size + 1.0F)) * 0.5F, x);
}

} // namespace epifuse::scalar
