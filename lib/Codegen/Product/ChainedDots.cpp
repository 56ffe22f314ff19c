#include "ChainedDots.h"

#include "QuadTranspose.h"
#include "epifuse/Codegen/Emit/Views.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;

namespace epifuse {

/// Two chains of multiply-adds keep up with the shuffles of a transposition.
static constexpr int64_t kChains = 2;
static constexpr int64_t kLineElements = kCacheLine / sizeof(float);

Value maskOfSums(const Vectors &vectors, Value mask) {
  return vectors.machine().scalable ? mask : Value();
}

namespace {
/// Which of `count` rows each vector takes. Its lanes lie `spread` rows apart.
/// Above 1, each lane so reads one long run of memory from vector to vector,
/// and the vectors alternate between the two halves of the matrix.
struct RowOrder {
  Index count;
  Index lanes;
  Index spread = 1;

  /// The positions of the vectors go up to this, in steps of `lanes`.
  Index end() const { return select(spread > 1, 2 * spread * lanes, count); }

  /// The last vector, or the second half, overlaps the one before.
  Index firstRowAt(Index position) const {
    Index last = max(count - lanes * spread, 0);
    if (spread.is(1))
      return min(position, last);
    return select(spread > 1,
                  min((position & lanes) * spread, last) +
                      position / (2 * lanes),
                  min(position, last));
  }
};

/// Reads a matrix with a lane for each row, and a vector for each value of k.
class LaneReader {
public:
  LaneReader(Emitter &b, const Vectors &vectors, Value matrix, Index spread = 1)
      : b(b), vectors(vectors), matrix(matrix),
        mask(vectors.mask(min(sizeOf(b, matrix, 0), vectors.lanes()))) {
    if (vectors.machine().scalable || !hasStride(matrix, 1, 1) ||
        hasStride(matrix, 0, 0) || hasStride(matrix, 0, 1))
      return;
    // The last row stands in for those that the matrix lacks.
    Index last = sizeOf(b, matrix, 0) - 1;
    for (int64_t lane = 0; std::cmp_less(lane, vectors.machine().lanes); ++lane)
      offsets.push_back(min(last, spread * lane) * strideOf(b, matrix, 0));
  }

  bool transposes() const { return !offsets.empty(); }
  bool isShared() const { return hasStride(matrix, 0, 0); }
  /// Depth x lanes, from row `first` and from `k` on.
  Value startAt(Index first, Index k = 0) const {
    return advance(b, transposeView(b, matrix),
                   dot({first, k}, stridesOf(b, matrix)));
  }

  /// Has `prefetch` ask for what lies so many elements on in each row.
  void prefetchAt(Index elements) { distance = elements; }
  bool prefetches() const { return distance && transposes(); }
  void prefetch(Value start) const {
    if (!distance)
      return;
    Value next =
        reshapeView(b, advance(b, start, *distance), Index(1), Index(1));
    for (Index offset : offsets)
      vectors.prefetch(next, offset);
  }

  /// The next `count` values of k, which are one or a quad. Moves `start` on.
  Values read(Value &start, int64_t count) const {
    Values values;
    if (!transposes()) {
      // The multiples of a stride would each take a register.
      for (int64_t i = 0; i < count; ++i) {
        values.push_back(vectors.load(start, {0, 0}, mask));
        start = advance(b, start, strideOf(b, start, 0));
      }
      return values;
    }
    Values rows = llvm::map_to_vector(offsets, [&](Index offset) {
      return reshapeView(b, advance(b, start, offset), sizeOf(b, start, 0),
                         Index(1));
    });
    start = advance(b, start, count);
    if (count == kQuad)
      return loadTransposed(b, rows, 0);
    for (Value row : rows)
      values.push_back(memref::LoadOp::create(b, row, Index(0).get(b)));
    return {vector::FromElementsOp::create(b, vectors.typeOf(b.getF32Type()),
                                           values)};
  }

private:
  Emitter &b;
  const Vectors &vectors;
  Value matrix;
  Value mask;
  Indices offsets;
  std::optional<Index> distance;
};

/// The dot product of each row of `left` with the same row of `right`. `left`
/// may repeat one row.
class ChainEmitter {
public:
  ChainEmitter(Emitter &b, const Vectors &vectors, Value left, Value right,
               Value sums, Index spread = 1)
      : lefts(b, vectors, left), rights(b, vectors, right, spread), b(b),
        vectors(vectors), sums(sums), depth(sizeOf(b, right, 1)),
        lanes(vectors.lanes()), order{sizeOf(b, right, 0), lanes, spread},
        mask(maskOfSums(vectors, vectors.mask(min(order.count, lanes)))) {}

  /// `chains` vectors at a time, all at the same k.
  void emitAbreast(int64_t chains) {
    emitFor(b, 0, order.end(), lanes * chains, [&](Index position) {
      Indices firsts;
      for (int64_t chain = 0; chain < chains; ++chain)
        firsts.push_back(order.firstRowAt(position + lanes * chain));
      Values state(chains, vectors.zero(b.getF32Type()));
      for (Index first :
           ArrayRef(firsts).take_front(lefts.isShared() ? 1 : chains))
        state.push_back(lefts.startAt(first));
      for (Index first : firsts)
        state.push_back(rights.startAt(first));
      state = continueChains(state, chains, depth);
      for (auto [first, sum] : llvm::zip_first(firsts, state))
        store(sum, first);
    });
  }

  /// Two vectors at a time, whose rows would evict each other at the same k. So
  /// each vector starts while the one before it is under way.
  void emitStaggered() {
    constexpr int64_t kLag = 16 * kLineElements;
    Index lag = min(roundDown(depth / 2, kLineElements), kLag);
    Index end = roundUp(order.end(), lanes);
    Value zero = vectors.zero(b.getF32Type());
    // The first and the last round have one vector, which stands for both.
    emitFor(
        b, 0, end + lanes, lanes, zero, [&](Index position, ValueRange sum) {
          Index older = order.firstRowAt(max(position - lanes, 0));
          Index younger = order.firstRowAt(min(position, end - lanes));
          Index done = select(equal(position & lanes, 0), depth - lag, lag);
          Values state = continueChains(
              {sum[0], zero, lefts.startAt(older, done), lefts.startAt(younger),
               rights.startAt(older, done), rights.startAt(younger)},
              kChains, depth - done);
          store(state[0], older);
          return Values{state[1]};
        });
  }

  LaneReader lefts;
  LaneReader rights;

private:
  void store(Value sum, Index first) {
    Value to = advance(b, sums, first);
    emitIf(
        b, order.spread > 1,
        [&] {
          vectors.store(sum, reshapeView(b, to, lanes, order.spread), Index(0),
                        {});
        },
        [&] { vectors.store(sum, to, Index(0), mask); });
  }

  /// Continues the `chains` sums of `state` by `length` values of k. After them
  /// it holds the start of `left`, once or for each, and of `right` for each.
  Values continueChains(Values state, int64_t chains, Index length) {
    int64_t leftStarts = std::ssize(state) - 2 * chains;
    auto round = [&](int64_t updates, ValueRange carried) {
      Values next = carried;
      int64_t count = std::min(updates, kQuad);
      for (int64_t k = 0; k < updates; k += count) {
        Values factors;
        for (int64_t chain = 0; chain < chains; ++chain) {
          bool prefetches = updates == kLineElements && k == 2 * count * chain;
          Value &right = next.end()[chain - chains];
          if (chain < leftStarts) {
            if (prefetches)
              lefts.prefetch(next[chains + chain]);
            factors = lefts.read(next[chains + chain], count);
          }
          if (prefetches)
            rights.prefetch(right);
          for (auto [x, y] :
               llvm::zip_equal(factors, rights.read(right, count)))
            next[chain] = vectors.multiplyAdd(x, y, next[chain], {});
          vectors.keepOrder();
        }
      }
      return next;
    };
    SmallVector<int64_t> rounds{1};
    if (lefts.transposes() || rights.transposes())
      rounds = {lefts.prefetches() || rights.prefetches() ? kLineElements
                                                          : 2 * kQuad,
                kQuad, 1};
    Index done = 0;
    for (int64_t updates : rounds) {
      Index end = roundDown(length, updates);
      state = emitFor(b, done, end, updates, state, [&](Index, ValueRange now) {
        return round(updates, now);
      });
      done = end;
    }
    return state;
  }

  Emitter &b;
  const Vectors &vectors;
  Value sums;
  Index depth;
  Index lanes;
  RowOrder order;
  Value mask;
};
} // namespace

void emitChainedPairs(Emitter &b, const Vectors &vectors, DotsOp op) {
  ChainEmitter chains(b, vectors, op.getLhs(), op.getRhs(), op.getSums());
  auto toNextVector = [&](Value matrix) {
    return select(sizeOf(b, matrix, 1) <= kShortRow,
                  vectors.lanes() * strideOf(b, matrix, 0), 0);
  };
  chains.lefts.prefetchAt(toNextVector(op.getLhs()));
  chains.rights.prefetchAt(toNextVector(op.getRhs()));
  chains.emitAbreast(hasStride(op.getRhs(), 0, 1) ? kChains : 1);
}

/// Runs `body` on the chains of each row of the smaller matrix.
static void forEachOfFew(Emitter &b, const Vectors &vectors, DotsOp op,
                         Index spread,
                         function_ref<void(ChainEmitter &)> body) {
  Value few = op.getLhs();
  emitFor(b, 0, sizeOf(b, few, 0), 1, [&](Index one) {
    Value repeated =
        reshapeView(b, advance(b, few, one * strideOf(b, few, 0)),
                    sizesOf(b, op.getRhs()), {0, strideOf(b, few, 1)});
    ChainEmitter chains(b, vectors, repeated, op.getRhs(),
                        rowsFrom(b, op.getSums(), one, 1)[0], spread);
    body(chains);
  });
}

void emitHeldChains(Emitter &b, const Vectors &vectors, DotsOp op) {
  forEachOfFew(b, vectors, op, 1,
               [](ChainEmitter &chains) { chains.emitAbreast(kHeldChains); });
}

/// Long runs pay once the matrix comes from beyond L2, and has so many rows
/// that the overlap of its halves is small. An odd spread keeps the lanes in
/// different sets of the cache.
static Index chooseSpread(Emitter &b, const Tuning &tuning,
                          const Vectors &vectors, Value matrix) {
  constexpr int64_t kLeastSpread = 32;
  Index count = sizeOf(b, matrix, 0);
  Index depth = sizeOf(b, matrix, 1);
  Index spread = ceilDiv(count, vectors.lanes() * kChains);
  return select(spread >= kLeastSpread &&
                    count * depth > tuning.l2Bytes / sizeof(float),
                spread / 2 * 2 + 1, 1);
}

void emitTransposedChains(Emitter &b, const Tuning &tuning,
                          const Vectors &vectors, DotsOp op) {
  Value many = op.getRhs();
  auto emitAbreast = [&](int64_t chains, Index spread) {
    forEachOfFew(b, vectors, op, spread,
                 [&](ChainEmitter &emitter) { emitter.emitAbreast(chains); });
  };
  auto emitSeveralVectors = [&] {
    Index spread = chooseSpread(b, tuning, vectors, many);
    auto emitStaggered = [&] {
      forEachOfFew(b, vectors, op, spread, [&](ChainEmitter &emitter) {
        if (tuning.prefetches)
          emitter.rights.prefetchAt(8 * kLineElements);
        emitter.emitStaggered();
      });
    };
    emitIf(b, rowsCollide(b, many, /*sets=*/kChains), emitStaggered,
           [&] { emitAbreast(kChains, spread); });
  };
  emitIf(b, sizeOf(b, many, 0) > vectors.lanes(), emitSeveralVectors,
         [&] { emitAbreast(1, 1); });
}

} // namespace epifuse
