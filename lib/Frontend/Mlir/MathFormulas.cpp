// The ops of the math dialect that later passes lack, as formulas in others.

#include "../ArrayBuilder.h"
#include "../Trigonometry.h"
#include "Rewrites.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

#include <bit>
#include <numbers>

using namespace mlir;

namespace epifuse::scalar {

static Scalar exp2(Scalar x) {
  return x.build<math::PowFOp>(Term(2.0F).at(x), x.value);
}

/// The exponent is taken out first, so that a power of 2 gives a whole number.
static Scalar log2(Scalar x) {
  constexpr int32_t kFractionBits = 23;
  constexpr auto kRootOfHalf =
      std::bit_cast<int32_t>(std::numbers::sqrt2_v<float> / 2);
  Scalar isTiny = x < 0x1p-126F;
  Scalar bits = bitsOf(select(isTiny, x * 0x1p24F, x));
  Scalar exponent = integerOp<arith::ShRSIOp>(
      integerOp<arith::SubIOp>(bits, kRootOfHalf), kFractionBits);
  Scalar fraction = fromBits(bits.build<arith::SubIOp>(
      bits.value, integerOp<arith::ShLIOp>(exponent, kFractionBits).value));
  Scalar whole = toFloat(exponent);
  whole = select(isTiny, whole - 24.0F, whole);
  Scalar isPositive = x > 0.0F;
  Scalar isUsual = select(isPositive, x, INFINITY) < INFINITY;
  return fma(apply<math::LogOp>(select(isUsual, fraction, x)),
             std::numbers::log2e_v<float>, whole);
}

static Scalar log10(Scalar x) {
  return apply<math::LogOp>(x) * std::numbers::log10e_v<float>;
}

static Scalar trunc(Scalar x) {
  return copysign(apply<math::FloorOp>(abs(x)), x);
}

/// A tie goes away from zero.
static Scalar round(Scalar x) {
  Scalar size = abs(x);
  Scalar below = apply<math::FloorOp>(size);
  Scalar isNearer = size - below < 0.5F;
  return copysign(select(isNearer, below, below + 1.0F), x);
}

using Formula = Scalar (*)(Scalar);

static Formula findFormula(Operation *op) {
  return llvm::TypeSwitch<Operation *, Formula>(op)
      .Case([](math::AcosOp) { return acos; })
      .Case([](math::AcoshOp) { return acosh; })
      .Case([](math::AsinOp) { return asin; })
      .Case([](math::AsinhOp) { return asinh; })
      .Case([](math::AtanOp) { return atan; })
      .Case([](math::AtanhOp) { return atanh; })
      .Case([](math::CoshOp) { return cosh; })
      .Case([](math::Exp2Op) { return exp2; })
      .Case([](math::Log10Op) { return log10; })
      .Case([](math::Log2Op) { return log2; })
      .Case([](math::RoundOp) { return round; })
      .Case([](math::SinhOp) { return sinh; })
      .Case([](math::TanOp) { return tan; })
      .Case([](math::TruncOp) { return trunc; })
      .Default([](Operation *) { return nullptr; });
}

} // namespace epifuse::scalar

namespace epifuse {

static void spellOut(Operation *op) {
  scalar::Formula formula = scalar::findFormula(op);
  if (!formula && !isa<math::AbsIOp>(op))
    return;
  Value operand = op->getOperand(0);
  Type type = getElementTypeOrSelf(operand);
  bool isArray = isa<RankedTensorType>(operand.getType());
  if ((!isArray && operand.getType() != type) ||
      (formula && !isa<Float32Type, Float16Type, BFloat16Type>(type)))
    return;
  auto compute = [&](ImplicitLocOpBuilder &b, ValueRange x) -> Value {
    if (!formula) {
      Value zero = arith::ConstantOp::create(b, b.getZeroAttr(type));
      return arith::MaxSIOp::create(b, x[0],
                                    arith::SubIOp::create(b, zero, x[0]));
    }
    Value wide = convertScalarToDtype(b, b.getLoc(), x[0], b.getF32Type(),
                                      /*isUnsignedCast=*/false);
    return convertScalarToDtype(b, b.getLoc(), formula({&b, wide}).value, type,
                                /*isUnsignedCast=*/false);
  };
  ImplicitLocOpBuilder b(op->getLoc(), op);
  op->getResult(0).replaceAllUsesWith(
      isArray ? ArrayBuilder(b).map(operand, compute) : compute(b, operand));
  op->erase();
}

void spellOutMath(func::FuncOp function) { function.walk(spellOut); }

} // namespace epifuse
