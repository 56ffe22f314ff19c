// Functions of floats. They are computed in f32, and rounded once to the type
// of their input. NaN stays NaN wherever ONNX's formula keeps it.

#include "../Trigonometry.h"
#include "Families.h"
#include "epifuse/Dialect/EpifuseOps.h"

#include <array>
#include <cmath>
#include <numbers>

using namespace mlir;
using namespace epifuse::scalar;

namespace epifuse::onnx_import {

static Scalar expm1(Scalar x) { return apply<math::ExpM1Op>(x); }
static Scalar softplus(Scalar x) { return apply<SoftplusOp>(x); }
static Scalar mish(Scalar x) { return x * apply<math::TanhOp>(softplus(x)); }
static Scalar softsign(Scalar x) { return x / (abs(x) + 1.0F); }
static Scalar reciprocal(Scalar x) { return 1.0F / x; }
static Scalar hardSwish(Scalar x) {
  return x * clamp(x * (1.0F / 6) + 0.5F, 0, 1);
}

static Scalar log1p(Scalar x) { return apply<math::Log1pOp>(x); }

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
