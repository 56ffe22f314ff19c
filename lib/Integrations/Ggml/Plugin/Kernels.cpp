#include "Kernels.h"

#include <stdexcept>
#include <string>
#include <sys/auxv.h>

namespace epifuse::ggml {

/// More than any kernel has of sizes or of arrays.
static constexpr size_t kMost = 16;

const KernelSet *kernelsOfThisCpu() {
  static const KernelSet *const kChosen = []() -> const KernelSet * {
    CpuReport report = {};
    readCpuReport(&report, getauxval);
    for (const KernelSet &set : generatedKernelSets())
      if (std::ranges::all_of(set.features, [&](const CpuFeature &feature) {
            return isReported(&report, &feature);
          }))
        return &set;
    return nullptr;
  }();
  return kChosen;
}

static void checkStatus(size_t status, size_t number) {
  if (status != 0)
    throw std::runtime_error("kernel " + std::to_string(number) +
                             " returned the status " + std::to_string(status));
}

void callKernel(size_t number, std::span<const Array> arrays,
                const ShimThreads &threads, Scratch &workspace) {
  const Kernel &kernel = kernelsOfThisCpu()->kernels[number];
  std::array<int64_t, kMost> sizes = {};
  std::ranges::transform(kernel.sizes, sizes.begin(), [&](SizeOrigin origin) {
    return arrays[origin.array].sizes[origin.axis];
  });
  std::array<void *, kMost> pointers = {};
  std::array<int64_t *, kMost> strides = {};
  for (size_t i = 0; i < arrays.size(); ++i) {
    pointers[i] = const_cast<void *>(arrays[i].data);
    strides[i] = const_cast<int64_t *>(arrays[i].strides.data());
  }
  size_t bytes = kernel.workspaceSize(sizes.data(), threads.count);
  checkStatus(kernel.call(sizes.data(), pointers.data(), strides.data(),
                          workspace.reserve<std::byte>(bytes), bytes, &threads),
              number);
}

std::vector<uint8_t> packNothing(size_t number, size_t operand) {
  const Kernel &kernel = kernelsOfThisCpu()->kernels[number];
  std::array<int64_t, kMost> zeros = {};
  std::vector<uint8_t> buffer(kernel.packSize(zeros.data(), operand));
  checkStatus(
      kernel.pack(zeros.data(), operand, nullptr, zeros.data(), buffer.data()),
      number);
  return buffer;
}

} // namespace epifuse::ggml
