#include "StridedDots.h"

#include "epifuse/Codegen/Emit/Registers.h"
#include "epifuse/Codegen/Emit/Views.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;

namespace epifuse {

static constexpr int64_t kUnroll = 4;
/// The registers that hold the sums of one row.
static constexpr int64_t kRegisters = 2;

namespace {
/// The K loop for `rows` rows of `few`, of which the last may be missing.
///
/// An in-order core finishes its instructions in order, so an addition waits
/// for the multiply-add before it. Hence each load has a pointer of its own
/// unless its offset is a constant, and all of them move at the end of a round.
class StridedLoop {
public:
  /// `starts` has a depth x lanes view for each vector in a row of sums.
  StridedLoop(Emitter &b, const Vectors &vectors, Value few, int64_t rows,
              ArrayRef<Value> starts, Value mask)
      : b(b), vectors(vectors), few(few), rows(rows),
        across(std::ssize(starts)), starts(starts), mask(mask),
        last(sizeOf(b, few, 0) - 1) {}

  /// The sums, by row and then by vector.
  Values emit() {
    Index depth = sizeOf(b, few, 1);
    Values zeros(rows * across, vectors.zero(b.getF32Type()));
    auto run = [&] {
      // The elements and the first vector of the next update follow the sums.
      Values state = zeros;
      for (int64_t row = 0; row < rows; ++row)
        state.push_back(loadElement(few, rowAt(row), 0));
      state.push_back(vectors.load(starts[0], {0, 0}, mask));
      // A round loads for the update after it, so the last one is left over.
      Index unrolled = roundDown(depth - 1, kUnroll);
      state = emitRounds(state, 0, unrolled, kUnroll);
      state = emitRounds(state, unrolled, depth - 1, 1);
      Values loaded{state.back()};
      for (Value start : starts.drop_front())
        loaded.push_back(vectors.load(start, {depth - 1, 0}, mask));
      for (int64_t i = 0; i < across; ++i)
        for (int64_t row = 0; row < rows; ++row)
          accumulate(state, row, i, state[rows * across + row], loaded[i]);
      state.truncate(zeros.size());
      return state;
    };
    return emitChoice(b, depth > 0, run, [&] { return zeros; });
  }

private:
  Index rowAt(int64_t row) const { return row + 1 < rows ? Index(row) : last; }

  Value loadElement(Value view, Index row, Index k) {
    return memref::LoadOp::create(b, view, valuesOf(b, {row, k}));
  }

  /// The parts of an element's position that its pointer has to hold.
  std::pair<int64_t, int64_t> pointerFor(int64_t row, int64_t k) {
    bool hasRowOffset = strideOf(b, few, 0).constant() && rowAt(row).constant();
    return {hasRowOffset ? 0 : row, strideOf(b, few, 1).constant() ? 1 : k};
  }

  void accumulate(Values &sums, int64_t row, int64_t vector, Value element,
                  Value values) {
    Value &sum = sums[row * across + vector];
    sum = vectors.multiplyAdd(element, values, sum, mask);
  }

  /// After which multiply-add of an update the next element of `row` is loaded.
  /// Those beside a strided load leave no room, and without unrolling, an
  /// element has to stay in its register.
  int64_t slotOf(int64_t row, int64_t unroll) const {
    if (unroll == 1 || across == 1 || rows < 4)
      return (across - 1) * rows + row;
    int64_t each = llvm::divideCeilSigned(rows, across);
    return row / each * rows + row % each + 1;
  }

  Values emitRounds(Values state, Index begin, Index end, int64_t unroll) {
    int64_t elements = rows * across;
    int64_t pointers = std::ssize(state);
    // A core that is slow to gather a long vector takes no longer for all that
    // a round needs of each row.
    bool loadsSegments =
        unroll > 1 && across == 1 && hasStride(starts[0], 0, 1);
    for (int64_t i = 1; i <= (loadsSegments ? 1 : unroll * across); ++i)
      state.push_back(
          advance(b, starts[i % across],
                  strideOf(b, starts[0], 0) * (begin + i / across)));
    int64_t fewPointers = std::ssize(state);
    DenseMap<std::pair<int64_t, int64_t>, size_t> places;
    for (int64_t k = 1; k <= unroll; ++k)
      for (int64_t row = 0; row < rows; ++row)
        if (auto at = pointerFor(row, k);
            places.try_emplace(at, state.size()).second)
          state.push_back(advance(
              b, few,
              dot({rowAt(at.first), begin + at.second}, stridesOf(b, few))));

    Values segments;
    auto update = [&](Values &next, int64_t k) {
      Values current(ArrayRef(next).slice(elements, rows));
      for (int64_t i = 0; i < across; ++i) {
        Value values = next[pointers - 1];
        for (int64_t row = 0; row < rows; ++row) {
          accumulate(next, row, i, current[row], values);
          if (loadsSegments && k == 0 && row + 1 == rows)
            segments = loadSegments(b, vectors, next[pointers], unroll, mask);
          if (!loadsSegments && row == 0)
            next[pointers - 1] =
                vectors.load(next[pointers + k * across + i], {0, 0}, mask);
          for (int64_t other = 0; other < rows; ++other)
            if (auto at = pointerFor(other, k + 1);
                slotOf(other, unroll) == i * rows + row)
              next[elements + other] = loadElement(
                  next[places[at]], other - at.first, k + 1 - at.second);
        }
      }
      if (loadsSegments)
        next[pointers - 1] = segments[k];
    };
    state =
        emitFor(b, begin, end, unroll, state, [&](Index, ValueRange carried) {
          Values next = carried;
          for (int64_t k = 0; k < unroll; ++k)
            update(next, k);
          for (int64_t i = pointers; i < std::ssize(next); ++i)
            next[i] =
                advance(b, next[i],
                        strideOf(b, next[i], i < fewPointers ? 0 : 1) * unroll);
          return next;
        });
    state.truncate(pointers);
    return state;
  }

  Emitter &b;
  const Vectors &vectors;
  Value few;
  int64_t rows;
  int64_t across;
  ArrayRef<Value> starts;
  Value mask;
  Index last;
};
} // namespace

/// All rows of `many` with those of `few`, which are `rows` or one fewer.
static void emitColumns(Emitter &b, const Vectors &vectors, Value few,
                        int64_t rows, Value many, Value sums) {
  int64_t across = std::max<int64_t>(kRegisters / vectors.lmul(), 1);
  Index count = sizeOf(b, many, 0);
  Index lanes = vectors.lanes();
  Value mask = vectors.mask(min(count, lanes));
  emitFor(b, 0, count, lanes * across, [&](Index first) {
    // The last vectors overlap the ones before.
    Indices firsts;
    Values starts;
    for (int64_t i = 0; i < across; ++i) {
      firsts.push_back(min(first + lanes * i, max(count - lanes, 0)));
      starts.push_back(advance(b, transposeView(b, many),
                               firsts.back() * strideOf(b, many, 0)));
    }
    Values totals = StridedLoop(b, vectors, few, rows, starts, mask).emit();
    for (int64_t i = 0; i < across; ++i) {
      Value to = advance(b, sums, firsts[i]);
      for (int64_t row = 0; row < rows; ++row) {
        vectors.store(totals[row * across + i], to, {0, 0}, mask);
        Condition hasNext =
            Condition(row + 2 < rows) || sizeOf(b, few, 0) >= rows;
        to = advance(b, to, select(hasNext, strideOf(b, sums, 0), 0));
      }
    }
  });
}

/// Takes the shortest K loop, of `rows` at most, that holds the rows of `few`.
static void emitShortestLoop(Emitter &b, const Vectors &vectors, Value few,
                             int64_t rows, Value many, Value sums) {
  Index count = sizeOf(b, few, 0);
  if (std::optional<int64_t> known = count.constant())
    return emitColumns(b, vectors, few, *known, many, sums);
  emitIf(
      b, Condition(rows <= 2) || count > rows - 2,
      [&] { emitColumns(b, vectors, few, rows, many, sums); },
      [&] { emitShortestLoop(b, vectors, few, rows - 2, many, sums); });
}

void emitStridedDots(Emitter &b, const Target &target, DotsOp op) {
  // The shorter a strided load, the less of it the next multiply-add waits for.
  int64_t lmul = std::clamp<int64_t>(
      target.tuning.pipelineLmul, 1,
      std::min<int64_t>(kRegisters, target.instructions.maxLmul));
  Vectors vectors(b, target, lmul);
  auto rowsOf = [&](Value matrix, Index first, Index count) {
    return slice(b, matrix, {first, 0}, {count, sizeOf(b, matrix, 1)});
  };
  emitTiles(b, 0, sizeOf(b, op.getLhs(), 0), kMostStridedRows,
            [&](Index first, Index count) {
              emitShortestLoop(b, vectors, rowsOf(op.getLhs(), first, count),
                               kMostStridedRows, op.getRhs(),
                               rowsOf(op.getSums(), first, count));
            });
}

} // namespace epifuse
