#include "BlockWeights.h"

#include "epifuse/Codegen/Emit/Views.h"
#include "epifuse/Dialect/KernelOps.h"
#include "epifuse/Dialect/QuantizedOps.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace epifuse {

Index groupDepthOf(Emitter &b, MatmulOp op, Value scales, Index depth) {
  if (int64_t stated = statedGroupDepth(op))
    return stated;
  return max(depth / max(sizeOf(b, scales, 0), 1), 1);
}

Index BlockWeights::toNextBlock(Span columns, Span depth, Index depthStride,
                                Index columnStride) {
  Index toNextColumns =
      select(columns.start + columns.size < share.endColumn,
             columns.size * columnStride - depth.start * depthStride, 0);
  return select(depth.start + depth.size < shape.depth,
                depth.size * depthStride, toNextColumns);
}

Panels BlockWeights::prefetching(Panels panels, Span columns, Value nextBlock) {
  if (!schedule.prefetch)
    return panels;
  Value nextStrip =
      columnsFrom(panels, panels.firstColumn + blocks.strip, columns.size);
  panels.next =
      selectView(b, blocks.strip < columns.size, nextStrip, nextBlock);
  return panels;
}

Value BlockWeights::columnsFrom(const Panels &panels, Index first,
                                Index count) {
  return reshapeView(b, advance(b, panels.start, first * panels.spacing),
                     {sizeOf(b, panels.start, 0), count},
                     {strideOf(b, panels.start, 0), panels.spacing});
}

Panels BlockWeights::storedPanels(Value matrix, Index width, Span columns,
                                  Span depth) {
  int64_t each = multiplication.storedDepth();
  return {advance(b, matrix, depth.start / each * width),
          width,
          ceilDiv(shape.depth, each),
          columns.start,
          {}};
}

Value BlockWeights::nextStoredBlock(const Panels &panels, Span columns,
                                    Span depth) {
  return advance(b, columnsFrom(panels, columns.start, columns.size),
                 toNextBlock(columns, depth,
                             panels.width / multiplication.storedDepth(),
                             panels.spacing));
}

Panels BlockWeights::packedAhead(Value matrix, Index width, Span columns,
                                 Span depth) {
  Panels panels = storedPanels(matrix, width, columns, depth);
  return prefetching(panels, columns, nextStoredBlock(panels, columns, depth));
}

Panels BlockWeights::plain(Value source, Index offset, Condition packs,
                           Index leftToTiles, Span columns, Span depth) {
  emitIf(b, packs && leftToTiles < columns.size, [&] {
    emitOutlined(b, product.symbol + ".pack", [&] {
      memory.pack(slice(b, source, {0, leftToTiles},
                        {depth.size, columns.size - leftToTiles}),
                  offset + leftToTiles * depth.size * sizeof(float));
    });
  });
  Indices sizes{depth.size, shape.width};
  Indices strides = stridesOf(b, source);
  Panels panels{memory.view(offset, getElementTypeOrSelf(source), sizes,
                            {shape.width, 1}),
                shape.width,
                depth.size,
                0,
                {},
                source};
  if (!packs.is(true)) {
    panels.start = selectView(b, packs, panels.start,
                              reshapeView(b, source, sizes, {strides[0], 1}));
    panels.spacing = select(packs, depth.size, 1);
  }
  // Columns that follow each other in memory are fetched like a panel.
  return prefetching(
      panels, columns,
      reshapeView(b,
                  advance(b, source,
                          toNextBlock(columns, depth, strides[0], strides[1])),
                  sizesOf(b, source),
                  {strides[1].is(1) ? strides[0] : shape.width, strides[1]}));
}

Value BlockWeights::scalesOf(size_t number, Span columns) {
  Value scales = matrices.scales[number];
  return slice(b, scales, {0, columns.start},
               {sizeOf(b, scales, 0), columns.size});
}

Values BlockWeights::scaleGroupsOf(size_t number, Span depth) {
  return valuesOf(
      b, {depth.start,
          groupDepthOf(b, product.op, matrices.scales[number], shape.depth)});
}

Panels BlockWeights::converted(size_t number, Index offset, Span columns,
                               Span depth) {
  Index updates = memory.updatesIn(depth.size);
  Value panels = memory.panels(offset, multiplication.workingType(), updates,
                               columns.size);
  emitOutlined(b, product.symbol + ".convert", [&] {
    Value source = matrices.rhs[number];
    Values storage;
    if (std::optional<Index> width = matrices.packedWidths[number]) {
      Panels stored = storedPanels(source, *width, columns, depth);
      source =
          reshapeView(b, stored.start, {depth.size, columns.size}, {*width, 1});
      storage = valuesOf(b, {*width, stored.spacing, stored.firstColumn});
    } else {
      source = slice(b, source, {depth.start, columns.start},
                     {depth.size, columns.size});
    }
    bool hasScales = !matrices.scales.empty();
    Values scales;
    for (size_t i = number; i < matrices.scales.size();
         i += matrices.rhs.size())
      scales.push_back(scalesOf(i, columns));
    Values groups = hasScales ? scaleGroupsOf(number, depth) : Values();
    const Variant &tile = schedule.mainVariant();
    multiplication.recordOn(ConvertPanelsOp::create(
        b, source, storage, scales, groups, panels, tile.vectors, tile.lmul));
    if (shape.hasColumnSums && storage.empty()) {
      Value sums =
          memory.columnSums(static_cast<int64_t>(number), 1, columns.size);
      multiplication.recordOn(ColumnSumsOp::create(
          b, panels, sums, equal(depth.start, 0).get(b), tile.lmul));
    }
  });
  Panels working{
      reshapeView(b, panels, {updates, shape.width}, {shape.width, 1}),
      shape.width,
      updates,
      0,
      {}};
  Value next = columnsFrom(working, 0, columns.size);
  if (std::optional<Index> width = matrices.packedWidths[number]) {
    // The same bytes, counted in working elements.
    Panels stored = storedPanels(matrices.rhs[number], *width, columns, depth);
    int64_t parts = multiplication.storedDepth() / multiplication.updateDepth();
    int64_t ratio = bytesOf(multiplication.workingType()) /
                    bytesOf(multiplication.storedType());
    next = makeView(
        b, nextStoredBlock(stored, columns, depth),
        multiplication.workingType(), {updates, columns.size},
        {*width / std::min<int64_t>(ratio * parts, 4), stored.spacing / ratio});
  }
  return prefetching(working, columns, next);
}

} // namespace epifuse
