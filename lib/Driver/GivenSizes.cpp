#include "epifuse/Driver/GivenSizes.h"

using namespace llvm;

namespace epifuse {

std::vector<int64_t> findGivenSizes(const Signature &signature,
                                    ArrayRef<Dimension> given) {
  std::vector<int64_t> values(signature.sizes.size(), kNotGiven);
  for (const Dimension &size : given) {
    bool isExact = is_contained(signature.sizes, size.name);
    for (auto [name, value] : zip(signature.sizes, values))
      if (size.name == (isExact ? name : identifierFor(name)))
        value = size.size;
  }
  return values;
}

bool isLeadingSize(const Signature &signature, unsigned size) {
  for (const Parameter &operand : signature.operands)
    for (auto [axis, extent] : enumerate(operand.shape))
      if (extent.asSize() == size)
        return axis == 0;
  return false;
}

std::vector<int64_t> chooseExampleSizes(const Signature &signature,
                                        ArrayRef<Dimension> given) {
  std::vector<int64_t> values = findGivenSizes(signature, given);
  for (auto [size, value] : enumerate(values))
    if (value == kNotGiven)
      value = isLeadingSize(signature, size) ? 1 : 128;
  return values;
}

} // namespace epifuse
