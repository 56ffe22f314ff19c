// Runs neighbouring layers on a band of an image's rows at a time, so that the
// images between them stay in the cache and are never stored whole. An inverted
// residual is the example: an expansion, a depthwise convolution and a
// projection, with images six times as large between them as around them.
//
// Each band is a copy of the steps, on slices. The inner bands are equal, and
// so share their code. Rows that the windows of two bands need are not computed
// again, but copied from one band to the next.

#include "Nest.h"
#include "Transforms.h"
#include "epifuse/Dialect/Interface.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"

using namespace mlir;

namespace epifuse {

/// A smaller image stays in L2 by itself.
static constexpr int64_t kLeastImageBytes = 1 << 19;
static constexpr int64_t kBandBytes = 3 << 17;
/// Each band adds calls to the kernel.
static constexpr int64_t kMostBands = 32;
static constexpr unsigned kRowAxis = 1;

namespace {
struct Rows {
  int64_t begin = 0, end = 0;
  int64_t count() const { return end - begin; }
};

struct Layer {
  StepOpInterface step;
  /// The rows of its result that the last band had, and their tensor.
  Rows held = {};
  Value band = nullptr;
};
} // namespace

/// Of one image of a batch, or 0 if `value` is no image of a static size.
static int64_t bytesOfImage(Value value) {
  ArrayRef<int64_t> shape = staticShapeOf(value);
  if (shape.size() != 4 || ShapedType::isDynamicShape(shape.drop_front()))
    return 0;
  return llvm::product_of(shape.drop_front()) *
         getElementTypeOrSelf(value).getIntOrFloatBitWidth() / CHAR_BIT;
}

static int64_t heightOf(Value image) { return staticShapeOf(image)[kRowAxis]; }

/// The rows that a window spans, or 0 if that is not known.
static int64_t spanOf(WindowsOp windows) {
  std::optional<int64_t> size = getConstantIntValue(windows.getWindow()[0]);
  return size ? (*size - 1) * windows.getDilations()[0] + 1 : 0;
}

static AffineExpr rowLoopOf(StepOpInterface step) {
  return step.getMapOf(*step.getDpsInitOperand(0)).getResult(kRowAxis);
}

/// Whether a step computes any rows of an image from slices of its operands.
static bool canBeBanded(StepOpInterface step) {
  if (!step || step->getNumResults() != 1 || step.mayFail() ||
      !bytesOfImage(step->getResult(0)) || heightOf(step->getResult(0)) < 2 ||
      step.getRole(*step.getDpsInitOperand(0)) != Role::Result ||
      !isa<MatmulOp, linalg::GenericOp>(*step) ||
      llvm::any_of(step->getRegion(0).front(),
                   llvm::IsaPred<IndexOp, linalg::IndexOp>))
    return false;
  return llvm::all_of(step->getOpOperands(), [&](OpOperand &operand) {
    std::optional<unsigned> axis =
        step.getMapOf(operand).getResultPosition(rowLoopOf(step));
    if (auto windows = operand.get().getDefiningOp<WindowsOp>())
      return axis == kRowAxis && bytesOfImage(windows.getImage()) &&
             spanOf(windows) >
                 std::max(windows.getBefore()[0], windows.getAfter()[0]);
    return !axis || !llvm::is_contained({Role::Weights, Role::Scale},
                                        step.getRole(operand));
  });
}

/// The one step that reads the large result of `step`, row by row; or null.
static StepOpInterface findNextLayer(StepOpInterface step) {
  Value image = step->getResult(0);
  if (bytesOfImage(image) < kLeastImageBytes || !image.hasOneUse())
    return {};
  if (auto windows = dyn_cast<WindowsOp>(*image.user_begin()))
    image = windows;
  if (!image.hasOneUse())
    return {};
  OpOperand &use = *image.use_begin();
  StepOpInterface next = asStep(use.getOwner());
  return canBeBanded(next) &&
                 next.getMapOf(use).getResult(kRowAxis) == rowLoopOf(next)
             ? next
             : nullptr;
}

namespace {
class Bander {
public:
  explicit Bander(MutableArrayRef<Layer> layers)
      : layers(layers), b(layers.back().step.getLoc(), layers.back().step) {}

  void run() {
    int64_t largest = 0;
    for (Layer &layer : layers.drop_back())
      largest = std::max(largest, bytesOfImage(layer.step->getResult(0)));
    Value result = layers.back().step->getResult(0);
    int64_t height = heightOf(result);
    int64_t each = llvm::divideCeilSigned(
        height,
        std::min(llvm::divideCeilSigned(largest, kBandBytes), kMostBands));
    SmallVector<Value> pieces;
    for (int64_t row = 0; row < height; row += each)
      pieces.push_back(
          compute(layers.size() - 1, {row, std::min(row + each, height)}));
    result.replaceAllUsesWith(tensor::ConcatOp::create(b, kRowAxis, pieces));
    for (Layer &layer : llvm::reverse(layers)) {
      OpOperand *read = findWindows(layer.step);
      Operation *windows = read ? read->get().getDefiningOp() : nullptr;
      layer.step->erase();
      if (windows && windows->use_empty())
        windows->erase();
    }
  }

private:
  SmallVector<OpFoldResult> sizesWith(Value array, unsigned axis, Rows rows) {
    SmallVector<OpFoldResult> sizes;
    for (unsigned dim : llvm::seq(staticShapeOf(array).size()))
      sizes.push_back(dim == axis ? b.getIndexAttr(rows.count())
                                  : createSize(b, b.getLoc(), array, dim));
    return sizes;
  }

  Value slice(Value array, unsigned axis, Rows rows) {
    SmallVector<OpFoldResult> sizes = sizesWith(array, axis, rows);
    SmallVector<OpFoldResult> offsets(sizes.size(), b.getIndexAttr(0));
    SmallVector<OpFoldResult> strides(sizes.size(), b.getIndexAttr(1));
    offsets[axis] = b.getIndexAttr(rows.begin);
    return tensor::ExtractSliceOp::create(b, array, offsets, sizes, strides);
  }

  /// Some rows of an operand of layer `reader`. They rise from call to call.
  Value read(size_t reader, Value array, unsigned axis, Rows rows) {
    if (reader == 0 || array.getDefiningOp() != layers[reader - 1].step)
      return slice(array, axis, rows);
    Layer &writer = layers[reader - 1];
    Rows held = std::exchange(writer.held, rows);
    if (rows.begin >= held.end)
      return writer.band = compute(reader - 1, rows);
    Value kept =
        slice(writer.band, kRowAxis, {rows.begin - held.begin, held.count()});
    if (rows.end == held.end)
      return writer.band = kept;
    linalg::GenericOp copy =
        createCopy(b, b.getLoc(), kept, createEmptyLike(b, b.getLoc(), kept));
    copy->setAttr(kUnfusedAttr,
                  b.getStringAttr("keeps the rows that two bands share"));
    Value added = compute(reader - 1, {held.end, rows.end});
    return writer.band = tensor::ConcatOp::create(
               b, kRowAxis, ValueRange{copy.getResult(0), added});
  }

  Value readWindows(size_t reader, WindowsOp windows, Rows rows) {
    int64_t stride = windows.getStrides()[0];
    int64_t top = rows.begin * stride - windows.getBefore()[0];
    int64_t bottom = top + (rows.count() - 1) * stride + spanOf(windows);
    Rows inside{std::max<int64_t>(top, 0),
                std::min(bottom, heightOf(windows.getImage()))};
    Value image = read(reader, windows.getImage(), kRowAxis, inside);
    Value count = arith::ConstantIndexOp::create(b, rows.count());
    auto part = cast<WindowsOp>(b.clone(*windows));
    part.getImageMutable().set(image);
    part.getSizesMutable()[kRowAxis].set(count);
    part.setBefore({inside.begin - top, windows.getBefore()[1]});
    part.setAfter({bottom - inside.end, windows.getAfter()[1]});
    SmallVector<int64_t> shape(staticShapeOf(windows));
    shape[kRowAxis] = rows.count();
    part.getResult().setType(windows.getType().clone(shape));
    return part;
  }

  Value compute(size_t number, Rows rows) {
    StepOpInterface step = layers[number].step;
    SmallVector<Value> operands;
    for (OpOperand &operand : step->getOpOperands()) {
      Value array = operand.get();
      std::optional<unsigned> axis =
          step.getMapOf(operand).getResultPosition(rowLoopOf(step));
      if (auto windows = array.getDefiningOp<WindowsOp>())
        array = readWindows(number, windows, rows);
      else if (step.isDpsInit(&operand))
        array = tensor::EmptyOp::create(b, sizesWith(array, kRowAxis, rows),
                                        getElementTypeOrSelf(array));
      else if (axis)
        array = read(number, array, *axis, rows);
      operands.push_back(array);
    }
    auto copy = cast<StepOpInterface>(b.clone(*step));
    copy->setOperands(operands);
    copy->getResult(0).setType(copy.getDpsInits()[0].getType());
    return copy->getResult(0);
  }

  MutableArrayRef<Layer> layers;
  ImplicitLocOpBuilder b;
};
} // namespace

void bandImages(Block &block) {
  SmallVector<SmallVector<Layer>> chains;
  DenseSet<Operation *> taken;
  for (Operation &op : block) {
    SmallVector<Layer> chain;
    for (StepOpInterface step = asStep(&op);
         canBeBanded(step) && taken.insert(step).second;
         step = findNextLayer(step))
      chain.push_back({step});
    // Products take long enough for any image to arrive from memory.
    if (chain.size() > 1 && llvm::any_of(chain, [](const Layer &layer) {
          return findTotal(layer.step);
        }))
      chains.push_back(std::move(chain));
  }
  for (MutableArrayRef<Layer> chain : chains)
    Bander(chain).run();
  eraseUnusedOps(block);
}

} // namespace epifuse
