// More tables of ops, like those of Ops.h, and what several of them share.

#ifndef EPIFUSE_FRONTEND_ONNX_FAMILIES_H
#define EPIFUSE_FRONTEND_ONNX_FAMILIES_H

#include "Ops.h"
#include "epifuse/Dialect/Scalar.h"

namespace epifuse::onnx_import {

llvm::ArrayRef<Op> imageOps();

/// The attribute `name` as a constant vector of f32. Absent if there is none.
Tensor readFloats(const Call &call, llvm::StringRef name);
/// A length as a scalar of f32.
Tensor asFloat(TensorBuilder &build, const Extent &length);

using ScalarFormula =
    llvm::function_ref<scalar::Scalar(llvm::ArrayRef<scalar::Scalar>)>;
/// TensorBuilder::map, for a body that is written as a formula.
Tensor mapScalars(TensorBuilder &build, llvm::ArrayRef<Tensor> inputs,
                  ScalarFormula formula, ElementType type = ElementType::F32);
/// Keeps a NaN.
scalar::Scalar clamp(scalar::Scalar x, scalar::Term least,
                     scalar::Term greatest);

/// Between ONNX's N x C x H x W and the layout that convolutions work in. The
/// transposes between neighbouring layers cancel.
Tensor toChannelsLast(TensorBuilder &build, const Tensor &images);
Tensor toChannelsFirst(TensorBuilder &build, const Tensor &images);
/// Applies `move` to `x`, and to the integers that it stands for if they have
/// one scale.
Tensor moveElements(TensorBuilder &build, const Tensor &x,
                    llvm::function_ref<Tensor(const Tensor &)> move);

} // namespace epifuse::onnx_import

#endif // EPIFUSE_FRONTEND_ONNX_FAMILIES_H
