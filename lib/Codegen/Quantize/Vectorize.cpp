// A group takes two passes: one finds its largest magnitude, and one rounds.
// Each is a chain of slow instructions, so a core that runs them in order gets
// several groups at once, stage by stage.

#include "Vectorize.h"

#include "epifuse/Codegen/Emit/Lanewise.h"
#include "epifuse/Codegen/Emit/Threads.h"
#include "epifuse/Codegen/Emit/Vectors.h"
#include "epifuse/Codegen/Emit/Views.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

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
    int64_t together = 1;
    if (target.tuning.pipelineLmul && target.instructions.scalable)
      together = std::min<int64_t>(4, 16 / vectors.lmul());
    Index whole = depth / groupDepth;
    Index split = together > 1 ? roundDown(whole, together) : whole;
    emitFor(b, 0, split, together,
            [&](Index group) { quantize(group, together, groupDepth); });
    if (together == 1 && !statedDepth)
      return;
    emitFor(b, split, ceilDiv(depth, groupDepth), 1, [&](Index group) {
      quantize(group, 1, min(groupDepth, depth - group * groupDepth));
    });
  }

private:
  struct Piece {
    Index start;
    Index count;
    Value mask;
  };
  using PieceBody = function_ref<Values(const Piece &, ValueRange)>;

  bool hasLengths() const {
    return vectors.machine().masking == Masking::Length;
  }

  Values forEachPiece(Index length, ValueRange initial, PieceBody body) {
    auto run = [&](Index start, Index count, ValueRange carried) {
      return body({start, count, vectors.mask(count)}, carried);
    };
    Index lanes = min(vectors.lanes(), kPiece);
    if (vectors.machine().scalable) {
      if (vectors.lmul() * target.minVectorBits / 32 >= kPiece)
        lanes = kPiece;
      return emitFor(b, 0, length, lanes, initial,
                     [&](Index start, ValueRange carried) {
                       return run(start, min(length - start, lanes), carried);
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

  Value load(Index first, const Piece &piece) {
    Index at = first + piece.start;
    return extendTo(b,
                    hasLengths()
                        ? vectors.splat(vectors.load(source, at, piece.mask))
                        : vectors.loadOrZero(source, at, piece.mask),
                    b.getF32Type());
  }

  /// Without lengths, the lanes beyond the piece hold zeros.
  template <typename WithLength>
  Value reduce(vector::CombiningKind kind, Value lanes, const Piece &piece) {
    if (!hasLengths())
      return vector::ReductionOp::create(b, kind, lanes);
    Type element = getElementTypeOrSelf(lanes);
    Value zero = arith::ConstantIntOp::create(b, element, 0);
    Value all = vectors.splat(arith::ConstantIntOp::create(b, 1, 1));
    Value length =
        b.createOrFold<arith::IndexCastOp>(b.getI32Type(), piece.count.get(b));
    return WithLength::create(b, element, zero, lanes, all, length);
  }

  /// The bits of magnitudes rise with them, and a NaN is above all.
  Values findMaxima(ArrayRef<Index> firsts, Index length) {
    Values zeros(firsts.size(), arith::ConstantIntOp::create(b, 0, 32));
    return forEachPiece(length, zeros, [&](const Piece &piece, ValueRange so) {
      Values next = llvm::map_to_vector(
          firsts, [&](Index first) { return load(first, piece); });
      for (Value &value : next)
        value = apply<arith::AndIOp>(
            b, castTo<arith::BitcastOp>(b, value, b.getI32Type()), INT32_MAX);
      for (Value &value : next)
        value = reduce<LLVM::VPReduceUMaxOp>(vector::CombiningKind::MAXUI,
                                             value, piece);
      for (auto [value, before] : llvm::zip_equal(next, so))
        value = arith::MaxUIOp::create(b, before, value);
      return next;
    });
  }

  /// Whether 127 / m is finite and above 0, so that no value needs a limit.
  Condition isOrdinary(Value maximum) {
    constexpr int64_t kLeast = 0x04000000;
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
      Values next;
      for (auto [first, factor] : llvm::zip_equal(firsts, factors)) {
        Value x = load(first, piece);
        next.push_back(arith::MulFOp::create(b, x, vectors.splat(factor)));
        if (needsLimits)
          next.back() = limit(next.back());
      }
      // Floats around 3 * 2^22 are integers, so this sum is rounded, and its
      // lowest bits are the result in two's complement.
      for (Value &value : next)
        value = castTo<arith::BitcastOp>(
            b, apply<arith::AddFOp>(b, value, 3 << 22), b.getI32Type());
      for (Value &value : next)
        value = castTo<arith::TruncIOp>(b, value, b.getI16Type());
      for (auto [first, value] : llvm::zip_equal(firsts, next))
        vectors.store(castTo<arith::TruncIOp>(b, value, b.getI8Type()), values,
                      first + piece.start, piece.mask);
      for (Value &value : next)
        value = reduce<LLVM::VPReduceAddOp>(vector::CombiningKind::ADD, value,
                                            piece);
      for (auto [value, before] : llvm::zip_equal(next, so))
        value = arith::AddIOp::create(b, before,
                                      extendTo(b, value, b.getI32Type()));
      return next;
    });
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
    Condition areOrdinary = true;
    Values factors;
    for (auto [i, bits] : llvm::enumerate(findMaxima(firsts, length))) {
      areOrdinary = areOrdinary && isOrdinary(bits);
      Value maximum = castTo<arith::BitcastOp>(b, bits, b.getF32Type());
      factors.push_back(arith::DivFOp::create(
          b, constantLike(b, maximum, kLargest), maximum));
      storeSummary(group, 2 * static_cast<int64_t>(i),
                   apply<arith::DivFOp>(b, maximum, kLargest));
    }
    Values sums = emitChoice(
        b, areOrdinary, [&] { return round(firsts, length, factors, false); },
        [&] {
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
                .taskWork = int64_t{target.tuning.flopsPerCycle} << 14};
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
