// Divides the nodes that the scheduler hands over into steps. A step is one
// call of a kernel, or else one node that ggml's own code runs.

#ifndef EPIFUSE_LIB_INTEGRATIONS_GGML_PLUGIN_FUSION_H
#define EPIFUSE_LIB_INTEGRATIONS_GGML_PLUGIN_FUSION_H

#include "../KernelTable.h"

#include "ggml.h"

namespace epifuse::ggml {

struct Step {
  enum class Kind : uint8_t { Product, Lookup, Norm, Attention, Foreign };

  Kind kind = Kind::Foreign;
  /// Its first node, and the last, which alone is written.
  ggml_tensor *node = nullptr;
  ggml_tensor *result = nullptr;
  /// A product's bias or a norm's gain. It may be null.
  const ggml_tensor *row = nullptr;
  /// The matrix that a product's epilogue takes. It may be null.
  const ggml_tensor *other = nullptr;
  Epilogue epilogue = Epilogue::Add;
  /// Whether an earlier product has left its rows quantized as it needs them.
  bool reusesRows = false;
};

bool overlap(const ggml_tensor &a, const ggml_tensor &b);

std::vector<Step> fuse(const ggml_cgraph &graph);

} // namespace epifuse::ggml

#endif // EPIFUSE_LIB_INTEGRATIONS_GGML_PLUGIN_FUSION_H
