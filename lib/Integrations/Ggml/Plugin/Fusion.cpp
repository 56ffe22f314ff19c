#include "Fusion.h"

#include "Claims.h"
#include "PackedMatrix.h"

#include "ggml-impl.h"

#include <map>
#include <utility>

namespace epifuse::ggml {

bool overlap(const ggml_tensor &a, const ggml_tensor &b) {
  auto first = reinterpret_cast<uintptr_t>(a.data);
  auto second = reinterpret_cast<uintptr_t>(b.data);
  return first < second + ggml_nbytes(&b) && second < first + ggml_nbytes(&a);
}

/// Since some release, a graph may have nodes that are not to be computed.
template <typename Flag = ggml_tensor_flag>
static bool isWanted(const ggml_tensor &node) {
  if constexpr (requires { Flag::GGML_TENSOR_FLAG_COMPUTE; })
    return node.flags & Flag::GGML_TENSOR_FLAG_COMPUTE;
  return true;
}

namespace {
/// A node, and those right behind it that are each the only reader of the one
/// before. So only the last of any that are fused needs to be written.
class Chain {
public:
  Chain(const ggml_cgraph &graph, int first) : graph(graph), first(first) {}

  /// Null beyond its end.
  ggml_tensor *operator[](int link) const {
    if (link == 0)
      return graph.nodes[first];
    ggml_tensor *before = (*this)[link - 1];
    if (!before || first + link >= graph.n_nodes ||
        !ggml_node_has_n_uses(&graph, first + link - 1, 1))
      return nullptr;
    ggml_tensor *node = graph.nodes[first + link];
    bool follows = (node->src[0] == before || node->src[1] == before) &&
                   isWanted(*node) && node->type == GGML_TYPE_F32 &&
                   ggml_are_same_shape(node, before) &&
                   ggml_is_contiguous(node);
    return follows ? node : nullptr;
  }

  /// What `link` reads besides the link before it, if it is `op` of two arrays
  /// of floats.
  const ggml_tensor *partnerOf(int link, ggml_op op) const {
    ggml_tensor *node = (*this)[link];
    if (!node || node->op != op)
      return nullptr;
    const ggml_tensor *partner = node->src[node->src[0] == (*this)[link - 1]];
    return partner && hasFloatRows(*partner) ? partner : nullptr;
  }

private:
  const ggml_cgraph &graph;
  int first;
};
} // namespace

/// ggml has placed the result as if the nodes before it had already run, so it
/// may lie on what only they read.
static bool isRowFor(const ggml_tensor *row, const ggml_tensor &result) {
  return row && ggml_is_vector(row) && row->ne[0] == result.ne[0] &&
         !overlap(*row, result);
}

/// Takes in the residual or the gate at `link`, if it is one.
static bool fuseOther(const Chain &chain, int link, Step &step) {
  ggml_tensor *node = chain[link];
  if (!node)
    return false;
  bool gates = isGate(*node) && node->src[1] == chain[link - 1];
  const ggml_tensor *other =
      chain.partnerOf(link, gates ? GGML_OP_GLU : GGML_OP_ADD);
  if (!other || !ggml_are_same_shape(other, node) ||
      !ggml_is_contiguous(other) ||
      (other->data != node->data && overlap(*other, *node)))
    return false;
  if (gates)
    step.epilogue = ggml_get_glu_op(node) == GGML_GLU_OP_SWIGLU
                        ? Epilogue::SiluGate
                        : Epilogue::GeluGate;
  step.other = other;
  step.result = node;
  return true;
}

static void fuseEpilogue(const Chain &chain, Step &step) {
  const ggml_tensor *bias = chain.partnerOf(1, GGML_OP_ADD);
  if (chain[2] && isRowFor(bias, *chain[2]) && fuseOther(chain, 2, step)) {
    step.row = bias;
  } else if (!fuseOther(chain, 1, step) && bias && isRowFor(bias, *chain[1])) {
    step.row = bias;
    step.result = chain[1];
  }
}

static Step beginStep(const Chain &chain) {
  ggml_tensor *node = chain[0];
  Step step{.node = node, .result = node};
  if (isProduct(*node)) {
    step.kind = Step::Kind::Product;
    fuseEpilogue(chain, step);
  } else if (isLookup(*node)) {
    step.kind = Step::Kind::Lookup;
  } else if (isNorm(*node)) {
    step.kind = Step::Kind::Norm;
    if (const ggml_tensor *gain = chain.partnerOf(1, GGML_OP_MUL);
        gain && isRowFor(gain, *chain[1])) {
      step.row = gain;
      step.result = chain[1];
    }
  } else if (isAttention(*node)) {
    step.kind = Step::Kind::Attention;
  }
  return step;
}

/// The latest quantized rows are kept for each length of a group.
static void shareQuantizedRows(std::span<Step> steps) {
  std::map<int, const ggml_tensor *> latest;
  for (Step &step : steps) {
    if (step.kind == Step::Kind::Product)
      if (const Format &format = *findFormat(step.node->src[0]->type);
          format.isQuantized())
        step.reusesRows = std::exchange(latest[format.groupDepth()],
                                        step.node->src[1]) == step.node->src[1];
    for (auto &[depth, rows] : latest)
      if (rows && overlap(*rows, *step.result))
        rows = nullptr;
  }
}

std::vector<Step> fuse(const ggml_cgraph &graph) {
  std::vector<Step> steps;
  for (int i = 0; i < graph.n_nodes; ++i) {
    const ggml_tensor &node = *graph.nodes[i];
    if (isLeafOrView(node) || ggml_is_empty(&node) || !isWanted(node))
      continue;
    steps.push_back(beginStep({graph, i}));
    while (graph.nodes[i] != steps.back().result)
      ++i;
  }
  shareQuantizedRows(steps);
  return steps;
}

} // namespace epifuse::ggml
