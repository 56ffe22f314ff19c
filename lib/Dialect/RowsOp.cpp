#include "epifuse/Dialect/EpifuseOps.h"
#include "epifuse/Dialect/Loops.h"
#include "epifuse/Dialect/RecurrenceOps.h"
#include "epifuse/Dialect/WinogradOp.h"

using namespace mlir;

namespace epifuse {

static AffineMap mapAt(RowsOp op, size_t position) {
  return cast<AffineMapAttr>(op.getIndexingMaps()[position]).getValue();
}

AffineMap RowsOp::getIndexingMap(OpOperand &operand) {
  size_t number = operand.getOperandNumber();
  bool isVisible = number == getInputs().size() + getOutputs().size();
  return mapAt(*this, isVisible ? getIndexingMaps().size() - 1 : number);
}

AffineMap RowsOp::getIndexingMap(Value argument) {
  return mapAt(*this, cast<BlockArgument>(argument).getArgNumber());
}

void RowsOp::getEffects(
    SmallVectorImpl<MemoryEffects::EffectInstance> &effects) {
  addBufferEffects(*this, effects);
}

SmallVector<std::optional<unsigned>> findOuterLoops(StepOpInterface step) {
  ArrayAttr maps;
  if (auto rows = dyn_cast<RowsOp>(step->getParentOp()))
    maps = rows.getIndexingMaps();
  else if (auto winograd = dyn_cast<WinogradOp>(step->getParentOp()))
    maps = winograd.getIndexingMaps();
  auto mapOf = [&](Value argument) {
    unsigned number = cast<BlockArgument>(argument).getArgNumber();
    return cast<AffineMapAttr>(maps[number]).getValue();
  };
  SmallVector<std::optional<unsigned>> loops;
  for (auto [argument, dimension] : findLoopExtents(step)) {
    if (!maps) {
      bool isRow = argument &&
                   cast<ShapedType>(argument.getType()).isDynamicDim(dimension);
      loops.push_back(isRow ? std::optional(RecurrenceOp::kRowLoop)
                            : std::nullopt);
      continue;
    }
    auto outer =
        argument ? dyn_cast<AffineDimExpr>(mapOf(argument).getResult(dimension))
                 : nullptr;
    loops.push_back(outer ? std::optional(outer.getPosition()) : std::nullopt);
  }
  return loops;
}

Value findSource(Value array) {
  auto argument = dyn_cast<BlockArgument>(array);
  Operation *outer = argument ? argument.getOwner()->getParentOp() : nullptr;
  if (isa_and_present<WinogradOp>(outer) &&
      argument.getArgNumber() < outer->getNumOperands())
    return outer->getOperand(argument.getArgNumber());
  auto rows = dyn_cast_if_present<RowsOp>(outer);
  if (rows ? llvm::is_contained(rows.getTemporaries(), argument)
           : !isa_and_present<RecurrenceOp>(outer))
    return array;
  return outer->getOperand(argument.getArgNumber());
}

static bool fitsMap(RowsOp op, Type type, AffineMap map) {
  auto shaped = dyn_cast<ShapedType>(type);
  return map.getNumDims() == mapAt(op, 0).getNumDims() &&
         map.getNumDims() >= op.getRowLoops() &&
         map.getNumResults() == (shaped ? shaped.getRank() : 0) &&
         map.dropZeroResults().isProjectedPermutation();
}

LogicalResult RowsOp::verify() {
  Block &band = *getBody();
  if (getOutputs().empty() ||
      band.getNumArguments() < getInputs().size() + getOutputs().size() ||
      getIndexingMaps().size() !=
          band.getNumArguments() + (getVisible() ? 1 : 0))
    return emitOpError("needs an output, an argument for each input and "
                       "output, and a map for each argument and for visible");
  for (OpOperand &operand : (*this)->getOpOperands())
    if (!fitsMap(*this, operand.get().getType(), getIndexingMap(operand)))
      return emitOpError("has a map that does not fit its operand");
  for (Value argument : band.getArguments())
    if (!fitsMap(*this, argument.getType(), getIndexingMap(argument)))
      return emitOpError("has a map that does not fit its argument");
  if (getMaskedLoop().has_value() != (getVisible() != nullptr) ||
      getMaskedLoop() >= mapAt(*this, 0).getNumDims())
    return emitOpError("needs visible and a masked_loop, or neither");
  for (Operation &op : band)
    if (!isa<DestinationStyleOpInterface>(op) || op.getNumResults() != 0)
      return emitOpError("may only hold steps on buffers");
  return success();
}

} // namespace epifuse
