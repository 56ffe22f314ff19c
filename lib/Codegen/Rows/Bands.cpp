#include "Bands.h"

#include "epifuse/Codegen/Emit/PackedFormat.h"
#include "epifuse/Codegen/Emit/Views.h"

using namespace mlir;

namespace epifuse {

static SmallVector<OpOperand *> findWeights(RowsOp op) {
  SmallVector<OpOperand *> weights;
  for (StepOpInterface step : stepsOf(op))
    for (OpOperand &operand : step->getOpOperands())
      if (step.getRole(operand) == Role::Weights)
        weights.push_back(&operand);
  return weights;
}

bool sharesWeights(RowsOp op) {
  SmallVector<OpOperand *> all = findWeights(op);
  return !all.empty() && llvm::all_of(all, [&](OpOperand *weights) {
    AffineMap map = op.getIndexingMap(weights->get());
    return llvm::none_of(llvm::seq(op.getRowLoops()), [&](unsigned loop) {
      return map.isFunctionOfDim(loop);
    });
  });
}

BandLimits BandLimits::choose(RowsOp op, const Target &target) {
  const Tuning &tuning = target.tuning;
  SmallVector<OpOperand *> weights = findWeights(op);
  if (weights.empty())
    return {.bytes = tuning.l1Bytes / 4, .mostRows = 256};
  // Each band fetches all the weights again. Those of a layer come from far
  // away, while the keys and values of an attention stay near.
  bool isAttention =
      weights.front()->getOwner() != weights.back()->getOwner() &&
      llvm::none_of(weights, [](OpOperand *matrix) {
        return isPackedAhead(matrix->get());
      });
  // Long rows of scores then leave L2, which only an in-order core waits for.
  int64_t attentionRows = tuning.pipelineLmul ? kDiagonalRows : 96;
  int64_t unit = tuning.tileRows;
  auto inTiles = [&](int64_t rows) {
    return llvm::divideCeilSigned(rows, unit) * unit;
  };
  int64_t leastRows = isAttention ? attentionRows : 192;
  // Scalar code takes far longer to use its weights than to fetch them.
  return {.bytes = tuning.l2Bytes / 2,
          .leastRows =
              target.instructions.lanes == 1 ? unit : inTiles(leastRows),
          .mostRows = inTiles(isAttention ? 256 : 1024),
          .unit = unit};
}

std::optional<BandLimits> BandLimits::read(RowsOp op) {
  auto entries = op->getAttrOfType<DenseI64ArrayAttr>(kBandAttr);
  if (!entries || entries.size() != 4 ||
      *llvm::min_element(entries.asArrayRef()) < 1)
    return std::nullopt;
  return BandLimits{entries[0], entries[1], entries[2], entries[3]};
}

void BandLimits::recordOn(RowsOp op) const {
  op->setAttr(kBandAttr,
              DenseI64ArrayAttr::get(op.getContext(),
                                     {bytes, leastRows, mostRows, unit}));
}

/// An odd number of cache lines, so that the rows do not evict each other.
static Index rowStrideOf(RowsOp op, Value temporary, ArrayRef<Index> extents) {
  for (AffineExpr index : op.getIndexingMap(temporary).getResults())
    if (auto loop = dyn_cast<AffineDimExpr>(index);
        loop && loop.getPosition() >= op.getRowLoops()) {
      int64_t line = kCacheLine / bytesOf(getElementTypeOrSelf(temporary));
      return roundDown(extents[loop.getPosition()] + (line - 1), 2 * line) +
             line;
    }
  return 1;
}

BandLayout::BandLayout(RowsOp op, ArrayRef<Index> extents)
    : extents(extents), rowLoops(op.getRowLoops()) {
  Indices bytes;
  for (Value temporary : op.getTemporaries()) {
    rowStrides.push_back(rowStrideOf(op, temporary, extents));
    bytes.push_back(rowStrides.back() *
                    bytesOf(getElementTypeOrSelf(temporary)));
    rowBytes = rowBytes + bytes.back();
  }
  // A row that is read where it lies has to stay in the cache as well.
  for (StepOpInterface step : stepsOf(op))
    if (auto loop = dyn_cast<linalg::GenericOp>(*step);
        loop && loop.getNumReductionLoops() != 0 && !findPick(loop))
      if (std::optional<unsigned> along = findOuterLoops(step).back())
        rowBytes = max(rowBytes, extents[*along] * sizeof(float));

  // Rows of megabytes go one at a time, whatever that costs the products.
  constexpr int64_t kMostBytes = 64 << 20;
  BandLimits limits = BandLimits::read(op).value_or(BandLimits());
  rows = Index(limits.bytes) / rowBytes / limits.unit * limits.unit;
  rows = min(max(rows, limits.leastRows), limits.mostRows);
  rows = min(rows, max(Index(kMostBytes) / rowBytes, 1));
  Index all = 1;
  for (Index extent : extents.take_front(rowLoops))
    all = min(all * min(extent, limits.mostRows), limits.mostRows);
  rows = min(rows, all);

  for (Index each : bytes) {
    offsets.push_back(temporaryBytes);
    temporaryBytes = temporaryBytes + roundUp(rows * each, kCacheLine);
  }
}

Indices BandLayout::boundExtents(StepOpInterface step) const {
  Indices bounds;
  // No step's scratch memory depends on how its rows are divided into batches.
  Index left = rows;
  for (std::optional<unsigned> loop : findOuterLoops(step))
    bounds.push_back(!loop              ? 1
                     : *loop < rowLoops ? std::exchange(left, 1)
                                        : extents[*loop]);
  return bounds;
}

} // namespace epifuse
