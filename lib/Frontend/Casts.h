// Conversions of one element. MLIR's integers have no sign, so the caller says
// which ElementType a value has.

#ifndef EPIFUSE_LIB_FRONTEND_CASTS_H
#define EPIFUSE_LIB_FRONTEND_CASTS_H

#include "epifuse/Support/Array.h"

#include "mlir/IR/Builders.h"

namespace epifuse {

mlir::Type mlirTypeOf(ElementType type, mlir::Builder &builder);

/// Rounds to nearest even. To an integer it saturates, and NaN becomes 0. What
/// is converted to I4 or U4 is held in an i8.
mlir::Value castElement(mlir::ImplicitLocOpBuilder &builder, mlir::Value value,
                        ElementType from, ElementType to);

} // namespace epifuse

#endif // EPIFUSE_LIB_FRONTEND_CASTS_H
