#ifndef EPIFUSE_LIB_CODEGEN_QUANTIZE_VECTORIZE_H
#define EPIFUSE_LIB_CODEGEN_QUANTIZE_VECTORIZE_H

#include "epifuse/Codegen/Emit/Emit.h"
#include "epifuse/Dialect/QuantizedOps.h"
#include "epifuse/Target/Target.h"

namespace epifuse {

/// Emits the tasks of `op`, which is on buffers, and their vector code.
void vectorizeQuantize(Emitter &b, const Target &target, QuantizeOp op,
                       llvm::StringRef symbol);

} // namespace epifuse

#endif // EPIFUSE_LIB_CODEGEN_QUANTIZE_VECTORIZE_H
