#include "Packing.h"

#include "Blocking.h"
#include "epifuse/Dialect/Interface.h"
#include "epifuse/Dialect/KernelOps.h"
#include "epifuse/Dialect/QuantizedOps.h"

using namespace mlir;

namespace epifuse {

bool takesPanels(OpOperand &operand) {
  auto op = cast<MatmulOp>(operand.getOwner());
  if (!op.isScale(operand))
    return llvm::is_contained(llvm::make_pointer_range(op.getRhsMutable()),
                              &operand);
  // Panels repeat nothing, and a rows step could not cut a batch of them.
  AffineMap map = op.getIndexingMap(operand);
  return sumsGroups(op) && !getElementTypeOrSelf(operand.get()).isInteger(4) &&
         map.isFunctionOfDim(op.getColumnLoop()) &&
         map == op.getIndexingMap(op.getScalesMutable()[0]) &&
         llvm::none_of(llvm::seq(op.getColumnLoop()), [&](unsigned loop) {
           return map.isFunctionOfDim(loop);
         });
}

void emitPanelPacking(Emitter &b, Operation *product, Value matrix,
                      Value panels, bool isWeights) {
  Multiplication multiplication = Multiplication::of(product);
  Schedule planned = readSchedule(product).value_or(Schedule());
  int64_t vectors = planned.mainVariant().vectors;
  int64_t lmul = planned.mainVariant().lmul * planned.tilesPerPanel();
  if (!isWeights || multiplication.readsInPlace())
    PackOp::create(b, matrix, panels, vectors, lmul);
  else
    multiplication.recordOn(ConvertPanelsOp::create(b, matrix, ValueRange(),
                                                    ValueRange(), ValueRange(),
                                                    panels, vectors, lmul));
}

PackedLayout panelLayoutOf(OpOperand &weights) {
  auto op = cast<MatmulOp>(weights.getOwner());
  AffineMap map = op.getIndexingMap(weights);
  auto dimensionOf = [&](unsigned loop) {
    return map.getResultPosition(getAffineDimExpr(loop, op.getContext()));
  };
  Multiplication multiplication = Multiplication::of(op);
  PackedLayout layout = PackedLayout::forPanels(
      map.getNumResults(), dimensionOf(op.getDepthLoop()),
      dimensionOf(op.getColumnLoop()));
  if (op.isScale(weights)) {
    layout.element = getElementTypeOrSelf(weights.get());
    layout.given = elementTypeOf(layout.element, /*isUnsigned=*/false);
    return layout;
  }
  layout.given = elementTypeOf(multiplication.rhs, multiplication.rhsUnsigned);
  layout.element = multiplication.storedType();
  layout.elementDepth = multiplication.storedDepth();
  layout.splitsNibbles = multiplication.splitsNibbles();
  layout.hasColumnSums = op.getSumType().isInteger();
  return layout;
}

namespace {
class PanelPacker : public Packer {
public:
  explicit PanelPacker(OpOperand &weights)
      : Packer(panelLayoutOf(weights)), op(weights.getOwner()),
        isWeights(!cast<MatmulOp>(op).isScale(weights)) {}

  Index emitWidth(Emitter &b, const Target &target) const override {
    return emitPanelWidth(b, target, schedule()) * schedule().tilesPerPanel();
  }

  int64_t tunedWidth(const Target &target) const override {
    Schedule planned = schedule();
    return std::min(planned.maxWidth,
                    planned.mainVariant().registersPerPanel() *
                        target.tuning.vectorBits / 32) *
           planned.tilesPerPanel();
  }

  void emitPanels(Emitter &b, Value matrix, Value panels,
                  Value sums) const override {
    emitPanelPacking(b, op, matrix, panels, isWeights);
    int64_t lmul = schedule().mainVariant().lmul * schedule().tilesPerPanel();
    if (sums)
      Multiplication::of(op).recordOn(
          ColumnSumsOp::create(b, panels, sums, Condition(true).get(b), lmul));
  }

private:
  /// The planner asks for the layout before there is one.
  Schedule schedule() const { return readSchedule(op).value_or(Schedule()); }

  Operation *op;
  bool isWeights;
};
} // namespace

std::shared_ptr<Packer> createPanelPacker(OpOperand &weights) {
  return std::make_shared<PanelPacker>(weights);
}

} // namespace epifuse
