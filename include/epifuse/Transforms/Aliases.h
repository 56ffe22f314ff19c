// The ops on tensors that move no data. A reshape, a slice or the windows of an
// image are another view of their source's buffer. A concatenation is the
// reverse: the steps that compute its pieces write them into its buffer.

#ifndef EPIFUSE_TRANSFORMS_ALIASES_H
#define EPIFUSE_TRANSFORMS_ALIASES_H

#include "epifuse/Dialect/WindowOps.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"

namespace epifuse {

inline bool isReshape(mlir::Operation *op) {
  return llvm::isa_and_present<mlir::tensor::ExpandShapeOp,
                               mlir::tensor::CollapseShapeOp>(op);
}

inline bool isAlias(mlir::Operation *op) {
  return isReshape(op) ||
         llvm::isa_and_present<mlir::tensor::ExtractSliceOp, WindowsOp>(op);
}

inline mlir::Value withoutAliases(mlir::Value tensor) {
  while (isAlias(tensor.getDefiningOp()))
    tensor = tensor.getDefiningOp()->getOperand(0);
  return tensor;
}

/// The use that makes `tensor` a piece of a concatenation, or null. Fusion
/// leaves at most one. It may be that of a collapse, if nothing else reads
/// `tensor`.
inline mlir::OpOperand *findUseAsPiece(mlir::Value tensor) {
  if (tensor.hasOneUse() &&
      llvm::isa<mlir::tensor::CollapseShapeOp>(*tensor.user_begin()))
    tensor = tensor.user_begin()->getResult(0);
  for (mlir::OpOperand &use : tensor.getUses())
    if (llvm::isa<mlir::tensor::ConcatOp>(use.getOwner()))
      return &use;
  return nullptr;
}

/// The outermost concatenation that `tensor` is part of, or else itself.
inline mlir::Value wholeOf(mlir::Value tensor) {
  while (mlir::OpOperand *use = findUseAsPiece(tensor))
    tensor = use->getOwner()->getResult(0);
  return tensor;
}

} // namespace epifuse

#endif // EPIFUSE_TRANSFORMS_ALIASES_H
