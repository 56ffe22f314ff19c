// The product of two matrices, for the ops that are built on one.

#ifndef EPIFUSE_FRONTEND_ONNX_PRODUCT_H
#define EPIFUSE_FRONTEND_ONNX_PRODUCT_H

#include "Quantization.h"

namespace epifuse::onnx_import {

constexpr int64_t kRowAxis = -2;
constexpr int64_t kColumnAxis = -1;

/// In f32, unless the inputs are integers. Two dequantized tensors have their
/// bytes multiplied.
Tensor multiplyMatrices(TensorBuilder &build, const Tensor &left,
                        const Tensor &right);
/// Whether a quantizer has given `bias` the scale `unit` of some sums, so that
/// its integers can be added to them.
bool isInUnitsOf(const Tensor &bias, const Tensor &unit);
/// `bias` may be absent. If it `isInteger`, it is in the units of the sums.
Tensor addBias(TensorBuilder &build, const Tensor &product, const Tensor &bias,
               bool isInteger);
Tensor scaleBy(TensorBuilder &build, const Tensor &x, float factor);
/// Swaps the last two axes, if there are two.
Tensor transposeMatrices(TensorBuilder &build, const Tensor &x);

/// Bytes with a scale and perhaps a zero point, which may run along `axis`.
Tensor dequantizeAlong(const Call &call, const Quantization &parts,
                       int64_t axis);
/// The bytes at input `first`, with the scale and the zero point after them.
Tensor dequantizeInput(const Call &call, size_t first, int64_t axis);
/// With the scale at input `first`, and the zero point after it.
Tensor quantizeOutput(const Call &call, const Tensor &result, size_t first);

} // namespace epifuse::onnx_import

#endif // EPIFUSE_FRONTEND_ONNX_PRODUCT_H
