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

/// What weights in blocks, as GGUF files hold them, have beyond one float for
/// each group. Each addition is a *plane*: an array with a column for each
/// column of the weights, and a row for every so many values of k.
///
///   weight = (rhs + 16 * high - zeroPoint) * scale + offset
struct BlockFormat {
  enum class Plane : uint8_t { High, BlockScales, Offsets, BlockOffsets };

  /// 0, 1 or 2 bits above the four of an unsigned `rhs`. An i32 holds those of
  /// a run of values. Value i is field i / 4 of its byte i % 4.
  int64_t highBits = 0;
  int64_t zeroPoint = 0;
  /// Unless this is 0, the scales and offsets of groups are i8, and each is
  /// multiplied by a float that serves so many values of k.
  int64_t blockDepth = 0;
  bool hasOffsets = false;

  /// From the attributes epifuse.high_bits, epifuse.zero_point,
  /// epifuse.block_depth and epifuse.has_offsets.
  static BlockFormat of(mlir::Operation *op);
  void recordOn(mlir::Operation *op) const;

  /// In the order of the operands.
  llvm::SmallVector<Plane, 4> planes() const;
  /// The values of k that a row of `plane` covers.
  int64_t spanOf(Plane plane, int64_t groupDepth) const;
  /// Whether the scales and planes of `op` have the types that this says.
  mlir::LogicalResult verify(mlir::Operation *op, int64_t groupDepth,
                             mlir::Value rhs, bool isUnsigned,
                             mlir::Value scales, mlir::ValueRange arrays) const;

  bool operator==(const BlockFormat &) const = default;
};

/// The parts of the `scales` of a product or its tile.
struct GroupArrays {
  template <typename Op>
  explicit GroupArrays(Op op) {
    mlir::ValueRange all = op.getScales();
    if (sumsGroups(op)) {
      summaries = all.back();
      all = all.drop_back();
      planes = all.take_back(BlockFormat::of(op).planes().size());
      all = all.drop_back(planes.size());
    }
    scales = all.take_front(op.getRhs().size());
    zeros = all.drop_front(scales.size());
  }

  /// None, or one for each right-hand matrix.
  mlir::ValueRange scales;
  mlir::ValueRange zeros;
  /// Only a single right-hand matrix has any.
  mlir::ValueRange planes;
  /// From epifuse.quantize, or null.
  mlir::Value summaries;
};

} // namespace epifuse

#endif // EPIFUSE_DIALECT_QUANTIZEDOPS_H
