// The transforms behind the passes of TensorPasses.td, in the order they run.

#ifndef EPIFUSE_LIB_TRANSFORMS_TENSOR_TRANSFORMS_H
#define EPIFUSE_LIB_TRANSFORMS_TENSOR_TRANSFORMS_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace epifuse {

/// The first op that uses a memref in a way that has no tensor form, or null.
mlir::Operation *findUnconvertibleMemrefUse(mlir::func::FuncOp function);

void convertLookups(mlir::Block &block);

/// These two change the function's type, so it must have no callers.
void convertMemrefs(mlir::func::FuncOp function);
mlir::LogicalResult inferSizes(mlir::func::FuncOp function);

void normalize(mlir::Block &block);
/// On a nest: that folding reshapes must not split its loops.
constexpr llvm::StringLiteral kKeepsLoopsAttr = "epifuse.keeps_loops";
void chooseLayouts(mlir::func::FuncOp function);
void foldReshapes(mlir::func::FuncOp function);
void fuse(mlir::Block &block, bool fuseEpilogues);
mlir::LogicalResult checkSupported(mlir::func::FuncOp function);
void bandImages(mlir::Block &block);
void formWinograd(mlir::Block &block);
void formRows(mlir::Block &block);

} // namespace epifuse

#endif // EPIFUSE_LIB_TRANSFORMS_TENSOR_TRANSFORMS_H
