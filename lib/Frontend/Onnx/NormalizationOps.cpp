// Softmax and the norms, with the forms that ONNX Runtime's optimizers fuse
// them into. They are computed in f32, and rounded once.

#include "Families.h"
#include "Quantization.h"

#include "mlir/Dialect/Math/IR/Math.h"

#include <array>
#include <cmath>

using namespace mlir;

namespace epifuse::onnx_import {

/// In f32. An absent input stays so.
static Tensor floatsOf(const Call &call, size_t input) {
  if (!call[input] || !call.areFloats(call[input]))
    return {};
  return convert(call.build, call[input], ElementType::F32);
}

/// Joins the axes from `axis` on.
static Tensor asRows(TensorBuilder &build, const Tensor &x, size_t axis) {
  if (build.hasFailed() || !x)
    return {};
  Shape shape(ArrayRef(x.shape).take_front(axis));
  shape.push_back(build.product(ArrayRef(x.shape).drop_front(axis)));
  return build.reshape(x, shape);
}

Tensor softmax(TensorBuilder &build, const Tensor &x, size_t axis) {
  return build.layer(x, x.type, x.shape, [&](auto &arrays, ArrayRef<Value> x) {
    return layers::softmax(arrays, x[0], static_cast<int64_t>(axis));
  });
}

Tensor logSoftmax(TensorBuilder &build, const Tensor &x, size_t axis) {
  return build.layer(x, x.type, x.shape, [&](auto &arrays, ArrayRef<Value> x) {
    return layers::logSoftmax(arrays, x[0], static_cast<int64_t>(axis));
  });
}

/// Before opset 13, all axes from `axis` on count as one.
template <Tensor (*Layer)(TensorBuilder &, const Tensor &, size_t)>
static Tensor softmaxOp(Call &call) {
  TensorBuilder &build = call.build;
  Tensor x = floatsOf(call, 0);
  // ONNX Runtime's quantized form keeps the opset of the Softmax that it came
  // from, whatever becomes of the model's. Its default axis is the last.
  bool isQuantized = call.node.op_type() == "QLinearSoftmax";
  if (isQuantized && !call.has("opset"))
    return build.fail("it lacks the attribute 'opset'");
  bool isOld = (isQuantized ? call.integer("opset", 0) : call.opset) < 13;
  size_t axis = call.resolve(
      call.integer("axis", isOld && !isQuantized ? 1 : -1), x.rank());
  Tensor result = Layer(build, isOld ? asRows(build, x, axis) : x, axis);
  return convert(build, build.reshape(result, x.shape), call[0].type);
}

namespace {
/// A layer norm or an RMS norm over the axes from `axis` on, all in f32.
struct Norm {
  Tensor result() const;
  Tensor mean() const;
  Tensor inverseDeviation() const;

  TensorBuilder &build;
  Tensor x, gain, bias;
  float epsilon;
  bool centres;
  size_t axis = x.rank() - 1;

private:
  Tensor meanOf(const Tensor &terms) const {
    return build.reduce(terms,
                        llvm::to_vector(llvm::seq<int64_t>(axis, x.rank())),
                        /*keeps=*/true, layers::mean);
  }
};
} // namespace

Tensor Norm::result() const {
  if (x.rank() == 0)
    return build.fail("it takes a tensor with at least one axis");
  auto asRowsOfX = [&](const Tensor &parameter) {
    if (!parameter)
      return parameter;
    build.broadcastTo(parameter, x.shape);
    if (axis + 1 == x.rank() || build.hasFailed())
      return parameter;
    Shape shape = build.withRank(parameter, x.rank()).shape;
    llvm::copy(drop_begin(x.shape, axis), shape.begin() + axis);
    return asRows(build, build.broadcastTo(parameter, shape), axis);
  };
  Tensor rows = asRows(build, x, axis);
  Tensor normal = build.layer(
      {rows, asRowsOfX(gain), asRowsOfX(bias), build.scalar(epsilon)}, x.type,
      rows.shape, [&](ArrayBuilder &arrays, ArrayRef<Value> v) {
        return centres ? layers::layerNorm(arrays, v[0], v[1], v[2], v[3])
                       : layers::rmsNorm(arrays, v[0], v[1], v[3]);
      });
  return build.reshape(normal, x.shape);
}

Tensor Norm::mean() const { return build.hasFailed() ? Tensor() : meanOf(x); }

Tensor Norm::inverseDeviation() const {
  if (build.hasFailed())
    return {};
  Tensor centred = centres ? subtract(build, x, mean()) : x;
  Tensor variance = meanOf(multiply(build, centred, centred));
  Tensor deviation =
      applyFunction(build, "sqrt", add(build, variance, build.scalar(epsilon)));
  return divide(build, build.scalar(1), deviation);
}

template <bool Centres>
static Tensor normOp(Call &call) {
  Norm norm{call.build,
            floatsOf(call, 0),
            floatsOf(call, 1),
            floatsOf(call, 2),
            call.real("epsilon", 1e-5F),
            Centres,
            call.resolve(call.integer("axis", -1), call[0].rank())};
  if (!call.areFloats(call[1]))
    return {};
  if (Centres && call.node.output_size() > 1)
    call.moreOutputs.push_back(norm.mean());
  if (call.node.output_size() > 1)
    call.moreOutputs.push_back(norm.inverseDeviation());
  // Only ONNX's own layer norm has the type of its input, not of its scale.
  bool isOwn = Centres && call.opset >= 17;
  return convert(call.build, norm.result(), call[isOwn ? 0 : 1].type);
}

/// The input, a bias and the residual are added first.
template <bool Centres>
static Tensor skipNorm(Call &call) {
  TensorBuilder &build = call.build;
  Tensor sum = floatsOf(call, 0);
  if (Tensor bias = floatsOf(call, Centres ? 4 : 3))
    sum = add(build, sum, bias);
  sum = add(build, sum, floatsOf(call, 1));
  Norm norm{build,
            sum,
            floatsOf(call, 2),
            Centres ? floatsOf(call, 3) : Tensor(),
            call.real("epsilon", 1e-12F),
            Centres};
  Tensor result = convert(build, norm.result(), call[0].type);
  call.moreOutputs = {Centres && call.hasOutput(1) ? norm.mean() : Tensor(),
                      call.hasOutput(2) ? norm.inverseDeviation() : Tensor(),
                      convert(build, sum, call[0].type)};
  return result;
}

/// The sum of a word's, a position's and perhaps a segment's embedding, under a
/// layer norm. It also counts each row's tokens, for Attention.
static Tensor embedNorm(Call &call) {
  TensorBuilder &build = call.build;
  if (call[0].rank() != 2 || call[2].rank() != 2 || call[3].rank() != 2 ||
      (call[1] && call[4].rank() != 2) || !call.areFloats(call[2]))
    return build.fail("its ids and its tables must be matrices");
  auto embed = [&](size_t table, const Tensor &ids) {
    return convert(build, lookUp(build, call[table], 0, ids), ElementType::F32);
  };
  Tensor sum = embed(2, call[0]);
  sum =
      add(build, sum,
          embed(3, call[8] ? call[8]
                           : build.positions(call[0].shape, 1, call[0].type)));
  if (call[1])
    sum = add(build, sum, embed(4, call[1]));
  Tensor counts =
      build.broadcastTo(build.scalar(0, ElementType::I32), {call[0].shape[0]});
  if (call[7] && build.expect(call[7], call[0].shape, "its mask")) {
    Tensor isToken =
        compare(build, "==", call[7], build.scalar(1, call[7].type));
    counts = build.reduce(convert(build, isToken, ElementType::I32), 1,
                          /*keeps=*/false, layers::sum);
  }
  call.moreOutputs = {counts, convert(build, sum, call[2].type)};
  Norm norm{build,
            sum,
            floatsOf(call, 5),
            floatsOf(call, 6),
            call.real("epsilon", 1e-12F),
            /*centres=*/true};
  return convert(build, norm.result(), call[2].type);
}

/// Its five constants are bytes, whose scales and zero points follow the mask.
static Tensor quantizedEmbedNorm(Call &call) {
  TensorBuilder &build = call.build;
  std::array<Tensor, 8> inputs = {call[0], call[1]};
  inputs.back() = call[7];
  for (size_t index : llvm::seq(2, 7))
    if (call[index])
      inputs[index] =
          dequantize(build, {call[index], build.reshape(call[index + 6], {}),
                             build.reshape(call[index + 11], {})});
  Call plain = call.with(inputs);
  Tensor result = embedNorm(plain);
  call.moreOutputs = plain.moreOutputs;
  return result;
}

static Tensor lpNormalization(Call &call) {
  TensorBuilder &build = call.build;
  Tensor x = floatsOf(call, 0);
  auto axis =
      static_cast<int64_t>(call.resolve(call.integer("axis", -1), x.rank()));
  int64_t order = call.integer("p", 2);
  if (order != 1 && order != 2)
    return build.fail("its p must be 1 or 2");
  Tensor norm = build.reduce(order == 1 ? applyFunction(build, "abs", x)
                                        : multiply(build, x, x),
                             axis, /*keeps=*/true, layers::sum);
  if (order == 2)
    norm = applyFunction(build, "sqrt", norm);
  Tensor zero = build.scalar(0);
  return convert(build,
                 where(build, compare(build, "==", norm, zero), zero,
                       divide(build, x, norm)),
                 call[0].type);
}

/// As PyTorch leaves it after a linear layer: a scale and a shift by channel.
static Tensor batchNormalization(Call &call) {
  TensorBuilder &build = call.build;
  if (call.integer("training_mode", 0) != 0 || call.node.output_size() != 1 ||
      call.integer("spatial", 1) != 1 || call[0].rank() < 2)
    return build.fail("only its form for inference, by channel, is supported");
  auto byChannel = [&](size_t index) {
    return build.reshape(floatsOf(call, index),
                         alongAxis(call[0].shape[1], 1, call[0].rank()));
  };
  Tensor deviation = build.map(
      add(build, byChannel(4), build.scalar(call.real("epsilon", 1e-5F))),
      ElementType::F32,
      [](ImplicitLocOpBuilder &b, ValueRange x) -> Value {
        return math::SqrtOp::create(b, x[0]);
      },
      [](ArrayRef<double> x) { return std::sqrt(x[0]); });
  Tensor scale = divide(build, byChannel(1), deviation);
  Tensor mean = byChannel(3);
  call.areFloats(call[0]);
  // A convolution gives a transposed image, and its epilogue is kept short.
  if (call[0].rank() > 2 && sourceOf(call[0], Origin::Permute)) {
    Tensor shift = subtract(build, byChannel(2), multiply(build, mean, scale));
    return build.map({call[0], scale, shift}, call[0].type,
                     [](ImplicitLocOpBuilder &b, ValueRange x) -> Value {
                       return math::FmaOp::create(b, x[0], x[1], x[2]);
                     });
  }
  Tensor scaled = multiply(build, subtract(build, call[0], mean), scale);
  return add(build, scaled, byChannel(2), call[0].type);
}

ArrayRef<Op> normalizationOps() {
  static constexpr auto kOps = std::to_array<Op>({
      {"BatchNormalization", batchNormalization},
      {"LayerNormalization", normOp</*Centres=*/true>},
      {"LogSoftmax", softmaxOp<logSoftmax>},
      {"LpNormalization", lpNormalization},
      {"RMSNormalization", normOp</*Centres=*/false>},
      {"SimplifiedLayerNormalization", normOp</*Centres=*/false>},
      {"Softmax", softmaxOp<softmax>},
      {"com.microsoft.EmbedLayerNormalization", embedNorm},
      {"com.microsoft.QEmbedLayerNormalization", quantizedEmbedNorm},
      {"com.microsoft.SkipLayerNormalization", skipNorm</*Centres=*/true>},
      {"com.microsoft.SkipSimplifiedLayerNormalization",
       skipNorm</*Centres=*/false>},
  });
  return kOps;
}

} // namespace epifuse::onnx_import
