// The harness is a freestanding Linux program that calls the functions of one
// generated object on request. It needs no C library, so clang and lld alone
// build it for every target. The test keeps the data in memory that both
// share, and names the pages that each call may touch; all others fault.
//
// This header joins harness.c to the adapter that is written for each kernel.

#ifndef EPIFUSE_TEST_HARNESS_H
#define EPIFUSE_TEST_HARNESS_H

#include <stddef.h>
#include <stdint.h>

typedef struct Request {
  uint64_t function;
  /// 0 passes no threads at all.
  uint64_t threadCount;
  uint64_t reverseTasks;
  /// Bit i is set if task i is to be left out.
  uint64_t skippedTasks;
  /// So many Regions follow the request.
  uint64_t regionCount;
  uint64_t arguments[256];
} Request;

/// Calls the requested function through the generated header.
uint64_t callFunction(const Request *request);

/// A pool without threads. `pool` is the request.
void runTasks(void *pool, void (*task)(void *, size_t), void *argument,
              size_t count);

static inline float floatFromBits(uint64_t word) {
  union {
    uint32_t bits;
    float value;
  } both = {.bits = (uint32_t)word};
  return both.value;
}

#endif // EPIFUSE_TEST_HARNESS_H
