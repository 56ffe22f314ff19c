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

static constexpr std::pair<StringLiteral, int64_t BlockFormat::*> kNumbers[] = {
    {"epifuse.high_bits", &BlockFormat::highBits},
    {"epifuse.zero_point", &BlockFormat::zeroPoint},
    {"epifuse.block_depth", &BlockFormat::blockDepth}};
static constexpr StringLiteral kOffsetsAttr = "epifuse.has_offsets";

BlockFormat BlockFormat::of(Operation *op) {
  BlockFormat format{.hasOffsets = op->hasAttr(kOffsetsAttr)};
  for (auto [name, member] : kNumbers)
    if (auto number = op->getAttrOfType<IntegerAttr>(name))
      format.*member = number.getValue().trySExtValue().value_or(-1);
  return format;
}

void BlockFormat::recordOn(Operation *op) const {
  Builder builder(op);
  for (auto [name, member] : kNumbers)
    if (this->*member)
      op->setAttr(name, builder.getI64IntegerAttr(this->*member));
  if (hasOffsets)
    op->setAttr(kOffsetsAttr, builder.getUnitAttr());
}

SmallVector<BlockFormat::Plane, 4> BlockFormat::planes() const {
  SmallVector<Plane, 4> all;
  if (highBits)
    all.push_back(Plane::High);
  if (blockDepth)
    all.push_back(Plane::BlockScales);
  if (hasOffsets)
    all.push_back(Plane::Offsets);
  if (hasOffsets && blockDepth)
    all.push_back(Plane::BlockOffsets);
  return all;
}

int64_t BlockFormat::spanOf(Plane plane, int64_t groupDepth) const {
  if (plane == Plane::High)
    return 32 / highBits;
  return plane == Plane::Offsets ? groupDepth : blockDepth;
}

LogicalResult BlockFormat::verify(Operation *op, int64_t groupDepth, Value rhs,
                                  bool isUnsigned, Value scales,
                                  ValueRange arrays) const {
  if (*this != BlockFormat() &&
      ((groupDepth != 16 && groupDepth != 32) || blockDepth < 0 ||
       blockDepth % groupDepth != 0 || zeroPoint < 0 || zeroPoint > INT8_MAX))
    return op->emitOpError("needs groups of 16 or 32 that divide its blocks, "
                           "and a zero point from 0 to 127");
  if ((highBits || zeroPoint) &&
      (highBits < 0 || highBits > 2 || highBits * groupDepth % 32 != 0 ||
       !holdsIntegers(rhs, {4}) || !isUnsigned))
    return op->emitOpError("takes a zero point, and up to two high bits that "
                           "fill an i32 in a group, only for unsigned i4");
  auto isOfGroups = [&](Value array) {
    return blockDepth ? holdsIntegers(array, {8}) : holdsFloats(array);
  };
  auto fits = [&](Plane plane, Value array) {
    auto type = dyn_cast<ShapedType>(array.getType());
    if (!type || !type.hasRank() || type.getRank() != 2)
      return false;
    if (plane == Plane::High)
      return holdsIntegers(array, {32});
    return plane == Plane::Offsets ? isOfGroups(array) : holdsFloats(array);
  };
  if (!isOfGroups(scales) ||
      !std::ranges::equal(planes(), llvm::to_vector(arrays), fits))
    return op->emitOpError(
        "takes scales and offsets of floats, or of i8 with a block depth, and "
        "a matrix for each plane that its attributes name");
  return success();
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
  if (!(getSummaries() ? holdsIntegers(getLhs(), {8})
                       : holdsFloats(getLhs())) ||
      !holdsIntegers(getRhs(), {4, 8}) ||
      (getZeros() && !holdsIntegers(getZeros(), {4, 8, 32})))
    return emitOpError("multiplies floats, or i8 with summaries, by i4 or i8, "
                       "with zeros of i4, i8 or i32");
  BlockFormat format = BlockFormat::of(*this);
  if (failed(format.verify(*this, getGroupDepthAttr().getInt(), getRhs(),
                           getIsUnsigned(), getScales(), getPlanes())))
    return failure();
  SmallVector<AffineMap> maps = getMaps();
  unsigned depth = getType().getRank();
  if (maps.size() != getOutputMutable().getOperandNumber() + 1 || depth == 0)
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
  if (!getSummaries() && format == BlockFormat())
    return success();
  auto over = [&](unsigned down, unsigned across) {
    return AffineMap::getMultiDimMapWithTargets(4, {down, across},
                                                getContext());
  };
  if (!getQuantizes() || !getGroupDepth() ||
      !llvm::equal(maps,
                   ArrayRef{over(0, 2), over(2, 1), over(3, 1), over(0, 1)}))
    return emitOpError("takes blocks or summaries only with quantizes, a group "
                       "depth, plain matrices and no zeros");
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
