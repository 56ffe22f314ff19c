// Calls the kernel on one case of the job. Every buffer touches an unmapped
// page, operands are read-only, and whatever the kernel has no business with is
// a NaN that must stay as it is.

#ifndef EPIFUSE_LIB_RUNTIME_HARNESS_CALL_H
#define EPIFUSE_LIB_RUNTIME_HARNESS_CALL_H

#include "Job.h"
#include "System.h"

extern const unsigned char jobBytes[] __asm__(JOB_SYMBOL)
    __attribute__((aligned(8)));

#define ITEMS(type, list) ((const type *)(jobBytes + (list).offset))
#define JOB ((const struct Job *)jobBytes)

enum {
  InvalidSize = 1,
  ShapeAssertion = 7,
  IndexOutOfRange = 8,
  WrongVectorLength = 9
};

/// An array as rows that are `pitch` elements apart.
struct Buffer {
  unsigned char *data;
  size_t elementBytes;
  size_t rows;
  size_t columns;
  size_t pitch;
};

struct Call {
  const struct JobCase *given;
  const int64_t *sizes;
  struct Buffer *buffers;
  void **pointers;
  int64_t **strides;
  void *workspace;
  size_t workspaceBytes;
};
/// The case in hand, which a fault is reported with.
extern struct Call call INTERNAL("case");

/// Comes first. `variables` is the process's environment.
void beginCalls(char **variables) INTERNAL("begin");
unsigned long findAuxiliary(unsigned long key) INTERNAL("auxiliary");

/// Sets up a case and makes its first call. Returns a Status.
size_t runCase(const struct JobCase *given, const int64_t *sizes)
    INTERNAL("run_case");
/// Calls the kernel again.
size_t makeCall(void) INTERNAL("call_again");

/// At the sizes in hand. SIZE_MAX stands for an overflow or a negative extent.
size_t evaluate(const struct JobExtent *extent) INTERNAL("evaluate");
unsigned char *rowOf(const struct Buffer *buffer, size_t row) INTERNAL("row");
/// Pairs of these bytes make a NaN of every float type.
unsigned char poisonAt(const unsigned char *byte) INTERNAL("poison");

void printSizes(int file) INTERNAL("print_sizes");
/// Ends the message that the caller has begun.
_Noreturn void fail(void) INTERNAL("fail");

#endif // EPIFUSE_LIB_RUNTIME_HARNESS_CALL_H
