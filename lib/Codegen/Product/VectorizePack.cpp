#include "Parts.h"
#include "QuadTranspose.h"
#include "epifuse/Codegen/Emit/Vectors.h"
#include "epifuse/Codegen/Emit/Views.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace epifuse {

namespace {
class Packer {
public:
  Packer(Emitter &b, const Target &target, PackOp op)
      : b(b), vectors(b, target, static_cast<int64_t>(op.getGroup())),
        across(static_cast<int64_t>(op.getVectors())), source(op.getSource()),
        panels(op.getPanels()), depth(sizeOf(b, source, 0)),
        columns(sizeOf(b, source, 1)), width(sizeOf(b, panels, 2)),
        prefetches(target.tuning.prefetches) {}

  void emit() {
    if (hasStride(source, 1, 1) || !hasStride(source, 0, 1))
      copyRows();
    else
      emitIf(
          b, canCopyTransposed(vectors, depth),
          [&] {
            copyTransposed(b, vectors, transposeView(b, source),
                           [&](Index column) { return destination(column); });
          },
          [&] { copyPanels(0); });
  }

private:
  /// Depth x width, from `column` on.
  Value destination(Index column) {
    Index inPanel = column & (width - 1);
    return panelFrom(advance(b, panels, (column - inPanel) * depth + inPanel));
  }
  Value panelFrom(Value start) {
    return reshapeView(b, start, {depth, width}, {width, 1});
  }

  /// A few rows at a time, so that both sides are walked in long runs.
  void copyRows() {
    Index whole = roundDown(columns, width);
    Values masks = masksFor(width);
    auto copyWholePanels = [&](Index k, int64_t rows) {
      Value from = advance(b, source, k * strideOf(b, source, 0));
      Value to = panelFrom(advance(b, panels, k * width));
      emitFor(b, 0, whole, width, {from, to}, [&](Index, ValueRange at) {
        if (rows > 1)
          prefetchRows(advance(b, at[0], strideOf(b, source, 0) * rows), rows);
        for (int64_t row = 0; row < rows; ++row)
          for (int64_t i = 0; i < across; ++i) {
            Indices position{row, vectors.lanes() * i};
            vectors.store(vectors.load(at[0], position, masks[i]), at[1],
                          position, masks[i]);
          }
        return Values{advance(b, at[0], width * strideOf(b, source, 1)),
                      advance(b, at[1], width * depth)};
      });
    };
    emitIf(b, whole > 0, [&] {
      Index inQuads = roundDown(depth, kQuad);
      emitFor(b, 0, inQuads, kQuad,
              [&](Index k) { copyWholePanels(k, kQuad); });
      emitFor(b, inQuads, depth, 1, [&](Index k) { copyWholePanels(k, 1); });
    });
    copyPanels(whole);
  }

  /// The rows of a block end before a hardware prefetcher is under way.
  void prefetchRows(Value first, int64_t rows) {
    if (!prefetches || !hasStride(source, 1, 1))
      return;
    Value start = reshapeView(b, first, Index(1), Index(1));
    int64_t line = kCacheLine / bytesOf(getElementTypeOrSelf(source));
    for (int64_t row = 0; row < rows; ++row)
      for (int64_t column = 0; (column < width).is(true); column += line)
        vectors.prefetch(start, strideOf(b, source, 0) * row + column);
  }

  Values masksFor(Index count) {
    Values masks;
    for (int64_t i = 0; i < across; ++i)
      masks.push_back(vectors.maskInRow(count, i, across));
    return masks;
  }

  /// One panel after another, from `begin` on.
  void copyPanels(Index begin) {
    emitTiles(b, begin, columns, width, [&](Index column, Index count) {
      Values masks = masksFor(count);
      Value from = advance(b, source, column * strideOf(b, source, 1));
      emitFor(b, 0, depth, 1, {from, destination(column)},
              [&](Index, ValueRange at) {
                for (int64_t i = 0; i < across; ++i) {
                  Indices position{0, vectors.lanes() * i};
                  // A tile without masks also computes on the padding, and
                  // stale subnormals there could slow it down.
                  if (vectors.machine().scalable)
                    vectors.store(vectors.load(at[0], position, masks[i]),
                                  at[1], position, masks[i]);
                  else
                    vectors.store(vectors.loadOrZero(at[0], position, masks[i]),
                                  at[1], position, {});
                }
                return Values{advance(b, at[0], strideOf(b, source, 0)),
                              advance(b, at[1], width)};
              });
    });
  }

  Emitter &b;
  Vectors vectors;
  int64_t across;
  Value source;
  Value panels;
  Index depth;
  Index columns;
  Index width;
  bool prefetches;
};
} // namespace

void vectorize(Emitter &b, const Target &target, PackOp op) {
  Packer(b, target, op).emit();
}

} // namespace epifuse
