#include "ZeroPoints.h"

#include "Multiplication.h"
#include "epifuse/Codegen/Emit/Lanewise.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace epifuse {

bool needsRowSums(MatmulOp op) {
  return op.getSumType().isInteger() &&
         (!op.getRhsZeros().empty() || Multiplication::of(op).rhsShift());
}

bool needsColumnSums(MatmulOp op) {
  return op.getSumType().isInteger() &&
         (op.getLhsZero() || Multiplication::of(op).lhsShift());
}

void correctSumsInEpilogue(MatmulOp op) {
  if (!needsRowSums(op) && !needsColumnSums(op))
    return;
  Multiplication multiplication = Multiplication::of(op);
  Block &body = *op.getBody();
  auto b = Emitter::atBlockBegin(op.getLoc(), &body);
  Type i32 = b.getI32Type();
  auto addArgument = [&](Type type) {
    return body.addArgument(type, b.getLoc());
  };
  auto addZero = [&](Value zero, bool isUnsigned) -> Value {
    if (!zero)
      return arith::ConstantIntOp::create(b, 0, 32);
    return extendTo(b, addArgument(getElementTypeOrSelf(zero)), i32,
                    isUnsigned);
  };
  auto lessProduct = [&](Value value, Value x, Value y) -> Value {
    return arith::SubIOp::create(b, value, arith::MulIOp::create(b, x, y));
  };

  size_t matrices = op.getRhs().size();
  Value lhsZero = addZero(op.getLhsZero(), op.getLhsUnsigned());
  Values rhsZeros;
  for (size_t i = 0; i < matrices; ++i)
    rhsZeros.push_back(
        addZero(op.getRhsZeros().empty() ? Value() : op.getRhsZeros()[i],
                op.getRhsUnsigned()));

  // R is taken before the shift, which R - K za does not depend on.
  Value rowTerm;
  if (needsRowSums(op)) {
    Value depth = addArgument(i32);
    rowTerm = lessProduct(addArgument(i32), depth, lhsZero);
  }
  for (size_t i = 0; i < matrices; ++i) {
    Value sum = body.getArgument(i);
    auto uses = llvm::to_vector(llvm::make_pointer_range(sum.getUses()));
    if (rowTerm)
      sum = lessProduct(
          sum, apply<arith::AddIOp>(b, rhsZeros[i], multiplication.rhsShift()),
          rowTerm);
    if (needsColumnSums(op))
      sum = lessProduct(
          sum, apply<arith::AddIOp>(b, lhsZero, multiplication.lhsShift()),
          addArgument(i32));
    for (OpOperand *use : uses)
      use->set(sum);
  }
}

} // namespace epifuse
