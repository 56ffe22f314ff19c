#ifndef EPIFUSE_VERIFY_REFERENCERECURRENCE_H
#define EPIFUSE_VERIFY_REFERENCERECURRENCE_H

#include "mlir/IR/BuiltinOps.h"

namespace epifuse {

/// Spells each epifuse.recurrence as an scf.for around linalg on buffers.
void expandRecurrences(mlir::ModuleOp module);

} // namespace epifuse

#endif // EPIFUSE_VERIFY_REFERENCERECURRENCE_H
