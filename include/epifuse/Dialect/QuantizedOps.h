// The ops of products whose weights are quantized in groups along K.

#ifndef EPIFUSE_DIALECT_QUANTIZEDOPS_H
#define EPIFUSE_DIALECT_QUANTIZEDOPS_H

#include "epifuse/Dialect/EpifuseOps.h"

#include "mlir/IR/TypeUtilities.h"

#define GET_OP_CLASSES
#include "epifuse/Dialect/QuantizedOps.h.inc"

namespace epifuse {

/// On an epifuse.matmul with scales: the values of k in each group but the
/// last. Without it, the groups divide K.
constexpr llvm::StringLiteral kGroupDepthAttr = "epifuse.group_depth";

/// What that attribute says, or 0.
inline int64_t statedGroupDepth(mlir::Operation *op) {
  auto stated = op->getAttrOfType<mlir::IntegerAttr>(kGroupDepthAttr);
  return stated ? std::max<int64_t>(stated.getValue().getSExtValue(), 0) : 0;
}

/// Whether a product or its tile has quantized rows on the left. It then sums
/// each group in integers, and those sums in f32.
template <typename Op>
bool sumsGroups(Op op) {
  return !op.getScales().empty() &&
         mlir::getElementTypeOrSelf(op.getLhs()).isInteger();
}

/// The parts of the `scales` of a product or its tile.
struct GroupArrays {
  template <typename Op>
  explicit GroupArrays(Op op) {
    mlir::ValueRange all = op.getScales();
    if (sumsGroups(op)) {
      summaries = all.back();
      all = all.drop_back();
    }
    scales = all.take_front(op.getRhs().size());
    zeros = all.drop_front(scales.size());
  }

  /// None, or one for each right-hand matrix.
  mlir::ValueRange scales;
  mlir::ValueRange zeros;
  /// From epifuse.quantize, or null.
  mlir::Value summaries;
};

} // namespace epifuse

#endif // EPIFUSE_DIALECT_QUANTIZEDOPS_H
