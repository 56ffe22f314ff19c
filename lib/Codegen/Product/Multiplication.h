// How a product of narrow types is multiplied. The pipeline is the same for all
// types; this description tells it what its panels and its left matrix hold.
//
// Weights have a stored form, which packed
// buffers hold, and a working form, which the instruction takes. Where the two
// differ, weights are decoded: in registers if the rows are few, and otherwise
// once for each cache block.

#ifndef EPIFUSE_LIB_CODEGEN_PRODUCT_MULTIPLICATION_H
#define EPIFUSE_LIB_CODEGEN_PRODUCT_MULTIPLICATION_H

#include "MicroKernel.h"
#include "epifuse/Dialect/QuantizedOps.h"

namespace epifuse {

struct Multiplication {
  Instruction instruction = Instruction::F32;
  /// The element types of the matrices as the program has them.
  mlir::Type lhs;
  mlir::Type rhs;
  bool lhsUnsigned = false;
  bool rhsUnsigned = false;
  /// Whether the K loop reads a copy of the left matrix, in `leftType`.
  bool convertsLeft = false;
  /// Whether the left matrix is the windows of an image.
  bool gathersLeft = false;
  BlockFormat blocks = {};

  static Multiplication choose(MatmulOp op, const Target &target,
                               bool reassociate);
  /// What `recordOn` left on `op`.
  static Multiplication of(mlir::Operation *op);
  void recordOn(mlir::Operation *op) const;

  const MicroKernel &microKernel() const {
    return MicroKernel::of(instruction);
  }
  bool isAllF32() const { return lhs.isF32() && rhs.isF32(); }
  /// Whether its bands of rows pass through scratch memory.
  bool copiesLeft() const { return convertsLeft || gathersLeft; }
  bool isInteger() const { return lhs.isInteger(); }
  mlir::Type sumType() const;

  /// The values of k in an update.
  int64_t updateDepth() const { return microKernel().updateDepth(); }
  /// The rows that lie interleaved in the copy of the left matrix.
  int64_t interleavedRows() const {
    return convertsLeft ? microKernel().blockRows() : 1;
  }
  /// One value of the left matrix as the K loop reads it, and an update's
  /// worth.
  mlir::Type leftType() const {
    return microKernel().leftType(lhs, convertsLeft);
  }
  mlir::Type leftUpdateType() const;
  /// An element of a panel, and the values of k in a stored one.
  mlir::Type workingType() const { return microKernel().workingType(rhs); }
  mlir::Type storedType() const;
  int64_t storedDepth() const;
  /// Whether an element has its first values of k in the low nibbles of its
  /// bytes, and the others in the high ones.
  bool splitsNibbles() const {
    return isInteger() && rhs.isInteger(4) && storedDepth() >= 8;
  }
  bool decodes() const { return storedType() != workingType(); }
  /// Whether a plain matrix has the stored form already.
  bool readsInPlace() const {
    return !isInteger() && storedDepth() == 1 && !rhsUnsigned;
  }
  /// Blocks of K start at multiples of this.
  int64_t depthUnit() const { return storedDepth(); }

  /// What is added to each value so that it has the sign that the instruction
  /// takes. The zero points move along, which leaves the product as it is.
  int32_t lhsShift() const { return microKernel().lhsShift(lhsUnsigned); }
  int32_t rhsShift() const {
    return rhsUnsigned && !rhs.isInteger(4) ? -128 : 0;
  }
  int64_t weightBits() const {
    return rhs.getIntOrFloatBitWidth() + blocks.highBits;
  }
  /// By how much quantized weights exceed their values, once they are unpacked.
  int32_t weightBias() const;
};

} // namespace epifuse

#endif // EPIFUSE_LIB_CODEGEN_PRODUCT_MULTIPLICATION_H
