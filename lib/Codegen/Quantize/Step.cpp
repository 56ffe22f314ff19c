// The rounding of rows to eight bits as a kind of step. Its loops are the rows,
// then k, and then the elements of the summaries.

#include "epifuse/Dialect/Step.h"
#include "Vectorize.h"
#include "epifuse/Codegen/Steps.h"

#include "llvm/ADT/StringExtras.h"

using namespace mlir;

namespace epifuse {

namespace {
struct QuantizeStep : StepOpInterface::ExternalModel<QuantizeStep, QuantizeOp> {
  Role getRole(Operation *, OpOperand &operand) const {
    return operand.getOperandNumber() == 0 ? Role::Reduced : Role::Result;
  }

  AffineMap getMapOf(Operation *op, OpOperand &operand) const {
    int64_t rank = cast<ShapedType>(operand.get().getType()).getRank();
    bool isSummary = &operand == &cast<QuantizeOp>(op).getSummariesMutable();
    return AffineMap::getMultiDimIdentityMap(rank + 1, op->getContext())
        .dropResult(isSummary ? rank - 1 : rank);
  }

  Value addScalar(Operation *, Value) const {
    llvm_unreachable("the region computes nothing");
  }

  LogicalResult plan(Operation *, const Target &, const PlanOptions &) const {
    return success();
  }

  /// It has no cache blocks, so its tasks come with its vectors.
  void tile(Operation *, const Target &, StringRef) const {}

  void report(Operation *op, const Target &, StepReport &report) const {
    report.extents.pop_back();
    report.extentNames.pop_back();
    report.kind = "quantization";
    report.summary =
        "quantizes " + llvm::join(report.extentNames, " x ") + " to i8";
    if (uint64_t group = cast<QuantizeOp>(op).getGroupDepth())
      report.summary += ", in groups of " + llvm::utostr(group);
    report.operations = {op->getName().getStringRef().str()};
    report.reason = "runs once for all the products that read these rows";
  }
};

struct WholeStep
    : VectorizableOpInterface::ExternalModel<WholeStep, QuantizeOp> {
  LogicalResult vectorize(Operation *op, Emitter &b, const Target &target,
                          StringRef symbol) const {
    vectorizeQuantize(b, target, cast<QuantizeOp>(op), symbol);
    return success();
  }
};
} // namespace

void registerQuantizeStep(DialectRegistry &registry) {
  registry.addExtension(+[](MLIRContext *context, EpifuseDialect *) {
    QuantizeOp::attachInterface<QuantizeStep, WholeStep>(*context);
  });
}

} // namespace epifuse
