// Chooses the kernels for the running CPU, and calls them.

#ifndef EPIFUSE_LIB_INTEGRATIONS_GGML_PLUGIN_KERNELS_H
#define EPIFUSE_LIB_INTEGRATIONS_GGML_PLUGIN_KERNELS_H

#include "../KernelTable.h"

#include <memory>

namespace epifuse::ggml {

/// Null if this CPU runs none of the sets.
const KernelSet *kernelsOfThisCpu();

/// An operand or a result of a kernel. The outermost axis comes first, and the
/// last one is contiguous. A scalar or a packed matrix needs no strides.
struct Array {
  const void *data = nullptr;
  std::array<int64_t, 4> sizes = {};
  std::array<int64_t, 3> strides = {};
};

/// Memory that only grows, and then loses its contents.
class Scratch {
public:
  template <typename T>
  T *reserve(size_t count) {
    if (count * sizeof(T) > capacity) {
      bytes = std::make_unique_for_overwrite<std::byte[]>(count * sizeof(T));
      capacity = count * sizeof(T);
    }
    return reinterpret_cast<T *>(bytes.get());
  }

private:
  std::unique_ptr<std::byte[]> bytes;
  size_t capacity = 0;
};

/// `arrays` are the operands and then the results. Throws if the kernel refuses
/// them.
void callKernel(size_t number, std::span<const Array> arrays,
                const ShimThreads &threads, Scratch &workspace);

/// The buffer that the kernel's own pack function makes of a matrix without
/// elements. Its header says how the kernel wants that operand laid out.
std::vector<uint8_t> packNothing(size_t number, size_t operand);

} // namespace epifuse::ggml

#endif // EPIFUSE_LIB_INTEGRATIONS_GGML_PLUGIN_KERNELS_H
