// The header of packed weights is checked by generated code, which no sanitizer
// sees. So buffers lie against unmapped pages, and the verdict and the result
// are compared with what docs/c-interface.md promises.

#include "Kernels.h"

#include "llvm/ADT/Sequence.h"
#include "llvm/ADT/StringExtras.h"

#include <cstring>

using llvm::cantFail;
using llvm::StringRef;

namespace epifuse::fuzz {
namespace {

struct Subject {
  const char *source;
  /// `w` is packed.
  const char *operands;
  std::optional<uint64_t> maxWorkspace = std::nullopt;
};

constexpr auto kSubjects = std::to_array<Subject>({
    {"x @ w", "x=MxKxf32 w=KxNxf32"},
    {"x @ w.mT", "x=2xMxKxf32 w=2xNxKxf32", 16384},
    {"x @ w", "x=MxKxf32 w=KxNxf16"},
    {"(x - 3) @ w", "x=MxKxu8 w=KxNxi8"},
    {"x @ dequant(w, s)", "x=MxKxf32 w=KxNxi4 s=Nxf32"},
    {"w @ x", "w=MxKxf32 x=KxNxf32"},
});
constexpr auto kSizes =
    std::to_array<int64_t>({0, 1, 2, 3, 7, 8, 15, 16, 17, 33, 64, 100, 257});
/// A K that is split into blocks.
constexpr int64_t kGreatDepth = 2100;
constexpr uint32_t kMostWidth = 1024;

struct Header {
  std::array<char, 4> magic;
  uint8_t version, target, type, layout;
  uint32_t offset, width;
  int64_t matrices, depth, columns;

  bool operator==(const Header &) const = default;
  bool inPanels() const { return (layout & 1) != 0; }
  bool hasColumnSums() const { return (layout & 8) != 0; }
  size_t elementDepth() const { return size_t{1} << (layout >> 1 & 3); }
  size_t elementBytes() const {
    constexpr std::array<size_t, 8> kBits = {0, 32, 16, 16, 32, 8, 8, 4};
    return kBits[type] * elementDepth() / 8;
  }
  size_t steps() const { return llvm::divideCeil(depth, elementDepth()); }
  size_t panelWidth() const { return inPanels() ? width : 1; }
  size_t paddedColumns() const { return llvm::alignTo(columns, panelWidth()); }
  size_t elementAt(size_t matrix, size_t step, size_t n) const {
    size_t inMatrix = inPanels()
                          ? ((n / width * steps() + step) * width) + (n % width)
                          : (step * columns) + n;
    return offset +
           ((matrix * steps() * paddedColumns() + inMatrix) * elementBytes());
  }
  size_t sumAt(size_t matrix, size_t n) const {
    return offset + llvm::alignTo(elementAt(matrices, 0, 0) - offset, 4) +
           (hasColumnSums() ? 4 * (matrix * paddedColumns() + n) : 0);
  }
  size_t bufferBytes() const { return sumAt(matrices, 0) + 256; }
};
static_assert(sizeof(Header) == 40);

/// One kernel at some sizes, with operands that stay the same.
class Call {
public:
  Call(const LinkedKernel &kernel, llvm::ArrayRef<int64_t> sizes, bool atEnd);

  /// The status, and the bytes of a result that started as ones.
  std::pair<Status, std::string> run(StringRef packedWeights);

  /// What the kernel's own function has packed.
  std::string genuine;

private:
  const LinkedKernel &kernel;
  llvm::ArrayRef<int64_t> sizes;
  bool atEnd;
  size_t weights = 0;
  std::vector<Array> arrays;
  std::vector<std::vector<int64_t>> strides;
};

} // namespace

static std::unique_ptr<LinkedKernel> load(const Subject &subject) {
  Program program{.source = subject.source};
  for (StringRef text : llvm::split(subject.operands, ' '))
    program.operands.push_back(cantFail(parseOperand(text)));
  cantFail(markPacked(program, "w"));
  CompileOptions options;
  options.plan.maxWorkspace = subject.maxWorkspace;
  return compileAndLink(program, options);
}

Call::Call(const LinkedKernel &kernel, llvm::ArrayRef<int64_t> sizes,
           bool atEnd)
    : kernel(kernel), sizes(sizes), atEnd(atEnd) {
  for (const Parameter &parameter : llvm::concat<const Parameter>(
           kernel.signature.operands, kernel.signature.results)) {
    if (parameter.packed)
      weights = arrays.size();
    const Array &array = arrays.emplace_back(cantFail(
        Array::allocate(parameter.elementType, shapeOf(parameter, sizes))));
    fill(array.bytes().data(), array.bytes().size(),
         isFloat(parameter.elementType));
    std::vector<int64_t> &list = strides.emplace_back(array.shape().size(), 1);
    for (size_t axis = list.size() - 1; axis > 0; --axis)
      list[axis - 1] = list[axis] * array.shape()[axis];
  }
  GuardedBuffer buffer(kernel.packSize(sizes.data(), weights), atEnd);
  require(kernel.pack(sizes.data(), weights, arrays[weights].bytes().data(),
                      strides[weights].data(), buffer.data.data()) == 0,
          "packing fails");
  genuine.assign(buffer.data.data(), buffer.data.size());
}

std::pair<Status, std::string> Call::run(StringRef packedWeights) {
  GuardedBuffer packed(packedWeights.size(), atEnd);
  GuardedBuffer result(arrays.back().bytes().size(), atEnd);
  GuardedBuffer workspace(kernel.workspaceSize(sizes.data(), 1), atEnd);
  llvm::copy(packedWeights, packed.data.begin());
  std::ranges::fill(result.data, '\1');
  std::vector<void *> pointers;
  std::vector<int64_t *> strideLists;
  for (auto [array, list] : llvm::zip_equal(arrays, strides)) {
    pointers.push_back(array.bytes().data());
    strideLists.push_back(list.data());
  }
  pointers[weights] = packed.data.data();
  pointers.back() = result.data.data();
  size_t status =
      kernel.call(sizes.data(), pointers.data(), strideLists.data(),
                  workspace.data.data(), workspace.data.size(), nullptr);
  return {static_cast<Status>(status),
          {result.data.data(), result.data.size()}};
}

/// The same weights under `to`, which differs only in its offset and width, in
/// a buffer of just the size that it describes.
static std::string relay(StringRef buffer, const Header &from,
                         const Header &to) {
  std::string moved(to.bufferBytes(), '\0');
  // Columns are neighbours in both buffers for this long.
  size_t run = from.inPanels() ? std::min(from.width, to.width) : from.columns;
  auto columns = static_cast<size_t>(from.columns);
  for (size_t matrix : llvm::seq<size_t>(from.matrices))
    for (size_t n = 0; n < columns; n += run) {
      size_t count = std::min(run, columns - n);
      for (size_t step : llvm::seq(from.steps()))
        std::memcpy(&moved[to.elementAt(matrix, step, n)],
                    buffer.data() + from.elementAt(matrix, step, n),
                    count * from.elementBytes());
      if (from.hasColumnSums())
        std::memcpy(&moved[to.sumAt(matrix, n)],
                    buffer.data() + from.sumAt(matrix, n), count * 4);
    }
  return moved;
}

/// Shows libFuzzer which kernel has taken which width.
__attribute__((used, section("__libfuzzer_extra_counters"))) static std::array<
    std::array<uint8_t, 16>, kSubjects.size()>
    accepted;

void packedHeader(StringRef input) {
  constexpr size_t kChoices = 5;
  if (input.size() < kChoices)
    return;
  llvm::ArrayRef<uint8_t> bytes = llvm::arrayRefFromStringRef(input);
  static std::array<std::unique_ptr<LinkedKernel>, kSubjects.size()> kernels;
  size_t subject = bytes[0] % kSubjects.size();
  if (!kernels[subject])
    kernels[subject] = load(kSubjects[subject]);
  std::array<int64_t, 3> sizes{};
  for (auto [size, choice] : llvm::zip(sizes, bytes.drop_front()))
    size = kSizes[choice % kSizes.size()];
  if (bytes[2] >= 250)
    sizes[1] = kGreatDepth;
  Call call(*kernels[subject], sizes, /*atEnd=*/bytes[4] % 4 != 0);

  Header genuine{};
  std::memcpy(&genuine, call.genuine.data(), sizeof genuine);
  Header header = genuine;
  for (size_t edit = kChoices; edit + 1 < bytes.size(); edit += 2)
    reinterpret_cast<uint8_t *>(&header)[bytes[edit] % sizeof header] =
        bytes[edit + 1];

  Header expected = genuine;
  expected.offset = header.offset;
  expected.width = header.width;
  bool isValid = header == expected && header.offset >= 40 &&
                 header.offset <= 104 && header.offset % 4 == 0 &&
                 llvm::isPowerOf2_32(header.width) &&
                 header.width <= kMostWidth;
  // Nothing behind a header that is not valid may be looked at.
  std::string buffer = isValid ? relay(call.genuine, genuine, header)
                               : std::string(sizeof header, '\0');
  std::memcpy(buffer.data(), &header, sizeof header);

  auto [status, result] = call.run(buffer);
  if (status == Status::WrongPacking) {
    // No packer of this target makes panels of a narrow type below one vector.
    require(!isValid || (header.type != 1 && header.width < genuine.width),
            "a valid header is refused");
    require(StringRef(result).ltrim('\1').empty(),
            "a refused call has written");
    return;
  }
  require(isValid, "a header that is not valid is accepted");
  require(status == Status::Ok, "a call fails");
  require(result == call.run(call.genuine).second,
          "the result depends on the offset or the width");
  accepted[subject][llvm::Log2_32(header.width)] = 1;
}

} // namespace epifuse::fuzz
