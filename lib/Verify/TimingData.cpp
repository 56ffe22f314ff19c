#include "epifuse/Verify/TimingData.h"

#include "OperandUses.h"
#include "epifuse/Driver/Describe.h"
#include "epifuse/Support/Error.h"

#include "mlir/IR/BuiltinOps.h"
#include "llvm/ADT/Sequence.h"

#include <cmath>
#include <random>

using namespace epifuse;
using llvm::Expected;

/// Only integers can be indices, or masks that hide keys by chance.
static Expected<std::vector<OperandUse>>
findUsesOfIntegers(const Program &program, const Signature &signature) {
  if (llvm::all_of(signature.operands, [](const Parameter &operand) {
        return isFloat(operand.elementType);
      }))
    return std::vector<OperandUse>(signature.operands.size());
  mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
  auto module = importProgram(program, context);
  if (!module)
    return module.takeError();
  return findUses(*(*module)->getOps<mlir::func::FuncOp>().begin(), signature)
      .operands;
}

static void fill(Array &array, const OperandUse &use, std::mt19937_64 &random) {
  std::uniform_real_distribution<float> distribution(-1, 1);
  for (size_t index : llvm::seq(array.elementCount())) {
    double value = distribution(random);
    if (isFloat(array.elementType()))
      array.setValue(index, value);
    else if (use.isIndex || use.isMask)
      array.setValue(index, use.isIndex ? 0 : 1);
    else // Every type holds these.
      array.setValue(index, std::floor(std::abs(value) * 7));
  }
}

Expected<Binding> epifuse::bindForTiming(const Program &program,
                                         const Signature &signature,
                                         llvm::ArrayRef<int64_t> sizes,
                                         llvm::StringMap<Array> arrays,
                                         uint64_t seed) {
  auto uses = findUsesOfIntegers(program, signature);
  if (!uses)
    return uses.takeError();
  std::mt19937_64 random(seed);
  for (auto [operand, use] : llvm::zip_equal(signature.operands, *uses)) {
    auto [entry, isNew] = arrays.try_emplace(operand.name);
    if (!isNew)
      continue;
    llvm::SmallVector<int64_t> shape = shapeOf(operand, sizes);
    if (llvm::any_of(shape, [](int64_t extent) { return extent < 0; }))
      return inputError("operand '" + operand.name + "' is " +
                        describeType(operand, signature) +
                        ", which is negative at " +
                        describeSizes(sizes, signature));
    if (llvm::Error error =
            Array::allocate(operand.elementType, shape).moveInto(entry->second))
      return error;
    fill(entry->second, use, random);
  }
  return bindArrays(signature, arrays);
}
