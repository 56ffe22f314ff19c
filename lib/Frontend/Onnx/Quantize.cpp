// From floats to bytes. Where the floats stand for integers, the bytes are
// computed from those, with all constants folded.

#include "Quantization.h"
#include "epifuse/Dialect/Scalar.h"

#include <algorithm>
#include <bit>
#include <cmath>

using namespace mlir;
using namespace epifuse::scalar;

namespace epifuse::onnx_import {

namespace {
/// saturate(round(x / scale) + zero), with ties to even. NaN gives the least
/// value, as in ONNX's reference.
struct Quantizer {
  Tensor apply(const Tensor &x) const;

  TensorBuilder &build;
  Tensor scale, zero;
  /// Those of the type, or narrower ones that an activation has left.
  float least = static_cast<float>(rangeOf(zero.type).first);
  float greatest = static_cast<float>(rangeOf(zero.type).second);

private:
  bool isConstant() const;
  Value saturate(Scalar x, Scalar offset) const;
  Tensor round(const Tensor &x, const Tensor &offset) const;
  Tensor divideByConstant(const Tensor &x) const;
  Tensor add(const Quantization &x, const Quantization &y) const;
  Tensor clip(ArrayRef<Tensor> inputs) const;
  Tensor keep(const Tensor &bytes) const;
};
} // namespace

bool standsForIntegers(const Tensor &x) {
  return x.quantization || sourceOf(x, Origin::Add) ||
         sourceOf(x, Origin::Clip) ||
         (sourceOf(x, Origin::Concat) &&
          llvm::any_of(x.origin->inputs, standsForIntegers));
}

/// 0 for an absent zero point, and NaN for what is not one constant.
static float floatOf(const Tensor &parameter) {
  if (!parameter)
    return 0;
  return parameter.rank() == 0 && parameter.data
             ? static_cast<float>(parameter.data->valueAt(0))
             : NAN;
}

/// With a scale that keeps all arithmetic far from overflow and underflow.
bool Quantizer::isConstant() const {
  return scale.type == ElementType::F32 && floatOf(scale) >= 0x1p-60F &&
         floatOf(scale) <= 0x1p60F && !std::isnan(floatOf(zero));
}

static Scalar atLeast(Scalar x, Term low) { return select(x > low, x, low); }

/// round(x) + `offset`, which must not be below `least`, and up to `greatest`.
Value Quantizer::saturate(Scalar x, Scalar offset) const {
  // Floats around 3 * 2^22 are integers, so this sum is rounded, and its bits
  // count them. Beyond, the bits still rise with the value.
  constexpr float kShift = 0x3p22F;
  Scalar shift =
      integerOp<arith::SubIOp>(offset, std::bit_cast<int32_t>(kShift));
  Scalar whole = x.build<arith::AddIOp>(bitsOf(x + kShift).value, shift.value);
  // With both limits, this is part of a vector's narrowing instructions.
  whole = integerOp<arith::MaxSIOp>(
      whole, static_cast<int32_t>(rangeOf(zero.type).first));
  return integerOp<arith::MinSIOp>(whole, static_cast<int32_t>(greatest)).value;
}

Tensor Quantizer::round(const Tensor &x, const Tensor &offset) const {
  auto fold = [&](ArrayRef<double> x) {
    return std::fmin(std::fmax(std::nearbyint(x[0]) + x[1], least), greatest);
  };
  auto body = [&](ImplicitLocOpBuilder &b, ValueRange elements) {
    Scalar shift{&b, elements[1]};
    return saturate(atLeast({&b, elements[0]}, -toFloat(shift) + least), shift);
  };
  return build.map({x, offset}, offset.type, body, fold);
}

/// A product with the reciprocal, corrected by its remainder, has the bits of
/// the quotient (Markstein's method), and costs far less than a division.
Tensor Quantizer::divideByConstant(const Tensor &x) const {
  float divisor = floatOf(scale);
  float low = (least - floatOf(zero)) * divisor;
  float high = (greatest - floatOf(zero)) * divisor;
  auto body = [&](ImplicitLocOpBuilder &b, ValueRange elements) {
    Scalar value = atLeast({&b, elements[0]}, low);
    value = select(value < high, value, high);
    Scalar estimate = value * (1 / divisor);
    Scalar remainder = fma(estimate, -divisor, value);
    return saturate(fma(remainder, 1 / divisor, estimate), {&b, elements[1]});
  };
  return build.map({x, zero}, zero.type, body);
}

/// Two multiply-adds, with all zero points in one term, as in ONNX Runtime's
/// QLinearAdd. Absent if that term would be too large to be accurate.
Tensor Quantizer::add(const Quantization &x, const Quantization &y) const {
  constexpr float kLargestRatio = 256;
  float first = floatOf(x.scale) / floatOf(scale);
  float second = floatOf(y.scale) / floatOf(scale);
  float start = floatOf(zero) -
                std::fma(first, floatOf(x.zero), second * floatOf(y.zero));
  if (std::isnan(start) || std::abs(first) + std::abs(second) > kLargestRatio)
    return {};
  Tensor sum =
      build.map({x.integers, y.integers}, ElementType::F32,
                [&](ImplicitLocOpBuilder &b, ValueRange bytes) {
                  Scalar rest = fma(toFloat({&b, bytes[1]}), second, start);
                  return fma(toFloat({&b, bytes[0]}), first, rest).value;
                });
  return round(sum, build.scalar(0, zero.type));
}

/// Rounding keeps the order, so the limits can be applied to the bytes.
Tensor Quantizer::clip(ArrayRef<Tensor> inputs) const {
  auto quantized = [&](const Tensor &limit) {
    float steps = static_cast<float>(*numberOf(limit)) / floatOf(scale);
    return std::clamp(std::nearbyint(steps) + floatOf(zero), least, greatest);
  };
  return Quantizer{build, scale, zero, quantized(inputs[1]),
                   quantized(inputs[2])}
      .apply(inputs[0]);
}

/// For bytes that have the scale and the zero point already.
Tensor Quantizer::keep(const Tensor &bytes) const {
  Quantizer whole{build, scale, zero};
  if (least == whole.least && greatest == whole.greatest)
    return bytes;
  return applyFunction(build, "clip",
                       {bytes, build.scalar(least, zero.type),
                        build.scalar(greatest, zero.type)});
}

/// A model's input is quantized once, and in no layer's epilogue, so it keeps
/// the plain division.
static bool isInput(const Tensor &x) {
  const Tensor *source = sourceOf(x, Origin::Reshape);
  return source ? isInput(*source) : isa_and_present<BlockArgument>(x.value);
}

Tensor Quantizer::apply(const Tensor &x) const {
  // As in QLinearMatMul, a product's sums are scaled once.
  const Quantization *parts = x.quantization.get();
  if (parts && parts->isProduct) {
    Tensor sums = convert(build, parts->integers, ElementType::F32);
    return round(multiply(build, sums, divide(build, parts->scale, scale)),
                 zero);
  }
  if (!isConstant() || x.data || isInput(x))
    return round(
        divide(build, convert(build, x, scale.type), scale, scale.type), zero);

  if (parts && parts->integers.type == zero.type &&
      floatOf(parts->scale) == floatOf(scale) &&
      floatOf(parts->zero) == floatOf(zero))
    return keep(parts->integers);
  if (sourceOf(x, Origin::Clip))
    return clip(x.origin->inputs);
  if (sourceOf(x, Origin::Add))
    if (Tensor sum = add(*x.origin->inputs[0].quantization,
                         *x.origin->inputs[1].quantization))
      return sum;
  if (sourceOf(x, Origin::Concat) && standsForIntegers(x))
    return build.concat(llvm::map_to_vector<2>(
                            x.origin->inputs,
                            [&](const Tensor &piece) { return apply(piece); }),
                        x.origin->axes.front());
  return divideByConstant(convert(build, x, ElementType::F32));
}

Tensor quantize(TensorBuilder &build, const Tensor &x, const Tensor &scale,
                const Tensor &zero, ElementType type) {
  Tensor offset = zero ? zero : build.scalar(0, type);
  if (!isByte(offset) || !isFloat(scale.type))
    return build.fail("it can quantize only to int8 and uint8, with a scale of "
                      "floats");
  if (!scale)
    return build.fail("an input that it needs is missing");
  return Quantizer{build, scale, offset}.apply(x);
}

} // namespace epifuse::onnx_import
