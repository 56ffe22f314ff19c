#include "epifuse/Runtime/Binding.h"

#include "epifuse/Driver/Describe.h"
#include "epifuse/Support/IndexError.h"
#include "epifuse/Support/MemoryError.h"
#include "epifuse/Support/Text.h"

#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/Support/FormatVariadic.h"

using namespace epifuse;
using llvm::formatv;

llvm::SmallVector<int64_t> epifuse::shapeOf(const Parameter &parameter,
                                            llvm::ArrayRef<int64_t> sizes) {
  return llvm::map_to_vector(parameter.shape, [&](const Extent &extent) {
    return extent.evaluate(sizes);
  });
}

llvm::Error epifuse::checkResultExtents(const Signature &signature,
                                        llvm::ArrayRef<int64_t> sizes) {
  for (const Parameter &result : signature.results)
    for (const Extent &extent : result.shape)
      if (extent.hasNegativeTerms() && extent.evaluate(sizes) < 0)
        return inputError(formatv(
            "result '{0}' is {1}, which is negative at {2}", result.name,
            describeType(result, signature), describeSizes(sizes, signature)));
  return llvm::Error::success();
}

llvm::Expected<Binding>
epifuse::bindArrays(const Signature &signature,
                    const llvm::StringMap<Array> &arrays) {
  Binding binding;
  binding.sizes.resize(signature.sizes.size());
  std::vector<const Parameter *> decidedBy(signature.sizes.size());
  for (const Parameter &operand : signature.operands) {
    auto found = arrays.find(operand.name);
    if (found == arrays.end())
      return inputError(formatv("operand '{0}' has no data; give it a file or "
                                "a number, as in {1}=values.npy",
                                operand.name, quoteForShell(operand.name)));
    const Array &array = binding.operands.emplace_back(found->second);
    auto mismatch = [&](const llvm::Twine &detail) {
      return inputError("operand '" + operand.name + "' is " +
                        describeType(array) + ", but the program takes " +
                        describeType(operand, signature) + detail);
    };
    if (array.elementType() != operand.elementType ||
        array.shape().size() != operand.shape.size())
      return mismatch("");
    for (auto [extent, length] : llvm::zip(operand.shape, array.shape())) {
      std::optional<unsigned> size = extent.asSize();
      if (extent.isStatic() && extent.value() != length)
        return mismatch("");
      if (!size)
        continue;
      if (!decidedBy[*size]) {
        decidedBy[*size] = &operand;
        binding.sizes[*size] = length;
      } else if (binding.sizes[*size] != length) {
        return mismatch(formatv(", and {0} is {1} in operand '{2}'",
                                signature.sizes[*size], binding.sizes[*size],
                                decidedBy[*size]->name));
      }
    }
  }
  for (auto [operand, array] : llvm::zip(signature.operands, binding.operands))
    if (shapeOf(operand, binding.sizes) != array.shape())
      return inputError("operand '" + operand.name + "' is " +
                        describeType(array) + ", but the program takes " +
                        describeType(operand, signature) + " at " +
                        describeSizes(binding.sizes, signature));
  if (llvm::Error error = checkResultExtents(signature, binding.sizes))
    return error;

  for (const Parameter &result : signature.results)
    if (llvm::Error error =
            Array::allocate(result.elementType, shapeOf(result, binding.sizes))
                .moveInto(binding.results.emplace_back()))
      return error;
  for (auto [operand, array] : llvm::zip(signature.operands, binding.operands))
    if (operand.updatedAs)
      llvm::copy(array.bytes(),
                 binding.results[*operand.updatedAs].bytes().begin());
  return binding;
}

llvm::Error epifuse::checkStatus(uint64_t status, const Signature &signature,
                                 llvm::ArrayRef<int64_t> sizes) {
  if (status == llvm::to_underlying(Status::Ok))
    return llvm::Error::success();
  std::string where = describeSizes(sizes, signature);
  if (status == llvm::to_underlying(Status::InvalidSize))
    return memoryError("the sizes are too large for the target's memory, or "
                       "make an extent negative: " +
                       where);
  if (status == llvm::to_underlying(Status::ShapeAssertion))
    return inputError("an assertion of the program on its shapes fails at " +
                      where + "; give operands whose sizes satisfy it");
  if (status == llvm::to_underlying(Status::IndexOutOfRange))
    return llvm::make_error<IndexError>(
        "an index is out of range" + (sizes.empty() ? "" : " at " + where) +
        "; an axis of length n takes the indices from -n to n - 1");
  return llvm::createStringError("the kernel returned status " +
                                 llvm::Twine(status) + " at " + where);
}
