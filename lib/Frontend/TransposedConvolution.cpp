#include "TransposedConvolution.h"

#include "Casts.h"
#include "epifuse/Support/Constants.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"

#include <cstring>
#include <map>
#include <numeric>

using namespace mlir;
using llvm::divideFloorSigned;

namespace epifuse::layers {

namespace {
/// Neighbouring phases that read the same pixels. They are one convolution,
/// with the channels of each side by side.
struct Run {
  int64_t phases = 1;
  /// The weights have this many taps for each phase, perhaps none.
  int64_t taps = 0;
  /// How many pixels back the nearest of them reads.
  int64_t lag = 0;
  /// The tap of the weights that does so for the first phase.
  int64_t firstTap = 0;
};

/// One axis. Before it is cut, the result is blocks of `stride` phases.
struct PhasedAxis {
  PhasedAxis(ImplicitLocOpBuilder &b, const WindowAxis &axis, int64_t size,
             OpFoldResult length);

  /// The tap of the weights at `index` in the window of a run's `phase`.
  int64_t tapOf(const Run &run, int64_t index, int64_t phase) const {
    return run.firstTap + phase + ((run.taps - 1 - index) * tapStep);
  }
  /// Its padding is negative where the blocks need only a part of the image.
  WindowAxis windowOf(const Run &run) const {
    return {1, lagStep, run.lag + ((run.taps - 1) * lagStep) - firstBlock,
            extraBlocks - run.lag};
  }

  SmallVector<Run> runs;
  /// From one tap of a phase to the next, in the weights and in the image.
  int64_t tapStep, lagStep;
  /// The blocks that are kept end `extraBlocks` after the image's last pixel.
  int64_t firstBlock, extraBlocks;
  OpFoldResult blocks, uncutLength, cutLength;
  int64_t cutStart;
};
} // namespace

StringRef findTransposedLimit(int64_t taps, const WindowAxis &axis) {
  if (taps > 65536)
    return "at most 65536 taps along an axis";
  if (axis.dilation > 1 && std::min(taps, axis.stride) > 32)
    return "at most 32 taps or a stride of at most 32, since it has a dilation";
  return "";
}

PhasedAxis::PhasedAxis(ImplicitLocOpBuilder &b, const WindowAxis &axis,
                       int64_t size, OpFoldResult length) {
  auto [stride, dilation, before, after] = axis;
  tapStep = stride / std::gcd(stride, dilation);
  lagStep = dilation / std::gcd(stride, dilation);
  std::map<int64_t, int64_t> firstTaps;
  for (int64_t tap : llvm::seq(std::min(size, tapStep)))
    firstTaps[tap * dilation % stride] = tap;
  int64_t next = 0;
  for (auto [phase, tap] : firstTaps) {
    if (phase > next)
      runs.push_back({phase - next});
    next = phase + 1;
    Run run{1, ((size - 1 - tap) / tapStep) + 1, tap * dilation / stride, tap};
    if (Run *last = runs.empty() ? nullptr : &runs.back();
        last && last->taps == run.taps && last->lag == run.lag &&
        last->firstTap + last->phases == tap)
      ++last->phases;
    else
      runs.push_back(run);
  }
  if (next < stride)
    runs.push_back({stride - next});

  int64_t reach = (dilation * (size - 1)) - after;
  firstBlock = divideFloorSigned(before, stride);
  extraBlocks = divideFloorSigned(reach, stride);
  cutStart = before - (firstBlock * stride);
  auto ofLength = [&](AffineExpr formula) {
    return affine::makeComposedFoldedAffineApply(b, b.getLoc(), formula,
                                                 length);
  };
  AffineExpr pixels = b.getAffineSymbolExpr(0);
  AffineExpr count = pixels + (extraBlocks - firstBlock);
  blocks = ofLength(count);
  uncutLength = ofLength(count * stride);
  cutLength = ofLength(((pixels - 1) * stride) + (reach + 1 - before));
}

using Axes = std::array<PhasedAxis, 2>;
using Runs = std::array<Run, 2>;

static ArrayBuilder::Sizes asSizes(ArrayBuilder &arrays,
                                   ArrayRef<int64_t> shape) {
  return getAsIndexOpFoldResult(arrays.builder().getContext(), shape);
}

/// The weights of `runs`, whose output channels are in the order (group, phase
/// down, phase across, channel). Null unless the elements are at hand.
static Value selectConstants(ArrayBuilder &arrays, Value weights,
                             const Axes &axes, const Runs &runs,
                             int64_t groups) {
  Attribute constant;
  if (!matchPattern(weights, m_Constant(&constant)))
    return {};
  ArrayRef<char> bytes;
  if (auto dense = dyn_cast<DenseElementsAttr>(constant))
    bytes = dense.getRawData();
  else if (auto resource = dyn_cast<DenseResourceElementsAttr>(constant))
    bytes = resource.getData();
  auto type = cast<RankedTensorType>(weights.getType());
  const ElementType *element = find_if(allElementTypes(), [&](ElementType own) {
    return mlirTypeOf(own, arrays.builder()) == type.getElementType();
  });
  if (bytes.empty() || bytes.size() != storedBytesOf(type))
    return {};

  auto [down, across] = runs;
  int64_t phases = down.phases * across.phases;
  int64_t lines = type.getDimSize(2) * groups;
  std::optional<Array> selected = llvm::expectedToOptional(
      Array::allocate(*element, {down.taps, across.taps, type.getDimSize(2),
                                 phases * type.getDimSize(3)}));
  if (!selected)
    return {};
  size_t width = type.getDimSize(3) / groups * bytesOf(*element);
  char *next = selected->bytes().data();
  for (int64_t index : llvm::seq(down.taps * across.taps))
    for (int64_t line : llvm::seq(lines))
      for (int64_t phase : llvm::seq(phases)) {
        int64_t row =
            axes[0].tapOf(down, index / across.taps, phase / across.phases);
        int64_t column =
            axes[1].tapOf(across, index % across.taps, phase % across.phases);
        int64_t tap = (row * type.getDimSize(1)) + column;
        std::memcpy(next, &bytes[((tap * lines) + line) * width], width);
        next += width;
      }
  return arrays.constant(*selected, "phases");
}

/// The same, at run time.
static Value selectWeights(ArrayBuilder &arrays, Value weights,
                           const Axes &axes, const Runs &runs, int64_t groups) {
  if (Value selected = selectConstants(arrays, weights, axes, runs, groups))
    return selected;
  ArrayRef<int64_t> shape = cast<ShapedType>(weights.getType()).getShape();
  auto [down, across] = runs;
  int64_t channels = shape[3] / groups;
  Value selected = weights;
  for (int64_t axis : {1, 0}) {
    const Run &run = runs[axis];
    SmallVector<int32_t> taps;
    for (int64_t index : llvm::seq(run.taps * run.phases))
      taps.push_back(static_cast<int32_t>(
          axes[axis].tapOf(run, index / run.phases, index % run.phases)));
    ImplicitLocOpBuilder &b = arrays.builder();
    if (!llvm::equal(taps, llvm::seq(shape[axis])))
      selected = arrays.gather(
          selected, axis,
          arith::ConstantOp::create(b, b.getI32TensorAttr(taps)).getResult());
  }
  selected = arrays.reshape(
      selected, asSizes(arrays, {down.taps, down.phases, across.taps,
                                 across.phases, shape[2], groups, channels}));
  return arrays.reshape(
      arrays.permute(selected, {0, 2, 4, 5, 1, 3, 6}),
      asSizes(arrays, {down.taps, across.taps, shape[2],
                       down.phases * across.phases * shape[3]}));
}

/// [image, block down, phase, block across, phase, group, channel].
static Value convolvePhases(ArrayBuilder &arrays, const Samples &image,
                            Samples weights, const Axes &axes, const Runs &runs,
                            int64_t groups) {
  auto type = cast<ShapedType>(weights.values.getType());
  int64_t channels = type.getDimSize(3) / groups;
  int64_t phases = runs[0].phases * runs[1].phases;
  ArrayBuilder::Sizes sizes = {arrays.sizesOf(image.values).front(),
                               axes[0].blocks, axes[1].blocks};
  sizes.append(
      asSizes(arrays, {groups, runs[0].phases, runs[1].phases, channels}));

  Value sums;
  if (runs[0].taps == 0 || runs[1].taps == 0) {
    bool areBytes = type.getElementType().isInteger();
    sums = arrays.broadcastTo(
        arrays.scalar(0, areBytes ? ElementType::I32 : ElementType::F32),
        sizes);
  } else {
    weights.values = selectWeights(arrays, weights.values, axes, runs, groups);
    if (weights.zero && !arrays.sizesOf(weights.zero).empty()) {
      Value zeros =
          arrays.reshape(weights.zero, asSizes(arrays, {groups, 1, channels}));
      weights.zero = arrays.reshape(
          arrays.broadcastTo(zeros,
                             asSizes(arrays, {groups, phases, channels})),
          asSizes(arrays, groups * phases * channels));
    }
    Window exact = {axes[0].windowOf(runs[0]), axes[1].windowOf(runs[1])};
    Window window = exact;
    for (WindowAxis &axis : window) {
      axis.before = std::max<int64_t>(axis.before, 0);
      axis.after = std::max<int64_t>(axis.after, 0);
    }
    sums = convolve(arrays, image, weights, window, groups);
    for (int64_t axis : {0, 1})
      if (exact[axis].before < 0 || exact[axis].after < 0)
        sums = arrays.slice(sums, axis + 1,
                            arrays.builder().getIndexAttr(window[axis].before -
                                                          exact[axis].before),
                            axes[axis].blocks);
    sums = arrays.reshape(sums, sizes);
  }
  return arrays.permute(sums, {0, 1, 4, 2, 5, 3, 6});
}

Value convolveTransposed(ArrayBuilder &arrays, const Samples &image,
                         const Samples &weights, const Window &window,
                         int64_t groups) {
  ImplicitLocOpBuilder &b = arrays.builder();
  ArrayBuilder::Sizes sizes = arrays.sizesOf(image.values);
  ArrayRef<int64_t> shape =
      cast<ShapedType>(weights.values.getType()).getShape();
  Axes axes = {PhasedAxis(b, window[0], shape[0], sizes[1]),
               PhasedAxis(b, window[1], shape[1], sizes[2])};
  SmallVector<Value> rows;
  for (const Run &down : axes[0].runs) {
    SmallVector<Value> pieces;
    for (const Run &across : axes[1].runs)
      pieces.push_back(
          convolvePhases(arrays, image, weights, axes, {down, across}, groups));
    rows.push_back(arrays.concat(pieces, 4));
  }
  Value result = arrays.reshape(
      arrays.concat(rows, 2), {sizes[0], axes[0].uncutLength,
                               axes[1].uncutLength, b.getIndexAttr(shape[3])});
  for (int64_t axis : {0, 1}) {
    auto [stride, dilation, before, after] = window[axis];
    int64_t span = (dilation * (shape[axis] - 1)) + 1;
    if (before % stride != 0 || (span - after) % stride != 0)
      result =
          arrays.slice(result, axis + 1, b.getIndexAttr(axes[axis].cutStart),
                       axes[axis].cutLength);
  }
  return result;
}

} // namespace epifuse::layers
