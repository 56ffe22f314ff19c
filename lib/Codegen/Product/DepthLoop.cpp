#include "DepthLoop.h"

#include "ScaleGroups.h"
#include "epifuse/Codegen/Emit/Views.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"

#include <deque>

using namespace mlir;

namespace epifuse {

/// Rows of scales lie too far apart for any hardware prefetcher.
static constexpr int64_t kGroupsAhead = 8;
/// Decoding leaves the core too few loads in flight to fetch ahead by itself.
static constexpr int64_t kBytesAhead = 2048;
/// A loop that packs reads rows too far apart for the hardware to follow.
static constexpr int64_t kRowsAhead = 8;

namespace {
/// A position along K. While the stride is a constant, its moves go into the
/// offsets of the loads, and the pointer moves once for a round of the loop.
/// With indexed loads it need not move at all, since the loop's counter does.
class Cursor {
public:
  Cursor(Emitter &b, Value view, bool hasIndexedLoads)
      : view(view), stride(strideOf(b, view, 0)),
        mostMoves(stride.constant() ? INT64_MAX : int64_t{hasIndexedLoads}),
        followsCounter(hasIndexedLoads && stride.is(1)) {}

  void startRound(Emitter &b, Index counter) {
    if (followsCounter)
      current = advance(b, view, counter);
  }
  /// The view that holds the current position, and its index in it.
  std::pair<Value, Index> position(Emitter &b) {
    if (moves > mostMoves)
      settle(b);
    return {current ? current : view, moves};
  }
  void move() { ++moves; }
  Value settle(Emitter &b) {
    if (!std::exchange(current, nullptr))
      view = advance(b, view, stride * moves);
    moves = 0;
    return view;
  }

  Value view;

private:
  Index stride;
  /// The moves that a load can add to the pointer by itself.
  int64_t mostMoves;
  bool followsCounter;
  Value current;
  int64_t moves = 0;
};

/// Everything that a round of the loop hands to the next.
struct LoopState {
  Values sums;
  SmallVector<Cursor> rows;
  SmallVector<Cursor> panels;
  SmallVector<Cursor> ahead;
  SmallVector<Cursor> copies;
  /// When pipelined: the next update's element of each row, and then its first
  /// vector, or all vectors of the next batch.
  Values loaded;

  auto cursors() { return llvm::concat<Cursor>(rows, panels, ahead, copies); }

  Values settle(Emitter &b) {
    Values carried = sums;
    for (Cursor &cursor : cursors())
      carried.push_back(cursor.settle(b));
    carried.append(loaded);
    return carried;
  }

  void resume(ValueRange carried) {
    auto next = carried.begin();
    for (Value &sum : sums)
      sum = *next++;
    for (Cursor &cursor : cursors())
      cursor.view = *next++;
    for (Value &value : loaded)
      value = *next++;
  }
};

class DepthLoopEmitter {
public:
  DepthLoopEmitter(Emitter &b, const Vectors &vectors,
                   const Multiplier &multiplier, const Schedule &schedule,
                   const DepthLoop &loop, ValueRange sums)
      : b(b), vectors(vectors), multiplier(multiplier), loop(loop),
        parts(loop.decodes ? multiplier.storedDepth() / multiplier.updateDepth()
                           : 1),
        unroll(parts > 1 ? 1 : schedule.unroll), rows(loop.rows.size()),
        across(loop.panels.size() * loop.masks.size() - loop.missing),
        // A single sum waits for itself, whatever is loaded ahead.
        isPipelined(schedule.pipelineLmul && rows * across > 1 && parts == 1),
        spreadsScalars(vectors.lmul() >= schedule.pipelineLmul),
        prefetches(schedule.prefetch), batch(chooseBatch()), scales(across) {
    state.sums = sums;
    for (auto [cursors, views] : {std::pair(&state.rows, &loop.rows),
                                  std::pair(&state.panels, &loop.panels),
                                  std::pair(&state.ahead, &loop.ahead),
                                  std::pair(&state.copies, &loop.copies)})
      for (Value view : *views)
        cursors->emplace_back(b, view,
                              vectors.machine().indexedLoads && !isPipelined &&
                                  cursors != &state.ahead);
  }

  Values emit() {
    if (loop.scales.empty()) {
      emitDepth(0, loop.depth);
      return state.sums;
    }
    ScaleGroups groups(b, loop.scaleGroups, loop.depth);
    carry(groups.first, groups.end, 1, [&](Index group) {
      loadScales(group);
      emitDepth(groups.beginOf(group), groups.endOf(group));
    });
    return state.sums;
  }

private:
  /// RVV widens at one element width and multiplies at another, and an in-order
  /// core stalls at each change. So the weights of as many updates as the
  /// registers hold are widened together. Returns their number, or 0.
  int64_t chooseBatch() const {
    const InstructionSet &machine = vectors.machine();
    int64_t lmul = vectors.lmul();
    bool isHalf = loop.decodes && multiplier.rhs.isF16();
    bool isByte = multiplier.instruction == Instruction::I16;
    if (!isPipelined || machine.masking != Masking::Length || lmul < 4 ||
        !(isHalf || isByte))
      return 0;
    auto columns = static_cast<int64_t>(across);
    int64_t room =
        machine.vectorRegisters - static_cast<int64_t>(rows) * columns * lmul;
    // A vector is there as it was loaded, and at twice that size.
    int64_t each = 3 * lmul * bytesOf(multiplier.rhs) / 4;
    // Bytes can also be widened without a change, at twice the cost.
    int64_t least = isByte ? 4 : 2;
    for (int64_t updates = unroll; updates * columns >= least; --updates)
      if (unroll % updates == 0 && updates * columns * each <= room)
        return updates;
    return 0;
  }

  void emitDepth(Index begin, Index end) {
    Index unrolled = end - (end - begin) % unroll;
    if (isPipelined)
      emitPipelined(begin, unrolled);
    else
      repeat(begin, unrolled, unroll * parts, [&] {
        prefetchStored();
        emitRound([&](int64_t) {
          update();
          vectors.keepOrder();
        });
      });
    if (std::optional<int64_t> rest = (end - unrolled).constant();
        rest && isPipelined)
      repeat(unrolled, end, unroll, [&] {
        for (int64_t i = 0; i < *rest; ++i)
          update();
      });
    else
      repeat(unrolled, end, 1, [&] { update(); });
  }

  void carry(Index begin, Index end, Index increment,
             function_ref<void(Index)> body) {
    Values initial = state.settle(b);
    state.resume(emitFor(b, begin, end, increment, initial,
                         [&](Index counter, ValueRange carried) {
                           state.resume(carried);
                           body(counter);
                           return state.settle(b);
                         }));
  }

  void repeat(Index begin, Index end, Index increment,
              function_ref<void()> round) {
    carry(begin, end, increment, [&](Index counter) {
      for (Cursor &cursor : state.cursors())
        cursor.startRound(b, counter);
      round();
    });
  }

  void prefetchStored() {
    if (!loop.decodes || !prefetches || loop.scales.empty())
      return;

    int64_t bytes = bytesOf(multiplier.storedType());
    for (Cursor &panel : state.panels) {
      int64_t roundBytes =
          strideOf(b, panel.view, 0).constant().value_or(0) * unroll * bytes;
      for (int64_t line = 0; line < roundBytes; line += kCacheLine)
        prefetch(panel.view, {0, (kBytesAhead + line) / bytes});
    }
  }

  void prefetch(Value view, ArrayRef<Index> at) {
    memref::PrefetchOp::create(b, view, valuesOf(b, at), /*isWrite=*/false,
                               /*localityHint=*/3, /*isDataCache=*/true);
  }

  void loadScales(Index group) {
    size_t each = across / loop.scales.size();
    for (size_t column = 0; column < across; ++column) {
      Value view = loop.scales[column / each];
      Index offset = vectors.lanes() * static_cast<int64_t>(column % each);
      scales[column] = multiplier.loadScaling(
          view, loop.zeros.empty() ? Value() : loop.zeros[column / each], group,
          offset, {});
      if (prefetches)
        prefetch(view, {group + kGroupsAhead, offset});
    }
  }

  void emitRound(function_ref<void(int64_t)> emitUpdate) {
    for (Cursor &cursor : state.ahead) {
      auto [view, at] = cursor.position(b);
      vectors.prefetch(view, at);
      cursor.move();
    }
    for (int64_t i = 0; i < unroll; ++i)
      emitUpdate(i);
  }

  /// The last round is written out again without the loads that would run
  /// past the end of K.
  void emitPipelined(Index begin, Index unrolled) {
    Values skipped = state.settle(b);
    auto run = [&] {
      for (size_t row = 0; row < rows; ++row)
        state.loaded.push_back(loadElement(row));
      for (size_t i = 0; i < std::max<size_t>(batch * across, 1); ++i)
        state.loaded.push_back(loadVector(i % across));
      repeat(begin + unroll, unrolled, unroll,
             [&] { emitRound([&](int64_t i) { pipelinedUpdate(i, false); }); });
      emitRound([&](int64_t i) { pipelinedUpdate(i, true); });
      state.loaded.clear();
      return state.settle(b);
    };
    state.resume(emitChoice(b, unrolled > begin, run, [&] { return skipped; }));
  }

  Value loadElement(size_t row) {
    Cursor &cursor = state.rows[row];
    auto [view, at] = cursor.position(b);
    cursor.move();
    return multiplier.leftOperand(memref::LoadOp::create(b, view, at.get(b)));
  }

  Value maskOf(size_t column) const {
    return loop.masks[column % loop.masks.size()];
  }

  Cursor &panelOf(size_t column) {
    return state.panels[column / loop.masks.size()];
  }

  Value loadVector(size_t column) {
    auto inPanel = static_cast<int64_t>(column % loop.masks.size());
    auto visit = [&](Cursor &panel) {
      auto [view, at] = panel.position(b);
      if (inPanel + 1 == std::ssize(loop.masks) || column + 1 == across)
        panel.move();
      return std::pair(view, Indices{at, vectors.lanes() * inPanel});
    };
    auto [view, at] = visit(panelOf(column));
    Value vector = vectors.load(view, at, maskOf(column));
    if (!state.copies.empty()) {
      if ((at[1] % (kCacheLine / sizeof(float))).is(0))
        prefetch(view, {at[0] + kRowsAhead, at[1]});
      auto [copy, to] = visit(state.copies[column / loop.masks.size()]);
      vectors.store(vector, copy, to, maskOf(column));
    }
    return vector;
  }

  Value decode(Value vector, size_t column, int64_t part = 0) {
    return loop.decodes ? multiplier.decode(vector, part, scales[column])
                        : vector;
  }

  void accumulate(size_t row, size_t column, Value element, Value vector) {
    Value &sum = state.sums[row * across + column];
    sum = multiplier.accumulate(element, vector, sum, maskOf(column));
  }

  /// One row of the panels.
  void update() {
    Values loaded(across);
    for (int64_t part = 0; part < parts; ++part)
      multiply([&](size_t column) {
        if (part == 0)
          loaded[column] = loadVector(column);
        return decode(loaded[column], column, part);
      });
  }

  /// Holds whichever operand takes fewer registers, and streams the other.
  void multiply(function_ref<Value(size_t column)> weightsOf) {
    Values held;
    if (vectors.machine().scalarMultiplier || rows < across) {
      for (size_t row = 0; row < rows; ++row)
        held.push_back(loadElement(row));
      // Left alone, LLVM loads two neighbours at once.
      bool hasOneRegisterLeft =
          !vectors.machine().scalarMultiplier &&
          rows * (across + 1) + 1 == vectors.machine().vectorRegisters;
      for (size_t column = 0; column < across; ++column) {
        if (hasOneRegisterLeft && column > 0)
          vectors.keepOrder();
        Value vector = weightsOf(column);
        for (size_t row = 0; row < rows; ++row)
          accumulate(row, column, held[row], vector);
      }
      return;
    }
    for (size_t column = 0; column < across; ++column)
      held.push_back(weightsOf(column));
    for (size_t row = 0; row < rows; ++row) {
      Value element = vectors.splat(loadElement(row));
      for (size_t column = 0; column < across; ++column)
        accumulate(row, column, element, held[column]);
    }
  }

  /// Every load is issued while the multiply-adds of the one before it run.
  /// An in-order core also finishes its instructions in order, so a short one
  /// behind a long one waits. Hence nothing short follows a vector load, and
  /// the scalar work is dealt out over the multiply-adds that can hide it.
  void pipelinedUpdate(int64_t inRound, bool isLastRound) {
    bool loadsNextUpdate = !isLastRound || inRound + 1 < unroll;
    // A short vector's multiply-add hides a load, but no addition beside it.
    bool movesRows = !isLastRound && inRound + 1 == unroll &&
                     (vectors.lmul() >= 4 || vectors.lanes().is(1));
    size_t firstInBatch = batch ? inRound % batch * across : 0;
    if (batch && firstInBatch == 0)
      widened = llvm::map_to_vector(
          ArrayRef(state.loaded).drop_front(rows), [&](Value stored) {
            return multiplier.microKernel().decode(multiplier, stored, 0);
          });

    Values elements(ArrayRef(state.loaded).take_front(rows));
    size_t elementsLoaded = loadsNextUpdate ? 0 : rows;
    std::deque<Cursor *> toMove;
    auto loadElementsUpTo = [&](size_t count) {
      for (; elementsLoaded < std::min(count, rows); ++elementsLoaded) {
        state.loaded[elementsLoaded] = loadElement(elementsLoaded);
        if (movesRows)
          toMove.push_back(&state.rows[elementsLoaded]);
      }
    };
    auto loadVectorAfter = [&](size_t column) {
      if (batch ? isLastRound && inRound + batch >= unroll
                : column + 1 == across && !loadsNextUpdate)
        return;
      size_t next = batch ? column : (column + 1) % across;
      state.loaded[rows + (batch ? firstInBatch + column : 0)] =
          loadVector(next);
      toMove.push_back(&panelOf(next));
    };

    for (size_t column = 0; column < across; ++column) {
      Value vector = state.loaded.back();
      if (rows == 1 && !batch)
        loadVectorAfter(column);
      vector = batch ? widened[firstInBatch + column] : decode(vector, column);
      for (size_t row = 0; row < rows; ++row) {
        accumulate(row, column, elements[row], vector);
        if (rows == 1 && batch) {
          loadElementsUpTo(column + 1 == across ? 1 : 0);
          loadVectorAfter(column);
          panelOf(column).settle(b);
        } else if (rows > 1 && row == (spreadsScalars ? 0 : rows - 1)) {
          loadVectorAfter(column);
        } else if (spreadsScalars) {
          loadElementsUpTo(column * rows + row + 1);
          if (!toMove.empty()) {
            toMove.front()->settle(b);
            toMove.pop_front();
          }
        }
      }
    }
    loadElementsUpTo(rows);
    for (Cursor *cursor : toMove)
      cursor->settle(b);
  }

  Emitter &b;
  const Vectors &vectors;
  const Multiplier &multiplier;
  const DepthLoop &loop;
  /// The updates in one row of the panels.
  int64_t parts;
  int64_t unroll;
  size_t rows;
  /// The vectors in a row of the tile.
  size_t across;
  bool isPipelined;
  bool spreadsScalars;
  bool prefetches;
  /// The updates whose weights are widened together, and those weights.
  int64_t batch;
  Values widened;
  /// Those of the current group, for each vector in a row; or nulls.
  SmallVector<Scaling> scales;
  LoopState state;
};
} // namespace

Values emitDepthLoop(Emitter &b, const Vectors &vectors,
                     const Multiplier &multiplier, const Schedule &schedule,
                     const DepthLoop &loop, ValueRange sums) {
  return DepthLoopEmitter(b, vectors, multiplier, schedule, loop, sums).emit();
}

} // namespace epifuse
