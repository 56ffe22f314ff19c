#include "IntegerForms.h"

#include "Quantization.h"

#include <array>
#include <cfloat>

using namespace mlir;

namespace epifuse::onnx_import {

/// Whether each element of the result is one of the first input, or 0.
static bool onlyPicks(const Op &op, const Call &call) {
  if (op.name == "MaxPool" || op.name == "GlobalMaxPool")
    return numberOf(call[0].quantization->scale) > 0;
  if (op.name == "Resize" || op.name == "Upsample")
    return call.text("mode", "nearest") == "nearest" &&
           call.text("coordinate_transformation_mode", "") !=
               "tf_crop_and_resize";
  if (op.name == "Pad")
    return call[2] ? numberOf(call[2]) == 0 : call.real("value", 0) == 0;
  return llvm::is_contained<std::initializer_list<StringRef>>(
      {"DepthToSpace", "GatherElements", "GatherND", "Slice", "SpaceToDepth",
       "Split", "Tile"},
      op.name);
}

static Tensor pickBytes(const Op &op, Call &call) {
  Quantization parts = *call[0].quantization;
  auto inputs = llvm::to_vector_of<Tensor, 4>(call.inputs);
  inputs[0] = parts.integers;
  if (op.name == "Pad") {
    inputs.resize(std::max<size_t>(inputs.size(), 3));
    inputs[2] = parts.zero ? parts.zero : call.build.scalar(0, inputs[0].type);
  }
  Call inner = call.with(inputs);
  auto asFloats = [&](const Tensor &result) {
    return isByte(result)
               ? dequantize(call.build, {result, parts.scale, parts.zero})
               : result;
  };
  Tensor first = asFloats(op.build(inner));
  call.moreOutputs = llvm::map_to_vector<0>(inner.moreOutputs, asFloats);
  return first;
}

static Quantization multiplyBytes(TensorBuilder &build, const Quantization &x,
                                  const Quantization &y) {
  auto centered = [&](const Quantization &parts) {
    return convert(build, center(build, parts.integers, parts.zero),
                   ElementType::I32);
  };
  Tensor left = centered(x);
  return {.integers = multiply(build, left, centered(y), ElementType::I32),
          .scale = multiply(build, x.scale, y.scale),
          .isProduct = true};
}

/// The exact sum of the bytes, with a smaller scale.
static Tensor averageBytes(const Call &call) {
  TensorBuilder &build = call.build;
  const Quantization &parts = *call[0].quantization;
  std::array inputs = {convert(build, center(build, parts.integers, parts.zero),
                               ElementType::I32),
                       call[1]};
  Call inner = call.with(inputs);
  Tensor sums = findOp("ReduceSum")->build(inner);
  std::optional<Extent> count =
      epifuse::divide(build.product(call[0].shape), build.product(sums.shape));
  if (!count || !sums)
    return {};
  Tensor divisor =
      convert(build, build.integers({*count}, {}, sums.type), ElementType::F32);
  return dequantize(build, {.integers = sums,
                            .scale = divide(build, parts.scale, divisor),
                            .isProduct = true});
}

static Tensor withLimits(const Op &op, const Call &call, const Tensor &result) {
  auto limit = [&](size_t index, StringRef name, float fallback) {
    return call[index] ? call[index]
                       : call.build.scalar(call.real(name, fallback));
  };
  Tensor low = limit(1, "min", op.name == "Relu" ? 0 : -FLT_MAX);
  Tensor high = limit(2, "max", FLT_MAX);
  return numberOf(low) && numberOf(high) && numberOf(low) <= numberOf(high)
             ? withOrigin(result, {Origin::Clip, {call[0], low, high}})
             : result;
}

Tensor buildKeepingIntegers(const Op &op, Call &call) {
  if (hasUniformBytes(call[0]) && onlyPicks(op, call))
    return pickBytes(op, call);
  if (hasUniformBytes(call[0]) && op.name == "ReduceMean")
    if (Tensor mean = averageBytes(call))
      return mean;
  Tensor result = op.build(call);
  if (!result || result.data || call.build.hasFailed())
    return result;
  if ((op.name == "Relu" || op.name == "Clip") && standsForIntegers(call[0]))
    return withLimits(op, call, result);
  if (!hasUniformBytes(call[0]) || !hasUniformBytes(call[1]))
    return result;
  if (op.name == "Add")
    return withOrigin(result, {Origin::Add, {call[0], call[1]}});
  if (op.name == "Mul")
    result.quantization = std::make_shared<Quantization>(multiplyBytes(
        call.build, *call[0].quantization, *call[1].quantization));
  return result;
}

} // namespace epifuse::onnx_import
