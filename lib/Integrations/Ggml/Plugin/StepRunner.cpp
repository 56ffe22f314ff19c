#include "StepRunner.h"

#include "Buffer.h"

#include "ggml-impl.h"

#include <cstring>
#include <stdexcept>
#include <string>

namespace epifuse::ggml {

template <typename T = std::byte>
static T *elementAt(const ggml_tensor &tensor, int64_t i1, int64_t i2 = 0,
                    int64_t i3 = 0) {
  return reinterpret_cast<T *>(static_cast<std::byte *>(tensor.data) +
                               i1 * tensor.nb[1] + i2 * tensor.nb[2] +
                               i3 * tensor.nb[3]);
}

static int64_t strideOf(const ggml_tensor &tensor, int axis) {
  return static_cast<int64_t>(tensor.nb[axis] / tensor.nb[0]);
}

static Array denseMatrix(const void *data, int64_t rows, int64_t columns) {
  return {data, {rows, columns}, {columns}};
}

static Array denseMatrix(const ggml_tensor &tensor) {
  return denseMatrix(tensor.data, ggml_nrows(&tensor), tensor.ne[0]);
}

static const float *repeat(std::vector<float> &row, float value, size_t count) {
  row.resize(std::max(row.size(), count), value);
  return row.data();
}

/// Weights that were claimed before they had a buffer may have got another's,
/// as those of test-backend-ops do. They are repacked for each use.
const PackedMatrix &StepRunner::weightsOf(const ggml_tensor &node) {
  const ggml_tensor &weights = *node.src[0];
  if (const PackedMatrix *matrix = packedMatrixOf(weights))
    return *matrix;
  repacked.emplace(weights, copiedWeights.reserve<std::byte>(
                                PackedMatrix::bytesFor(weights)));
  repacked->write(elementAt(weights, 0), 0, ggml_nbytes(&weights));
  return *repacked;
}

Array StepRunner::rowsOf(const ggml_tensor &tensor,
                         const ggml_tensor *written) {
  if (!written || !overlap(tensor, *written)) {
    if (ggml_is_contiguous(&tensor))
      return denseMatrix(tensor);
    if (ggml_is_matrix(&tensor))
      return {tensor.data, {tensor.ne[1], tensor.ne[0]}, {strideOf(tensor, 1)}};
  }
  auto *copy = copiedRows.reserve<float>(ggml_nelements(&tensor));
  float *next = copy;
  for (int64_t i3 = 0; i3 < tensor.ne[3]; ++i3)
    for (int64_t i2 = 0; i2 < tensor.ne[2]; ++i2)
      for (int64_t i1 = 0; i1 < tensor.ne[1]; ++i1)
        next = std::copy_n(elementAt<float>(tensor, i1, i2, i3), tensor.ne[0],
                           next);
  return denseMatrix(copy, ggml_nrows(&tensor), tensor.ne[0]);
}

void StepRunner::appendQuantizedRows(const Step &step, int groupDepth) {
  const ggml_tensor &x = *step.node->src[1];
  int64_t rows = ggml_nrows(&x);
  int64_t summaries = 2 * x.ne[0] / groupDepth;
  KernelNumber kernel = groupDepth == 16 ? Quantize16 : Quantize32;
  QuantizedRows &memory = quantized[kernel == Quantize32];
  arrays.push_back(
      denseMatrix(memory.bytes.reserve<int8_t>(rows * x.ne[0]), rows, x.ne[0]));
  arrays.push_back(denseMatrix(
      memory.summaries.reserve<float>(rows * summaries), rows, summaries));
  if (!step.reusesRows)
    call(kernel, std::array{rowsOf(x, nullptr), arrays[0], arrays[1]});
}

void StepRunner::multiply(const Step &step) {
  const PackedMatrix &weights = weightsOf(*step.node);
  arrays.clear();
  if (weights.format.isQuantized())
    appendQuantizedRows(step, weights.format.groupDepth());
  else
    arrays.push_back(rowsOf(*step.node->src[1], step.result));
  weights.appendPlanes(arrays);
  Array result = denseMatrix(*step.result);
  int64_t columns = step.result->ne[0];
  const float *nothing = repeat(zeros, -0.0F, columns);
  arrays.push_back({step.row ? step.row->data : nothing, {columns}});
  arrays.push_back(step.other ? denseMatrix(*step.other)
                              : Array{nothing, result.sizes});
  arrays.push_back(result);
  call(productNumber(weights.format, step.epilogue), arrays);
}

void StepRunner::normalize(const Step &step) {
  int64_t columns = step.result->ne[0];
  float epsilon = ggml_get_op_params_f32(step.node, 0);
  call(RmsNorm,
       std::array{rowsOf(*step.node->src[0], step.result),
                  Array{step.row ? step.row->data : repeat(ones, 1, columns),
                        {columns}},
                  Array{&epsilon}, denseMatrix(*step.result)});
}

void StepRunner::attend(const ggml_tensor &node) {
  constexpr ggml_fp16_t kMinusInfinity = 0xfc00;
  const ggml_tensor &q = *node.src[0];
  const ggml_tensor &mask = *node.src[3];
  int64_t queries = q.ne[1];
  int64_t keys = node.src[1]->ne[1];
  int64_t heads = node.src[1]->ne[2];
  float scale = ggml_get_op_params_f32(&node, 0);
  for (int64_t sequence = 0; sequence < q.ne[3]; ++sequence) {
    auto byHeads = [&](const ggml_tensor &tensor, int headAxis, int rowAxis) {
      int64_t each = tensor.ne[headAxis] / heads;
      int64_t stride = strideOf(tensor, headAxis);
      return Array{elementAt(tensor, 0, 0, sequence),
                   {heads, each, tensor.ne[rowAxis], tensor.ne[0]},
                   {each * stride, stride, strideOf(tensor, rowAxis)}};
    };
    auto maskOf = [&](int64_t query) {
      return elementAt<ggml_fp16_t>(mask, query, 0, sequence % mask.ne[3]);
    };
    call(Attention,
         std::array{byHeads(q, 2, 1), byHeads(*node.src[1], 2, 1),
                    byHeads(*node.src[2], 2, 1),
                    Array{maskOf(0), {queries, keys}, {strideOf(mask, 1)}},
                    Array{&scale}, byHeads(node, 1, 2)});
    // A query that sees no key gives zeros in ggml, and NaN in a softmax.
    for (int64_t query = 0; query < queries; ++query)
      if (std::all_of(
              maskOf(query), maskOf(query) + keys,
              [](ggml_fp16_t added) { return added == kMinusInfinity; }))
        std::memset(elementAt(node, 0, query, sequence), 0, node.nb[2]);
  }
}

void StepRunner::lookUp(const ggml_tensor &node) {
  const ggml_tensor &table = *node.src[0];
  const ggml_tensor &indices = *node.src[1];
  const PackedMatrix &weights = weightsOf(node);
  auto *blocks = copiedRows.reserve<std::byte>(table.nb[1]);
  for (int64_t i = 0; i < indices.ne[0]; ++i) {
    int32_t row = 0;
    std::memcpy(&row, elementAt(indices, 0) + i * indices.nb[0], sizeof row);
    if (row < 0 || row >= table.ne[1])
      throw std::out_of_range(std::string(table.name) + " has no row " +
                              std::to_string(row));
    weights.read(blocks, row * table.nb[1], table.nb[1]);
    ggml_get_type_traits(table.type)
        ->to_float(blocks, elementAt<float>(node, i), table.ne[0]);
  }
}

void StepRunner::run(const Step &step, const ShimThreads &pool) {
  threads = pool;
  if (step.kind == Step::Kind::Product)
    multiply(step);
  else if (step.kind == Step::Kind::Norm)
    normalize(step);
  else if (step.kind == Step::Kind::Attention)
    attend(*step.node);
  else
    lookUp(*step.node);
}

} // namespace epifuse::ggml
