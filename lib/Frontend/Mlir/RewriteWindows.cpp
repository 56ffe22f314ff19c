// Rewrites linalg's convolutions and pools with those of Windows.h: it folds a
// tensor.pad into the window, brings the operands to the one layout, and
// combines the result with `outs`.

#include "../Windows.h"
#include "Rewrites.h"
#include "WindowBody.h"

#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using Kind = mlir::arith::AtomicRMWKind;

namespace epifuse {

namespace {
/// For each of the four axes of our layout, the loops that it joins.
using Layout = std::array<LoopRoles::Loops, 4>;

/// A tensor that has the axes of a layout, but in any order, and perhaps lacks
/// some. `axes` says where they are.
struct Joined {
  Value tensor;
  std::array<std::optional<int64_t>, 4> axes;
};

class WindowRewriter {
public:
  WindowRewriter(linalg::LinalgOp op, const LoopRoles &loops,
                 const WindowBody &body, SizeFixer fixSize);
  LogicalResult rewrite();

private:
  /// The size of a loop of the filter, which has to be static.
  FailureOr<int64_t> staticSizeOf(unsigned loop, StringRef what);
  Value read(OpOperand *operand);
  Joined join(Value tensor, AffineMap map, const Layout &layout);
  Value arrange(const Joined &joined);
  bool isNeutralPadding(Value filler);
  Value stripPadding(Value image, std::array<std::optional<int64_t>, 2> axes);
  layers::Samples readImage();
  layers::Samples convert(Value values, const WindowBody::Factor &factor);
  FailureOr<Value> convolve();
  FailureOr<Value> pool();
  Value split(Value result, SmallVectorImpl<AffineExpr> &indices);
  Value restoreLayout(Value result);
  void store(Value result);

  linalg::LinalgOp op;
  const LoopRoles &loops;
  const WindowBody &body;
  SizeFixer fixSize;
  ImplicitLocOpBuilder b;
  ArrayBuilder arrays;
  OpOperand *init;
  /// The image's layout names an axis that slides by the loop of its places.
  Layout imageLayout, filterLayout, resultLayout;
  layers::Window window;
};
} // namespace

static LoopRoles::Loops concatenate(ArrayRef<unsigned> first,
                                    ArrayRef<unsigned> second) {
  return llvm::to_vector<2>(llvm::concat<const unsigned>(first, second));
}

WindowRewriter::WindowRewriter(linalg::LinalgOp op, const LoopRoles &loops,
                               const WindowBody &body, SizeFixer fixSize)
    : op(op), loops(loops), body(body), fixSize(fixSize), b(op.getLoc(), op),
      arrays(b), init(op.getDpsInitOperand(0)) {
  imageLayout[0] = loops.batch;
  // A pool treats its channels as it does its images.
  if (!body.filter && !loops.batch.empty())
    imageLayout[3] = {imageLayout[0].pop_back_val()};
  // A signal is an image of one row.
  for (auto [number, slide] : llvm::enumerate(loops.slides)) {
    size_t axis = 2 - loops.slides.size() + number;
    imageLayout[1 + axis] = {slide.place};
    filterLayout[axis] = {slide.tap};
    window[axis] = {.stride = slide.stride, .dilation = slide.dilation};
  }
  resultLayout = imageLayout;
  if (!body.filter)
    return;
  imageLayout[3] = concatenate(loops.groups, loops.channels);
  filterLayout[2] = loops.channels;
  filterLayout[3] = resultLayout[3] = concatenate(loops.groups, loops.features);
}

FailureOr<int64_t> WindowRewriter::staticSizeOf(unsigned loop, StringRef what) {
  SmallVector<std::pair<Value, unsigned>> uses;
  for (OpOperand *operand : {loops.filter, loops.image, init})
    if (std::optional<unsigned> axis =
            op.getMatchingIndexingMap(operand).getResultPosition(
                b.getAffineDimExpr(loop)))
      uses.emplace_back(operand->get(), *axis);
  for (auto [array, axis] : uses)
    if (int64_t size = cast<ShapedType>(array.getType()).getDimSize(axis);
        size > 0)
      return size;
  for (auto [array, axis] : uses)
    if (std::optional<int64_t> size = fixSize(array, axis))
      return *size;
  return emitError(op.getLoc())
         << "'" << op->getName() << "' needs a static " << what << " above 0";
}

Value WindowRewriter::read(OpOperand *operand) {
  Value array = operand->get();
  while (tensor::canFoldIntoConsumerOp(array.getDefiningOp<tensor::CastOp>()))
    array = array.getDefiningOp()->getOperand(0);
  if (!isa<MemRefType>(array.getType()))
    return array;
  return bufferization::ToTensorOp::create(
      b, memref::getTensorTypeFromMemRefType(array.getType()), array,
      /*restrict=*/true);
}

/// The axes are joined before they are moved, if they can be, which undoes the
/// tensor.expand_shape that has made the groups.
Joined WindowRewriter::join(Value tensor, AffineMap map, const Layout &layout) {
  SmallVector<ReassociationIndices> runs;
  bool areAdjacent = true;
  for (ArrayRef<unsigned> joined : layout) {
    ReassociationIndices &run = runs.emplace_back();
    for (unsigned loop : joined) {
      const auto *index = llvm::find_if(map.getResults(), [&](AffineExpr each) {
        return each.isFunctionOfDim(loop);
      });
      int64_t axis = index - map.getResults().begin();
      areAdjacent &= run.empty() || run.back() + 1 == axis;
      run.push_back(axis);
    }
  }
  if (!areAdjacent) {
    SmallVector<int64_t> order;
    for (ReassociationIndices &run : runs)
      for (int64_t &axis : run)
        order.push_back(std::exchange(axis, std::ssize(order)));
    tensor = arrays.permute(tensor, order);
  }

  auto sorted = llvm::filter_to_vector(
      runs, [](const ReassociationIndices &run) { return !run.empty(); });
  llvm::sort(sorted);
  Joined joined{tensor};
  if (sorted.size() < map.getNumResults())
    joined.tensor = b.createOrFold<tensor::CollapseShapeOp>(tensor, sorted);
  for (auto [axis, run] : llvm::zip_equal(joined.axes, runs))
    if (!run.empty())
      axis = llvm::find(sorted, run) - sorted.begin();
  return joined;
}

Value WindowRewriter::arrange(const Joined &joined) {
  SmallVector<int64_t> order;
  SmallVector<int64_t> missing;
  for (auto [place, axis] : llvm::enumerate(joined.axes))
    if (axis)
      order.push_back(*axis);
    else
      missing.push_back(static_cast<int64_t>(place));
  return arrays.restoreAxes(llvm::is_sorted(order)
                                ? joined.tensor
                                : arrays.permute(joined.tensor, order),
                            missing);
}

/// The constant that all elements of `tensor` are, or null.
static TypedAttr findFilling(Value tensor) {
  TypedAttr constant;
  if (auto fill = tensor.getDefiningOp<linalg::FillOp>())
    matchPattern(fill.getInputs().front(), m_Constant(&constant));
  else if (SplatElementsAttr splat; matchPattern(tensor, m_Constant(&splat)))
    constant = splat.getSplatValue<TypedAttr>();
  return constant;
}

bool WindowRewriter::isNeutralPadding(Value filler) {
  TypedAttr constant;
  if (!filler || !matchPattern(filler, m_Constant(&constant)))
    return false;
  if (body.reduction == Kind::addf || body.reduction == Kind::addi)
    return constant == (body.image.zero
                            ? b.getIntegerAttr(filler.getType(),
                                               APInt(8, *body.image.zero, false,
                                                     /*implicitTrunc=*/true))
                            : b.getZeroAttr(filler.getType()));
  // An extremum also absorbs the value that it starts from.
  return !body.image.conversion &&
         (constant == findFilling(init->get()) ||
          constant == arith::getIdentityValueAttr(
                          body.reduction, filler.getType(), b, b.getLoc()));
}

/// `axes` are those of `image` that go down and across.
Value WindowRewriter::stripPadding(Value image,
                                   std::array<std::optional<int64_t>, 2> axes) {
  auto cast = image.getDefiningOp<tensor::CastOp>();
  auto pad = (cast ? cast.getSource() : image).getDefiningOp<tensor::PadOp>();
  if (!pad || !isNeutralPadding(pad.getConstantPaddingValue()))
    return image;
  layers::Window padded = window;
  for (auto [axis, low, high] :
       llvm::enumerate(pad.getMixedLowPad(), pad.getMixedHighPad())) {
    int64_t before = getConstantIntValue(low).value_or(-1);
    int64_t after = getConstantIntValue(high).value_or(-1);
    if (before == 0 && after == 0)
      continue;
    size_t side = llvm::find(axes, static_cast<int64_t>(axis)) - axes.begin();
    if (side == axes.size() || before < 0 || after < 0)
      return image;
    padded[side].before += before;
    padded[side].after += after;
  }
  window = padded;
  return pad.getSource();
}

layers::Samples WindowRewriter::convert(Value values,
                                        const WindowBody::Factor &factor) {
  if (body.reduction == Kind::addi)
    return {.values = values,
            .zero = factor.zero.value_or(0) == 0
                        ? Value()
                        : arith::ConstantIntOp::create(
                              b, static_cast<int8_t>(*factor.zero), 8),
            .isUnsigned = isa<arith::ExtUIOp>(factor.conversion)};
  if (factor.conversion && !isa<arith::ExtFOp>(factor.conversion))
    values = arrays.map(values, [&](ImplicitLocOpBuilder &in, ValueRange x) {
      IRMapping element;
      element.map(factor.conversion->getOperand(0), x[0]);
      return in.clone(*factor.conversion, element)->getResult(0);
    });
  return {.values = values,
          .isUnsigned =
              body.reduction == Kind::maxu || body.reduction == Kind::minu};
}

layers::Samples WindowRewriter::readImage() {
  std::array<std::optional<int64_t>, 2> axes;
  for (auto [axis, slide] :
       llvm::zip(llvm::reverse(axes), llvm::reverse(loops.slides)))
    axis = slide.axis;
  Joined image = join(stripPadding(read(loops.image), axes),
                      op.getMatchingIndexingMap(loops.image), imageLayout);
  image.tensor = stripPadding(image.tensor, {image.axes[1], image.axes[2]});
  return convert(arrange(image), body.image);
}

FailureOr<Value> WindowRewriter::convolve() {
  int64_t groups = 1;
  for (unsigned loop : loops.groups) {
    FailureOr<int64_t> size = staticSizeOf(loop, "number of groups");
    if (failed(size))
      return failure();
    groups *= *size;
  }
  layers::Samples image = readImage();
  Joined filter = join(read(loops.filter),
                       op.getMatchingIndexingMap(loops.filter), filterLayout);
  return layers::convolve(arrays, image, convert(arrange(filter), *body.filter),
                          window, groups);
}

/// Exchanges the least and the greatest.
static Value reverseOrder(ImplicitLocOpBuilder &b, ValueRange x) {
  if (isa<FloatType>(x[0].getType()))
    return arith::NegFOp::create(b, x[0]);
  return arith::XOrIOp::create(
      b, x[0], arith::ConstantIntOp::create(b, x[0].getType(), -1));
}

static Value widen(ImplicitLocOpBuilder &b, ValueRange x) {
  if (!isa<Float16Type, BFloat16Type>(x[0].getType()))
    return x[0];
  return arith::ExtFOp::create(b, b.getF32Type(), x[0]);
}

FailureOr<Value> WindowRewriter::pool() {
  layers::WindowSize size = {1, 1};
  for (auto [length, tap] : llvm::zip(size, filterLayout)) {
    FailureOr<int64_t> known =
        tap.empty() ? length : staticSizeOf(tap.front(), "size of its window");
    if (failed(known))
      return failure();
    length = *known;
  }
  layers::Samples image = readImage();
  if (isa<Float16Type, BFloat16Type>(getElementTypeOrSelf(image.values)))
    image.values = arrays.map(image.values, widen);
  if (body.reduction == Kind::addf || body.reduction == Kind::addi)
    return layers::sumPool(arrays, image, size, window);
  if (!llvm::is_contained({Kind::minimumf, Kind::mins, Kind::minu},
                          body.reduction))
    return layers::maxPool(arrays, image, size, window);
  image.values = arrays.map(image.values, reverseOrder);
  return arrays.map(layers::maxPool(arrays, image, size, window), reverseOrder);
}

/// Gives `result` an axis for each loop, and says which axis of `outs` that is.
Value WindowRewriter::split(Value result,
                            SmallVectorImpl<AffineExpr> &indices) {
  AffineMap map = op.getMatchingIndexingMap(init);
  auto axisOf = [&](unsigned loop) {
    return *map.getResultPosition(b.getAffineDimExpr(loop));
  };
  // An image may be larger than the result needs.
  for (int64_t axis : {1, 2})
    for (unsigned loop : resultLayout[axis])
      if (int64_t wanted = op.getShape(init)[axisOf(loop)];
          ShapedType::isStatic(wanted) &&
          wanted != cast<ShapedType>(result.getType()).getDimSize(axis))
        result = arrays.slice(result, axis, b.getIndexAttr(0),
                              b.getIndexAttr(wanted));

  ArrayBuilder::Sizes sizes;
  SmallVector<ReassociationIndices> runs;
  for (auto [joined, size] :
       llvm::zip_equal(resultLayout, arrays.sizesOf(result))) {
    size_t first = sizes.size();
    if (joined.size() <= 1)
      sizes.push_back(size);
    if (joined.empty())
      indices.push_back(b.getAffineConstantExpr(0));
    for (unsigned loop : joined) {
      indices.push_back(b.getAffineDimExpr(axisOf(loop)));
      if (joined.size() > 1)
        sizes.push_back(linalg::createFoldedDimOp(b, b.getLoc(), init->get(),
                                                  axisOf(loop)));
    }
    runs.push_back(llvm::to_vector<2>(llvm::seq<int64_t>(first, sizes.size())));
  }
  if (sizes.size() == resultLayout.size())
    return result;
  auto type = cast<RankedTensorType>(result.getType())
                  .clone(decomposeMixedValues(sizes).first);
  // A run-time size can only be split into run-time sizes.
  result = b.createOrFold<tensor::CastOp>(
      tensor::CollapseShapeOp::inferCollapsedType(type, runs), result);
  return tensor::ExpandShapeOp::create(b, type, result, runs, sizes);
}

/// Computes each element of `output` from that of `input` at `map`, and itself.
static linalg::GenericOp createLoop(ImplicitLocOpBuilder &b, Value input,
                                    AffineMap map, Value output,
                                    ArrayBuilder::Body body) {
  auto build = [&](OpBuilder &nested, Location loc, ValueRange elements) {
    ImplicitLocOpBuilder scalars(loc, nested);
    linalg::YieldOp::create(scalars, body(scalars, elements));
  };
  SmallVector<Type> results(isa<TensorType>(output.getType()) ? 1 : 0,
                            output.getType());
  SmallVector<AffineMap> maps{map, b.getMultiDimIdentityMap(map.getNumDims())};
  SmallVector<utils::IteratorType> loops(map.getNumDims(),
                                         utils::IteratorType::parallel);
  return linalg::GenericOp::create(b, results, input, output, maps, loops,
                                   build);
}

/// This is an op of its own, so that the next convolution can cancel it.
Value WindowRewriter::restoreLayout(Value result) {
  SmallVector<AffineExpr> indices;
  result = split(result, indices);
  unsigned rank = op.getRank(init);
  AffineMap map = AffineMap::get(rank, 0, indices, b.getContext());
  if (map.isIdentity())
    return result;
  ArrayBuilder::Sizes sizes(rank);
  for (auto [index, size] : llvm::zip_equal(indices, arrays.sizesOf(result)))
    if (auto axis = dyn_cast<AffineDimExpr>(index))
      sizes[axis.getPosition()] = size;
  Value empty = tensor::EmptyOp::create(b, sizes, getElementTypeOrSelf(result));
  return createLoop(b, result, map, empty,
                    [](ImplicitLocOpBuilder &, ValueRange x) { return x[0]; })
      .getResult(0);
}

/// Writing into `outs` also states that it has the sizes of `result`.
void WindowRewriter::store(Value result) {
  if (op.hasPureBufferSemantics()) {
    auto type = cast<RankedTensorType>(result.getType());
    result = bufferization::ToBufferOp::create(
        b, MemRefType::get(type.getShape(), type.getElementType()), result,
        /*read_only=*/true);
  }
  Type type = getElementTypeOrSelf(init->get());
  bool startsAnew =
      findFilling(init->get()) ==
      arith::getIdentityValueAttr(body.reduction, type, b, b.getLoc());
  auto combine = [&](ImplicitLocOpBuilder &scalars, ValueRange x) {
    Value element = x[0];
    if (!startsAnew)
      element = arith::getReductionOp(body.reduction, scalars, b.getLoc(),
                                      element, widen(scalars, x[1]));
    if (element.getType() != type)
      element = arith::TruncFOp::create(scalars, type, element);
    return element;
  };
  op->replaceAllUsesWith(createLoop(b, result,
                                    b.getMultiDimIdentityMap(op.getRank(init)),
                                    init->get(), combine));
  op->erase();
}

LogicalResult WindowRewriter::rewrite() {
  FailureOr<Value> result = body.filter ? convolve() : pool();
  if (failed(result))
    return failure();
  store(restoreLayout(*result));
  return success();
}

LogicalResult rewriteWindows(func::FuncOp function, SizeFixer fixSize) {
  for (auto op : llvm::to_vector(function.front().getOps<linalg::LinalgOp>())) {
    std::optional<LoopRoles> loops = findLoopRoles(op);
    if (!loops || !(op.hasPureTensorSemantics() || op.hasPureBufferSemantics()))
      continue;
    if (loops->slides.size() > 2)
      return emitError(op.getLoc())
             << "'" << op->getName() << "' moves a window along "
             << loops->slides.size() << " axes, and the limit is 2";
    if (llvm::is_contained(op.getShape(loops->filter), 0))
      return emitError(op.getLoc())
             << "'" << op->getName() << "' has an empty filter";
    FailureOr<WindowBody> body = readWindowBody(op, *loops);
    if (failed(body) ||
        failed(WindowRewriter(op, *loops, *body, fixSize).rewrite()))
      return failure();
  }
  return success();
}

} // namespace epifuse
