// The K loop of a register tile: the innermost loop of every kernel.

#ifndef EPIFUSE_LIB_CODEGEN_PRODUCT_DEPTHLOOP_H
#define EPIFUSE_LIB_CODEGEN_PRODUCT_DEPTHLOOP_H

#include "Multiplier.h"
#include "epifuse/Dialect/Attributes.h"

namespace epifuse {

struct DepthLoop {
  /// A view along K for each row of the left matrix.
  Values rows;
  /// A depth x width view for each panel of each right-hand matrix.
  Values panels;
  /// The mask, or null, of each vector across a panel.
  Values masks;

  /// The vectors that the last panel lacks.
  int64_t missing = 0;
  /// Streams to prefetch, by one element of the view in each round.
  Values ahead;
  /// Where each of `panels` is stored as it is read; or none.
  Values copies;
  Index depth = 0;
  /// Whether the panels hold the stored form. Quantized weights may then have
  /// a groups x columns view of scales and of zero points for each matrix, and
  /// ScaleGroups.
  bool decodes = false;
  Values scales;
  Values zeros;
  Values scaleGroups;
};

/// Continues `sums`, which go by row, then panel, then vector, over the whole
/// depth with k rising. It reads nothing beyond the depth, so no remainder can
/// add anything stale.
Values emitDepthLoop(Emitter &b, const Vectors &vectors,
                     const Multiplier &multiplier, const Schedule &schedule,
                     const DepthLoop &loop, mlir::ValueRange sums);

} // namespace epifuse

#endif // EPIFUSE_LIB_CODEGEN_PRODUCT_DEPTHLOOP_H
