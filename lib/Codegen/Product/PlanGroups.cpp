// The tiles and blocks of a product whose left rows are quantized. Each sum of
// its tiles is a float and an integer, so they have fewer rows than others.

#include "GroupBlocks.h"
#include "GroupLoop.h"
#include "Planner.h"
#include "epifuse/Codegen/Emit/Views.h"
#include "epifuse/Dialect/QuantizedOps.h"

using namespace mlir;

namespace epifuse {

static Variant chooseMainTile(MatmulOp op, const Target &target) {
  const InstructionSet &machine = target.instructions;
  int64_t matrices = std::ssize(op.getRhs());
  Variant tile;
  int64_t rows = 4;
  if (machine.maxLmul > 1 && Multiplication::of(op).updateDepth() > 1) {
    // Four rows are one block, and the weights are twice as long as the sums.
    tile.lmul = matrices == 1 ? 2 : 1;
  } else if (machine.maxLmul > 1) {
    // A vector of bytes then fills one register.
    tile.lmul = std::max<int64_t>(llvm::bit_floor<uint64_t>(4 / matrices), 1);
    if (!sumsGroupsInShorts(Multiplication::of(op), machine,
                            statedGroupDepth(op),
                            !GroupArrays(op).zeros.empty()))
      rows = 2;
  } else {
    // The integers take half of the registers. The floats are touched once for
    // a group, and can wait on the stack.
    tile.vectors =
        std::max<int64_t>(llvm::bit_floor<uint64_t>(machine.vectorRegisters /
                                                    2 / rows / matrices),
                          1);
    // Without vectors, the pointers need those registers too.
    if (machine.lanes == 1)
      rows = 2;
  }
  for (; rows > 0; --rows)
    tile.rows.push_back(rows);
  return tile;
}

void planGroupTiles(Schedule &schedule, MatmulOp op, const Target &target) {
  const InstructionSet &machine = target.instructions;
  Variant main = chooseMainTile(op, target);
  int64_t rows = op.getStaticExtents()[op.getRowLoop()];
  // Batches may be joined into more rows.
  bool knowsRows = ShapedType::isStatic(rows) && op.getNumBatchLoops() == 0;
  if (knowsRows && rows <= main.rows.front())
    main.rows = {std::max<int64_t>(rows, 1)};
  else if (schedule.edges != Edges::Auto)
    main.rows.truncate(1);
  else if (knowsRows && rows % main.rows.front() == 0)
    // With a loop for fewer rows, the first knows that it has all of its own.
    main.rows.truncate(2);
  schedule.variants = {main};

  Multiplication multiplication = Multiplication::of(op);
  bool servesOneRow = schedule.edges == Edges::Auto &&
                      (ShapedType::isDynamic(rows) || rows == 1);
  // One row has the registers for vectors of twice the length.
  if (servesOneRow && machine.maxLmul > 1 && multiplication.updateDepth() == 1)
    schedule.variants.push_back(
        {.rows = {1}, .lmul = main.lmul, .panels = 2, .joined = 2});
  // One row waits for the memory, which is fastest with four streams. Nibbles
  // have the registers for two.
  else if (servesOneRow && target.tuning.prefetches && !machine.scalable &&
           !multiplication.microKernel().asMatrixKernel())
    schedule.variants.push_back(
        {.rows = {1},
         .vectors = main.vectors,
         .panels = multiplication.rhs.isInteger(4) || op.getRhs().size() > 1
                       ? 2
                       : 4});
  // No machine has longer vectors than 2048 bits, which are 64 lanes.
  schedule.maxWidth =
      main.registersPerPanel() * (machine.scalable ? 64 : machine.lanes);
  schedule.pipelineLmul = machine.lanes > 1 ? target.tuning.pipelineLmul : 0;
}

LogicalResult planGroupBlocks(Schedule &schedule, MatmulOp op,
                              const Target &target,
                              const PlanOptions &options) {
  const Tuning &tuning = target.tuning;
  schedule.blockRows = options.tileRows ? options.tileRows : 1024;
  schedule.blockColumns = options.tileRows ? options.tileColumns : 4096;
  // These three count bytes.
  schedule.blockElements = tuning.l2Bytes / 4;
  schedule.bandElements = tuning.l2Bytes / 2;
  schedule.stripElements = tuning.l1Bytes / 2;
  schedule.prefetch = tuning.prefetches;
  // Integers are about twice as fast as floats.
  schedule.taskWork = 2 * tuning.taskWork();
  if (!options.maxWorkspace)
    return success();

  // Without a bound, the quantized rows have none either, which is reported.
  auto needed = [&] {
    int64_t bytes =
        boundGroupScratch(op, schedule, op.getStaticExtents()).value_or(0);
    return static_cast<uint64_t>(bytes ? bytes + kCacheLine : 0);
  };
  while (needed() > *options.maxWorkspace && schedule.blockElements > 0)
    schedule.blockElements /= 2;
  while (needed() > *options.maxWorkspace && target.instructions.scalable &&
         schedule.maxWidth > 4)
    schedule.maxWidth /= 2;
  if (needed() <= *options.maxWorkspace)
    return success();
  return emitError(op.getLoc())
         << "--max-workspace " << *options.maxWorkspace
         << " is too small: this product needs " << needed()
         << " bytes, and none if its weights and scales are packed (--pack)";
}

} // namespace epifuse
