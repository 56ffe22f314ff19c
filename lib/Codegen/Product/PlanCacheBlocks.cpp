#include "Blocking.h"
#include "Planner.h"
#include "TileDots.h"
#include "epifuse/Codegen/Emit/Views.h"

using namespace mlir;

namespace epifuse {

/// Together these keep one thread's workspace under 4 MiB.
static constexpr int64_t kMostL2Bytes = 2 << 20;
static constexpr int64_t kMostPanelElements = 1 << 19;
static constexpr int64_t kMostSums = 7 << 16;
static constexpr int64_t kMostDepth = 2048;
static constexpr int64_t kMostTransposedDepth = 384;

int64_t scratchBound(MatmulOp op, const Schedule &schedule,
                     ArrayRef<int64_t> known) {
  // Larger than any block, and small enough to be multiplied.
  constexpr int64_t kHuge = int64_t{1} << 28;
  Indices extents(known.size(), 1);
  for (auto [loop, extent] : llvm::enumerate(known)) {
    Index &target = extents[std::max<size_t>(loop, op.getRowLoop())];
    target =
        min(target * (ShapedType::isStatic(extent) ? std::min(extent, kHuge)
                                                   : kHuge),
            kHuge);
  }
  ProductShape shape = shapeOfProduct(op, schedule, extents, schedule.maxWidth);
  return scratchFor(schedule, shape).totalBytes.constant().value_or(0);
}

static int64_t roundDownTo(int64_t value, int64_t unit) {
  return std::max(value / unit, int64_t{1}) * unit;
}

/// Whether a tile would take a few elements from each of many long rows of the
/// left matrix. Those lie on as many pages, and may evict each other.
static bool readsAcrossLeft(MatmulOp op) {
  constexpr int64_t kShortRow = 32;
  SmallVector<int64_t> extents = op.getStaticExtents();
  auto isAtMost = [&](unsigned loop, int64_t most) {
    return ShapedType::isStatic(extents[loop]) && extents[loop] <= most;
  };
  return isLeftTransposed(op) && !isAtMost(op.getRowLoop(), kShortRow) &&
         !isAtMost(op.getDepthLoop(), kShortRow);
}

static void fitCaches(Schedule &schedule, MatmulOp op, const Target &target) {
  const Tuning &tuning = target.tuning;
  const Variant &tile = schedule.mainVariant();
  int64_t matrices = std::ssize(op.getRhs());
  int64_t width = tile.registersPerPanel() * tuning.vectorBits / 32;
  // Half of a cache goes to the weights, and half to what passes through.
  Multiplication multiplication = Multiplication::of(op);
  int64_t bytes =
      bytesOf(multiplication.workingType()) / multiplication.updateDepth();
  int64_t l1Elements = tuning.l1Bytes / 2 / bytes / matrices;
  int64_t l2Elements =
      std::min(tuning.l2Bytes, kMostL2Bytes) / 2 / bytes / matrices;

  bool transposesLeft = multiplication.lhs.isF32() &&
                        !multiplication.copiesLeft() && readsAcrossLeft(op);

  if (tuning.streamsFromL2) {
    // Shallow blocks make tall bands, which are copied in long runs.
    int64_t mostDepth = transposesLeft ? kMostTransposedDepth : kMostDepth;
    // A band of rows stays in L2 while the weights pass by, a panel at a time.
    // They are prefetched from L3, where a block of them has to stay.
    bool packs =
        multiplication.decodes() || !llvm::all_of(op.getRhs(), isPackedAhead);
    schedule.blockElements = kMostPanelElements * (packs ? 1 : 2) / matrices;
    schedule.blockDepth =
        std::min(mostDepth, roundDownTo(l2Elements / width / 2, 16));
    schedule.blockColumns = roundDownTo(
        schedule.blockElements / kMostDepth * (transposesLeft ? 2 : 1), width);
    schedule.blockRows = kMostSums / matrices /
                         (std::max(schedule.blockColumns, schedule.maxWidth) +
                          schedule.maxWidth);
    schedule.bandElements = l2Elements * matrices;
    schedule.stripElements = l2Elements / 4;
    schedule.shallowRows = 384;
    schedule.shallowDepth = 256;
    schedule.shallowElements = l2Elements / 2;
  } else {
    // A panel stays in L1 while a block of rows comes from L2.
    schedule.blockElements = l2Elements;
    schedule.blockDepth = roundDownTo(l1Elements / width, 16);
    schedule.blockColumns =
        roundDownTo(l2Elements / schedule.blockDepth, width);
    schedule.blockRows = l2Elements * matrices / schedule.blockDepth;
    schedule.stripElements = l1Elements;
  }
  schedule.blockRows = roundDownTo(schedule.blockRows, tile.rows.front());
  if (multiplication.copiesLeft() || transposesLeft)
    schedule.leftRows =
        schedule.bandElements
            ? roundDownTo(schedule.bandElements / schedule.blockDepth +
                              tile.rows.front() - 1,
                          tile.rows.front())
            : schedule.blockRows;
  schedule.prefetch = tuning.prefetches;

  if (schedule.edges != Edges::Auto)
    return;
  schedule.directElements = 2 * l1Elements;
  schedule.streamRows = 2 * tile.rows.front();
  const auto *decoding =
      llvm::find_if(schedule.variants, std::mem_fn(&Variant::decodes));
  if (decoding != schedule.variants.end())
    schedule.streamRows = 2 * decoding->rows.front();
  if (!multiplication.readsInPlace())
    return;
  schedule.streamDepth = Tuning().streamDepth;
  if (multiplication.isAllF32() && !llvm::all_of(op.getRhs(), isPackedAhead)) {
    schedule.streamDepth = tuning.streamDepth;
    schedule.streamRows = tuning.streamTiles * tile.rows.front();
  }
  schedule.streamSums = tuning.streamsFromL2 ? l2Elements / 2 : l1Elements;
}

static void planDotProducts(Schedule &schedule, MatmulOp op,
                            const Target &target, bool reassociate) {
  // Tiles of scalars waste no lanes on a narrow product.
  if (target.instructions.lanes == 1)
    return;
  if (!suitsDots(op) || !(reassociate || schedule.edges == Edges::Auto))
    return;
  schedule.dotLimit = chooseDotLimit(op, schedule, target, reassociate);
  schedule.reassociate = reassociate && schedule.dotLimit;
}

static void fixOuterTile(Schedule &schedule, const PlanOptions &options) {
  schedule.blockRows = options.tileRows;
  schedule.blockColumns = options.tileColumns;
  schedule.blockElements = 0;
  schedule.shallowRows = 0;
  schedule.streamRows = 0;
  schedule.streamDepth = 0;
  llvm::erase_if(schedule.variants, std::mem_fn(&Variant::decodes));
}

/// Halves the blocks, first where it costs least, until they fit.
static LogicalResult fitWorkspace(Schedule &schedule, MatmulOp op,
                                  const Target &target,
                                  const PlanOptions &options, uint64_t limit) {
  auto needed = [&] {
    int64_t bytes = scratchBound(op, schedule, op.getStaticExtents());
    return static_cast<uint64_t>(bytes ? bytes + kCacheLine : 0);
  };
  Multiplication multiplication = Multiplication::of(op);
  // With weights in their working form, K need not be split.
  bool needsBlocks = multiplication.decodes() || multiplication.copiesLeft();
  auto shrink = [&](int64_t &size, int64_t least) {
    while (size > least && needed() > limit) {
      size = std::max(size / 2, least);
      if (schedule.blockDepth)
        schedule.blockDepth =
            roundDownTo(schedule.blockDepth, multiplication.depthUnit());
      schedule.leftRows = std::min(schedule.leftRows, schedule.blockRows);
      int64_t block = schedule.blockDepth * schedule.blockColumns;
      schedule.blockElements = std::min(schedule.blockElements, block);
      schedule.streamSums = std::min(
          schedule.streamSums, schedule.blockRows * schedule.blockColumns);
      schedule.streamRows = std::min(schedule.streamRows, schedule.blockRows);
      schedule.streamDepth =
          std::min(schedule.streamDepth, schedule.blockDepth);
    }
  };
  auto shrinkTile = [&](int64_t leastRows, int64_t leastColumns) {
    if (options.tileRows)
      return;
    shrink(schedule.blockColumns, leastColumns);
    shrink(schedule.blockRows, leastRows);
  };

  const Variant &tile = schedule.mainVariant();
  int64_t rows = tile.rows.front();
  int64_t width = tile.registersPerPanel() * target.tuning.vectorBits / 32;
  shrink(schedule.maxWidth, width);
  shrink(schedule.blockDepth, 256);
  shrinkTile(32 * rows, 4 * width);
  shrinkTile(8 * rows, width);
  if (needed() > limit) {
    // These are the only other uses of partial sums.
    schedule.streamDepth = 0;
    schedule.dotLimit = 0;
    if (!multiplication.copiesLeft())
      schedule.leftRows = 0;
    if (!needsBlocks && llvm::all_of(op.getRhs(), isPackedAhead))
      schedule.blockDepth = 0;
  }
  shrink(schedule.blockDepth, 64);
  shrinkTile(2 * rows, width);
  shrink(schedule.blockDepth, 8);
  if (target.instructions.scalable)
    shrink(schedule.maxWidth, 4);
  shrinkTile(1, 1);
  shrink(schedule.blockDepth, multiplication.depthUnit());
  if (needed() <= limit)
    return success();
  return emitError(op.getLoc())
         << "--max-workspace " << limit << " is too small: this product needs "
         << needed() << " bytes"
         << (options.tileRows ? " with this --tile" : "")
         << (schedule.edges == Edges::Padded ? " with --edges padded" : "")
         << (multiplication.decodes() ||
                     llvm::all_of(op.getRhs(), isPackedAhead)
                 ? ""
                 : ", and less if its weights are packed (--pack)");
}

LogicalResult planCacheBlocks(Schedule &schedule, MatmulOp op,
                              const Target &target,
                              const PlanOptions &options) {
  fitCaches(schedule, op, target);
  if (options.tileRows)
    fixOuterTile(schedule, options);
  planDotProducts(schedule, op, target, options.reassociate);
  schedule.taskWork = target.tuning.taskWork();
  if (!options.maxWorkspace)
    return success();
  return fitWorkspace(schedule, op, target, options, *options.maxWorkspace);
}

} // namespace epifuse
