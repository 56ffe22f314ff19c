// A kernel that runs in this process. Loading, preparing and calling are
// separate, so that each is paid for only as often as its inputs change.

#ifndef EPIFUSE_RUNTIME_HOSTKERNEL_H
#define EPIFUSE_RUNTIME_HOSTKERNEL_H

#include "epifuse/Driver/Compiler.h"
#include "epifuse/Runtime/Binding.h"
#include "epifuse/Runtime/ThreadPool.h"

namespace epifuse {

/// Copies share their code, and any number of threads may prepare calls.
class HostKernel {
public:
  using Lap = std::function<void(size_t finishedSteps)>;

  /// `kernel` holds an object for a target that runs on the host. If it marks
  /// its steps, it calls `lap` before the first and after each.
  static llvm::Expected<HostKernel> load(const CompiledKernel &kernel,
                                         Lap lap = nullptr);

private:
  friend class HostCall;
  struct Code;
  std::shared_ptr<const Code> code;
};

/// A call with its operands packed and its workspace allocated. It keeps the
/// kernel, the arrays and the threads alive.
class HostCall {
public:
  static llvm::Expected<HostCall> prepare(const HostKernel &kernel,
                                          const Binding &binding,
                                          const ThreadPool &threads);

  /// Writes the binding's results.
  llvm::Error run();

  HostCall(HostCall &&) = default;

private:
  HostCall() = default;
  llvm::Expected<void *> allocate(size_t bytes);

  HostKernel kernel;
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
