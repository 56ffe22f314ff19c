// Data in host memory: what files hold, constants embed and kernels run on.

#ifndef EPIFUSE_SUPPORT_ARRAY_H
#define EPIFUSE_SUPPORT_ARRAY_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/SmallVector.h"
#include "llvm/ADT/StringRef.h"
#include "llvm/Support/Error.h"

#include <cstdint>
#include <memory>
#include <optional>

namespace epifuse {

/// An I4 or U4 array holds one value to a byte, as an I8 or U8 array does.
enum class ElementType : uint8_t { F32, F16, BF16, I32, I8, U8, I4, I64, U4 };

llvm::ArrayRef<ElementType> allElementTypes();
/// The spelling in operand types, such as "f32".
llvm::StringRef nameOf(ElementType type);
std::optional<ElementType> elementTypeNamed(llvm::StringRef name);
size_t bytesOf(ElementType type);
bool isFloat(ElementType type);
inline bool isNibble(ElementType type) {
  return type == ElementType::I4 || type == ElementType::U4;
}
inline bool isUnsignedInteger(ElementType type) {
  return type == ElementType::U8 || type == ElementType::U4;
}
/// The type whose elements hold those of `type` in an array.
inline ElementType holderOf(ElementType type) {
  if (!isNibble(type))
    return type;
  return type == ElementType::U4 ? ElementType::U8 : ElementType::I8;
}
/// The least and the greatest value of an integer type.
std::pair<int64_t, int64_t> rangeOf(ElementType type);

/// A dense row-major array. Copies share their storage.
class Array {
public:
  Array() = default;
  /// Wraps elements that `data` keeps alive.
  Array(ElementType type, llvm::ArrayRef<int64_t> shape,
        std::shared_ptr<char> data)
      : type(type), extents(shape), storage(std::move(data)) {}

  /// An array of zeros, aligned to a cache line. Fails if memory cannot hold
  /// it.
  static llvm::Expected<Array> allocate(ElementType type,
                                        llvm::ArrayRef<int64_t> shape);

  ElementType elementType() const { return type; }
  llvm::ArrayRef<int64_t> shape() const { return extents; }
  size_t elementCount() const;
  llvm::MutableArrayRef<char> bytes() const {
    return {storage.get(), elementCount() * bytesOf(type)};
  }
  template <typename T>
  llvm::MutableArrayRef<T> elements() const {
    return {reinterpret_cast<T *>(storage.get()), elementCount()};
  }

  /// A double holds every value of every element type but i64.
  double valueAt(size_t index) const;
  /// Of an array of integers. A value that is too large wraps.
  int64_t integerAt(size_t index) const;
  void setInteger(size_t index, int64_t value) const;
  /// Rounds to a float type. False means that `value` is none of an integer
  /// type's values, or is finite and would round to an infinity.
  bool setValue(size_t index, double value) const;
  /// A copy whose elements have gone through `setValue`. `label` is what an
  /// error calls this array.
  llvm::Expected<Array> convertTo(ElementType target,
                                  llvm::StringRef label) const;

private:
  ElementType type = ElementType::F32;
  llvm::SmallVector<int64_t, 4> extents;
  std::shared_ptr<char> storage;
};

} // namespace epifuse

#endif // EPIFUSE_SUPPORT_ARRAY_H
