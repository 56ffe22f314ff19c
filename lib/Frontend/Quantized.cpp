#include "Quantized.h"

#include "epifuse/Dialect/QuantizedOps.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;

namespace epifuse::layers {

using Sizes = ArrayBuilder::Sizes;

static Value toF32(ImplicitLocOpBuilder &b, Value element) {
  if (element.getType().isInteger())
    return arith::SIToFPOp::create(b, b.getF32Type(), element);
  if (element.getType().isF32())
    return element;
  return arith::ExtFOp::create(b, b.getF32Type(), element);
}

/// The form that upstream's ops can spell, and other tools can therefore read.
static Value multiplyInLinalg(ArrayBuilder &arrays, Value x,
                              const QuantizedWeights &weights) {
  Value right = arrays.map(
      {weights.values, arrays.repeatRows(weights.scales, weights.values)},
      [](ImplicitLocOpBuilder &b, ValueRange elements) -> Value {
        Value weight = toF32(b, elements[0]);
        return arith::MulFOp::create(b, weight, toF32(b, elements[1]));
      });
  if (!getElementTypeOrSelf(x).isF32())
    x = arrays.map(x, [](ImplicitLocOpBuilder &b, ValueRange elements) {
      return toF32(b, elements[0]);
    });
  return arrays.matmul(x, right);
}

static void assertGroups(ArrayBuilder &arrays,
                         const QuantizedWeights &weights) {
  ImplicitLocOpBuilder &b = arrays.builder();
  auto rowsOf = [&](Value array) {
    Sizes sizes = arrays.sizesOf(array);
    return getValueOrCreateConstantIndexOp(
        b, b.getLoc(), sizes.size() < 2 ? b.getIndexAttr(1) : sizes.end()[-2]);
  };
  auto number = [&](int64_t value) -> Value {
    return arith::ConstantIndexOp::create(b, value);
  };
  auto assertEqual = [&](Value left, Value right, StringRef message) {
    cf::AssertOp::create(
        b, arith::CmpIOp::create(b, arith::CmpIPredicate::eq, left, right),
        message);
  };
  Value depth = rowsOf(weights.values);
  Value groups = rowsOf(weights.scales);
  if (weights.group) {
    Value padded = arith::AddIOp::create(b, depth, number(weights.group - 1));
    assertEqual(groups,
                arith::DivUIOp::create(b, padded, number(weights.group)),
                "dequant's scales must have a row for each group");
    return;
  }
  Value each = arith::DivUIOp::create(
      b, depth, arith::MaxUIOp::create(b, groups, number(1)));
  assertEqual(arith::MulIOp::create(b, groups, each), depth,
              "the rows of dequant's scales must divide those of its weights");
}

Value multiplyQuantized(ArrayBuilder &arrays, Value x,
                        const QuantizedWeights &weights,
                        Activations activations) {
  if (activations == Activations::Floats && !weights.zeroPoints &&
      !weights.isUnsigned && !weights.group)
    return multiplyInLinalg(arrays, x, weights);
  assertGroups(arrays, weights);

  ImplicitLocOpBuilder &b = arrays.builder();
  Sizes left = arrays.sizesOf(x);
  Sizes right = arrays.sizesOf(weights.values);
  size_t leftMatrix = std::min<size_t>(left.size(), 2);
  Sizes sizes(std::max(left.size() - leftMatrix, right.size() - 2),
              b.getIndexAttr(1));
  for (ArrayRef<OpFoldResult> own :
       {ArrayRef(left).drop_back(leftMatrix), ArrayRef(right).drop_back(2)})
    for (auto [size, given] : zip(reverse(sizes), reverse(own)))
      if (isOneInteger(size))
        size = given;
  unsigned batches = sizes.size();
  if (leftMatrix == 2)
    sizes.push_back(left.end()[-2]);
  sizes.push_back(right.back());
  unsigned depth = sizes.size();
  Sizes extents = sizes;
  Sizes scales = arrays.sizesOf(weights.scales);
  extents.append(
      {left.back(), scales.size() < 2 ? b.getIndexAttr(1) : scales.end()[-2]});

  // An array's last axes are these loops, and any others are batches.
  SmallVector<AffineMap> maps;
  auto addMap = [&](Value array, unsigned down, unsigned across) {
    Sizes own = arrays.sizesOf(array);
    auto loops = llvm::to_vector(llvm::seq(batches));
    loops.append({down, across});
    SmallVector<AffineExpr> indices;
    for (auto [size, loop] : zip(own, ArrayRef(loops).take_back(own.size())))
      indices.push_back(loop != depth && isOneInteger(size) &&
                                !isOneInteger(extents[loop])
                            ? b.getAffineConstantExpr(0)
                            : b.getAffineDimExpr(loop));
    maps.push_back(AffineMap::get(depth + 2, 0, indices, b.getContext()));
  };
  Value zeros =
      weights.zeroPoints ? arrays.asTensor(weights.zeroPoints) : Value();
  addMap(x, batches, depth);
  addMap(weights.values, depth, depth - 1);
  addMap(weights.scales, depth + 1, depth - 1);
  if (zeros)
    addMap(zeros, depth + 1, depth - 1);
  maps.push_back(b.getMultiDimIdentityMap(depth + 2).getSliceMap(0, depth));

  Value output = tensor::EmptyOp::create(b, sizes, b.getF32Type());
  return GroupedProductOp::create(
      b, output.getType(), x, weights.values, weights.scales, zeros, output,
      /*planes=*/ValueRange(), /*summaries=*/Value(),
      b.getAffineMapArrayAttr(maps), static_cast<uint64_t>(weights.group),
      activations == Activations::Quantized, weights.isUnsigned);
}

} // namespace epifuse::layers
