// A group takes two passes: one finds its largest magnitude, and one rounds.
// Each is a chain of slow instructions, so a core that runs them in order gets
// several groups at once, stage by stage.

#include "Vectorize.h"

#include "epifuse/Codegen/Emit/Lanewise.h"
#include "epifuse/Codegen/Emit/Registers.h"
#include "epifuse/Codegen/Emit/Threads.h"
#include "epifuse/Codegen/Emit/Vectors.h"
#include "epifuse/Codegen/Emit/Views.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;

namespace epifuse {

static constexpr int64_t kLargest = 127;
/// The most values that are reduced at once. Their sum fits an i16.
static constexpr int64_t kPiece = 32;

/// The registers of a vector that holds a piece, or else a short group.
static int64_t chooseLmul(const Target &target, int64_t groupDepth) {
  const InstructionSet &machine = target.instructions;
  int64_t lanes =
      groupDepth > 0 && groupDepth <= kPiece / 2 ? kPiece / 2 : kPiece;
  if (!machine.scalable)
    return machine.lanes == 1 ? 1 : lanes / machine.lanes;
  return std::clamp<int64_t>(lanes * 32 / target.tuning.vectorBits, 1,
                             machine.maxLmul);
}

namespace {
class RowQuantizer {
public:
  /// The three arrays are one row each.
  RowQuantizer(Emitter &b, const Target &target, ArrayRef<Value> arrays,
               int64_t statedDepth)
      : b(b), target(target),
        vectors(b, target, chooseLmul(target, statedDepth)), source(arrays[0]),
        values(arrays[1]), summaries(arrays[2]), statedDepth(statedDepth),
        depth(sizeOf(b, source, 0)),
        groupDepth(statedDepth
                       ? statedDepth
                       : max(depth / max(sizeOf(b, summaries, 0) / 2, 1), 1)) {}

  void emit() {
    // Whole groups of the expected length, where the vectors are long enough
    // for their pieces, have no length that is not a constant.
    int64_t expected = statedDepth ? statedDepth : kPiece;
    Index piece = vectors.machine().scalable ? Index(std::min(expected, kPiece))
                                             : pieceLanes;
    int64_t together = target.tuning.pipelineLmul && vectors.machine().scalable
                           ? std::min<int64_t>(4, 16 / vectors.lmul())
                           : 1;
    Index done = select(equal(groupDepth, expected) && vectors.lanes() >= piece,
                        roundDown(depth / expected, together), 0);
    emitFor(b, 0, done, together, [&](Index group) {
      llvm::SaveAndRestore lanes(pieceLanes, piece);
      llvm::SaveAndRestore length(groupDepth, Index(expected));
      quantize(group, together, expected);
    });
    emitFor(b, done, ceilDiv(depth, groupDepth), 1, [&](Index group) {
      quantize(group, 1, min(groupDepth, depth - group * groupDepth));
    });
  }

private:
  struct Piece {
    Index start;
    Value mask;
  };
  using PieceBody = function_ref<Values(const Piece &, ValueRange)>;

  bool hasLengths() const {
    return vectors.machine().masking == Masking::Length;
  }

  Values forEachPiece(Index length, ValueRange initial, PieceBody body) {
    auto run = [&](Index start, Index count, ValueRange carried) {
      return body({start, vectors.mask(count)}, carried);
    };
    Index lanes = pieceLanes;
    if (vectors.machine().scalable) {
      bool divides =
          length.constant() && lanes.constant() && (length % lanes).is(0);
      return emitFor(
          b, 0, length, lanes, initial, [&](Index start, ValueRange carried) {
            return run(start, divides ? lanes : min(length - start, lanes),
                       carried);
          });
    }
    Index whole = roundDown(length, lanes);
    Values carried =
        emitFor(b, 0, whole, lanes, initial, [&](Index start, ValueRange so) {
          return run(start, lanes, so);
        });
    return emitChoice(
        b, whole < length, [&] { return run(whole, length - whole, carried); },
        [&] { return carried; });
  }

  /// Applies `stage` to the piece of each group, while that of the next loads.
  Values mapEach(ArrayRef<Index> firsts, const Piece &piece,
                 function_ref<Value(size_t, Value)> stage) {
    Values each = llvm::map_to_vector(firsts, [&](Index first) {
      return advance(b, source, (first + piece.start) * strideOf(b, source, 0));
    });
    auto load = [&](Value &view) {
      view = hasLengths()
                 ? vectors.splat(vectors.load(view, Index(0), piece.mask))
                 : vectors.loadOrZero(view, Index(0), piece.mask);
    };
    load(each[0]);
    for (size_t i = 0; i < each.size(); ++i) {
      if (i + 1 < each.size())
        load(each[i + 1]);
      each[i] = stage(i, extendTo(b, each[i], b.getF32Type()));
    }
    return each;
  }

  /// An instruction of RVV, whose lanes beyond the piece are unspecified.
  Value callWithLength(StringRef intrinsic, Type result, ValueRange operands,
                       const Piece &piece) {
    Values all = {ub::PoisonOp::create(b, result)};
    llvm::append_range(all, operands);
    all.push_back(vectorControls(b, vectors, piece.mask)[1]);
    return callIntrinsic(b, intrinsic, result, all);
  }

  /// Reduces each vector to an `element`. With lengths, all reductions start
  /// before the first is waited for. Without, the other lanes hold zeros.
  Values reduce(Values all, Type element, vector::CombiningKind kind,
                StringRef intrinsic, const Piece &piece) {
    if (!hasLengths()) {
      for (Value &value : all)
        value =
            vector::ReductionOp::create(b, kind, extendTo(b, value, element));
      return all;
    }
    auto oneRegister = VectorType::get(vectors.machine().lanes * 32 /
                                           element.getIntOrFloatBitWidth(),
                                       element, /*scalableDims=*/true);
    Value zero = arith::ConstantOp::create(b, b.getZeroAttr(oneRegister));
    for (Value &value : all)
      value = callWithLength(intrinsic, oneRegister, {value, zero}, piece);
    for (Value &value : all)
      value = vector::ExtractOp::create(b, value, 0);
    return all;
  }

  /// To nearest even, for values from -127 to 127.
  Value roundToShorts(Value value, const Piece &piece) {
    if (hasLengths())
      return callWithLength(
          "llvm.riscv.vfncvt.x.f.w", vectors.typeOf(b.getI16Type()),
          {value, vectorControls(b, vectors, piece.mask)[0]}, piece);
    // Floats around 3 * 2^22 are integers, so this sum is rounded, and its
    // lowest bits are the result in two's complement.
    Value bits = castTo<arith::BitcastOp>(
        b, apply<arith::AddFOp>(b, value, 3 << 22), b.getI32Type());
    return castTo<arith::TruncIOp>(b, bits, b.getI16Type());
  }

  /// The bits of magnitudes rise with them, and a NaN is above all.
  Values findMaxima(ArrayRef<Index> firsts, Index length) {
    Values zeros(firsts.size(), arith::ConstantIntOp::create(b, 0, 32));
    return forEachPiece(length, zeros, [&](const Piece &piece, ValueRange so) {
      Values next = mapEach(firsts, piece, [&](size_t, Value x) {
        return apply<arith::AndIOp>(
            b, castTo<arith::BitcastOp>(b, x, b.getI32Type()), INT32_MAX);
      });
      next = reduce(next, b.getI32Type(), vector::CombiningKind::MAXUI,
                    "llvm.riscv.vredmaxu", piece);
      for (auto [value, before] : llvm::zip_equal(next, so))
        value = arith::MaxUIOp::create(b, before, value);
      return next;
    });
  }

  /// Whether 127 / m is finite and above 0, so that no value needs a limit, and
  /// nothing on the way to m / 127 is subnormal.
  Condition isOrdinary(Value maximum) {
    constexpr int64_t kLeast = 0x10000000;
    constexpr int64_t kInfinity = 0x7f800000;
    return {
        b, arith::CmpIOp::create(b, arith::CmpIPredicate::ult,
                                 apply<arith::SubIOp>(b, maximum, kLeast),
                                 constantLike(b, maximum, kInfinity - kLeast))};
  }

  Value limit(Value scaled) {
    using Predicate = arith::CmpFPredicate;
    auto keepIf = [&](Predicate test, Value other, int64_t otherwise) {
      scaled = arith::SelectOp::create(
          b, arith::CmpFOp::create(b, test, scaled, other), scaled,
          constantLike(b, scaled, otherwise));
    };
    keepIf(Predicate::ORD, scaled, 0);
    keepIf(Predicate::OGT, constantLike(b, scaled, -kLargest), -kLargest);
    keepIf(Predicate::OLT, constantLike(b, scaled, kLargest), kLargest);
    return scaled;
  }

  /// Returns the sum of each group.
  Values round(ArrayRef<Index> firsts, Index length, ArrayRef<Value> factors,
               bool needsLimits) {
    Values zeros(firsts.size(), arith::ConstantIntOp::create(b, 0, 32));
    return forEachPiece(length, zeros, [&](const Piece &piece, ValueRange so) {
      Values targets = llvm::map_to_vector(firsts, [&](Index first) {
        return advance(b, values, first + piece.start);
      });
      Values next = mapEach(firsts, piece, [&](size_t i, Value x) {
        Value scaled = arith::MulFOp::create(b, x, vectors.splat(factors[i]));
        return needsLimits ? limit(scaled) : scaled;
      });
      for (Value &value : next)
        value = roundToShorts(value, piece);
      for (Value &value : next)
        value = castTo<arith::TruncIOp>(b, value, b.getI8Type());
      for (auto [target, value] : llvm::zip_equal(targets, next))
        vectors.store(value, target, Index(0), piece.mask);
      next = reduce(next, b.getI16Type(), vector::CombiningKind::ADD,
                    "llvm.riscv.vwredsum", piece);
      for (auto [value, before] : llvm::zip_equal(next, so))
        value = arith::AddIOp::create(b, before,
                                      extendTo(b, value, b.getI32Type()));
      return next;
    });
  }

  /// m / 127 without a division. The remainder of the estimate is exact, and
  /// the corrected quotient is the rounded one for every mantissa.
  Values divideByLargest(ArrayRef<Value> maxima) {
    Value inverse = constantLike(b, maxima[0], 1.0F / kLargest);
    Value negated = constantLike(b, maxima[0], -kLargest);
    Values quotients;
    Values rests;
    for (Value maximum : maxima)
      quotients.push_back(arith::MulFOp::create(b, maximum, inverse));
    for (auto [quotient, maximum] : llvm::zip_equal(quotients, maxima))
      rests.push_back(math::FmaOp::create(b, quotient, negated, maximum));
    for (auto [quotient, rest] : llvm::zip_equal(quotients, rests))
      quotient = math::FmaOp::create(b, rest, inverse, quotient);
    return quotients;
  }

  void storeSummary(Index group, int64_t part, Value value) {
    Value cell = advance(b, summaries, group * 2 + part);
    memref::StoreOp::create(b, value,
                            makeView(b, cell, value.getType(), {}, {}));
  }

  /// `count` groups of `length` values, from `group` on.
  void quantize(Index group, int64_t count, Index length) {
    Indices firsts;
    for (int64_t i = 0; i < count; ++i)
      firsts.push_back(group * groupDepth + groupDepth * i);
    Values maxima = findMaxima(firsts, length);
    Condition areOrdinary = true;
    for (Value &maximum : maxima) {
      areOrdinary = areOrdinary && isOrdinary(maximum);
      maximum = castTo<arith::BitcastOp>(b, maximum, b.getF32Type());
    }
    Values factors = llvm::map_to_vector(maxima, [&](Value maximum) -> Value {
      return arith::DivFOp::create(b, constantLike(b, maximum, kLargest),
                                   maximum);
    });
    auto storeScales = [&](ArrayRef<Value> scales) {
      for (auto [i, scale] : llvm::enumerate(scales))
        storeSummary(group, 2 * static_cast<int64_t>(i), scale);
    };
    Values sums = emitChoice(
        b, areOrdinary,
        [&] {
          storeScales(divideByLargest(maxima));
          return round(firsts, length, factors, false);
        },
        [&] {
          storeScales(llvm::map_to_vector(maxima, [&](Value maximum) {
            return apply<arith::DivFOp>(b, maximum, kLargest);
          }));
          Values each;
          for (auto [first, factor] : llvm::zip_equal(firsts, factors))
            each.append(round(first, length, factor, true));
          return each;
        });
    for (auto [i, sum] : llvm::enumerate(sums))
      storeSummary(group, 2 * static_cast<int64_t>(i) + 1, sum);
  }

  Emitter &b;
  const Target &target;
  Vectors vectors;
  Value source;
  Value values;
  Value summaries;
  int64_t statedDepth;
  Index depth;
  Index groupDepth;
  Index pieceLanes = min(vectors.lanes(), kPiece);
};
} // namespace

void vectorizeQuantize(Emitter &b, const Target &target, QuantizeOp op,
                       StringRef symbol) {
  // A value takes about as long as this many multiply-adds.
  constexpr int64_t kWorkOfValue = 16;
  Indices rows = sizesOf(b, op.getSource());
  Index depth = rows.pop_back_val();
  Workload work{.rows = product(rows),
                .columns = 1,
                .depth = depth * kWorkOfValue,
                .taskWork = target.tuning.taskWork()};
  emitIf(b, work.rows > 0 && depth > 0, [&] {
    emitShares(b, symbol, work, [&](const Share &share) {
      emitFor(b, share.firstRow, share.endRow, 1, [&](Index row) {
        Indices at = rows.empty() ? Indices() : delinearize(row, rows);
        Values arrays;
        for (Value array : op.getOperands()) {
          Indices strides = stridesOf(b, array);
          arrays.push_back(reshapeView(b, advance(b, array, dot(at, strides)),
                                       sizesOf(b, array).back(),
                                       strides.back()));
        }
        RowQuantizer(b, target, arrays,
                     static_cast<int64_t>(op.getGroupDepth()))
            .emit();
      });
    });
  });
}

} // namespace epifuse
