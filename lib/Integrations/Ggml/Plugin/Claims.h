// Which ops of a graph the plug-in asks ggml's scheduler for.
//
// It wants those that it has a kernel for. It also wants the few that usually
// stand between them, as a rotation does between the products for queries and
// keys. The scheduler then hands over the whole stretch at once, so that its
// nodes can be fused and can share their quantized rows. ggml's own code runs
// whichever of them no kernel has taken in.

#ifndef EPIFUSE_LIB_INTEGRATIONS_GGML_PLUGIN_CLAIMS_H
#define EPIFUSE_LIB_INTEGRATIONS_GGML_PLUGIN_CLAIMS_H

#include "ggml.h"

namespace epifuse::ggml {

/// Whether it computes nothing.
bool isLeafOrView(const ggml_tensor &node);
/// Whether it is of f32, with each row in one piece.
bool hasFloatRows(const ggml_tensor &tensor);

// Whether a kernel can compute the node.
bool isProduct(const ggml_tensor &node);
bool isLookup(const ggml_tensor &node);
bool isNorm(const ggml_tensor &node);
bool isAttention(const ggml_tensor &node);
/// An activation of one matrix, times another.
bool isGate(const ggml_tensor &node);

bool claims(const ggml_tensor &node);

} // namespace epifuse::ggml

#endif // EPIFUSE_LIB_INTEGRATIONS_GGML_PLUGIN_CLAIMS_H
