// A micro-kernel is one multiply-add instruction, with all that the rest of a
// product has to know about it. For VNNI's `vpdpbusd`, it says that an update
// takes four values of k, that the left matrix must be made unsigned for it,
// and which intrinsic to call. The planner, the packing and the K loop ask
// these questions and name no instruction, so a new one is one more class.
//
// An update is one round of multiply-adds on all sums of a tile. It takes one
// element of the left matrix for each row, and one vector of weights for each
// column of vectors. An element may be a word of several values of k.

#ifndef EPIFUSE_LIB_CODEGEN_PRODUCT_MICROKERNEL_H
#define EPIFUSE_LIB_CODEGEN_PRODUCT_MICROKERNEL_H

#include "epifuse/Codegen/Emit/Emit.h"
#include "epifuse/Target/Target.h"

#include "mlir/IR/BuiltinTypes.h"

namespace epifuse {

class MatrixKernel;
class Multiplier;

class MicroKernel {
public:
  static const MicroKernel &of(Instruction instruction);
  /// The fastest one that `target` has for these element types.
  /// `hasSmallWeights` is asked only if that matters.
  static const MicroKernel &choose(mlir::Type lhs, mlir::Type rhs,
                                   const Target &target, bool reassociate,
                                   llvm::function_ref<bool()> hasSmallWeights);

  /// The same for quantized rows. No matrix instruction takes high bits.
  static const MicroKernel &chooseForGroups(const Target &target,
                                            bool hasHighBits);

  /// Floats of any type as f32, exactly. Masked lanes are unspecified.
  static mlir::Value widenToF32(const Multiplier &context, mlir::Value floats,
                                mlir::Value mask);

  virtual ~MicroKernel() = default;

  virtual Instruction instruction() const = 0;
  virtual bool multiplies(mlir::Type lhs, mlir::Type rhs) const = 0;
  /// Without this, a target needs an Extension for it.
  virtual bool isOnEveryTarget() const { return false; }
  /// Whether its sums have the bits of the `fmaf` chain.
  virtual bool keepsOrder() const { return true; }

  /// Whether it is exact only for weights from -64 to 64.
  virtual bool needsSmallWeights() const { return false; }
  /// The vector registers that it needs besides its operands and its sum.
  virtual int64_t spareRegisters() const { return 0; }

  /// The rows that one instruction takes. Above 1, this is a MatrixKernel.
  virtual int64_t blockRows() const { return 1; }
  virtual const MatrixKernel *asMatrixKernel() const { return nullptr; }

  /// The values of k in an update.
  virtual int64_t updateDepth() const { return 1; }
  /// Whether the K loop reads a copy of the left matrix.
  virtual bool convertsLeft(mlir::Type lhs,
                            const InstructionSet &machine) const {
    return updateDepth() > 1;
  }
  /// One value of the left matrix as the K loop reads it.
  virtual mlir::Type leftType(mlir::Type lhs, bool isConverted) const {
    return lhs;
  }
  /// What is added to such a value, to give it the instruction's sign.
  virtual int32_t lhsShift(bool isUnsigned) const { return 0; }
  /// An element of the weights as the instruction takes it.
  virtual mlir::Type workingType(mlir::Type rhs) const {
    return updateDepth() > 1 ? mlir::IntegerType::get(rhs.getContext(), 32)
                             : rhs;
  }

  /// The working form of update `part` of a vector that is stored in another.
  virtual mlir::Value decode(const Multiplier &context, mlir::Value stored,
                             Index part) const {
    return stored;
  }
  /// An element of the left matrix as `accumulate` takes it.
  virtual mlir::Value leftOperand(const Multiplier &context,
                                  mlir::Value loaded) const {
    return loaded;
  }
  /// `sum` after one update. Masked lanes are unspecified.
  virtual mlir::Value accumulate(const Multiplier &context, mlir::Value left,
                                 mlir::Value working, mlir::Value sum,
                                 mlir::Value mask) const = 0;

  // With quantized rows, the left values lie from -127 to 127, and the weights
  // are signed bytes, or unsigned with four to six bits. These serve that K
  // loop.

  virtual bool sumsGroups() const { return false; }
  /// Whether it takes bytes of weights with 128 added.
  virtual bool takesUnsignedWeights() const { return false; }
  /// The updates whose products are sure to fit the i16 sums of `addProducts`,
  /// or 0 if those sums are i32.
  virtual int64_t updatesInShorts(int64_t weightBits,
                                  const InstructionSet &machine) const {
    return 0;
  }
  /// `sum`, or zeros for null, after one update.
  virtual mlir::Value addProducts(const Multiplier &context, mlir::Value left,
                                  mlir::Value weights, mlir::Value sum,
                                  mlir::Value mask) const;
  /// An i32 `sum`, or zeros for null, plus sums in i16.
  virtual mlir::Value addShorts(const Multiplier &context, mlir::Value shorts,
                                mlir::Value sum) const;
};

} // namespace epifuse

#endif // EPIFUSE_LIB_CODEGEN_PRODUCT_MICROKERNEL_H
