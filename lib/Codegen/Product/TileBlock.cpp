#include "TileBlock.h"

#include "Blocking.h"
#include "epifuse/Codegen/Emit/Views.h"
#include "epifuse/Dialect/KernelOps.h"

#include "mlir/IR/IRMapping.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;

namespace epifuse {

std::string variantSymbol(StringRef stepSymbol, const Variant &variant) {
  return llvm::formatv(
      "{0}.{1}{2}x{3}", stepSymbol, variant.decodes ? "decode" : "tile",
      variant.rows.front(), variant.across() * variant.lmul * variant.joined);
}

ResultArrays ResultArrays::map(function_ref<Value(Value)> change) const {
  ResultArrays changed = *this;
  for (Values *list :
       {&changed.sums, &changed.starts, &changed.inputs, &changed.outputs})
    for (Value &array : *list)
      if (isView(array))
        array = change(array);
  return changed;
}

CacheBlock CacheBlock::sliceRows(Emitter &b, Index start, Index count) const {
  auto rowsOf = [&](Value array) {
    return slice(b, array, {start, 0}, {count, sizeOf(b, array, 1)});
  };
  CacheBlock part = *this;
  part.lhs = rowsOf(lhs);
  if (summaries)
    part.summaries = rowsOf(summaries);
  part.arrays = arrays.map(rowsOf);
  if (!unpackedColumns.is(0))
    part.unpackedColumns = select(equal(start, 0), unpackedColumns, 0);
  if (!position.empty())
    part.position.end()[-2] = position.end()[-2] + start;
  return part;
}

/// Runs `body` with the start and the rows of each tile. The last two share
/// their rows so that neither has too few to keep the core busy, unless
/// the rows come `inBlocks`.
static void emitRowTiles(Emitter &b, const Variant &variant, Index rows,
                         bool inBlocks, function_ref<void(Index, Index)> body) {
  int64_t most = variant.rows.front();
  int64_t least = std::max(variant.rows.back(), (most + 2) / 2);
  bool divides = rows.constant() && (rows % most).is(0);
  if (least >= most || divides || inBlocks) {
    emitTiles(b, 0, rows, most, body);
    return;
  }
  Index lastStart = select(rows > most, rows - least, rows);
  emitFor(b, 0, rows, most, [&](Index position) {
    Index start = min(position, lastStart);
    Index end = select(position + most < rows, lastStart, rows);
    body(start, clampedLength(b, start, most, end));
  });
}

/// For the function that is being outlined. Decoding keeps its constants and
/// scales on the stack, and AVX2's integers some sums. One that straddles a
/// page halves the speed.
static void alignStack(Emitter &b) {
  Attribute entry =
      b.getStrArrayAttr({"alignstack", std::to_string(kCacheLine)});
  b.getInsertionBlock()->getParentOp()->setAttr("passthrough",
                                                b.getArrayAttr(entry));
}

namespace {
/// Emits one variant's loops over some columns of a block.
class VariantEmitter {
public:
  VariantEmitter(Emitter &b, TiledProduct &product, const CacheBlock &block,
                 Index width)
      : b(b), product(product), block(block), width(width) {}

  void emit(size_t number, Index begin, Index end, int64_t wholeVectors) {
    const Variant &variant = product.schedule.variants[number];
    bool inBlocks = Multiplication::of(product.op).interleavedRows() > 1;
    emitIf(b, begin < end, [&] {
      emitOutlined(b, variantSymbol(product.symbol, variant), [&] {
        bool spills =
            variant.decodes ||
            Multiplication::of(product.op).microKernel().spareRegisters();
        if (spills && !product.target.instructions.scalable)
          alignStack(b);
        emitRowTiles(
            b, variant, sizeOf(b, block.lhs, 0), inBlocks,
            [&](Index row, Index rows) {
              CacheBlock strip = block.sliceRows(b, row, rows);
              Values ahead = number == 0 ? sharesOfNext(row) : Values();
              Index across = width * variant.panels;
              auto body = [&](Index column, Index columns) {
                emitTile(strip, ahead, number, column, columns, wholeVectors);
              };
              if (wholeVectors == variant.across())
                emitFor(b, begin, end, across,
                        [&](Index column) { body(column, across); });
              else
                emitTiles(b, begin, end, across, body);
            });
      });
    });
  }

private:
  /// Panel x depth x the columns that a tile may read, from `column` on.
  Value panelsAt(const Panels &panels, const Variant &variant, Index column,
                 Index columns) {
    Index position = panels.firstColumn + column;
    Index inPanel =
        panels.width.isSameAs(width) ? 0 : position & (panels.width - 1);
    Value start = advance(b, panels.start,
                          (position - inPanel) * panels.spacing + inPanel);
    Edges edges = product.schedule.edges;
    bool isFullTile =
        edges == Edges::Static || edges == Edges::Padded || variant.panels > 1;
    return reshapeView(b, start,
                       {variant.panels / variant.joined,
                        sizeOf(b, block.lhs, 1),
                        isFullTile ? width * variant.joined : columns},
                       {variant.panels > 1 ? width * panels.spacing : 0,
                        strideOf(b, start, 0), 1});
  }

  /// If it `packs`, turns `panel` to its source. Returns where the copy goes.
  Value packOnTheWay(Value &panel, Value source, Condition packs) {
    Indices sizes = sizesOf(b, panel);
    Value copy = reshapeView(
        b, panel, {1, select(packs, sizes[1], 0), sizes[2]}, {0, width, 1});
    panel = selectView(
        b, packs, reshapeView(b, source, sizes, {0, strideOf(b, source, 0), 1}),
        panel);
    return copy;
  }

  /// The last few tiles down a panel each prefetch a part of the next weights,
  /// one cache line in each round of their K loop. The others stay on one line.
  Values sharesOfNext(Index row) {
    const Schedule &schedule = product.schedule;
    int64_t rows = schedule.mainVariant().rows.front();
    int64_t lineElements = kCacheLine / sizeof(float);
    int64_t parts = llvm::divideCeilSigned(
        schedule.mainVariant().registersPerPanel() *
            product.target.tuning.vectorBits / 32 * schedule.unroll,
        lineElements);
    Index depth = sizeOf(b, block.lhs, 1);
    Index below = (sizeOf(b, block.lhs, 0) - row - 1) / rows;
    Index part = min(parts - 1 - below, ceilDiv(row, rows));

    Values shares;
    for (const Panels &panels : block.rhs) {
      if (!panels.next)
        continue;
      Index stride = select(part >= 0, strideOf(b, panels.next, 0), 0);
      Index first = part * depth * (stride / parts);
      Index perRound = stride / parts * schedule.unroll;
      // The rows of a plain matrix do not follow each other. Where a panel has
      // several lines in each, a tile takes one of them, in some of the rows.
      if (parts > schedule.unroll && panels.source &&
          hasStride(panels.source, 1, 1)) {
        Index own = max(part, 0);
        first = own % schedule.unroll * (depth / schedule.unroll) * stride +
                own / schedule.unroll * lineElements;
        perRound = stride;
      }
      shares.push_back(reshapeView(b, advance(b, panels.next, first),
                                   sizesOf(b, panels.next),
                                   {perRound, strideOf(b, panels.next, 1)}));
    }
    return shares;
  }

  void emitTile(const CacheBlock &strip, ValueRange next, size_t number,
                Index column, Index columns, int64_t wholeVectors) {
    const Variant &variant = product.schedule.variants[number];
    Values rhs = llvm::map_to_vector(strip.rhs, [&](const Panels &panels) {
      return panelsAt(panels, variant, column, columns);
    });
    Values copies;
    if (number == 0 && !strip.unpackedColumns.is(0))
      for (auto [panel, panels] : llvm::zip_equal(rhs, strip.rhs))
        copies.push_back(packOnTheWay(panel, advance(b, panels.source, column),
                                      column < strip.unpackedColumns));
    ResultArrays arrays = strip.arrays.map([&](Value array) {
      return slice(b, array, {0, column}, {sizeOf(b, array, 0), columns});
    });
    Values position;
    if (!strip.position.empty()) {
      Indices at = strip.position;

      at.back() = at.back() + column;
      position = valuesOf(b, at);
    }
    Values ahead = llvm::map_to_vector(next, [&](Value part) {
      return reshapeView(b, advance(b, part, column * strideOf(b, part, 1)),
                         sizeOf(b, part, 0), strideOf(b, part, 0));
    });
    Values scales = llvm::map_to_vector(strip.scales, [&](Value array) {
      return slice(b, array, {0, column}, {sizeOf(b, array, 0), columns});
    });
    for (const Panels &panels : strip.scalePanels)
      scales.push_back(panelsAt(panels, variant, column, columns));
    if (strip.summaries)
      scales.push_back(strip.summaries);
    Value isFirst = strip.isFirst.get(b);
    Value isLast = strip.isLast.get(b);
    auto tile = TileOp::create(
        b, strip.lhs, rhs, arrays.sums, arrays.starts, arrays.inputs,
        arrays.outputs, isFirst, isLast, position, ahead, copies, scales,
        strip.scaleGroups, ScheduleAttr::get(b.getContext(), product.schedule),
        number, wholeVectors, strip.paddedInputs);
    Multiplication::of(product.op).recordOn(tile);
    if (strip.mayReadInPlace && !product.target.instructions.scalable &&
        masksLastPanel(variant, product.schedule, product.target.instructions,
                       Multiplication::of(product.op)))
      tile->setAttr(kMasksLoadsAttr, b.getUnitAttr());
    if (Attribute run = product.op->getAttr(kRunAttr))
      tile->setAttr(kRunAttr, run);
    IRMapping unused;
    product.op.getEpilogue().cloneInto(&tile.getEpilogue(), unused);
  }

  Emitter &b;
  TiledProduct &product;
  const CacheBlock &block;
  Index width;
};
} // namespace

void emitDecodingTiles(Emitter &b, TiledProduct &product,
                       const CacheBlock &block, Index begin, Index end,
                       Index width) {
  ArrayRef<Variant> variants = product.schedule.variants;
  VariantEmitter emitter(b, product, block, width);
  Index rows = sizeOf(b, block.lhs, 0);
  for (; variants.back().decodes; variants = variants.drop_back()) {
    const Variant &variant = variants.back();
    Index next = end;
    if (variant.panels > 1)
      next = begin + select(rows <= variant.rows.front(),
                            roundDown(end - begin, width * variant.panels), 0);
    emitter.emit(variants.size() - 1, begin, next, variant.across());
    begin = next;
  }
}

/// How many of `columns` a tile of several panels takes, if it can span them.
/// The tail tile takes the last ones, and the others the first.
static Index columnsOfWideTile(const Variant &variant, Index rows,
                               Index columns, Index width, Index lanes) {
  if (!variant.missing)
    return select(rows <= variant.rows.front(),
                  roundDown(columns, width * variant.panels), 0);
  Index rest = columns & (width - 1);
  return select(columns > width && rest > 0 && rest <= lanes, width + rest, 0);
}

Index columnsOfMainTile(const TiledProduct &product, Index rows,
                        Index columns) {
  const Schedule &schedule = product.schedule;
  int64_t lanes = product.target.instructions.lanes;
  int64_t width = schedule.mainVariant().registersPerPanel() * lanes;
  if (product.target.instructions.scalable)
    return 0;
  Index whole = roundDown(columns, width);
  for (const Variant &variant : schedule.variants) {
    if (variant.panels == 1)
      continue;
    Index taken = columnsOfWideTile(variant, rows, columns, width, lanes);
    whole = variant.missing ? min(whole, columns - taken)
                            : select(taken > 0, 0, whole);
  }
  return whole;
}

void emitRegisterTiles(Emitter &b, TiledProduct &product,
                       const CacheBlock &block, Index begin, Index end,
                       Index width) {
  ArrayRef<Variant> variants = ArrayRef(product.schedule.variants)
                                   .take_until(std::mem_fn(&Variant::decodes));
  VariantEmitter emitter(b, product, block, width);
  auto capacityOf = [&](const Variant &variant) {
    return emitLanes(b, product.target, variant.registersPerPanel());
  };

  Condition isNative = equal(width, capacityOf(variants.front()));
  auto canSpan = [&](const Variant &variant, const Panels &panels) {
    if (variant.joined == 1)
      return equal(panels.width, width);
    Index joined = width * variant.joined;
    return equal(panels.spacing, 1) ||
           (panels.width >= joined &&
            equal((panels.firstColumn + begin) & (joined - 1), 0));
  };
  Index rows = sizeOf(b, block.lhs, 0);
  for (; variants.back().panels > 1; variants = variants.drop_back()) {
    const Variant &variant = variants.back();
    Condition suits = isNative;
    for (const Panels &panels :
         llvm::concat<const Panels>(block.rhs, block.scalePanels))
      suits = suits && canSpan(variant, panels);
    Index taken = select(suits,
                         columnsOfWideTile(variant, rows, end - begin, width,
                                           product.target.instructions.lanes),
                         0);
    if (variant.missing) {
      emitter.emit(variants.size() - 1, end - taken, end, variant.vectors);
      end = end - taken;
    } else {
      emitter.emit(variants.size() - 1, begin, begin + taken, variant.across());
      begin = begin + taken;
    }
  }

  // The whole panels, and the rest, each go to the narrowest tile that holds
  // one.
  Index split = block.mayBeRagged ? begin + roundDown(end - begin, width) : end;
  Index rest = end - split;
  for (auto [number, variant] : llvm::enumerate(variants)) {
    const Variant *narrower =
        number + 1 < variants.size() ? &variants[number + 1] : nullptr;
    Index capacity = capacityOf(variant);
    auto suits = [&, isMain = number == 0](Index columns) {
      return (Condition(isMain) || columns <= capacity) &&
             (narrower ? columns > capacityOf(*narrower) : Condition(true));
    };
    Condition takesPanels = suits(width);
    Condition takesRest = Condition(block.mayBeRagged) && suits(rest);
    int64_t wholeVectors =
        narrower ? narrower->registersPerPanel() / variant.lmul : 0;
    if (takesRest.is(false) && equal(width, capacity).is(true))
      wholeVectors = variant.vectors;
    emitter.emit(number, select(takesPanels, begin, split),
                 select(takesRest, end, split), wholeVectors);
  }
}

} // namespace epifuse
