// Decides where fusion needs a copy, and spares the others. Splitting heads is
// the example: the slices and transposes before an attention become views, and
// its second product writes the heads side by side again.

#ifndef EPIFUSE_TRANSFORMS_TENSOR_PLACEMENT_H
#define EPIFUSE_TRANSFORMS_TENSOR_PLACEMENT_H

#include "mlir/IR/Block.h"

namespace epifuse {

/// Slices the source of a transpose or broadcast, which then need not be
/// stored. Returns whether anything changed.
bool hoistSlices(mlir::Block &block);

/// Where a concatenation takes all parts of a split tensor in their order, lets
/// it take that tensor, which can be written in place.
void rejoinSlices(mlir::Block &block);

/// A result and a piece of a concatenation are written in place, with strides
/// that are not their own. So each needs a step that writes it there and
/// nowhere else, and only a copy of such an array can be collapsed.
void copyWhereNeeded(mlir::Block &block);

/// Lets a batch of products write its result in the order in which a copy after
/// it would.
void absorbTransposes(mlir::Block &block);

} // namespace epifuse

#endif // EPIFUSE_TRANSFORMS_TENSOR_PLACEMENT_H
