// The tables that tell the custom-op library about one model's ops. The command
// generates them, and the library's code is the same for every model. This
// header is C as well as C++.
//
// Library.cpp writes each field of OpArray, OpKernel and Op as one word, in the
// order that they have here.

#ifndef EPIFUSE_INTEGRATIONS_ONNXRUNTIME_LIBRARY_OPS_H
#define EPIFUSE_INTEGRATIONS_ONNXRUNTIME_LIBRARY_OPS_H

#include "../../../Runtime/Shim.h"
#include "../../../Target/CpuReport.h"

#define OPS_SYMBOL "epifuse.ops"
#define OPS_LIST_SYMBOL "epifuse.op_list"

enum { OpMaxName = 32, OpMaxRank = 16 };

/// An operand or a result of a kernel.
struct OpArray {
  /// Which input or output of the op it is.
  size_t position;
  size_t rank;
  size_t elementBytes;
  size_t isPacked;
  /// A bit for each axis of an operand along which one element may be repeated.
  size_t broadcasts;
  /// An operand's extents, one formula after another. A formula is its divisor
  /// and a list of terms. A term is its scale, a list of sizes and a list of
  /// formulas, all to be multiplied. A list starts with its length.
  const int64_t *extents;
};

struct OpKernel {
  ShimCall *call;
  ShimWorkspaceSize *workspaceSize;
  ShimPackSize *packSize;
  ShimPack *pack;
  ShimResultSizes *resultSizes;
  size_t sizeCount;
  /// For each run-time size, the operand and then the axis that it is read
  /// from.
  const int64_t *origins;
  size_t operandCount;
  /// The operands, and then a result for each output of the op.
  const struct OpArray *arrays;
};

/// One subgraph of the original model.
struct Op {
  const char *name;
  size_t inputCount;
  size_t outputCount;
  /// Of the inputs and then the outputs.
  const int64_t *types;
  const char *const *valueNames;
  /// Each is for other shapes, and the likeliest comes first.
  size_t kernelCount;
  const struct OpKernel *kernels;
  /// The subgraph as an ONNX file, which takes its weights as inputs.
  size_t originalBytes;
  const char *original;
};

struct OpTable {
  char domain[OpMaxName];
  char target[OpMaxName];
  /// What the CPU must report.
  struct CpuFeature features[CpuMaxFeatures];
  uint32_t featureCount;
  uint32_t opCount;
};

#endif // EPIFUSE_INTEGRATIONS_ONNXRUNTIME_LIBRARY_OPS_H
