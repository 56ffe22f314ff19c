// Dot products whose sums stay in registers. Each lane is the chain of one row
// of the larger matrix, which is transposed on its way if need be.

#ifndef EPIFUSE_LIB_CODEGEN_PRODUCT_CHAINEDDOTS_H
#define EPIFUSE_LIB_CODEGEN_PRODUCT_CHAINEDDOTS_H

#include "epifuse/Codegen/Emit/Vectors.h"
#include "epifuse/Dialect/KernelOps.h"

namespace epifuse {

/// A hardware prefetcher has hardly started on such a row before it ends.
constexpr int64_t kShortRow = 512;
constexpr int64_t kHeldChains = 4;

/// The rows of the smaller matrix that share a transposition. With vectors of
/// one quad, a register tile serves several rows as well.
inline int64_t sharingRows(const InstructionSet &machine) {
  return machine.lanes > 4 ? machine.lanes / 2 : 1;
}

/// A smaller matrix, or one with shorter rows, ends before that has paid.
inline Condition isWorthSharing(Index rows, Index depth) {
  return depth >= 64 && rows * depth >= 8192;
}

/// A vector of sums has room for all of its lanes, unless it is scalable.
mlir::Value maskOfSums(const Vectors &vectors, mlir::Value mask);

/// By how many elements every row of `matrix` starts past a whole vector's
/// address. 0 if the rows differ in that, or are too short for it to matter.
Index findMisalignment(Emitter &b, const Vectors &vectors, mlir::Value matrix);

/// Each row of the one matrix with the same row of the other.
void emitChainedPairs(Emitter &b, const Vectors &vectors, DotsOp op);
/// For a larger matrix that is summed across its rows, `kHeldChains` vectors at
/// a time.
void emitHeldChains(Emitter &b, const Vectors &vectors, DotsOp op);
/// For one that is summed along its rows, with vectors of a fixed length.
void emitTransposedChains(Emitter &b, const Tuning &tuning,
                          const Vectors &vectors, DotsOp op);

} // namespace epifuse

#endif // EPIFUSE_LIB_CODEGEN_PRODUCT_CHAINEDDOTS_H
