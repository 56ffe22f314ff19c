#ifndef EPIFUSE_CODEGEN_RECURRENCE_TILE_H
#define EPIFUSE_CODEGEN_RECURRENCE_TILE_H

#include "epifuse/Codegen/Emit/Parts.h"
#include "epifuse/Dialect/RecurrenceOps.h"
#include "epifuse/Target/Target.h"

namespace epifuse {

/// The extents of the loops of a step in a recurrence. Those that are
/// ShapedType::kDynamic run over the rows.
llvm::SmallVector<int64_t> staticExtentsOf(StepOpInterface step);

/// Replaces the op by its loop over time.
void tileRecurrence(RecurrenceOp op, const Target &target,
                    llvm::StringRef symbol);

} // namespace epifuse

#endif // EPIFUSE_CODEGEN_RECURRENCE_TILE_H
