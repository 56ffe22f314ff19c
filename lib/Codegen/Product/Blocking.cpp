#include "Blocking.h"

#include "TileDots.h"
#include "ZeroPoints.h"
#include "epifuse/Codegen/Emit/Views.h"

using namespace mlir;

namespace epifuse {

bool isLeftTransposed(MatmulOp op) {
  ArrayRef<AffineExpr> indices =
      op.getIndexingMap(op.getLhsMutable()).getResults();
  return !indices.empty() &&
         indices.back() == getAffineDimExpr(op.getRowLoop(), op.getContext());
}

SmallVector<int64_t> rowVectorsOf(MatmulOp op) {
  SmallVector<int64_t> positions;
  for (auto [position, input] : llvm::enumerate(op.getInputsMutable())) {
    AffineMap map = op.getIndexingMap(input);
    if (map.isFunctionOfDim(op.getColumnLoop()) &&
        !map.isFunctionOfDim(op.getRowLoop()))
      positions.push_back(static_cast<int64_t>(position));
  }
  return positions;
}

int64_t runLengthOf(Operation *op) {
  auto length = op->getAttrOfType<IntegerAttr>(kRunAttr);
  return length ? length.getInt() : 0;
}

ProductShape shapeOfProduct(MatmulOp op, const Schedule &schedule,
                            ArrayRef<Index> extents, Index width) {
  bool pads = schedule.edges == Edges::Padded;
  Multiplication multiplication = Multiplication::of(op);
  return {.rows = product(extents.drop_back(2)),
          .columns = extents[op.getColumnLoop()],
          .depth = extents[op.getDepthLoop()],
          .width = width,
          .matrices = std::ssize(op.getRhs()),
          .plainMatrices =
              multiplication.decodes()
                  ? std::ssize(op.getRhs())
                  : llvm::count_if(op.getRhs(), std::not_fn(isPackedAhead)),
          .paddedInputs = pads ? std::ssize(rowVectorsOf(op)) : 0,
          .multiplication = multiplication,
          .copiesLeft = multiplication.copiesLeft() ||
                        (multiplication.lhs.isF32() && schedule.leftRows &&
                         schedule.blockDepth),
          .hasRowSums = needsRowSums(op),
          .hasColumnSums = needsColumnSums(op),
          .runLength = runLengthOf(op)};
}

bool masksLastPanel(const Variant &variant, const Schedule &schedule,
                    const InstructionSet &machine,
                    const Multiplication &multiplication) {
  // In the main tile, every panel would pay for the mask.
  return multiplication.isAllF32() && machine.masking != Masking::None &&
         variant.panels == 1 &&
         variant.vectors < schedule.mainVariant().vectors;
}

Index emitPanelWidth(Emitter &b, const Target &target,
                     const Schedule &schedule) {
  return min(emitLanes(b, target, schedule.mainVariant().registersPerPanel()),
             schedule.maxWidth);
}

static bool hasShallowBlocks(const Schedule &schedule,
                             const ProductShape &shape) {
  return shape.plainMatrices > 0 && schedule.shallowRows > 0 &&
         schedule.blockDepth > 0;
}

static int64_t shallowDepthOf(const Schedule &schedule) {
  return std::clamp<int64_t>(schedule.shallowDepth, 1, schedule.blockDepth);
}

/// One row's partial sums cost so little that it pays to give the memory fewer
/// streams to serve at once.
static int64_t leastStreamDepthOf(const Schedule &schedule) {
  return (schedule.streamDepth + 1) / 2;
}

/// A tile loads whole vectors of sums, so a row has a panel to spare. That also
/// keeps its stride off the powers of two.
static Index sumStrideFor(Index columns, Index width) {
  return columns + width;
}

static bool streams(const Schedule &schedule, const ProductShape &shape) {
  return shape.plainMatrices > 0 && schedule.streamDepth > 0;
}

/// Where a panel is four cache lines wide, the memory serves it nearly as fast
/// as whole rows. More than three rows then gain by keeping their sums in
/// registers for a shallow block.
static int64_t mostStreamedRows(const Schedule &schedule,
                                const ProductShape &shape) {
  bool isWide = (shape.width >= 4 * kCacheLine / sizeof(float)).is(true);
  if (!isWide || !hasShallowBlocks(schedule, shape) ||
      !shape.multiplication.isAllF32())
    return schedule.streamRows;
  return std::min<int64_t>(schedule.streamRows, 3);
}

/// A panel holds whole updates.
static Index inWholeUpdates(Index depth, const ProductShape &shape) {
  int64_t update = shape.multiplication.updateDepth();
  return update > 1 ? roundUp(depth, update) : depth;
}

/// Rows are interleaved in whole blocks, and need one more block to move into.
static int64_t spareLeftRows(const ProductShape &shape) {
  int64_t blockRows = shape.multiplication.microKernel().blockRows();
  return blockRows > 1 ? 2 * blockRows - 1 : 0;
}

static void addNarrowScratch(Scratch &scratch, const Schedule &schedule,
                             const ProductShape &shape, Index blockColumns) {
  const Multiplication &multiplication = shape.multiplication;
  auto reserve = [&](Index bytes) {
    return std::exchange(scratch.totalBytes,
                         scratch.totalBytes + roundUp(bytes, kCacheLine));
  };
  if (shape.copiesLeft) {
    int64_t spare = spareLeftRows(shape);
    int64_t most = (schedule.leftRows + spare) * schedule.blockDepth;
    Index rows = min(shape.rows, schedule.leftRows) + spare;
    Index depth = inWholeUpdates(min(shape.depth, most), shape);
    // Each row has a cache line to spare, to keep off the powers of two.
    scratch.leftOffset =
        reserve(min(rows * depth, most) * bytesOf(multiplication.leftType()) +
                rows * kCacheLine);
    if (shape.runLength)
      scratch.tableOffset = reserve(
          ceilDiv(min(rows * depth, most), shape.runLength) * sizeof(int64_t));
  }
  if (shape.hasRowSums)
    scratch.rowSumOffset =
        reserve(min(shape.rows, schedule.blockRows) * sizeof(int32_t));
  if (shape.hasColumnSums) {
    scratch.columnSumBytes = blockColumns * sizeof(int32_t);
    scratch.columnSumOffset = reserve(scratch.columnSumBytes * shape.matrices);
  }
}

Scratch scratchFor(const Schedule &schedule, const ProductShape &shape) {
  Index columns = roundUp(shape.columns, shape.width);
  Index widest = roundUp(schedule.blockColumns, shape.width);
  Index blockColumns = min(columns, widest);

  Index panelElements = 0;
  if (shape.plainMatrices > 0) {
    Index depth = schedule.blockDepth ? min(shape.depth, schedule.blockDepth)
                                      : shape.depth;
    depth = inWholeUpdates(depth, shape);
    // Bounded by the block before it is multiplied, so that it cannot overflow.
    Index most = max(depth * widest, schedule.blockElements);
    panelElements = min(depth * min(columns, most), most);
  }

  Condition splits = false;
  if (schedule.blockDepth)
    splits = shape.depth > (hasShallowBlocks(schedule, shape)
                                ? shallowDepthOf(schedule)
                                : schedule.blockDepth);
  Index sumElements = 0;
  if (!splits.is(false))
    sumElements = select(splits,
                         min(shape.rows, schedule.blockRows) *
                             sumStrideFor(blockColumns, shape.width),
                         0);
  if (streams(schedule, shape)) {
    Index rows = min(shape.rows, schedule.streamRows);
    Index streamed =
        min(rows * min(columns, schedule.streamSums), schedule.streamSums) +
        rows * shape.width * 2;
    sumElements =
        max(sumElements,
            select(shape.depth > leastStreamDepthOf(schedule), streamed, 0));
  }

  auto bytes = [](Index elements) {
    return roundUp(elements * sizeof(float), kCacheLine);
  };
  int64_t weightBytes = bytesOf(shape.multiplication.workingType()) /
                        shape.multiplication.updateDepth();
  Scratch scratch{roundUp(panelElements * weightBytes, kCacheLine),
                  bytes(sumElements),
                  shape.paddedInputs ? bytes(blockColumns) : 0};
  scratch.totalBytes = scratch.panelBytes * shape.plainMatrices +
                       scratch.sumBytes * shape.matrices +
                       scratch.paddedBytes * shape.paddedInputs;
  addNarrowScratch(scratch, schedule, shape, blockColumns);
  if (schedule.dotLimit)
    scratch.totalBytes =
        max(scratch.totalBytes, dotScratchBytes(schedule, shape));
  return scratch;
}

/// As many whole panels, of `columns` at most, as hold `elements` over `rows`.
static Index columnsWithin(Emitter &b, Index elements, Index rows,
                           Index columns, Index width) {
  // A division takes as long as a small product does on some cores.
  return chooseIndices(
      b, rows * columns <= elements, [&] { return Indices{columns}; },
      [&] {
        return Indices{max(roundDown(elements / rows, width), width)};
      })[0];
}

/// Blocks of equal depth, so that the last one is not a sliver.
static Index evenDepth(Emitter &b, Index depth, int64_t most) {
  if (!most)
    return depth;
  return chooseIndices(
      b, depth <= most, [&] { return Indices{depth}; },
      [&] {
        Index even = ceilDiv(depth, ceilDiv(depth, most));
        return Indices{min(roundUp(even, 16), most)};
      })[0];
}

/// Bands of equal height, in whole tiles.
static Index evenBand(Emitter &b, const Schedule &schedule, Index rows,
                      const Blocks &blocks) {
  if (!schedule.bandElements)
    return blocks.rows;
  int64_t tile = schedule.mainVariant().rows.front();
  Index elements = rows * blocks.depth;
  // With a single strip, a band only has to last until its narrow last panel.
  Index most = select(blocks.strip < blocks.columns, schedule.bandElements,
                      (schedule.bandElements + 3) / 4);
  return chooseIndices(
      b, elements <= most, [&] { return Indices{blocks.rows}; },
      [&] {
        Index bands = ceilDiv(elements, most);
        return Indices{ceilDiv(rows, bands * tile) * tile};
      })[0];
}

Blocks chooseBlocks(Emitter &b, const Schedule &schedule,
                    const ProductShape &shape, bool canReadInPlace,
                    Condition rowsCollide) {
  Index columns = roundUp(shape.columns, shape.width);
  Index weights = shape.depth * shape.columns;
  Condition hasFewRows = shape.rows <= schedule.streamRows;
  Condition isSmall = weights <= schedule.directElements;
  bool isAllPacked = shape.plainMatrices == 0;
  int64_t tileRows = schedule.mainVariant().rows.front();
  int64_t streamedRows = mostStreamedRows(schedule, shape);

  Blocks blocks;
  blocks.rows = schedule.blockRows;

  auto narrowBlock = [&] {
    return min(columns, roundUp(schedule.blockColumns, shape.width));
  };
  // Weights that many rows use are blocked to stay in the cache.
  auto blocked = [&](int64_t mostDepth, Index elements) -> Indices {
    Index depth = evenDepth(b, shape.depth, mostDepth);
    Index narrow = narrowBlock();
    if (!schedule.blockElements || shape.paddedInputs)
      return {depth, narrow};
    Index wide = columnsWithin(b, elements, inWholeUpdates(depth, shape),
                               columns, shape.width);
    return {depth, select(depth < shape.depth || shape.hasColumnSums,
                          min(narrow, wide), wide)};
  };
  auto deep = [&]() -> Indices {
    Indices sizes = blocked(schedule.blockDepth, schedule.blockElements);
    sizes.push_back(columnsWithin(b, schedule.stripElements, sizes[0], sizes[1],
                                  shape.width));
    return sizes;
  };
  // Weights that are stored by column are best read in long runs of K.
  bool mayBeShallow = hasShallowBlocks(schedule, shape);
  int64_t leastDepth =
      mayBeShallow && (canReadInPlace || !shape.multiplication.isAllF32())
          ? shallowDepthOf(schedule)
          : schedule.blockDepth;
  auto shallow = [&]() -> Indices {
    int64_t most = std::min(schedule.shallowElements, schedule.blockElements);
    // A run of a row that starts within a cache line has one more of them than
    // the tiles prefetch, which counts for less in a longer run.
    Index least =
        select(Condition(canReadInPlace) &&
                   (shape.columns & (kCacheLine / sizeof(float) - 1)) > 0,
               most, most / 4);
    Indices sizes = blocked(
        leastDepth, min(max(shape.rows * schedule.shallowDepth, least), most));
    sizes.push_back(sizes[1]);
    return sizes;
  };
  auto cached = [&] {
    return chooseIndices(
        b, Condition(mayBeShallow) && shape.rows <= schedule.shallowRows,
        shallow, deep);
  };
  // Those that few rows use are read once, in the order in which they lie.
  auto panelByPanel = [&]() -> Indices {
    Condition isOneTile = shape.rows <= tileRows;
    Index depth = shape.depth;
    Index block = shape.hasColumnSums ? narrowBlock() : columns;
    if (shape.copiesLeft) {
      int64_t spare = spareLeftRows(shape);
      Index deeper = (schedule.leftRows + spare) / (shape.rows + spare);
      depth = min(depth, max(deeper, 1) * schedule.blockDepth);
      block = select(depth < shape.depth, narrowBlock(), block);
    }
    return {depth, block, select(isOneTile, block, shape.width)};
  };
  // Colliding rows are evicted before a second tile of rows can read them, so
  // they are packed, a few at a time.
  int64_t packedStreamDepth =
      std::min(schedule.streamDepth * 8 / 3, schedule.blockDepth);
  Condition packsStream =
      Condition(packedStreamDepth > 0 && streamedRows > tileRows) &&
      rowsCollide && shape.rows > tileRows;
  auto rowByRow = [&]() -> Indices {
    Index block =
        columnsWithin(b, schedule.streamSums, shape.rows, columns, shape.width);
    Index depth = select(equal(shape.rows, 1), leastStreamDepthOf(schedule),
                         schedule.streamDepth);
    if (!packsStream.is(false)) {
      depth = select(packsStream, packedStreamDepth, depth);
      block = select(packsStream,
                     min(block, min(narrowBlock(), shape.width * 16)), block);
    }
    return {min(shape.depth, depth), block, block};
  };

  bool mayStream = canReadInPlace && streams(schedule, shape);
  Condition isStreamed = false;
  if (isAllPacked && !shape.paddedInputs)
    isStreamed = hasFewRows;
  else if (mayStream)
    isStreamed = shape.rows <= streamedRows && !isSmall &&
                 shape.columns >= shape.width * 8;
  Indices chosen = chooseIndices(
      b, isStreamed, [&] { return isAllPacked ? panelByPanel() : rowByRow(); },
      cached);

  // Each tile would fetch colliding rows anew from beyond L2.
  Condition packsBlock = Condition(schedule.streamRows > 2 * tileRows) &&
                         !isSmall && rowsCollide && shape.rows > 2 * tileRows;
  blocks.isDirect = Condition(canReadInPlace) && (hasFewRows || isSmall) &&
                    !(Condition(mayStream) && isStreamed && packsStream) &&
                    (isStreamed || !packsBlock);
  // The tiles of a shallow block find most of their weights prefetched.
  if (canReadInPlace && mayBeShallow && schedule.prefetch &&
      shape.multiplication.isAllF32() && shape.plainMatrices == shape.matrices)
    blocks.tilesPack = !isStreamed && shape.rows <= schedule.shallowRows;

  if (shape.runLength && !chosen[0].isSameAs(shape.depth))
    chosen[0] = max(chosen[0] / shape.runLength, 1) * shape.runLength;
  // K = 0 still makes one block, whose epilogue has to run.
  blocks.depth = max(chosen[0], 1);
  blocks.columns = chosen[1];
  blocks.strip = chosen[2];
  blocks.band = evenBand(b, schedule, min(shape.rows, blocks.rows), blocks);
  if (shape.copiesLeft)
    blocks.band = min(blocks.band, schedule.leftRows);
  blocks.sumStride = sumStrideFor(blocks.columns, shape.width);
  Condition splits = blocks.depth < shape.depth;
  Condition fitsAnyBlock =
      (Condition(!leastDepth) || shape.depth <= leastDepth) &&
      (Condition(!mayStream) || !hasFewRows || isSmall);
  blocks.maySplitDepth = !chosen[0].isSameAs(shape.depth) &&
                         !splits.is(false) && !fitsAnyBlock.is(true);
  return blocks;
}

} // namespace epifuse
