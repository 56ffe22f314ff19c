#include "TileProduct.h"

#include "BlockWeights.h"
#include "QuadTranspose.h"
#include "epifuse/Codegen/Emit/Views.h"
#include "epifuse/Dialect/KernelOps.h"

using namespace mlir;

namespace epifuse {

namespace {
/// With `decodesInTiles`, the share has whole panels, whose stored form the
/// tiles read where it lies.
class BlockEmitter : private BlockContext {
public:
  BlockEmitter(const BlockContext &context, bool decodesInTiles)
      : BlockContext(context), decodesInTiles(decodesInTiles),
        decodesBlocks(multiplication.decodes() && !decodesInTiles) {
    bool canReadInPlace = schedule.edges == Edges::Auto &&
                          shape.plainMatrices > 0 &&
                          multiplication.readsInPlace() && !decodesBlocks;
    for (auto [matrix, width] : llvm::zip(matrices.rhs, matrices.packedWidths))
      if (!width)
        canReadInPlace &= hasStride(matrix, 1, 1);
      else if (!multiplication.decodes())
        tileWidth = min(tileWidth, *width);
    Condition collide = false;
    if (canReadInPlace && multiplication.isAllF32())
      collide = rowsCollide(b, matrices.rhs[0]);
    blocks = chooseBlocks(b, schedule, shape, canReadInPlace, collide);
  }

  void emit() {
    if (decodesInTiles) {
      emitColumns(share.firstColumn, share.endColumn, false);
      return;
    }
    // A tile without masks loads whole vectors, which it must not do past the
    // end of a caller's row. So the last panel is packed even if no other is.
    Index lanes = product.target.instructions.lanes;
    Condition packsLast =
        Condition(!product.target.instructions.scalable) && blocks.isDirect &&
        !equal(shape.columns & (lanes - 1), 0) && !hasMaskedTile();
    if (packsLast.is(false)) {
      emitColumns(share.firstColumn, share.endColumn, !blocks.isDirect);
      return;
    }
    Index split = select(packsLast, roundDown(share.endColumn, shape.width),
                         share.endColumn);
    emitFor(b, 0, select(split < share.endColumn, 2, 1), 1, [&](Index part) {
      Condition isLast = part > 0;
      emitColumns(select(isLast, split, share.firstColumn),
                  select(isLast, share.endColumn, split),
                  isLast || !blocks.isDirect);
    });
  }

private:
  /// Whether all columns fit one tile that loads under a mask.
  Condition hasMaskedTile() {
    const InstructionSet &machine = product.target.instructions;
    int64_t most = 0;
    for (const Variant &variant : schedule.variants)
      if (masksLastPanel(variant, schedule, machine, multiplication))
        most = std::max(most, variant.registersPerPanel() * machine.lanes);
    return shape.columns <= most;
  }

  void emitColumns(Index begin, Index end, Condition packs) {
    BlockScratch memory(*this);
    emitTiles(
        b, share.firstRow, share.endRow, blocks.rows,
        [&](Index row, Index rows) {
          memory.sumRows({row, rows});
          emitTiles(
              b, begin, end, blocks.columns, [&](Index column, Index columns) {
                CacheBlock block =
                    memory.sliceResult({row, rows}, {column, columns});
                auto emitDepth = [&](Span depth) {
                  emitBlock(block, {row, rows}, {column, columns}, depth,
                            packs);
                };
                if (!blocks.maySplitDepth) {
                  emitDepth({0, shape.depth});
                  return;
                }
                emitFor(b, 0, max(shape.depth, 1), blocks.depth, [&](Index k) {
                  emitDepth(
                      {k, clampedLength(b, k, blocks.depth, shape.depth)});
                });
              });
        });
  }

  void emitBlock(CacheBlock block, Span rows, Span columns, Span depth,
                 Condition packs) {
    BlockScratch memory(*this);
    BlockWeights weights(*this);
    block.lhs = slice(b, matrices.lhs, {rows.start, depth.start},
                      {rows.size, depth.size});
    if (decodesInTiles && !matrices.scales.empty()) {
      for (size_t number : llvm::seq(matrices.scales.size()))
        block.scales.push_back(weights.scalesOf(number, columns));
      block.scaleGroups = weights.scaleGroupsOf(0, depth);
    }
    if (Condition tilesPack = packs && blocks.tilesPack; !tilesPack.is(false))
      block.unpackedColumns = select(
          tilesPack,
          columnsOfMainTile(product, min(rows.size, blocks.band), columns.size),
          0);
    Index offset = 0;
    for (auto [number, matrix] : llvm::enumerate(matrices.rhs)) {
      std::optional<Index> width = matrices.packedWidths[number];
      if (width && !decodesBlocks) {
        // The tiles that decode only run at the main width, which may be a
        // constant.
        Value start =
            decodesInTiles
                ? reshapeView(b, matrix, {sizeOf(b, matrix, 0), shape.width},
                              {shape.width, 1})
                : matrix;
        block.rhs.push_back(weights.packedAhead(
            start, decodesInTiles ? shape.width : *width, columns, depth));
        continue;
      }
      if (decodesBlocks || !multiplication.readsInPlace()) {
        block.rhs.push_back(weights.converted(number, offset, columns, depth));
        offset = offset + scratch.panelBytes;
        continue;
      }
      Value source = slice(b, matrix, {depth.start, columns.start},
                           {depth.size, columns.size});
      block.rhs.push_back(weights.plain(source, offset, packs,
                                        block.unpackedColumns, columns, depth));
      offset = offset + scratch.panelBytes;
    }

    block.mayReadInPlace = !packs.is(true);
    block.isFirst = equal(depth.start, 0);
    block.isLast = depth.start + depth.size >= shape.depth;
    if (blocks.band.isSameAs(blocks.rows) && !shape.copiesLeft) {
      emitStrips(block, columns.size);
      return;
    }
    emitTiles(b, 0, rows.size, blocks.band, [&](Index start, Index size) {
      CacheBlock band = block.sliceRows(b, start, size);
      if (shape.copiesLeft)
        band.lhs = memory.convertLeft({rows.start + start, size}, depth);
      emitStrips(band, columns.size);
    });
  }

  void emitStrips(const CacheBlock &band, Index columns) {
    auto *emitStrip = decodesInTiles ? emitDecodingTiles : emitRegisterTiles;
    if (blocks.strip.isSameAs(blocks.columns)) {
      emitStrip(b, product, band, 0, columns, tileWidth);
      return;
    }
    // A last panel that is not whole goes with the strip before it.
    Index whole = max(roundDown(columns, shape.width), 1);
    emitFor(b, 0, whole, blocks.strip, [&](Index start) {
      Index next = start + blocks.strip;
      emitStrip(b, product, band, start, select(next < whole, next, columns),
                tileWidth);
    });
  }

  bool decodesInTiles;
  bool decodesBlocks;
};
} // namespace

/// Whether the rows are few, and the weights lie as the decoding tiles read
/// them.
static Condition canDecodeInTiles(const ShareContext &context) {
  const auto &[b, product, matrices, shape, share, schedule] = context;
  const Multiplication &multiplication = shape.multiplication;
  if (!multiplication.decodes() ||
      llvm::none_of(schedule.variants, [](const Variant &tile) {
        return tile.decodes && tile.panels == 1;
      }))
    return false;
  Condition can =
      shape.rows <= schedule.streamRows &&
      equal(shape.width, emitLanes(b, product.target,
                                   schedule.mainVariant().registersPerPanel()));
  for (auto [matrix, width] : llvm::zip(matrices.rhs, matrices.packedWidths))
    can = can && (width ? equal(*width, shape.width)
                        : Condition(multiplication.readsInPlace() &&
                                    hasStride(matrix, 1, 1)));

  Index groupDepth =
      matrices.scales.empty()
          ? shape.depth
          : groupDepthOf(b, product.op, matrices.scales[0], shape.depth);
  for (Value scales : ArrayRef(matrices.scales).take_front(matrices.rhs.size()))
    can = can && equal(sizeOf(b, scales, 0), sizeOf(b, matrices.scales[0], 0));
  int64_t parts = multiplication.storedDepth() / multiplication.updateDepth();
  return can && equal(groupDepth % parts, 0) && equal(shape.depth % parts, 0);
}

void emitCacheBlocks(const ShareContext &context, const Scratch &scratch) {
  Condition decodesInTiles = canDecodeInTiles(context);
  if (decodesInTiles.is(false)) {
    BlockEmitter({context, scratch}, false).emit();
    return;
  }

  const Share &share = context.share;
  Index split =
      select(decodesInTiles, roundDown(share.endColumn, context.shape.width),
             share.firstColumn);
  emitIf(context.b, share.firstColumn < split, [&] {
    ShareContext whole = context.between(share.firstColumn, split);
    whole.shape.plainMatrices =
        llvm::count(context.matrices.packedWidths, std::nullopt);
    BlockEmitter({whole, scratch}, true).emit();
  });
  emitIf(context.b, split < share.endColumn, [&] {
    BlockEmitter({context.between(split, share.endColumn), scratch}, false)
        .emit();
  });
}

} // namespace epifuse
