// Writes the jobs of Harness/Job.h, and links them into executables.

#ifndef EPIFUSE_LIB_RUNTIME_JOBBUILDER_H
#define EPIFUSE_LIB_RUNTIME_JOBBUILDER_H

#include "Harness/Job.h"
#include "epifuse/Driver/Compiler.h"

namespace epifuse {

class JobBuilder {
public:
  JobBuilder(const CompiledKernel &kernel, JobMode mode);

  template <typename Range>
  JobList add(const Range &items) {
    return addBytes({reinterpret_cast<const char *>(std::data(items)),
                     std::size(items) * sizeof(*std::data(items))},
                    std::size(items));
  }

  /// The bytes of a static executable that carries the job out.
  llvm::Expected<std::string> link();

  /// Everything but the cases and the timings describes the kernel already.
  Job job = {};

private:
  void addSteps();
  JobList addBytes(llvm::StringRef items, size_t count);
  JobList addExtents(llvm::ArrayRef<Extent> extents);

  const CompiledKernel &kernel;
  std::string bytes;
};

} // namespace epifuse

#endif // EPIFUSE_LIB_RUNTIME_JOBBUILDER_H
