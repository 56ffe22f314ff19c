#include "epifuse/Dialect/KernelOps.h"

#include "epifuse/Dialect/QuantizedOps.h"
#include "epifuse/Dialect/WindowOps.h"
#include "epifuse/Dialect/WinogradOp.h"

#include "mlir/IR/Builders.h"

#define GET_OP_CLASSES
#include "epifuse/Dialect/KernelOps.cpp.inc"

using namespace mlir;
using namespace epifuse;

void EpifuseDialect::registerKernelOps() {
  addOperations<
#define GET_OP_LIST
#include "epifuse/Dialect/KernelOps.cpp.inc"
      >();
  addOperations<
#define GET_OP_LIST
#include "epifuse/Dialect/QuantizedOps.cpp.inc"
      >();
  addOperations<
#define GET_OP_LIST
#include "epifuse/Dialect/WindowOps.cpp.inc"
      >();
  addOperations<WinogradOp>();
}

LogicalResult WeightOp::verify() {
  ShapedType type = getValue().getShapedType();
  if (!isa<DenseElementsAttr, DenseResourceElementsAttr>(getValue()) ||
      !type.getElementType().isIntOrFloat())
    return emitOpError("holds a dense array of numbers");
  PanelsAttr panels = getPanelsAttr();
  if (!panels)
    return success();
  for (std::optional<unsigned> axis : {panels.getDepth(), panels.getColumn()})
    if (axis >= type.getRank())
      return emitOpError("packs along an axis that its value lacks");
  Type element = panels.getElement();
  if (!llvm::isPowerOf2_64(panels.getWidth()) || !element.isIntOrFloat() ||
      element.getIntOrFloatBitWidth() > 64 ||
      element.getIntOrFloatBitWidth() !=
          panels.getElementDepth() * type.getElementTypeBitWidth())
    return emitOpError("needs panels that are a power of two wide, of elements "
                       "that element_depth values fill");
  return success();
}
