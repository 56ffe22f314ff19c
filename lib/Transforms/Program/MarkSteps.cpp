// Lets a profile tell where one step ends and the next begins. The steps' own
// functions stay as they are.

#include "epifuse/Transforms/ProgramPasses.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

using namespace mlir;

namespace epifuse {

bool markSteps(func::FuncOp kernel) {
  auto calls = llvm::to_vector(kernel.getOps<func::CallOp>());
  if (calls.empty())
    return false;
  ImplicitLocOpBuilder b(kernel.getLoc(), kernel);
  auto lap = LLVM::LLVMFuncOp::create(
      b, kLapSymbol,
      LLVM::LLVMFunctionType::get(LLVM::LLVMVoidType::get(b.getContext()),
                                  {b.getI32Type()}));
  auto mark = [&](int64_t finished) {
    Value count = LLVM::ConstantOp::create(b, b.getI32Type(), finished);
    LLVM::CallOp::create(b, lap, ValueRange(count));
  };
  b.setInsertionPoint(calls.front());
  mark(0);
  for (auto [number, call] : llvm::enumerate(calls)) {
    b.setInsertionPointAfter(call);
    mark(number + 1);
  }
  return true;
}

} // namespace epifuse
