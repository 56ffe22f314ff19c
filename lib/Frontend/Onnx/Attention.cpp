// The parts of attention, and ONNX's own two ops for it.

#include "Attention.h"

#include "../Layers.h"
#include "Families.h"

#include <array>
#include <cmath>

using namespace mlir;

namespace epifuse::onnx_import {

Tensor splitHeads(TensorBuilder &build, const Tensor &x, int64_t heads) {
  if (x.rank() == 4)
    return x;
  std::optional<Extent> depth;
  if (x.rank() == 3 && heads > 0)
    depth = epifuse::divide(x.shape[2], heads);
  if (!depth || depth->isFraction())
    return build.fail("it cannot split " + build.describe(x.shape) + " into " +
                      Twine(heads) + " heads");
  return build.permute(
      build.reshape(x, {x.shape[0], x.shape[1], heads, *depth}), {0, 2, 1, 3});
}

Tensor joinHeads(TensorBuilder &build, const Tensor &x) {
  if (build.hasFailed())
    return {};
  return build.reshape(build.permute(x, {0, 2, 1, 3}),
                       {x.shape[0], x.shape[2], x.shape[1] * x.shape[3]});
}

Tensor appendRows(const Call &call, const Tensor &past, const Tensor &rows) {
  if (!past)
    return rows;
  if (!call.haveOneType({rows, past}) || past.rank() != 4)
    return call.build.fail("its past must have four axes");
  return call.build.concat({past, rows}, 2);
}

/// Gives `x` as many heads as `model` has, unless broadcasting does so.
static Tensor matchHeads(TensorBuilder &build, const Tensor &x,
                         const Tensor &model) {
  if (build.hasFailed())
    return {};
  const Extent &own = x.shape[1];
  Shape shape = x.shape;
  shape[1] = model.shape[1];
  if (own == 1 || !isStatic({own, shape[1]}))
    return x;
  if (own == 0 || shape[1].value() % own.value() != 0)
    return build.fail("the heads of its keys and values must divide those of "
                      "its queries");
  return build.layer(x, x.type, shape, [&](auto &arrays, ArrayRef<Value> v) {
    return layers::repeatHeads(arrays, v[0], shape[1].value() / own.value());
  });
}

Tensor scoresOf(const Call &call, const Tensor &queries, const Tensor &keys,
                float scale) {
  TensorBuilder &build = call.build;
  if (!call.areFloats({queries, keys}))
    return {};
  Tensor scores = build.matmul(
      queries, transposeMatrices(build, matchHeads(build, keys, queries)));
  if (scale != 0)
    return scaleBy(build, scores, scale);
  Tensor depth = asFloat(build, queries.shape[3]);
  return multiply(
      build, scores,
      divide(build, build.scalar(1), applyFunction(build, "sqrt", depth)));
}

Tensor capScores(TensorBuilder &build, const Tensor &scores, float cap) {
  if (!(cap > 0))
    return scores;
  Tensor ratio = divide(build, scores, build.scalar(cap));
  return scaleBy(build, applyFunction(build, "tanh", ratio), cap);
}

Tensor addToScores(TensorBuilder &build, const Tensor &scores,
                   const Tensor &bias) {
  if (!bias)
    return scores;
  return add(
      build, scores,
      build.broadcastTo(convert(build, bias, ElementType::F32), scores.shape));
}

Tensor compareKeys(TensorBuilder &build, const Shape &scores, StringRef symbol,
                   const Tensor &bound, bool followsQuery) {
  if (build.hasFailed())
    return {};
  // No row of scores is too long for an i32, whose vectors are cheaper.
  ElementType type = ElementType::I32;
  Tensor limit = convert(build, bound, type);
  limit = build.product(bound.shape) == 1
              ? build.reshape(limit, {})
              : build.reshape(limit, alongAxis(scores[0], 0, 4));
  if (followsQuery)
    limit = add(build, build.positions(scores, 2, type), limit, type);
  return compare(build, symbol, build.positions(scores, 3, type), limit);
}

Tensor weighValues(TensorBuilder &build, const Tensor &weights,
                   const Tensor &values) {
  if (!isFloat(values.type))
    return build.fail("its values must be floats");
  return build.matmul(weights, matchHeads(build, values, weights));
}

Tensor rotate(TensorBuilder &build, const Tensor &heads,
              const Rotation &rotation) {
  if (build.hasFailed() || rotation.cosines.rank() != 3 ||
      !isFloat(rotation.cosines.type) || !isFloat(heads.type) ||
      !build.expect(rotation.sines, rotation.cosines.shape, "its sines"))
    return build.fail("it needs floats, and cosines and sines for each row");
  const Shape &angles = rotation.cosines.shape;
  Extent pairs = angles[2];
  Shape half = heads.shape;
  half[3] = pairs;
  auto forAllHeads = [&](const Tensor &table) {
    Tensor floats = convert(build, table, ElementType::F32);
    return build.broadcastTo(
        build.reshape(floats, {angles[0], 1, angles[1], pairs}), half);
  };
  Tensor cosines = forAllHeads(rotation.cosines);
  Tensor sines = forAllHeads(rotation.sines);
  int64_t step = rotation.isInterleaved ? 2 : 1;
  Tensor x = build.slice(heads, 3, 0, pairs, step);
  Tensor y =
      build.slice(heads, 3, rotation.isInterleaved ? 1 : pairs, pairs, step);
  auto times = [&](const Tensor &a, const Tensor &b) {
    return multiply(build, a, b);
  };
  std::array<Tensor, 2> products = {times(x, cosines), times(y, sines)};
  Tensor first = subtract(build, products[0], products[1], heads.type);
  products = {times(y, cosines), times(x, sines)};
  Tensor second = add(build, products[0], products[1], heads.type);
  Tensor rest = build.slice(heads, 3, pairs * 2, heads.shape[3] - pairs * 2);
  if (!rotation.isInterleaved)
    return build.concat({first, second, rest}, 3);
  Shape apart = half;
  apart.push_back(1);
  half[3] = pairs * 2;
  Tensor both = build.concat(
      {build.reshape(first, apart), build.reshape(second, apart)}, 4);
  return build.concat({build.reshape(both, half), rest}, 3);
}

static Tensor rotaryEmbedding(Call &call) {
  TensorBuilder &build = call.build;
  Tensor heads = splitHeads(build, call[0], call.integer("num_heads", 0));
  if (build.hasFailed() || call[1].rank() == 0 || call[2].rank() == 0)
    return build.fail("it needs cosines and sines");
  int64_t width = call.integer("rotary_embedding_dim", 0);
  if (!build.equate(call[1].shape.back() * 2, width ? width : heads.shape[3]))
    return build.fail("it needs one cosine for each pair that it turns");
  auto atPositions = [&](const Tensor &table) {
    return call[3] ? build.gather(table, 0, call[3]) : table;
  };
  Tensor result = rotate(build, heads,
                         {atPositions(call[1]), atPositions(call[2]),
                          call.integer("interleaved", 0) != 0});
  return call[0].rank() == 4 ? result : joinHeads(build, result);
}

/// What is added to the scores: 0 or -infinity, plus the mask's own numbers.
/// Absent if every query sees every key. `mayHideRows` is set unless each
/// query is sure to see one.
static Tensor readBias(const Call &call, const Shape &scores,
                       bool &mayHideRows) {
  TensorBuilder &build = call.build;
  Tensor hidden = build.scalar(-INFINITY);
  Tensor bias = call[3];
  if (bias) {
    bias = bias.isBool ? where(build, bias, build.scalar(0), hidden)
                       : convert(build, bias, ElementType::F32);
    // A mask may end before the keys do.
    if (bias.rank() > 0 && isStatic({bias.shape.back(), scores[3]}) &&
        bias.shape.back().value() < scores[3].value())
      bias = pad(build, bias, bias.rank() - 1, 0, scores[3] - bias.shape.back(),
                 hidden);
    build.broadcastTo(bias, scores);
  }
  auto showOnly = [&](const Tensor &isVisible) {
    bias = where(build, isVisible, bias ? bias : build.scalar(0), hidden);
  };
  Tensor lengths = call[6];
  auto shifted = [&](const Extent &amount) {
    if (lengths)
      return add(build, lengths,
                 build.integers({amount - scores[2]}, {}, lengths.type),
                 lengths.type);
    return build.integers({amount + (call[4] ? call[4].shape[2] : 0)}, {});
  };
  int64_t left =
      std::min<int64_t>(call.integer("left_window_size", -1), 1 << 30);
  int64_t right =
      std::min<int64_t>(call.integer("right_window_size", -1), 1 << 30);
  if (call.integer("is_causal", 0) != 0)
    right = 0;
  if (right >= 0)
    showOnly(compareKeys(build, scores, "<=", shifted(right),
                         /*followsQuery=*/true));
  if (left >= 0)
    showOnly(compareKeys(build, scores, ">=", shifted(-left),
                         /*followsQuery=*/true));
  if (lengths)
    showOnly(compareKeys(build, scores, "<", lengths, /*followsQuery=*/false));
  mayHideRows = call[3] || lengths || left >= 0;
  return bias;
}

static Tensor attention(Call &call) {
  TensorBuilder &build = call.build;
  int64_t heads = call.integer("kv_num_heads", 0);
  Tensor queries = splitHeads(build, call[0], call.integer("q_num_heads", 0));
  Tensor keys = appendRows(call, call[4], splitHeads(build, call[1], heads));
  Tensor values = appendRows(call, call[5], splitHeads(build, call[2], heads));
  if (call[6] && isFloat(call[6].type))
    return build.fail("its nonpad_kv_seqlen must be integers");

  // The stages that `qk_matmul_output_mode` chooses from.
  std::array<Tensor, 4> stages;
  stages[0] = scoresOf(call, queries, keys, call.real("scale", 0));
  if (call.real("scale", 1) == 0)
    stages[0] = scaleBy(build, stages[0], 0);
  stages[1] = capScores(build, stages[0], call.real("softcap", 0));
  if (build.hasFailed())
    return {};
  bool mayHideRows = false;
  Tensor bias = readBias(call, stages[1].shape, mayHideRows);
  stages[2] = addToScores(build, stages[1], bias);
  stages[3] = softmax(build, stages[2], 3);
  Tensor result = weighValues(build, stages[3], values);
  // A query that sees no key gives 0.
  if (mayHideRows && !build.hasFailed()) {
    const Tensor *unexpanded = sourceOf(bias, Origin::Broadcast);
    Tensor rows = build.withRank(unexpanded ? *unexpanded : bias, 4);
    Tensor greatest = build.reduce(rows, 3, /*keeps=*/true, layers::max);
    Tensor isHidden = compare(build, "==", greatest, build.scalar(-INFINITY));
    result = where(build, isHidden, build.scalar(0), result);
    stages[3] = where(build, isHidden, build.scalar(0), stages[3]);
  }
  auto mode = static_cast<uint64_t>(call.integer("qk_matmul_output_mode", 0));
  if (mode >= stages.size())
    return build.fail("its qk_matmul_output_mode must be 0 to 3");
  call.moreOutputs = {keys, values, convert(build, stages[mode], call[0].type)};
  result = convert(build, result, call[0].type);
  return call[0].rank() == 4 ? result : joinHeads(build, result);
}

ArrayRef<Op> attentionOps() {
  static constexpr auto kOps = std::to_array<Op>({
      {"Attention", attention},
      {"RotaryEmbedding", rotaryEmbedding},
  });
  return kOps;
}

} // namespace epifuse::onnx_import
