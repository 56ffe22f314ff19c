// How many rows a rows step takes at a time, and where their temporaries lie in
// a thread's scratch memory.
//
// The rows of all row loops are numbered through, and a band is a box of them:
// part of one head's queries, or several whole short sequences.

#ifndef EPIFUSE_CODEGEN_ROWS_BANDS_H
#define EPIFUSE_CODEGEN_ROWS_BANDS_H

#include "epifuse/Codegen/Emit/Parts.h"
#include "epifuse/Dialect/Loops.h"
#include "epifuse/Target/Target.h"

namespace epifuse {

/// On an epifuse.rows: the entries of its BandLimits, in order.
constexpr llvm::StringLiteral kBandAttr = "epifuse.band";

/// Under a causal mask, bands are this low, to follow the diagonal closely.
constexpr int64_t kDiagonalRows = 48;

struct BandLimits {
  /// What the rows of a band may take of the cache.
  int64_t bytes = 0;
  int64_t leastRows = 1;
  int64_t mostRows = 1;
  /// The rows of a product's register tile.
  int64_t unit = 1;

  static BandLimits choose(RowsOp op, const Target &target);
  static std::optional<BandLimits> read(RowsOp op);
  void recordOn(RowsOp op) const;
};

struct BandLayout {
  /// `extents` has one entry for each loop of `op`.
  BandLayout(RowsOp op, llvm::ArrayRef<Index> extents);

  /// The extents of the loops of a step in the band, at the most.
  Indices boundExtents(StepOpInterface step) const;

  Indices extents;
  unsigned rowLoops;
  /// What one row takes of the cache.
  Index rowBytes = 1;
  Index rows = 0;
  /// Of each temporary: its place, and the elements from one row to the next.
  Indices offsets;
  Indices rowStrides;
  /// Behind them is the scratch memory of the band's steps.
  Index temporaryBytes = 0;
};

/// Whether all rows are multiplied by the same weights, so that threads can
/// divide those among them when the rows are few.
bool sharesWeights(RowsOp op);

/// Replaces the op by its tasks.
void tileRows(RowsOp op, const Target &target, llvm::StringRef symbol);

} // namespace epifuse

#endif // EPIFUSE_CODEGEN_ROWS_BANDS_H
