#ifndef EPIFUSE_LIB_VERIFY_REFERENCEWINDOWS_H
#define EPIFUSE_LIB_VERIFY_REFERENCEWINDOWS_H

#include "mlir/IR/BuiltinOps.h"

namespace epifuse {

/// Stores each epifuse.windows whole, element by element.
void storeWindows(mlir::ModuleOp module);

} // namespace epifuse

#endif // EPIFUSE_LIB_VERIFY_REFERENCEWINDOWS_H
