// Rewrites of a step's scalar code that keep every bit of its results, and take
// fewer instructions on one target than what LLVM would choose.

#ifndef EPIFUSE_CODEGEN_EMIT_CHEAPEN_H
#define EPIFUSE_CODEGEN_EMIT_CHEAPEN_H

#include "epifuse/Target/Target.h"

#include "mlir/IR/Block.h"

namespace epifuse {

/// RISC-V's maximum drops a NaN, so one that keeps it takes five instructions.
/// A value that is clamped between constants needs just one test for all.
void cheapenClamps(mlir::Block &body, const Target &target);

/// A depthwise convolution of bytes need not multiply in 32 bits.
void cheapenByteProducts(mlir::Operation *loop, const Target &target);

} // namespace epifuse

#endif // EPIFUSE_CODEGEN_EMIT_CHEAPEN_H
