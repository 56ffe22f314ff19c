#include "epifuse/Frontend/QuantizeWeights.h"

#include "Quantized.h"
#include "epifuse/Support/Constants.h"
#include "epifuse/Support/Error.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/Matchers.h"
#include "mlir/Transforms/RegionUtils.h"
#include "llvm/Support/FormatVariadic.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>

using namespace mlir;
using llvm::Expected;

namespace epifuse {

static constexpr int64_t kGroup = 32;

namespace {
/// A constant of floats, read as K x N.
struct Matrix {
  ElementsAttr elements;
  bool isTransposed = false;
};

/// What stands for a Matrix.
struct Rounded {
  Array values, scales;
  double error = 0;
};

using Group = std::array<float, kGroup>;
} // namespace

/// Whether the op gives its one input's elements, perhaps in a wider float.
static bool onlyWidens(linalg::GenericOp op) {
  if (op.getNumDpsInputs() != 1 || op.getNumDpsInits() != 1 ||
      op.getNumReductionLoops() != 0)
    return false;
  Value element = op.getBody()->getTerminator()->getOperand(0);
  if (auto widening = element.getDefiningOp<arith::ExtFOp>())
    element = widening.getIn();
  return element == op.getBody()->getArgument(0);
}

/// Follows `value` through transpositions, widenings, and the axes in front
/// that a batch of products repeats it along.
static std::optional<Matrix> findMatrix(Value value, bool isTransposed) {
  auto type = dyn_cast<RankedTensorType>(value.getType());
  if (!type || type.getRank() < 2)
    return std::nullopt;
  ElementsAttr elements;
  if (matchPattern(value, m_Constant(&elements))) {
    Type element = type.getElementType();
    auto resource = dyn_cast<DenseResourceElementsAttr>(elements);
    if (type.getNumElements() == 0 ||
        llvm::any_of(type.getShape().drop_back(2),
                     [](int64_t size) { return size != 1; }) ||
        !(element.isF32() || element.isF16() || element.isBF16()) ||
        (resource ? !hasElements(resource) : !isa<DenseElementsAttr>(elements)))
      return std::nullopt;
    return Matrix{elements, isTransposed};
  }
  if (isa_and_present<tensor::CollapseShapeOp, tensor::ExpandShapeOp>(
          value.getDefiningOp())) {
    Value source = value.getDefiningOp()->getOperand(0);
    ArrayRef<int64_t> shape = cast<ShapedType>(source.getType()).getShape();
    return shape.take_back(2) == type.getShape().take_back(2)
               ? findMatrix(source, isTransposed)
               : std::nullopt;
  }
  auto op = value.getDefiningOp<linalg::LinalgOp>();
  auto generic = value.getDefiningOp<linalg::GenericOp>();
  if (!op || !(isa<linalg::TransposeOp, linalg::BroadcastOp>(op) ||
               (generic && onlyWidens(generic))))
    return std::nullopt;
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  ArrayRef<AffineExpr> from = maps.front().getResults().take_back(2);
  ArrayRef<AffineExpr> to = maps.back().getResults().take_back(2);
  bool swaps = llvm::equal(from, llvm::reverse(to));
  if (from != to && !swaps)
    return std::nullopt;
  return findMatrix(op.getDpsInputs().front(), isTransposed != swaps);
}

/// The weights of `op`, if it is numpy.matmul with one matrix on the right.
static std::optional<Matrix> findWeights(linalg::LinalgOp op) {
  if (!isa<linalg::MatmulOp, linalg::BatchMatmulOp, linalg::ContractOp>(op) ||
      op->hasAttr(layers::kKeepsFloatsAttr) || !op.hasPureTensorSemantics() ||
      op.getNumReductionLoops() != 1 || op.getNumLoops() < 2 ||
      !getElementTypeOrSelf(op->getResult(0)).isF32())
    return std::nullopt;
  Type left = getElementTypeOrSelf(op->getOperand(0));
  unsigned depth = op.getNumLoops() - 1;
  auto loops = AffineMap::getMultiDimIdentityMap(depth + 1, op.getContext());
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  if (!(left.isF32() || left.isF16() || left.isBF16()) ||
      maps[0] !=
          loops.dropResult(depth - 1).getMinorSubMap(maps[0].getNumResults()) ||
      maps[2] != loops.dropResult(depth))
    return std::nullopt;
  ArrayRef<AffineExpr> right = maps[1].getResults().take_back(2);
  ArrayRef<AffineExpr> columnsFirst = loops.getResults().take_back(2);
  if (right != columnsFirst && !llvm::equal(right, llvm::reverse(columnsFirst)))
    return std::nullopt;
  return findMatrix(op->getOperand(1), right == columnsFirst);
}

static float readFloat(const char *place, Type type) {
  if (type.isF32()) {
    float value = 0;
    std::memcpy(&value, place, sizeof value);
    return value;
  }
  uint16_t half = 0;
  std::memcpy(&half, place, sizeof half);
  uint32_t bits = half;
  if (type.isBF16())
    return std::bit_cast<float>(bits << 16);
  // An f16 in the place of an f32 is 2^112 times too small.
  uint32_t magnitude = bits & 0x7fff;
  float value = magnitude >= 0x7c00
                    ? NAN
                    : std::bit_cast<float>(magnitude << 13) * 0x1p112F;
  return magnitude == bits ? value : -value;
}

/// The nearest bf16, with ties away from zero.
static float roundToBF16(float value) {
  return std::bit_cast<float>((std::bit_cast<uint32_t>(value) + 0x8000) &
                              0xffff0000);
}

/// Sets `codes`, which are from -`most` - 1 to `most`, and gives the sum of the
/// squared errors in steps of `scale`.
static float encode(const Group &weights, float scale, float most,
                    Group &codes) {
  // Floats around this one are integers.
  constexpr float kShift = 0x3p22F;
  constexpr size_t kChains = 4;
  Group squares;
  for (size_t k = 0; k < kGroup; ++k) {
    float steps = weights[k] / scale;
    codes[k] = (std::min(std::max(steps, -most - 1), most) + kShift) - kShift;
    squares[k] = (steps - codes[k]) * (steps - codes[k]);
  }
  std::array<float, kChains> sums{};
  for (size_t k = 0; k < kGroup; ++k)
    sums[k % kChains] += squares[k];
  return sums[0] + sums[1] + sums[2] + sums[3];
}

/// Sets `codes`, and gives their scale and the sum of their squared errors.
static std::pair<float, double> roundGroup(const Group &weights,
                                           ElementType type, Group &codes) {
  // The codes that the weight of the largest magnitude is tried at. Four bits
  // have one more below zero, and clipping that weight may pay for the others.
  static constexpr std::array kNibbleEnds = {-8.0F, -7.5F, -8.5F, -7.0F};
  static constexpr float kByteEnd = 127;
  bool isByte = type == ElementType::I8;
  float extreme = 0;
  for (float weight : weights)
    extreme = std::abs(weight) > std::abs(extreme) ? weight : extreme;

  std::pair<float, double> best = {0, INFINITY};
  for (float end : isByte ? ArrayRef(kByteEnd) : ArrayRef(kNibbleEnds)) {
    float scale = roundToBF16(extreme / end);
    // Any scale serves weights that are too small for one.
    scale = std::isnormal(scale) ? scale : 0x1p-126F;
    Group tried;
    double error = double{scale} * scale *
                   encode(weights, scale, isByte ? kByteEnd : 7, tried);
    if (!(error >= best.second)) {
      best = {scale, error};
      codes = tried;
    }
  }
  return best;
}

static Expected<Rounded> roundMatrix(const Matrix &matrix, ElementType type,
                                     StringRef name) {
  ArrayRef<int64_t> stored =
      matrix.elements.getShapedType().getShape().take_back(2);
  int64_t depth = stored[matrix.isTransposed ? 1 : 0];
  int64_t columns = stored[matrix.isTransposed ? 0 : 1];
  int64_t groups = llvm::divideCeilSigned(depth, kGroup);
  Rounded result;
  if (llvm::Error error =
          Array::allocate(type, {depth, columns}).moveInto(result.values))
    return error;
  if (llvm::Error error = Array::allocate(ElementType::BF16, {groups, columns})
                              .moveInto(result.scales))
    return error;

  auto dense = dyn_cast<DenseElementsAttr>(matrix.elements);
  ArrayRef<char> bytes =
      dense ? dense.getRawData()
            : cast<DenseResourceElementsAttr>(matrix.elements).getData();
  Type element = matrix.elements.getElementType();
  int64_t width =
      dense && dense.isSplat() ? 0 : element.getIntOrFloatBitWidth() / CHAR_BIT;
  int64_t down = matrix.isTransposed ? width : width * columns;
  int64_t across = matrix.isTransposed ? width * depth : width;
  MutableArrayRef<int8_t> values = result.values.elements<int8_t>();
  MutableArrayRef<uint16_t> scales = result.scales.elements<uint16_t>();
  double squares = 0;
  double errors = 0;
  for (int64_t group : llvm::seq(groups)) {
    int64_t first = group * kGroup;
    int64_t count = std::min(kGroup, depth - first);
    for (int64_t column : llvm::seq(columns)) {
      Group weights{};
      for (int64_t k : llvm::seq(count)) {
        weights[k] = readFloat(&bytes[((first + k) * down) + (column * across)],
                               element);
        squares += double{weights[k]} * weights[k];
      }
      if (!std::isfinite(squares))
        return inputError("the weights of '" + name +
                          "' hold NaN or infinity, and cannot be quantized");
      Group codes{};
      auto [scale, error] = roundGroup(weights, type, codes);
      errors += error;
      scales[(group * columns) + column] =
          static_cast<uint16_t>(std::bit_cast<uint32_t>(scale) >> 16);
      for (int64_t k : llvm::seq(count))
        values[((first + k) * columns) + column] =
            static_cast<int8_t>(codes[k]);
    }
  }
  result.error = squares == 0 ? 0 : std::sqrt(errors / squares);
  return result;
}

/// That of its node, or else that of its weights, or else its number.
static std::string nameOfLayer(Operation *op, const Matrix &weights,
                               size_t index) {
  if (auto node = dyn_cast<NameLoc>(op->getLoc()))
    return node.getName().str();
  if (auto resource = dyn_cast<DenseResourceElementsAttr>(weights.elements))
    return resource.getRawHandle().getKey().str();
  return "product " + std::to_string(index + 1);
}

static void replaceProduct(ArrayBuilder &arrays, linalg::LinalgOp op,
                           const Rounded &weights) {
  Value product = layers::multiplyQuantized(
      arrays, op->getOperand(0),
      {.values = arrays.constant(weights.values, "quantized"),
       .scales = arrays.constant(weights.scales, "scales"),
       .group = kGroup},
      layers::Activations::Quantized);
  Value start = op.getDpsInits().front();
  // The weights may have had more axes than the left matrix.
  if (cast<ShapedType>(product.getType()).getRank() <
      cast<ShapedType>(start.getType()).getRank())
    product = arrays.broadcastTo(product, arrays.sizesOf(start));
  auto fill = start.getDefiningOp<linalg::FillOp>();
  if (!matchPattern(fill ? fill.value() : start, m_AnyZeroFloat()))
    product = arrays.map({product, start},
                         [](ImplicitLocOpBuilder &b, ValueRange x) -> Value {
                           return arith::AddFOp::create(b, x[0], x[1]);
                         });
  if (product.getType() != start.getType())
    product =
        tensor::CastOp::create(arrays.builder(), start.getType(), product);
  op->replaceAllUsesWith(ValueRange(product));
  op->erase();
}

Expected<QuantizedLayers> quantizeWeights(ModuleOp module, ElementType type) {
  SmallVector<std::pair<linalg::LinalgOp, Matrix>> products;
  module.walk([&](linalg::LinalgOp op) {
    if (std::optional<Matrix> weights = findWeights(op))
      products.emplace_back(op, *weights);
  });
  if (products.empty())
    return inputError(
        "there is nothing to quantize, since no product has a constant matrix "
        "of floats on its right; constants are a file's own weights, and "
        "operands given as data to compile, verify or explain");

  ImplicitLocOpBuilder b(module.getLoc(), module.getContext());
  ArrayBuilder arrays(b);
  QuantizedLayers report{type, {}};
  // Layers that share their weights go on sharing them.
  llvm::DenseMap<std::pair<Attribute, unsigned>, Rounded> known;
  for (auto &[op, matrix] : products) {
    std::string name = nameOfLayer(op, matrix, report.layers.size());
    auto [entry, isNew] =
        known.try_emplace({matrix.elements, matrix.isTransposed ? 1U : 0U});
    Rounded &weights = entry->second;
    if (isNew)
      if (llvm::Error error = roundMatrix(matrix, type, name).moveInto(weights))
        return error;
    report.layers.push_back({name, weights.values.shape()[0],
                             weights.values.shape()[1], weights.error});
    b.setLoc(op->getLoc());
    b.setInsertionPoint(op);
    replaceProduct(arrays, op, weights);
  }
  IRRewriter rewriter(module.getContext());
  (void)runRegionDCE(rewriter, module->getRegions());
  return report;
}

void print(llvm::raw_ostream &stream, const QuantizedLayers &quantized) {
  stream << llvm::formatv("Weights in {0}, in groups of {1}, with the error of "
                          "each layer's:\n",
                          nameOf(quantized.type), kGroup);
  for (const QuantizedLayer &layer : quantized.layers)
    stream << llvm::formatv(
        "  {0,6:p2}  {1,11}  {2}\n", layer.error,
        llvm::formatv("{0}x{1}", layer.depth, layer.columns).str(), layer.name);
}

} // namespace epifuse
