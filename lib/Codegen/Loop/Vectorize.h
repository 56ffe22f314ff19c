// The vector code of a loop that is not fused.

#ifndef EPIFUSE_LIB_CODEGEN_LOOP_VECTORIZE_H
#define EPIFUSE_LIB_CODEGEN_LOOP_VECTORIZE_H

#include "epifuse/Codegen/Emit/Emit.h"
#include "epifuse/Target/Target.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace epifuse {

/// Splits `op` into tasks, whose function's name starts with `symbol`.
void vectorizeLoop(Emitter &b, const Target &target, mlir::linalg::GenericOp op,
                   llvm::StringRef symbol);

class LoopAccess;

/// Emits a reduction whose vectors run along the rows that it reduces. False if
/// it is none, or is better off with a lane for each row.
bool vectorizeAlongRows(LoopAccess &loop, llvm::StringRef symbol);

/// Emits a pool or a depthwise convolution.
void vectorizeWindowLoop(LoopAccess &loop, llvm::StringRef symbol);

/// Of a float sum over the last axis, as docs/numerics.md defines it.
constexpr int64_t kChains = 32;

/// Emits such a sum of `element` with a lane for each row. False unless the
/// rows lie side by side.
bool sumChainsInLanes(LoopAccess &loop, mlir::Value element,
                      llvm::StringRef symbol);

} // namespace epifuse

#endif // EPIFUSE_LIB_CODEGEN_LOOP_VECTORIZE_H
