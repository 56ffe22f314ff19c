// All products are one: those on integers dequantize their inputs and quantize
// their result, and a product of two dequantized tensors multiplies the bytes.

#include "Blocks.h"
#include "Product.h"

#include <array>
#include <cmath>

using namespace mlir;

namespace epifuse::onnx_import {

/// Whether `tensor` stands for bytes whose scale is the same all along `axis`,
/// which counts from the end.
static bool hasBytesToSum(const Tensor &tensor, int64_t axis) {
  const Quantization *parts = tensor.quantization.get();
  auto isConstant = [&](const Tensor &part) {
    return part.rank() == 0 ||
           (tensor.rank() >= 2 && (std::ssize(part.shape) + axis < 0 ||
                                   part.shape.end()[axis] == Extent{1}));
  };
  return parts && isByte(parts->integers) && isConstant(parts->scale) &&
         isConstant(parts->zero);
}

static Tensor multiplyBytes(TensorBuilder &build, const Quantization &left,
                            const Quantization &right) {
  if (!isByte(left.integers) || !isByte(right.integers))
    return build.fail("it takes int8 or uint8");
  Tensor first = center(build, left.integers, left.zero);
  return build.matmul(first, center(build, right.integers, right.zero));
}

Tensor multiplyMatrices(TensorBuilder &build, const Tensor &left,
                        const Tensor &right) {
  // Against a vector, the other side loses an axis, and its scale would not.
  auto fits = [](const Tensor &side, const Tensor &other) {
    return other.rank() >= 2 || side.quantization->scale.rank() == 0;
  };
  if (hasBytesToSum(left, kColumnAxis) && hasBytesToSum(right, kRowAxis) &&
      fits(left, right) && fits(right, left)) {
    const Quantization &a = *left.quantization;
    const Quantization &b = *right.quantization;
    return dequantize(build, {.integers = multiplyBytes(build, a, b),
                              .scale = multiply(build, a.scale, b.scale),
                              .isProduct = true});
  }
  Tensor first = foldDequantized(build, left);
  if (Tensor product = multiplyIfBlocks(build, first, right))
    return product;
  // Without blocks, only signed weights with no zero point stay narrow.
  const Quantization *weights = right.quantization.get();
  bool decodes = weights && !weights->zero && right.rank() >= 2 &&
                 (weights->integers.type == ElementType::I8 ||
                  weights->integers.type == ElementType::I4);
  return build.matmul(first, decodes ? right : foldDequantized(build, right));
}

bool isInUnitsOf(const Tensor &bias, const Tensor &unit) {
  if (!bias.quantization)
    return false;
  const auto &[integers, scale, zero, isProduct] = *bias.quantization;
  auto withoutLeadingOnes = [](ArrayRef<Extent> shape) {
    return shape.drop_while(
        [](const Extent &size) { return size == Extent{1}; });
  };
  // A bias near the end of the range would make the sum wrap.
  return integers.type == ElementType::I32 && !zero && scale.data &&
         unit.data && scale.data->bytes() == unit.data->bytes() &&
         withoutLeadingOnes(scale.shape) == withoutLeadingOnes(unit.shape) &&
         integers.data &&
         all_of(llvm::seq(integers.data->elementCount()), [&](size_t index) {
           return llvm::isInt<31>(
               static_cast<int64_t>(integers.data->valueAt(index)));
         });
}

static Tensor addToSums(TensorBuilder &build, const Tensor &product,
                        const Tensor &integers) {
  if (!product.quantization || integers.type != ElementType::I32)
    return build.fail("its bias must be int32, and its scales must be the same "
                      "all along the sum");
  Quantization parts = *product.quantization;
  parts.integers = add(build, parts.integers, integers, ElementType::I32);
  return dequantize(build, parts);
}

Tensor addBias(TensorBuilder &build, const Tensor &product, const Tensor &bias,
               bool isInteger) {
  if (!bias)
    return product;
  Tensor sum;
  if (isInteger)
    sum = addToSums(build, product, bias);
  else if (product.quantization &&
           isInUnitsOf(bias, product.quantization->scale))
    sum = addToSums(build, product, bias.quantization->integers);
  else
    sum = add(build, product, bias, product.type);
  if (build.product(sum.shape) != build.product(product.shape) ||
      sum.rank() != product.rank())
    return build.fail("its bias of " + build.describe(bias.shape) +
                      " does not broadcast to " +
                      build.describe(product.shape));
  return sum;
}

Tensor scaleBy(TensorBuilder &build, const Tensor &x, float factor) {
  if (factor == 1)
    return x;
  if (!isFloat(x.type))
    return build.fail("alpha and beta must be 1 for integers");
  if (!x.quantization || !x.quantization->isProduct)
    return multiply(build, x, build.scalar(factor));
  Quantization parts = *x.quantization;
  parts.scale = multiply(build, parts.scale, build.scalar(factor));
  return dequantize(build, parts);
}

Tensor transposeMatrices(TensorBuilder &build, const Tensor &x) {
  if (x.rank() < 2)
    return x;
  auto order = llvm::to_vector(llvm::seq(std::ssize(x.shape)));
  std::swap(order[x.rank() - 2], order.back());
  return rearrange(
      build, x, [&](const Tensor &part) { return build.permute(part, order); });
}

static Tensor transposeIf(const Call &call, StringRef flag, const Tensor &x) {
  return call.integer(flag, 0) != 0 ? transposeMatrices(call.build, x) : x;
}

static Tensor multiplyTransposed(const Call &call, const Tensor &a,
                                 const Tensor &b) {
  bool takesBatches = call.node.op_type() == "Gemm" && call.opset >= 29;
  if (b.rank() != 2 || (a.rank() != 2 && !takesBatches))
    return call.build.fail("it takes matrices, not " +
                           call.build.describe(a.shape) + " and " +
                           call.build.describe(b.shape));
  Tensor left = transposeIf(call, "transA", a);
  return multiplyMatrices(call.build, left, transposeIf(call, "transB", b));
}

/// `x` without the constant that it was multiplied by, which goes into
/// `factor`.
static Tensor takeFactor(TensorBuilder &build, const Tensor &x, float &factor) {
  if (x.scaling) {
    factor *= x.scaling->factor;
    return x.scaling->unscaled;
  }
  if (!x.origin || x.quantization ||
      !llvm::is_contained({Origin::Reshape, Origin::Permute, Origin::Broadcast},
                          x.origin->kind))
    return x;
  const Tensor &source = x.origin->inputs.front();
  Tensor plain = takeFactor(build, source, factor);
  if (plain.value == source.value)
    return x;
  if (x.origin->kind == Origin::Permute)
    return build.permute(plain, x.origin->axes);
  return x.origin->kind == Origin::Reshape ? build.reshape(plain, x.shape)
                                           : build.broadcastTo(plain, x.shape);
}

/// PyTorch scales the queries and all keys, where the scores are far fewer than
/// the elements of a cache.
static Tensor multiplyScaled(const Call &call, Tensor left, Tensor right,
                             float factor) {
  if (!call.haveOneType({left, right}))
    return {};
  ElementType type = left.type;
  if (call.feedsSoftmax && !left.data && !right.data) {
    left = takeFactor(call.build, left, factor);
    right = takeFactor(call.build, right, factor);
  }
  Tensor product = multiplyMatrices(call.build, left, right);
  return convert(call.build, scaleBy(call.build, product, factor), type);
}

static Tensor matMul(Call &call) {
  return multiplyScaled(call, call[0], call[1], 1);
}

/// With `transBatch`, the first axis is that of the rows.
static Tensor fusedMatMul(Call &call) {
  auto arrange = [&](Tensor x, StringRef side) {
    if (call.integer(("transBatch" + side).str(), 0) != 0 && x.rank() > 2) {
      auto order = llvm::to_vector(llvm::seq(std::ssize(x.shape)));
      std::rotate(order.begin(), order.begin() + 1, order.end() - 1);
      x = call.build.permute(x, order);
    }
    return transposeIf(call, ("trans" + side).str(), x);
  };
  Tensor left = arrange(call[0], "A");
  return multiplyScaled(call, left, arrange(call[1], "B"),
                        call.real("alpha", 1));
}

static Tensor gemm(Call &call) {
  TensorBuilder &build = call.build;
  if (!call.haveOneType({call[0], call[1], call[2]}))
    return {};
  Tensor result = scaleBy(build, multiplyTransposed(call, call[0], call[1]),
                          call.real("alpha", 1));
  if (float beta = call.real("beta", 1); call[2] && beta != 0)
    result = addBias(build, result, scaleBy(build, call[2], beta),
                     /*isInteger=*/false);
  return convert(build, result, call[0].type);
}

/// The activation's own attributes have `activation_` in front.
static Tensor fusedGemm(Call &call) {
  StringRef name = call.text("activation", "");
  const Op *activation = llvm::find_if(
      activationOps(), [&](const Op &op) { return op.name == name; });
  if (activation == activationOps().end() && name != "Relu")
    return call.build.fail("its activation '" + name + "' is not supported");
  Attributes attributes;
  for (const auto &entry : call.attributes)
    if (StringRef own = entry.getKey(); own.consume_front("activation_"))
      attributes[own] = entry.getValue();
  Tensor product = gemm(call);
  Call inner{call.model, call.node,  product,
             call.build, attributes, call.opset};
  return findOp(name)->build(inner);
}

static Tensor matMulInteger(Call &call) {
  Tensor left = placeParameter(call, call[2], call[0], kRowAxis);
  Tensor right = placeParameter(call, call[3], call[1], kColumnAxis);
  if (!call.haveOneType({call[0], left}) || !call.haveOneType({call[1], right}))
    return {};
  return multiplyBytes(call.build, {.integers = call[0], .zero = left},
                       {.integers = call[1], .zero = right});
}

Tensor dequantizeAlong(const Call &call, const Quantization &parts,
                       int64_t axis) {
  Tensor scale = convert(call.build, parts.scale, ElementType::F32);
  return dequantize(call.build,
                    {parts.integers,
                     placeParameter(call, scale, parts.integers, axis),
                     placeParameter(call, parts.zero, parts.integers, axis)});
}

Tensor dequantizeInput(const Call &call, size_t first, int64_t axis) {
  return dequantizeAlong(call, {call[first], call[first + 1], call[first + 2]},
                         axis);
}

Tensor quantizeOutput(const Call &call, const Tensor &result, size_t first) {
  Tensor scale =
      placeParameter(call, convert(call.build, call[first], ElementType::F32),
                     result, kColumnAxis);
  return quantize(call.build, result, scale,
                  placeParameter(call, call[first + 1], result, kColumnAxis));
}

static Tensor qLinearMatMul(Call &call) {
  Tensor left = dequantizeInput(call, 0, kRowAxis);
  Tensor right = dequantizeInput(call, 3, kColumnAxis);
  return quantizeOutput(call, multiplyMatrices(call.build, left, right), 6);
}

/// Its bias is in the units of the sums, and without an output scale it gives
/// floats.
static Tensor qGemm(Call &call) {
  TensorBuilder &build = call.build;
  Tensor left = dequantizeInput(call, 0, call.integer("transA", 0) ? 1 : 0);
  Tensor right = dequantizeInput(call, 3, call.integer("transB", 0) ? 0 : 1);
  Tensor sums = addBias(build, multiplyTransposed(call, left, right), call[6],
                        /*isInteger=*/true);
  Tensor result = scaleBy(build, sums, call.real("alpha", 1));
  return call[7] ? quantizeOutput(call, result, 7) : result;
}

static Tensor matMulIntegerToFloat(Call &call) {
  TensorBuilder &build = call.build;
  Tensor left = dequantizeAlong(call, {call[0], call[2], call[4]}, kRowAxis);
  Tensor right =
      dequantizeAlong(call, {call[1], call[3], call[5]}, kColumnAxis);
  if (!call.areFloats({call[2], call[6]}))
    return {};
  return convert(build,
                 addBias(build, multiplyMatrices(build, left, right), call[6],
                         /*isInteger=*/false),
                 call[2].type);
}

static Tensor dynamicQuantizeMatMul(Call &call) {
  TensorBuilder &build = call.build;
  if (!call.areFloats({call[0], call[4]}))
    return {};
  Tensor left = dequantize(build, quantizeDynamically(build, call[0]));
  Tensor right = dequantizeInput(call, 1, kColumnAxis);
  return convert(build,
                 addBias(build, multiplyMatrices(build, left, right), call[4],
                         /*isInteger=*/false),
                 call[0].type);
}

ArrayRef<Op> productOps() {
  static constexpr auto kOps = std::to_array<Op>({
      {"Gemm", gemm},
      {"MatMul", matMul},
      {"MatMulInteger", matMulInteger},
      {"QLinearMatMul", qLinearMatMul},
      {"com.microsoft.DynamicQuantizeMatMul", dynamicQuantizeMatMul},
      {"com.microsoft.FusedGemm", fusedGemm},
      {"com.microsoft.FusedMatMul", fusedMatMul},
      {"com.microsoft.MatMulIntegerToFloat", matMulIntegerToFloat},
      {"com.microsoft.QGemm", qGemm},
  });
  return kOps;
}

} // namespace epifuse::onnx_import
