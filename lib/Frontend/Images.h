// The layers on images that have no window. As in Windows.h, an image is
// N x H x W x C, though any number of axes may stand between N and C.

#ifndef EPIFUSE_FRONTEND_IMAGES_H
#define EPIFUSE_FRONTEND_IMAGES_H

#include "ArrayBuilder.h"

namespace epifuse::layers {

/// Of f32. Each run of `groupSize` channels has one mean and one variance, so 1
/// gives an instance norm. The channels are a multiple of `groupSize`. `gain`
/// and `bias` broadcast, and may be null.
mlir::Value groupNorm(ArrayBuilder &arrays, mlir::Value image,
                      int64_t groupSize, mlir::Value gain, mlir::Value bias,
                      mlir::Value epsilon);

/// Repeats each element `times[axis]` times along each axis, which is how the
/// nearest neighbour upsamples by whole factors.
mlir::Value repeatElements(ArrayBuilder &arrays, mlir::Value x,
                           llvm::ArrayRef<int64_t> times);

} // namespace epifuse::layers

#endif // EPIFUSE_FRONTEND_IMAGES_H
