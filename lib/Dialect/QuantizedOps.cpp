#include "epifuse/Dialect/QuantizedOps.h"

#include "mlir/IR/Builders.h"

#define GET_OP_CLASSES
#include "epifuse/Dialect/QuantizedOps.cpp.inc"

using namespace mlir;
using namespace epifuse;

static bool holdsFloats(Value array) {
  return isa<Float32Type, Float16Type, BFloat16Type>(
      getElementTypeOrSelf(array));
}

static bool holdsIntegers(Value array, ArrayRef<unsigned> widths) {
  return llvm::any_of(widths, [&](unsigned bits) {
    return getElementTypeOrSelf(array).isSignlessInteger(bits);
  });
}

SmallVector<AffineMap> GroupedProductOp::getMaps() {
  return llvm::to_vector(getIndexingMaps().getAsValueRange<AffineMapAttr>());
}

std::optional<unsigned> GroupedProductOp::getGroupDimension() {
  AffineMap map = getMaps()[getScalesMutable().getOperandNumber()];
  return map.getResultPosition(
      getAffineDimExpr(map.getNumDims() - 1, getContext()));
}

LogicalResult GroupedProductOp::verify() {
  if (!holdsFloats(getLhs()) || !holdsIntegers(getRhs(), {4, 8}) ||
      !holdsFloats(getScales()) ||
      (getZeros() && !holdsIntegers(getZeros(), {4, 8, 32})))
    return emitOpError("multiplies floats by i4 or i8, with scales of floats "
                       "and zeros of i4, i8 or i32");
  SmallVector<AffineMap> maps = getMaps();
  unsigned depth = getType().getRank();
  if (maps.size() != getNumOperands() || depth == 0)
    return emitOpError("needs a map for each operand, and an output with axes");
  for (auto [operand, map] : llvm::zip(getOperands(), maps))
    if (map.getNumDims() != depth + 2 ||
        map.getNumResults() != cast<ShapedType>(operand.getType()).getRank() ||
        !map.dropZeroResults().isProjectedPermutation())
      return emitOpError("has a map that does not fit its operand");

  AffineMap left = maps[0];
  bool isValid =
      left.getNumResults() > 0 &&
      left.getResults().back().isFunctionOfDim(depth) &&
      !left.isFunctionOfDim(depth - 1) && maps[1].isFunctionOfDim(depth - 1) &&
      maps.back() == AffineMap::getMultiDimIdentityMap(depth + 2, getContext())
                         .getSliceMap(0, depth);
  for (auto [number, map] : llvm::enumerate(ArrayRef(maps).drop_back())) {
    bool isMatrix = number < 2;
    isValid &= map.isFunctionOfDim(depth) == isMatrix &&
               !(isMatrix && map.isFunctionOfDim(depth + 1));
    for (unsigned loop : llvm::seq(isMatrix ? 0 : depth))
      isValid &= !map.isFunctionOfDim(loop) || maps[1].isFunctionOfDim(loop);
  }
  if (!isValid)
    return emitOpError("needs k last in lhs, the columns in rhs alone, and "
                       "scales and zeros that follow rhs and the groups");
  return success();
}

void QuantizeOp::getEffects(
    SmallVectorImpl<MemoryEffects::EffectInstance> &effects) {
  addBufferEffects(*this, effects);
}

LogicalResult QuantizeOp::verify() {
  auto source = cast<ShapedType>(getSource().getType());
  auto isLikeSource = [&](Type type) {
    auto array = cast<ShapedType>(type);
    return array.hasRank() && array.getRank() == source.getRank();
  };
  if (!source.hasRank() || source.getRank() == 0 ||
      !llvm::all_of(getOperandTypes(), isLikeSource))
    return emitOpError("needs three arrays of one rank, above 0");
  if (!holdsFloats(getSource()) || !holdsIntegers(getValues(), {8}) ||
      !getElementTypeOrSelf(getSummaries()).isF32())
    return emitOpError("rounds floats to i8, with summaries of f32");
  if (!llvm::hasSingleElement(*getBody()))
    return emitOpError("takes no code in its region");
  return success();
}
