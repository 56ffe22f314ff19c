// Transposes in registers, for vectors of a fixed length. It works in quads,
// the four lanes within which every instruction set shuffles cheaply.

#ifndef EPIFUSE_LIB_CODEGEN_PRODUCT_QUADTRANSPOSE_H
#define EPIFUSE_LIB_CODEGEN_PRODUCT_QUADTRANSPOSE_H

#include "epifuse/Codegen/Emit/Vectors.h"

namespace epifuse {

constexpr int64_t kQuad = 4;

/// A view along each of `count` rows of `matrix` from `first` on. The last row
/// stands in for those that the matrix lacks.
Values rowsFrom(Emitter &b, mlir::Value matrix, Index first, int64_t count);

/// Whether a vector is a whole cache line. A square of lines then takes a
/// quarter of the loads, and no line has to stay in the cache for a second one.
inline bool transposesLines(const InstructionSet &machine) {
  return machine.lanes == kQuad * kQuad;
}

/// `count` vectors with one lane for each of `rows`: their elements from `k`
/// on. That is a quad, or a line.
Values loadTransposed(Emitter &b, llvm::ArrayRef<mlir::Value> rows, Index k,
                      int64_t count);

/// Whether all rows of a matrix of f32 fall into so few sets of the L1 cache.
Condition rowsCollide(Emitter &b, mlir::Value matrix, int64_t sets = 1);

/// Whether `copyTransposed` can take a matrix with rows this long.
Condition canCopyTransposed(const Vectors &vectors, Index length);
/// Copies each row of `matrix`, which is contiguous, down the first column of
/// the view that `destination` gives for it. The rows of a vector lie side by
/// side there, and have room for a whole one unless it is scalable.
void copyTransposed(Emitter &b, const Vectors &vectors, mlir::Value matrix,
                    llvm::function_ref<mlir::Value(Index)> destination);

} // namespace epifuse

#endif // EPIFUSE_LIB_CODEGEN_PRODUCT_QUADTRANSPOSE_H
