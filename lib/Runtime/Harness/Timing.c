#include "Timing.h"

#include "../ProfileTable.h"
#include "../Shim.h"
#include "Call.h"

// NOLINTNEXTLINE(misc-use-internal-linkage): the kernel calls it.
ShimLap lap __asm__(SHIM_LAP);
/// Only a self-test has it.
ShimPeak peakLoop __asm__(SHIM_PEAK) __attribute__((weak));

static float countFlops(const struct JobStep *step) {
  float total = 0;
  for (size_t i = 0; i < step->work.count; ++i) {
    struct JobList extents = ITEMS(struct JobList, step->work)[i];
    float flops = 2;
    for (size_t j = 0; j < extents.count; ++j)
      flops *= (float)evaluate(ITEMS(struct JobExtent, extents) + j);
    total += flops;
  }
  return total;
}

/// The seconds of `work` in the fastest batch of calls, and the calls in that.
static float timeBatches(size_t (*work)(void), size_t *calls) {
  float best = __builtin_inff();
  *calls = 1;
  for (struct Time first = now();
       __builtin_isinf(best) || secondsBetween(first, now()) < 0.25F;) {
    struct Time start = now();
    for (size_t i = 0; i < *calls; ++i)
      work();
    float seconds = secondsBetween(start, now());
    if (seconds < 0.01F)
      *calls *= 2;
    else if (seconds / (float)*calls < best)
      best = seconds / (float)*calls;
  }
  return best;
}

/// While this is set, it adds up the time of each step that the kernel marks.
static float *stepSums;

void lap(int32_t finishedSteps) {
  static struct Time last;
  if (!stepSums)
    return;
  struct Time time = now();
  if (finishedSteps > 0)
    stepSums[finishedSteps - 1] += secondsBetween(last, time);
  last = time;
}

/// Each step's average in its fastest batch, less what reading the clock takes.
static float *timeSteps(size_t calls) {
  enum { IdleLaps = 64 };
  size_t count = JOB->markedSteps;
  // One more step, which does nothing.
  size_t bytes = (count + 1) * sizeof(float);
  float *best = allocate(bytes, sizeof(float), false);
  stepSums = allocate(bytes, sizeof(float), false);
  struct Time first = now();
  for (size_t round = 0; round < 2 || secondsBetween(first, now()) < 0.25F;
       ++round) {
    memset(stepSums, 0, bytes);
    for (size_t i = 0; i < calls; ++i)
      makeCall();
    for (size_t i = 0; i < IdleLaps; ++i) {
      lap(0);
      lap((int32_t)count + 1);
    }
    for (size_t i = 0; i <= count; ++i) {
      float average = stepSums[i] / (float)(i < count ? calls : IdleLaps);
      if (round == 0 || average < best[i])
        best[i] = average;
    }
  }
  stepSums = NULL;
  for (size_t i = 0; i < count; ++i)
    best[i] = best[i] > best[count] ? best[i] - best[count] : 0;
  return best;
}

static size_t runPeakLoop(void) {
  static float scratch[ShimPeakFloats];
  return peakLoop(scratch);
}

static void writeText(const char *text) { print(StandardOutput, "%s", text); }

/// `calls` make a batch, and one of them takes `seconds`.
static void printProfile(float seconds, size_t calls) {
  const float *stepSeconds = JOB->markedSteps ? timeSteps(calls) : &seconds;
  size_t count = JOB->steps.count;
  struct ProfileLine *lines =
      allocate(count * sizeof *lines, sizeof(void *), false);
  for (size_t i = 0; i < count; ++i) {
    const struct JobStep *step = ITEMS(struct JobStep, JOB->steps) + i;
    lines[i].label = ITEMS(char, step->label);
    lines[i].flops = countFlops(step);
    for (size_t j = 0; j < step->calls.count; ++j)
      lines[i].seconds += stepSeconds[ITEMS(uint64_t, step->calls)[j]];
  }
  float peak = 2 * (float)runPeakLoop() / timeBatches(runPeakLoop, &calls);
  writeProfile(writeText, ITEMS(char, JOB->stepHeading), lines, count, peak);
}

bool timeCase(const struct JobCase *given, const int64_t *sizes,
              bool profiles) {
  size_t status = runCase(given, sizes);
  printSizes(StandardOutput);
  if (status != 0) {
    print(StandardOutput, ": %s\n",
          status == ShapeAssertion    ? "refused by the program's assertions"
          : status == IndexOutOfRange ? "an index is out of range"
                                      : "too large for this machine");
    return false;
  }
  size_t calls = 0;
  float best = timeBatches(makeCall, &calls);
  float time = best * (best < 1e-3F ? 1e6F : 1e3F);
  float gflops = 0;
  for (size_t i = 0; i < JOB->steps.count; ++i)
    gflops += countFlops(ITEMS(struct JobStep, JOB->steps) + i) / best * 1e-9F;
  print(StandardOutput, ": %f %s, %f GFLOPS\n", &time,
        best < 1e-3F ? "us" : "ms", &gflops);
  if (profiles)
    printProfile(best, calls);
  return true;
}
