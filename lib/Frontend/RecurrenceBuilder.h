// Builds an epifuse.recurrence: the steps that a recurrent layer runs at each
// point in time, and the arrays that they work on.
//
// An array's axes are named by a letter each, as in einsum: `t` for time, `r`
// for the rows, `c` for columns, `k` for the depth of weights, and `1` for an
// axis of one element. So a sequence of batches is "trc".

#ifndef EPIFUSE_LIB_FRONTEND_RECURRENCEBUILDER_H
#define EPIFUSE_LIB_FRONTEND_RECURRENCEBUILDER_H

#include "mlir/IR/Builders.h"

namespace epifuse {

class RecurrenceBuilder {
public:
  /// An array as it is seen at one point in time.
  struct Buffer {
    mlir::Value value;
    llvm::StringRef axes;

    explicit operator bool() const { return value != nullptr; }
  };
  using Body = llvm::function_ref<llvm::SmallVector<mlir::Value>(
      mlir::ImplicitLocOpBuilder &, mlir::ValueRange elements)>;

  /// The op goes to the insertion point that `builder` has at `finish`.
  explicit RecurrenceBuilder(mlir::ImplicitLocOpBuilder &builder);

  // In the types of these tensors, only time and the rows may be dynamic.

  Buffer addInput(mlir::Value tensor, llvm::StringRef axes);
  Buffer addState(mlir::Value initial, llvm::StringRef axes);
  /// A sequence of results or, without an axis for time, a temporary.
  Buffer addOutput(llvm::ArrayRef<mlir::OpFoldResult> sizes, mlir::Type element,
                   llvm::StringRef axes);

  /// A range of the last axis.
  Buffer columns(Buffer buffer, int64_t first, int64_t count);
  /// sums = start + left @ weights, in f32. `start` may be absent.
  void multiply(Buffer left, Buffer weights, Buffer start, Buffer sums);
  /// Applies `body` to the elements of `inputs`, which broadcast.
  void map(llvm::ArrayRef<Buffer> inputs, llvm::ArrayRef<Buffer> outputs,
           Body body);

  void finish(bool reverse);
  /// The tensor that a state or an output is after `finish`.
  mlir::Value resultOf(Buffer buffer) const;

private:
  struct Operand {
    mlir::Value tensor;
    llvm::StringRef axes;
  };

  Buffer addOperand(unsigned position, mlir::Value tensor,
                    llvm::StringRef axes);

  mlir::ImplicitLocOpBuilder &b;
  std::unique_ptr<mlir::Block> cell;
  mlir::ImplicitLocOpBuilder inCell;
  /// The inputs, then the states, then the other outputs.
  llvm::SmallVector<Operand> operands;
  unsigned inputCount = 0;
  unsigned stateCount = 0;
  mlir::Operation *op = nullptr;
};

} // namespace epifuse

#endif // EPIFUSE_LIB_FRONTEND_RECURRENCEBUILDER_H
