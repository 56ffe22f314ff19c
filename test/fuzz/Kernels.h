// What the fuzzers of generated code share.

#ifndef EPIFUSE_TEST_FUZZ_KERNELS_H
#define EPIFUSE_TEST_FUZZ_KERNELS_H

#include "Targets.h"

#include "../../lib/Runtime/LinkedKernel.h"
#include "../../lib/Runtime/ShimBuilder.h"
#include "epifuse/Runtime/Binding.h"

#include "llvm/Support/Process.h"

#include <sys/mman.h>

namespace epifuse::fuzz {

/// Memory with malloc's alignment that starts or ends at an unmapped page.
class GuardedBuffer {
public:
  GuardedBuffer(size_t bytes, bool atEnd) {
    size_t page = llvm::sys::Process::getPageSizeEstimate();
    size_t inner = llvm::alignTo(bytes, page);
    mappedBytes = inner + (2 * page);
    mapping = static_cast<char *>(mmap(nullptr, mappedBytes, PROT_NONE,
                                       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    require(mprotect(mapping + page, inner, PROT_READ | PROT_WRITE) == 0,
            "memory cannot be mapped");
    size_t spare = inner - llvm::alignTo(bytes, alignof(max_align_t));
    data = {mapping + page + (atEnd ? spare : 0), bytes};
  }
  GuardedBuffer(const GuardedBuffer &) = delete;
  ~GuardedBuffer() { munmap(mapping, mappedBytes); }

  llvm::MutableArrayRef<char> data;

private:
  char *mapping;
  size_t mappedBytes;
};

/// Small integers, or floats near 1 or 2^-14, in no simple pattern.
__attribute__((no_sanitize("address", "coverage", "undefined"))) inline void
fill(char *bytes, size_t count, bool isFloat) {
  for (size_t index = 0; index < count; ++index)
    bytes[index] = static_cast<char>((index * 2654435761U >> 13 & 7) |
                                     (isFloat ? 0x38 : 0));
}

inline std::unique_ptr<LinkedKernel>
compileAndLink(const Program &program, const CompileOptions &options) {
  CompiledKernel compiled = llvm::cantFail(compile(program, options));
  std::string shim =
      llvm::cantFail(buildObject(compiled.target, [&](llvm::Module &module) {
        addShim(module, compiled);
      }));
  auto kernel = std::make_unique<LinkedKernel>();
  kernel->signature = compiled.signature;
  llvm::cantFail(
      kernel->link(compiled.output.str(), shim, compiled.weightFile));
  return kernel;
}

} // namespace epifuse::fuzz

#endif // EPIFUSE_TEST_FUZZ_KERNELS_H
