#include "Blocks.h"
#include "IntegerForms.h"
#include "Quantization.h"
#include "epifuse/Dialect/Scalar.h"

#include <array>

using namespace mlir;
using namespace epifuse::scalar;

namespace epifuse::onnx_import {

Tensor placeParameter(const Call &call, const Tensor &parameter,
                      const Tensor &data, int64_t axis) {
  TensorBuilder &build = call.build;
  if (!parameter)
    return parameter;
  if (build.product(parameter.shape) == Extent{1})
    return build.reshape(parameter, {});
  Tensor placed = parameter;
  if (parameter.rank() == 1)
    if (size_t index = call.resolve(axis, data.rank()); !build.hasFailed())
      placed = build.reshape(parameter,
                             alongAxis(parameter.shape[0], index, data.rank()));
  if (build.broadcast(data.shape, placed.shape).size() != data.rank() ||
      any_of(zip(reverse(data.shape), reverse(placed.shape)), [](auto sizes) {
        return get<0>(sizes) == Extent{1} && get<1>(sizes) != Extent{1};
      }))
    return build.fail("a scale or zero point of " +
                      build.describe(parameter.shape) + " does not fit " +
                      build.describe(data.shape));
  return placed;
}

static bool isZero(const Tensor &tensor) {
  return !tensor || (tensor.data && all_of(tensor.data->bytes(), [](char byte) {
                       return byte == 0;
                     }));
}

Tensor center(TensorBuilder &build, const Tensor &integers,
              const Tensor &zero) {
  if (isZero(zero))
    return integers;
  return build.map({integers, zero}, ElementType::I32,
                   [](ImplicitLocOpBuilder &b, ValueRange x) -> Value {
                     return arith::SubIOp::create(b, x[0], x[1]);
                   });
}

/// A constant is folded only if `folds`, since a product can read i8 weights.
static Tensor scaleIntegers(TensorBuilder &build, const Quantization &parts,
                            ElementType type, bool folds) {
  SmallVector<Tensor, 3> inputs = {parts.integers, parts.scale};
  if (!isZero(parts.zero))
    inputs.push_back(parts.zero);
  auto body = [](ImplicitLocOpBuilder &b, ValueRange x) {
    Value centered = x.size() > 2 ? arith::SubIOp::create(b, x[0], x[2]) : x[0];
    return (toFloat({&b, centered}) * Scalar{&b, x[1]}).value;
  };
  auto fold = [](ArrayRef<double> x) -> double {
    return static_cast<float>(x[0] - (x.size() > 2 ? x[2] : 0)) *
           static_cast<float>(x[1]);
  };
  return build.map(inputs, type, body,
                   folds ? TensorBuilder::Fold(fold) : nullptr);
}

Tensor widenNibbles(TensorBuilder &build, const Tensor &tensor) {
  if (!isNibble(tensor.type) || !tensor.data)
    return tensor;
  const Array &nibbles = *tensor.data;
  return build.constant(
      Array(holderOf(tensor.type), nibbles.shape(),
            {std::make_shared<Array>(nibbles), nibbles.bytes().data()}));
}

Tensor dequantize(TensorBuilder &build, Quantization parts, ElementType type) {
  if (!parts.integers.value ||
      widened(parts.integers.type) != ElementType::I32 || !parts.scale.value ||
      !isFloat(parts.scale.type) ||
      (parts.zero && parts.zero.type != parts.integers.type))
    return build.fail("it takes integers, a scale of floats, and a zero point "
                      "of the integers' type");
  if (isZero(parts.zero))
    parts.zero = {};
  Tensor result =
      scaleIntegers(build, parts, type, /*folds=*/parts.integers.rank() < 2);
  if (result && type == ElementType::F32)
    result.quantization = std::make_shared<Quantization>(std::move(parts));
  return result;
}

Tensor foldDequantized(TensorBuilder &build, const Tensor &tensor) {
  if (std::optional<Blocks> blocks = blocksOf(build, tensor);
      blocks && blocks->integers.data) {
    blocks->integers = widenNibbles(build, blocks->integers);
    return build.reshape(scaleIntegers(build, spreadBlocks(build, *blocks),
                                       tensor.type, /*folds=*/true),
                         tensor.shape);
  }
  if (!tensor.quantization || !tensor.quantization->integers.data)
    return tensor;
  return scaleIntegers(build, *tensor.quantization, tensor.type,
                       /*folds=*/true);
}

Tensor rearrange(TensorBuilder &build, const Tensor &tensor,
                 function_ref<Tensor(const Tensor &)> change) {
  Tensor result = change(tensor);
  if (!tensor.quantization)
    return result;
  Quantization parts = *tensor.quantization;
  parts.integers = change(parts.integers);
  for (Tensor *part : {&parts.scale, &parts.zero})
    if (part->rank() != 0)
      *part = change(build.withRank(*part, tensor.rank()));
  result.quantization = std::make_shared<Quantization>(std::move(parts));
  return result;
}

/// The three inputs of QuantizeLinear or DequantizeLinear, if it has blocks.
static std::optional<Blocks> blockedInputs(const Call &call) {
  int64_t length = call.integer("block_size", 0);
  if (length <= 0)
    return std::nullopt;
  return Blocks{call[0], call[1], call[2],
                call.resolve(call.integer("axis", 1), call[0].rank()), length};
}

/// The same inputs, with or without blocks, shaped to broadcast.
static Quantization placeInputs(const Call &call) {
  if (std::optional<Blocks> blocks = blockedInputs(call))
    return spreadBlocks(call.build, *blocks);
  int64_t axis = call.integer("axis", 1);
  return {call[0], placeParameter(call, call[1], call[0], axis),
          placeParameter(call, call[2], call[0], axis)};
}

static std::optional<ElementType>
typeAttribute(const Call &call, StringRef name, ElementType fallback) {
  auto code = static_cast<int32_t>(call.integer(name, 0));
  std::optional<ElementType> type = code ? elementTypeOfOnnx(code) : fallback;
  if (!type)
    call.build.fail("its " + name + " is " + nameOfOnnxType(code) +
                    ", which is not supported");
  return type;
}

static Tensor quantizeLinear(Call &call) {
  TensorBuilder &build = call.build;
  Quantization x = placeInputs(call);
  auto type = typeAttribute(call, "output_dtype", ElementType::U8);
  auto precision = typeAttribute(call, "precision", x.scale.type);
  if (build.hasFailed())
    return {};
  Tensor result = quantize(build, x.integers,
                           convert(build, x.scale, *precision), x.zero, *type);
  return build.reshape(result, call[0].shape);
}

static Tensor dequantizeLinear(Call &call) {
  TensorBuilder &build = call.build;
  auto type = typeAttribute(call, "output_dtype", call[1].type);
  if (build.hasFailed() || !isFloat(*type))
    return build.fail("its scale and its result must be floats");
  if (std::optional<Blocks> blocks = blockedInputs(call)) {
    if (isZero(blocks->zero))
      blocks->zero = {};
    return dequantizeBlocks(build, *blocks, *type);
  }
  Quantization x = placeInputs(call);
  if (!isZero(x.zero) || type != ElementType::F32 ||
      x.integers.type == ElementType::U4)
    x.integers = widenNibbles(build, x.integers);
  x.zero = isZero(x.zero) ? Tensor() : widenNibbles(build, x.zero);
  return dequantize(build, {x.integers, convert(build, x.scale, *type), x.zero},
                    *type);
}

template <typename Extremum>
static Tensor extremeOf(TensorBuilder &build, const Tensor &x) {
  auto combine = [](ImplicitLocOpBuilder &b, ValueRange x) -> Value {
    return Extremum::create(b, x[0], x[1]);
  };
  auto fromZero = [&](ArrayBuilder &arrays, Value x, ArrayRef<int64_t> axes) {
    return arrays.reduce(x, axes, arrays.scalar(0, ElementType::F32), combine);
  };
  return build.reduce(x,
                      llvm::to_vector(llvm::seq<int64_t>(std::ssize(x.shape))),
                      /*keeps=*/false, fromZero);
}

Quantization quantizeDynamically(TensorBuilder &build, const Tensor &floats) {
  Tensor x = convert(build, floats, ElementType::F32);
  // One end that keeps a NaN is enough to make the scale one.
  Tensor least = extremeOf<arith::MinNumFOp>(build, x);
  Tensor greatest = extremeOf<arith::MaximumFOp>(build, x);
  Tensor scale = build.map(
      {least, greatest}, x.type, [](ImplicitLocOpBuilder &b, ValueRange ends) {
        Scalar range = Scalar{&b, ends[1]} - Scalar{&b, ends[0]};
        return select(equals(range, 0.0F), 1.0F, range / 255.0F).value;
      });
  Tensor zero =
      quantize(build, multiply(build, least, build.scalar(-1)), scale, {});
  return {quantize(build, x, scale, zero), scale, zero};
}

static Tensor dynamicQuantizeLinear(Call &call) {
  if (!call.areFloats(call[0]))
    return {};
  Quantization parts = quantizeDynamically(call.build, call[0]);
  call.moreOutputs = {parts.scale, parts.zero};
  return parts.integers;
}

/// A scale or a zero point that holds for a whole tensor.
static Tensor scalarAt(const Call &call, size_t index) {
  return call[index] ? call.build.reshape(call[index], {}) : Tensor();
}

/// ONNX Runtime's QLinear form of an op. It has `count` inputs of bytes from
/// `first` on, each with its scale and zero point. Any before those are passed
/// on as `others`. The output's scale and zero point are at `output`.
static Tensor inQuantizedForm(Call &call, StringRef name, size_t first,
                              size_t count, size_t output,
                              ArrayRef<Tensor> others = {}) {
  TensorBuilder &build = call.build;
  auto inputs = llvm::to_vector_of<Tensor, 3>(others);
  for (size_t index = first; index < first + (3 * count); index += 3)
    inputs.push_back(dequantize(build, {call[index], scalarAt(call, index + 1),
                                        scalarAt(call, index + 2)}));
  Call plain = call.with(inputs);
  Tensor result = buildKeepingIntegers(*findOp(name), plain);
  Tensor scale = scalarAt(call, output);
  return quantize(build, result, scale, scalarAt(call, output + 1),
                  isByte(call[first]) ? call[first].type : ElementType::U8);
}

/// The op whose name follows "QLinear", where the output's parameters are last.
template <size_t Count>
static Tensor qLinear(Call &call) {
  StringRef name = call.node.op_type();
  name.consume_front("QLinear");
  return inQuantizedForm(call, name, 0, Count, 3 * Count);
}

static Tensor qLinearConcat(Call &call) {
  return inQuantizedForm(call, "Concat", 2, call.inputs.size() / 3, 0);
}

static Tensor qLinearWhere(Call &call) {
  return inQuantizedForm(call, "Where", 1, 2, 7, call[0]);
}

ArrayRef<Op> quantizationOps() {
  static constexpr auto kOps = std::to_array<Op>({
      {"DequantizeLinear", dequantizeLinear},
      {"DynamicQuantizeLinear", dynamicQuantizeLinear},
      {"QuantizeLinear", quantizeLinear},
      {"com.microsoft.DequantizeLinear", dequantizeLinear},
      {"com.microsoft.QuantizeLinear", quantizeLinear},
      {"com.microsoft.QLinearAdd", qLinear<2>},
      {"com.microsoft.QLinearAveragePool", qLinear<1>},
      {"com.microsoft.QLinearConcat", qLinearConcat},
      {"com.microsoft.QLinearGlobalAveragePool", qLinear<1>},
      {"com.microsoft.QLinearLeakyRelu", qLinear<1>},
      {"com.microsoft.QLinearMul", qLinear<2>},
      {"com.microsoft.QLinearSigmoid", qLinear<1>},
      {"com.microsoft.QLinearSoftmax", qLinear<1>},
      {"com.microsoft.QLinearWhere", qLinearWhere},
  });
  return kOps;
}

} // namespace epifuse::onnx_import
