#include "ChainedDots.h"

#include "QuadTranspose.h"
#include "epifuse/Codegen/Emit/Views.h"
#include "epifuse/Dialect/WindowOps.h"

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

Index findMisalignment(Emitter &b, const Vectors &vectors, Value matrix) {
  const InstructionSet &machine = vectors.machine();
  if (machine.scalable)
    return 0;
  Value address =
      AddressOp::create(b, b.getIntegerType(machine.pointerBits), matrix);
  Index bytes(b, arith::IndexCastOp::create(b, b.getIndexType(), address));
  int64_t lastLane = machine.lanes - 1;
  return select(equal(strideOf(b, matrix, 0) & lastLane, 0) &&
                    sizeOf(b, matrix, 1) >= vectors.lanes() * 8,
                bytes / sizeof(float) & lastLane, 0);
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
  Index toWholeLines() const {
    return (0 - findMisalignment(b, vectors, matrix)) & (kLineElements - 1);
  }
  /// Depth x lanes, from row `first` and from `k` on.
  Value startAt(Index first, Index k = 0) const {
    return advance(b, transposeView(b, matrix),
                   dot({first, k}, stridesOf(b, matrix)));
  }

  /// Has `prefetch` ask for what lies so many elements on in each row.
  void prefetchAt(Index elements) { distance = elements; }
  bool prefetches() const { return distance && transposes(); }
  void prefetch(Value start) const {
    if (!prefetches())
      return;
    Value next =
        reshapeView(b, advance(b, start, *distance), Index(1), Index(1));
    for (Index offset : offsets)
      vectors.prefetch(next, offset);
  }

  /// The next `count` values of k, which are one, a quad or a line. Moves
  /// `start` on.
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
    if (count > 1)
      return loadTransposed(b, rows, 0, count);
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
        vectors(vectors), outputs{{0, sums}}, depth(sizeOf(b, right, 1)),
        lanes(vectors.lanes()), order{sizeOf(b, right, 0), lanes, spread},
        mask(maskOfSums(vectors, vectors.mask(min(order.count, lanes)))) {}

  /// Also multiplies each vector of `right` by the row that lies `offset`
  /// elements from the repeated one.
  void addRow(Index offset, Value sums) { outputs.push_back({offset, sums}); }

  /// `count` vectors at a time, all at the same k; or only those at the
  /// positions [begin, end).
  void emitAbreast(int64_t count, Index begin = 0,
                   std::optional<Index> end = {}) {
    emitFor(b, begin, end ? *end : order.end(), lanes * count,
            [&](Index position) {
              Indices firsts;
              SmallVector<Chain> chains;
              for (int64_t i = 0; i < count; ++i) {
                firsts.push_back(order.firstRowAt(position + lanes * i));
                chains.push_back(chainAt(firsts.back(), 0, zeros()));
                if (i > 0 && lefts.isShared() && !readsLines())
                  chains.back().left = nullptr;
              }
              continueChains(chains, depth);
              for (auto [first, chain] : llvm::zip_equal(firsts, chains))
                store(chain, first);
            });
  }

  /// Two vectors at a time. Where their rows might evict each other at the same
  /// k, each one `lags`: it starts while the one before it is under way.
  void emitStaggered(Condition lags) {
    constexpr int64_t kLag = 16 * kLineElements;
    Index lag = select(lags, min(roundDown(depth / 2, kLineElements), kLag), 0);
    Index end = roundUp(order.end(), lanes);
    // The first and the last round have one vector, which stands for both.
    emitFor(b, 0, end + lanes, lanes, zeros(),
            [&](Index position, ValueRange sums) {
              Index older = order.firstRowAt(max(position - lanes, 0));
              Index younger = order.firstRowAt(min(position, end - lanes));
              Index done = select(equal(position & lanes, 0), depth - lag, lag);
              SmallVector<Chain> chains{chainAt(older, done, sums),
                                        chainAt(younger, 0, zeros())};
              continueChains(chains, depth - done);
              store(chains[0], older);
              return chains[1].sums;
            });
  }

  LaneReader lefts;
  LaneReader rights;

private:
  struct Output {
    Index leftOffset;
    Value sums;
  };

  /// One vector of rows on its way along K.
  struct Chain {
    /// One for each output.
    Values sums;
    /// Null if it shares that of the chain before.
    Value left;
    Value right;
  };

  /// A square of lines leaves no registers for a second one, nor for factors
  /// that two chains share.
  bool readsLines() const {
    return transposesLines(vectors.machine()) && rights.transposes() &&
           !lefts.transposes();
  }

  Values zeros() const {
    return Values(outputs.size(), vectors.zero(b.getF32Type()));
  }

  Chain chainAt(Index first, Index k, ValueRange sums) const {
    return {sums, lefts.startAt(first, k), rights.startAt(first, k)};
  }

  void store(const Chain &chain, Index first) {
    auto storeEach = [&](Index stride, Value lanesToStore) {
      for (auto [sum, output] : llvm::zip_equal(chain.sums, outputs))
        vectors.store(
            sum, reshapeView(b, advance(b, output.sums, first), lanes, stride),
            Index(0), lanesToStore);
    };
    emitIf(
        b, order.spread > 1, [&] { storeEach(order.spread, {}); },
        [&] { storeEach(1, mask); });
  }

  /// Takes each chain on by `count` values of k, as one read gives them.
  void update(MutableArrayRef<Chain> chains, int64_t count,
              const Chain *prefetching) {
    SmallVector<Values> factors(outputs.size());
    for (Chain &chain : chains) {
      if (&chain == prefetching) {
        lefts.prefetch(chain.left);
        rights.prefetch(chain.right);
      }
      Values columns = rights.read(chain.right, count);
      Value left = chain.left;
      for (auto [row, output] : llvm::enumerate(outputs)) {
        if (left) {
          Value from = advance(b, left, output.leftOffset);
          factors[row] = lefts.read(from, count);
          if (row == 0)
            chain.left = from;
        }
        for (auto [x, y] : llvm::zip_equal(factors[row], columns))
          chain.sums[row] = vectors.multiplyAdd(x, y, chain.sums[row], {});
        vectors.keepOrder();
      }
    }
  }

  void continueChains(MutableArrayRef<Chain> chains, Index length) {
    SmallVector<Value *> places;
    for (Chain &chain : chains) {
      llvm::append_range(places, llvm::make_pointer_range(chain.sums));
      if (chain.left)
        places.push_back(&chain.left);
      places.push_back(&chain.right);
    }
    auto state = llvm::make_pointee_range(places);
    auto round = [&](int64_t updates, ValueRange carried) {
      int64_t perRead =
          readsLines() && updates == kLineElements ? updates : kQuad;
      llvm::copy(carried, state.begin());
      for (int64_t k = 0; k < updates; k += perRead) {
        // The chains take turns to ask for their next lines.
        bool prefetches = updates == kLineElements && k % (2 * kQuad) == 0;
        update(chains, std::min(updates, perRead),
               prefetches ? chains.begin() + k / (2 * kQuad) : nullptr);
      }
      return Values(state);
    };
    SmallVector<int64_t> rounds{1};
    if (readsLines() || lefts.prefetches() || rights.prefetches())
      rounds = {kLineElements, kQuad, 1};
    else if (lefts.transposes() || rights.transposes())
      rounds = {2 * kQuad, kQuad, 1};
    auto emitRounds = [&](Index count, Values carried) {
      Index done = 0;
      for (int64_t updates : rounds) {
        Index end = roundDown(count, updates);
        carried =
            emitFor(b, done, end, updates, carried,
                    [&](Index, ValueRange now) { return round(updates, now); });
        done = end;
      }
      return carried;
    };
    // A first pass takes the rows to the start of a cache line.
    Index lead = readsLines() ? rights.toWholeLines() : 0;
    auto emitPass = [&](Index pass, ValueRange now) {
      return emitRounds(select(pass > 0, length - lead, lead), now);
    };
    llvm::copy(lead.is(0) ? emitRounds(length, Values(state))
                          : emitFor(b, select(lead > 0, 0, 1), 2, 1,
                                    Values(state), emitPass),
               state.begin());
  }

  Emitter &b;
  const Vectors &vectors;
  SmallVector<Output> outputs;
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

/// Runs `body` on the chains of `together` rows of the smaller matrix at a
/// time. The last row stands in for those that it lacks.
static void forEachOfFew(Emitter &b, const Vectors &vectors, DotsOp op,
                         int64_t together, Index spread,
                         function_ref<void(ChainEmitter &)> body) {
  Value few = op.getLhs();
  Index count = sizeOf(b, few, 0);
  emitFor(b, 0, count, together, [&](Index first) {
    Value repeated =
        reshapeView(b, advance(b, few, first * strideOf(b, few, 0)),
                    sizesOf(b, op.getRhs()), {0, strideOf(b, few, 1)});
    Values sums = rowsFrom(b, op.getSums(), first, together);
    ChainEmitter chains(b, vectors, repeated, op.getRhs(), sums[0], spread);
    for (int64_t row = 1; row < together; ++row)
      chains.addRow(min(count - 1 - first, row) * strideOf(b, few, 0),
                    sums[row]);
    body(chains);
  });
}

void emitHeldChains(Emitter &b, const Vectors &vectors, DotsOp op) {
  forEachOfFew(b, vectors, op, 1, 1,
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

/// For a reader of whole lines, to which rows that evict each other do no harm.
/// Up to `most` rows of the smaller matrix share a square.
static void emitSquares(Emitter &b, const Vectors &vectors, DotsOp op,
                        int64_t most) {
  Index few = sizeOf(b, op.getLhs(), 0);
  int64_t together = std::min(few.constant().value_or(most), most);
  auto emitChains = [&] {
    forEachOfFew(b, vectors, op, together, 1, [&](ChainEmitter &chains) {
      Index paired = 0;
      // The sums of more rows hide each other's latency.
      if (together <= kChains) {
        paired = roundDown(sizeOf(b, op.getRhs(), 0) + vectors.lanes() - 1,
                           vectors.lanes() * kChains);
        chains.emitAbreast(kChains, 0, paired);
      }
      chains.emitAbreast(1, paired);
    });
  };
  if (most == 1)
    return emitChains();
  int64_t fewer = std::max<int64_t>(most - 2, 1);
  emitIf(b, few > fewer, emitChains,
         [&] { emitSquares(b, vectors, op, fewer); });
}

void emitTransposedChains(Emitter &b, const Tuning &tuning,
                          const Vectors &vectors, DotsOp op) {
  if (transposesLines(vectors.machine()))
    return emitSquares(b, vectors, op, sharingRows(vectors.machine()));
  Value many = op.getRhs();
  Index count = sizeOf(b, many, 0);
  auto emitAbreast = [&](int64_t vectorsAtOnce, Index spread) {
    forEachOfFew(b, vectors, op, 1, spread, [&](ChainEmitter &chains) {
      chains.emitAbreast(vectorsAtOnce);
    });
  };
  auto emitSeveralVectors = [&] {
    Index spread = chooseSpread(b, tuning, vectors, many);
    // Lines that are being fetched ahead crowd the sets further.
    Condition lags = rowsCollide(b, many) ||
                     (spread > 1 && rowsCollide(b, many, /*sets=*/2));
    auto emitStaggered = [&](int64_t together) {
      forEachOfFew(b, vectors, op, together, spread, [&](ChainEmitter &chains) {
        if (tuning.prefetches && together == 1)
          chains.rights.prefetchAt(8 * kLineElements);
        chains.emitStaggered(lags);
      });
    };
    auto emitRowByRow = [&] {
      emitIf(
          b, lags, [&] { emitStaggered(1); },
          [&] { emitAbreast(kChains, spread); });
    };
    Index few = sizeOf(b, op.getLhs(), 0);
    int64_t together = std::min(few.constant().value_or(INT64_MAX),
                                sharingRows(vectors.machine()));
    emitIf(
        b,
        Condition(together > 1) && few > 1 &&
            isWorthSharing(count, sizeOf(b, many, 1)),
        [&] { emitStaggered(together); }, emitRowByRow);
  };
  emitIf(b, count > vectors.lanes(), emitSeveralVectors,
         [&] { emitAbreast(1, 1); });
}

} // namespace epifuse
