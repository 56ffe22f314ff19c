#include "StoredArray.h"

#include "epifuse/Support/Error.h"
#include "epifuse/Support/Messages.h"

#include "llvm/Support/Alignment.h"
#include "llvm/Support/Endian.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MathExtras.h"
#include "llvm/Support/Process.h"

#include <algorithm>
#include <array>
#include <sys/mman.h>

using namespace llvm;
namespace endian = llvm::support::endian;

namespace epifuse {

template <typename Number>
static double decodeNumber(const char *element, endianness order) {
  return static_cast<double>(endian::read<Number>(element, order));
}

/// An integer that a double cannot hold is rounded to odd, so that rounding it
/// again to a narrower float gives what rounding once would.
template <typename Integer>
static double decodeWide(const char *element, endianness order) {
  constexpr Integer kExactBelow = Integer{1} << 53;
  constexpr Integer kLowBits = (Integer{1} << 11) - 1;
  auto value = endian::read<Integer>(element, order);
  if ((value / kExactBelow) != 0 && (value & kLowBits) != 0)
    value = (value & ~kLowBits) | (kLowBits + 1);
  return static_cast<double>(value);
}

static double decodeBool(const char *element, endianness) {
  return *element != 0 ? 1 : 0;
}

static constexpr auto kEncodings = std::to_array<Encoding>({
    {"float32", "f4", "F32", 4, ElementType::F32},
    {"float16", "f2", "F16", 2, ElementType::F16},
    {"bfloat16", "V2", "BF16", 2, ElementType::BF16},
    {"int32", "i4", "I32", 4, ElementType::I32},
    {"int8", "i1", "I8", 1, ElementType::I8},
    {"uint8", "u1", "U8", 1, ElementType::U8},
    {"float64", "f8", "F64", 8, ElementType::F32, decodeNumber<double>},
    {"int16", "i2", "I16", 2, ElementType::I32, decodeNumber<int16_t>},
    {"int64", "i8", "I64", 8, ElementType::I32, decodeWide<int64_t>},
    {"uint16", "u2", "U16", 2, ElementType::I32, decodeNumber<uint16_t>},
    {"uint32", "u4", "U32", 4, ElementType::I32, decodeNumber<uint32_t>},
    {"uint64", "u8", "U64", 8, ElementType::I32, decodeWide<uint64_t>},
    {"bool", "b1", "BOOL", 1, ElementType::U8, decodeBool},
    // A search by name finds the row above, so files are i64 only on request.
    {"int64", "i8", "I64", 8, ElementType::I64},
});

ArrayRef<Encoding> allEncodings() { return kEncodings; }

const Encoding &encodingOf(ElementType type) {
  type = holderOf(type);
  return *find_if(kEncodings,
                  [&](const Encoding &known) { return known.type == type; });
}

static Error checkLength(const StoredArray &stored) {
  // Even an empty array's other extents must have a product, for its strides.
  uint64_t bytes = stored.encoding->bytes;
  for (int64_t extent : stored.shape)
    bytes = SaturatingMultiply<uint64_t>(bytes, std::max<int64_t>(extent, 1));
  std::string promise = stored.label + " is damaged: its header promises " +
                        describeShape(stored.shape) + " " +
                        stored.encoding->name.str();
  if (!isUInt<63>(bytes))
    return inputError(promise + ", which is more than any file holds");
  if (is_contained(stored.shape, 0))
    bytes = 0;
  if (bytes == stored.length)
    return Error::success();
  return inputError(promise + ", which is " + Twine(bytes) +
                    " bytes, but it holds " + Twine(stored.length) +
                    (bytes > stored.length ? "; it may be truncated" : ""));
}

/// Gives back the memory of a mapped file's whole pages from `begin` to `end`,
/// which nothing has written to.
static void releasePages(const MemoryBuffer &file, char *begin, char *end) {
  Align page(sys::Process::getPageSizeEstimate());
  auto skipped = static_cast<ptrdiff_t>(offsetToAlignedAddr(begin, page));
  if (file.getBufferKind() == MemoryBuffer::MemoryBuffer_MMap &&
      end - begin > skipped)
    madvise(begin + skipped, alignDown(end - begin - skipped, page.value()),
            MADV_DONTNEED);
}

namespace {
/// The row-major position of each element, in the order of the file.
class Positions {
public:
  explicit Positions(const StoredArray &stored) {
    size_t stride = 1;
    if (stored.columnMajor)
      for (int64_t extent : reverse(stored.shape)) {
        axes.insert(axes.begin(), {extent, stride});
        stride *= extent;
      }
  }

  size_t take() {
    size_t current = axes.empty() ? next++ : next;
    for (Axis &axis : axes) {
      next += axis.stride;
      if (++axis.index < axis.extent)
        break;
      next -= axis.stride * axis.extent;
      axis.index = 0;
    }
    return current;
  }

private:
  struct Axis {
    int64_t extent;
    size_t stride;
    int64_t index = 0;
  };
  /// Empty for a row-major file.
  SmallVector<Axis> axes;
  size_t next = 0;
};
} // namespace

/// A pass over a file holds the pages of this many elements.
constexpr size_t kElementsAtOnce = size_t{1} << 20;

static bool holdsOnlyNibbles(const StoredArray &stored,
                             const FileContents &file, ElementType type) {
  auto least = static_cast<int>(rangeOf(type).first);
  MutableArrayRef<char> rest =
      file->getBuffer().slice(stored.offset, stored.length);
  while (!rest.empty()) {
    MutableArrayRef<char> part = rest.take_front(kElementsAtOnce);
    // Without an early exit, this loop is vectorized.
    uint8_t bits = 0;
    for (char value : part)
      bits |= static_cast<uint8_t>(value - least);
    if (!isUInt<4>(bits))
      return false;
    releasePages(*file, part.begin(), part.end());
    rest = rest.drop_front(part.size());
  }
  return true;
}

/// Fills `array` in one pass over the file, which takes little memory at once.
static Error convert(const StoredArray &stored, const Encoding &encoding,
                     const FileContents &file, const Array &array) {
  bool isCopy = !encoding.decode && encoding.type == array.elementType();
  char *destination = array.bytes().data();
  auto copy = [&](const char *element, char *place) {
    if (stored.byteOrder == endianness::native)
      std::copy_n(element, encoding.bytes, place);
    else
      std::reverse_copy(element, element + encoding.bytes, place);
  };
  Array one = cantFail(Array::allocate(encoding.type, {}));
  auto decode = [&](const char *element) {
    if (encoding.decode)
      return encoding.decode(element, stored.byteOrder);
    copy(element, one.bytes().data());
    return one.valueAt(0);
  };

  Positions positions(stored);
  char *element = file->getBufferStart() + stored.offset;
  for (size_t left = array.elementCount(); left > 0;) {
    char *begin = element;
    size_t count = std::min(left, kElementsAtOnce);
    for (left -= count; count > 0; --count, element += encoding.bytes) {
      size_t position = positions.take();
      if (isCopy)
        copy(element, destination + (position * encoding.bytes));
      else if (double value = decode(element); !array.setValue(position, value))
        return inputError(
            stored.label + " holds " + describeMisfit(value, position, array) +
            (encoding.decode && array.elementType() == ElementType::I32
                 ? "; put ':f32' after the file's name if "
                   "rounding is acceptable, or else ':i64'"
                 : ""));
    }
    releasePages(*file, begin, element);
  }
  return Error::success();
}

/// The bits of uint64 are those of i64, unless the highest is set.
static Error checkUnsigned(const StoredArray &stored, const Array &array) {
  for (size_t index = 0; index < array.elementCount(); ++index)
    if (int64_t value = array.integerAt(index); value < 0)
      return inputError(
          stored.label + " holds " +
          describeMisfit(static_cast<double>(static_cast<uint64_t>(value)),
                         index, array));
  return Error::success();
}

Expected<Array> loadArray(const StoredArray &stored, const FileContents &file,
                          std::optional<ElementType> type) {
  if (Error error = checkLength(stored))
    return error;
  StringRef name = stored.encoding->name;
  bool isLong = name.ends_with("int64");
  ElementType target = type.value_or(
      stored.keepsI64 && (isLong || name == "uint32") ? ElementType::I64
                                                      : stored.encoding->type);
  // NumPy has no bfloat16, so its bits are often saved as uint16.
  bool isBits = (target == ElementType::BF16 && name == "uint16") ||
                (target == ElementType::I64 && isLong);
  const Encoding &encoding = isBits ? encodingOf(target) : *stored.encoding;

  char *elements = file->getBufferStart() + stored.offset;
  if (!encoding.decode && encodingOf(target).type == encoding.type &&
      name != "uint64" && stored.byteOrder == endianness::native &&
      !stored.columnMajor &&
      (stored.mayBeUnaligned ||
       isAddrAligned(Align(encoding.bytes), elements)) &&
      (!isNibble(target) || holdsOnlyNibbles(stored, file, target)))
    return Array(target, stored.shape, {file, elements});

  Expected<Array> array = Array::allocate(target, stored.shape);
  if (!array)
    return array;
  if (Error error = convert(stored, encoding, file, *array))
    return error;
  if (isBits && name == "uint64")
    if (Error error = checkUnsigned(stored, *array))
      return error;
  if (encoding.decode && !type)
    errs() << "epifuse: note: converted " << stored.label << " from "
           << encoding.name << " to " << nameOf(target) << "\n";
  return array;
}

} // namespace epifuse
