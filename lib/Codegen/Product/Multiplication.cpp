#include "Multiplication.h"

#include "epifuse/Dialect/Loops.h"
#include "epifuse/Dialect/WindowOps.h"
#include "epifuse/Weights/PackedLayout.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace epifuse {

/// Whether `weights` are known, and lie from -64 to 64 once they are signed.
static bool isSmallConstant(Value weights, bool isUnsigned) {
  Attribute constant;
  if (!matchPattern(findSource(weights), m_Constant(&constant)))
    return false;
  auto resource = dyn_cast<DenseResourceElementsAttr>(constant);
  ArrayRef<char> bytes = resource
                             ? resource.getData()
                             : cast<DenseElementsAttr>(constant).getRawData();
  return llvm::all_of(bytes, [&](char byte) {
    return std::abs(static_cast<int8_t>(isUnsigned ? byte ^ 0x80 : byte)) <= 64;
  });
}

Multiplication Multiplication::choose(MatmulOp op, const Target &target,
                                      bool reassociate) {
  Type lhs = getElementTypeOrSelf(op.getLhs());
  Type rhs = getElementTypeOrSelf(op.getRhs().front());
  if (BlockFormat blocks = BlockFormat::of(op); sumsGroups(op))
    return {.instruction =
                MicroKernel::chooseForGroups(target, blocks.highBits > 0)
                    .instruction(),
            .lhs = lhs,
            .rhs = rhs,
            .rhsUnsigned = op.getRhsUnsigned(),
            .blocks = blocks};
  const MicroKernel &kernel =
      MicroKernel::choose(lhs, rhs, target, reassociate, [&] {
        return llvm::all_of(op.getRhs(), [&](Value weights) {
          return isSmallConstant(weights, op.getRhsUnsigned());
        });
      });
  return {.instruction = kernel.instruction(),
          .lhs = lhs,
          .rhs = rhs,
          .lhsUnsigned = op.getLhsUnsigned(),
          .rhsUnsigned = op.getRhsUnsigned(),
          .convertsLeft = kernel.convertsLeft(lhs, target.instructions)};
}

Multiplication Multiplication::of(Operation *op) {
  MultiplicationAttr recorded = readMultiplication(op);
  Type f32 = Float32Type::get(op->getContext());
  bool gathersLeft = findWindows(op) != nullptr;
  if (!recorded)
    return {.lhs = f32, .rhs = f32, .gathersLeft = gathersLeft};
  return {.instruction = recorded.getInstruction(),
          .lhs = recorded.getLhs(),
          .rhs = recorded.getRhs(),
          .lhsUnsigned = recorded.getLhsUnsigned(),
          .rhsUnsigned = recorded.getRhsUnsigned(),
          .convertsLeft = recorded.getConvertsLeft(),
          .gathersLeft = gathersLeft,
          .blocks = BlockFormat::of(op)};
}

void Multiplication::recordOn(Operation *op) const {
  blocks.recordOn(op);
  if (isAllF32())
    op->removeAttr(kMultiplicationAttr);
  else
    op->setAttr(kMultiplicationAttr,
                MultiplicationAttr::get(op->getContext(), instruction, lhs, rhs,
                                        lhsUnsigned, rhsUnsigned,
                                        convertsLeft));
}

Type Multiplication::sumType() const {
  Builder builder(lhs.getContext());
  return isInteger() ? Type(builder.getI32Type()) : builder.getF32Type();
}

Type Multiplication::leftUpdateType() const {
  return updateDepth() > 1 ? workingType() : leftType();
}

int64_t Multiplication::storedDepth() const {
  if (!rhs.isInteger(4))
    return updateDepth();
  return isInteger() ? 2 * updateDepth() : 8;
}

int32_t Multiplication::weightBias() const {
  if (rhs.isInteger(4))
    return rhsUnsigned ? static_cast<int32_t>(blocks.zeroPoint) : kNibbleBias;
  return rhsShift() + (microKernel().takesUnsignedWeights() ? 128 : 0);
}

Type Multiplication::storedType() const {
  if (storedDepth() == 1)
    return rhs;
  return IntegerType::get(rhs.getContext(),
                          rhs.getIntOrFloatBitWidth() * storedDepth());
}

} // namespace epifuse
