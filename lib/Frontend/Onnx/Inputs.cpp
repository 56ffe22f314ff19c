#include "Inputs.h"

#include "../Operand.h"
#include "epifuse/Frontend/ProgramFile.h"
#include "epifuse/Support/Error.h"
#include "epifuse/Support/Messages.h"
#include "epifuse/Support/Signature.h"
#include "epifuse/Support/Text.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/FormatVariadic.h"

using namespace llvm;
using onnx::ValueInfoProto;

namespace epifuse::onnx_import {

/// Without `hasType`, the graph leaves the input's rank open.
static Expected<Operand> readDeclaration(const OnnxModel &model,
                                         const ValueInfoProto &input) {
  const onnx::TypeProto::Tensor &tensor = input.type().tensor_type();
  std::optional<ElementType> type =
      tensor.elem_type() == onnx::TensorProto::BOOL
          ? ElementType::U8
          : elementTypeOfOnnx(tensor.elem_type());
  if (!type)
    return inputError(formatv(
        "'{0}': the input '{1}' is {2}, but the types are {3}", model.path(),
        input.name(),
        input.type().has_tensor_type() ? nameOfOnnxType(tensor.elem_type())
                                       : "no tensor",
        listElementTypes()));
  Operand declared{.name = input.name(),
                   .elementType = *type,
                   .hasType = tensor.has_shape()};
  // Some exporters write -1 for a size that is left open.
  for (const auto &dimension : tensor.shape().dim())
    if (dimension.has_dim_value() && dimension.dim_value() >= 0)
      declared.shape.push_back({.size = dimension.dim_value()});
    else
      declared.shape.push_back({.name = dimension.dim_param().empty()
                                            ? Dimension::kUnnamed.str()
                                            : dimension.dim_param()});
  if (declared.shape.size() > kMaxRank || isTooLarge(declared.shape))
    return inputError(
        formatv("'{0}': the input '{1}' is too large, or has more "
                "than the limit of {2} dimensions",
                model.path(), input.name(), kMaxRank));
  return declared;
}

/// An input also goes by its name as an identifier, which a shell likes better.
static Expected<const ValueInfoProto *> findInput(const OnnxModel &model,
                                                  StringRef name) {
  SmallVector<const ValueInfoProto *> alike;
  SmallVector<StringRef> names;
  for (const ValueInfoProto &input : model.graph().input()) {
    if (names.emplace_back(input.name()) == name)
      return &input;
    if (identifierFor(input.name()) == name)
      alike.push_back(&input);
  }
  if (alike.size() == 1)
    return alike.front();
  return inputError("'" + model.path() + "' has no input '" + name +
                    "'; it takes " +
                    (names.empty() ? "none" : listNames(names)));
}

/// Checks `operand` against its input, and returns what the graph declares.
static Expected<Operand>
conform(const OnnxModel &model, const ValueInfoProto &input, Operand &operand) {
  Expected<Operand> declared = readDeclaration(model, input);
  if (!declared)
    return declared;
  // A number also stands for a list of one, as Optimum declares its flags.
  if (operand.data && operand.shape.empty() && declared->shape.size() == 1 &&
      declared->shape[0].size == 1) {
    operand.shape = declared->shape;
    operand.data = Array(
        operand.data->elementType(), 1,
        {std::make_shared<Array>(*operand.data), operand.data->bytes().data()});
  }
  auto narrows = [](const Dimension &given, const Dimension &size) {
    return !size.isStatic() || (given.isStatic() && given.size == size.size);
  };
  if (operand.hasType && declared->hasType &&
      !llvm::equal(operand.shape, declared->shape, narrows))
    return inputError(formatv(
        "operand '{0}' is {1}, but '{2}' declares it as {3}; the rank and the "
        "static sizes must be those of the file",
        operand.name, describe(operand.shape), model.path(),
        describe(declared->shape)));
  if (Error error =
          convertOperand(operand, declared->elementType, model.path()))
    return error;
  return declared;
}

static bool isLeftOut(const Program &program, const Nodes &nodes,
                      const ValueInfoProto &input) {
  return !program.outputs.empty() && !nodes.needed.contains(input.name());
}

Expected<std::optional<OperandShapes>> openSizes(Program &program,
                                                 const Nodes &nodes) {
  const OnnxModel *model = program.file->model.get();
  std::vector<Operand> kept;
  OperandShapes shapes;
  // ONNX Runtime lets one symbol stand for different sizes.
  StringMap<int64_t> symbols;
  bool symbolsAgree = true;
  bool opensAny = false;
  for (Operand &operand : program.operands) {
    Expected<const ValueInfoProto *> input = findInput(*model, operand.name);
    if (!input)
      return input.takeError();
    if (isLeftOut(program, nodes, **input))
      continue;
    Expected<Operand> declared = conform(*model, **input, operand);
    if (!declared)
      return declared.takeError();
    kept.push_back(operand);
    // A size of 1 stays static, since it may broadcast.
    for (auto [size, open] :
         zip(shapes.emplace_back(operand.shape), declared->shape)) {
      if (open.isStatic() || size.size == 1)
        continue;
      if (open.name != Dimension::kUnnamed)
        symbolsAgree &=
            symbols.try_emplace(open.name, size.size).first->second ==
            size.size;
      size = {.name = Dimension::kUnnamed.str()};
      opensAny = true;
    }
  }
  program.operands = std::move(kept);
  if (!opensAny || !symbolsAgree)
    return std::nullopt;
  return shapes;
}

static void nameOpenSizes(MutableArrayRef<Operand> parameters) {
  StringSet<> taken;
  for (const Operand &parameter : parameters)
    for (const Dimension &dimension : parameter.shape)
      taken.insert(dimension.name);
  unsigned count = 0;
  for (Operand &parameter : parameters)
    for (Dimension &dimension : parameter.shape)
      while (dimension.name == Dimension::kUnnamed)
        if (std::string name = "D" + utostr(count++); !taken.contains(name))
          dimension.name = name;
}

Expected<Inputs> bindInputs(const Program &program, const Nodes &nodes) {
  const OnnxModel &model = *program.file->model;
  DenseMap<const ValueInfoProto *, Operand> given;
  // What the operands have made of the graph's symbolic sizes.
  StringMap<Dimension> narrowed;
  for (Operand operand : program.operands) {
    Expected<const ValueInfoProto *> input = findInput(model, operand.name);
    if (!input)
      return input.takeError();
    if (isLeftOut(program, nodes, **input))
      continue;
    Expected<Operand> declared = conform(model, **input, operand);
    if (!declared)
      return declared.takeError();
    for (auto [size, symbol] : zip(operand.shape, declared->shape))
      if (size.name == Dimension::kUnnamed)
        size = symbol;
      else if (!symbol.isStatic() && symbol.name != Dimension::kUnnamed)
        narrowed.try_emplace(symbol.name, size);
    if (!given.try_emplace(*input, operand).second)
      return inputError("the input '" + (*input)->name() +
                        "' is given twice; give it once");
  }

  StringSet<> initialized;
  for (const onnx::TensorProto &tensor : model.graph().initializer())
    initialized.insert(tensor.name());
  Inputs inputs;
  StringSet<> names;
  for (const ValueInfoProto &input : model.graph().input()) {
    if (input.name().empty() || !names.insert(input.name()).second)
      return inputError("'" + model.path() +
                        "' is damaged: its inputs need names of their own");
    if (isLeftOut(program, nodes, input))
      continue;
    auto entry = given.find(&input);
    // An initializer is a constant unless an operand takes its place.
    if (entry == given.end() && initialized.contains(input.name()))
      continue;
    if (entry != given.end() && entry->second.data) {
      inputs.constants[input.name()] = *entry->second.data;
      continue;
    }
    Expected<Operand> parameter = readDeclaration(model, input);
    if (!parameter)
      return parameter.takeError();
    for (Dimension &size : parameter->shape)
      if (auto known = narrowed.find(size.name); known != narrowed.end())
        size = known->second;
    if (entry != given.end()) {
      parameter->name = entry->second.name;
      parameter->packed = entry->second.packed;
      if (entry->second.hasType)
        *parameter = entry->second;
    }
    if (!parameter->hasType)
      return inputError(formatv("'{0}' leaves the rank of '{1}' open; give its "
                                "type, as in {2}=MxNx{3}",
                                model.path(), input.name(),
                                quoteForShell(input.name()),
                                nameOf(parameter->elementType)));
    inputs.parameters.push_back(std::move(*parameter));
    inputs.declarations.push_back(&input);
  }
  nameOpenSizes(inputs.parameters);
  if (Error error = checkOperands(inputs.parameters))
    return error;
  return inputs;
}

} // namespace epifuse::onnx_import
