// Vectors as registers: other views of their bits, and their parts.

#ifndef EPIFUSE_LIB_CODEGEN_PRODUCT_REGISTERS_H
#define EPIFUSE_LIB_CODEGEN_PRODUCT_REGISTERS_H

#include "epifuse/Codegen/Emit/Emit.h"

#include "mlir/IR/BuiltinTypes.h"

#include <array>

namespace epifuse {

mlir::Value callIntrinsic(Emitter &b, llvm::StringRef name, mlir::Type result,
                          mlir::ValueRange operands);
/// A whole vector of `type` from the start of `view`, whatever that holds.
mlir::Value loadFrom(Emitter &b, mlir::Value view, mlir::VectorType type);
/// The bits of `vector`, as so many elements of another type.
mlir::Value reinterpret(Emitter &b, mlir::Value vector, mlir::Type element);
/// A vector of `type` that begins with `parts`. Its other lanes are
/// unspecified.
mlir::Value concatenate(Emitter &b, mlir::VectorType type,
                        mlir::ValueRange parts);
std::array<mlir::Value, 2> halvesOf(Emitter &b, mlir::Value vector);

} // namespace epifuse

#endif // EPIFUSE_LIB_CODEGEN_PRODUCT_REGISTERS_H
