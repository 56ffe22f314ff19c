// A factor of a contraction is a matrix in memory and the few operations that a
// micro-kernel applies to it on the way to the multiplier:
//
//   extf(matrix)                      floats
//   ext(matrix) - zero                integers
//   sitofp(matrix) * extf(scale)      quantized weights
//
// Programs spread these over any number of nests. They are gathered in the
// contraction's own body, so that no widened matrix is ever stored.

#ifndef EPIFUSE_LIB_TRANSFORMS_TENSOR_FACTOR_H
#define EPIFUSE_LIB_TRANSFORMS_TENSOR_FACTOR_H

#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace epifuse {

/// A value, and the map from some loops to its elements.
struct Access {
  mlir::Value value;
  mlir::AffineMap map;

  explicit operator bool() const { return static_cast<bool>(value); }
  bool operator==(const Access &) const = default;
};

struct Factor {
  Access matrix;
  bool isUnsigned = false;
  /// Either may be null. They run along no loop that the matrix does not.
  Access zero, scale;
  /// While it is traced: the zero point is an i8 of the other signedness.
  bool hasForeignZero = false;
  /// The values of k that a scale covers, or 0 if the scales divide K.
  int64_t groupDepth = 0;
  /// Those of a BlockFormat.
  llvm::SmallVector<Access, 0> planes = {};

  bool operator==(const Factor &) const = default;
};

/// The factors of a contraction with one reduction loop, as inputs of its own,
/// if a micro-kernel can multiply them. Quantized weights come second.
std::optional<std::pair<Factor, Factor>> matchFactors(mlir::Operation *op);

/// Whether `op` is a product of integers, or only prepares a factor of one.
bool leadsToIntegerProduct(mlir::Operation *op);

/// Whether other nests widen a matrix that runs along `loop` for the
/// contraction `op`. A reshape between the two would hide the narrow matrix.
bool isWidenedAlong(mlir::Operation *op, unsigned loop);

/// Gathers the factors of each contraction that has such. A scale then keeps
/// its own extent along k, which linalg does not allow, so the contraction must
/// become an epifuse.matmul before the block is verified.
void gatherFactors(mlir::Block &block);

} // namespace epifuse

#endif // EPIFUSE_LIB_TRANSFORMS_TENSOR_FACTOR_H
