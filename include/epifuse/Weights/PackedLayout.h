// A product reads its weights in panels: strips of a few columns, each stored
// row after row, so that the K loop walks straight through memory. This says
// which axes of an array are the rows and the columns, and what an element of a
// panel holds. docs/c-interface.md specifies the bytes.

#ifndef EPIFUSE_WEIGHTS_PACKEDLAYOUT_H
#define EPIFUSE_WEIGHTS_PACKEDLAYOUT_H

#include "epifuse/Dialect/Attributes.h"
#include "epifuse/Support/Array.h"

namespace epifuse {

/// An i4 is stored with this added, so that it is never negative.
constexpr int kNibbleBias = 8;
/// A tile without masks may load this far past the last narrow panel.
constexpr int64_t kTrailerBytes = 256;

/// An array seen as a batch of matrices: its dimensions in the order in which
/// they are stored. `depth` or `column` is absent where its extent is 1.
struct PackedLayout {
  /// In panels of columns, or else in plain rows.
  bool inPanels = false;
  llvm::SmallVector<unsigned> batch;
  /// Those of a filter that are joined in front of `depth`.
  llvm::SmallVector<unsigned, 2> taps;
  std::optional<unsigned> depth;
  std::optional<unsigned> column;

  /// What the array holds, and what the buffer does.
  ElementType given = ElementType::F32;
  mlir::Type element;
  /// The values of k in an element.
  int64_t elementDepth = 1;
  /// Whether the first four of eight nibbles are the low ones of the bytes.
  bool splitsNibbles = false;
  /// Integer panels are followed by an i32 for each of their columns.
  bool hasColumnSums = false;

  static PackedLayout forRows(unsigned rank, mlir::Type element,
                              ElementType given);
  /// Sets only the dimensions.
  static PackedLayout forPanels(unsigned rank, std::optional<unsigned> depth,
                                std::optional<unsigned> column);
  /// The layout of a constant of `type`, and back.
  static PackedLayout of(mlir::ShapedType type, PanelsAttr panels);
  PanelsAttr toAttribute(int64_t width) const;

  bool operator==(const PackedLayout &other) const = default;
};

} // namespace epifuse

#endif // EPIFUSE_WEIGHTS_PACKEDLAYOUT_H
