// The vector code of a Multiplication: from plain values to the stored form,
// from there to the working form, and the multiply-add itself.

#ifndef EPIFUSE_LIB_CODEGEN_PRODUCT_MULTIPLIER_H
#define EPIFUSE_LIB_CODEGEN_PRODUCT_MULTIPLIER_H

#include "Multiplication.h"
#include "epifuse/Codegen/Emit/Vectors.h"

namespace epifuse {

/// What turns a vector of one group's quantized weights into floats. Either may
/// be null.
struct Scaling {
  mlir::Value scale;
  mlir::Value zero;
};

class Multiplier : public Multiplication {
public:
  Multiplier(Emitter &b, const Target &target, const Vectors &vectors,
             const Multiplication &multiplication);

  /// Values of the left matrix as `leftType`.
  mlir::Value convertLeft(mlir::Value values) const;
  /// The stored form of the first `count` of `storedDepth` rows of a plain
  /// matrix, and of zeros for the others.
  mlir::Value encode(llvm::ArrayRef<mlir::Value> rows, Index count) const;
  /// The working form of update `part` in a stored vector.
  mlir::Value decode(mlir::Value stored, Index part, Scaling scaling) const;
  /// The same for quantized rows: bytes that are each a weight plus
  /// `weightBias`.
  mlir::Value unpack(mlir::Value stored, Index part) const;
  /// Such bytes with their high bits. `words` is the row of that plane which
  /// has the update, and `update` counts from its start.
  mlir::Value addHighBits(mlir::Value nibbles, mlir::Value words,
                          int64_t update) const;
  /// Zero points of groups, as i32.
  mlir::Value widenZeros(mlir::Value loaded) const;
  /// That of `group` from `column` on. `zeros` may be null.
  Scaling loadScaling(mlir::Value scales, mlir::Value zeros, Index group,
                      Index column, mlir::Value mask) const;

  /// An element of the left matrix as `accumulate` takes it, once it is loaded.
  mlir::Value leftOperand(mlir::Value loaded) const;
  /// An element of an integer left matrix whose values are all 1.
  mlir::Value ones() const;
  /// `sum` plus one update's products. Masked lanes are unspecified.
  mlir::Value accumulate(mlir::Value left, mlir::Value working, mlir::Value sum,
                         mlir::Value mask) const;

  Emitter &b;
  const Vectors &vectors;
  const Target &target;
};

} // namespace epifuse

#endif // EPIFUSE_LIB_CODEGEN_PRODUCT_MULTIPLIER_H
