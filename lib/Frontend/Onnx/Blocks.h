// Integers that have a scale for each block along one axis.

#ifndef EPIFUSE_LIB_FRONTEND_ONNX_BLOCKS_H
#define EPIFUSE_LIB_FRONTEND_ONNX_BLOCKS_H

#include "Ops.h"

namespace epifuse::onnx_import {

/// (integers - zero) * scale. The last two have an element for each block, and
/// `zero` may be absent. The last block may be short.
struct Blocks {
  Tensor integers, scale, zero;
  size_t axis = 0;
  int64_t length = 0;
};

/// The parts of `blocks`, shaped to broadcast against each other. Whole blocks
/// become an axis of their own.
Quantization spreadBlocks(TensorBuilder &build, const Blocks &blocks);

/// Floats of `type`. They have `blocks` as the origin of a conversion, so that
/// a product or a lookup can read the integers instead.
Tensor dequantizeBlocks(TensorBuilder &build, const Blocks &blocks,
                        ElementType type);
/// What `tensor` was dequantized from, perhaps before a transposition.
std::optional<Blocks> blocksOf(TensorBuilder &build, const Tensor &tensor);

/// The product in f32, or nothing unless `right` stands for narrow integers in
/// blocks along the sum.
Tensor multiplyIfBlocks(TensorBuilder &build, const Tensor &left,
                        const Tensor &right);

} // namespace epifuse::onnx_import

#endif // EPIFUSE_LIB_FRONTEND_ONNX_BLOCKS_H
