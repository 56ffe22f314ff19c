#include "Blocking.h"
#include "DepthLoop.h"
#include "GroupLoop.h"
#include "MatrixLoop.h"
#include "Parts.h"
#include "epifuse/Codegen/Emit/Lanewise.h"
#include "epifuse/Codegen/Emit/Views.h"
#include "epifuse/Dialect/QuantizedOps.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/UB/IR/UBOps.h"

using namespace mlir;

namespace epifuse {

namespace {
struct Store {
  Value value;
  Value row;
  int64_t vector;
  Value mask;
};

/// One register tile: the sums start, run through one of the K loops, and leave
/// through the epilogue without ever being in memory.
///
/// The sums go by row, then right-hand matrix, then vector.
class TileVectorizer {
public:
  TileVectorizer(Emitter &b, const Target &target, const Schedule &schedule,
                 TileOp op)
      : b(b), schedule(schedule), variant(schedule.variants[op.getVariant()]),
        op(op), vectors(b, target, variant.lmul * variant.joined),
        multiplier(b, target, vectors, Multiplication::of(op)),
        rows(sizeOf(b, op.getLhs(), 0)),
        columns(sizeOf(b, op.getOutputs()[0], 1)),
        matrices(std::ssize(op.getRhs())), across(variant.across()),
        storesSlowly(!target.tuning.streamsFromL2) {}

  void emit() {
    // A vector of unknown length may be longer than what the panels hold. Loads
    // lane by lane would leave the K loop no registers.
    bool isMasked = vectors.machine().scalable ||
                    (schedule.edges == Edges::Dynamic &&
                     vectors.machine().masking != Masking::None) ||
                    op->hasAttr(kMasksLoadsAttr);
    depthMasks = isMasked && variant.panels == 1
                     ? masksFor(sizeOf(b, op.getRhs()[0], 2))
                     : Values(across);
    Condition copies = false;
    if (!op.getCopies().empty())
      copies = sizeOf(b, op.getCopies()[0], 1) > 0;
    Values sums = emitChoice(
        b, copies,
        [&] { return runLoop(variant.rows.front(), 1, op.getCopies()); },
        [&] { return accumulate(variant.rows); });
    // Only a branch around the last updates keeps them out of the rows' guards.
    if (variant.rows.size() == 1 && variant.rows.front() > 1 &&
        !rows.constant())
      vectors.computeNow(sums);

    Condition isWhole = false;
    if (!vectors.masksFreely() && schedule.edges != Edges::Dynamic)
      isWhole = Condition(std::cmp_equal(op.getWholeVectors(), across)) ||
                equal(columns, vectors.lanes() * across);
    emitIf(
        b, isWhole, [&] { finish(sums, Values(across)); },
        [&] { finish(sums, masksFor(columns)); });
  }

private:
  Type sumType() { return op.getBody()->getArgument(0).getType(); }

  Values masksFor(Index count) {
    Values masks(across);
    for (auto i = static_cast<int64_t>(op.getWholeVectors()); i < across; ++i)
      masks[i] = vectors.maskInRow(count, i, across);
    return masks;
  }

  /// Each of `count` rows of `array`, as views. From `sure` on, a row that the
  /// tile lacks stands for its last one.
  Values rowsOf(Value array, int64_t count, int64_t sure) {
    Values views(count, array);
    if (!isView(array))
      return views;
    Index stride = strideOf(b, array, 0);
    views[0] =
        reshapeView(b, array, sizeOf(b, array, 1), strideOf(b, array, 1));
    for (int64_t row = 1; row < count; ++row)
      views[row] = advance(b, views[row - 1],
                           row < sure ? stride : select(rows > row, stride, 0));
    return views;
  }

  Values loadSums(ValueRange arrays, int64_t count, int64_t sure,
                  ArrayRef<Value> masks, ArrayRef<Value> products) {
    auto byRow = llvm::map_to_vector(
        arrays, [&](Value array) { return rowsOf(array, count, sure); });
    Values sums;
    for (int64_t row = 0; row < count; ++row)
      for (const Values &array : byRow)
        for (int64_t i = 0; i < across; ++i) {
          Value sum = vectors.splat(extendTo(
              b, vectors.load(array[row], vectors.lanes() * i, masks[i]),
              sumType()));
          if (!products.empty())
            sum = arith::AddIOp::create(b, sum, products[sums.size()]);
          sums.push_back(sum);
        }
    return sums;
  }

  /// What the sums start from, plus integer `products` if they are given.
  Values startSums(int64_t count, int64_t sure, ArrayRef<Value> products = {}) {
    auto first = [&] {
      if (op.getStarts().empty() && !products.empty())
        return Values(products);
      if (op.getStarts().empty())
        return Values(count * matrices * across, vectors.zero(sumType()));
      return loadSums(op.getStarts(), count, sure, masksFor(columns), products);
    };
    if (op.getSums().empty())
      return first();
    return emitChoice(b, {b, op.getFirst()}, first, [&] {
      return loadSums(op.getSums(), count, sure, depthMasks, products);
    });
  }

  /// A K loop for each run. The rows of `whole` hold their addresses.
  Values emitRuns(const DepthLoop &whole, ValueRange start) {
    int64_t updates = runLengthOf(op) / multiplier.updateDepth();
    return emitFor(
        b, 0, whole.depth / updates, 1, start, [&](Index run, ValueRange sums) {
          DepthLoop loop = whole;
          loop.depth = updates;
          for (Value &row : loop.rows) {
            Value address = memref::LoadOp::create(b, row, run.get(b));
            Value first = LLVM::IntToPtrOp::create(
                b, pointerType(b.getContext()), address);
            row = makeView(b, first, multiplier.leftUpdateType(), loop.depth,
                           Index(1));
          }
          for (Value &panel : loop.panels)
            panel = advance(b, panel, run * (strideOf(b, panel, 0) * updates));
          for (Value &line : loop.ahead)
            line = advance(
                b, line,
                run * (strideOf(b, line, 0) * (updates / schedule.unroll)));
          return emitDepthLoop(b, vectors, multiplier, schedule, loop, sums);
        });
  }

  /// A depth x width view for each panel of each of `arrays`.
  Values panelsOf(ValueRange arrays) {
    Values panels;
    for (Value matrix : arrays) {
      Indices sizes = sizesOf(b, matrix);
      Indices strides = stridesOf(b, matrix);
      Value panel = reshapeView(b, matrix, ArrayRef(sizes).drop_front(),
                                ArrayRef(strides).drop_front());
      for (int64_t i = 0; i < variant.panels / variant.joined; ++i)
        panels.push_back(advance(b, panel, strides[0] * i));
    }
    return panels;
  }

  Values runLoop(int64_t count, int64_t sure, ValueRange copies = {}) {
    bool inBlocks = multiplier.interleavedRows() > 1;
    Values sums = inBlocks ? Values() : startSums(count, sure);
    Values left = rowsOf(op.getLhs(), count, sure);
    Values masks(ArrayRef(depthMasks).take_front(variant.vectors));
    Index depth = sizeOf(b, op.getLhs(), 1);
    // Sums that lie in blocks take in their start once they are rows.
    if (inBlocks)
      return startSums(
          count, sure,
          emitMatrixLoop(multiplier, {.rows = left,
                                      .panels = panelsOf(op.getRhs()),
                                      .masks = masks,
                                      .missing = variant.missing,
                                      .ahead = op.getAhead(),
                                      .depth = depth}));
    GroupArrays groups(op);
    if (groups.summaries)
      return emitGroupLoop(
          multiplier, schedule,
          {.rows = left,
           .summaries = rowsOf(groups.summaries, count, sure),
           .panels = panelsOf(op.getRhs()),
           .scales = panelsOf(groups.scales),
           .zeros = panelsOf(groups.zeros),
           .planes = llvm::map_to_vector(
               groups.planes, [&](Value plane) { return panelsOf(plane); }),
           .masks = masks,
           .depth = depth,
           .groupDepth = {b, op.getScaleGroups().back()},
           .panelsOfEach = variant.panels / variant.joined},
          sums);
    // A loop that packs already keeps the memory busy, and leaves out its share
    // of what lies ahead.
    DepthLoop loop{.rows = left,
                   .panels = panelsOf(op.getRhs()),
                   .masks = masks,
                   .missing = variant.missing,
                   .ahead = copies.empty() ? Values(op.getAhead()) : Values(),
                   .copies = panelsOf(copies),
                   .depth = depth,
                   .decodes = variant.decodes,
                   .scales = groups.scales,
                   .zeros = groups.zeros,
                   .scaleGroups = op.getScaleGroups()};
    return runLengthOf(op)
               ? emitRuns(loop, sums)
               : emitDepthLoop(b, vectors, multiplier, schedule, loop, sums);
  }

  /// Runs the shortest of the K loops for `counts` rows that holds the tile.
  Values accumulate(ArrayRef<int64_t> counts) {
    int64_t fewer = counts.size() > 1 ? counts[1] : 0;
    auto run = [&] {
      Values sums = runLoop(counts.front(), fewer + 1);
      sums.resize(variant.rows.front() * matrices * across,
                  ub::PoisonOp::create(b, sums[0].getType()));
      return sums;
    };
    if (!fewer)
      return run();
    return emitChoice(b, rows > fewer, run,
                      [&] { return accumulate(counts.drop_front()); });
  }

  /// Calls `body` for each row that the tile has, with `arrays` moved to it.
  void forEachRow(Values arrays,
                  function_ref<void(int64_t, ArrayRef<Value>)> body,
                  int64_t row = 0) {
    body(row, arrays);
    if (row + 1 == variant.rows.front())
      return;
    emitIf(b, rows > row + 1, [&] {
      for (Value &array : arrays)
        if (isView(array))
          array = advance(b, array, strideOf(b, array, 0));
      forEachRow(arrays, body, row + 1);
    });
  }

  /// On an in-order core, the scalar work between two rows waits for a store,
  /// and takes as long as a short epilogue. A tile with all its rows needs
  /// none.
  Condition isWorthOwnEpilogue() {
    constexpr size_t kShortEpilogue = 6;
    return Condition(schedule.pipelineLmul && vectors.machine().scalable &&
                     variant.rows.front() > 1 &&
                     op.getBody()->getOperations().size() <= kShortEpilogue) &&
           equal(rows, variant.rows.front());
  }

  void forAllRows(const Values &arrays,
                  function_ref<void(int64_t, ArrayRef<Value>)> body) {
    SmallVector<Values> byRow(variant.rows.front(), arrays);
    for (auto [before, row] : llvm::zip(byRow, llvm::drop_begin(byRow)))
      for (auto [above, array] : llvm::zip_equal(before, row))
        if (isView(array))
          array = advance(b, above, strideOf(b, above, 0));
    for (auto [row, moved] : llvm::enumerate(byRow))
      body(static_cast<int64_t>(row), moved);
  }

  Value load(Value array, int64_t vector, Value mask) {
    return vectors.load(array, {0, vectors.lanes() * vector}, mask);
  }
  void store(const Store &what) {
    vectors.store(what.value, what.row, {0, vectors.lanes() * what.vector},
                  what.mask);
  }

  void finish(ArrayRef<Value> sums, ArrayRef<Value> masks) {
    auto keepSums = [&] {
      forEachRow(op.getSums(), [&](int64_t row, ArrayRef<Value> arrays) {
        for (int64_t matrix = 0; matrix < matrices; ++matrix)
          for (int64_t i = 0; i < across; ++i)
            store({sums[(row * matrices + matrix) * across + i], arrays[matrix],
                   i, masks[i]});
      });
    };
    Condition isLast = op.getSums().empty() ? true : Condition(b, op.getLast());
    emitIf(b, isLast, [&] { runEpilogue(sums, masks); }, keepSums);
  }

  /// An input is bounded exactly as the store is, unless it has been padded.
  Value loadInput(int64_t number, Value array, int64_t vector,
                  ArrayRef<Value> masks) {
    bool isPadded = llvm::is_contained(op.getPaddedInputs(), number);
    return load(array, vector, isPadded ? depthMasks[vector] : masks[vector]);
  }

  Value position(unsigned loop, int64_t row, int64_t vector) {
    Indices at = indicesOf(b, op.getPosition());
    if (loop + 1 == at.size())
      return vectors.count(at[loop] + vectors.lanes() * vector);
    return (loop + 2 == at.size() ? at[loop] + row : at[loop]).get(b);
  }

  void runEpilogue(ArrayRef<Value> sums, ArrayRef<Value> masks) {
    int64_t inputs = std::ssize(op.getInputs());
    Values held(inputs * across);
    if (schedule.holdRowVectors && variant.panels == 1)
      for (auto [number, input] : llvm::enumerate(op.getInputs()))
        for (int64_t i = 0;
             i < across && isView(input) && hasStride(input, 0, 0); ++i)
          held[number * across + i] = loadInput(number, input, i, masks);

    Values arrays(op.getInputs());
    llvm::append_range(arrays, op.getOutputs());
    auto finishRow = [&](int64_t row, ArrayRef<Value> arrays,
                         function_ref<void(const Store &)> emitStore) {
      for (int64_t first = 0; first < across; first += schedule.interleave) {
        auto argument = [&](int64_t number, int64_t copy) {
          int64_t i = first + copy;
          if (number < matrices)
            return sums[(row * matrices + number) * across + i];
          number -= matrices;
          Value vector = held[number * across + i];
          return vector ? vector : loadInput(number, arrays[number], i, masks);
        };
        auto index = [&](unsigned loop, int64_t copy) {
          return position(loop, row, first + copy);
        };
        int64_t i = first;
        for (const Values &results : vectors.map(
                 *op.getBody(), std::min(schedule.interleave, across - first),
                 argument, index)) {
          for (auto [result, output] :
               llvm::zip(results, arrays.drop_front(inputs)))
            emitStore({result, output, i, masks[i]});
          ++i;
        }
      }
    };
    auto storeAtOnce = [&](int64_t row, ArrayRef<Value> moved) {
      finishRow(row, moved, [&](const Store &now) { store(now); });
    };
    // Where stores are the slowest part, each runs beside the next row's work.
    auto storeLate = [&] {
      std::optional<Store> waiting;
      auto replaceWaiting = [&](std::optional<Store> next) {
        if (std::optional<Store> earlier = std::exchange(waiting, next))
          store(*earlier);
      };
      forAllRows(arrays, [&](int64_t row, ArrayRef<Value> moved) {
        finishRow(row, moved, replaceWaiting);
      });
      replaceWaiting(std::nullopt);
    };
    emitIf(
        b, isWorthOwnEpilogue(),
        [&] { storesSlowly ? storeLate() : forAllRows(arrays, storeAtOnce); },
        [&] { forEachRow(arrays, storeAtOnce); });
  }

  Emitter &b;
  const Schedule &schedule;
  const Variant &variant;
  TileOp op;
  Vectors vectors;
  Multiplier multiplier;
  Index rows;
  Index columns;
  int64_t matrices;
  /// The vectors in a row, for each right-hand matrix.
  int64_t across;
  /// A core whose memory cannot keep up with a tile stores at half the rate at
  /// which it computes.
  bool storesSlowly;
  Values depthMasks;
};
} // namespace

void vectorize(Emitter &b, const Target &target, TileOp op) {
  TileVectorizer(b, target, readSchedule(op).value_or(Schedule()), op).emit();
}

} // namespace epifuse
