#include "NodeBuilder.h"

#include "../Casts.h"
#include "../Functions.h"
#include "epifuse/Sizes/Materialize.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using llvm::Expected;

namespace epifuse {

static bool isCallOf(const Node &node, StringRef name) {
  return node.function && node.function->name == name;
}

static bool multipliesQuantized(const Node &node, ArrayRef<Node> nodes) {
  return node.kind == Node::Kind::Matmul &&
         nodes[node.arguments[1]].kind == Node::Kind::Dequantize;
}

static bool fits(const Node &literal, ElementType type) {
  auto [least, greatest] = rangeOf(type);
  return literal.integer >= least && literal.integer <= greatest;
}

ElementType NodeBuilder::commonType(ArrayRef<unsigned> meeting) const {
  std::optional<ElementType> type;
  bool hasSizes = false;
  for (unsigned node : meeting) {
    hasSizes |= !nodes[node].isIntegerLiteral;
    if (nodes[node].isWhole())
      continue;
    if (isFloat(values[node].type))
      return ElementType::F32;
    if (type != ElementType::I64)
      type = values[node].type == ElementType::I64 ? ElementType::I64
                                                   : ElementType::I32;
  }
  return type.value_or(hasSizes ? ElementType::I64 : ElementType::F32);
}

OpFoldResult NodeBuilder::sizeOf(const Extent &extent) {
  ImplicitLocOpBuilder &b = arrays.builder();
  return materialize(b, b.getLoc(), checked.facts.declared(extent),
                     [&](unsigned variable) -> Value {
                       auto [operand, axis] = checked.facts.origins()[variable];
                       return tensor::DimOp::create(b, operands[operand], axis);
                     });
}

ArrayBuilder::Sizes NodeBuilder::sizesOf(ArrayRef<Extent> shape) {
  return llvm::map_to_vector(
      shape, [&](const Extent &extent) { return sizeOf(extent); });
}

Value NodeBuilder::indexOf(const Extent &extent) {
  ImplicitLocOpBuilder &b = arrays.builder();
  return getValueOrCreateConstantIndexOp(b, b.getLoc(), sizeOf(extent));
}

TypedArray NodeBuilder::numberOf(const Extent &extent, ElementType type) {
  if (std::optional<int64_t> value = checked.facts.valueOf(extent);
      value && llvm::isInt<32>(*value))
    return {arrays.scalar(static_cast<double>(*value), type), type};
  auto body = [&](ImplicitLocOpBuilder &b, ValueRange x) {
    return castElement(b, arith::IndexCastOp::create(b, b.getI64Type(), x[0]),
                       ElementType::I64, type);
  };
  return {arrays.map(indexOf(extent), body), type};
}

void NodeBuilder::check(const Assumption &assumption) {
  ImplicitLocOpBuilder &b = arrays.builder();
  Value value = indexOf(assumption.extent);
  cf::AssertOp::create(
      b, arith::CmpIOp::create(b, arith::CmpIPredicate::sge, value, indexOf(0)),
      assumption.message);
}

Expected<TypedArray> NodeBuilder::argumentFor(unsigned node, ElementType type) {
  const Node &literal = nodes[node];
  if (literal.isWhole() && !literal.isIntegerLiteral)
    return numberOf(checked.wholes.at(node), type);
  if (!literal.isIntegerLiteral || isFloat(type))
    return values[node];
  if (!fits(literal, type))
    return errorAt(program.source, literal.token,
                   "this number meets an integer, but is no " + nameOf(type) +
                       "; give it a point to compute in f32");
  ImplicitLocOpBuilder &b = arrays.builder();
  return TypedArray{
      arith::ConstantIntOp::create(b, mlirTypeOf(type, b), *literal.integer),
      type};
}

Value NodeBuilder::asFloat(unsigned node) {
  if (nodes[node].kind == Node::Kind::None)
    return nullptr;
  return convert(llvm::cantFail(argumentFor(node, ElementType::F32)),
                 ElementType::F32);
}

Value NodeBuilder::convert(TypedArray array, ElementType type) {
  if (array.type == type && !isNibble(type))
    return array.value;
  return arrays.map(array.value, [&](ImplicitLocOpBuilder &b, ValueRange x) {
    return castElement(b, x[0], array.type, type);
  });
}

Expected<TypedArray> NodeBuilder::buildElementwise(const Node &node) {
  const ElementwiseFunction &function = *node.function;
  // What `where` tests is computed apart from what it chooses between. A
  // comparison selects directly, with no 0 or 1 in between.
  ArrayRef<unsigned> arguments = node.arguments;
  ArrayRef<unsigned> tested;
  std::optional<Comparison> test;
  if (isCallOf(node, "where")) {
    tested = arguments.take_front();
    arguments = arguments.drop_front();
    const Node &condition = nodes[tested.front()];
    if (condition.function)
      test = condition.function->comparison;
    if (test)
      tested = condition.arguments;
  }
  ElementType testType = commonType(tested);
  ElementType type =
      function.takesIntegers ? commonType(arguments) : ElementType::F32;
  if (all_of(arguments, [&](unsigned i) { return nodes[i].isIntegerLiteral; }))
    type = testType;

  SmallVector<Value> inputs;
  SmallVector<std::pair<ElementType, ElementType>> casts;
  for (auto [alike, common] :
       {std::pair{tested, testType}, std::pair{arguments, type}})
    for (unsigned argument : alike) {
      Expected<TypedArray> input = argumentFor(argument, common);
      if (!input)
        return input;
      inputs.push_back(input->value);
      casts.emplace_back(input->type, common);
    }
  auto body = [&](ImplicitLocOpBuilder &b, ValueRange elements) -> Value {
    SmallVector<Value> x;
    for (auto [element, cast] : zip_equal(elements, casts))
      x.push_back(castElement(b, element, cast.first, cast.second));
    if (!test)
      return function.build(b, x);
    return arith::SelectOp::create(b, test->build(b, x[0], x[1]), x[2], x[3]);
  };
  return TypedArray{arrays.map(inputs, body), type};
}

TypedArray NodeBuilder::buildCast(const Node &node) {
  // A cast to an integer rounds anyway, and one to u8 is a relu.
  unsigned source = node.arguments.front();
  while ((isCallOf(nodes[source], "round") && !isFloat(node.type)) ||
         (isCallOf(nodes[source], "relu") && node.type == ElementType::U8))
    source = nodes[source].arguments.front();
  TypedArray value = values[source];
  ElementType word =
      node.type == ElementType::I64 ? node.type : ElementType::I32;
  if (fits(nodes[source], word))
    value = llvm::cantFail(argumentFor(source, word));
  return {convert(value, node.type), holderOf(node.type)};
}

Expected<TypedArray> NodeBuilder::build(const Node &node) {
  switch (node.kind) {
  case Node::Kind::Operand:
    return TypedArray{operands[node.operand],
                      program.operands[node.operand].elementType};
  case Node::Kind::Literal:
    return TypedArray{arrays.scalar(*node.number, ElementType::F32)};
  case Node::Kind::Elementwise:
    return buildElementwise(node);
  case Node::Kind::Cast:
    return buildCast(node);
  case Node::Kind::Matmul: {
    if (multipliesQuantized(node, nodes))
      return buildQuantizedProduct(node);
    ElementType type = commonType(node.arguments);
    Value left = convert(values[node.arguments[0]], type);
    Value right = convert(values[node.arguments[1]], type);
    return TypedArray{arrays.matmul(left, right), type};
  }
  case Node::Kind::Transpose:
  case Node::Kind::MatrixTranspose: {
    auto [value, type] = values[node.arguments[0]];
    return TypedArray{arrays.transpose(value), type};
  }
  case Node::Kind::Sum:
  case Node::Kind::Mean:
  case Node::Kind::Max:
  case Node::Kind::Min:
  case Node::Kind::Argmax:
  case Node::Kind::Argmin:
    return buildReduction(node);
  case Node::Kind::Softmax:
  case Node::Kind::LogSoftmax:
  case Node::Kind::LayerNorm:
  case Node::Kind::RmsNorm:
  case Node::Kind::Attention:
    return buildLayer(node);
  case Node::Kind::Convolution:
  case Node::Kind::TransposedConvolution:
    return buildConvolution(node);
  case Node::Kind::MaxPool:
  case Node::Kind::AveragePool:
    return buildPool(node);
  case Node::Kind::Index:
    return buildIndex(node);
  case Node::Kind::Concat:
    return buildConcat(node);
  case Node::Kind::Reshape:
  case Node::Kind::Permute:
  case Node::Kind::SwapAxes:
  case Node::Kind::BroadcastTo:
    return buildView(node);
  case Node::Kind::Arange:
    return buildArange();
  case Node::Kind::Length:
  case Node::Kind::Formula:
    return numberOf(checked.wholes.at(current()), ElementType::I64);
  case Node::Kind::Dequantize:
  case Node::Kind::Quantize:
  case Node::Kind::Shape:
  case Node::Kind::Tuple:
  case Node::Kind::None:
    return TypedArray();
  }
  llvm_unreachable("unknown kind of node");
}

llvm::Error NodeBuilder::add(const Node &node) {
  if (!multipliesQuantized(node, nodes))
    for (unsigned argument : node.arguments)
      if (llvm::Error error = checkIsArray(argument))
        return error;
  Expected<TypedArray> value = build(node);
  if (!value)
    return value.takeError();
  values.push_back(*value);
  return llvm::Error::success();
}

Expected<TypedArray> NodeBuilder::result(unsigned node) const {
  if (llvm::Error error = checkIsArray(node))
    return error;
  return TypedArray{arrays.asTensor(values[node].value), values[node].type};
}

} // namespace epifuse
