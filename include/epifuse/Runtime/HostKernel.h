// A kernel that is loaded into this process, ready for calls on one binding.

#ifndef EPIFUSE_RUNTIME_HOSTKERNEL_H
#define EPIFUSE_RUNTIME_HOSTKERNEL_H

#include "epifuse/Driver/Compiler.h"
#include "epifuse/Runtime/Binding.h"
#include "epifuse/Runtime/ThreadPool.h"

namespace epifuse {

/// Its operands are packed and its workspace is allocated. It keeps the arrays
/// and the threads alive.
class HostKernel {
public:
  using Lap = std::function<void(size_t finishedSteps)>;

  /// `kernel` holds an object for a target that runs on the host. If it marks
  /// its steps, it calls `lap` before the first and after each.
  static llvm::Expected<HostKernel> load(const CompiledKernel &kernel,
                                         const Binding &binding,
                                         const ThreadPool &threads,
                                         Lap lap = nullptr);

  /// Writes the binding's results.
  llvm::Error run();

  HostKernel(HostKernel &&) = default;

private:
  struct Code;

  HostKernel() = default;
  llvm::Error prepare();
  llvm::Expected<void *> allocate(size_t bytes);

  std::shared_ptr<const Code> code;
  Binding binding;
  ThreadPool threads;
  std::vector<Array> buffers;
  std::vector<std::vector<int64_t>> strides;
  std::vector<int64_t *> strideLists;
  std::vector<void *> pointers;
  void *workspace = nullptr;
  size_t workspaceBytes = 0;
};

} // namespace epifuse

#endif // EPIFUSE_RUNTIME_HOSTKERNEL_H
