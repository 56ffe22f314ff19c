#include "Registers.h"

#include "epifuse/Codegen/Emit/Views.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;

namespace epifuse {

Value callIntrinsic(Emitter &b, StringRef name, Type result,
                    ValueRange operands) {
  return LLVM::CallIntrinsicOp::create(b, result, b.getStringAttr(name),
                                       operands)
      .getResult(0);
}

Value loadFrom(Emitter &b, Value view, VectorType type) {
  Type element = type.getElementType();
  return vector::TransferReadOp::create(
      b, type, makeView(b, view, element, Index(type.getDimSize(0)), Index(1)),
      valuesOf(b, Index(0)), b.getDimIdentityMap(),
      ub::PoisonOp::create(b, element), Value(), b.getBoolArrayAttr(true));
}

Value reinterpret(Emitter &b, Value vector, Type element) {
  auto type = cast<VectorType>(vector.getType());
  int64_t bits = type.getDimSize(0) * type.getElementTypeBitWidth();
  return LLVM::BitcastOp::create(
      b,
      VectorType::get(bits / element.getIntOrFloatBitWidth(), element,
                      type.isScalable()),
      vector);
}

// LLVM's intrinsics take vectors of any length, and those of the vector dialect
// either fixed or scalable ones.

Value concatenate(Emitter &b, VectorType type, ValueRange parts) {
  if (parts.front().getType() == type)
    return parts.front();
  Value whole = ub::PoisonOp::create(b, type);
  int64_t lane = 0;
  for (Value part : parts) {
    Value at = arith::ConstantIntOp::create(b, lane, 64);
    whole = callIntrinsic(b, "llvm.vector.insert", type, {whole, part, at});
    lane += cast<VectorType>(part.getType()).getDimSize(0);
  }
  return whole;
}

std::array<Value, 2> halvesOf(Emitter &b, Value vector) {
  auto type = cast<VectorType>(vector.getType());
  int64_t lanes = type.getDimSize(0) / 2;
  auto from = [&](int64_t lane) {
    Value at = arith::ConstantIntOp::create(b, lane, 64);
    return callIntrinsic(
        b, "llvm.vector.extract",
        VectorType::get(lanes, type.getElementType(), type.isScalable()),
        {vector, at});
  };
  return {from(0), from(lanes)};
}

} // namespace epifuse
