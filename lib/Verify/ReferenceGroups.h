#ifndef EPIFUSE_LIB_VERIFY_REFERENCEGROUPS_H
#define EPIFUSE_LIB_VERIFY_REFERENCEGROUPS_H

#include "mlir/IR/BuiltinOps.h"

namespace epifuse {

/// Replaces each epifuse.grouped_product by its definition, in scalar loops.
mlir::LogicalResult spellOutGroupedProducts(mlir::ModuleOp module);

} // namespace epifuse

#endif // EPIFUSE_LIB_VERIFY_REFERENCEGROUPS_H
