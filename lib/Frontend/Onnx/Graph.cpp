// Imports an ONNX graph, traces how far that gets, and finds the types with
// which `run` does it.

#include "../Importers.h"
#include "../Operand.h"
#include "GraphBuilder.h"
#include "epifuse/Frontend/OnnxTrace.h"
#include "epifuse/Frontend/ProgramFile.h"
#include "epifuse/Support/Error.h"

using namespace mlir;
using llvm::Error;
using llvm::Expected;

namespace epifuse {

using namespace onnx_import;

/// Opens the program's file, and finds what its chosen outputs need.
static Expected<Nodes> findSupportedNodes(const Program &program) {
  Expected<const ProgramFile &> file = openProgramFile(program);
  if (!file)
    return file.takeError();
  const OnnxModel &model = *file->model;
  if (size_t count = program.outputs.empty() ? model.graph().output_size()
                                             : program.outputs.size();
      count > kMaxOperands)
    return inputError("'" + model.path() + "' has " + Twine(count) +
                      " outputs, and the limit is " + Twine(kMaxOperands) +
                      "; choose some with --output");
  Expected<Nodes> nodes = findNodes(model, model.graph(), program.outputs);
  if (Error error = nodes ? checkSupported(model, *nodes, LocalFunctions(model))
                          : nodes.takeError())
    return error;
  return nodes;
}

static int32_t dataTypeOf(const Tensor &tensor) {
  if (tensor.isBool)
    return onnx::TensorProto::BOOL;
  int32_t dataType = kOnnxInt4;
  while (dataType > 0 && elementTypeOfOnnx(dataType) != tensor.type)
    --dataType;
  return dataType;
}

static void record(const GraphBuilder &graph, const InputShapes &sizes,
                   OnnxTrace &trace) {
  for (const auto &[name, tensor] : graph.values())
    trace.values[name] = {dataTypeOf(tensor), tensor.shape, tensor.isKnown()};
  trace.sizes = sizes.sizeNames();
  trace.problem = graph.problem().value_or("");
}

/// `sizes` is of `inputs`, which get the shapes that the graph asks for. With a
/// `trace`, the function gets no results.
static ImportedModule buildModule(const OnnxModel &model, const Nodes &nodes,
                                  const Inputs &inputs, InputShapes &sizes,
                                  MLIRContext &context,
                                  OnnxTrace *trace = nullptr) {
  LocalFunctions functions(model);
  // Each round but the last leaves fewer run-time sizes.
  while (true) {
    OwningOpRef<ModuleOp> module =
        ModuleOp::create(NameLoc::get(StringAttr::get(&context, model.path())));
    GraphBuilder graph(model, functions, inputs, sizes,
                       createFunction(*module, inputs.parameters));
    Error error = graph.addNodes(nodes);
    if (sizes.settle()) {
      consumeError(std::move(error));
      continue;
    }
    if (trace)
      record(graph, sizes, *trace);
    else if (!error)
      error = graph.addResults(nodes.outputs);
    if (!error)
      return module;
    if (!sizes.areTooOpen())
      return error;
    std::string open;
    for (const Operand &input : inputs.parameters)
      if (!llvm::all_of(input.shape, std::mem_fn(&Dimension::isStatic)))
        open += (open.empty() ? "'" : ", and '") + input.name + "' is " +
                describe(input.shape) + "x" + nameOf(input.elementType).str();
    return inputError(toString(std::move(error)) +
                      ". If those sizes are known, give the input a type that "
                      "has numbers for them; as it stands, " +
                      open);
  }
}

ImportedModule importOnnxFile(const Program &program, MLIRContext &context) {
  Expected<Nodes> nodes = findSupportedNodes(program);
  if (!nodes)
    return nodes.takeError();
  Expected<Inputs> inputs = bindInputs(program, *nodes);
  if (!inputs)
    return inputs.takeError();
  InputShapes sizes(inputs->parameters);
  return buildModule(*program.file->model, *nodes, *inputs, sizes, context);
}

OnnxTrace traceOnnxFile(const Program &program) {
  Expected<const ProgramFile &> file = openProgramFile(program);
  if (!file)
    return {.problem = toString(file.takeError())};
  const OnnxModel &model = *file->model;
  Expected<Nodes> nodes = findNodes(model, model.graph());
  Expected<Inputs> inputs =
      nodes ? bindInputs(program, *nodes) : nodes.takeError();
  if (!inputs)
    return {.problem = toString(inputs.takeError())};
  MLIRContext context(MLIRContext::Threading::DISABLED);
  loadInputDialects(context);
  InputShapes sizes(inputs->parameters);
  OnnxTrace trace;
  if (Error error = buildModule(model, *nodes, *inputs, sizes, context, &trace)
                        .takeError()) {
    std::string text = toString(std::move(error));
    if (trace.problem.empty())
      trace.problem = text;
  }
  return trace;
}

/// Whether the kernel for operands of the `open` shapes takes the program's
/// data. Some graphs need to know a size, as for C*H*W against constant
/// weights, or for a Slice that reaches beyond its axis.
static bool takesData(Program program, const Nodes &nodes,
                      const OperandShapes &open) {
  llvm::StringMap<std::vector<Dimension>> exact;
  for (auto [operand, shape] : llvm::zip_equal(program.operands, open)) {
    exact[operand.name] = std::exchange(operand.shape, shape);
    operand.data.reset();
  }
  Expected<Inputs> inputs = bindInputs(program, nodes);
  if (!inputs)
    return !errorToBool(inputs.takeError());
  OperandShapes actual;
  for (const Operand &parameter : inputs->parameters)
    actual.push_back(exact.contains(parameter.name) ? exact[parameter.name]
                                                    : parameter.shape);
  MLIRContext context(MLIRContext::Threading::DISABLED);
  loadInputDialects(context);
  InputShapes sizes(inputs->parameters);
  return !errorToBool(
             buildModule(*program.file->model, nodes, *inputs, sizes, context)
                 .takeError()) &&
         sizes.admit(actual);
}

Expected<OperandShapes> generalizeForOnnxFile(Program &program) {
  Expected<Nodes> nodes = findSupportedNodes(program);
  if (!nodes)
    return nodes.takeError();
  // If the graph needs some data at compile time, as the condition of an If or
  // the bounds of a Slice, the short lists among the operands stay constants.
  auto isLong = [](const Operand &operand) {
    constexpr size_t kLongestList = 32;
    return operand.shape.size() > 1 || !operand.data->bytes().data() ||
           operand.data->elementCount() > kLongestList;
  };
  Expected<std::optional<OperandShapes>> open = openSizes(program, *nodes);
  if (!open)
    return open.takeError();
  OperandShapes exact = shapesOf(program);
  if (*open && takesData(program, *nodes, **open))
    return std::move(**open);
  if (llvm::all_of(program.operands, isLong) ||
      takesData(program, *nodes, exact))
    return exact;
  auto lists = std::ranges::partition(program.operands, isLong);
  OperandShapes fewer = shapesOf(program);
  fewer.resize(fewer.size() - lists.size());
  return fewer;
}

} // namespace epifuse
