// Ahead-of-time output of a kernel, whose bound operands become constants.

#include "Kernel.h"

#include "Threads.h"
#include "epifuse/Driver/Explain.h"
#include "epifuse/Driver/Header.h"
#include "epifuse/Frontend/OperandNames.h"
#include "epifuse/Support/Error.h"

#include "llvm/ADT/SmallVectorExtras.h"

using llvm::ArrayRef;
using llvm::Error;
using llvm::Expected;

namespace epifuse {

static void makeConstant(Operand &operand, const Array &data) {
  operand = {.name = operand.name, .elementType = data.elementType()};
  for (int64_t size : data.shape())
    operand.shape.push_back({.size = size});
  operand.data = data;
}

static void copyTypes(const Signature &signature, Program &program) {
  for (auto [operand, type] : llvm::zip(program.operands, signature.operands)) {
    operand.elementType = type.elementType;
    operand.shape.clear();
    for (const Extent &extent : type.shape)
      operand.shape.push_back(
          extent.isStatic()
              ? Dimension{.size = extent.value()}
              : Dimension{.name = extent.asSize() ? signature.describe(extent)
                                                  : Dimension::kUnnamed.str()});
  }
}

/// Generalizes the shapes of twos that the operands were discovered with.
static Error guessTypes(const Kernel &kernel, Program &program) {
  for (auto [operand, value] : llvm::zip(program.operands, kernel.bound)) {
    llvm::SmallVector<int64_t> shape(operand.shape.size(), 2);
    if (value)
      shape = llvm::map_to_vector(shapeOf(value->view), [](int64_t size) {
        return size == 1 ? size : 2;
      });
    makeConstant(operand, Array(value ? outlineOf(value->view).elementType()
                                      : operand.elementType,
                                shape, nullptr));
  }
  if (Error error = takeDataAsArguments(program).takeError())
    return inputError("the operands' ranks are not known yet; give each a "
                      "type, or call the kernel first. As a guess: " +
                      llvm::toString(std::move(error)));
  return Error::success();
}

/// Run-time sizes, but for those that a bound operand fixes.
static Error chooseTypes(const Kernel &kernel, Program &program) {
  if (const Instance *instance = kernel.newestInstance())
    copyTypes(instance->code->signature, program);
  else if (Error error = guessTypes(kernel, program))
    return error;
  llvm::StringMap<int64_t> fixed;
  for (auto [operand, value] : llvm::zip(program.operands, kernel.bound))
    if (value)
      for (auto [axis, size] : llvm::zip(operand.shape, shapeOf(value->view)))
        fixed[axis.name] = size;
  for (Operand &operand : program.operands)
    for (Dimension &axis : operand.shape)
      if (!axis.isStatic() && fixed.contains(axis.name))
        axis = {.size = fixed[axis.name]};
  return Error::success();
}

static Error applyTypes(const Kernel &kernel, ArrayRef<const char *> types,
                        Program &program) {
  for (Operand &operand : program.operands)
    operand.hasType &= kernel.family->declaredTypes.has_value();
  for (const char *text : types) {
    Expected<Operand> operand = parseOperandOf(program, text);
    if (!operand)
      return operand.takeError();
    Expected<size_t> index = kernel.indexOf(operand->name);
    if (!index)
      return index.takeError();
    if (kernel.bound[*index])
      return inputError("operand '" + operand->name +
                        "' is bound, so it takes no type");
    program.operands[*index] = std::move(*operand);
  }
  for (auto [operand, value] : llvm::zip(program.operands, kernel.bound))
    if (!operand.hasType && !value && !isProgramFile(program))
      return inputError("operand '" + operand.name +
                        "' has no type; give every operand one, such as "
                        "MxKxf32, or none of them");
  return Error::success();
}

static Expected<Program> buildProgram(const Kernel &kernel,
                                      const epifuse_emit_options &options) {
  Program program = kernel.family->request.program;
  ArrayRef types(options.types, options.type_count);
  if (Error error = types.empty() && !kernel.family->declaredTypes
                        ? chooseTypes(kernel, program)
                        : applyTypes(kernel, types, program))
    return error;
  for (auto [operand, value] : llvm::zip(program.operands, kernel.bound))
    if (value) {
      if (Error error = checkNibbles(value->view, operand.name))
        return error;
      Expected<Array> data = value->copy ? *value->copy : copyOf(value->view);
      if (!data)
        return data.takeError();
      makeConstant(operand, *data);
    }
  for (const char *name : ArrayRef(options.pack, options.pack_count)) {
    Expected<size_t> index = kernel.indexOf(name);
    if (!index)
      return index.takeError();
    program.operands[*index].packed = true;
  }
  return program;
}

Expected<Emitted> emit(const Kernel &kernel,
                       const epifuse_emit_options &given) {
  auto lock = lockCompiler();
  Expected<Program> program = buildProgram(kernel, given);
  if (!program)
    return program.takeError();
  CompileOptions options{.plan = kernel.family->request.plan,
                         .quantize = kernel.family->request.quantize};
  options.plan.target = {given.target ? given.target : "host",
                         textOf(given.cpu), textOf(given.march),
                         textOf(given.mabi)};
  if (given.name)
    options.name = given.name;
  if (Error error = checkKernelName(options.name))
    return error;

  Emitted emitted;
  bool verbose = given.kind == EPIFUSE_EMIT_VERBOSE_EXPLANATION;
  if (verbose || given.kind == EPIFUSE_EMIT_EXPLANATION) {
    Expected<Explanation> explanation = explain(*program, options);
    if (!explanation)
      return explanation.takeError();
    llvm::raw_string_ostream stream(emitted.contents);
    print(stream, *explanation, verbose);
    return emitted;
  }
  if (given.kind == EPIFUSE_EMIT_ASSEMBLY)
    options.output = OutputKind::Assembly;
  else if (given.kind != EPIFUSE_EMIT_OBJECT)
    return inputError("the kind of output is no EPIFUSE_EMIT_ constant");
  Expected<CompiledKernel> compiled = compile(*program, options);
  if (!compiled)
    return compiled.takeError();
  if (Error error = checkStackUse(*compiled))
    return error;
  llvm::raw_string_ostream stream(emitted.header);
  writeHeader(stream, *program, *compiled);
  emitted.contents = compiled->output.str();
  return emitted;
}

} // namespace epifuse
