// What the body of a convolution or a pool computes.

#ifndef EPIFUSE_FRONTEND_MLIR_WINDOWBODY_H
#define EPIFUSE_FRONTEND_MLIR_WINDOWBODY_H

#include "LoopRoles.h"

namespace epifuse {

struct WindowBody {
  /// An element of the image or the filter, as `conversion(element) - zero`.
  struct Factor {
    /// Null if the element has the type of the result.
    mlir::Operation *conversion = nullptr;
    std::optional<int64_t> zero;
  };

  /// How a window's elements, or their products with the filter, are combined.
  mlir::arith::AtomicRMWKind reduction;
  Factor image;
  /// A pool has none.
  std::optional<Factor> filter;
};

/// Reports an error if the body is none of a convolution or a pool.
mlir::FailureOr<WindowBody> readWindowBody(mlir::linalg::LinalgOp op,
                                           const LoopRoles &loops);

} // namespace epifuse

#endif // EPIFUSE_FRONTEND_MLIR_WINDOWBODY_H
