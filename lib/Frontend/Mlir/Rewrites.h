// A file may say in many ways what the other front ends say in one. These
// functions bring it to that form, before either a kernel or the scalar
// reference is made of it. Each leaves alone what it does not know, which the
// later passes then accept or refuse.

#ifndef EPIFUSE_FRONTEND_MLIR_REWRITES_H
#define EPIFUSE_FRONTEND_MLIR_REWRITES_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace epifuse {

/// Makes an axis of an array static, if the user has said how long it is.
using SizeFixer = llvm::function_ref<std::optional<int64_t>(mlir::Value array,
                                                            unsigned axis)>;

/// Builds linalg's convolutions and pools as the other front ends do. Reports
/// an error for one that has no such form.
mlir::LogicalResult rewriteWindows(mlir::func::FuncOp function,
                                   SizeFixer fixSize);

/// Spells out linalg.softmax, tensor.pad, tensor.reshape, slices that drop axes
/// and insertions into a fill, with the ops that ArrayBuilder makes.
void decomposeOps(mlir::func::FuncOp function);

/// Removes what no result needs, down to single results of a linalg.generic.
void dropUnusedWork(mlir::func::FuncOp function);

/// Decides the tests that exporters make of sizes: whether one is negative, and
/// whether one is 1 where that makes no difference.
void simplifySizeTests(mlir::func::FuncOp function);

/// Replaces the f64 in which torch-mlir compares floats and takes variances,
/// and the i1 in which it reduces masks.
void replaceUnstorableTypes(mlir::func::FuncOp function);

} // namespace epifuse

#endif // EPIFUSE_FRONTEND_MLIR_REWRITES_H
