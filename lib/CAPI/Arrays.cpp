#include "Arrays.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/Sequence.h"
#include "llvm/Support/MathExtras.h"

#include <cstring>

namespace epifuse {

static int64_t elementBytes(const epifuse_array &array) {
  return bytesOf(*typeWithCode(array.type));
}

static bool isEmpty(const epifuse_array &array) {
  return llvm::is_contained(shapeOf(array), 0);
}

const char *findFault(const epifuse_array &array) {
  if (!typeWithCode(array.type))
    return "has no known element type";
  if (array.rank < 0 || array.rank > EPIFUSE_MAX_RANK)
    return "must have from 0 to 16 axes";
  int64_t bytes = elementBytes(array);
  for (int64_t length : shapeOf(array)) {
    if (length < 0)
      return "has a negative size";
    if (llvm::MulOverflow(bytes, std::max<int64_t>(length, 1), bytes))
      return "is too large for any memory";
  }
  return array.data || isEmpty(array) ? nullptr : "has no data";
}

epifuse_array viewOf(const Array &array) {
  return epifuse_dense(array.bytes().data(), codeOf(array.elementType()),
                       array.shape().size(), array.shape().data());
}

Array outlineOf(const epifuse_array &array) {
  return {*typeWithCode(array.type), shapeOf(array), nullptr};
}

llvm::Expected<Array> copyOf(const epifuse_array &array) {
  llvm::Expected<Array> copy =
      Array::allocate(*typeWithCode(array.type), shapeOf(array));
  if (copy)
    copyElements(array, viewOf(*copy));
  return copy;
}

namespace {
/// One axis of a copy.
struct Axis {
  int64_t length = 1;
  int64_t fromStride = 0;
  int64_t toStride = 0;
};
} // namespace

/// Transposes four rows of `from`, which are `fromStride` apart, in registers.
template <typename Element>
static void transposeQuads(const char *from, int64_t fromStride, char *to,
                           int64_t toStride) {
  using Quad [[gnu::vector_size(4 * sizeof(Element))]] = Element;
  std::array<Quad, 4> quads;
  for (int64_t i = 0; i < 4; ++i)
    std::memcpy(&quads[i], from + i * fromStride, sizeof(Quad));
  // Two perfect shuffles are a transposition.
  for (int round = 0; round < 2; ++round)
    quads = {__builtin_shufflevector(quads[0], quads[2], 0, 4, 1, 5),
             __builtin_shufflevector(quads[0], quads[2], 2, 6, 3, 7),
             __builtin_shufflevector(quads[1], quads[3], 0, 4, 1, 5),
             __builtin_shufflevector(quads[1], quads[3], 2, 6, 3, 7)};
  for (int64_t i = 0; i < 4; ++i)
    std::memcpy(to + i * toStride, &quads[i], sizeof(Quad));
}

/// For a matrix whose columns are contiguous in `from`, and its rows in `to`.
/// Both are at least four long, and their last four overlap the ones before.
template <typename Element>
static void transposeMatrix(const char *from, char *to, Axis rows,
                            Axis columns) {
  constexpr int64_t kBytes = sizeof(Element);
  // A block uses whole cache lines on both sides.
  constexpr int64_t kBlock = 32;
  for (int64_t top = 0; top < rows.length; top += kBlock)
    for (int64_t left = 0; left < columns.length; left += kBlock)
      for (int64_t i = top; i < std::min(top + kBlock, rows.length); i += 4)
        for (int64_t j = left; j < std::min(left + kBlock, columns.length);
             j += 4) {
          int64_t row = std::min(i, rows.length - 4);
          int64_t column = std::min(j, columns.length - 4);
          transposeQuads<Element>(
              from + row * kBytes + column * columns.fromStride,
              columns.fromStride, to + row * rows.toStride + column * kBytes,
              rows.toStride);
        }
}

/// Works in strips, so that a transposition uses whole cache lines.
template <typename Element>
static void copyMatrix(const char *from, char *to, Axis rows, Axis columns) {
  constexpr int64_t kBytes = sizeof(Element);
  if (columns.fromStride == kBytes && columns.toStride == kBytes) {
    for (int64_t row = 0; row < rows.length; ++row)
      std::memcpy(to + row * rows.toStride, from + row * rows.fromStride,
                  columns.length * kBytes);
    return;
  }
  if (std::min(rows.length, columns.length) >= 4) {
    if (rows.fromStride == kBytes && columns.toStride == kBytes)
      return transposeMatrix<Element>(from, to, rows, columns);
    if (columns.fromStride == kBytes && rows.toStride == kBytes)
      return transposeMatrix<Element>(from, to, /*rows=*/columns,
                                      /*columns=*/rows);
  }
  constexpr int64_t kStrip = 8;
  for (int64_t start = 0; start < rows.length; start += kStrip) {
    int64_t end = std::min(start + kStrip, rows.length);
    for (int64_t column = 0; column < columns.length; ++column)
      for (int64_t row = start; row < end; ++row)
        std::memcpy(to + row * rows.toStride + column * columns.toStride,
                    from + row * rows.fromStride + column * columns.fromStride,
                    kBytes);
  }
}

static void copyAxes(const char *from, char *to, llvm::ArrayRef<Axis> axes,
                     int64_t bytes) {
  if (axes.size() == 2) {
    auto *copy = bytes == 8   ? copyMatrix<uint64_t>
                 : bytes == 4 ? copyMatrix<uint32_t>
                 : bytes == 2 ? copyMatrix<uint16_t>
                              : copyMatrix<uint8_t>;
    copy(from, to, axes[0], axes[1]);
    return;
  }
  for (int64_t i = 0; i < axes[0].length; ++i)
    copyAxes(from + i * axes[0].fromStride, to + i * axes[0].toStride,
             axes.drop_front(), bytes);
}

void copyElements(const epifuse_array &from, const epifuse_array &to) {
  if (isEmpty(from))
    return;
  llvm::SmallVector<Axis> axes(std::max(2 - from.rank, 0));
  for (int i = 0; i < from.rank; ++i)
    axes.push_back({from.shape[i], from.strides[i], to.strides[i]});
  // Whichever axis is contiguous on one side joins the last, for copyMatrix.
  int64_t bytes = elementBytes(from);
  auto *contiguous = std::find_if(axes.begin(), axes.end() - 1, [&](Axis axis) {
    return axis.length > 1 &&
           (axis.fromStride == bytes || axis.toStride == bytes);
  });
  if (contiguous != axes.end() - 1)
    std::swap(*contiguous, axes.end()[-2]);
  copyAxes(static_cast<const char *>(from.data), static_cast<char *>(to.data),
           axes, bytes);
}

/// Whether every load and store that a kernel has works at any address. That
/// spares a copy in each call of weights that are mapped from a file, where
/// they may start anywhere.
#if defined(__x86_64__) || defined(__aarch64__)
static constexpr bool kTakesAnyAddress = true;
#else
static constexpr bool kTakesAnyAddress = false;
#endif

bool findElementStrides(const epifuse_array &array, ElementStrides &strides) {
  int64_t bytes = elementBytes(array);
  int shift = llvm::countr_zero<uint64_t>(bytes);
  bool hasElements = !isEmpty(array);
  intptr_t addressBits =
      kTakesAnyAddress ? 0 : reinterpret_cast<intptr_t>(array.data);
  // A stride that is never stepped along can be anything.
  int64_t dense = 1;
  for (int i = array.rank; i-- > 0;) {
    bool counts = hasElements && array.shape[i] > 1;
    addressBits |= counts ? array.strides[i] : 0;
    strides[i] = counts ? array.strides[i] >> shift : dense;
    dense = strides[i] * array.shape[i];
  }
  return (addressBits & (bytes - 1)) == 0 &&
         (array.rank == 0 || strides[array.rank - 1] == 1);
}

epifuse_array transposeOf(epifuse_array array) {
  std::swap(array.shape[array.rank - 2], array.shape[array.rank - 1]);
  std::swap(array.strides[array.rank - 2], array.strides[array.rank - 1]);
  return array;
}

bool isTransposedView(const epifuse_array &array) {
  int last = array.rank - 1;
  if (last < 1 || array.strides[last] == elementBytes(array) ||
      array.shape[last - 1] < 2 || array.shape[last] < 2)
    return false;
  ElementStrides strides;
  return findElementStrides(transposeOf(array), strides);
}

/// Leaves out the axes that step by a multiple of `period`, unless that is 0.
static AddressRange addressesWithin(const epifuse_array &array,
                                    int64_t period) {
  auto first = reinterpret_cast<uintptr_t>(array.data);
  uintptr_t end = first + elementBytes(array);
  for (int i = 0; i < array.rank; ++i)
    if (period == 0 || array.strides[i] % period != 0)
      (array.strides[i] < 0 ? first : end) +=
          array.strides[i] * (array.shape[i] - 1);
  return {first, end};
}

AddressRange addressesOf(const epifuse_array &array) {
  return isEmpty(array) ? AddressRange() : addressesWithin(array, 0);
}

bool areInterleaved(const epifuse_array &left, const epifuse_array &right) {
  return llvm::any_of(llvm::seq(left.rank), [&](int i) {
    if (left.shape[i] == 1 || left.strides[i] == 0)
      return false;
    int64_t period = std::abs(left.strides[i]);
    AddressRange own = addressesWithin(left, period);
    AddressRange other = addressesWithin(right, period);
    uintptr_t distance =
        llvm::mod(static_cast<intptr_t>(other.first - own.first), period);
    return distance >= own.end - own.first &&
           other.end - other.first <= period - distance;
  });
}

bool startsWith(const epifuse_array &whole, const epifuse_array &part) {
  if (whole.data != part.data || whole.type != part.type ||
      whole.rank != part.rank)
    return false;
  return llvm::all_of(llvm::seq(part.rank), [&](int i) {
    return part.shape[i] <= whole.shape[i] &&
           (part.shape[i] <= 1 || part.strides[i] == whole.strides[i]);
  });
}

} // namespace epifuse

epifuse_array epifuse_dense(void *data, int32_t type, int32_t rank,
                            const int64_t *shape) {
  epifuse_array array = {.data = data, .type = type, .rank = rank};
  // The function that is given such an array reports it.
  if (!epifuse::typeWithCode(type) || rank > EPIFUSE_MAX_RANK)
    return array;
  uint64_t stride = epifuse::elementBytes(array);
  for (int i = rank; i-- > 0;) {
    array.shape[i] = shape[i];
    array.strides[i] = stride;
    stride *= shape[i];
  }
  return array;
}
