// Elementwise ops that take integers as well as floats. Integers wrap in their
// own type, and a float is rounded to its type after each op.

#include "../Casts.h"
#include "../Functions.h"
#include "Families.h"
#include "Formulas.h"

#include "mlir/Dialect/Math/IR/Math.h"

#include <array>
#include <cfloat>
#include <cmath>
#include <functional>

using namespace mlir;
using arith::CmpFPredicate;
using arith::CmpIPredicate;

namespace epifuse::onnx_import {

static Value number(ImplicitLocOpBuilder &b, Value like, int value) {
  if (like.getType().isInteger())
    return arith::ConstantIntOp::create(b, like.getType(), value);
  return arith::ConstantOp::create(b, b.getFloatAttr(like.getType(), value));
}

/// The function that expressions have under this name.
static Value callFunction(ImplicitLocOpBuilder &b, StringRef name,
                          ValueRange x) {
  return findFunction(name)->build(b, x);
}

Tensor applyFunction(TensorBuilder &build, StringRef name,
                     ArrayRef<Tensor> inputs) {
  return build.map(inputs, inputs.back().type, findFunction(name)->build);
}

static Tensor asFormula(TensorBuilder &build, StringRef function,
                        const Tensor &x, const Tensor &y) {
  return mapSizes(build, {x, y}, x.type, [&](ArrayRef<Extent> sizes) {
    bool roundsDown = function == "/" && !build.mayBeNegative(sizes[0]) &&
                      sizes[1].isStatic() && sizes[1].value() > 0;
    return roundsDown ? floorDivide(sizes[0], sizes[1].value())
                      : combineSizes(function, sizes[0], sizes[1]);
  });
}

template <typename Operation>
static Tensor arithmetic(TensorBuilder &build, StringRef symbol,
                         const Tensor &x, const Tensor &y, ElementType type) {
  auto fold = [](ArrayRef<double> x) -> double {
    return Operation()(static_cast<float>(x[0]), static_cast<float>(x[1]));
  };
  Tensor result = asFormula(build, symbol, x, y);
  if (!result)
    result = build.map(
        {x, y}, type,
        [&](auto &b, ValueRange x) { return callFunction(b, symbol, x); },
        isFloat(type) ? TensorBuilder::Fold(fold) : nullptr);
  return keepProgression(result, symbol, x, y);
}

/// Lets a product of queries and keys take `factor` out of `result` again.
static Tensor withScaling(Tensor result, Tensor unscaled, float factor) {
  if (result.data || !isFloat(result.type) || result.shape != unscaled.shape ||
      !std::isnormal(factor))
    return result;
  unscaled.scaling = nullptr;
  result.scaling = std::make_shared<Scaling>(std::move(unscaled), factor);
  return result;
}

Tensor add(TensorBuilder &build, const Tensor &x, const Tensor &y,
           ElementType type) {
  return arithmetic<std::plus<>>(build, "+", x, y, type);
}

Tensor subtract(TensorBuilder &build, const Tensor &x, const Tensor &y,
                ElementType type) {
  return arithmetic<std::minus<>>(build, "-", x, y, type);
}

Tensor multiply(TensorBuilder &build, const Tensor &x, const Tensor &y,
                ElementType type) {
  Tensor result = arithmetic<std::multiplies<>>(build, "*", x, y, type);
  std::optional<double> factor = numberOf(numberOf(y) ? y : x);
  return factor ? withScaling(result, numberOf(y) ? x : y,
                              static_cast<float>(*factor))
                : result;
}

/// Rounds toward zero. The divisors on which a CPU traps are multiplied by
/// instead, so that x / 0 is 0.
static Value divideIntegers(ImplicitLocOpBuilder &b, ValueRange x) {
  Value one = number(b, x[1], 1);
  Value traps = arith::CmpIOp::create(b, CmpIPredicate::ule,
                                      arith::AddIOp::create(b, x[1], one), one);
  Value quotient = arith::DivSIOp::create(
      b, x[0], arith::SelectOp::create(b, traps, one, x[1]));
  return arith::SelectOp::create(b, traps, arith::MulIOp::create(b, x[0], x[1]),
                                 quotient);
}

Tensor divide(TensorBuilder &build, const Tensor &x, const Tensor &y,
              ElementType type) {
  if (!isFloat(type)) {
    Tensor formula = asFormula(build, "/", x, y);
    return formula ? formula : build.map({x, y}, type, divideIntegers);
  }
  Tensor result = arithmetic<std::divides<>>(build, "/", x, y, type);
  std::optional<double> divisor = numberOf(y);
  return divisor ? withScaling(result, x, static_cast<float>(1 / *divisor))
                 : result;
}

Tensor remainderOf(TensorBuilder &build, const Tensor &x, const Tensor &y,
                   bool followsDividend) {
  if (Tensor formula = asFormula(build, "%", x, y))
    return formula;
  return build.map({x, y}, x.type, [&](auto &b, ValueRange x) -> Value {
    Value rest = arith::SubIOp::create(
        b, x[0], arith::MulIOp::create(b, divideIntegers(b, x), x[1]));
    if (followsDividend)
      return rest;
    Value zero = number(b, rest, 0);
    Value differs = arith::CmpIOp::create(
        b, CmpIPredicate::slt, arith::XOrIOp::create(b, rest, x[1]), zero);
    Value remains = arith::CmpIOp::create(b, CmpIPredicate::ne, rest, zero);
    Value shifted = arith::AddIOp::create(b, rest, x[1]);
    return arith::SelectOp::create(
        b, arith::AndIOp::create(b, differs, remains), shifted, rest);
  });
}

static Tensor modulo(Call &call) {
  if (!call.haveOneType({call[0], call[1]}) || isFloat(call[0].type))
    return call.build.fail("it is supported only for integers");
  return remainderOf(call.build, call[0], call[1],
                     /*followsDividend=*/call.integer("fmod", 0) != 0);
}

Tensor convert(TensorBuilder &build, const Tensor &x, ElementType type) {
  if (x && x.type == type && !x.isBool)
    return x;
  bool holdsSizes = !isFloat(type) && bytesOf(type) >= 4;
  if (x.sizes && holdsSizes)
    return build.integers(*x.sizes, x.shape, type);
  auto body = [&](ImplicitLocOpBuilder &b, ValueRange element) -> Value {
    if (isFloat(x.type) == isFloat(type))
      return element[0];
    if (isFloat(type))
      return castElement(b, element[0], widened(x.type), type);
    Value whole = math::CopySignOp::create(
        b, math::FloorOp::create(b, math::AbsFOp::create(b, element[0])),
        element[0]);
    return castElement(b, whole, ElementType::F32, widened(type));
  };
  // A product widens a matrix of constants as it reads it.
  bool staysNarrow = x.rank() >= 2 && type == ElementType::F32;
  auto fold = [](ArrayRef<double> element) { return element[0]; };
  bool folds = isFloat(type) && !staysNarrow && x.type != ElementType::I64;
  Tensor result =
      build.map(x, type, body, folds ? TensorBuilder::Fold(fold) : nullptr);
  if (x.sizes && isFloat(type))
    return withOrigin(result, {Origin::Convert, {x}});
  return x.progression ? withProgression(result, *x.progression) : result;
}

Tensor castTo(TensorBuilder &build, const Tensor &x, int64_t dataType) {
  auto to = static_cast<int32_t>(dataType);
  if (to == onnx::TensorProto::BOOL)
    return toBool(build, x);
  std::optional<ElementType> type = elementTypeOfOnnx(to);
  if (!type || type == ElementType::I4)
    return build.fail("it casts to " + nameOfOnnxType(to) +
                      ", but the types are float, float16, bfloat16, "
                      "int64, int32, int8, uint8 and bool");
  return convert(build, x, *type);
}

static Tensor castOp(Call &call) {
  return castTo(call.build, call[0], call.integer("to", 0));
}

static Tensor castLike(Call &call) {
  if (!call.haveOneType(call[1]))
    return {};
  return call[1].isBool ? toBool(call.build, call[0])
                        : convert(call.build, call[0], call[1].type);
}

using Binary = Tensor (*)(TensorBuilder &, const Tensor &, const Tensor &,
                          ElementType);

template <Binary Function>
static Tensor binary(Call &call) {
  if (!call.haveOneType({call[0], call[1]}))
    return {};
  return Function(call.build, call[0], call[1], call[0].type);
}

static Tensor mapAlike(Call &call, ArrayRef<Tensor> inputs,
                       TensorBuilder::Body body) {
  return call.haveOneType(inputs) ? call.build.map(inputs, inputs[0].type, body)
                                  : Tensor();
}

/// Applies a function of two elements to all inputs, from the left.
static Tensor accumulate(Call &call, StringRef function,
                         bool averages = false) {
  return mapAlike(call, call.inputs, [&](auto &b, ValueRange x) {
    Value result = x[0];
    for (Value next : x.drop_front())
      result = callFunction(b, function, {result, next});
    if (averages)
      result = callFunction(b, "/", {result, number(b, result, x.size())});
    return result;
  });
}

static Tensor extremum(Call &call, StringRef function) {
  Tensor formula = mapSizes(
      call.build, call.inputs, call[0].type, [&](ArrayRef<Extent> sizes) {
        std::optional<Extent> result = sizes.front();
        for (const Extent &size : sizes.drop_front())
          result = result ? combineSizes(function, *result, size) : result;
        return result;
      });
  return formula ? formula : accumulate(call, function);
}

static Tensor mean(Call &call) {
  return call.areFloats(call.inputs) ? accumulate(call, "+", /*averages=*/true)
                                     : Tensor();
}

/// Unlike the relu of expressions, this keeps a NaN.
static Tensor relu(Call &call) {
  return mapAlike(call, call[0], [](auto &b, ValueRange x) -> Value {
    Value zero = number(b, x[0], 0);
    if (x[0].getType().isInteger())
      return arith::MaxSIOp::create(b, x[0], zero);
    return arith::SelectOp::create(
        b, arith::CmpFOp::create(b, CmpFPredicate::UGT, x[0], zero), x[0],
        zero);
  });
}

static Tensor absolute(Call &call) {
  Tensor formula =
      mapSizes(call.build, call[0], call[0].type, [](ArrayRef<Extent> sizes) {
        return combineSizes("maximum", sizes[0], sizes[0] * -1);
      });
  return formula ? formula
                 : mapAlike(call, call[0], findFunction("abs")->build);
}

static Tensor negate(Call &call) {
  Tensor formula = mapSizes(call.build, call[0], call[0].type,
                            [](auto sizes) { return sizes[0] * -1; });
  return formula ? formula : mapAlike(call, call[0], negation().build);
}

static Tensor sign(Call &call) {
  return mapAlike(call, call[0], [](auto &b, ValueRange x) {
    auto pick = [&](StringRef test, int value, Value otherwise) -> Value {
      Value holds =
          findFunction(test)->comparison->build(b, x[0], number(b, x[0], 0));
      return arith::SelectOp::create(b, holds, number(b, x[0], value),
                                     otherwise);
    };
    return pick(">", 1, pick("<", -1, x[0]));
  });
}

static float greatestFinite(ElementType type) {
  return type == ElementType::F16    ? 65504
         : type == ElementType::BF16 ? 0x1.fep127F
                                     : FLT_MAX;
}

/// The limits were attributes before opset 11.
static Tensor clip(Call &call) {
  TensorBuilder &build = call.build;
  Tensor x = call[0];
  if (!call.haveOneType({x, call[1], call[2]}))
    return {};
  auto limit = [&](size_t index, StringRef name, float sign, int64_t integer) {
    if (call[index])
      return build.reshape(call[index], {});
    return isFloat(x.type)
               ? build.scalar(call.real(name, sign * greatestFinite(x.type)),
                              x.type)
               : build.integers({integer}, {}, x.type);
  };
  auto [least, greatest] = rangeOf(x.type);
  return applyFunction(
      build, "clip",
      {x, limit(1, "min", -1, least), limit(2, "max", 1, greatest)});
}

ArrayRef<Op> arithmeticOps() {
  static constexpr auto kOps = std::to_array<Op>({
      {"Abs", absolute},
      {"Add", binary<add>},
      {"Cast", castOp},
      {"CastLike", castLike},
      {"Clip", clip},
      {"Div", binary<divide>},
      {"Max", [](Call &call) { return extremum(call, "maximum"); }},
      {"Mean", mean},
      {"Min", [](Call &call) { return extremum(call, "minimum"); }},
      {"Mod", modulo},
      {"Mul", binary<multiply>},
      {"Neg", negate},
      {"Relu", relu},
      {"Sign", sign},
      {"Sub", binary<subtract>},
      {"Sum", [](Call &call) { return accumulate(call, "+"); }},
  });
  return kOps;
}

} // namespace epifuse::onnx_import
