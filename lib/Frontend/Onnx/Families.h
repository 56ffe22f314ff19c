// What several families of ops share, and is built on formulas or layers.

#ifndef EPIFUSE_FRONTEND_ONNX_FAMILIES_H
#define EPIFUSE_FRONTEND_ONNX_FAMILIES_H

#include "../Layers.h"
#include "Ops.h"
#include "epifuse/Dialect/Scalar.h"

namespace epifuse::onnx_import {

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

scalar::Scalar floor(scalar::Scalar x);
/// The i32 of a whole `place`, or of the nearer end of an axis of `length`.
scalar::Scalar nearestIndex(scalar::Scalar place, scalar::Scalar length);
/// Keys' cubic, whose slope at a distance of 1 is `a`.
scalar::Scalar cubicWeight(scalar::Scalar distance, float a);

/// ONNX's Cast, to a TensorProto::DataType.
Tensor castTo(TensorBuilder &build, const Tensor &x, int64_t dataType);
/// Of integers. It has the divisor's sign, unless it `followsDividend`.
Tensor remainderOf(TensorBuilder &build, const Tensor &x, const Tensor &y,
                   bool followsDividend = false);
/// Of f32.
Tensor logSoftmax(TensorBuilder &build, const Tensor &x, size_t axis);
/// ONNX's ArgMax or ArgMin.
Tensor findExtremum(TensorBuilder &build, const Tensor &x, size_t axis,
                    layers::Extremum which, bool keeps = false,
                    bool takesLast = false);
/// ONNX's GatherElements.
Tensor gatherElements(TensorBuilder &build, const Tensor &x, size_t axis,
                      const Tensor &indices);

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
