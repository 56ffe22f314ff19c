// Replaces a 3x3 convolution by an epifuse.winograd where that takes less time,
// and transforms its weights.

#include "BodyBuilder.h"
#include "Nest.h"
#include "Transforms.h"
#include "epifuse/Dialect/WinogradOp.h"
#include "epifuse/Support/Constants.h"

#include "mlir/IR/AsmState.h"
#include "mlir/IR/Matchers.h"

#include <array>
#include <cmath>
#include <cstring>

using namespace mlir;

namespace epifuse {

constexpr int64_t kTaps = 3;

namespace {

/// The constant K x O matrix of a convolution.
struct Filters {
  float at(int64_t tap, int64_t input, int64_t output) const {
    int64_t index =
        (((tap * inputs) + input) * depthStride) + (output * outputStride);
    float value = 0;
    std::memcpy(&value, bytes.data() + (index * sizeof value), sizeof value);
    return value;
  }

  ArrayRef<char> bytes;
  int64_t inputs = 0, outputs = 0;
  /// In elements.
  int64_t depthStride = 0, outputStride = 0;
};

} // namespace

static WindowsOp matchWindows(MatmulOp product) {
  auto windows = product.getLhs().getDefiningOp<WindowsOp>();
  auto isOne = [](int64_t step) { return step == 1; };
  auto isModest = [](int64_t padding) { return padding <= INT32_MAX; };
  if (!windows || product.getRhs().size() != 1 ||
      !getElementTypeOrSelf(windows.getImage()).isF32() ||
      !matchPattern(windows.getFill(), m_AnyZeroFloat()) ||
      staticShapeOf(windows)[WindowsOp::Group] != 1 ||
      ShapedType::isDynamic(staticShapeOf(windows.getImage()).back()) ||
      !isConstantIntValue(windows.getWindow()[0], kTaps) ||
      !isConstantIntValue(windows.getWindow()[1], kTaps) ||
      !llvm::all_of(windows.getStrides(), isOne) ||
      !llvm::all_of(windows.getDilations(), isOne) ||
      !llvm::all_of(windows.getBefore(), isModest))
    return {};
  return windows;
}

static std::optional<Filters> matchFilters(MatmulOp product, int64_t inputs) {
  OpOperand &weights = product.getRhsMutable()[0];
  Attribute constant;
  if (!getElementTypeOrSelf(weights.get()).isF32() ||
      !matchPattern(weights.get(), m_Constant(&constant)))
    return std::nullopt;
  Filters filters{.inputs = inputs};
  auto dense = dyn_cast<DenseElementsAttr>(constant);
  filters.bytes = dense ? dense.getRawData()
                        : cast<DenseResourceElementsAttr>(constant).getData();
  int64_t stride = dense && dense.isSplat() ? 0 : 1;
  int64_t depth = 0;
  for (auto [index, size] :
       llvm::reverse(llvm::zip(product.getIndexingMap(weights).getResults(),
                               staticShapeOf(weights.get())))) {
    if (index.isFunctionOfDim(product.getDepthLoop()))
      std::tie(filters.depthStride, depth) = std::pair(stride, size);
    else if (index.isFunctionOfDim(product.getColumnLoop()))
      std::tie(filters.outputStride, filters.outputs) = std::pair(stride, size);
    else if (size != 1)
      return std::nullopt;
    stride *= size;
  }
  if (depth != kTaps * kTaps * inputs || inputs == 0 || filters.outputs == 0)
    return std::nullopt;
  return filters;
}

/// The side of the patch that is quickest, or 0 for the direct convolution.
/// Costs are counted in multiply-adds.
static int64_t choosePatch(WindowsOp windows, const Filters &filters) {
  // Fetching a weight from memory, and transforming one element.
  constexpr double kFetch = 8;
  constexpr double kTransform = 10;
  // Fewer channels than these take a transform as long.
  constexpr int64_t kLanes = 16;
  // A size that comes at run time is taken from the usual networks, which halve
  // their images as they double their channels: 56 pixels at 64, and 7 at 512.
  int64_t usual = std::max<int64_t>(3584 / filters.inputs, 1);
  ArrayRef<int64_t> shape = staticShapeOf(windows);
  auto count = [&](int64_t patch) {
    auto along = [&](WindowsOp::Axis axis, int64_t guess, int64_t step) {
      return static_cast<double>(llvm::divideCeilSigned(
          ShapedType::isStatic(shape[axis]) ? shape[axis] : guess, step));
    };
    return along(WindowsOp::Batch, 1, 1) *
           along(WindowsOp::Down, usual, patch) *
           along(WindowsOp::Across, usual, patch);
  };
  auto matrix = static_cast<double>(filters.inputs * filters.outputs);
  auto channels = static_cast<double>(std::max(filters.inputs, kLanes) +
                                      std::max(filters.outputs, kLanes));
  int64_t best = 0;
  // A small gain is not worth the larger weights and errors.
  double least = 0.85 * kTaps * kTaps * (count(1) + kFetch) * matrix;
  for (int64_t patch : {2, 4}) {
    double cost = static_cast<double>((patch + 2) * (patch + 2)) *
                  (((count(patch) + kFetch) * matrix) +
                   (count(patch) * kTransform * channels));
    if (cost < least)
      std::tie(best, least) = std::pair(patch, cost);
  }
  return best;
}

using TapFactors = std::array<double, kTaps>;

/// For each point, its powers, divided by its distances from the other points.
static SmallVector<TapFactors> findTapFactors(int64_t patch) {
  SmallVector<double> points = {0};
  for (double point : winogradPairs(patch))
    points.append({point, -point});
  SmallVector<TapFactors> rows;
  for (double point : points) {
    double distances = 1;
    for (double other : points)
      distances *= other == point ? 1 : point - other;
    rows.push_back(
        {1 / distances, point / distances, point * point / distances});
  }
  rows.push_back({0, 0, 1});
  return rows;
}

/// Points x C x O, computed in double and rounded once. Null unless all are
/// finite, since an infinite weight would make NaNs of other results.
static TypedAttr transformFilters(const Filters &filters, int64_t patch,
                                  MLIRContext *context) {
  SmallVector<TapFactors> factors = findTapFactors(patch);
  auto type = RankedTensorType::get({std::ssize(factors) * std::ssize(factors),
                                     filters.inputs, filters.outputs},
                                    Float32Type::get(context));
  AsmResourceBlob blob =
      HeapAsmResourceBlob::allocate(storedBytesOf(type), alignof(float));
  auto *transformed = reinterpret_cast<float *>(blob.getMutableData().data());
  int64_t outputs = filters.outputs;
  // Three rows of all outputs, combined by one point's factors.
  auto combine = [&](const TapFactors &by, const double *rows, auto *result) {
    for (int64_t i : llvm::seq(outputs))
      result[i] = static_cast<std::remove_pointer_t<decltype(result)>>(
          (by[0] * rows[i]) + (by[1] * rows[outputs + i]) +
          (by[2] * rows[(2 * outputs) + i]));
  };
  std::vector<double> taps(kTaps * kTaps * outputs);
  std::vector<double> line(kTaps * outputs);
  for (int64_t input : llvm::seq(filters.inputs)) {
    // Column by column, so that the rows of one follow each other.
    double *next = taps.data();
    for (int64_t column : llvm::seq(kTaps))
      for (int64_t row : llvm::seq(kTaps))
        for (int64_t output : llvm::seq(outputs))
          *next++ = filters.at((row * kTaps) + column, input, output);
    int64_t point = 0;
    for (const TapFactors &down : factors) {
      for (int64_t column : llvm::seq(kTaps))
        combine(down, &taps[column * kTaps * outputs], &line[column * outputs]);
      for (const TapFactors &across : factors)
        combine(across, line.data(),
                transformed + (((point++ * filters.inputs) + input) * outputs));
    }
  }
  if (!llvm::all_of(ArrayRef(transformed, type.getNumElements()),
                    [](float weight) { return std::isfinite(weight); }))
    return {};
  return DenseResourceElementsAttr::get(type, "winograd", std::move(blob));
}

namespace {

class WinogradBuilder {
public:
  WinogradBuilder(MatmulOp product, WindowsOp windows)
      : product(product), windows(windows), b(product.getLoc(), product) {
    SmallVector<AffineExpr> own(product.getNumLoops(),
                                b.getAffineConstantExpr(0));
    AffineMap left = product.getIndexingMap(product.getLhsMutable());
    for (unsigned axis : llvm::seq<unsigned>(WindowsOp::Depth))
      if (auto loop = dyn_cast<AffineDimExpr>(left.getResult(axis)))
        own[loop.getPosition()] = b.getAffineDimExpr(axis);
    own[product.getColumnLoop()] = b.getAffineDimExpr(WinogradOp::Output);
    productLoops = AffineMap::get(kEpilogueLoops, 0, own, b.getContext());
  }

  /// Whether the product has no loops but those of the pixels and channels.
  bool hasOnlyPixels() {
    return llvm::all_of(llvm::zip(productLoops.getResults().drop_back(),
                                  product.getStaticExtents()),
                        [](auto loop) {
                          return isa<AffineDimExpr>(std::get<0>(loop)) ||
                                 std::get<1>(loop) == 1;
                        });
  }

  void build(TypedAttr weights, int64_t patch);

private:
  static constexpr unsigned kEpilogueLoops = WinogradOp::Output + 1;

  AffineMap mapOf(ArrayRef<unsigned> loops) {
    return AffineMap::getMultiDimMapWithTargets(WinogradOp::LoopCount, loops,
                                                b.getContext());
  }
  void buildProduct(Value points, Value weights, Value products);
  void buildEpilogue(ValueRange arrays, ArrayRef<AffineMap> maps);

  MatmulOp product;
  WindowsOp windows;
  ImplicitLocOpBuilder b;
  /// From the epilogue's loops.
  AffineMap productLoops;
};

} // namespace

void WinogradBuilder::buildProduct(Value points, Value weights,
                                   Value products) {
  OpBuilder::InsertionGuard guard(b);
  auto over = [&](ArrayRef<unsigned> loops) {
    return AffineMap::getMultiDimMapWithTargets(4, loops, b.getContext());
  };
  Operation *step = createProductStep(
      b, b.getLoc(),
      {.lhs = points,
       .rhs = weights,
       .outputs = products,
       .maps = {over({0, 1, 3}), over({0, 3, 2}), over({0, 1, 2})}});
  Block *body =
      b.createBlock(&step->getRegion(0), {}, b.getF32Type(), b.getLoc());
  YieldOp::create(b, body->getArgument(0));
}

/// `arrays` are the sums, the starts, the other inputs and the outputs.
void WinogradBuilder::buildEpilogue(ValueRange arrays,
                                    ArrayRef<AffineMap> maps) {
  size_t numOutputs = product.getOutputs().size();
  SmallVector kinds(kEpilogueLoops, utils::IteratorType::parallel);
  auto loop =
      linalg::GenericOp::create(b, arrays.drop_back(numOutputs),
                                arrays.take_back(numOutputs), maps, kinds);
  loop.getRegion().takeBody(product.getEpilogue());
  Block *body = loop.getBody();
  for (Value output : arrays.take_back(numOutputs))
    body->addArgument(getElementTypeOrSelf(output), b.getLoc());

  b.setInsertionPointToStart(body);
  if (!product.getStarts().empty()) {
    Value sum = body->getArgument(0);
    Value start =
        body->insertArgument(1U, getElementTypeOrSelf(arrays[1]), b.getLoc());
    if (!start.getType().isF32())
      start = arith::ExtFOp::create(b, b.getF32Type(), start);
    auto started = arith::AddFOp::create(b, start, sum);
    sum.replaceAllUsesExcept(started, started);
  }
  for (auto index : llvm::to_vector(body->getOps<IndexOp>())) {
    b.setInsertionPoint(index);
    index.replaceAllUsesWith(
        createPosition(b, b.getLoc(), productLoops.getResult(index.getDim())));
    index.erase();
  }
  Operation *yield = &body->back();
  b.setInsertionPointToEnd(body);
  linalg::YieldOp::create(b, yield->getOperands());
  yield->erase();
}

void WinogradBuilder::build(TypedAttr weights, int64_t patch) {
  using enum WinogradOp::Loop;
  SmallVector<AffineMap> epilogueMaps = {
      b.getMultiDimIdentityMap(kEpilogueLoops)};
  SmallVector<AffineMap> maps = {mapOf({Batch, ImageRow, ImageColumn, Input}),
                                 mapOf({Point, Input, Output})};
  AffineMap ofSums = mapOf({Batch, Row, Column, Output});
  // The starts, the inputs and the outputs follow the two matrices.
  for (OpOperand &operand : product->getOpOperands().drop_front(2)) {
    epilogueMaps.push_back(
        product.getIndexingMap(operand).compose(productLoops));
    maps.push_back(epilogueMaps.back().compose(ofSums));
  }
  maps.append(
      {mapOf({Point, Patch, Input}), mapOf({Point, Patch, Output}), ofSums});

  OperandRange inputs =
      product->getOperands().drop_front(2).drop_back(product.getNumResults());
  Value constant = arith::ConstantOp::create(b, weights);
  auto op = WinogradOp::create(
      b, product.getResultTypes(), windows.getImage(), constant, inputs,
      product.getOutputs(), b.getAffineMapArrayAttr(maps),
      static_cast<uint32_t>(patch),
      static_cast<uint32_t>(windows.getBefore()[0]),
      static_cast<uint32_t>(windows.getBefore()[1]), nullptr);

  Block *body = b.createBlock(&op.getSteps());
  for (Type type : op.getOperandTypes()) {
    auto tensor = dyn_cast<RankedTensorType>(type);
    body->addArgument(
        tensor ? MemRefType::get(tensor.getShape(), tensor.getElementType())
               : type,
        b.getLoc());
  }
  auto addArray = [&](ArrayRef<int64_t> shape) {
    return body->addArgument(MemRefType::get(shape, b.getF32Type()),
                             b.getLoc());
  };
  ArrayRef<int64_t> sizes = staticShapeOf(constant);
  ArrayRef<int64_t> places = staticShapeOf(windows);
  Value points = addArray({sizes[0], ShapedType::kDynamic, sizes[1]});
  Value products = addArray({sizes[0], ShapedType::kDynamic, sizes[2]});
  SmallVector<Value> arrays = {
      addArray({places[0], places[1], places[2], sizes[2]})};
  llvm::append_range(arrays, body->getArguments().drop_front(2).drop_back(3));
  buildProduct(points, body->getArgument(1), products);
  buildEpilogue(arrays, epilogueMaps);
  product->replaceAllUsesWith(op);
  product.erase();
}

void formWinograd(Block &block) {
  for (MatmulOp product : llvm::to_vector(block.getOps<MatmulOp>())) {
    WindowsOp windows = matchWindows(product);
    if (!windows)
      continue;
    std::optional<Filters> filters =
        matchFilters(product, staticShapeOf(windows.getImage()).back());
    int64_t patch = filters ? choosePatch(windows, *filters) : 0;
    WinogradBuilder builder(product, windows);
    if (!filters || patch == 0 || !builder.hasOnlyPixels())
      continue;
    if (TypedAttr weights =
            transformFilters(*filters, patch, product.getContext()))
      builder.build(weights, patch);
  }
  eraseUnusedOps(block);
}

} // namespace epifuse
