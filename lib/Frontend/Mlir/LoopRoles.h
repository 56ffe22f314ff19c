// What each loop of a convolution or a pool does. Only the indexing maps are
// read, so all of linalg's layouts, and generics, are one case.
//
// linalg::inferConvolutionDims takes ops of two inputs only, which leaves out
// the quantized ones.

#ifndef EPIFUSE_FRONTEND_MLIR_LOOPROLES_H
#define EPIFUSE_FRONTEND_MLIR_LOOPROLES_H

#include "mlir/Dialect/Linalg/IR/Linalg.h"

#include <optional>

namespace epifuse {

struct LoopRoles {
  using Loops = llvm::SmallVector<unsigned, 2>;
  /// An axis that the image reads at `place * stride + tap * dilation`.
  struct Slide {
    int64_t axis;
    unsigned place, tap;
    int64_t stride, dilation;
  };

  /// A pool's filter gives only its shape. Any other input is a scalar.
  mlir::OpOperand *image = nullptr, *filter = nullptr;
  llvm::SmallVector<Slide, 2> slides;
  /// Of the image and the result.
  Loops batch;
  /// Of the image, the filter and the result.
  Loops groups;
  /// Of the image and the filter.
  Loops channels;
  /// Of the filter and the result.
  Loops features;
};

/// Nothing unless `op` moves a window over one of its inputs.
std::optional<LoopRoles> findLoopRoles(mlir::linalg::LinalgOp op);

} // namespace epifuse

#endif // EPIFUSE_FRONTEND_MLIR_LOOPROLES_H
