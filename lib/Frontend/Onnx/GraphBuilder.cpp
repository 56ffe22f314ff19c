#include "GraphBuilder.h"

#include "../Gelu.h"
#include "../Importers.h"
#include "IntegerForms.h"
#include "epifuse/Dialect/Interface.h"
#include "epifuse/Support/Error.h"
#include "epifuse/Support/Text.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"

using namespace mlir;
using llvm::Error;
using llvm::Expected;

namespace epifuse::onnx_import {

void GraphBuilder::Scope::addInitializers(const onnx::GraphProto &graph) {
  for (const onnx::TensorProto &tensor : graph.initializer())
    initializers[tensor.name()] = &tensor;
  // In ONNX Runtime, a sparse initializer replaces a dense one of its name.
  for (const onnx::SparseTensorProto &tensor : graph.sparse_initializer())
    initializers.erase(tensor.values().name());
}

GraphBuilder::GraphBuilder(const OnnxModel &model,
                           const LocalFunctions &functions,
                           const Inputs &inputs, InputShapes &sizes,
                           func::FuncOp function)
    : model(model), functions(functions), sizes(sizes), function(function),
      builder(ImplicitLocOpBuilder::atBlockEnd(function.getLoc(),
                                               &function.front())),
      build(builder, sizes, function.getArguments()),
      graph{.opset = model.opset()} {
  graph.addInitializers(model.graph());
  for (auto [index, input] : llvm::enumerate(inputs.declarations))
    graph.tensors[input->name()] =
        build.argument(index, inputs.parameters[index].elementType);
  for (const onnx::ValueInfoProto &input : model.graph().input()) {
    if (auto data = inputs.constants.find(input.name());
        data != inputs.constants.end())
      graph.tensors[input.name()] = build.stored(data->second);
    if (auto tensor = graph.tensors.find(input.name());
        tensor != graph.tensors.end())
      tensor->second.isBool =
          input.type().tensor_type().elem_type() == onnx::TensorProto::BOOL;
  }
}

/// An initializer is read when it is first needed.
Tensor GraphBuilder::lookUp(StringRef name, Scope &scope) {
  if (auto known = scope.tensors.find(name); known != scope.tensors.end()) {
    Tensor &tensor = known->second;
    for (Extent &size : tensor.shape)
      size = sizes.resolve(size);
    if (tensor.sizes)
      for (Extent &size : *tensor.sizes)
        size = sizes.resolve(size);
    return tensor;
  }
  if (const onnx::TensorProto *initializer = scope.initializers.lookup(name))
    return scope.tensors[name] = readTensor(build, model, *initializer);
  if (scope.outer)
    return lookUp(name, *scope.outer);
  return build.fail("no input, dense initializer or supported output of a node "
                    "is named '" +
                    name + "'");
}

Error GraphBuilder::takeProblem(const Twine &place) const {
  if (!build.hasFailed())
    return Error::success();
  std::string file = ("'" + model.path() + "': ").str();
  StringRef problem = *build.problem();
  problem.consume_front(file);
  return inputError(file + place + ": " + problem);
}

// Functions and loops must not take all of the stack or the memory.
static constexpr unsigned kDeepest = 64;
static constexpr size_t kMostInlined = 500'000;

/// What a node becomes, so that too much is refused before any is built. Both
/// branches of an If count, and one round of a loop.
size_t GraphBuilder::countInlined(const onnx::NodeProto &node, unsigned depth) {
  size_t count = 1;
  if (depth > kDeepest)
    return count;
  auto add = [&](const NodeList &nodes) {
    for (const onnx::NodeProto &inner : nodes)
      count = llvm::SaturatingAdd(count, countInlined(inner, depth + 1));
  };
  const LocalFunction *callee = functions.find(node);
  if (!callee) {
    for (const onnx::AttributeProto &attribute : node.attribute())
      add(attribute.g().node());
    return count;
  }
  if (auto [known, isNew] = functionSizes.try_emplace(callee, 1); !isNew)
    return known->second;
  add(callee->proto->node());
  return functionSizes[callee] = count;
}

Expected<GraphBuilder::Tensors> GraphBuilder::addBody(Expected<Nodes> nodes,
                                                      Scope &scope) {
  if (!nodes)
    return nodes.takeError();
  if (scope.depth > kDeepest)
    return inputError("'" + model.path() +
                      "': its functions call themselves, or they and its "
                      "subgraphs nest more than " +
                      Twine(kDeepest) + " deep");
  size_t foreseen = 0;
  for (const onnx::NodeProto *node : nodes->sorted)
    foreseen = llvm::SaturatingMultiplyAdd(countInlined(*node, scope.depth),
                                           scope.repeats, foreseen);
  inlinedNodes += nodes->sorted.size();
  if (std::max(foreseen, inlinedNodes) > kMostInlined)
    return inputError("'" + model.path() +
                      "': its functions and loops unfold into more than " +
                      Twine(kMostInlined) + " nodes");
  if (Error error = addNodes(*nodes, scope))
    return error;
  return llvm::map_to_vector<0>(
      nodes->outputs, [&](StringRef name) { return lookUp(name, scope); });
}

Expected<GraphBuilder::Tensors>
GraphBuilder::callFunction(const Call &call, const LocalFunction &callee,
                           const Scope &caller) {
  Scope scope{.attributes = call.attributes,
              .opset = callee.opset,
              .depth = caller.depth + 1,
              .repeats = caller.repeats};
  for (const onnx::AttributeProto &attribute : callee.defaults)
    scope.attributes.try_emplace(attribute.name(), &attribute);
  for (auto [index, name] : llvm::enumerate(callee.proto->input()))
    scope.tensors[name] = call[index];
  const auto &outputs = callee.proto->output();
  return addBody(
      findNodes(model, callee.proto->node(), {outputs.begin(), outputs.end()}),
      scope);
}

Expected<GraphBuilder::Tensors>
GraphBuilder::addSubgraph(const Call &call, StringRef name,
                          ArrayRef<Tensor> inputs, Scope &outer,
                          size_t rounds) {
  const onnx::AttributeProto *attribute = call.attributes.lookup(name);
  if (!attribute || attribute->g().input_size() != std::ssize(inputs))
    build.fail("it lacks a " + name + " with " + Twine(inputs.size()) +
               " inputs");
  if (build.hasFailed())
    return Tensors();
  Scope scope{&outer, outer.attributes, outer.opset, outer.depth + 1,
              llvm::SaturatingMultiply(outer.repeats, rounds)};
  scope.addInitializers(attribute->g());
  for (auto [declared, input] : zip_equal(attribute->g().input(), inputs))
    scope.tensors[declared.name()] = input;
  Expected<Nodes> nodes = findNodes(model, attribute->g());
  if (Error error =
          nodes ? checkSupported(model, *nodes, functions) : nodes.takeError())
    return error;
  return addBody(std::move(nodes), scope);
}

Expected<GraphBuilder::Tensors> GraphBuilder::takeBranch(const Call &call,
                                                         Scope &outer) {
  if (!call[0])
    return Tensors{build.fail("it lacks its condition")};
  std::optional<double> condition = numberOf(call[0]);
  if (!condition) {
    const std::string &name = call.node.input(0);
    bool isInput = llvm::any_of(model.graph().input(), [&](const auto &input) {
      return input.name() == name;
    });
    build.fail(
        "its condition must be known at compile time" +
        (isInput ? "; give that input data, as in " + quoteForShell(name) + "=1"
                 : ". If it follows from an input, give that data; if "
                   "from sizes, give the inputs types that have them"));
  }
  return addSubgraph(call, condition == 0 ? "else_branch" : "then_branch", {},
                     outer);
}

Expected<GraphBuilder::Tensors>
GraphBuilder::addNode(const onnx::NodeProto &node, Scope &scope,
                      bool feedsSoftmax) {
  SmallVector<Tensor, 3> inputs;
  for (const std::string &name : node.input())
    inputs.push_back(name.empty() ? Tensor() : lookUp(name, scope));
  Attributes attributes;
  for (const onnx::AttributeProto &written : node.attribute())
    if (const onnx::AttributeProto *attribute =
            written.ref_attr_name().empty()
                ? &written
                : scope.attributes.lookup(written.ref_attr_name()))
      attributes.try_emplace(written.name(), attribute);
  Call call{model, node, inputs, build, attributes, scope.opset, feedsSoftmax};
  if (build.hasFailed())
    return Tensors();
  if (isControlFlow(node))
    return node.op_type() == "If"     ? takeBranch(call, scope)
           : node.op_type() == "Scan" ? unrollScan(call, scope)
                                      : unrollLoop(call, scope);
  if (const LocalFunction *callee = functions.find(node))
    return callFunction(call, *callee, scope);
  const Op *op = findOp(qualifiedNameOf(node));
  Tensor first =
      op ? buildKeepingIntegers(*op, call) : build.fail("it is not supported");
  if (!first)
    build.fail("an input that it needs is missing");
  call.moreOutputs.insert(call.moreOutputs.begin(), first);
  return std::move(call.moreOutputs);
}

/// ONNX rounds a quotient towards 0, which is a formula only if the sign is
/// known. Dynamo writes a strided convolution's width as `(W - 1)/2 + 1`.
void GraphBuilder::requireNaturalDividend(const onnx::NodeProto &division,
                                          Scope &scope) {
  if (division.input_size() != 2 || !numberOf(lookUp(division.input(1), scope)))
    return;
  auto indexOf = [&](const Extent &size) {
    return getValueOrCreateConstantIndexOp(builder, builder.getLoc(),
                                           build.materialize(size));
  };
  for (const Extent &dividend :
       lookUp(division.input(0), scope).sizes.value_or(Shape())) {
    if (!sizes.mayBeNegative(dividend) || !(dividend * -1).hasNegativeTerms())
      continue;
    Value actual = indexOf(dividend);
    Value holds = arith::CmpIOp::create(builder, arith::CmpIPredicate::sge,
                                        actual, indexOf(0));
    cf::AssertOp::create(builder, holds,
                         sizes.describe(dividend) + " must not be negative");
    sizes.assumeNotNegative(dividend);
  }
}

Error GraphBuilder::addNodes(const Nodes &nodes, Scope &scope) {
  for (const onnx::NodeProto *node : nodes.sorted) {
    builder.setLoc(NameLoc::get(builder.getStringAttr(
        node->name().empty() ? node->output(0) : node->name())));
    if (node->op_type() == "Div" && nodes.shapes.contains(node->output(0)))
      requireNaturalDividend(*node, scope);
    Expected<Tensors> outputs =
        addNode(*node, scope, nodes.scores.contains(node->output(0)));
    if (!outputs)
      return outputs.takeError();
    if (Error error = takeProblem(describeNode(*node)))
      return error;
    for (auto [name, tensor] : zip(node->output(), *outputs))
      if (tensor)
        scope.tensors[name] = build.fixSizes(tensor);
  }
  return Error::success();
}

Error GraphBuilder::addResults(ArrayRef<StringRef> names) {
  builder.setLoc(function.getLoc());
  SmallVector<Value> results;
  SmallVector<DictionaryAttr> attributes;
  for (StringRef name : names) {
    Tensor tensor = lookUp(name, graph);
    results.push_back(build.asResult(tensor));
    if (Error error = takeProblem("the output '" + name + "'"))
      return error;
    NamedAttrList list;
    list.set(kNameAttr, builder.getStringAttr(name));
    if (tensor.type == ElementType::U8)
      list.set(kUnsignedAttr, builder.getUnitAttr());
    attributes.push_back(list.getDictionary(builder.getContext()));
  }
  if (results.empty())
    return inputError("'" + model.path() + "' is damaged: it has no outputs");
  func::ReturnOp::create(builder, results);
  function.setType(builder.getFunctionType(function.getArgumentTypes(),
                                           ValueRange(results).getTypes()));
  function.setAllResultAttrs(attributes);
  function->setAttr(kDerivesSizesAttr, builder.getUnitAttr());
  recognizeGelu(function);
  eraseDeadOps(function);
  return Error::success();
}

} // namespace epifuse::onnx_import
