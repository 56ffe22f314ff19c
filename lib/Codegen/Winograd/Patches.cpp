#include "Patches.h"

#include "epifuse/Codegen/Emit/Views.h"

using namespace mlir;

namespace epifuse {

static constexpr int64_t kLineFloats = kCacheLine / sizeof(float);

PatchLayout::PatchLayout(WinogradOp op, ArrayRef<Index> extents)
    : grid{extents[WinogradOp::Batch],
           ceilDiv(extents[WinogradOp::Row], op.getPatch()),
           ceilDiv(extents[WinogradOp::Column], op.getPatch())} {
  int64_t most = op.getBand().value_or(1);
  // Each factor is bounded first, so that this cannot overflow.
  band = 1;
  for (Index count : grid)
    band = min(band * min(count, most), most);

  ArrayRef<int64_t> weights = op.getWeights().getType().getShape();
  bytes = roundUp(weights[1] * int64_t{sizeof(float)}, kCacheLine);
  auto reserve = [&](int64_t channels) {
    Transformed array{channels, bytes};
    array.patchStride = roundUp(channels, kLineFloats);
    // An odd number of cache lines spreads the points over all sets.
    array.pointStride =
        roundUp(band * array.patchStride, 2 * kLineFloats) + kLineFloats;
    bytes = bytes + array.pointStride * (weights[0] * int64_t{sizeof(float)});
    return array;
  };
  image = reserve(weights[1]);
  products = reserve(weights[2]);
}

int64_t patchUnitOf(WinogradOp op) {
  auto schedule = op.getProduct()->getAttrOfType<ScheduleAttr>(kScheduleAttr);
  return schedule ? readSchedule(op.getProduct())
                        .value_or(Schedule())
                        .mainVariant()
                        .rows.front()
                  : 1;
}

/// Each band reads all the weights. Once those are too large for L2, it costs
/// less to let the band outgrow it too.
int64_t chooseBand(WinogradOp op, const Target &target) {
  constexpr int64_t kMostBytes = 2 << 20;
  ShapedType weights = op.getWeights().getType();
  int64_t floats =
      std::min(std::max(weights.getNumElements() / 2,
                        target.tuning.l2Bytes / 2 / int64_t{sizeof(float)}),
               kMostBytes / int64_t{sizeof(float)});
  int64_t ofPatch =
      weights.getDimSize(0) * (weights.getDimSize(1) + weights.getDimSize(2));
  int64_t unit = patchUnitOf(op);
  return std::max<int64_t>(llvm::divideCeilSigned(floats, ofPatch * unit), 2) *
         unit;
}

} // namespace epifuse
