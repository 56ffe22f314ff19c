#include "epifuse/Runtime/Bench.h"

#include "PeakLoop.h"
#include "ProfileTable.h"
#include "Shim.h"
#include "ShimBuilder.h"
#include "epifuse/Runtime/HostKernel.h"
#include "epifuse/Runtime/LoadedObjects.h"
#include "epifuse/Support/Progress.h"

#include "llvm/ADT/SmallVectorExtras.h"

#include <chrono>

using namespace epifuse;
using llvm::Error;
using llvm::Expected;

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

/// The turns go on until there have been this many, for this long.
constexpr int kLeastRounds = 3;
constexpr double kLeastSeconds = 0.6;

namespace {
/// One of the things that take turns.
struct Contender {
  /// A batch that is too short for the clock does not count, and grows.
  double takeTurn() {
    while (true) {
      auto start = Clock::now();
      for (size_t i = 0; i < calls; ++i)
        call();
      Seconds time = Clock::now() - start;
      if (time.count() >= 2e-3) {
        best = std::min(best, time.count() / static_cast<double>(calls));
        return time.count();
      }
      calls *= 2;
    }
  }

  std::function<void()> call;
  size_t calls = 1;
  double best = std::numeric_limits<double>::infinity();
};

/// Adds up the time between the marks of a kernel, while it `isRunning`.
struct Stopwatch {
  void lap(size_t finished) {
    if (!isRunning)
      return;
    Clock::time_point now = Clock::now();
    if (finished > 0)
      sums[finished - 1] += now - last;
    last = now;
  }

  /// The average of each step over some calls.
  std::vector<double> measure(size_t steps, size_t calls,
                              llvm::function_ref<void()> call) {
    sums.assign(steps, {});
    isRunning = true;
    for (size_t i = 0; i < calls; ++i)
      call();
    isRunning = false;
    std::vector<double> averages;
    averages.reserve(steps);
    for (Clock::duration sum : sums)
      averages.push_back(Seconds(sum).count() / static_cast<double>(calls));
    return averages;
  }

  bool isRunning = false;
  Clock::time_point last;
  std::vector<Clock::duration> sums;
};
} // namespace

/// Each step's fastest turn, less what reading the clock takes.
static std::vector<double> timeSteps(Stopwatch &stopwatch, size_t steps,
                                     const Contender &kernel) {
  std::vector<double> best(steps, std::numeric_limits<double>::infinity());
  double idle = std::numeric_limits<double>::infinity();
  Clock::time_point start = Clock::now();
  for (int round = 0; round < kLeastRounds ||
                      Seconds(Clock::now() - start).count() < kLeastSeconds;
       ++round) {
    std::vector<double> turn =
        stopwatch.measure(steps, kernel.calls, kernel.call);
    for (auto [least, seconds] : llvm::zip_equal(best, turn))
      least = std::min(least, seconds);
    idle = std::min(idle, stopwatch.measure(1, 256, [&] {
      stopwatch.lap(0);
      stopwatch.lap(1);
    })[0]);
  }
  for (double &seconds : best)
    seconds = std::max(seconds - idle, 0.0);
  return best;
}

/// It has been called once, so its calls are known to succeed.
static Expected<HostKernel> warmUp(const CompiledKernel &kernel,
                                   const Binding &binding,
                                   const ThreadPool &threads,
                                   Stopwatch &stopwatch) {
  Expected<HostKernel> loaded =
      HostKernel::load(kernel, binding, threads, [&stopwatch](size_t finished) {
        stopwatch.lap(finished);
      });
  if (loaded)
    if (Error error = loaded->run())
      return error;
  return loaded;
}

Expected<Timing> epifuse::bench(const CompiledKernel &fused,
                                const CompiledKernel &unfused,
                                const Binding &binding, unsigned threads) {
  Activity activity("Timing");
  Expected<std::string> object =
      buildObject(fused.target, [&](llvm::Module &module) {
        addPeakLoop(module, fused.target.instructions);
      });
  if (!object)
    return object.takeError();
  LoadedObjects objects;
  ShimPeak *peakLoop = nullptr;
  if (Error error = objects.load({*object}))
    return error;
  if (Error error = objects.find(SHIM_PEAK, peakLoop))
    return error;

  ThreadPool pool(threads);
  Stopwatch stopwatch;
  Expected<HostKernel> fusedCall = warmUp(fused, binding, pool, stopwatch);
  if (!fusedCall)
    return fusedCall.takeError();
  Expected<HostKernel> unfusedCall = warmUp(unfused, binding, pool, stopwatch);
  if (!unfusedCall)
    return unfusedCall.takeError();

  std::vector<float> scratch(ShimPeakFloats);
  size_t peakMultiplyAdds = 0;
  Contender peak = {[&] { peakMultiplyAdds = peakLoop(scratch.data()); }};
  Contender withFusion = {[&] { llvm::cantFail(fusedCall->run()); }};
  Contender withoutFusion = {[&] { llvm::cantFail(unfusedCall->run()); }};
  double elapsed = 0;
  for (int round = 0; round < kLeastRounds || elapsed < kLeastSeconds; ++round)
    for (Contender *contender : {&withFusion, &withoutFusion, &peak})
      elapsed += contender->takeTurn();

  Timing timing = {.seconds = withFusion.best,
                   .unfusedSeconds = withoutFusion.best,
                   .threads = pool.count(),
                   .peakFlopsPerSecond = 2.0 * pool.count() *
                                         static_cast<double>(peakMultiplyAdds) /
                                         peak.best};
  std::vector<double> seconds;
  if (fused.marksSteps)
    seconds = timeSteps(stopwatch, fused.calls.size(), withFusion);
  else if (fused.calls.size() == 1)
    seconds = {timing.seconds};
  for (StepLine &line : listDistinctSteps(fused)) {
    StepTiming step = {.flops = 2 * line.multiplyAdds(binding.sizes)};
    timing.flops += step.flops;
    if (seconds.empty())
      continue;
    for (size_t call : line.calls)
      step.seconds += seconds[call];
    step.line = std::move(line);
    timing.steps.push_back(std::move(step));
  }
  return timing;
}

void epifuse::printProfile(const Timing &timing) {
  std::vector<std::string> labels = labelProfile(llvm::map_to_vector<0>(
      timing.steps, [](const StepTiming &step) { return step.line; }));
  std::vector<ProfileLine> lines;
  for (auto [step, label] : llvm::zip(timing.steps, llvm::drop_begin(labels)))
    lines.push_back({label.c_str(), static_cast<float>(step.seconds),
                     static_cast<float>(step.flops)});
  writeProfile([](const char *text) { llvm::outs() << text; },
               labels.front().c_str(), lines.data(), lines.size(),
               static_cast<float>(timing.peakFlopsPerSecond));
}
