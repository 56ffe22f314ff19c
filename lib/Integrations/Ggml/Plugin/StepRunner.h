// Turns the tensors of a step into the arrays of its kernel, and calls that.

#ifndef EPIFUSE_LIB_INTEGRATIONS_GGML_PLUGIN_STEPRUNNER_H
#define EPIFUSE_LIB_INTEGRATIONS_GGML_PLUGIN_STEPRUNNER_H

#include "Fusion.h"
#include "PackedMatrix.h"

#include <optional>

namespace epifuse::ggml {

/// It keeps its memory from one step to the next.
class StepRunner {
public:
  /// Takes any step but a foreign one. Throws if it fails.
  void run(const Step &step, const ShimThreads &pool);

private:
  struct QuantizedRows {
    Scratch bytes;
    Scratch summaries;
  };

  void multiply(const Step &step);
  void appendQuantizedRows(const Step &step, int groupDepth);
  void normalize(const Step &step);
  void attend(const ggml_tensor &node);
  void lookUp(const ggml_tensor &node);
  const PackedMatrix &weightsOf(const ggml_tensor &node);
  /// All rows of `tensor` as one matrix, which does not overlap `written`.
  Array rowsOf(const ggml_tensor &tensor, const ggml_tensor *written);
  void call(size_t kernel, std::span<const Array> operands) {
    callKernel(kernel, operands, threads, workspace);
  }

  ShimThreads threads = {};
  std::vector<Array> arrays;
  Scratch workspace;
  Scratch copiedRows;
  Scratch copiedWeights;
  std::optional<PackedMatrix> repacked;
  /// In groups of 16, and of 32.
  std::array<QuantizedRows, 2> quantized;
  /// For operands that a step lacks. Adding -0 changes no number, not even -0.
  std::vector<float> zeros;
  std::vector<float> ones;
};

} // namespace epifuse::ggml

#endif // EPIFUSE_LIB_INTEGRATIONS_GGML_PLUGIN_STEPRUNNER_H
