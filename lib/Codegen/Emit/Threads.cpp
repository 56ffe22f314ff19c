#include "epifuse/Codegen/Emit/Threads.h"

#include "epifuse/Codegen/Emit/Views.h"
#include "epifuse/Dialect/KernelOps.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

using namespace mlir;

namespace epifuse {

StepsOp findEnclosingSteps(Emitter &b) {
  return b.getInsertionBlock()->getParent()->getParentOfType<StepsOp>();
}

Value loadThreadsField(Emitter &b, Value threads, ThreadsField field) {
  Type pointer = threads.getType();
  SmallVector<Type> fields{b.getI32Type(), pointer, pointer};
  int32_t position = llvm::to_underlying(field);
  Value address = LLVM::GEPOp::create(
      b, pointer, LLVM::LLVMStructType::getLiteral(b.getContext(), fields),
      threads, ArrayRef<LLVM::GEPArg>{0, position});
  return LLVM::LoadOp::create(b, fields[position], address);
}

/// The parts by rows and by columns, of `tasks` in all at most, whose largest
/// share takes the least time.
static Indices chooseGrid(Emitter &b, const Workload &work, Index tasks) {
  Index rowUnits = ceilDiv(work.rows, work.rowUnit);
  Index columnUnits = ceilDiv(work.columns, work.columnUnit);
  Values initial = valuesOf(b, {1, 1, 0});
  Values best = emitFor(
      b, 1, min(tasks, rowUnits) + 1, 1, initial,
      [&](Index rowParts, ValueRange carried) {
        Indices best = indicesOf(b, carried);
        Index columnParts = min(tasks / rowParts, columnUnits);
        Index rows = min(ceilDiv(rowUnits, rowParts) * work.rowUnit, work.rows);
        Index columns = min(ceilDiv(columnUnits, columnParts) * work.columnUnit,
                            work.columns);
        // Fetching a row of the left matrix costs about two columns.
        Index cost = (rows + work.rowsOfOverhead) * columns + rows * 2;
        // With many rows, the next step divides those, and results that were
        // divided by columns have to change cores.
        constexpr int64_t kManyRows = 128;
        constexpr int64_t kWorkOfMove = 16;
        cost =
            cost + select(work.rows >= kManyRows && columnParts > 1,
                          rows * columns / max(work.depth / kWorkOfMove, 1), 0);
        Condition isBetter = equal(rowParts, 1) || cost < best[2];
        return valuesOf(b, {select(isBetter, rowParts, best[0]),
                            select(isBetter, columnParts, best[1]),
                            select(isBetter, cost, best[2])});
      });
  return indicesOf(b, ValueRange(best).take_front(2));
}

/// The start and the end of one of `parts` nearly equal ranges of `size`.
static Indices rangeOf(Index part, Index parts, Index size, Index unit) {
  Index units = ceilDiv(size, unit);
  Index each = units / parts;
  Index rest = units - each * parts;
  auto start = [&](Index i) {
    return min((i * each + min(i, rest)) * unit, size);
  };
  return {start(part), start(part + 1)};
}

void emitShares(Emitter &b, StringRef symbol, const Workload &work,
                function_ref<void(const Share &)> body) {
  StepsOp steps = findEnclosingSteps(b);
  // A product with few rows takes as long as its weights take to arrive.
  Index elements = max(work.rows, work.rowsOfOverhead) * work.columns;
  auto worthwhileTasks = [&] {
    return elements / ceilDiv(work.taskWork, max(work.depth, 1));
  };
  bool isStatic =
      work.rows.constant() && work.columns.constant() && work.depth.constant();
  if (!steps || Index(b, steps.getThreadCount()).is(1) ||
      (isStatic && (worthwhileTasks() < 2).is(true))) {
    body({0, work.rows, 0, work.columns, steps ? steps.getScratch() : Value()});
    return;
  }

  // Small problems are spared even the divisions.
  constexpr int64_t kSafeFactor = 1 << 15;
  Condition isSmall = elements < kSafeFactor && work.depth < kSafeFactor &&
                      elements * work.depth < 2 * work.taskWork;
  Index threadCount(b, steps.getThreadCount());
  Indices grid = chooseIndices(
      b, threadCount > 1 && !isSmall,
      [&] {
        Index tasks = min(threadCount, worthwhileTasks());
        return chooseIndices(
            b, tasks > 1, [&] { return chooseGrid(b, work, tasks); },
            [] { return Indices{1, 1}; });
      },
      [] { return Indices{1, 1}; });
  Index tasks = grid[0] * grid[1];

  auto parallel = ParallelOp::create(b, (symbol + ".share").str(),
                                     steps.getThreads(), tasks.get(b));
  Block *block =
      b.createBlock(&parallel.getRegion(), {}, b.getIndexType(), b.getLoc());
  Index task(b, block->getArgument(0));
  Indices bounds = chooseIndices(
      b, tasks > 1,
      [&] {
        Index rowPart = task / grid[1];
        Indices both = rangeOf(rowPart, grid[0], work.rows, work.rowUnit);
        both.append(rangeOf(task - rowPart * grid[1], grid[1], work.columns,
                            work.columnUnit));
        return both;
      },
      [&] { return Indices{0, work.rows, 0, work.columns}; });
  Index scratchOffset = task * Index(b, steps.getScratchBytes());
  Share share{bounds[0], bounds[1], bounds[2], bounds[3],
              advanceBytes(b, steps.getScratch(), scratchOffset)};
  if (work.rows.is(1))
    std::tie(share.firstRow, share.endRow) = std::pair(0, 1);
  body(share);
  b.setInsertionPointAfter(parallel);
}

} // namespace epifuse
