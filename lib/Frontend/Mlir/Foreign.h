// IREE wraps linalg in dialects of its own, and older releases of MLIR have ops
// that MLIR 22 has dropped or spells otherwise. For example,
//
//   util.func public @main(%view: !hal.buffer_view) -> !hal.buffer_view {
//     %x = hal.tensor.import %view : !hal.buffer_view -> tensor<4x8xf32>
//     %y = linalg.matmul_transpose_b ins(%x, %w ...
//
// is a func.func on tensors with a linalg.matmul. An op that has only another
// name is renamed in the text. Any other is parsed as it is, and then replaced.

#ifndef EPIFUSE_LIB_FRONTEND_MLIR_FOREIGN_H
#define EPIFUSE_LIB_FRONTEND_MLIR_FOREIGN_H

#include "mlir/IR/BuiltinOps.h"

namespace epifuse {

/// Renames ops, and leaves each on its line.
std::string respellOps(llvm::StringRef text);

/// Lets `context` parse the ops of ForeignOps.td, and any type or attribute of
/// their dialects.
void loadForeignDialects(mlir::MLIRContext &context);

/// Replaces those ops in a verified module, which must then be verified again.
mlir::LogicalResult replaceForeignOps(mlir::ModuleOp module);

} // namespace epifuse

#endif // EPIFUSE_LIB_FRONTEND_MLIR_FOREIGN_H
