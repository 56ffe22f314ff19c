// A quantized model writes each op on floats, between a DequantizeLinear and a
// QuantizeLinear. Here an op's result keeps what the QuantizeLinear needs to
// compute its bytes from the earlier ones, so that no floats are stored.

#ifndef EPIFUSE_FRONTEND_ONNX_INTEGERFORMS_H
#define EPIFUSE_FRONTEND_ONNX_INTEGERFORMS_H

#include "Ops.h"

namespace epifuse::onnx_import {

/// The elements that `op.build` gives, but that a mean of bytes is exact until
/// it is scaled.
Tensor buildKeepingIntegers(const Op &op, Call &call);

} // namespace epifuse::onnx_import

#endif // EPIFUSE_FRONTEND_ONNX_INTEGERFORMS_H
