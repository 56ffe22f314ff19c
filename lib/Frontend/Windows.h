// Convolutions and pools, as docs/numerics.md defines them. Images are
// N x H x W x C, and a signal is an image of one row. Every front end builds
// these same ops, and transposes its own layout to and from this one.

#ifndef EPIFUSE_FRONTEND_WINDOWS_H
#define EPIFUSE_FRONTEND_WINDOWS_H

#include "ArrayBuilder.h"

#include <array>

namespace epifuse::layers {

/// How a window moves along one axis. It has this many places, which must not
/// be fewer than none:
///   (length + before + after - dilation * (size - 1) - 1) / stride + 1
struct WindowAxis {
  int64_t stride = 1, dilation = 1;
  /// The padding, which is not negative.
  int64_t before = 0, after = 0;
};
/// Down, and across.
using Window = std::array<WindowAxis, 2>;

/// An image or weights: floats, or bytes that stand for `values - zero`.
struct Samples {
  mlir::Value values;
  /// Of the same type, or null. An image's is a scalar. That of weights is a
  /// scalar, or a vector with an element for each output channel.
  mlir::Value zero = nullptr;
  bool isUnsigned = false;
};

/// `weights` is KH x KW x C/groups x O. Floats of any type give f32, and bytes
/// give exact sums in i32. The padding stands for 0.
mlir::Value convolve(ArrayBuilder &arrays, const Samples &image,
                     const Samples &weights, const Window &window,
                     int64_t groups = 1);

using WindowSize = std::array<int64_t, 2>;

/// Keeps the type of the elements, which are f32 or integers. The padding is
/// the least value of that type, and a NaN propagates.
mlir::Value maxPool(ArrayBuilder &arrays, const Samples &image, WindowSize size,
                    const Window &window);
/// The sum of each window, in the type that `convolve` gives.
mlir::Value sumPool(ArrayBuilder &arrays, const Samples &image, WindowSize size,
                    const Window &window);

} // namespace epifuse::layers

#endif // EPIFUSE_FRONTEND_WINDOWS_H
