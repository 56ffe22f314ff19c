#include "epifuse/Frontend/Program.h"

#include "Casts.h"
#include "Importers.h"
#include "Operand.h"
#include "epifuse/Dialect/Interface.h"
#include "epifuse/Frontend/InputDialects.h"
#include "epifuse/Frontend/OperandNames.h"
#include "epifuse/Support/Error.h"
#include "epifuse/Support/Messages.h"

#include "llvm/ADT/StringSet.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using llvm::Expected;

namespace epifuse {

void loadInputDialects(MLIRContext &context) {
  DialectRegistry registry;
  registerInputDialects(registry);
  context.appendDialectRegistry(registry);
  for (StringRef dialect : registry.getDialectNames())
    context.getOrLoadDialect(dialect);
}

OperandShapes shapesOf(const Program &program) {
  OperandShapes shapes;
  for (const Operand &operand : program.operands)
    shapes.push_back(operand.shape);
  return shapes;
}

SmallVector<int64_t> typeShapeOf(const Operand &operand) {
  SmallVector<int64_t> shape;
  for (const Dimension &dimension : operand.shape)
    shape.push_back(dimension.isStatic() ? dimension.size
                                         : ShapedType::kDynamic);
  return shape;
}

void annotateArgument(func::FuncOp function, unsigned index,
                      const Operand &operand) {
  Builder builder(function.getContext());
  function.setArgAttr(index, kNameAttr, builder.getStringAttr(operand.name));
  if (operand.packed || isNibble(operand.elementType))
    function.setArgAttr(index, kPackedAttr, builder.getUnitAttr());
  if (!operand.hasType)
    return;
  if (isUnsignedInteger(operand.elementType))
    function.setArgAttr(index, kUnsignedAttr, builder.getUnitAttr());
  else
    function.removeArgAttr(index, kUnsignedAttr);
  SmallVector<StringRef> names;
  for (const Dimension &dimension : operand.shape)
    names.push_back(dimension.name == Dimension::kUnnamed
                        ? StringRef()
                        : StringRef(dimension.name));
  function.setArgAttr(index, kSizeNamesAttr, builder.getStrArrayAttr(names));
}

std::string defaultResultName(size_t index, size_t count) {
  return count == 1 ? "out" : "out" + std::to_string(index);
}

func::FuncOp createFunction(ModuleOp module, ArrayRef<Operand> operands) {
  auto builder =
      ImplicitLocOpBuilder::atBlockEnd(module.getLoc(), module.getBody());
  auto parameters = llvm::make_filter_range(
      operands, [](const Operand &operand) { return !operand.data; });
  SmallVector<Type> types;
  for (const Operand &operand : parameters) {
    Type type = mlirTypeOf(operand.elementType, builder);
    types.push_back(operand.shape.empty()
                        ? type
                        : RankedTensorType::get(typeShapeOf(operand), type));
  }
  auto function = func::FuncOp::create(builder, kFunctionName,
                                       builder.getFunctionType(types, {}));
  function.addEntryBlock();
  for (auto [index, operand] : llvm::enumerate(parameters))
    annotateArgument(function, index, operand);
  return function;
}

void eraseDeadOps(func::FuncOp function) {
  for (Operation &op : make_early_inc_range(reverse(function.front())))
    if (isOpTriviallyDead(&op))
      op.erase();
}

llvm::Error convertOperand(Operand &operand, ElementType declared,
                           StringRef path) {
  ElementType given = std::exchange(operand.elementType, declared);
  if (!operand.hasType || given == declared)
    return llvm::Error::success();
  std::string label =
      llvm::formatv("operand '{0}', which '{1}' declares as {2},", operand.name,
                    path, nameOf(declared));
  if (!operand.data)
    return inputError(label + " is given as " + nameOf(given));
  if (!operand.shape.empty() && !isNibble(declared))
    llvm::errs() << "epifuse: note: converted '" << operand.name << "' from "
                 << nameOf(given) << " to " << nameOf(declared) << "\n";
  return operand.data->convertTo(declared, label).moveInto(operand.data);
}

static bool isMlirFile(const Program &program) {
  return StringRef(program.source).ends_with_insensitive(".mlir");
}

bool isOnnxFile(const Program &program) {
  return StringRef(program.source).ends_with_insensitive(".onnx");
}

bool isProgramFile(const Program &program) {
  return isMlirFile(program) || isOnnxFile(program);
}

static llvm::Error checkSource(const Program &program) {
  StringRef source = program.source;
  // `a` and `a/b` stay expressions even where such files exist.
  if (!isProgramFile(program) && source.contains('.') &&
      !source.ends_with("T") && llvm::sys::fs::is_regular_file(source))
    return inputError("'" + source +
                      "' is a file, but a program is an expression or a file "
                      "whose name ends in .mlir or .onnx");
  if (!program.function.empty() && !isMlirFile(program))
    return inputError("--function chooses a function of a .mlir file; " +
                      Twine(isOnnxFile(program) ? "a graph" : "an expression") +
                      " has none");
  return llvm::Error::success();
}

llvm::Error checkOperands(ArrayRef<Operand> operands) {
  if (operands.size() > kMaxOperands)
    return inputError("there are " + Twine(operands.size()) +
                      " operands, and the limit is " + Twine(kMaxOperands));
  llvm::StringSet<> names;
  for (const Operand &operand : operands) {
    if (!names.insert(operand.name).second)
      return inputError("operand '" + operand.name +
                        "' is given twice; give it once");
    if (isNibble(operand.elementType) && operand.shape.size() < 2)
      return inputError(nameOf(operand.elementType) +
                        " is for matrices of weights, but the shape of '" +
                        operand.name + "' is " + describe(operand.shape));
    if (operand.packed && operand.hasType && operand.shape.size() < 2)
      return inputError("--pack takes a matrix, but the shape of '" +
                        operand.name + "' is " + describe(operand.shape));
  }
  return llvm::Error::success();
}

static llvm::Error checkProgram(const Program &program) {
  if (llvm::Error error = checkSource(program))
    return error;
  llvm::StringSet<> outputs;
  for (const std::string &name : program.outputs)
    if (!outputs.insert(name).second)
      return inputError("--output names '" + name + "' twice; give it once");
  return checkOperands(program.operands);
}

llvm::Error markPacked(Program &program, StringRef name) {
  SmallVector<StringRef> names;
  for (Operand &operand : program.operands) {
    if (operand.name == name) {
      operand.packed = true;
      return llvm::Error::success();
    }
    names.push_back(operand.name);
  }
  if (!isProgramFile(program))
    return inputError("--pack names '" + name + "', which is no operand" +
                      (names.empty() ? "" : "; there are " + listNames(names)));
  program.operands.push_back(
      {.name = name.str(), .packed = true, .hasType = false});
  return llvm::Error::success();
}

Expected<std::vector<Array>> takeDataAsArguments(Program &program) {
  if (llvm::Error error = checkProgram(program))
    return error;
  for (const Operand &operand : program.operands)
    if (!operand.data)
      return inputError("operand '" + operand.name +
                        "' has no data to run on; give a number, FILE.npy or "
                        "FILE.safetensors:TENSOR");
  Expected<OperandShapes> shapes =
      isMlirFile(program)   ? generalizeForMlirFile(program)
      : isOnnxFile(program) ? generalizeForOnnxFile(program)
                            : generalizeForExpression(program);
  if (!shapes)
    return shapes.takeError();
  std::vector<Array> arrays;
  arrays.reserve(program.operands.size());
  for (const Operand &operand : program.operands)
    arrays.push_back(*operand.data);
  // The operands after those with a shape are needed at compile time.
  for (auto [operand, shape] : llvm::zip(program.operands, *shapes)) {
    operand.shape = std::move(shape);
    operand.data.reset();
  }
  return arrays;
}

ImportedModule importProgram(const Program &program, MLIRContext &context) {
  if (llvm::Error error = checkProgram(program))
    return error;
  loadInputDialects(context);
  return isMlirFile(program)   ? importMlirFile(program, context)
         : isOnnxFile(program) ? importOnnxFile(program, context)
                               : importExpression(program, context);
}

} // namespace epifuse
