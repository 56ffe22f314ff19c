// The parts that a product is tiled into. Each of these emits the vector code
// of one, at the emitter's position.

#ifndef EPIFUSE_LIB_CODEGEN_PRODUCT_PARTS_H
#define EPIFUSE_LIB_CODEGEN_PRODUCT_PARTS_H

#include "epifuse/Codegen/Emit/Emit.h"
#include "epifuse/Dialect/KernelOps.h"
#include "epifuse/Dialect/WindowOps.h"
#include "epifuse/Target/Target.h"

namespace epifuse {

/// Its schedule is complete.
void vectorize(Emitter &b, const Target &target, TileOp op);
void vectorize(Emitter &b, const Target &target, PackOp op);
void vectorize(Emitter &b, const Target &target, DotsOp op);
void vectorize(Emitter &b, const Target &target, ConvertPanelsOp op);
void vectorize(Emitter &b, const Target &target, ConvertRowsOp op);
void vectorize(Emitter &b, const Target &target, GatherWindowsOp op);
void vectorize(Emitter &b, const Target &target, InterleaveRowsOp op);
void vectorize(Emitter &b, const Target &target, RowSumsOp op);
void vectorize(Emitter &b, const Target &target, ColumnSumsOp op);

} // namespace epifuse

#endif // EPIFUSE_LIB_CODEGEN_PRODUCT_PARTS_H
