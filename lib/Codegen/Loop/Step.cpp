// The loop as a kind of step: a linalg.generic that no product has taken in.

#include "epifuse/Dialect/Step.h"
#include "Vectorize.h"
#include "epifuse/Codegen/Emit/Cheapen.h"
#include "epifuse/Codegen/Emit/NarrowIntegers.h"
#include "epifuse/Codegen/Steps.h"
#include "epifuse/Dialect/Interface.h"
#include "epifuse/Dialect/Loops.h"
#include "epifuse/Dialect/WindowOps.h"
#include "epifuse/Transforms/WideConversions.h"

#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;

namespace epifuse {

static bool multipliesWindows(linalg::GenericOp loop) {
  if (!findWindows(loop) || loop.getNumReductionLoops() == 0)
    return false;
  for (Operation &op : *loop.getBody())
    if (isa<TotalOp, math::FmaOp, arith::MulFOp, arith::MulIOp>(op))
      return !isa<TotalOp>(op);
  return false;
}

static StringRef kindOf(linalg::GenericOp loop) {
  if (findPick(loop))
    return "lookup";
  if (loop.getNumReductionLoops() == 0)
    return isCopy(loop) ? "copy" : "loop";
  if (!findWindows(loop))
    return "reduction";
  return multipliesWindows(loop) ? "depthwise convolution" : "pool";
}

namespace {
struct LoopStep : StepOpInterface::ExternalModel<LoopStep, linalg::GenericOp> {
  Role getRole(Operation *op, OpOperand &operand) const {
    auto loop = cast<linalg::GenericOp>(op);
    bool reduces = loop.getNumReductionLoops() != 0;
    if (loop.isDpsInput(&operand))
      return reduces ? Role::Reduced : Role::Element;
    if (op->hasAttr(kStartAttr) || findPick(loop) || findTotal(op))
      return Role::Result;
    return reduces || loop.payloadUsesValueFromOperand(&operand)
               ? Role::Accumulator
               : Role::Result;
  }

  AffineMap getMapOf(Operation *op, OpOperand &operand) const {
    return cast<linalg::GenericOp>(op).getMatchingIndexingMap(&operand);
  }

  bool mayFail(Operation *op) const {
    return findPick(cast<linalg::GenericOp>(op)) != nullptr;
  }

  Value addScalar(Operation *op, Value scalar) const {
    return appendScalarInput(cast<linalg::GenericOp>(op), scalar, 0);
  }

  /// A generic that fusion has not seen may be another compiler's.
  LogicalResult plan(Operation *op, const Target &target,
                     const PlanOptions &) const {
    if (!op->hasAttr(kUnfusedAttr))
      return success();
    Block &body = op->getRegion(0).front();
    cheapenClamps(body, target);
    cheapenByteProducts(op, target);
    // What needs 64 bits where vectors lack them becomes scalar code, which a
    // sum in chains never is.
    if (canNarrowIntegers(body, target) || !body.getOps<ChainedAddOp>().empty())
      return narrowIntegers(body, target);
    if (target.instructions.pointerBits == 32)
      expandWideConversions(body);
    return success();
  }

  /// It has no cache blocks, so its tasks come with its vectors.
  void tile(Operation *, const Target &, StringRef) const {}

  void report(Operation *op, const Target &, StepReport &report) const {
    auto loop = cast<linalg::GenericOp>(op);
    report.isDepthwise = multipliesWindows(loop);
    report.kind = kindOf(loop);
    report.summary =
        "loop over " + (report.extents.empty()
                            ? "one element"
                            : llvm::join(report.extentNames, " x "));
    if (auto reason = op->getAttrOfType<StringAttr>(kUnfusedAttr))
      report.reason = reason.str();
  }
};

struct WholeLoop
    : VectorizableOpInterface::ExternalModel<WholeLoop, linalg::GenericOp> {
  LogicalResult vectorize(Operation *op, Emitter &b, const Target &target,
                          StringRef symbol) const {
    vectorizeLoop(b, target, cast<linalg::GenericOp>(op), symbol);
    return success();
  }
};
} // namespace

void registerLoopStep(DialectRegistry &registry) {
  registry.addExtension(+[](MLIRContext *context, linalg::LinalgDialect *) {
    linalg::GenericOp::attachInterface<LoopStep, WholeLoop>(*context);
  });
}

} // namespace epifuse
