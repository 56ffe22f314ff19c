// What the harness is told to do. A job is one block of bytes, linked into the
// executable, that starts with a Job. It holds offsets instead of pointers and
// has the same layout on every target. This header is C as well as C++.

#ifndef EPIFUSE_LIB_RUNTIME_HARNESS_JOB_H
#define EPIFUSE_LIB_RUNTIME_HARNESS_JOB_H

// NOLINTBEGIN(modernize-deprecated-headers)
#include <stdint.h>

#define JOB_SYMBOL "epifuse.job"

/// `count` items, `offset` bytes into the job. Text ends with a zero.
struct JobList {
  uint64_t offset;
  uint64_t count;
};

/// An Extent, and its Term, of Extent.h.
struct JobExtent {
  struct JobList terms; // of JobTerm
  int64_t divisor;
};

struct JobTerm {
  int64_t scale;
  struct JobList sizes;  // of uint64_t
  struct JobList floors; // of JobExtent
};

enum JobRole { JobOperand, JobPackedOperand, JobResult };

/// Bytes are only ever compared for equality or nearness, so have no sign.
enum JobType { JobF32, JobF16, JobBF16, JobI32, JobByte, JobI64 };

struct JobParameter {
  struct JobList name;
  struct JobList shape; // of JobExtent
  uint32_t role;
  uint32_t type;
};

/// A parameter's data in one case. Its lists count bytes.
struct JobArray {
  /// Repeated from the byte `start` on, until the array is full. May be empty.
  struct JobList values;
  uint64_t start;
  /// What a result must be.
  struct JobList expected;
  /// The operand whose buffer a result is, or -1.
  int64_t overwrites;
  /// Its elements come next on standard input, and its case has no gap. That
  /// keeps them out of the executable, which holds at most 2 GiB.
  uint64_t isOnInput;
  /// The result is longer than the operand that it `overwrites`, which lies at
  /// its start and must not be written.
  uint64_t appends;
};

struct JobCase {
  struct JobList sizes;  // of int64_t
  struct JobList arrays; // of JobArray, for the operands and then the results
  /// Elements between the end of a row and the start of the next.
  uint32_t gap;
  uint32_t threads;
  /// Buffers start at an unmapped page, instead of ending at one.
  uint32_t guardsStart;
  /// How far a result may be from what is expected; 0 asks for the same bits.
  float tolerance;
  /// The Status that the reference has returned.
  uint64_t status;
};

/// A StepLine of StepLines.h.
struct JobStep {
  struct JobList label;
  struct JobList calls; // of uint64_t
  /// Lists of extents, whose products add up to its multiply-adds.
  struct JobList work; // of JobList of JobExtent
};

enum JobMode {
  /// Writes the results of the one case to standard output.
  JobRun,
  /// Checks every case, and prints how many the program's assertions allowed.
  JobVerify,
  /// Checks every case, times the kernel, and reports to a person.
  JobSelftest,
};

/// The exit status when the kernel refuses a job is this plus its Status.
enum { JobRefused = 64 };

struct Job {
  uint32_t mode;
  uint32_t zerosMayDiffer;
  /// A hidden key, which the kernel skips, may cause an expected NaN, or turn
  /// a sum of -0 into +0.
  uint64_t skipsKeys;
  struct JobList title;
  struct JobList features;   // of CpuFeature
  struct JobList sizeNames;  // of JobList
  struct JobList parameters; // of JobParameter
  struct JobList cases;      // of JobCase
  struct JobList timings;    // of JobCase
  /// What a self-test's profile needs.
  struct JobList steps; // of JobStep
  struct JobList stepHeading;
  /// The steps that the kernel marks, or 0.
  uint64_t markedSteps;
};
// NOLINTEND(modernize-deprecated-headers)

#endif // EPIFUSE_LIB_RUNTIME_HARNESS_JOB_H
