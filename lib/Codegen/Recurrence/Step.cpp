// The recurrence as a kind of step. Like a rows step, it asks the steps in its
// region for all that it does not add itself.

#include "Tile.h"
#include "epifuse/Codegen/StepReport.h"
#include "epifuse/Codegen/Steps.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;

namespace epifuse {

/// Where a product in the region takes `operand` as its weights, or null.
static OpOperand *findUseAsWeights(OpOperand &operand) {
  auto op = cast<RecurrenceOp>(operand.getOwner());
  for (OpOperand &use : op.getArgumentFor(operand).getUses())
    if (auto step = dyn_cast<StepOpInterface>(use.getOwner());
        step && step.getRole(use) == Role::Weights)
      return &use;
  return nullptr;
}

namespace {

struct RecurrenceStep
    : StepOpInterface::ExternalModel<RecurrenceStep, RecurrenceOp> {
  Role getRole(Operation *op, OpOperand &operand) const {
    auto recurrence = cast<RecurrenceOp>(op);
    if (recurrence.isDpsInit(&operand))
      return recurrence.isState(operand) ? Role::Accumulator : Role::Result;
    return findUseAsWeights(operand) ? Role::Weights : Role::Reduced;
  }

  AffineMap getMapOf(Operation *op, OpOperand &operand) const {
    return cast<RecurrenceOp>(op).getIndexingMap(operand);
  }

  /// Only a state may be updated in place.
  bool readsAhead(Operation *, OpOperand &input, OpOperand &output) const {
    return &input == &output;
  }

  bool mayFail(Operation *op) const {
    return llvm::any_of(stepsOf(op),
                        [](StepOpInterface step) { return step.mayFail(); });
  }

  Value addScalar(Operation *op, Value scalar) const {
    return appendScalarInput(cast<RecurrenceOp>(op), scalar, 0);
  }

  /// The pass plans the steps in the region by themselves.
  LogicalResult plan(Operation *, const Target &, const PlanOptions &) const {
    return success();
  }

  LogicalResult checkPlanned(Operation *op) const {
    return success(llvm::all_of(stepsOf(op), [](StepOpInterface step) {
      return succeeded(step.checkPlanned());
    }));
  }

  std::shared_ptr<Packer> getPacker(Operation *, OpOperand &operand) const {
    OpOperand *use = findUseAsWeights(operand);
    return use ? cast<StepOpInterface>(use->getOwner()).getPacker(*use)
               : nullptr;
  }

  OpFoldResult emitScratchBytes(Operation *op, Emitter &b, const Target &target,
                                ArrayRef<OpFoldResult> extents) const {
    Index most = 0;
    for (StepOpInterface step : stepsOf(op)) {
      SmallVector<OpFoldResult> own;
      for (int64_t extent : staticExtentsOf(step))
        own.push_back(ShapedType::isDynamic(extent)
                          ? extents[RecurrenceOp::kRowLoop]
                          : b.getIndexAttr(extent));
      most = max(most, Index::unfold(b, step.emitScratchBytes(b, target, own)));
    }
    return most.fold(b);
  }

  std::optional<int64_t> boundScratchBytes(Operation *op,
                                           ArrayRef<int64_t> extents) const {
    int64_t most = 0;
    for (StepOpInterface step : stepsOf(op)) {
      SmallVector<int64_t> own = staticExtentsOf(step);
      llvm::replace(own, ShapedType::kDynamic, extents[RecurrenceOp::kRowLoop]);
      std::optional<int64_t> bytes = step.boundScratchBytes(own);
      if (!bytes)
        return std::nullopt;
      most = std::max(most, *bytes);
    }
    return most;
  }

  void tile(Operation *op, const Target &target, StringRef symbol) const {
    tileRecurrence(cast<RecurrenceOp>(op), target, symbol);
  }

  void report(Operation *op, const Target &, StepReport &report) const {
    report.repeats = report.extents[RecurrenceOp::kTimeLoop];
    report.isRecurrent = true;
    report.rowsSummary =
        llvm::formatv("once for each of {0} time steps{1}",
                      report.extentNames[RecurrenceOp::kTimeLoop],
                      cast<RecurrenceOp>(op).getReverse() ? ", backwards" : "");
  }
};

} // namespace

void registerRecurrenceStep(DialectRegistry &registry) {
  registry.addExtension(+[](MLIRContext *context, EpifuseDialect *) {
    RecurrenceOp::attachInterface<RecurrenceStep>(*context);
  });
}

} // namespace epifuse
