// The cache blocks of a product, derived at run time from its sizes and the
// limits of its schedule, and the scratch memory that is enough for them. The
// two are kept side by side because they must agree.

#ifndef EPIFUSE_LIB_CODEGEN_PRODUCT_BLOCKING_H
#define EPIFUSE_LIB_CODEGEN_PRODUCT_BLOCKING_H

#include "Multiplication.h"
#include "epifuse/Codegen/Emit/PackedFormat.h"
#include "epifuse/Codegen/Emit/Vectors.h"
#include "epifuse/Dialect/Attributes.h"
#include "epifuse/Dialect/EpifuseOps.h"

namespace epifuse {

/// On a convolution and its tiles: the values of k in a run. The K loop then
/// takes each run from an address in a table, and so mostly from the image.
constexpr llvm::StringLiteral kRunAttr = "epifuse.run";
/// That number, or 0.
int64_t runLengthOf(mlir::Operation *op);

/// What the blocks and the scratch memory depend on.
struct ProductShape {
  Index rows = 0;
  Index columns = 0;
  Index depth = 0;
  /// The width of a panel that this kernel packs.
  Index width = 0;
  /// The right-hand matrices, and how many of them are not packed ahead in the
  /// form that the tiles read.
  int64_t matrices = 0;
  int64_t plainMatrices = 0;
  /// The row vectors that `--edges padded` copies.
  int64_t paddedInputs = 0;
  Multiplication multiplication;
  /// Whether bands of the left matrix pass through scratch memory, which one of
  /// f32 does only if it is stored transposed.
  bool copiesLeft = false;
  /// What zero points need.
  bool hasRowSums = false;
  bool hasColumnSums = false;
  int64_t runLength = 0;
};

/// Whether the rows of the left matrix lie side by side in memory.
bool isLeftTransposed(MatmulOp op);

/// The positions among `op`'s inputs of the vectors that run along a row.
llvm::SmallVector<int64_t> rowVectorsOf(MatmulOp op);

/// `extents` has one entry for each loop of `op`. The rows of all batches count
/// together.
ProductShape shapeOfProduct(MatmulOp op, const Schedule &schedule,
                            llvm::ArrayRef<Index> extents, Index width);

/// On a tile: it reads no more of a panel than its columns, although its
/// vectors have a fixed length. It can then read a ragged last panel in place.
constexpr llvm::StringLiteral kMasksLoadsAttr = "epifuse.masks_loads";
/// Whether `variant` does that, where the weights may be read in place.
bool masksLastPanel(const Variant &variant, const Schedule &schedule,
                    const InstructionSet &machine,
                    const Multiplication &multiplication);

/// The columns of the main tile on the running machine.
Index emitPanelWidth(Emitter &b, const Target &target,
                     const Schedule &schedule);

/// One thread's scratch memory: the panels of each plain matrix, then the
/// partial sums of each matrix, then each padded row vector, then what only
/// narrow types need.
struct Scratch {
  Index panelBytes = 0;
  Index sumBytes = 0;
  Index paddedBytes = 0;
  /// Where the converted rows of the left matrix are, the addresses of their
  /// runs, their sums, and the column sums of each matrix.
  Index leftOffset = 0;
  Index tableOffset = 0;
  Index rowSumOffset = 0;
  Index columnSumOffset = 0;
  Index columnSumBytes = 0;
  Index totalBytes = 0;
};

/// Enough for any part of the product, whatever its strides.
Scratch scratchFor(const Schedule &schedule, const ProductShape &shape);

struct Blocks {
  Index rows = 0;
  Index columns = 0;
  Index depth = 0;
  /// The rows of a band, and the columns of a strip.
  Index band = 0;
  Index strip = 0;
  /// Elements from one row of partial sums to the next.
  Index sumStride = 0;
  /// Whether a block may hold less than all of K.
  bool maySplitDepth = false;
  /// Whether the plain matrices are read where they lie.
  Condition isDirect = false;
  /// Whether, if they are not, the tiles pack them while they first read them.
  Condition tilesPack = false;
};

/// `canReadInPlace` says that the plain matrices have contiguous rows, and
/// `rowsCollide` that those rows all fall into one set of the L1 cache.
Blocks chooseBlocks(Emitter &b, const Schedule &schedule,
                    const ProductShape &shape, bool canReadInPlace,
                    Condition rowsCollide);

} // namespace epifuse

#endif // EPIFUSE_LIB_CODEGEN_PRODUCT_BLOCKING_H
