#include "Layers.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"

#include <cmath>

using namespace mlir;

namespace epifuse::layers {

template <typename Op>
static Value build(ImplicitLocOpBuilder &b, ValueRange elements) {
  return Op::create(b, TypeRange(elements.back().getType()), elements);
}

template <typename Op>
static Value apply(ArrayBuilder &arrays, ValueRange operands) {
  return arrays.map(operands, build<Op>);
}

static Value number(ArrayBuilder &arrays, double value) {
  return arrays.scalar(value, ElementType::F32);
}

static int64_t lastAxisOf(ArrayBuilder &arrays, Value x) {
  return std::ssize(arrays.sizesOf(x)) - 1;
}

static Value asIndex(ArrayBuilder &arrays, OpFoldResult size) {
  ImplicitLocOpBuilder &b = arrays.builder();
  return getValueOrCreateConstantIndexOp(b, b.getLoc(), size);
}

/// The number of elements along `axes`, as a float.
static Value countOf(ArrayBuilder &arrays, Value x, ArrayRef<int64_t> axes) {
  ImplicitLocOpBuilder &b = arrays.builder();
  ArrayBuilder::Sizes sizes = arrays.sizesOf(x);
  Value count = arith::ConstantIndexOp::create(b, 1);
  for (int64_t axis : axes)
    count = b.createOrFold<arith::MulIOp>(count, asIndex(arrays, sizes[axis]));
  if (std::optional<int64_t> known = getConstantIntValue(count))
    return number(arrays, static_cast<float>(*known));
  return arrays.map(count, [](ImplicitLocOpBuilder &b, ValueRange elements) {
    return arith::SIToFPOp::create(
        b, b.getF32Type(),
        arith::IndexCastOp::create(b, b.getI64Type(), elements[0]));
  });
}

static Value reduce(ArrayBuilder &arrays, Value x, ArrayRef<int64_t> axes,
                    arith::AtomicRMWKind ofFloats,
                    arith::AtomicRMWKind ofIntegers) {
  ImplicitLocOpBuilder &b = arrays.builder();
  Type type = getElementTypeOrSelf(x);
  arith::AtomicRMWKind kind = type.isInteger() ? ofIntegers : ofFloats;
  return arrays.reduce(x, axes,
                       arith::getIdentityValue(kind, type, b, b.getLoc()),
                       [&](ImplicitLocOpBuilder &b, ValueRange elements) {
                         return arith::getReductionOp(kind, b, b.getLoc(),
                                                      elements[1], elements[0]);
                       });
}

using Kind = arith::AtomicRMWKind;

Value sum(ArrayBuilder &arrays, Value x, ArrayRef<int64_t> axes) {
  return reduce(arrays, x, axes, Kind::addf, Kind::addi);
}

Value max(ArrayBuilder &arrays, Value x, ArrayRef<int64_t> axes) {
  return reduce(arrays, x, axes, Kind::maximumf, Kind::maxs);
}

Value min(ArrayBuilder &arrays, Value x, ArrayRef<int64_t> axes) {
  return reduce(arrays, x, axes, Kind::minimumf, Kind::mins);
}

Value mean(ArrayBuilder &arrays, Value x, ArrayRef<int64_t> axes) {
  return apply<arith::DivFOp>(arrays,
                              {sum(arrays, x, axes), countOf(arrays, x, axes)});
}

/// The positions along `axis` of `x`, in a shape that broadcasts against it.
static Value positionsOf(ArrayBuilder &arrays, Value x, int64_t axis,
                         Type type) {
  ArrayBuilder::Sizes all = arrays.sizesOf(x);
  ArrayBuilder::Sizes sizes(all.size() - axis,
                            arrays.builder().getIndexAttr(1));
  sizes.front() = all[axis];
  return arrays.generate(sizes, [&](ImplicitLocOpBuilder &b, ValueRange at) {
    return b.createOrFold<arith::IndexCastOp>(type, at[0]);
  });
}

Value findExtremum(ArrayBuilder &arrays, Value x, int64_t axis, Extremum which,
                   bool takesLast) {
  Type wide = arrays.builder().getI64Type();
  Value extremum = (which == Extremum::Greatest ? max : min)(arrays, x, axis);
  Value nowhere = arith::ConstantIntOp::create(arrays.builder(), wide,
                                               takesLast ? -1 : INT64_MAX);
  Value candidates = arrays.map(
      {x, arrays.restoreAxes(extremum, axis),
       positionsOf(arrays, x, axis, wide)},
      [&](ImplicitLocOpBuilder &b, ValueRange e) {
        Value matches;
        if (e[0].getType().isInteger())
          matches =
              arith::CmpIOp::create(b, arith::CmpIPredicate::eq, e[0], e[1]);
        else // Where a row has a NaN, nothing else equals its extremum.
          matches = arith::OrIOp::create(
              b,
              arith::CmpFOp::create(b, arith::CmpFPredicate::OEQ, e[0], e[1]),
              arith::CmpFOp::create(b, arith::CmpFPredicate::UNO, e[0], e[0]));
        return arith::SelectOp::create(b, matches, e[2], nowhere);
      });
  return (takesLast ? max : min)(arrays, candidates, axis);
}

/// A NaN reaches the results through the sum, so the maximum need not keep it.
static Value lessMaximum(ArrayBuilder &arrays, Value x, int64_t axis) {
  Value greatest = arrays.reduce(x, axis, number(arrays, -INFINITY),
                                 build<arith::MaxNumFOp>);
  return apply<arith::SubFOp>(arrays, {x, arrays.restoreAxes(greatest, axis)});
}

static Value sumOfRows(ArrayBuilder &arrays, Value x, int64_t axis) {
  return arrays.restoreAxes(sum(arrays, x, axis), axis);
}

static Value reciprocal(ArrayBuilder &arrays, Value x) {
  return apply<arith::DivFOp>(arrays, {number(arrays, 1), x});
}

Value softmax(ArrayBuilder &arrays, Value x, int64_t axis) {
  Value powers = apply<math::ExpOp>(arrays, lessMaximum(arrays, x, axis));
  return apply<arith::MulFOp>(
      arrays, {powers, reciprocal(arrays, sumOfRows(arrays, powers, axis))});
}

/// In a plain sum, the 1 of the largest element would swallow the digits of its
/// own result, which is near 0. So the ones are counted apart.
Value logSoftmax(ArrayBuilder &arrays, Value x, int64_t axis) {
  Value shifted = lessMaximum(arrays, x, axis);
  Value zero = number(arrays, 0);
  Value one = number(arrays, 1);
  auto sumOfChosen = [&](Value ofLargest, Value ofOthers) {
    auto choose = [&](ImplicitLocOpBuilder &b, ValueRange e) {
      Value isLargest =
          arith::CmpFOp::create(b, arith::CmpFPredicate::OEQ, e[0], zero);
      return arith::SelectOp::create(b, isLargest, ofLargest, e[1]);
    };
    return sumOfRows(arrays, arrays.map({shifted, ofOthers}, choose), axis);
  };
  Value ties = apply<arith::SubFOp>(arrays, {sumOfChosen(one, zero), one});
  Value rest = sumOfChosen(zero, apply<math::ExpOp>(arrays, shifted));
  Value logarithm =
      apply<math::Log1pOp>(arrays, apply<arith::AddFOp>(arrays, {ties, rest}));
  return apply<arith::SubFOp>(arrays, {shifted, logarithm});
}

static Value meanOfRows(ArrayBuilder &arrays, Value x) {
  int64_t axis = lastAxisOf(arrays, x);
  return arrays.restoreAxes(mean(arrays, x, axis), axis);
}

Value rmsNorm(ArrayBuilder &arrays, Value x, Value gain, Value epsilon) {
  Value squares = meanOfRows(arrays, apply<arith::MulFOp>(arrays, {x, x}));
  Value root = apply<math::SqrtOp>(
      arrays, apply<arith::AddFOp>(arrays, {squares, epsilon}));
  Value scaled = apply<arith::MulFOp>(arrays, {x, reciprocal(arrays, root)});
  return gain ? apply<arith::MulFOp>(arrays, {scaled, gain}) : scaled;
}

Value layerNorm(ArrayBuilder &arrays, Value x, Value gain, Value bias,
                Value epsilon) {
  Value centred = apply<arith::SubFOp>(arrays, {x, meanOfRows(arrays, x)});
  Value scaled = rmsNorm(arrays, centred, gain, epsilon);
  return bias ? apply<arith::AddFOp>(arrays, {scaled, bias}) : scaled;
}

Value repeatHeads(ArrayBuilder &arrays, Value x, int64_t times) {
  if (times == 1)
    return x;
  ImplicitLocOpBuilder &b = arrays.builder();
  ArrayBuilder::Sizes sizes = arrays.sizesOf(x);
  int64_t heads = std::ssize(sizes) - 3;
  ArrayBuilder::Sizes repeated = sizes;
  repeated.insert(repeated.begin() + heads + 1, b.getIndexAttr(times));
  sizes[heads] = getAsOpFoldResult(b.createOrFold<arith::MulIOp>(
      asIndex(arrays, sizes[heads]), arith::ConstantIndexOp::create(b, times)));
  return arrays.reshape(
      arrays.broadcastTo(arrays.restoreAxes(x, heads + 1), repeated), sizes);
}

/// -infinity in place of the `scores` whose key is beyond the query's position
/// plus `offset`.
static Value hideLaterKeys(ArrayBuilder &arrays, Value scores,
                           OpFoldResult offset) {
  // No array of scores has rows too long for an i32, whose vectors are cheaper.
  Type narrow = arrays.builder().getI32Type();
  int64_t keys = lastAxisOf(arrays, scores);
  Value hidden = number(arrays, -INFINITY);
  return arrays.map(
      {scores, positionsOf(arrays, scores, keys - 1, narrow),
       positionsOf(arrays, scores, keys, narrow), asIndex(arrays, offset)},
      [&](ImplicitLocOpBuilder &b, ValueRange e) {
        Value last = arith::AddIOp::create(
            b, e[1], arith::IndexCastOp::create(b, narrow, e[3]));
        return arith::SelectOp::create(
            b, arith::CmpIOp::create(b, arith::CmpIPredicate::sle, e[2], last),
            e[0], hidden);
      });
}

/// Gives `x` the heads of `queries`, unless broadcasting does so.
static Value matchHeads(ArrayBuilder &arrays, Value x, Value queries) {
  auto headsOf = [&](Value array) {
    ArrayBuilder::Sizes sizes = arrays.sizesOf(array);
    return sizes.size() < 3 ? 1
                            : getConstantIntValue(sizes.end()[-3]).value_or(1);
  };
  int64_t own = headsOf(x);
  return own > 1 && headsOf(queries) > own
             ? repeatHeads(arrays, x, headsOf(queries) / own)
             : x;
}

Value attend(ArrayBuilder &arrays, const Attention &attention) {
  Value queries = attention.queries;
  Value scale = attention.scale;
  if (!scale) {
    Value depth = countOf(arrays, queries, lastAxisOf(arrays, queries));
    if (FloatAttr known; matchPattern(depth, m_Constant(&known)))
      scale = number(arrays, 1 / std::sqrt(known.getValue().convertToFloat()));
    else
      scale = reciprocal(arrays, apply<math::SqrtOp>(arrays, depth));
  }
  Value scores = arrays.matmul(
      queries, arrays.transpose(matchHeads(arrays, attention.keys, queries)));
  scores = apply<arith::MulFOp>(arrays, {scores, scale});
  if (attention.mask)
    scores = apply<arith::AddFOp>(arrays, {scores, attention.mask});
  if (attention.isCausal) {
    ArrayBuilder::Sizes sizes = arrays.sizesOf(scores);
    Value past = arrays.builder().createOrFold<arith::SubIOp>(
        asIndex(arrays, sizes.back()), asIndex(arrays, sizes.end()[-2]));
    scores = hideLaterKeys(arrays, scores, past);
  }
  return arrays.matmul(softmax(arrays, scores, lastAxisOf(arrays, scores)),
                       matchHeads(arrays, attention.values, queries));
}

} // namespace epifuse::layers
