#include "Claims.h"

#include "Buffer.h"

#include "ggml-backend-impl.h"
#include "ggml-impl.h"

namespace epifuse::ggml {

/// With fewer, converting the keys and values costs more than it saves.
static constexpr int64_t kLeastQueries = 8;

bool isLeafOrView(const ggml_tensor &node) {
  return node.op == GGML_OP_NONE || node.op == GGML_OP_RESHAPE ||
         node.op == GGML_OP_VIEW || node.op == GGML_OP_PERMUTE ||
         node.op == GGML_OP_TRANSPOSE;
}

static bool hasRowsOf(const ggml_tensor &tensor, ggml_type type) {
  size_t bytes = ggml_type_size(type);
  return tensor.type == type && !packedMatrixOf(tensor) &&
         tensor.nb[0] == bytes &&
         (tensor.nb[1] | tensor.nb[2] | tensor.nb[3] | tensor.view_offs) %
                 bytes ==
             0;
}

bool hasFloatRows(const ggml_tensor &tensor) {
  return hasRowsOf(tensor, GGML_TYPE_F32);
}

/// Whether it is `op`, with a dense result of its own.
static bool computes(const ggml_tensor &node, ggml_op op) {
  return node.op == op && node.type == GGML_TYPE_F32 && !node.view_src &&
         ggml_is_contiguous(&node);
}

bool isProduct(const ggml_tensor &node) {
  return computes(node, GGML_OP_MUL_MAT) &&
         PackedMatrix::canHold(*node.src[0]) && hasFloatRows(*node.src[1]);
}

bool isLookup(const ggml_tensor &node) {
  return computes(node, GGML_OP_GET_ROWS) &&
         PackedMatrix::canHold(*node.src[0]) &&
         node.src[1]->type == GGML_TYPE_I32 && ggml_is_vector(node.src[1]);
}

bool isNorm(const ggml_tensor &node) {
  return computes(node, GGML_OP_RMS_NORM) && hasFloatRows(*node.src[0]);
}

bool isAttention(const ggml_tensor &node) {
  if (!computes(node, GGML_OP_FLASH_ATTN_EXT))
    return false;
  const ggml_tensor *q = node.src[0];
  const ggml_tensor *k = node.src[1];
  const ggml_tensor *v = node.src[2];
  const ggml_tensor *mask = node.src[3];
  bool hasAlibi = ggml_get_op_params_f32(&node, 1) != 0;
  bool hasSoftCap = ggml_get_op_params_f32(&node, 2) != 0;
  bool hasMoreOperands =
      std::any_of(node.src + 4, std::end(node.src), std::identity());
  return !hasAlibi && !hasSoftCap && !hasMoreOperands && mask &&
         q->ne[1] >= kLeastQueries && hasFloatRows(*q) &&
         hasRowsOf(*k, GGML_TYPE_F16) && hasRowsOf(*v, GGML_TYPE_F16) &&
         hasRowsOf(*mask, GGML_TYPE_F16) && mask->ne[2] == 1 &&
         k->ne[2] == v->ne[2] && k->ne[3] == q->ne[3] && v->ne[3] == q->ne[3];
}

bool isGate(const ggml_tensor &node) {
  return computes(node, GGML_OP_GLU) && node.src[1] &&
         (ggml_get_glu_op(&node) == GGML_GLU_OP_SWIGLU ||
          ggml_get_glu_op(&node) == GGML_GLU_OP_GEGLU);
}

/// Weights that have no buffer yet are taken to get one of ours.
static bool hasOurWeights(const ggml_tensor &node) {
  return !node.src[0]->buffer || isOurs(node.src[0]->buffer->buft);
}

static bool isOurProduct(const ggml_tensor &node) {
  return isProduct(node) && hasOurWeights(node);
}

/// An adapter's matrices get the buffer of the weights that they belong to,
/// even if they are of f32. ggml could read them there only through a copy.
static bool hasStrandedWeights(const ggml_tensor &node) {
  return node.src[0]->data && hasOurWeights(node) &&
         hasFloatRows(*node.src[0]) && !packedMatrixOf(*node.src[1]);
}

/// llama.cpp turns flash attention off unless it stays on the CPU in a trial
/// graph. That has a query for each sequence, and the whole cache.
static bool mayBeTrial(const ggml_tensor &attention) {
  constexpr int64_t kMostSequences = 256;
  const ggml_tensor &keys = *attention.src[1];
  bool arePartOfCache = keys.view_src && keys.view_src->op == GGML_OP_NONE &&
                        keys.ne[1] * keys.nb[1] < ggml_nbytes(keys.view_src);
  return attention.src[0]->ne[1] <= kMostSequences && !arePartOfCache;
}

static bool addsTo(const ggml_tensor &node,
                   bool (*isAddend)(const ggml_tensor &)) {
  return computes(node, GGML_OP_ADD) && hasFloatRows(*node.src[0]) &&
         hasFloatRows(*node.src[1]) &&
         (isAddend(*node.src[0]) || isAddend(*node.src[1]));
}

static bool isProductWithAnyBias(const ggml_tensor &node) {
  return isOurProduct(node) || addsTo(node, isOurProduct);
}

static const ggml_tensor &sourceOf(const ggml_tensor &node) {
  return node.src[0]->view_src ? *node.src[0]->view_src : *node.src[0];
}

bool claims(const ggml_tensor &node) {
  switch (node.op) {
  case GGML_OP_MUL_MAT:
    return isOurProduct(node) || hasStrandedWeights(node);
  case GGML_OP_GET_ROWS:
    return isLookup(node) && hasOurWeights(node);
  case GGML_OP_FLASH_ATTN_EXT:
    return isAttention(node) && !mayBeTrial(node);
  case GGML_OP_ADD:
    return addsTo(node, isProductWithAnyBias);
  case GGML_OP_GLU:
    return isGate(node) && hasFloatRows(*node.src[0]) &&
           isProductWithAnyBias(*node.src[1]);
  // A norm in the middle of ggml's work is not worth a change of back end.
  case GGML_OP_RMS_NORM:
    return isNorm(node) && claims(sourceOf(node));
  case GGML_OP_MUL:
    return computes(node, GGML_OP_MUL) && node.src[0]->op == GGML_OP_RMS_NORM &&
           claims(*node.src[0]) && hasFloatRows(*node.src[1]);
  case GGML_OP_ROPE:
  case GGML_OP_SCALE:
    return computes(node, node.op) && sourceOf(node).op != GGML_OP_NONE &&
           claims(sourceOf(node));
  default:
    return isLeafOrView(node);
  }
}

} // namespace epifuse::ggml
