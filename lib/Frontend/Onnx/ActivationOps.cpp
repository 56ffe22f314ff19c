// Functions of floats. They are computed in f32, and rounded once to the type
// of their input. NaN stays NaN wherever ONNX's formula keeps it.

#include "Families.h"
#include "epifuse/Dialect/EpifuseOps.h"

#include <array>
#include <cmath>
#include <numbers>

using namespace mlir;
using namespace epifuse::scalar;

namespace epifuse::onnx_import {

template <typename ScalarOp>
static Scalar apply(Scalar x) {
  return x.build<ScalarOp>(x.value);
}

static Scalar expm1(Scalar x) { return apply<math::ExpM1Op>(x); }
static Scalar softplus(Scalar x) { return apply<SoftplusOp>(x); }
static Scalar mish(Scalar x) { return x * apply<math::TanhOp>(softplus(x)); }
static Scalar softsign(Scalar x) { return x / (abs(x) + 1.0F); }
static Scalar reciprocal(Scalar x) { return 1.0F / x; }
static Scalar hardSwish(Scalar x) {
  return x * clamp(x * (1.0F / 6) + 0.5F, 0, 1);
}

static Scalar log1p(Scalar x) { return apply<math::Log1pOp>(x); }

static Scalar tan(Scalar x) {
  Scalar sine = apply<math::SinOp>(x);
  return sine / apply<math::CosOp>(x);
}

/// Two halvings of the angle bring it below 1/5, where the series is short.
static Scalar atan(Scalar x) {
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

static Scalar asin(Scalar x) { return atan(x / sqrt(fma(-x, x, 1.0F))); }
static Scalar acos(Scalar x) {
  Scalar below = -x + 1.0F;
  return atan(sqrt(below / (x + 1.0F))) * 2.0F;
}

/// exp(|x|) / 2, which is finite for a little longer than exp(|x|).
static Scalar halfExp(Scalar x) {
  Scalar root = apply<math::ExpOp>(abs(x) * 0.5F);
  return root * 0.5F * root;
}

static Scalar cosh(Scalar x) {
  Scalar half = halfExp(x);
  return half + 0.25F / half;
}

static Scalar sinh(Scalar x) {
  Scalar less = expm1(abs(x));
  Scalar near = (less + less / (less + 1.0F)) * 0.5F;
  Scalar far = halfExp(x);
  return copysign(select(abs(x) < 16.0F, near, far), x);
}

/// log(1 + `excess`), or where `x` is too large to be squared log(2x).
static Scalar areaOf(Scalar x, Scalar excess) {
  Scalar isLarge = x > 0x1p30F;
  Scalar logarithm = log1p(select(isLarge, x, excess));
  return select(isLarge, logarithm + std::numbers::ln2_v<float>, logarithm);
}

static Scalar asinh(Scalar x) {
  Scalar size = abs(x);
  Scalar square = x * x;
  return copysign(areaOf(size, size + square / (sqrt(square + 1.0F) + 1.0F)),
                  x);
}

static Scalar acosh(Scalar x) {
  Scalar above = x - 1.0F;
  Scalar root = sqrt(above);
  return areaOf(x, fma(root, sqrt(x + 1.0F), above));
}

static Scalar atanh(Scalar x) {
  Scalar size = abs(x);
  Scalar twice = size + size;
  return copysign(log1p(twice / (-size + 1.0F)) * 0.5F, x);
}

static Scalar swish(Scalar x, float alpha) {
  return alpha == 1 ? apply<SiluOp>(x) : x * apply<SigmoidOp>(x * alpha);
}

static Scalar gelu(Scalar x, const Call &call) {
  StringRef form = call.text("approximate", "none");
  if (form != "none" && form != "tanh")
    call.build.fail("'approximate' is none or tanh, not '" + form + "'");
  return form == "tanh" ? apply<GeluTanhOp>(x) : apply<GeluOp>(x);
}

/// The other factor may magnify the negative tail, where `gelu` has few digits.
static Scalar gateGelu(Scalar x, const Call &call) {
  if (call.text("approximate", "none") != "none")
    return gelu(x, call);
  return x * 0.5F *
         (apply<math::ErfOp>(x / std::numbers::sqrt2_v<float>) + 1.0F);
}

static Scalar swish(Scalar x, const Call &call) {
  return swish(x, call.real("alpha", 1));
}

static Scalar quickGelu(Scalar x, const Call &call) {
  return swish(x, call.real("alpha", 1.702F));
}

static Scalar leakyRelu(Scalar x, const Call &call) {
  return select(x < 0.0F, x * call.real("alpha", 0.01F), x);
}

static Scalar elu(Scalar x, const Call &call) {
  return select(x < 0.0F, expm1(x) * call.real("alpha", 1), x);
}

static Scalar selu(Scalar x, const Call &call) {
  Scalar negative = expm1(x) * call.real("alpha", 1.67326319F);
  return select(x > 0.0F, x, negative) * call.real("gamma", 1.05070102F);
}

static Scalar celu(Scalar x, const Call &call) {
  float alpha = call.real("alpha", 1);
  return select(x > 0.0F, x, expm1(x / alpha) * alpha);
}

static Scalar hardSigmoid(Scalar x, const Call &call) {
  return clamp(x * call.real("alpha", 0.2F) + call.real("beta", 0.5F), 0, 1);
}

static Scalar thresholdedRelu(Scalar x, const Call &call) {
  return select(x > call.real("alpha", 1), x, 0.0F);
}

static Scalar shrink(Scalar x, const Call &call) {
  float bias = call.real("bias", 0);
  float threshold = call.real("lambd", 0.5F);
  return select(x < -threshold, x + bias,
                select(x > threshold, x - bias, 0.0F));
}

using Plain = Scalar (*)(Scalar);
using WithAttributes = Scalar (*)(Scalar, const Call &);

static Tensor mapFloats(Call &call, ArrayRef<Tensor> inputs,
                        ScalarFormula formula) {
  return call.areFloats(inputs)
             ? mapScalars(call.build, inputs, formula, inputs[0].type)
             : Tensor();
}

template <Plain Function>
static Tensor unary(Call &call) {
  return mapFloats(call, call[0], [](auto x) { return Function(x[0]); });
}

template <WithAttributes Function>
static Tensor tuned(Call &call) {
  return mapFloats(call, call[0], [&](auto x) { return Function(x[0], call); });
}

template <WithAttributes Function>
static Tensor gated(Call &call) {
  return mapFloats(call, {call[0], call[1]},
                   [&](auto x) { return Function(x[0], call) * x[1]; });
}

template <Plain Function>
static Tensor biased(Call &call) {
  if (!call[1])
    return unary<Function>(call);
  return mapFloats(call, {call[0], call[1]},
                   [](auto x) { return Function(x[0] + x[1]); });
}

static Tensor parametricRelu(Call &call) {
  return mapFloats(call, {call[0], call[1]}, [](auto x) {
    return select(x[0] < 0.0F, x[0] * x[1], x[0]);
  });
}

/// By squaring. It wraps, as a product of integers does.
static Tensor powerOfIntegers(TensorBuilder &build, Tensor base,
                              double exponent) {
  if (exponent != std::trunc(exponent) || exponent < 0 || exponent > INT32_MAX)
    return build.fail("an integer's exponent must be a natural number");
  Tensor result = build.broadcastTo(build.scalar(1, base.type), base.shape);
  for (auto bits = static_cast<int32_t>(exponent); bits != 0; bits /= 2) {
    if (bits % 2 != 0)
      result = multiply(build, result, base, base.type);
    base = multiply(build, base, base, base.type);
  }
  return result;
}

static Tensor power(Call &call) {
  std::optional<double> exponent = numberOf(call[1]);
  if (!exponent && !isFloat(call[0].type))
    return call.build.fail("an integer's exponent must be one constant");
  if (!exponent)
    return mapScalars(
        call.build, {call[0], convert(call.build, call[1], ElementType::F32)},
        [](ArrayRef<Scalar> x) {
          return x[0].build<math::PowFOp>(x[0].value, x[1].value);
        },
        call[0].type);
  double value = *exponent;
  Tensor base = call.build.withRank(call[0], call[1].rank());
  if (!isFloat(base.type))
    return powerOfIntegers(call.build, base, value);
  return mapFloats(call, base, [&](auto x) {
    if (value == 0.5)
      return select(equals(x[0], -INFINITY), INFINITY, sqrt(x[0] + 0.0F));
    return x[0].template build<math::PowFOp>(
        x[0].value, Term(static_cast<float>(value)).at(x[0]));
  });
}

ArrayRef<Op> activationOps() {
  static constexpr auto kOps = std::to_array<Op>({
      {"Acos", unary<acos>},
      {"Acosh", unary<acosh>},
      {"Asin", unary<asin>},
      {"Asinh", unary<asinh>},
      {"Atan", unary<atan>},
      {"Atanh", unary<atanh>},
      {"Ceil", unary<apply<math::CeilOp>>},
      {"Celu", tuned<celu>},
      {"Cos", unary<apply<math::CosOp>>},
      {"Cosh", unary<cosh>},
      {"Elu", tuned<elu>},
      {"Erf", unary<apply<math::ErfOp>>},
      {"Exp", unary<apply<math::ExpOp>>},
      {"Expm1", unary<expm1>},
      {"Floor", unary<floor>},
      {"GeGLU", gated<gateGelu>},
      {"Gelu", tuned<gelu>},
      {"HardSigmoid", tuned<hardSigmoid>},
      {"HardSwish", unary<hardSwish>},
      {"LeakyRelu", tuned<leakyRelu>},
      {"Log", unary<apply<math::LogOp>>},
      {"Log1p", unary<log1p>},
      {"Mish", unary<mish>},
      {"PRelu", parametricRelu},
      {"Pow", power},
      {"Reciprocal", unary<reciprocal>},
      {"Round", unary<apply<math::RoundEvenOp>>},
      {"Selu", tuned<selu>},
      {"Shrink", tuned<shrink>},
      {"Sigmoid", unary<apply<SigmoidOp>>},
      {"Sin", unary<apply<math::SinOp>>},
      {"Sinh", unary<sinh>},
      {"Softplus", unary<softplus>},
      {"Softsign", unary<softsign>},
      {"Sqrt", unary<apply<math::SqrtOp>>},
      {"SwiGLU", gated<swish>},
      {"Swish", tuned<swish>},
      {"Tan", unary<tan>},
      {"Tanh", unary<apply<math::TanhOp>>},
      {"ThresholdedRelu", tuned<thresholdedRelu>},
      {"com.microsoft.BiasGelu", biased<apply<GeluOp>>},
      {"com.microsoft.FastGelu", biased<apply<GeluTanhOp>>},
      {"com.microsoft.Gelu", unary<apply<GeluOp>>},
      {"com.microsoft.QuickGelu", tuned<quickGelu>},
  });
  return kOps;
}

} // namespace epifuse::onnx_import
