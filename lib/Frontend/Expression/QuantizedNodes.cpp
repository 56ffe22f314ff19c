// `quantize` and `dequant`, which mean something only as the sides of a `@`.

#include "../Quantized.h"
#include "NodeBuilder.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using llvm::Expected;

namespace epifuse {

namespace {
enum Argument : uint8_t { Weights, Scales, ZeroPoints };
} // namespace

static bool isNarrowInteger(ElementType type) {
  return !isFloat(type) && bytesOf(type) == 1;
}

llvm::Error NodeBuilder::checkIsArray(unsigned node) const {
  if (nodes[node].kind == Node::Kind::Dequantize)
    return errorAt(program.source, nodes[node].token,
                   "dequant can only be the right side of '@', as in "
                   "x @ dequant(w, scales) or x @ dequant(w.T, scales.T)");
  if (nodes[node].kind == Node::Kind::Quantize)
    return errorAt(program.source, nodes[node].token,
                   "quantize can only be the left side of a '@' whose right "
                   "side gives the groups: quantize(x) @ dequant(w, scales)");
  return llvm::Error::success();
}

Expected<TypedArray> NodeBuilder::buildQuantizedProduct(const Node &node) {
  unsigned left = node.arguments[0];
  bool quantizes = nodes[left].kind == Node::Kind::Quantize;
  if (quantizes)
    left = nodes[left].arguments[0];
  if (llvm::Error error = checkIsArray(left))
    return error;

  const Node &call = nodes[node.arguments[1]];
  TypedArray weights = values[call.arguments[Weights]];
  TypedArray scales = values[call.arguments[Scales]];
  if (!isNarrowInteger(weights.type) || !isFloat(scales.type))
    return errorAt(program.source, call.token,
                   llvm::formatv("dequant takes weights of u8, u4, i8 or i4 "
                                 "and scales of f32, f16 or bf16, not {0} and "
                                 "{1}",
                                 nameOf(weights.type), nameOf(scales.type)));

  Value zeroPoints;
  if (unsigned given = call.arguments[ZeroPoints];
      nodes[given].kind != Node::Kind::None) {
    Expected<TypedArray> zeros = argumentFor(given, ElementType::I32);
    if (!zeros)
      return zeros;
    if (isFloat(zeros->type))
      return errorAt(program.source, call.token,
                     "the zero points of dequant are integers, not " +
                         nameOf(zeros->type));
    bool isReadAsItIs =
        isNarrowInteger(zeros->type) &&
        isUnsignedInteger(zeros->type) == isUnsignedInteger(weights.type);
    if (isNibble(zeros->type) && !isReadAsItIs)
      return errorAt(program.source, call.token,
                     "four-bit zero points must have the sign of the weights; "
                     "give them as i8, u8 or i32");
    zeroPoints =
        isReadAsItIs ? zeros->value : convert(*zeros, ElementType::I32);
  }

  return TypedArray{layers::multiplyQuantized(
      arrays, isFloat(values[left].type) ? values[left].value : asFloat(left),
      {.values = weights.value,
       .scales = scales.value,
       .zeroPoints = zeroPoints,
       .isUnsigned = isUnsignedInteger(weights.type),
       .group = call.integer.value_or(0)},
      quantizes ? layers::Activations::Quantized
                : layers::Activations::Floats)};
}

} // namespace epifuse
