// The way between floats and the integers that stand for them.

#ifndef EPIFUSE_LIB_FRONTEND_ONNX_QUANTIZATION_H
#define EPIFUSE_LIB_FRONTEND_ONNX_QUANTIZATION_H

#include "Ops.h"

namespace epifuse::onnx_import {

/// Shapes a scale or a zero point to broadcast against `data`: one element
/// becomes a scalar, and a vector runs along `axis`. An absent one stays so.
Tensor placeParameter(const Call &call, const Tensor &parameter,
                      const Tensor &data, int64_t axis);

/// The integers less their zero point, in i32.
Tensor center(TensorBuilder &build, const Tensor &integers, const Tensor &zero);

/// An i4 is no type to compute with, so all but a product's weights become i8.
Tensor widenNibbles(TensorBuilder &build, const Tensor &tensor);

/// Floats of `type` that remember `parts`.
Tensor dequantize(TensorBuilder &build, Quantization parts,
                  ElementType type = ElementType::F32);
/// The same for a constant, computed now. Any other tensor stays as it is.
Tensor foldDequantized(TensorBuilder &build, const Tensor &tensor);

/// saturate(round(x / scale) + zero). With no `zero`, the result is of `type`.
Tensor quantize(TensorBuilder &build, const Tensor &x, const Tensor &scale,
                const Tensor &zero, ElementType type = ElementType::U8);

/// To u8, with one scale that spans all of `floats` and 0.
Quantization quantizeDynamically(TensorBuilder &build, const Tensor &floats);

/// Moves the elements of `tensor`, and of the parts of its quantization.
/// `change` gets tensors of full rank, whose sizes may be 1.
Tensor rearrange(TensorBuilder &build, const Tensor &tensor,
                 llvm::function_ref<Tensor(const Tensor &)> change);

inline bool isByte(const Tensor &tensor) {
  return tensor.value &&
         (tensor.type == ElementType::I8 || tensor.type == ElementType::U8);
}

/// Whether `tensor` is dequantized bytes that all have one scale and zero
/// point.
inline bool hasUniformBytes(const Tensor &tensor) {
  return tensor.quantization && tensor.quantization->isUniform() &&
         isByte(tensor.quantization->integers);
}

/// Whether `quantize` can take `x`, or a piece of it, from earlier integers.
bool standsForIntegers(const Tensor &x);

} // namespace epifuse::onnx_import

#endif // EPIFUSE_LIB_FRONTEND_ONNX_QUANTIZATION_H
