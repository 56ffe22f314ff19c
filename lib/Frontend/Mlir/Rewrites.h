// A file may say in many ways what the other front ends say in one. These
// functions bring it to that form, before either a kernel or the scalar
// reference is made of it. Each leaves alone what it does not know, which the
// later passes then accept or refuse.

#ifndef EPIFUSE_FRONTEND_MLIR_REWRITES_H
#define EPIFUSE_FRONTEND_MLIR_REWRITES_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace epifuse {

class ArrayBuilder;

/// Rounds or widens the floats of `array` to `type`.
mlir::Value convertFloats(ArrayBuilder &arrays, mlir::Value array,
                          mlir::Type type);

/// Makes an axis of an array static, if the user has said how long it is.
using SizeFixer = llvm::function_ref<std::optional<int64_t>(mlir::Value array,
                                                            unsigned axis)>;

/// Builds linalg's convolutions and pools as the other front ends do. Reports
/// an error for one that has no such form.
mlir::LogicalResult rewriteWindows(mlir::func::FuncOp function,
                                   SizeFixer fixSize);

/// Spells out linalg.softmax, tensor.pad, tensor.reshape, tensor.from_elements
/// and insertions into a fill, with the ops that ArrayBuilder makes.
void decomposeOps(mlir::func::FuncOp function);

/// Replaces math.atan, log2 and their like by formulas.
void spellOutMath(mlir::func::FuncOp function);

/// torch-mlir's adaptive pools write the size of each window as a second
/// result, once for each image and channel. That becomes an op of its own.
void separateCounts(mlir::func::FuncOp function);

/// Removes what no result needs, down to single results of a linalg.generic.
void dropUnusedWork(mlir::func::FuncOp function);

/// Computes in scalars what the file computes in small tensors of sizes.
void foldSizeLists(mlir::func::FuncOp function);

/// Decides the minima, maxima and tests that keep a slice within its array.
void foldSliceClamps(mlir::func::FuncOp function);

/// Decides the tests that exporters make of sizes: whether one is negative, and
/// whether one is 1 where that makes no difference. A size that is scaled in
/// floats is scaled in integers.
void simplifySizeTests(mlir::func::FuncOp function);

/// Replaces the f64 in which torch-mlir compares floats, divides integers and
/// takes variances, and the arrays of i1 that would have to be in memory.
void replaceUnstorableTypes(mlir::func::FuncOp function);

} // namespace epifuse

#endif // EPIFUSE_FRONTEND_MLIR_REWRITES_H
