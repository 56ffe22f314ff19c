// The K loop of a register tile whose left rows are quantized. It sums each
// group in integers, and then adds that sum, scaled, to a float.
//
// An instruction takes the weights as they are stored, where each is its value
// plus a constant. That constant, like a zero point, is taken out once for a
// group, times the sum of the row's values in it.

#ifndef EPIFUSE_LIB_CODEGEN_PRODUCT_GROUPLOOP_H
#define EPIFUSE_LIB_CODEGEN_PRODUCT_GROUPLOOP_H

#include "Multiplier.h"

namespace epifuse {

struct GroupLoop {
  /// For each row of the left matrix: its bytes, and its groups' summaries.
  Values rows;
  Values summaries;
  /// For each right-hand matrix: a depth x width view of the stored form, and
  /// groups x width views of the scales and of any zero points.
  Values panels;
  Values scales;
  Values zeros;
  /// Such views of each plane of a BlockFormat.
  llvm::SmallVector<Values, 4> planes;
  /// The mask, or null, of each vector across a panel.
  Values masks;
  Index depth = 0;
  Index groupDepth = 0;
  /// The panels of one matrix, which lie one after another.
  int64_t panelsOfEach = 1;
};

/// Whether the sum of a whole group fits an i16 and is kept in one, so that a
/// tile needs no registers for sums in i32. `groupDepth` is 0 if it is unknown.
bool sumsGroupsInShorts(const Multiplication &multiplication,
                        const InstructionSet &machine, int64_t groupDepth,
                        bool hasZeros);

/// Continues `sums`, which go by row, then matrix, then vector.
Values emitGroupLoop(const Multiplier &multiplier, const Schedule &schedule,
                     const GroupLoop &loop, mlir::ValueRange sums);

} // namespace epifuse

#endif // EPIFUSE_LIB_CODEGEN_PRODUCT_GROUPLOOP_H
