// Vectors as registers: other views of their bits, their parts, and the
// intrinsics that take them.

#ifndef EPIFUSE_CODEGEN_EMIT_REGISTERS_H
#define EPIFUSE_CODEGEN_EMIT_REGISTERS_H

#include "epifuse/Codegen/Emit/Vectors.h"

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

/// What an intrinsic with a vector length takes last: the current rounding
/// mode, the length, and leave to do anything with the lanes beyond it.
Values vectorControls(Emitter &b, const Vectors &vectors, mlir::Value mask);
/// On RVV, the first `count` rows of a view of f32 whose columns are
/// contiguous, as a vector each, by one instruction.
Values loadSegments(Emitter &b, const Vectors &vectors, mlir::Value view,
                    int64_t count, mlir::Value mask);

} // namespace epifuse

#endif // EPIFUSE_CODEGEN_EMIT_REGISTERS_H
