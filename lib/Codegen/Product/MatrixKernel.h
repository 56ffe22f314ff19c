// A matrix instruction multiplies a few rows by a few columns over eight values
// of k. With Arm's `smmla`, one register holds eight bytes of each of two rows,
// another the same of two columns, and a third gains their four sums: a block.
//
// So the K loop of such a micro-kernel differs from the others. It reads a left
// matrix whose rows are interleaved, eight bytes at a time, and its sums lie in
// blocks. They become rows once, after the loop, and no epilogue knows of them.
// With quantized rows, they are gathered in registers instead, and the sums
// become rows for each group.
//
// The columns of one register of a row always make two blocks, side by side.

#ifndef EPIFUSE_LIB_CODEGEN_PRODUCT_MATRIXKERNEL_H
#define EPIFUSE_LIB_CODEGEN_PRODUCT_MATRIXKERNEL_H

#include "MicroKernel.h"

#include <array>
#include <climits>

namespace epifuse {

class MatrixKernel : public MicroKernel {
public:
  /// The values of k in one instruction. They are one update or two.
  static constexpr int64_t kDepth = 8;

  /// Where weights lie: from `column` on, in the first `updates` rows of
  /// `panel`. `mask` is that of the vector which they are a part of.
  struct Weights {
    mlir::Value panel;
    Index column;
    mlir::Value mask;
    int64_t updates;
  };

  static llvm::ArrayRef<const MicroKernel *> all();

  const MatrixKernel *asMatrixKernel() const final { return this; }
  bool multiplies(mlir::Type lhs, mlir::Type) const override {
    return lhs.isInteger();
  }
  mlir::Type workingType(mlir::Type rhs) const final {
    return mlir::IntegerType::get(rhs.getContext(), updateDepth() * CHAR_BIT);
  }

  /// Whether `accumulate` is an instruction too, which suits one row better.
  virtual bool hasDotProducts() const { return false; }
  /// Whether `loadColumns` ignores the mask. Its first column must then exist.
  virtual bool loadsWholeRegisters() const { return false; }
  /// Copies `blockRows` rows of 64-bit elements into their dense transpose.
  virtual void interleave(const Multiplier &context, mlir::Value rows,
                          mlir::Value block) const = 0;

  /// Whether the machine's own block is larger, and has ours spread over it.
  virtual Condition spreadsRows(const Multiplier &context) const {
    return false;
  }
  /// The bytes that are loaded for a block of rows, which they begin with.
  virtual mlir::VectorType loadedRows(const Multiplier &context) const = 0;
  /// Those bytes as an operand.
  virtual mlir::Value rowOperand(const Multiplier &context, mlir::Value loaded,
                                 bool spreads) const = 0;
  /// The operands for the two blocks of one register's columns.
  virtual std::array<mlir::Value, 2> loadColumns(const Multiplier &context,
                                                 const Weights &at) const = 0;
  /// `sums`, which go by `rows` and then by `columns`, plus their products.
  virtual Values multiply(const Multiplier &context, mlir::ValueRange rows,
                          mlir::ValueRange columns,
                          mlir::ValueRange sums) const = 0;
  /// The `blockRows` rows of two neighbouring blocks, a register for each.
  virtual Values splitRows(const Multiplier &context, mlir::Value first,
                           mlir::Value second) const = 0;
};

} // namespace epifuse

#endif // EPIFUSE_LIB_CODEGEN_PRODUCT_MATRIXKERNEL_H
