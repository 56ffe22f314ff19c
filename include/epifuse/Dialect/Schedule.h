// A schedule says how one product is computed. It holds limits and not sizes:
// the generated code derives its blocks from them at run time. The planner
// records it on the op as `#epifuse.schedule<...>`, and keeps the entries that
// a user has set there in a dictionary, such as `{block_depth = 48}`.

#ifndef EPIFUSE_DIALECT_SCHEDULE_H
#define EPIFUSE_DIALECT_SCHEDULE_H

#include "epifuse/Target/Options.h"

#include "mlir/IR/BuiltinAttributes.h"

namespace epifuse {

/// One register tile.
struct Variant {
  /// It has a K loop for each of these row counts, which fall. A tile with
  /// fewer rows than its loop computes its last row again.
  llvm::SmallVector<int64_t> rows;
  /// Vectors across one panel of each right-hand matrix.
  int64_t vectors = 1;
  /// Registers in a vector: RVV's LMUL.
  int64_t lmul = 1;
  /// A tile over several panels serves products with few rows.
  int64_t panels = 1;
  /// 1, or else all its panels: they then have to lie side by side, and are
  /// one longer vector. Weights that are packed ahead get panels that wide.
  int64_t joined = 1;
  /// Whether it decodes stored weights in registers, for few rows.
  bool decodes = false;

  /// Vectors that its last panel lacks. Such a tile takes a very narrow last
  /// panel together with the one before it.
  int64_t missing = 0;

  int64_t registersPerPanel() const { return vectors * lmul; }
  /// The vectors in a row, for each right-hand matrix.
  int64_t across() const { return vectors * panels / joined - missing; }

  bool operator==(const Variant &other) const = default;
};

struct Schedule {
  Edges edges = Edges::Auto;
  /// The main tile, which sets the width of a panel; then ever narrower ones;
  /// then those over several panels; then ever wider ones that decode.
  llvm::SmallVector<Variant> variants;
  /// Bounds a panel, and so the workspace, at any vector length.
  int64_t maxWidth = 0;

  /// Updates in one round of the K loop.
  int64_t unroll = 1;
  /// Above 0, loads are issued one update ahead. In tiles with vectors of at
  /// least this many registers, scalar work goes between the multiply-adds.
  int64_t pipelineLmul = 0;
  /// 1 prefetches the weights that come next.
  int64_t prefetch = 0;
  /// 1 loads a row vector such as the bias once for a tile, not for each row.
  int64_t holdRowVectors = 0;
  /// Vectors whose epilogues are interleaved.
  int64_t interleave = 1;

  /// MC, NC and KC. With a depth of 0, K is never split.
  int64_t blockRows = 0;
  int64_t blockColumns = 0;
  int64_t blockDepth = 0;
  /// A block that holds all of K may be wider than NC, up to this many
  /// elements of each right-hand matrix. 0 fixes the blocks as they are.
  int64_t blockElements = 0;
  /// A block is visited in bands of rows, and a band in strips of columns.
  /// These are the elements of the left matrix in a band, or 0 for all of the
  /// block, and those of a right-hand matrix in a strip.
  int64_t bandElements = 0;
  int64_t stripElements = 0;
  /// The most rows of a band, where the left matrix is converted band by band.
  int64_t leftRows = 0;

  /// Up to this many rows, packing is a large part of the work. Blocks then
  /// grow with the rows up to `shallowElements`, and are no deeper than
  /// `shallowDepth` if the weights lie in rows.
  int64_t shallowRows = 0;
  int64_t shallowDepth = 0;
  int64_t shallowElements = 0;

  /// Weights are read in place if they have at most this many elements...
  int64_t directElements = 0;
  /// ... or if there are at most this many rows. They are then streamed
  /// `streamDepth` rows at a time, with up to `streamSums` partial sums. With
  /// AVX-512's panels, more than three rows take shallow blocks instead. Rows
  /// of weights that would evict each other may still be packed.
  int64_t streamRows = 0;
  int64_t streamDepth = 0;
  int64_t streamSums = 0;
  /// Up to this many rows or columns, a product is a few dot products.
  int64_t dotLimit = 0;
  /// 1 lets those sum K in any order.
  int64_t reassociate = 0;

  /// The multiply-adds that make a task worth a thread.
  int64_t taskWork = 0;

  const Variant &mainVariant() const { return variants.front(); }
  /// How many main tiles wide the panels are that are packed ahead.
  int64_t tilesPerPanel() const { return variants.back().joined; }

  using ErrorEmitter = llvm::function_ref<mlir::InFlightDiagnostic()>;
  /// Takes over the entries of a ScheduleAttr or of a dictionary.
  mlir::LogicalResult assign(mlir::Attribute entries, ErrorEmitter emitError);
  mlir::LogicalResult verify(ErrorEmitter emitError) const;

  bool operator==(const Schedule &other) const = default;
};

// NOLINTNEXTLINE(readability-identifier-naming): LLVM's hashing calls it.
llvm::hash_code hash_value(const Schedule &schedule);

llvm::StringRef nameOf(Edges edges);
std::optional<Edges> parseEdges(llvm::StringRef name);

} // namespace epifuse

#endif // EPIFUSE_DIALECT_SCHEDULE_H
