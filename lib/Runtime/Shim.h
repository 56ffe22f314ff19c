// Every kernel has C functions of its own shape. The shim is a small object
// that calls them from functions of one shape, so that the JIT and the harness
// can run any kernel. This header is C as well as C++.

#ifndef EPIFUSE_LIB_RUNTIME_SHIM_H
#define EPIFUSE_LIB_RUNTIME_SHIM_H

// NOLINTBEGIN(modernize-deprecated-headers, modernize-use-using)
#include <stddef.h>
#include <stdint.h>

/// The `epifuse_threads` of generated headers.
struct ShimThreads {
  int count;
  void *pool;
  void (*parallelFor)(void *pool, void (*task)(void *argument, size_t i),
                      void *argument, size_t n);
};

// The dots keep the symbols apart from any kernel's.
#define SHIM_CALL "epifuse.call"
#define SHIM_WORKSPACE_SIZE "epifuse.workspace_size"
#define SHIM_PACK_SIZE "epifuse.pack_size"
#define SHIM_PACK "epifuse.pack"
/// Only in the custom ops of ONNX Runtime.
#define SHIM_RESULT_SIZES "epifuse.result_sizes"
/// A pointer, which has to be set to the weight file if the kernel takes one.
#define SHIM_WEIGHTS "epifuse.weight_file"
/// What a kernel that marks its steps calls, and whoever runs it defines.
#define SHIM_LAP "epifuse.lap"
/// Only where a peak is measured.
#define SHIM_PEAK "epifuse.peak"

/// `pointers` has one entry for every operand and then every result; a scalar's
/// points to its value. `strides` has a list for each of them, with one stride
/// for each dimension but the last. Returns a Status.
typedef size_t ShimCall(const int64_t *sizes, void *const *pointers,
                        int64_t *const *strides, void *workspace,
                        size_t workspaceBytes,
                        const struct ShimThreads *threads);
typedef size_t ShimWorkspaceSize(const int64_t *sizes, size_t threadCount);
/// `operand` is the index of a packed operand; `sizes` are all of the kernel's.
typedef size_t ShimPackSize(const int64_t *sizes, size_t operand);
typedef size_t ShimPack(const int64_t *sizes, size_t operand, const void *data,
                        const int64_t *strides, void *packed);
typedef size_t ShimResultSizes(const int64_t *sizes, int64_t *extents);
/// Called with 0 before the first step, and then after each.
typedef void ShimLap(int32_t finishedSteps);
/// Room for the longest vector that any instruction set allows.
enum { ShimPeakFloats = 65536 / 32 };
/// Works on the first floats of `scratch`. Returns its multiply-adds.
typedef size_t ShimPeak(float *scratch);
// NOLINTEND(modernize-deprecated-headers, modernize-use-using)

#endif // EPIFUSE_LIB_RUNTIME_SHIM_H
