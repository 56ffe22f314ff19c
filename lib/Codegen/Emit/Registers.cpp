#include "epifuse/Codegen/Emit/Registers.h"

#include "epifuse/Codegen/Emit/Lanewise.h"
#include "epifuse/Codegen/Emit/Views.h"
#include "epifuse/Dialect/WindowOps.h"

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

Values vectorControls(Emitter &b, const Vectors &vectors, Value mask) {
  constexpr int64_t kDynamicRounding = 7;
  constexpr int64_t kAgnosticTail = 1;
  Index length =
      mask ? Index(b, mask.getDefiningOp<vector::CreateMaskOp>().getOperand(0))
           : vectors.lanes();
  Type word = b.getIntegerType(vectors.machine().pointerBits);
  auto constant = [&](int64_t value) -> Value {
    return arith::ConstantIntOp::create(b, word, value);
  };
  // Spelled like the length of the loads, so that LLVM sees that it is the
  // same.
  Value lanes =
      b.createOrFold<arith::IndexCastOp>(b.getI32Type(), length.get(b));
  return {constant(kDynamicRounding),
          extendTo(b, lanes, word, /*isUnsigned=*/true),
          constant(kAgnosticTail)};
}

Values loadSegments(Emitter &b, const Vectors &vectors, Value view,
                    int64_t count, Value mask) {
  Type word = b.getIntegerType(vectors.machine().pointerBits);
  VectorType field = vectors.typeOf(b.getF32Type());
  Type bytes = VectorType::get(field.getDimSize(0) * bytesOf(b.getF32Type()),
                               b.getI8Type(), /*scalableDims=*/true);
  Type tuple =
      LLVM::LLVMTargetExtType::get(b.getContext(), "riscv.vector.tuple", bytes,
                                   static_cast<unsigned>(count));
  Value start =
      LLVM::IntToPtrOp::create(b, pointerType(b.getContext()),
                               AddressOp::create(b, word, view).getResult());
  Value stride = arith::IndexCastOp::create(
      b, word, (strideOf(b, view, 1) * sizeof(float)).get(b));
  Value segments = callIntrinsic(
      b, "llvm.riscv.vlsseg" + std::to_string(count), tuple,
      {LLVM::PoisonOp::create(b, tuple), start, stride,
       vectorControls(b, vectors, mask)[1],
       arith::ConstantIntOp::create(b, word, llvm::ConstantLog2<32>())});
  Values fields;
  for (int64_t i = 0; i < count; ++i)
    fields.push_back(
        callIntrinsic(b, "llvm.riscv.tuple.extract", field,
                      {segments, arith::ConstantIntOp::create(b, i, 32)}));
  return fields;
}

} // namespace epifuse
