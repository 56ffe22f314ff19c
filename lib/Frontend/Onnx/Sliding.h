// What ONNX's convolutions and pools share: their attributes, and the way from
// its images, which have the channels first and any number of axes, to the
// two-dimensional, channels-last ones of Windows.h.

#ifndef EPIFUSE_FRONTEND_ONNX_SLIDING_H
#define EPIFUSE_FRONTEND_ONNX_SLIDING_H

#include "../Windows.h"
#include "Quantization.h"

namespace epifuse::onnx_import {

/// How a window moves along one axis of an image.
struct SlidingAxis {
  int64_t size = 1, stride = 1, dilation = 1;
  Extent before = 0, after = 0;
  /// The part of `after` that only `ceil_mode` has added.
  int64_t overhang = 0;

  Extent span() const { return (Extent(size - 1) * dilation) + 1; }
  Extent placesIn(const Extent &length) const {
    return floorDivide(length + before + after - span() + stride, stride);
  }
};
using Sliding = llvm::SmallVector<SlidingAxis, 2>;

/// The attribute `name`, which has `count` numbers of `least` or more. That is
/// also the default.
llvm::SmallVector<int64_t> readList(const Call &call, llvm::StringRef name,
                                    size_t count, int64_t least);
/// The strides, dilations and pads as they are written.
Sliding readAxes(const Call &call, llvm::ArrayRef<int64_t> kernel);
/// With `auto_pad` and `ceil_mode` turned into padding. `image` has its
/// channels last.
Sliding readSliding(const Call &call, const Tensor &image,
                    llvm::ArrayRef<int64_t> kernel);

/// These do nothing for those of ONNX Runtime's ops that say `channels_last`.
Tensor toChannelsLast(const Call &call, const Tensor &x);
Tensor toChannelsFirst(const Call &call, const Tensor &x);

/// `values` are those of the tensors, as `TensorBuilder::layer` gives them.
inline layers::Samples samplesOf(const Tensor &tensor, mlir::Value values,
                                 mlir::Value zero = nullptr) {
  return {values, zero, tensor.type == ElementType::U8};
}

/// A two-dimensional part of the work.
struct Planes {
  /// N x H x W x C.
  Tensor image;
  layers::WindowSize size;
  layers::Window window;
  /// The result's height and width.
  std::array<Extent, 2> places;
  /// The position in the window's other axes, counted in row-major order.
  int64_t tap = 0;

  Shape resultShape(const Extent &channels) const {
    return {image.shape[0], places[0], places[1], channels};
  }
};

struct WindowFunction {
  llvm::function_ref<Tensor(const Planes &)> ofPlanes;
  /// The elementwise function that joins the results of two taps.
  llvm::StringRef combination;
  /// What the padding stands for.
  Tensor filling;
};

/// A signal is an image of one row. In a volume, each tap along the depth takes
/// its planes as a batch of images.
Tensor slide(TensorBuilder &build, Tensor image,
             llvm::ArrayRef<SlidingAxis> axes, const WindowFunction &function,
             int64_t tap = 0);

} // namespace epifuse::onnx_import

#endif // EPIFUSE_FRONTEND_ONNX_SLIDING_H
