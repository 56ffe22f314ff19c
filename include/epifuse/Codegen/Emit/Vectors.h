// Vectors of one length, and scalar code mapped onto them.

#ifndef EPIFUSE_CODEGEN_EMIT_VECTORS_H
#define EPIFUSE_CODEGEN_EMIT_VECTORS_H

#include "epifuse/Codegen/Emit/Emit.h"
#include "epifuse/Target/Target.h"

#include "mlir/IR/BuiltinTypes.h"

namespace epifuse {

/// The lanes of a vector of `lmul` registers on the running machine.
Index emitLanes(Emitter &b, const Target &target, int64_t lmul);

/// Builds operations on vectors of `lmul` registers.
class Vectors {
public:
  Vectors(Emitter &b, const Target &target, int64_t lmul);

  const InstructionSet &machine() const { return instructions; }
  Index lanes() const { return laneCount; }
  int64_t lmul() const { return minLanes / instructions.lanes; }

  mlir::VectorType typeOf(mlir::Type element) const;
  /// Whether masks are cheap enough to serve the interior as well as the edge.
  bool masksFreely() const;

  /// The mask of the first `count` lanes, from 0 to all. Null stands for all.
  mlir::Value mask(Index count) const;
  /// The mask of vector `position` in a row of `vectors` with `count` elements.
  mlir::Value maskInRow(Index count, int64_t position, int64_t vectors) const;

  mlir::Value zero(mlir::Type element) const;
  /// A vector stays as it is.
  mlir::Value splat(mlir::Value scalar) const;
  /// `first`, `first` + 1, ... as indices.
  mlir::Value count(Index first) const;

  /// Reads along the last dimension. Masked lanes are unspecified. Gives a
  /// scalar if the stride is 0, or if `view` is a scalar.
  mlir::Value load(mlir::Value view, llvm::ArrayRef<Index> at,
                   mlir::Value mask) const;
  mlir::Value loadOrZero(mlir::Value view, llvm::ArrayRef<Index> at,
                         mlir::Value mask) const;
  void store(mlir::Value value, mlir::Value view, llvm::ArrayRef<Index> at,
             mlir::Value mask) const;
  /// Asks for an element of a one-dimensional view in L2. It may lie anywhere.
  void prefetch(mlir::Value view, Index at) const;
  /// x * y + sum, rounded once or wrapping. Masked lanes are unspecified.
  mlir::Value multiplyAdd(mlir::Value x, mlir::Value y, mlir::Value sum,
                          mlir::Value mask) const;

  /// No load is moved across this. LLVM would gather the loads of several
  /// updates, which lie next to each other, and spill sums to make room for
  /// them.
  void keepOrder() const;
  /// `values` are computed by here. LLVM would move the work into the one
  /// branch that uses it, and spill its operands on the way there.
  void computeNow(mlir::ValueRange values) const;

  /// Runs `body` with the start and the mask of each vector of [begin, end).
  void forEach(Index begin, Index end,
               llvm::function_ref<void(Index, mlir::Value)> body) const;

  /// What a scalar body reads: a block argument or a loop's index, by number,
  /// for one of the copies. Either a vector, or a scalar for all lanes.
  using Source =
      llvm::function_ref<mlir::Value(unsigned number, unsigned copy)>;
  /// Emits what `values` of a scalar body need, and returns them.
  Values evaluate(mlir::ValueRange values, Source argument, Source index) const;
  /// Emits `copies` of `body`, interleaved, and returns what each yields. An
  /// argument is asked for where it is first used, to keep few vectors alive.
  llvm::SmallVector<Values> map(mlir::Block &body, unsigned copies,
                                Source argument, Source index) const;

private:
  mlir::Value read(mlir::Value view, llvm::ArrayRef<Index> at, mlir::Value mask,
                   bool fillsWithZero) const;
  llvm::SmallVector<Values> mapOps(llvm::ArrayRef<mlir::Operation *> ops,
                                   mlir::ValueRange wanted, unsigned copies,
                                   Source argument, Source index) const;
  mlir::Value widen(mlir::Operation &op, Values operands) const;

  Emitter &b;
  const InstructionSet &instructions;
  int64_t minLanes;
  Index laneCount;
};

} // namespace epifuse

#endif // EPIFUSE_CODEGEN_EMIT_VECTORS_H
