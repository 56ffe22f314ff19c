// A transposed convolution, as ordinary ones. With a stride of 2, the even and
// the odd pixels of its result each meet every other tap of the weights. Each
// such phase is a convolution of the image itself, so no zeros are inserted.

#ifndef EPIFUSE_FRONTEND_TRANSPOSEDCONVOLUTION_H
#define EPIFUSE_FRONTEND_TRANSPOSEDCONVOLUTION_H

#include "Windows.h"

namespace epifuse::layers {

/// What `convolveTransposed` needs of an axis and lacks, or nothing. It lists
/// the taps, and under a dilation each phase may be a convolution of its own.
llvm::StringRef findTransposedLimit(int64_t taps, const WindowAxis &axis);

/// Adds pixel i of the image, times tap k, to the result's pixel
/// i * stride + k * dilation - before. So `before` and `after` are cut off, and
/// either may be negative, as for an output padding. An axis has the length
///   (length - 1) * stride + dilation * (size - 1) + 1 - before - after
/// The operands and the result's type are those of `convolve`: `weights` is
/// KH x KW x C/groups x O, of static sizes.
mlir::Value convolveTransposed(ArrayBuilder &arrays, const Samples &image,
                               const Samples &weights, const Window &window,
                               int64_t groups = 1);

} // namespace epifuse::layers

#endif // EPIFUSE_FRONTEND_TRANSPOSEDCONVOLUTION_H
