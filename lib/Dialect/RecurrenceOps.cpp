#include "epifuse/Dialect/RecurrenceOps.h"

#include "mlir/IR/Builders.h"

#define GET_OP_CLASSES
#include "epifuse/Dialect/RecurrenceOps.cpp.inc"

using namespace mlir;

namespace epifuse {

void registerRecurrenceOps(EpifuseDialect &dialect) {
  RegisteredOperationName::insert<RecurrenceOp>(dialect);
  RegisteredOperationName::insert<ColumnsOp>(dialect);
}

AffineMap RecurrenceOp::getIndexingMap(OpOperand &operand) {
  return cast<AffineMapAttr>(getIndexingMaps()[operand.getOperandNumber()])
      .getValue();
}

std::optional<unsigned> RecurrenceOp::findAxis(OpOperand &operand,
                                               unsigned loop) {
  return getIndexingMap(operand).getResultPosition(
      getAffineDimExpr(loop, getContext()));
}

bool RecurrenceOp::isState(OpOperand &operand) {
  return isDpsInit(&operand) &&
         operand.getOperandNumber() < getInputs().size() + getStates();
}

void RecurrenceOp::getEffects(
    SmallVectorImpl<MemoryEffects::EffectInstance> &effects) {
  addBufferEffects(*this, effects);
}

/// Whether the region sees `operand` as the op's description says.
static bool fitsArgument(RecurrenceOp op, OpOperand &operand) {
  AffineMap map = op.getIndexingMap(operand);
  Type seen = op.getArgumentFor(operand).getType();
  auto whole = dyn_cast<ShapedType>(operand.get().getType());
  if (!whole)
    return seen == operand.get().getType() && map.getNumResults() == 0;
  auto part = dyn_cast<MemRefType>(seen);
  if (!part || !whole.hasRank() || part.getRank() != whole.getRank() ||
      part.getElementType() != whole.getElementType() ||
      map.getNumResults() != whole.getRank())
    return false;
  for (auto [axis, inside, outside] :
       llvm::enumerate(part.getShape(), whole.getShape())) {
    bool fits = inside == outside && ShapedType::isStatic(inside);
    if (axis == op.findAxis(operand, RecurrenceOp::kTimeLoop))
      fits = inside == 1;
    else if (axis == op.findAxis(operand, RecurrenceOp::kRowLoop))
      fits = ShapedType::isDynamic(inside) || (fits && inside == 1);
    if (!fits)
      return false;
  }
  return true;
}

LogicalResult RecurrenceOp::verify() {
  if (getOutputs().empty() || getStates() > getOutputs().size() ||
      getBody()->getNumArguments() != getNumOperands() ||
      getIndexingMaps().size() != getNumOperands())
    return emitOpError("needs an output, no more states than outputs, and an "
                       "argument and a map for each operand");
  unsigned loops = getIndexingMap((*this)->getOpOperand(0)).getNumDims();
  for (OpOperand &operand : (*this)->getOpOperands()) {
    AffineMap map = getIndexingMap(operand);
    if (loops <= kRowLoop || map.getNumDims() != loops ||
        !map.dropZeroResults().isProjectedPermutation() ||
        !fitsArgument(*this, operand))
      return emitOpError("has a map or an argument that does not fit operand ")
             << operand.getOperandNumber();
    if ((isDpsInit(&operand) && !findAxis(operand, kRowLoop)) ||
        (isState(operand) && findAxis(operand, kTimeLoop)))
      return emitOpError("needs outputs that have rows, and states that do "
                         "not run along time");
  }
  return success();
}

/// The operand of `op` that `buffer` is, or is some columns of.
static OpOperand &operandBehind(RecurrenceOp op, Value buffer) {
  while (auto part = buffer.getDefiningOp<ColumnsOp>())
    buffer = part.getSource();
  return op->getOpOperand(cast<BlockArgument>(buffer).getArgNumber());
}

/// Whether all operands of `step` agree on the extent of each of its loops.
static bool hasOneExtentForEachLoop(Operation *step, ArrayAttr maps) {
  llvm::SmallDenseMap<AffineExpr, int64_t> extents;
  for (auto [type, map] : llvm::zip(step->getOperandTypes(),
                                    maps.getAsValueRange<AffineMapAttr>()))
    if (auto shaped = dyn_cast<ShapedType>(type))
      for (auto [index, size] : llvm::zip(map.getResults(), shaped.getShape()))
        if (size != (isa<AffineDimExpr>(index)
                         ? extents.try_emplace(index, size).first->second
                         : 1))
          return false;
  return true;
}

LogicalResult RecurrenceOp::verifyRegions() {
  for (Operation &op : *getBody()) {
    if (isa<ColumnsOp>(op))
      continue;
    auto step = dyn_cast<DestinationStyleOpInterface>(op);
    auto maps = op.getAttrOfType<ArrayAttr>(getIndexingMapsAttrName());
    if (!step || !maps || op.getNumResults() != 0)
      return emitOpError("may only hold steps on buffers, and their columns");
    if (!hasOneExtentForEachLoop(&op, maps))
      return emitOpError("holds a step whose operands differ in an extent");
    for (Value written : step.getDpsInits())
      if (!isDpsInit(&operandBehind(*this, written)))
        return emitOpError("holds a step that writes to an input");
    auto product = dyn_cast<MatmulOp>(op);
    if (!product)
      continue;
    // They may be in panels, of which no part can be taken.
    for (Value weights : product.getRhs())
      if (OpOperand &operand = operandBehind(*this, weights);
          !isa<BlockArgument>(weights) || !weights.hasOneUse() ||
          findAxis(operand, kTimeLoop) || findAxis(operand, kRowLoop))
        return emitOpError("needs for each product's weights a whole input of "
                           "their own, without time or rows");
  }
  return success();
}

LogicalResult ColumnsOp::verify() {
  MemRefType whole = getSource().getType();
  MemRefType part = getType();
  int64_t all = whole.getShape().back();
  int64_t count = part.getShape().back();
  if (whole.getElementType() != part.getElementType() ||
      whole.getShape().drop_back() != part.getShape().drop_back() ||
      ShapedType::isDynamic(all) || ShapedType::isDynamic(count) ||
      getFirstAttr().getInt() > all - count)
    return emitOpError("must take a static range of its source's last axis");
  return success();
}

} // namespace epifuse
