#include "GroupBlocks.h"

#include "BlockScratch.h"
#include "BlockWeights.h"
#include "Packing.h"
#include "epifuse/Codegen/Emit/Views.h"
#include "epifuse/Dialect/QuantizedOps.h"

using namespace mlir;

namespace epifuse {

/// Between two arrays in scratch memory, so that each starts on a cache line.
static constexpr int64_t kGap = kCacheLine;

/// The operands that tiles read in panels: the weights, scales, zero points and
/// planes.
static SmallVector<OpOperand *> panelOperandsOf(MatmulOp op) {
  SmallVector<OpOperand *> operands(
      llvm::make_pointer_range(op.getRhsMutable()));
  llvm::append_range(operands, llvm::make_pointer_range(op.getScalesMutable()));
  operands.pop_back();
  return operands;
}

/// The rows of the array at `number` among those after the weights.
static Index rowsOfScales(MatmulOp op, size_t number, Index depth,
                          Index groups) {
  BlockFormat format = BlockFormat::of(op);
  if (number == 0 || format.planes().empty())
    return groups;
  return ceilDiv(
      depth, format.spanOf(format.planes()[number - 1], statedGroupDepth(op)));
}

/// What one column of a block takes of the scratch memory.
static Index bytesOfColumn(MatmulOp op, Index depth, Index groups) {
  Multiplication multiplication = Multiplication::of(op);
  Index bytes = 0;
  for (auto [number, operand] : llvm::enumerate(panelOperandsOf(op))) {
    if (takesPanels(*operand) && isPackedAhead(operand->get()))
      continue;
    bytes = bytes + (op.isScale(*operand)
                         ? rowsOfScales(op, number - op.getRhs().size(), depth,
                                        groups) *
                               bytesOf(getElementTypeOrSelf(operand->get()))
                         : ceilDiv(depth, multiplication.storedDepth()) *
                               bytesOf(multiplication.storedType()));
  }
  return bytes;
}

Index groupScratchBytes(MatmulOp op, const Schedule &schedule, Index depth,
                        Index columns, Index width, unsigned pointerBits) {
  int64_t mostForEachK = bytesOfColumn(op, 1, 1).constant().value_or(0);
  if (!mostForEachK)
    return 0;
  int64_t longest = (int64_t{1} << (pointerBits - 2)) / mostForEachK /
                    (schedule.maxWidth * schedule.tilesPerPanel());
  Index safe = min(depth, longest);
  Index each = bytesOfColumn(
      op, safe, ceilDiv(safe, std::max<int64_t>(statedGroupDepth(op), 1)));
  width = width * schedule.tilesPerPanel();
  Index all = min(each, schedule.blockElements) *
              roundUp(min(columns, schedule.blockColumns), width);
  Index bytes = max(min(all, schedule.blockElements), each * width) +
                kGap * std::ssize(panelOperandsOf(op)) + kTrailerBytes;
  return select(depth > longest, -1, roundUp(bytes, kCacheLine));
}

std::optional<int64_t> boundGroupScratch(MatmulOp op, const Schedule &schedule,
                                         ArrayRef<int64_t> extents) {
  auto orHuge = [](int64_t extent) {
    return ShapedType::isDynamic(extent) ? INT64_MAX : extent;
  };
  int64_t bytes = groupScratchBytes(op, schedule, orHuge(extents.back()),
                                    orHuge(extents[op.getColumnLoop()]),
                                    schedule.maxWidth, 64)
                      .constant()
                      .value_or(-1);
  return bytes < 0 ? std::nullopt : std::optional(bytes);
}

namespace {
class GroupBlockEmitter : private ShareContext {
public:
  explicit GroupBlockEmitter(const ShareContext &context)
      : ShareContext(context),
        panelWidth(shape.width * schedule.tilesPerPanel()),
        groupDepth(
            groupDepthOf(b, product.op, matrices.scales[0], shape.depth)),
        groups(ceilDiv(shape.depth, groupDepth)), tileWidth(shape.width) {
    for (std::optional<Index> width : llvm::concat<const std::optional<Index>>(
             matrices.packedWidths, matrices.scaleWidths))
      if (width)
        tileWidth = min(tileWidth, *width);
  }

  void emit() {
    Index columns = roundUp(schedule.blockColumns, panelWidth);
    Index each = bytesOfColumn(product.op, shape.depth, groups);
    if (!each.is(0))
      columns = min(columns, inPanels(schedule.blockElements, each));
    emitTiles(b, share.firstColumn, share.endColumn, columns,
              [&](Index start, Index size) { emitBlock({start, size}); });
  }

private:
  /// The columns of the panels that fit `bytes`, or else of one.
  Index inPanels(int64_t bytes, Index bytesOfEach) const {
    return max(roundDown(Index(bytes) / max(bytesOfEach, 1), panelWidth),
               panelWidth);
  }

  /// `array` has `rows` rows in its panels, or will have once it is packed.
  Panels panelsOf(Value array, std::optional<Index> width, Span columns,
                  Index rows, bool isWeights) {
    if (width)
      return {array, *width, sizeOf(b, array, 0), columns.start, {}};
    Type element = isWeights ? shape.multiplication.storedType()
                             : getElementTypeOrSelf(array);
    Indices sizes{ceilDiv(columns.size, panelWidth), rows, panelWidth};
    Value panels = makeView(b, advanceBytes(b, share.scratch, used), element,
                            sizes, denseStrides(sizes));
    used = used + roundUp(epifuse::product(sizes) * bytesOf(element), kGap);
    emitOutlined(b, product.symbol + ".pack" + Twine(packed++), [&] {
      Value source = reshapeView(
          b, advance(b, array, columns.start * strideOf(b, array, 1)),
          {isWeights ? shape.depth : rows, columns.size}, stridesOf(b, array));
      emitPanelPacking(b, product.op, source, panels, isWeights);
    });
    return {reshapeView(b, panels, {rows, panelWidth}, {panelWidth, 1}),
            panelWidth,
            rows,
            0,
            {}};
  }

  void emitBlock(Span columns) {
    const Multiplication &multiplication = shape.multiplication;
    Index elements = ceilDiv(shape.depth, multiplication.storedDepth());
    CacheBlock block;
    block.lhs = matrices.lhs;
    block.summaries = matrices.summaries;
    block.scaleGroups = valuesOf(b, {0, groupDepth});
    for (auto [matrix, width] : llvm::zip(matrices.rhs, matrices.packedWidths))
      block.rhs.push_back(panelsOf(matrix, width, columns, elements, true));
    for (auto [number, array, width] :
         llvm::enumerate(matrices.scales, matrices.scaleWidths))
      block.scalePanels.push_back(panelsOf(
          array, width, columns,
          rowsOfScales(product.op, number, shape.depth, groups), false));
    block.arrays = matrices.arrays.map([&](Value array) {
      return slice(b, array, {0, columns.start},
                   {sizeOf(b, array, 0), columns.size});
    });
    block.mayBeRagged =
        !tileWidth.constant() || !(shape.columns & (tileWidth - 1)).is(0);
    if (!product.op.getBody()->getOps<IndexOp>().empty()) {
      block.position = matrices.batch;
      block.position.append({0, columns.start});
    }

    int64_t tileRows = schedule.mainVariant().rows.front();
    Index rows = share.endRow - share.firstRow;
    Index most = Index(schedule.bandElements) / max(shape.depth, 1) / tileRows;
    most = min(max(most, 1) * tileRows, schedule.blockRows);
    // Weights that one tile of rows reads need not stay anywhere.
    Index strip =
        select(rows <= tileRows, columns.size,
               inPanels(schedule.stripElements,
                        elements * bytesOf(multiplication.storedType()) *
                            shape.matrices));
    emitTiles(
        b, share.firstRow, share.endRow, most, [&](Index start, Index size) {
          CacheBlock band = block.sliceRows(b, start, size);
          emitTiles(b, 0, columns.size, strip, [&](Index first, Index count) {
            emitRegisterTiles(b, product, band, first, first + count,
                              tileWidth);
          });
        });
  }

  /// Of the panels in scratch memory.
  Index panelWidth;
  Index groupDepth;
  Index groups;
  /// Arrays packed at another vector length may narrow the tiles.
  Index tileWidth;
  /// The arrays in scratch memory so far, and their bytes.
  unsigned packed = 0;
  Index used = 0;
};
} // namespace

void emitGroupBlocks(const ShareContext &context) {
  GroupBlockEmitter(context).emit();
}

} // namespace epifuse
