#include "ChainedDots.h"
#include "Parts.h"
#include "QuadTranspose.h"
#include "StridedDots.h"
#include "epifuse/Codegen/Emit/Vectors.h"
#include "epifuse/Codegen/Emit/Views.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;

namespace epifuse {

/// Eight sums keep every core busy, and share the loads of the one row.
static constexpr int64_t kRowsAtOnce = 8;

/// The dot product of each view of `others` with its own of `ones`, or with the
/// only one.
static Values emitDotProducts(Emitter &b, const Vectors &vectors,
                              ArrayRef<Value> ones, ArrayRef<Value> others) {
  auto update = [&](Index k, Value mask, ValueRange sums) {
    Value left;
    Values next;
    for (auto [i, other, sum] : llvm::enumerate(others, sums)) {
      if (i < ones.size())
        left = vectors.loadOrZero(ones[i], k, mask);
      next.push_back(vectors.multiplyAdd(
          left, vectors.loadOrZero(other, k, mask), sum, {}));
    }
    return next;
  };
  Index depth = sizeOf(b, ones[0], 0);
  Index whole = roundDown(depth, vectors.lanes());
  Values sums =
      emitFor(b, 0, whole, vectors.lanes(),
              Values(others.size(), vectors.zero(b.getF32Type())),
              [&](Index k, ValueRange sums) { return update(k, {}, sums); });
  sums = emitChoice(
      b, whole < depth,
      [&] { return update(whole, vectors.mask(depth - whole), sums); },
      [&] { return sums; });
  return llvm::map_to_vector(sums, [&](Value sum) -> Value {
    return vector::ReductionOp::create(b, vector::CombiningKind::ADD, sum,
                                       arith::FastMathFlags::reassoc);
  });
}

static void emitInAnyOrder(Emitter &b, const Vectors &vectors, Value few,
                           Value many, Value sums) {
  Index count = sizeOf(b, many, 0);
  emitFor(b, 0, count, kRowsAtOnce, [&](Index first) {
    Values others = rowsFrom(b, many, first, kRowsAtOnce);
    emitFor(b, 0, sizeOf(b, few, 0), 1, [&](Index one) {
      int64_t i = 0;
      for (Value sum :
           emitDotProducts(b, vectors, rowsFrom(b, few, one, 1), others))
        memref::StoreOp::create(
            b, sum, sums, valuesOf(b, {one, min(first + i++, count - 1)}));
    });
  });
}

static void emitPairsInAnyOrder(Emitter &b, const Vectors &vectors, Value left,
                                Value right, Value sums) {
  constexpr int64_t kPairs = kRowsAtOnce / 2;
  Index count = sizeOf(b, right, 0);
  emitFor(b, 0, count, kPairs, [&](Index first) {
    Values lefts = rowsFrom(b, left, first, kPairs);
    Values rights = rowsFrom(b, right, first, kPairs);
    int64_t i = 0;
    for (Value sum : emitDotProducts(b, vectors, lefts, rights))
      memref::StoreOp::create(b, sum, sums, min(first + i++, count - 1).get(b));
  });
}

/// For a matrix that is summed across its rows. It is read in the order in
/// which it lies, a few rows at a time, while the sums wait in memory.
static void emitStreams(Emitter &b, const Tuning &tuning,
                        const Vectors &vectors, DotsOp op) {
  Value few = op.getLhs();
  Value byDepth = transposeView(b, op.getRhs());
  // The second vector overlaps the first, and its sums and all that follow lie
  // further on by as much until the end.
  Index overlap = findMisalignment(b, vectors, byDepth);
  Index count = sizeOf(b, byDepth, 1) + overlap;
  auto forEachSum = [&](Index one,
                        function_ref<Value(Value, Index, Value)> next) {
    Value sums = rowsFrom(b, op.getSums(), one, 1)[0];
    vectors.forEach(0, count, [&](Index first, Value mask) {
      vectors.store(next(sums, first, mask), sums, first,
                    maskOfSums(vectors, mask));
    });
  };
  auto addRows = [&](Index one, Index k, int64_t updates, bool prefetches) {
    Values factors;
    Values rows{advance(b, byDepth, k * strideOf(b, byDepth, 0))};
    for (int64_t i = 0; i < updates; ++i) {
      factors.push_back(
          memref::LoadOp::create(b, few, valuesOf(b, {one, k + i})));
      rows.push_back(advance(b, rows.back(), strideOf(b, byDepth, 0)));
    }
    Index stride = strideOf(b, byDepth, 0);
    Value nextRows = reshapeView(b, rows.back(), Index(1), Index(1));
    forEachSum(one, [&](Value sums, Index first, Value mask) {
      Value sum = vectors.load(sums, first, maskOfSums(vectors, mask));
      Index column = overlap.is(0) ? first : max(first - overlap, 0);
      Value ahead = vectors.load(rows[0], {0, column}, mask);
      for (int64_t i = 0; i < updates; ++i) {
        Value values = ahead;
        if (prefetches)
          vectors.prefetch(nextRows, column + stride * i);
        if (i + 1 < updates)
          ahead = vectors.load(rows[i + 1], {0, column}, mask);
        sum = vectors.multiplyAdd(factors[i], values, sum, mask);
      }
      return sum;
    });
  };

  emitFor(b, 0, sizeOf(b, few, 0), 1, [&](Index one) {
    forEachSum(
        one, [&](Value, Index, Value) { return vectors.zero(b.getF32Type()); });
  });
  Index depth = sizeOf(b, few, 1);
  auto addDepth = [&](Index begin, Index end, int64_t updates,
                      bool prefetches) {
    emitFor(b, begin, end, updates, [&](Index k) {
      emitFor(b, 0, sizeOf(b, few, 0), 1,
              [&](Index one) { addRows(one, k, updates, prefetches); });
    });
  };
  Index inOctets = roundDown(depth, 2 * kQuad);
  Index inQuads = roundDown(depth, kQuad);
  emitIf(
      b,
      Condition(tuning.prefetches) && count <= kShortRow &&
          count * depth * sizeof(float) > tuning.l2Bytes,
      [&] { addDepth(0, inOctets, 2 * kQuad, /*prefetches=*/true); },
      [&] { addDepth(0, inOctets, 2 * kQuad, /*prefetches=*/false); });
  addDepth(inOctets, inQuads, kQuad, /*prefetches=*/false);
  addDepth(inQuads, depth, 1, /*prefetches=*/false);
  emitIf(b, overlap > 0, [&] {
    emitFor(b, 0, sizeOf(b, few, 0), 1, [&](Index one) {
      Value sums = rowsFrom(b, op.getSums(), one, 1)[0];
      emitFor(b, vectors.lanes(), count, vectors.lanes(), [&](Index first) {
        vectors.store(vectors.load(sums, first, {}), sums, first - overlap, {});
      });
    });
  });
}

void vectorize(Emitter &b, const Target &target, DotsOp op) {
  const InstructionSet &machine = target.instructions;
  Vectors vectors(b, target, std::min(2U, machine.maxLmul));
  Value many = op.getRhs();
  bool inPairs = op.getSums().getType().getRank() == 1;
  if (op.getAnyOrder() && inPairs)
    return emitPairsInAnyOrder(b, vectors, op.getLhs(), many, op.getSums());
  if (op.getAnyOrder())
    return emitInAnyOrder(b, vectors, op.getLhs(), many, op.getSums());
  if (inPairs)
    return emitChainedPairs(b, vectors, op);
  if (hasStride(many, 0, 1)) {
    // With few sums, a chain through memory would wait for its own stores.
    Condition areHeld = Condition(!machine.scalable) &&
                        sizeOf(b, many, 0) <= vectors.lanes() * kHeldChains &&
                        equal(sizeOf(b, op.getLhs(), 0), 1);
    int64_t lmul = machine.scalable ? std::min(4U, machine.maxLmul) : 2;
    return emitIf(
        b, areHeld, [&] { emitHeldChains(b, vectors, op); },
        [&] { emitStreams(b, target.tuning, Vectors(b, target, lmul), op); });
  }
  if (machine.scalable)
    return emitStridedDots(b, target, op);
  emitTransposedChains(b, target.tuning, vectors, op);
}

} // namespace epifuse
