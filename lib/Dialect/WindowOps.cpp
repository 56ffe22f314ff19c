#include "epifuse/Dialect/WindowOps.h"

#include "mlir/IR/Builders.h"
#include "mlir/IR/TypeUtilities.h"

#define GET_OP_CLASSES
#include "epifuse/Dialect/WindowOps.cpp.inc"

using namespace mlir;
using namespace epifuse;

static bool hasRank(Value array, int64_t rank) {
  auto type = cast<ShapedType>(array.getType());
  return type.hasRank() && type.getRank() == rank;
}

LogicalResult WindowsOp::verify() {
  if (!hasRank(getImage(), 4) || !hasRank(getResult(), 5) ||
      getWindow().size() != 3 || getSizes().size() != 5)
    return emitOpError("takes an image of 4 axes and a window of 3, and gives "
                       "5 axes");
  Type element = getElementTypeOrSelf(getImage());
  if (getElementTypeOrSelf(getFill()) != element ||
      getElementTypeOrSelf(getResult()) != element ||
      (isa<ShapedType>(getFill().getType()) && !hasRank(getFill(), 0)))
    return emitOpError("keeps the type of the image, and fills with one "
                       "element of that type");
  for (unsigned axis : {0, 1})
    if (std::min(getStrides()[axis], getDilations()[axis]) < 1 ||
        std::min(getBefore()[axis], getAfter()[axis]) < 0)
      return emitOpError("needs strides and dilations above 0, and no negative "
                         "padding");
  return success();
}

OpOperand *epifuse::findWindows(Operation *step) {
  for (OpOperand &operand : step->getOpOperands())
    if (operand.get().getDefiningOp<WindowsOp>())
      return &operand;
  return nullptr;
}

TotalOp epifuse::findTotal(Operation *loop) {
  auto totals = loop->getRegion(0).getOps<TotalOp>();
  return totals.empty() ? nullptr : *totals.begin();
}
