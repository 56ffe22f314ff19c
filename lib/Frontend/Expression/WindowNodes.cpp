// Convolutions and pools. How their windows move comes from the checker.

#include "NodeBuilder.h"

#include "../TransposedConvolution.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using llvm::Expected;

namespace epifuse {

static bool isByte(ElementType type) {
  return type == ElementType::I8 || type == ElementType::U8;
}

static layers::Samples samplesOf(TypedArray array) {
  return {.values = array.value, .isUnsigned = array.type == ElementType::U8};
}

Expected<TypedArray> NodeBuilder::buildConvolution(const Node &node) {
  TypedArray image = values[node.arguments[0]];
  TypedArray weights = values[node.arguments[1]];
  bool hasFloats = isFloat(image.type) || isFloat(weights.type);
  if (!hasFloats && !(isByte(image.type) && isByte(weights.type)))
    return errorAt(program.source, node.token,
                   llvm::formatv("{0} takes floats or bytes, not {1} and {2}; "
                                 "f32(...), i8(...) and u8(...) convert",
                                 node.token, nameOf(image.type),
                                 nameOf(weights.type)));
  for (TypedArray *side : {&image, &weights})
    if (hasFloats && !isFloat(side->type))
      *side = {convert(*side, ElementType::F32)};
  const WindowPlan &plan = checked.windows.at(current());
  auto *convolve = node.kind == Node::Kind::Convolution
                       ? layers::convolve
                       : layers::convolveTransposed;
  return TypedArray{convolve(arrays, samplesOf(image), samplesOf(weights),
                             plan.window, plan.groups),
                    hasFloats ? ElementType::F32 : ElementType::I32};
}

TypedArray NodeBuilder::buildPool(const Node &node) {
  const WindowPlan &plan = checked.windows.at(current());
  TypedArray image = values[node.arguments[0]];
  bool isMax = node.kind == Node::Kind::MaxPool;
  if (!isByte(image.type) && (!isMax || isFloat(image.type)))
    image = {convert(image, ElementType::F32)};
  if (isMax)
    return {layers::maxPool(arrays, samplesOf(image), plan.size, plan.window),
            image.type};

  TypedArray sums{
      layers::sumPool(arrays, samplesOf(image), plan.size, plan.window),
      isByte(image.type) ? ElementType::I32 : ElementType::F32};
  Value count = arrays.scalar(static_cast<double>(plan.size[0] * plan.size[1]),
                              ElementType::F32);
  return {arrays.map({convert(sums, ElementType::F32), count},
                     [](ImplicitLocOpBuilder &b, ValueRange x) -> Value {
                       return arith::DivFOp::create(b, x[0], x[1]);
                     })};
}

} // namespace epifuse
