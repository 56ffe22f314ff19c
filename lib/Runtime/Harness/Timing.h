// The timings and the profile of a self-test.

#ifndef EPIFUSE_LIB_RUNTIME_HARNESS_TIMING_H
#define EPIFUSE_LIB_RUNTIME_HARNESS_TIMING_H

#include "Job.h"
#include "System.h"

/// Prints the time of the fastest batch of calls. False if none can be made.
bool timeCase(const struct JobCase *given, const int64_t *sizes, bool profiles)
    INTERNAL("time_case");

#endif // EPIFUSE_LIB_RUNTIME_HARNESS_TIMING_H
