// Planning is a pure function from a product and a target to a schedule.

#ifndef EPIFUSE_LIB_CODEGEN_PRODUCT_PLANNER_H
#define EPIFUSE_LIB_CODEGEN_PRODUCT_PLANNER_H

#include "epifuse/Dialect/Attributes.h"
#include "epifuse/Dialect/EpifuseOps.h"
#include "epifuse/Target/Target.h"

namespace epifuse {

/// Records a whole schedule on `op`, and keeps the entries that it already has.
mlir::LogicalResult planProduct(MatmulOp op, const Target &target,
                                const PlanOptions &options);

/// Sets the variants, and how their K loops and epilogues are written.
void planRegisterTiles(Schedule &schedule, MatmulOp op, const Target &target);

/// Sets the cache blocks. Fails if they cannot meet `--max-workspace`.
mlir::LogicalResult planCacheBlocks(Schedule &schedule, MatmulOp op,
                                    const Target &target,
                                    const PlanOptions &options);

/// The same two for a product whose left rows are quantized.
void planGroupTiles(Schedule &schedule, MatmulOp op, const Target &target);
mlir::LogicalResult planGroupBlocks(Schedule &schedule, MatmulOp op,
                                    const Target &target,
                                    const PlanOptions &options);

/// The most scratch memory that one thread needs for `op`, at any vector
/// length, and at any size for those of its loops that are not `known`.
int64_t scratchBound(MatmulOp op, const Schedule &schedule,
                     llvm::ArrayRef<int64_t> known);

} // namespace epifuse

#endif // EPIFUSE_LIB_CODEGEN_PRODUCT_PLANNER_H
