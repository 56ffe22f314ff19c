// Reads a program and its options, and finds out which operands it takes.

#include "Kernel.h"

#include "ProgramFiles.h"
#include "Threads.h"
#include "epifuse/Dialect/Schedule.h"
#include "epifuse/Frontend/OperandNames.h"
#include "epifuse/Support/Error.h"

#include "llvm/Support/FileSystem.h"
#include "llvm/Support/FormatVariadic.h"

using llvm::ArrayRef;
using llvm::Error;
using llvm::Expected;
using llvm::formatv;

namespace epifuse {

static Expected<PlanOptions> readPlan(const epifuse_options &options) {
  std::string name = textOf(options.edges);
  std::optional<Edges> edges = name.empty() ? Edges::Auto : parseEdges(name);
  if (!edges)
    return inputError(formatv("edges is auto, static, dynamic or padded, not "
                              "'{0}'",
                              name));
  constexpr int64_t kLargestTile = 1 << 14;
  auto [least, most] = std::minmax(options.tile_rows, options.tile_columns);
  if (most > kLargestTile || least < (most > 0 ? 1 : 0))
    return inputError(
        formatv("a tile has from 1 to {0} rows and columns", kLargestTile));
  if (options.max_workspace < EPIFUSE_NO_WORKSPACE)
    return inputError("max_workspace is a number of bytes, 0 for no limit, or "
                      "EPIFUSE_NO_WORKSPACE");
  PlanOptions plan{.edges = *edges,
                   .tileRows = options.tile_rows,
                   .tileColumns = options.tile_columns,
                   .reassociate = options.reassociate != 0};
  if (options.max_workspace != 0)
    plan.maxWorkspace = std::max<int64_t>(options.max_workspace, 0);
  return plan;
}

static Expected<std::vector<Operand>>
readTypes(const Program &program, const epifuse_options &options) {
  std::vector<Operand> typed;
  for (const char *text : ArrayRef(options.types, options.type_count)) {
    if (Error error = parseOperandOf(program, textOf(text))
                          .moveInto(typed.emplace_back()))
      return error;
    if (typed.back().data)
      return inputError(formatv("'{0}' gives data, and no type such as "
                                "Mx768xf32; bind a constant instead",
                                text));
  }
  return typed;
}

static Error declareArguments(Family &family, std::vector<Operand> typed) {
  Program &program = family.request.program;
  if (Error error = declareOperands(program, std::move(typed)))
    return error;
  family.declaredTypes.emplace();
  for (const Operand &operand : program.operands)
    family.declaredTypes->push_back(operand.elementType);
  return Error::success();
}

static Error discoverArguments(Family &family, ArrayRef<epifuse_file> files,
                               const std::vector<Operand> &typed) {
  Request &request = family.request;
  Program &program = request.program;
  if (!program.operands.empty())
    return inputError("a file's operands have the order that it gives them");
  llvm::SmallString<128> path(program.source);
  if (!llvm::sys::fs::make_absolute(path))
    program.source = path.str();
  if (Error error = holdFiles(program, files).moveInto(family.files))
    return error;
  request.fileDigest = digestOfFiles(family.files);
  program.operands = typed;
  Expected<Signature> signature = findSignature(request);
  if (!signature)
    return signature.takeError();
  program.operands.clear();
  family.declaredTypes.emplace();
  for (const Parameter &operand : signature->operands) {
    auto given = std::ranges::find(typed, operand.name, &Operand::name);
    program.operands.push_back(
        given != typed.end() ? *given
                             : Operand{.name = operand.name, .hasType = false});
    family.declaredTypes->push_back(operand.elementType);
  }
  return Error::success();
}

Expected<std::shared_ptr<Family>>
Kernel::createFamily(const char *source, const epifuse_options &options) {
  auto family = std::make_shared<Family>();
  Request &request = family->request;
  Program &program = request.program;
  program = {.source = textOf(source), .function = textOf(options.function)};
  for (const char *name : ArrayRef(options.operands, options.operand_count))
    program.operands.push_back({.name = textOf(name)});
  for (const char *name : ArrayRef(options.outputs, options.output_count))
    program.outputs.push_back(textOf(name));
  if (Error error = readPlan(options).moveInto(request.plan))
    return error;
  if (std::string type = textOf(options.quantize); !type.empty()) {
    if (type != "i8" && type != "i4")
      return inputError("quantize is i8 or i4, not '" + type + "'");
    if (!isProgramFile(program))
      return inputError("quantize rounds the weights that a file holds, and an "
                        "expression has none");
    request.quantize = elementTypeNamed(type);
  }
  ArrayRef files(options.files, options.file_count);
  if (!files.empty() && !isProgramFile(program))
    return inputError("files are given, but the program is no name that ends "
                      "in .mlir or .onnx");
  auto lock = lockCompiler();
  Expected<std::vector<Operand>> typed = readTypes(program, options);
  if (!typed)
    return typed.takeError();
  if (Error error = isProgramFile(program)
                        ? discoverArguments(*family, files, *typed)
                    : typed->empty() ? discoverOperands(program)
                                     : declareArguments(*family, *typed))
    return error;
  return family;
}

} // namespace epifuse
