#include "epifuse/Dialect/WinogradOp.h"

#define GET_OP_CLASSES
#include "epifuse/Dialect/WinogradOp.cpp.inc"

using namespace mlir;

namespace epifuse {

void WinogradOp::getEffects(
    SmallVectorImpl<MemoryEffects::EffectInstance> &effects) {
  addBufferEffects(*this, effects);
}

static bool fitsMap(Type type, AffineMap map) {
  auto shaped = dyn_cast<ShapedType>(type);
  return map.getNumDims() == WinogradOp::LoopCount &&
         map.getNumResults() == (shaped ? shaped.getRank() : 0) &&
         map.dropZeroResults().isProjectedPermutation();
}

LogicalResult WinogradOp::verify() {
  Block &body = *getBody();
  if (getPatch() != 2 && getPatch() != 4)
    return emitOpError("needs a patch of 2 or 4");
  ShapedType image = getImage().getType();
  ShapedType weights = getWeights().getType();
  if (!image.hasRank() || image.getRank() != 4 || !weights.hasStaticShape() ||
      weights.getRank() != 3 || !image.getElementType().isF32() ||
      !weights.getElementType().isF32() ||
      weights.getDimSize(0) != getSide() * getSide() ||
      weights.getDimSize(1) != image.getDimSize(3))
    return emitOpError("needs an N x H x W x C image, and a C x O matrix for "
                       "each point, of f32");
  if (getOutputs().empty() || body.getNumArguments() != getNumOperands() + 3 ||
      getIndexingMaps().size() != body.getNumArguments())
    return emitOpError("needs an output, an argument for each operand and "
                       "three more, and a map for each argument");
  auto maps = getIndexingMaps().getAsValueRange<AffineMapAttr>();
  for (TypeRange types :
       {TypeRange(getOperands()), TypeRange(body.getArguments())})
    for (auto [type, map] : llvm::zip(types, maps))
      if (!fitsMap(type, map))
        return emitOpError("has a map that does not fit its operand");
  if (!llvm::hasNItems(body, 2) || !isa<MatmulOp>(body.front()) ||
      !isa<linalg::GenericOp>(body.back()) ||
      getEpilogue().getIteratorTypes().size() != Output + 1 ||
      getEpilogue().getInputs().empty() ||
      getEpilogue().getInputs()[0] != body.getArguments().back())
    return emitOpError("must hold a product, and then a loop over the sums");
  return success();
}

} // namespace epifuse
