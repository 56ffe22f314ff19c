#include "Blocking.h"
#include "Multiplication.h"
#include "Planner.h"
#include "epifuse/Codegen/Emit/Views.h"
#include "epifuse/Dialect/QuantizedOps.h"
#include "epifuse/Dialect/WindowOps.h"

#include "mlir/Dialect/Utils/StaticValueUtils.h"

using namespace mlir;

namespace epifuse {

/// What a schedule that a user has changed must still meet.
static LogicalResult checkSchedule(const Schedule &schedule, MatmulOp op,
                                   const Target &target) {
  const InstructionSet &machine = target.instructions;
  for (const Variant &variant : schedule.variants)
    if (variant.lmul * variant.joined > machine.maxLmul)
      return op.emitError("the schedule's lmul of ")
             << variant.lmul * variant.joined << " registers is above the "
             << machine.maxLmul << " of " << machine.name;
  if ((machine.scalable || op.getRhs().size() > 1) &&
      llvm::any_of(schedule.variants, std::mem_fn(&Variant::missing)))
    return op.emitError("a tile with missing vectors needs one right-hand "
                        "matrix, and vectors of one length");
  if (sumsGroups(op) &&
      llvm::any_of(schedule.variants, [&](const Variant &tile) {
        return tile.decodes || (machine.scalable && tile.panels != tile.joined);
      }))
    return op.emitError(
        "with quantized rows, no tile decodes, and with scalable vectors a "
        "tile over several panels joins them");
  int64_t width = schedule.mainVariant().registersPerPanel() * machine.lanes;
  if (!llvm::isPowerOf2_64(schedule.maxWidth) ||
      (!machine.scalable && schedule.maxWidth != width))
    return op.emitError("the schedule's max_width must be a power of two, and "
                        "with vectors of one length the main tile's width");
  if (schedule.dotLimit && machine.lanes == 1)
    return op.emitError("the schedule's dot_limit needs a target with vectors");
  if (schedule.blockDepth && schedule.streamDepth > schedule.blockDepth)
    return op.emitError("the schedule's stream_depth is above its block_depth");
  Multiplication multiplication = Multiplication::of(op);
  int64_t unit = multiplication.depthUnit();
  if (schedule.blockDepth % unit || schedule.shallowDepth % unit ||
      (unit > 1 && schedule.shallowRows && !schedule.shallowDepth))
    return op.emitError("the schedule's block_depth and shallow_depth must be "
                        "multiples of ")
           << unit << " for these types";
  if (multiplication.copiesLeft() &&
      (!schedule.blockDepth || !schedule.leftRows))
    return op.emitError("the schedule needs a block_depth and left_rows above "
                        "0, to convert the left matrix");
  if (schedule.edges != Edges::Auto &&
      (schedule.variants.size() > 1 || schedule.directElements ||
       schedule.streamRows))
    return op.emitError("only a schedule with auto edges can have several "
                        "variants, direct_elements or stream_rows");
  return success();
}

/// The values of k that a convolution can read side by side in its image: a row
/// of a window, or else one pixel. 0 if its windows are better copied.
static int64_t chooseRunLength(const Schedule &schedule, MatmulOp op) {
  // Starting a K loop costs about as much as copying this many values.
  constexpr int64_t kLeastRun = 16;
  auto windows = op.getLhs().getDefiningOp<WindowsOp>();
  Multiplication multiplication = Multiplication::of(op);
  if (!windows || multiplication.leftType() != multiplication.lhs ||
      multiplication.lhsShift() || multiplication.interleavedRows() > 1 ||
      multiplication.decodes() || multiplication.rhs.isBF16() ||
      !llvm::all_of(op.getRhs(), isPackedAhead))
    return 0;
  int64_t taps = getConstantIntValue(windows.getWindow()[1]).value_or(0);
  int64_t channels = getConstantIntValue(windows.getWindow()[2]).value_or(0);
  if (windows.getDilations()[1] != 1 ||
      windows.getType().getDimSize(WindowsOp::Group) != 1)
    taps = 1;
  for (int64_t length : {taps * channels, channels})
    if (length >= kLeastRun && length <= schedule.blockDepth &&
        length % multiplication.updateDepth() == 0)
      return length;
  return 0;
}

/// Of tiles that lie one below another, each has to begin a block of rows.
static void roundUpToBlocks(Schedule &schedule, int64_t blockRows) {
  for (Variant &tile : schedule.variants) {
    int64_t most = tile.rows.front();
    if ((tile.panels == 1 || tile.missing) && most % blockRows)
      tile.rows.insert(tile.rows.begin(), most + blockRows - most % blockRows);
  }
}

LogicalResult planProduct(MatmulOp op, const Target &target,
                          const PlanOptions &options) {
  auto emitError = [&] { return op.emitError(); };
  Attribute overrides = op->getAttr(kScheduleAttr);
  Schedule schedule;
  schedule.edges = options.edges;
  // The rest of the plan follows from the edges and the register tiles.
  if (overrides && failed(schedule.assign(overrides, emitError)))
    return failure();
  bool overridesVariants = !schedule.variants.empty();
  (sumsGroups(op) ? planGroupTiles : planRegisterTiles)(schedule, op, target);
  if (overridesVariants) {
    (void)schedule.assign(overrides, emitError);
    if (!target.instructions.scalable)
      schedule.maxWidth = schedule.mainVariant().registersPerPanel() *
                          target.instructions.lanes;
  }
  if (failed((sumsGroups(op) ? planGroupBlocks
                             : planCacheBlocks)(schedule, op, target, options)))
    return failure();
  if (overrides)
    (void)schedule.assign(overrides, emitError);
  roundUpToBlocks(schedule, Multiplication::of(op).interleavedRows());
  if (failed(schedule.verify(emitError)) ||
      failed(checkSchedule(schedule, op, target)))
    return failure();
  op->setAttr(kScheduleAttr, ScheduleAttr::get(op.getContext(), schedule));
  int64_t run = chooseRunLength(schedule, op);
  if (run)
    op->setAttr(kRunAttr, Builder(op).getI64IntegerAttr(run));
  // Blocks that just fit a limited workspace leave no room for a table.
  if (!run ||
      (options.maxWorkspace &&
       std::cmp_greater(scratchBound(op, schedule, op.getStaticExtents()) +
                            kCacheLine,
                        *options.maxWorkspace)))
    op->removeAttr(kRunAttr);
  return success();
}

} // namespace epifuse
