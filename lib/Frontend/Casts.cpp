#include "Casts.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;
using Predicate = arith::CmpFPredicate;

namespace epifuse {

Type mlirTypeOf(ElementType type, Builder &builder) {
  switch (type) {
  case ElementType::F32:
    return builder.getF32Type();
  case ElementType::F16:
    return builder.getF16Type();
  case ElementType::BF16:
    return builder.getBF16Type();
  case ElementType::I64:
    return builder.getI64Type();
  case ElementType::I32:
    return builder.getI32Type();
  case ElementType::I8:
  case ElementType::U8:
    return builder.getI8Type();
  case ElementType::I4:
  case ElementType::U4:
    return builder.getI4Type();
  }
  llvm_unreachable("unknown element type");
}

static Value real(ImplicitLocOpBuilder &b, int64_t value) {
  return arith::ConstantOp::create(
      b, b.getF32FloatAttr(static_cast<float>(value)));
}

static Value integer(ImplicitLocOpBuilder &b, int64_t value, Type type) {
  return arith::ConstantIntOp::create(b, type, value);
}

/// `x` if it passes the test against `bound`, and otherwise `bound`.
static Value limit(ImplicitLocOpBuilder &b, Value x, Predicate test,
                   Value bound) {
  return arith::SelectOp::create(b, arith::CmpFOp::create(b, test, x, bound), x,
                                 bound);
}

static Value saturateToByte(ImplicitLocOpBuilder &b, Value x, ElementType to) {
  auto [least, greatest] = rangeOf(to);
  // The lower limit replaces a NaN, which is enough where that limit is 0.
  if (least != 0) {
    Value isNumber = arith::CmpFOp::create(b, Predicate::ORD, x, x);
    x = arith::SelectOp::create(b, isNumber, x, real(b, 0));
  }
  x = limit(b, x, Predicate::OGT, real(b, least));
  x = limit(b, x, Predicate::OLT, real(b, greatest));
  // Floats around 3 * 2^22 are integers, so this sum is rounded, and its lowest
  // bits are the result in two's complement.
  Value shifted = arith::AddFOp::create(b, x, real(b, 3 << 22));
  Value bits = arith::BitcastOp::create(b, b.getI32Type(), shifted);
  return arith::TruncIOp::create(b, b.getI8Type(), bits);
}

/// The greatest i32 or i64 is no float, so it is put in after the conversion.
static Value saturateToWord(ImplicitLocOpBuilder &b, Value x, ElementType to) {
  auto [least, greatest] = rangeOf(to);
  Type type = mlirTypeOf(to, b);
  Value beyond = arith::ConstantOp::create(
      b, b.getF32FloatAttr(-static_cast<float>(least)));
  Value raised =
      limit(b, math::RoundEvenOp::create(b, x), Predicate::OGT, real(b, least));
  Value fits = arith::CmpFOp::create(b, Predicate::OLT, x, beyond);
  Value inRange = arith::SelectOp::create(b, fits, raised, real(b, 0));
  Value converted = arith::FPToSIOp::create(b, type, inRange);
  Value isAbove = arith::CmpFOp::create(b, Predicate::OGE, x, beyond);
  return arith::SelectOp::create(b, isAbove, integer(b, greatest, type),
                                 converted);
}

static Value castFloat(ImplicitLocOpBuilder &b, Value x, ElementType to) {
  if (!x.getType().isF32())
    x = arith::ExtFOp::create(b, b.getF32Type(), x);
  if (to == ElementType::F32)
    return x;
  if (isFloat(to))
    return arith::TruncFOp::create(b, mlirTypeOf(to, b), x);
  return bytesOf(to) > 1 ? saturateToWord(b, x, to) : saturateToByte(b, x, to);
}

/// An f32 that rounds to a narrower float as the i64 `x` would. Each step folds
/// low bits into the one above them, until at most 24 remain and at least 12.
static Value roundToOdd(ImplicitLocOpBuilder &b, Value x) {
  auto number = [&](int64_t value) { return integer(b, value, x.getType()); };
  for (int dropped : {12, 24, 36, 48}) {
    int64_t low = (int64_t{1} << dropped) - 1;
    int64_t bound = int64_t{1} << (dropped + 12);
    Value carry = arith::AddIOp::create(
        b, arith::AndIOp::create(b, x, number(low)), number(low));
    Value folded = arith::AndIOp::create(b, arith::OrIOp::create(b, x, carry),
                                         number(~low));
    Value isLarge = arith::CmpIOp::create(
        b, arith::CmpIPredicate::ugt,
        arith::AddIOp::create(b, x, number(bound)), number(2 * bound));
    x = arith::SelectOp::create(b, isLarge, folded, x);
  }
  return arith::SIToFPOp::create(b, b.getF32Type(), x);
}

Value castElement(ImplicitLocOpBuilder &b, Value value, ElementType from,
                  ElementType to) {
  if (from == to && !isNibble(to))
    return value;
  if (isFloat(from))
    return castFloat(b, value, to);
  if (from == ElementType::I64 && isFloat(to) && to != ElementType::F32)
    return castFloat(b, roundToOdd(b, value), to);
  ElementType word = from == ElementType::I64 || to == ElementType::I64
                         ? ElementType::I64
                         : ElementType::I32;
  Type type = mlirTypeOf(word, b);
  if (isUnsignedInteger(from))
    value = arith::ExtUIOp::create(b, type, value);
  else if (from != word)
    value = arith::ExtSIOp::create(b, type, value);
  if (isFloat(to))
    return arith::SIToFPOp::create(b, mlirTypeOf(to, b), value);
  if (to == word)
    return value;
  auto [least, greatest] = rangeOf(to);
  value = arith::MaxSIOp::create(b, value, integer(b, least, type));
  value = arith::MinSIOp::create(b, value, integer(b, greatest, type));
  return arith::TruncIOp::create(
      b, to == ElementType::I32 ? b.getI32Type() : b.getI8Type(), value);
}

} // namespace epifuse
