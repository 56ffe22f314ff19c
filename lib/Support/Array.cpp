#include "epifuse/Support/Array.h"

#include "epifuse/Support/FloatMode.h"
#include "epifuse/Support/MemoryError.h"
#include "epifuse/Support/Messages.h"

#include "llvm/ADT/APFloat.h"
#include "llvm/ADT/Sequence.h"
#include "llvm/Support/Alignment.h"
#include "llvm/Support/Endian.h"
#include "llvm/Support/MathExtras.h"

#include <array>
#include <cmath>
#include <cstdlib>

using namespace llvm;

namespace epifuse {

namespace {

struct TypeFacts {
  StringLiteral name;
  size_t bytes;
  std::pair<int64_t, int64_t> range;
};

} // namespace

static constexpr std::array kElementTypes = {
    ElementType::F32, ElementType::F16, ElementType::BF16,
    ElementType::I32, ElementType::I8,  ElementType::U8,
    ElementType::I4,  ElementType::I64, ElementType::U4};

static const TypeFacts &factsOf(ElementType type) {
  static constexpr std::array<TypeFacts, kElementTypes.size()> kFacts = {{
      {"f32", 4, {}},
      {"f16", 2, {}},
      {"bf16", 2, {}},
      {"i32", 4, {INT32_MIN, INT32_MAX}},
      {"i8", 1, {INT8_MIN, INT8_MAX}},
      {"u8", 1, {0, UINT8_MAX}},
      {"i4", 1, {-8, 7}},
      {"i64", 8, {INT64_MIN, INT64_MAX}},
      {"u4", 1, {0, 15}},
  }};
  return kFacts[static_cast<size_t>(type)];
}

ArrayRef<ElementType> allElementTypes() { return kElementTypes; }

StringRef nameOf(ElementType type) { return factsOf(type).name; }

std::optional<ElementType> elementTypeNamed(StringRef name) {
  for (ElementType type : kElementTypes)
    if (nameOf(type) == name)
      return type;
  return std::nullopt;
}

size_t bytesOf(ElementType type) { return factsOf(type).bytes; }

bool isFloat(ElementType type) {
  return type == ElementType::F32 || type == ElementType::F16 ||
         type == ElementType::BF16;
}

std::pair<int64_t, int64_t> rangeOf(ElementType type) {
  return factsOf(type).range;
}

static const fltSemantics &semanticsOfHalf(ElementType type) {
  return type == ElementType::F16 ? APFloat::IEEEhalf() : APFloat::BFloat();
}

Expected<Array> Array::allocate(ElementType type, ArrayRef<int64_t> shape) {
  constexpr size_t kCacheLine = 64;
  size_t bytes = bytesOf(type);
  for (int64_t extent : shape)
    bytes = SaturatingMultiply<size_t>(bytes, extent);
  // Unlike an aligned allocation and a memset, calloc touches no large block.
  void *block = std::calloc(SaturatingAdd(bytes, kCacheLine), 1);
  if (!block)
    return memoryError("an array of " + describeShape(shape) + " " +
                       nameOf(type) + " elements does not fit in memory");
  char *start = static_cast<char *>(block) +
                offsetToAlignedAddr(block, Align(kCacheLine));
  return Array(type, shape, {std::shared_ptr<void>(block, std::free), start});
}

size_t Array::elementCount() const {
  size_t count = 1;
  for (int64_t extent : extents)
    count *= extent;
  return count;
}

/// A constant lies where its file has it, which need not be aligned.
template <typename T>
static T load(const std::shared_ptr<char> &elements, size_t index) {
  return support::endian::read<T>(elements.get() + (index * sizeof(T)),
                                  endianness::native);
}

double Array::valueAt(size_t index) const {
  switch (type) {
  case ElementType::F32:
    return load<float>(storage, index);
  case ElementType::F16:
  case ElementType::BF16:
    return APFloat(semanticsOfHalf(type),
                   APInt(16, load<uint16_t>(storage, index)))
        .convertToDouble();
  case ElementType::I64:
    return static_cast<double>(load<int64_t>(storage, index));
  case ElementType::I32:
    return load<int32_t>(storage, index);
  case ElementType::I8:
  case ElementType::I4:
    return elements<int8_t>()[index];
  case ElementType::U8:
  case ElementType::U4:
    return elements<uint8_t>()[index];
  }
  llvm_unreachable("unknown element type");
}

int64_t Array::integerAt(size_t index) const {
  return type == ElementType::I64 ? load<int64_t>(storage, index)
                                  : static_cast<int64_t>(valueAt(index));
}

void Array::setInteger(size_t index, int64_t value) const {
  if (type == ElementType::I64)
    elements<int64_t>()[index] = value;
  else if (type == ElementType::I32)
    elements<int32_t>()[index] = static_cast<int32_t>(value);
  else
    elements<uint8_t>()[index] = static_cast<uint8_t>(value);
}

bool Array::setValue(size_t index, double value) const {
  if (type == ElementType::F32) {
    auto rounded = static_cast<float>(value);
    elements<float>()[index] = rounded;
    return std::isinf(rounded) == std::isinf(value);
  }
  if (isFloat(type)) {
    APFloat rounded(value);
    bool losesInfo = false;
    rounded.convert(semanticsOfHalf(type), APFloat::rmNearestTiesToEven,
                    &losesInfo);
    elements<uint16_t>()[index] = rounded.bitcastToAPInt().getZExtValue();
    return rounded.isInfinity() == std::isinf(value);
  }
  auto [least, greatest] = rangeOf(type);
  if (value != std::trunc(value) || value < static_cast<double>(least) ||
      value >= static_cast<double>(greatest) + 1)
    return false;
  setInteger(index, static_cast<int64_t>(value));
  return true;
}

Expected<Array> Array::convertTo(ElementType target, StringRef label) const {
  if (target == type)
    return *this;
  Expected<Array> converted = allocate(target, extents);
  if (!converted)
    return converted;
  FloatModeScope defaultMode;
  for (size_t index : seq(elementCount()))
    if (!converted->setValue(index, valueAt(index)))
      return inputError(label + " holds " +
                        describeMisfit(valueAt(index), index, *converted));
  return converted;
}

} // namespace epifuse
