// The loops inside one cache block: which register tile covers which columns,
// and the slices that each tile works on.

#ifndef EPIFUSE_LIB_CODEGEN_PRODUCT_TILEBLOCK_H
#define EPIFUSE_LIB_CODEGEN_PRODUCT_TILEBLOCK_H

#include "epifuse/Codegen/Emit/Emit.h"
#include "epifuse/Dialect/Attributes.h"
#include "epifuse/Dialect/EpifuseOps.h"
#include "epifuse/Target/Target.h"

namespace epifuse {

/// Where the columns of a right-hand matrix are. A matrix that is read in
/// place is the case of panels that lie side by side.
struct Panels {
  /// The first row of the block in the first panel, as depth x width.
  mlir::Value start;
  Index width = 0;
  /// The elements from one panel to the next, divided by the width.
  Index spacing = 0;
  /// The column of the panels at which the block begins.
  Index firstColumn = 0;
  /// The weights that are needed after those of this strip, as depth x the
  /// block's columns, or null. The stride of a column is that of a whole panel.
  mlir::Value next;
  /// The block in a plain matrix, which the tiles may have to pack. Null for
  /// weights that are packed ahead or converted.
  mlir::Value source = nullptr;
};

/// The arrays that are indexed like the result, as rows x columns views or as
/// scalars.
struct ResultArrays {
  Values sums;
  Values starts;
  Values inputs;
  Values outputs;

  ResultArrays map(llvm::function_ref<mlir::Value(mlir::Value)> change) const;
};

struct CacheBlock {
  /// Rows x depth. With runs, its strides are those of their table.
  mlir::Value lhs;
  llvm::SmallVector<Panels, 2> rhs;
  /// For tiles that decode: the block's columns of each matrix's scales, and
  /// the operands of ScaleGroups.
  Values scales;
  Values scaleGroups;
  /// With quantized rows, the scales and zero points are in panels instead, and
  /// the rows have summaries.
  llvm::SmallVector<Panels, 2> scalePanels;
  mlir::Value summaries;
  ResultArrays arrays;
  Condition isFirst = true;
  Condition isLast = true;
  /// The block's place in the result: batch..., row, column.
  Indices position;
  llvm::SmallVector<int64_t> paddedInputs;
  /// Whether the columns may end within a panel.
  bool mayBeRagged = true;
  /// Whether a panel may be a part of a plain matrix.
  bool mayReadInPlace = false;
  /// The panels of so many first columns are still empty. The first row of
  /// tiles reads their source, and packs it on the way.
  Index unpackedColumns = 0;

  CacheBlock sliceRows(Emitter &b, Index start, Index count) const;
};

/// What is the same for all blocks of a product.
struct TiledProduct {
  MatmulOp op;
  const Target &target;
  Schedule schedule;
  std::string symbol;
};

/// The function of a variant, in the step whose symbols start so.
std::string variantSymbol(llvm::StringRef stepSymbol, const Variant &variant);

/// Emits the tiles of the columns [begin, end) of `block`. `width` is the
/// narrowest of the panels, and of the main tile.
void emitRegisterTiles(Emitter &b, TiledProduct &product,
                       const CacheBlock &block, Index begin, Index end,
                       Index width);

/// The same with the tiles that decode, for whole panels of the main width.
void emitDecodingTiles(Emitter &b, TiledProduct &product,
                       const CacheBlock &block, Index begin, Index end,
                       Index width);

/// How many of a block's first `columns` are sure to go to the main tile, in
/// whole panels, if the block has so many `rows`.
Index columnsOfMainTile(const TiledProduct &product, Index rows, Index columns);

} // namespace epifuse

#endif // EPIFUSE_LIB_CODEGEN_PRODUCT_TILEBLOCK_H
