// A weight file is read by generated code too. Each verdict is compared with
// what docs/weights.md promises, and the file lies against an unmapped page.

#include "Kernels.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Endian.h"

#include <cstring>

using llvm::cantFail;
using llvm::StringRef;

namespace epifuse::fuzz {
namespace {

using Checksum = std::array<uint64_t, 4>;
constexpr size_t kIdentityBytes = 32;
constexpr int64_t kRows = 3;
constexpr int64_t kSide = 40;

struct Model {
  const char *source;
  ElementType weights;
};
constexpr auto kModels = std::to_array<Model>({
    {"relu(x @ w) @ w.T", ElementType::F32},
    {"x @ w", ElementType::F16},
    {"f32(i8(x) @ w)", ElementType::I8},
    {"x + w[:3]", ElementType::F32},
});

struct Loaded {
  explicit Loaded(const Model &model);
  /// Both the operand and the result are kRows x kSide floats.
  Status run(char *file) const;

  std::unique_ptr<LinkedKernel> kernel;
  int (*check)(const void *weights, size_t bytes) = nullptr;
  char **address = nullptr;
};

} // namespace

Loaded::Loaded(const Model &model) {
  Program program{.source = model.source};
  program.operands.push_back(cantFail(parseOperand("x=3x40xf32")));
  Array weights = cantFail(Array::allocate(model.weights, {kSide, kSide}));
  fill(weights.bytes().data(), weights.bytes().size(), isFloat(model.weights));
  program.operands.push_back({.name = "w",
                              .elementType = model.weights,
                              .shape = {{.size = kSide}, {.size = kSide}},
                              .data = weights});
  kernel = compileAndLink(program, {.weights = WeightPlace::File});
  cantFail(kernel->objects.find("kernel_check_weights", check));
  cantFail(kernel->objects.find(SHIM_WEIGHTS, address));
}

Status Loaded::run(char *file) const {
  GuardedBuffer x(kRows * kSide * sizeof(float), /*atEnd=*/true);
  GuardedBuffer result(x.data.size(), /*atEnd=*/true);
  GuardedBuffer workspace(kernel->workspaceSize(nullptr, 1), /*atEnd=*/true);
  int64_t stride = kSide;
  std::array<void *, 2> pointers = {x.data.data(), result.data.data()};
  std::array<int64_t *, 2> strides = {&stride, &stride};
  *address = file;
  return static_cast<Status>(kernel->call(nullptr, pointers.data(),
                                          strides.data(), workspace.data.data(),
                                          workspace.data.size(), nullptr));
}

static Checksum sumOf(StringRef file) {
  Checksum sums{};
  for (size_t at = 0; at + sizeof sums + 4 <= file.size(); at += 4) {
    uint64_t added = llvm::support::endian::read32le(file.data() + at);
    for (uint64_t &sum : sums)
      added = sum += added;
  }
  return sums;
}

void weightFile(StringRef input) {
  constexpr size_t kChoices = 4;
  if (input.size() < kChoices)
    return;
  llvm::ArrayRef<uint8_t> bytes = llvm::arrayRefFromStringRef(input);
  static std::array<std::optional<Loaded>, kModels.size()> loaded;
  std::optional<Loaded> &model = loaded[bytes[0] % kModels.size()];
  if (!model)
    model.emplace(kModels[bytes[0] % kModels.size()]);
  llvm::ArrayRef<char> whole = model->kernel->weights.bytes();
  StringRef genuine(whole.data(), whole.size());

  std::string file = genuine.str();
  auto numberAt = [&](size_t at) {
    return llvm::support::endian::read16le(&bytes[at]);
  };
  for (size_t edit = kChoices; edit + 2 < bytes.size(); edit += 3)
    file[numberAt(edit) % file.size()] = input[edit + 2];
  if ((bytes[1] & 1) != 0)
    file.resize(numberAt(2));
  if ((bytes[1] & 2) != 0 && file.size() >= sizeof(Checksum))
    std::memcpy(&file[file.size() - sizeof(Checksum)], sumOf(file).data(),
                sizeof(Checksum));

  GuardedBuffer buffer(file.size(), /*atEnd=*/(bytes[1] & 4) == 0);
  llvm::copy(file, buffer.data.begin());
  bool belongs =
      StringRef(file).starts_with(genuine.take_front(kIdentityBytes));
  bool isWhole = file.size() == genuine.size();
  bool isValid = belongs && isWhole &&
                 std::memcmp(&file[file.size() - sizeof(Checksum)],
                             sumOf(file).data(), sizeof(Checksum)) == 0;
  auto verdict = [](bool accepts) {
    return accepts ? Status::Ok : Status::WrongPacking;
  };
  require(static_cast<Status>(model->check(buffer.data.data(), file.size())) ==
              verdict(isValid),
          "the check function has the wrong verdict");
  // The kernel itself is not told the length.
  if (isWhole || (!belongs && file.size() >= kIdentityBytes))
    require(model->run(buffer.data.data()) == verdict(belongs),
            "the kernel has the wrong verdict");
}

} // namespace epifuse::fuzz
