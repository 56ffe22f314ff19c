// Callers' arrays, which may have any strides and any alignment.

#ifndef EPIFUSE_LIB_CAPI_ARRAYS_H
#define EPIFUSE_LIB_CAPI_ARRAYS_H

#include "epifuse.h"
#include "epifuse/Support/Array.h"

#include <array>

namespace epifuse {

/// Every type that the C API and the kernel cache carry.
constexpr std::pair<int32_t, ElementType> kTypeCodes[] = {
    {EPIFUSE_F32, ElementType::F32},   {EPIFUSE_F16, ElementType::F16},
    {EPIFUSE_BF16, ElementType::BF16}, {EPIFUSE_I32, ElementType::I32},
    {EPIFUSE_I8, ElementType::I8},     {EPIFUSE_U8, ElementType::U8},
    {EPIFUSE_I4, ElementType::I4},     {EPIFUSE_I64, ElementType::I64},
    {EPIFUSE_U4, ElementType::U4},
};

inline std::optional<ElementType> typeWithCode(int64_t code) {
  for (auto [known, type] : kTypeCodes)
    if (known == code)
      return type;
  return std::nullopt;
}

inline int32_t codeOf(ElementType type) {
  for (auto [code, known] : kTypeCodes)
    if (known == type)
      return code;
  llvm_unreachable("an element type has no code");
}

inline llvm::ArrayRef<int64_t> shapeOf(const epifuse_array &array) {
  return {array.shape, static_cast<size_t>(array.rank)};
}

/// What is wrong with the description of an array, or null. All the functions
/// below take arrays that have passed.
const char *findFault(const epifuse_array &array);

epifuse_array viewOf(const Array &array);
/// An Array of that type and shape which has no elements to read.
Array outlineOf(const epifuse_array &array);
llvm::Expected<Array> copyOf(const epifuse_array &array);
/// Both have one type and shape, and do not overlap.
void copyElements(const epifuse_array &from, const epifuse_array &to);

using ElementStrides = std::array<int64_t, EPIFUSE_MAX_RANK>;

/// False if a kernel cannot take the array where it is.
bool findElementStrides(const epifuse_array &array, ElementStrides &strides);

/// The same elements with the last two axes swapped.
epifuse_array transposeOf(epifuse_array array);
/// Whether a kernel can take that where it is, but not the array itself.
bool isTransposedView(const epifuse_array &array);

/// From an array's lowest byte to just past its highest.
struct AddressRange {
  uintptr_t first = 0;
  uintptr_t end = 0;

  bool meets(const AddressRange &other) const {
    return first < other.end && other.first < end;
  }
};
AddressRange addressesOf(const epifuse_array &array);
/// Whether two arrays whose addresses meet are known to take turns, as `x[:,
/// 0]` and `x[:, 1]` do, and so share no byte.
bool areInterleaved(const epifuse_array &left, const epifuse_array &right);
/// Whether each element of `part` is the one of `whole` at the same position.
bool startsWith(const epifuse_array &whole, const epifuse_array &part);

} // namespace epifuse

#endif // EPIFUSE_LIB_CAPI_ARRAYS_H
