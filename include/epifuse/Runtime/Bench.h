// Times a kernel on the host. The kernel, its unfused form and a loop of
// nothing but multiply-adds take turns, so that all three see the same clock
// speed and the same neighbours, and each is credited with its fastest turn.

#ifndef EPIFUSE_RUNTIME_BENCH_H
#define EPIFUSE_RUNTIME_BENCH_H

#include "epifuse/Driver/StepLines.h"
#include "epifuse/Runtime/Binding.h"

namespace epifuse {

/// Of all runs of a distinct step in one call.
struct StepTiming {
  StepLine line;
  double seconds = 0;
  double flops = 0;
};

struct Timing {
  /// Of one call, with packed operands packed beforehand.
  double seconds = 0;
  double unfusedSeconds = 0;
  /// Of the products and convolutions in one call.
  double flops = 0;
  /// Fewer than were asked for, if no more could be started.
  unsigned threads = 1;
  /// One thread's, times the threads.
  double peakFlopsPerSecond = 0;
  /// In the program's order, if the kernel marks its steps or has only one.
  std::vector<StepTiming> steps;
};

llvm::Expected<Timing> bench(const CompiledKernel &fused,
                             const CompiledKernel &unfused,
                             const Binding &binding, unsigned threads);

/// To standard output.
void printProfile(const Timing &timing);

} // namespace epifuse

#endif // EPIFUSE_RUNTIME_BENCH_H
