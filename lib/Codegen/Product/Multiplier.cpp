#include "Multiplier.h"

#include "epifuse/Codegen/Emit/Lanewise.h"
#include "epifuse/Weights/PackedLayout.h"

using namespace mlir;

namespace epifuse {

Multiplier::Multiplier(Emitter &b, const Target &target, const Vectors &vectors,
                       const Multiplication &multiplication)
    : Multiplication(multiplication), b(b), vectors(vectors), target(target) {}

Value Multiplier::convertLeft(Value values) const {
  if (lhsShift())
    return apply<arith::XOrIOp>(b, values, 0x80);
  return extendTo(b, values, leftType(), lhsUnsigned);
}

Value Multiplier::encode(ArrayRef<Value> rows, Index count) const {
  bool isNibble = rhs.isInteger(4);
  unsigned bits = rhs.getIntOrFloatBitWidth();
  Value stored;
  for (auto [part, given] : llvm::enumerate(rows)) {
    Value row = given;
    if (rhsShift())
      row = apply<arith::XOrIOp>(b, row, 0x80);
    if (Condition exists = count > static_cast<int64_t>(part);
        part > 0 && !exists.is(true))
      row = arith::SelectOp::create(b, exists.get(b), row,
                                    constantLike(b, row, 0));
    if (storedDepth() == 1)
      return row;

    if (isNibble)
      row = apply<arith::XOrIOp>(b, apply<arith::AndIOp>(b, row, 15),
                                 rhsUnsigned ? 0 : kNibbleBias);
    else
      row = castTo<arith::BitcastOp>(b, row, b.getIntegerType(bits));
    row = extendTo(b, row, storedType(), /*isUnsigned=*/true);
    size_t half = rows.size() / 2;
    size_t place = splitsNibbles() ? part % half * 2 + part / half : part;
    stored = part == 0
                 ? row
                 : arith::OrIOp::create(
                       b, stored, apply<arith::ShLIOp>(b, row, place * bits));
  }
  return stored;
}

Value Multiplier::decode(Value stored, Index part, Scaling scaling) const {
  if (!decodes())
    return stored;
  Value weight = microKernel().decode(*this, stored, part);
  if (scaling.zero)
    weight = arith::SubFOp::create(b, weight, scaling.zero);
  return scaling.scale ? arith::MulFOp::create(b, weight, scaling.scale)
                       : weight;
}

Value Multiplier::unpack(Value stored, Index part) const {
  if (!rhs.isInteger(4))
    return microKernel().takesUnsignedWeights()
               ? apply<arith::XOrIOp>(b, stored, 0x80808080)
               : stored;
  Type element = storedType();
  if (!part.is(0))
    stored =
        arith::ShRUIOp::create(b, stored,
                               vectors.splat(b.createOrFold<arith::IndexCastOp>(
                                   element, (part * 4).get(b))));
  return part.is(1) && element.isInteger(8)
             ? stored
             : apply<arith::AndIOp>(b, stored, 0x0f0f0f0f0f0f0f0f);
}

Value Multiplier::addHighBits(Value nibbles, Value words,
                              int64_t update) const {
  int64_t first = update * updateDepth();
  if (updateDepth() == 1)
    words = castTo<arith::TruncIOp>(
        b, apply<arith::ShRUIOp>(b, words, first % 4 * CHAR_BIT),
        b.getI8Type());
  int64_t place = first / 4 * blocks.highBits;
  words = place <= 4 ? apply<arith::ShLIOp>(b, words, 4 - place)
                     : apply<arith::ShRUIOp>(b, words, place - 4);
  int64_t mask = ((int64_t{1} << blocks.highBits) - 1) * 0x10101010;
  return arith::OrIOp::create(b, nibbles, apply<arith::AndIOp>(b, words, mask));
}

Value Multiplier::widenZeros(Value loaded) const {
  return extendTo(b, loaded, b.getI32Type(), rhsUnsigned);
}

Scaling Multiplier::loadScaling(Value scales, Value zeros, Index group,
                                Index column, Value mask) const {
  auto load = [&](Value view) {
    return vectors.load(view, {group, column}, mask);
  };
  Scaling scaling{vectors.splat(extendTo(b, load(scales), sumType())), {}};
  if (zeros)
    scaling.zero = vectors.splat(
        castTo<arith::SIToFPOp>(b, widenZeros(load(zeros)), sumType()));
  return scaling;
}

Value Multiplier::leftOperand(Value loaded) const {
  return microKernel().leftOperand(*this, loaded);
}

Value Multiplier::ones() const {
  if (updateDepth() == 1)
    return arith::ConstantIntOp::create(b, 1, 16);
  APInt one(leftType().getIntOrFloatBitWidth(), 1);
  Type word = leftUpdateType();
  return arith::ConstantIntOp::create(
      b, word, APInt::getSplat(word.getIntOrFloatBitWidth(), one));
}

Value Multiplier::accumulate(Value left, Value working, Value sum,
                             Value mask) const {
  return microKernel().accumulate(*this, left, working, sum, mask);
}

} // namespace epifuse
