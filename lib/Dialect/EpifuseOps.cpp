#include "epifuse/Dialect/EpifuseOps.h"

#include "epifuse/Dialect/QuantizedOps.h"
#include "epifuse/Dialect/RecurrenceOps.h"

#include "mlir/IR/Builders.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace epifuse;

#include "epifuse/Dialect/EpifuseDialect.cpp.inc"

#define GET_OP_CLASSES
#include "epifuse/Dialect/EpifuseOps.cpp.inc"

void EpifuseDialect::initialize() {
  addOperations<
#define GET_OP_LIST
#include "epifuse/Dialect/EpifuseOps.cpp.inc"
      >();
  registerRecurrenceOps(*this);
  registerAttributes();
  registerKernelOps();
}

Operation *epifuse::createProductStep(OpBuilder &builder, Location loc,
                                      const ProductParts &parts) {
  SmallVector<Type> results = llvm::filter_to_vector(parts.outputs.getTypes(),
                                                     llvm::IsaPred<TensorType>);
  return MatmulOp::create(builder, loc, results, parts.lhs, parts.rhs,
                          parts.starts, parts.inputs, parts.outputs,
                          parts.lhsZero, parts.rhsZeros, parts.scales,
                          builder.getAffineMapArrayAttr(parts.maps),
                          parts.lhsUnsigned, parts.rhsUnsigned);
}

static ArrayRef<int64_t> shapeOf(Value value) {
  auto type = dyn_cast<ShapedType>(value.getType());
  return type ? type.getShape() : ArrayRef<int64_t>();
}

AffineMap MatmulOp::getIndexingMap(OpOperand &operand) {
  return cast<AffineMapAttr>(getIndexingMaps()[operand.getOperandNumber()])
      .getValue();
}

unsigned MatmulOp::getNumLoops() {
  return getIndexingMap(getLhsMutable()).getNumDims();
}

Type MatmulOp::getSumType() {
  if (isa<IntegerType>(getElementTypeOrSelf(getLhs())) && !sumsGroups(*this))
    return IntegerType::get(getContext(), 32);
  return Float32Type::get(getContext());
}

bool MatmulOp::isScale(OpOperand &operand) {
  return operand.getOperandNumber() >= getNumOperands() - getScales().size();
}

SmallVector<int64_t> MatmulOp::getStaticExtents() {
  SmallVector<std::optional<int64_t>> extents(getNumLoops());
  for (OpOperand &operand : (*this)->getOpOperands())
    for (auto [index, size] : llvm::zip(getIndexingMap(operand).getResults(),
                                        shapeOf(operand.get())))
      if (auto loop = dyn_cast<AffineDimExpr>(index);
          loop && !isScale(operand)) {
        std::optional<int64_t> &extent = extents[loop.getPosition()];
        if (!extent || ShapedType::isDynamic(*extent))
          extent = size;
      }
  return llvm::map_to_vector(extents, [](std::optional<int64_t> extent) {
    return extent.value_or(1);
  });
}

void MatmulOp::getEffects(
    SmallVectorImpl<MemoryEffects::EffectInstance> &effects) {
  addBufferEffects(*this, effects);
}

void epifuse::addBufferEffects(
    DestinationStyleOpInterface step,
    SmallVectorImpl<MemoryEffects::EffectInstance> &effects) {
  for (OpOperand &operand : step->getOpOperands()) {
    if (!isa<MemRefType>(operand.get().getType()))
      continue;
    if (step.isDpsInit(&operand))
      effects.emplace_back(MemoryEffects::Write::get(), &operand);
    else
      effects.emplace_back(MemoryEffects::Read::get(), &operand);
  }
}

/// The loops that `operand` cannot depend on.
static SmallVector<unsigned> foreignLoops(MatmulOp op, OpOperand &operand) {
  auto isAmong = [&](MutableOperandRange range) {
    return llvm::is_contained(llvm::make_pointer_range(range), &operand);
  };
  if (&operand == &op.getLhsMutable() ||
      (sumsGroups(op) && &operand == &op->getOpOperands().back()))
    return {op.getColumnLoop()};
  if (isAmong(op.getRhsMutable()) || op.isScale(operand))
    return {op.getRowLoop()};
  if (isAmong(op.getLhsZeroMutable()))
    return {op.getColumnLoop(), op.getDepthLoop()};
  if (isAmong(op.getRhsZerosMutable()))
    return {op.getRowLoop(), op.getDepthLoop()};
  return {op.getDepthLoop()};
}

static bool holdsFloats(Value value) {
  return isa<Float32Type, Float16Type, BFloat16Type>(
      getElementTypeOrSelf(value));
}

static bool holdsIntegers(Value value, unsigned bits) {
  return getElementTypeOrSelf(value).isSignlessInteger(bits);
}

static LogicalResult verifyElementTypes(MatmulOp op) {
  Value lhs = op.getLhs(), rhs = op.getRhs().front();
  for (Value other : op.getRhs())
    if (getElementTypeOrSelf(other) != getElementTypeOrSelf(rhs))
      return op.emitOpError("needs one element type for all of rhs");

  bool integers =
      holdsIntegers(lhs, 8) && holdsIntegers(rhs, 8) && !sumsGroups(op);
  bool quantized =
      (holdsFloats(lhs) || (holdsIntegers(lhs, 8) && sumsGroups(op))) &&
      (holdsIntegers(rhs, 8) || holdsIntegers(rhs, 4));
  if (!integers && !quantized && !(holdsFloats(lhs) && holdsFloats(rhs)))
    return op.emitOpError("multiplies i8 by i8, or floats by floats, i8 or i4");

  if (!integers &&
      (op.getLhsUnsigned() || (op.getRhsUnsigned() && op.getScales().empty())))
    return op.emitOpError("takes unsigned matrices only for i8 by i8");

  SmallVector<Value> zeros = op.getRhsZeros();
  if (op.getLhsZero())
    zeros.push_back(op.getLhsZero());
  for (Value zero : zeros)
    if (!integers || !(holdsIntegers(zero, 8) || holdsIntegers(zero, 32)))
      return op.emitOpError("takes zero points of i8 or i32, for i8 by i8");
  GroupArrays groups(op);
  for (Value zero : groups.zeros)
    if (!holdsIntegers(zero, 4) && !holdsIntegers(zero, 8) &&
        !holdsIntegers(zero, 32))
      return op.emitOpError(
          "takes zero points of i4, i8 or i32 after its scales");
  if (groups.summaries && (groups.scales.empty() ||
                           !getElementTypeOrSelf(groups.summaries).isF32()))
    return op.emitOpError("takes scales for i8 by i8 only before the f32 "
                          "summaries of quantized rows");
  BlockFormat format = BlockFormat::of(op);
  if (format != BlockFormat() &&
      (!groups.summaries || !groups.zeros.empty() || op.getRhs().size() > 1))
    return op.emitOpError("takes blocks only for quantized rows by one matrix "
                          "without zero points");
  for (Value scale : groups.scales) {
    if (!quantized || (!format.blockDepth && !holdsFloats(scale)))
      return op.emitOpError("takes scales of floats, for quantized weights");
    if (failed(format.verify(op, statedGroupDepth(op), rhs, op.getRhsUnsigned(),
                             scale, groups.planes)))
      return failure();
  }
  for (Value start : op.getStarts())
    if (holdsFloats(start) == integers)
      return op.emitOpError("needs starts of the same kind as the sums");
  return success();
}

static LogicalResult verifyIndexing(MatmulOp op) {
  if (op.getIndexingMaps().size() != op->getNumOperands())
    return op.emitOpError("needs one indexing map for each operand");
  if (op.getNumLoops() < 3)
    return op.emitOpError("needs the loops m, n and k");

  for (OpOperand &operand : op->getOpOperands()) {
    AffineMap map = op.getIndexingMap(operand);
    unsigned number = operand.getOperandNumber();
    if (map.getNumDims() != op.getNumLoops() ||
        map.getNumResults() != shapeOf(operand.get()).size() ||
        !map.dropZeroResults().isProjectedPermutation())
      return op.emitOpError("map ")
             << number << " is no projected permutation of its operand's rank";
    for (unsigned foreign : foreignLoops(op, operand))
      if (map.isFunctionOfDim(foreign))
        return op.emitOpError("map ") << number << " must not use d" << foreign;
  }

  AffineMap result = op.getIndexingMap(op.getOutputsMutable()[0]);
  for (OpOperand &output : op.getOutputsMutable())
    if (op.getIndexingMap(output) != result)
      return op.emitOpError("needs one map for all outputs");
  return success();
}

LogicalResult MatmulOp::verify() {
  if (getRhs().empty() || getOutputs().empty())
    return emitOpError("needs a right-hand matrix and an output");
  GroupArrays groups(*this);
  for (auto [name, values] :
       {std::pair{"start", ValueRange(getStarts())},
        std::pair{"zero point", ValueRange(getRhsZeros())},
        std::pair{"scale", groups.scales},
        std::pair{"zero point", groups.zeros}})
    if (!values.empty() && values.size() != getRhs().size())
      return emitOpError("needs no ")
             << name << ", or one for each right-hand matrix";
  if (failed(verifyIndexing(*this)) || failed(verifyElementTypes(*this)))
    return failure();

  auto elementTypes = [](ValueRange values) {
    return llvm::map_to_vector(
        values, [](Value value) { return getElementTypeOrSelf(value); });
  };
  SmallVector<Type> arguments(getRhs().size(), getSumType());
  arguments.append(elementTypes(getInputs()));
  if (!llvm::equal(getBody()->getArgumentTypes(), arguments))
    return emitOpError("epilogue must take the sums, then the inputs");
  auto yield =
      getBody()->empty() ? nullptr : dyn_cast<YieldOp>(getBody()->back());
  if (!yield ||
      !llvm::equal(yield.getOperandTypes(), elementTypes(getOutputs())))
    return emitOpError("epilogue must yield one element for each output");
  return success();
}
