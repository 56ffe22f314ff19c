// Winograd's convolution as a kind of step. Its product is an ordinary one,
// which answers for the weights.

#include "epifuse/Dialect/Step.h"
#include "Patches.h"
#include "epifuse/Codegen/Emit/NarrowIntegers.h"
#include "epifuse/Codegen/Steps.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;

namespace epifuse {

static StepOpInterface productOf(WinogradOp op) {
  return cast<StepOpInterface>(*op.getProduct());
}

/// The extents of the product's loops, at the most.
static Indices productExtents(WinogradOp op, const PatchLayout &layout) {
  return {op.getSide() * op.getSide(), layout.band, layout.products.channels,
          layout.image.channels};
}

namespace {

struct WinogradStep : StepOpInterface::ExternalModel<WinogradStep, WinogradOp> {
  Role getRole(Operation *op, OpOperand &operand) const {
    if (unsigned number = operand.getOperandNumber(); number < 2)
      return number == 0 ? Role::Left : Role::Weights;
    return cast<WinogradOp>(op).isDpsInit(&operand) ? Role::Result
                                                    : Role::Element;
  }

  AffineMap getMapOf(Operation *op, OpOperand &operand) const {
    ArrayAttr maps = cast<WinogradOp>(op).getIndexingMaps();
    return cast<AffineMapAttr>(maps[operand.getOperandNumber()]).getValue();
  }

  Value addScalar(Operation *op, Value scalar) const {
    return appendScalarInput(cast<WinogradOp>(op), scalar, 2);
  }

  /// The pass has planned the product by now.
  LogicalResult plan(Operation *op, const Target &target,
                     const PlanOptions &) const {
    auto step = cast<WinogradOp>(op);
    if (!step.getBand())
      step.setBand(static_cast<uint32_t>(chooseBand(step, target)));
    return narrowIntegers(*step.getEpilogue().getBody(), target);
  }

  LogicalResult checkPlanned(Operation *op) const {
    auto step = cast<WinogradOp>(op);
    if (!step.getBand())
      return emitError(op->getLoc(),
                       "this step has no bands; run epifuse-plan");
    return productOf(step).checkPlanned();
  }

  std::shared_ptr<Packer> getPacker(Operation *op, OpOperand &operand) const {
    auto step = cast<WinogradOp>(op);
    return getRole(op, operand) == Role::Weights
               ? productOf(step).getPacker(step.getProduct().getRhsMutable()[0])
               : nullptr;
  }

  OpFoldResult emitScratchBytes(Operation *op, Emitter &b, const Target &target,
                                ArrayRef<OpFoldResult> extents) const {
    auto step = cast<WinogradOp>(op);
    PatchLayout layout(step, llvm::map_to_vector(extents, [&](auto extent) {
                         return Index::unfold(b, extent);
                       }));
    OpFoldResult inner = productOf(step).emitScratchBytes(
        b, target,
        llvm::map_to_vector(productExtents(step, layout),
                            [&](Index extent) { return extent.fold(b); }));
    return (layout.bytes + Index::unfold(b, inner)).fold(b);
  }

  std::optional<int64_t> boundScratchBytes(Operation *op,
                                           ArrayRef<int64_t> extents) const {
    auto step = cast<WinogradOp>(op);
    PatchLayout layout(step, llvm::map_to_vector(extents, [](int64_t extent) {
                         return Index(ShapedType::isStatic(extent) ? extent
                                                                   : INT32_MAX);
                       }));
    std::optional<int64_t> inner = productOf(step).boundScratchBytes(
        llvm::map_to_vector(productExtents(step, layout), [](Index extent) {
          return extent.constant().value_or(0);
        }));
    return (layout.bytes + inner.value_or(0)).constant();
  }

  void tile(Operation *op, const Target &target, StringRef symbol) const {
    tileWinograd(cast<WinogradOp>(op), target, symbol);
  }

  void report(Operation *op, const Target &, StepReport &report) const {
    auto step = cast<WinogradOp>(op);
    int64_t patch = step.getPatch();
    auto patchesAlong = [&](WinogradOp::Loop loop) {
      return floorDivide(report.extents[loop] + (patch - 1), patch);
    };
    report.extents[WinogradOp::Patch] = report.extents[WinogradOp::Batch] *
                                        patchesAlong(WinogradOp::Row) *
                                        patchesAlong(WinogradOp::Column);
    report.winogradPatch = patch;
    report.rowsSummary =
        llvm::formatv("Winograd F({0}x{0}, 3x3), up to {1} patches at a time",
                      patch, step.getBand().value_or(1));
  }
};

} // namespace

void registerWinogradStep(DialectRegistry &registry) {
  registry.addExtension(+[](MLIRContext *context, EpifuseDialect *) {
    WinogradOp::attachInterface<WinogradStep>(*context);
  });
}

} // namespace epifuse
