#include "epifuse/Driver/Describe.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"

using namespace epifuse;

std::string epifuse::describeType(const Parameter &parameter,
                                  const Signature &signature) {
  std::string text;
  for (const Extent &extent : parameter.shape) {
    std::string length = signature.describe(extent);
    text += (extent.terms.size() > 1 ? "(" + length + ")" : length) + "x";
  }
  return text + nameOf(parameter.elementType).str();
}

std::string epifuse::describeType(const Array &array) {
  std::string text;
  for (int64_t extent : array.shape())
    text += std::to_string(extent) + "x";
  return text + nameOf(array.elementType()).str();
}

std::string epifuse::describeSizes(llvm::ArrayRef<int64_t> sizes,
                                   const Signature &signature) {
  if (sizes.empty())
    return "static sizes";
  llvm::SmallVector<std::string> parts;
  for (auto [name, value] : llvm::zip_equal(signature.sizes, sizes))
    parts.push_back(name + "=" + std::to_string(value));
  return llvm::join(parts, " ");
}

std::string epifuse::describeTarget(const Target &target) {
  std::string text = target.instructions.name.str();
  if (!target.abi.empty())
    text += ", " + target.abi;
  if (target.instructions.lanes == 1)
    text += ", no vectors";
  // Zve32f by itself would allow 32 bits. V and SVE guarantee all that is
  // needed.
  if (target.instructions.scalable && target.minVectorBits < 128)
    text += ", VLEN " + std::to_string(target.minVectorBits) + " or more";
  if (!target.tuneCpu.empty())
    text += ", tuned for " + target.tuneCpu;
  return text;
}
