// Reduces a .mlir file, as an exporter or a person wrote it, to one function
// that stands alone.

#include "../Importers.h"
#include "../Operand.h"
#include "Foreign.h"
#include "MlirParser.h"
#include "Rewrites.h"
#include "epifuse/Dialect/Interface.h"
#include "epifuse/Frontend/InputDialects.h"
#include "epifuse/Frontend/ProgramFile.h"
#include "epifuse/Support/Constants.h"
#include "epifuse/Support/Diagnostics.h"
#include "epifuse/Support/Error.h"
#include "epifuse/Support/Messages.h"
#include "epifuse/Support/Nesting.h"
#include "epifuse/Support/Text.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Verifier.h"
#include "llvm/Support/ConvertUTF.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Path.h"

using namespace mlir;
using llvm::Expected;

namespace epifuse {

static llvm::Error checkNesting(StringRef path, StringRef text) {
  constexpr size_t kMaxDepth = 256;
  // Exporters record a call stack as a chain of aliases.
  constexpr size_t kMaxExpandedDepth = 2048;
  constexpr uint64_t kMaxAliasGrowth = uint64_t{1} << 20;
  Nesting nesting = measureNesting(text);
  if (nesting.depth > kMaxDepth)
    return inputError("'" + path + "' nests brackets or operators more than " +
                      Twine(kMaxDepth) + " deep");
  if (nesting.expandedDepth > kMaxExpandedDepth)
    return inputError("'" + path + "' nests aliases more than " +
                      Twine(kMaxExpandedDepth) + " deep");
  if (nesting.expandedAliasBytes > text.size() + kMaxAliasGrowth)
    return inputError("'" + path + "' has an alias that stands for more than " +
                      Twine(kMaxAliasGrowth) + " bytes beyond the whole file");
  return llvm::Error::success();
}

/// For `%x#7`, the parser makes room for eight values before it knows the op.
static llvm::Error checkResultNumbers(StringRef path, StringRef text) {
  // Elsewhere, `#7` is an alias.
  bool followsValue = false;
  while (!text.empty()) {
    StringRef token = takeToken(text);
    if (StringRef("%()[]{}<>,=:").contains(token.front()))
      followsValue = token.front() == '%';
    if (size_t number = 0; followsValue && token.consume_front("#") &&
                           !token.consumeInteger(10, number) &&
                           number >= kMaxOperands)
      return inputError("'" + path + "' uses the result #" + Twine(number) +
                        " of an op, and the limit is " + Twine(kMaxOperands) +
                        " results");
  }
  return llvm::Error::success();
}

/// A line for the shell, which lets `tool` write the file in another `form`.
static std::string describeConversion(StringRef tool, StringRef path,
                                      StringRef form) {
  return "\n  " + tool.str() + " " + quotePath(path) + " -o " +
         quotePath((llvm::sys::path::stem(path) + "-" + form + ".mlir").str());
}

static std::string adviseOnTosa(StringRef path) {
  return "lower tosa to linalg first, with:" +
         describeConversion(
             "mlir-opt-22 --pass-pipeline='builtin.module(func.func("
             "tosa-to-linalg-named,tosa-to-linalg,tosa-to-arith,tosa-to-tensor)"
             ")'",
             path, "linalg");
}

static Expected<std::string> readText(const Program &program) {
  StringRef path = program.source;
  Expected<const ProgramFile &> file = openProgramFile(program);
  if (!file)
    return file.takeError();
  StringRef bytes = bytesIn(*file->contents);
  if (bytes.starts_with("ML\xefR"))
    return inputError("'" + path +
                      "' is MLIR bytecode; print it as text, with:" +
                      describeConversion("mlir-opt-22", path, "text"));
  bytes.consume_front("\xef\xbb\xbf");
  std::string converted;
  ArrayRef<char> units(bytes.data(), bytes.size());
  if (llvm::hasUTF16ByteOrderMark(units)) {
    if (bytes.size() % 2 != 0 ||
        !llvm::convertUTF16ToUTF8String(units, converted))
      return inputError("'" + path + "' is damaged UTF-16; save it as UTF-8");
    bytes = converted;
  }
  if (llvm::Error error = checkNesting(path, bytes))
    return error;
  if (llvm::Error error = checkResultNumbers(path, bytes))
    return error;
  return respellOps(bytes);
}

/// Replaces the parser's advice on an unknown dialect, which is for developers
/// of tools, with ours.
static std::string adviseOnDialect(StringRef message, StringRef text,
                                   StringRef path) {
  bool isFromIree = text.contains("!hal.") || text.contains("util.");
  if (isFromIree && message.contains("' is unknown"))
    return (message.split('\n').first.split(" (tried").first +
            "; of IREE's ops, only those of iree-compile --compile-to=input "
            "that neither write to an argument nor keep state are supported")
        .str();
  if (!message.contains("unregistered dialect") &&
      !message.contains("not found for custom op") &&
      !message.contains("tosa."))
    return message.str();
  std::string advice = "lower it to linalg, tensor, arith and math first";
  if (text.contains("!torch."))
    advice = "lower torch to linalg first, with torch-mlir's "
             "output_type=\"linalg-on-tensors\" or with iree-compile "
             "--compile-to=input";
  else if (text.contains("tosa."))
    advice = adviseOnTosa(path);
  else if (text.contains("stablehlo."))
    advice = "lower stablehlo to linalg first, with:" +
             describeConversion("stablehlo-opt --stablehlo-legalize-to-linalg",
                                path, "linalg");
  StringRef cause = message.split('\n').first.split(". If this is").first;
  return (cause.rtrim() + "; " + advice).str();
}

static Expected<func::FuncOp> chooseFunction(ModuleOp module, StringRef path,
                                             StringRef name) {
  SmallVector<func::FuncOp> defined;
  SmallVector<StringRef> names;
  module.walk([&](func::FuncOp function) {
    if (function.isDeclaration())
      return;
    defined.push_back(function);
    names.push_back(function.getName());
  });
  if (defined.empty())
    return inputError("'" + path + "' defines no func.func");

  name.consume_front("@");
  auto matches = llvm::filter_to_vector(defined, [&](func::FuncOp function) {
    if (name.empty())
      return function.isPublic() || defined.size() == 1;
    return function.getName() == name;
  });
  if (matches.size() == 1)
    return matches.front();
  if (name.empty())
    return inputError("'" + path + "' defines " + listNames(names) +
                      "; choose one with --function");
  if (matches.empty())
    return inputError("'" + path + "' has no function '" + name +
                      "'; it defines " + listNames(names));
  return inputError("'" + path + "' has a function '" + name +
                    "' in several modules; keep one");
}

static LogicalResult inlineCall(func::CallOp call, func::FuncOp root) {
  auto callee = SymbolTable::lookupNearestSymbolFrom<func::FuncOp>(
      call, call.getCalleeAttr());
  if (callee == root)
    return call.emitError("recursive calls are not supported");
  if (!callee.getBody().hasOneBlock())
    return call.emitError() << "@" << call.getCallee()
                            << " can be called only if this file defines it, "
                               "with a single block";
  OpBuilder builder(call);
  IRMapping values;
  values.map(callee.getArguments(), call.getOperands());
  for (Operation &op : callee.front().without_terminator())
    builder.clone(op, values);
  auto exit = dyn_cast<func::ReturnOp>(callee.front().getTerminator());
  if (!exit)
    return callee.emitError("expected the function to end in func.return");
  for (auto [result, value] :
       llvm::zip_equal(call.getResults(), exit.getOperands()))
    result.replaceAllUsesWith(values.lookup(value));
  call.erase();
  return success();
}

static LogicalResult inlineCalls(func::FuncOp function) {
  constexpr size_t kMaxCalls = 1000;
  for (size_t inlined = 0;;) {
    SmallVector<func::CallOp> calls;
    function.walk([&](func::CallOp call) { calls.push_back(call); });
    if (calls.empty())
      return success();
    inlined += calls.size();
    if (inlined > kMaxCalls)
      return calls.front().emitError()
             << "calls are recursive, or more than " << kMaxCalls;
    for (func::CallOp call : calls)
      if (failed(inlineCall(call, function)))
        return failure();
  }
}

/// Bufferized programs keep their weights in globals.
static void inlineConstantGlobal(memref::GetGlobalOp use) {
  auto global = SymbolTable::lookupNearestSymbolFrom<memref::GlobalOp>(
      use, use.getNameAttr());
  if (!global.getConstant() || global.isExternal() || global.isUninitialized())
    return;
  ImplicitLocOpBuilder builder(use.getLoc(), use);
  Value tensor =
      arith::ConstantOp::create(builder, global.getConstantInitValue());
  use.replaceAllUsesWith(bufferization::ToBufferOp::create(
                             builder, use.getType(), tensor, /*read_only=*/true)
                             .getResult());
  use.erase();
}

static LogicalResult checkResource(Operation *op,
                                   DenseResourceElementsAttr resource) {
  StringRef key = resource.getRawHandle().getKey();
  const AsmResourceBlob *blob = resource.getRawHandle().getBlob();
  if (!blob)
    return op->emitError() << "the data of dense_resource<" << key
                           << "> is elided; export the file with its "
                              "resources, or make the weights arguments";
  ShapedType type = resource.getType();
  if (!type.hasStaticShape() || !type.getElementType().isIntOrFloat())
    return op->emitError() << "a dense_resource of " << type
                           << " is not supported";
  uint64_t bytes = storedBytesOf(type);
  if (blob->getData().size() != bytes)
    return op->emitError() << "dense_resource<" << key << "> holds "
                           << blob->getData().size() << " bytes, but " << type
                           << " needs " << bytes;
  return success();
}

/// Checks that all that `op` refers to is there once its function is alone.
static WalkResult checkReferences(Operation *op) {
  return op->getAttrDictionary().walk(
      [&](DenseResourceElementsAttr resource) -> WalkResult {
        return checkResource(op, resource);
      },
      [&](SymbolRefAttr symbol) -> WalkResult {
        return op->emitError() << "the use of " << symbol
                               << " is not supported; make it an argument or "
                                  "a constant";
      });
}

static LogicalResult checkSize(Value value) {
  auto type = dyn_cast<ShapedType>(value.getType());
  if (!type || !type.hasRank())
    return success();
  if (type.getShape().size() > kMaxRank)
    return emitError(value.getLoc()) << "an array has more than the limit of "
                                     << kMaxRank << " dimensions";
  if (isTooLarge(llvm::map_to_vector(
          type.getShape(), [](int64_t size) { return Dimension{size}; })))
    return emitError(value.getLoc()) << type << " is too large for any memory";
  return success();
}

static WalkResult checkSizes(Block *block) {
  auto fit = [](ValueRange values) {
    return llvm::all_of(
        values, [](Value value) { return succeeded(checkSize(value)); });
  };
  return success(fit(block->getArguments()) &&
                 llvm::all_of(*block, [&](Operation &op) {
                   return fit(op.getResults());
                 }));
}

/// What other tools recorded on the function is no part of its interface here.
static void dropForeignAttributes(func::FuncOp function) {
  Builder builder(function);
  auto keepSigns = [&](ArrayAttr all) {
    SmallVector<DictionaryAttr> kept;
    for (auto attributes : all.getAsRange<DictionaryAttr>())
      kept.push_back(attributes.contains(kUnsignedAttr)
                         ? builder.getDictionaryAttr(builder.getNamedAttr(
                               kUnsignedAttr, builder.getUnitAttr()))
                         : nullptr);
    return kept;
  };
  function->setDiscardableAttrs(builder.getDictionaryAttr({}));
  if (ArrayAttr all = function.getArgAttrsAttr())
    function.setAllArgAttrs(keepSigns(all));
  if (ArrayAttr all = function.getResAttrsAttr())
    function.setAllResultAttrs(keepSigns(all));
}

/// Returns only the values that `outputs` asks for, by name or by position.
static llvm::Error chooseResults(func::FuncOp function, StringRef path,
                                 ArrayRef<std::string> outputs) {
  if (outputs.empty())
    return llvm::Error::success();
  auto exit = dyn_cast<func::ReturnOp>(function.front().back());
  if (!exit || !function.getBody().hasOneBlock())
    return inputError("'" + path + "': --output needs a function of one block");
  unsigned count = exit.getNumOperands();
  SmallVector<std::string> names;
  for (unsigned position : llvm::seq(count))
    names.push_back(defaultResultName(position, count));

  Builder builder(function);
  SmallVector<unsigned> chosen;
  SmallVector<Value> values;
  SmallVector<DictionaryAttr> attributes;
  for (StringRef output : outputs) {
    unsigned position = 0;
    if (output.getAsInteger(10, position))
      position = llvm::find(names, output) - names.begin();
    if (position >= count)
      return inputError(
          "--output names '" + output + "', which is no result; '" + path +
          "' returns " +
          (names.empty() ? "none"
                         : listNames(llvm::to_vector_of<StringRef>(names))));
    if (llvm::is_contained(chosen, position))
      return inputError("--output names '" + names[position] +
                        "' twice; give it once");
    chosen.push_back(position);
    values.push_back(exit.getOperand(position));
    NamedAttrList own(function.getResultAttrDict(position));
    own.set(kNameAttr, builder.getStringAttr(names[position]));
    attributes.push_back(own.getDictionary(function.getContext()));
  }
  exit->setOperands(values);
  function.setType(builder.getFunctionType(function.getArgumentTypes(),
                                           exit.getOperandTypes()));
  function.setAllResultAttrs(attributes);
  dropUnusedWork(function);
  return llvm::Error::success();
}

/// Gives an argument the static size that its operand has. The body goes on
/// seeing the type that it was written for.
static std::optional<int64_t> fixSize(func::FuncOp function,
                                      ArrayRef<Operand> operands, Value array,
                                      unsigned axis) {
  while (isa_and_present<tensor::CastOp, memref::CastOp>(array.getDefiningOp()))
    array = array.getDefiningOp()->getOperand(0);
  auto argument = dyn_cast<BlockArgument>(array);
  auto declared = cast<ShapedType>(array.getType());
  if (!argument || !declared.hasRank())
    return std::nullopt;
  if (declared.getDimSize(axis) > 0)
    return declared.getDimSize(axis);
  const auto *operand = std::ranges::find(
      operands, "arg" + std::to_string(argument.getArgNumber()),
      &Operand::name);
  if (!declared.isDynamicDim(axis) || operand == operands.end() ||
      std::ssize(operand->shape) != declared.getRank() ||
      !operand->shape[axis].isStatic() || operand->shape[axis].size == 0)
    return std::nullopt;

  SmallVector<int64_t> shape(declared.getShape());
  shape[axis] = operand->shape[axis].size;
  argument.setType(declared.clone(shape));
  auto b =
      ImplicitLocOpBuilder::atBlockBegin(function.getLoc(), &function.front());
  Operation *widened =
      isa<MemRefType>(declared)
          ? memref::CastOp::create(b, declared, argument).getOperation()
          : tensor::CastOp::create(b, declared, argument);
  argument.replaceAllUsesExcept(widened->getResult(0), widened);
  function.setType(b.getFunctionType(function.front().getArgumentTypes(),
                                     function.getResultTypes()));
  return shape[axis];
}

static LogicalResult rewriteExportedForms(func::FuncOp function,
                                          ArrayRef<Operand> operands) {
  foldSizeLists(function);
  foldSliceClamps(function);
  simplifySizeTests(function);
  separateCounts(function);
  dropUnusedWork(function);
  if (failed(rewriteWindows(function, [&](Value array, unsigned axis) {
        return fixSize(function, operands, array, axis);
      })))
    return failure();
  decomposeOps(function);
  spellOutMath(function);
  replaceUnstorableTypes(function);
  dropUnusedWork(function);
  // Sizes that have become static may show that the file contradicts itself.
  return verify(function);
}

ImportedModule readMlirFunction(const Program &program, MLIRContext &context) {
  StringRef path = program.source;
  Expected<std::string> text = readText(program);
  if (!text)
    return text.takeError();
  DiagnosticCollector diagnostics(context);
  auto file = parseAndVerify(*text, path, context);
  if (!file)
    return inputError(adviseOnDialect(diagnostics.takeText(), *text, path));
  func::FuncOp function;
  if (llvm::Error error =
          chooseFunction(*file, path, program.function).moveInto(function))
    return error;

  if (size_t count =
          std::max(function.getNumArguments(), function.getNumResults());
      count > kMaxOperands)
    return inputError("'" + path + "': its function has " + Twine(count) +
                      " arguments or results, and the limit is " +
                      Twine(kMaxOperands));

  dropForeignAttributes(function);
  if (failed(inlineCalls(function)))
    return inputError(diagnostics.takeText());
  if (llvm::Error error = chooseResults(function, path, program.outputs))
    return error;
  function.walk(inlineConstantGlobal);
  if (function.walk(checkReferences).wasInterrupted() ||
      function.walk(checkSizes).wasInterrupted())
    return inputError(diagnostics.takeText());
  replaceArithBackports(function);
  if (failed(rewriteExportedForms(function, program.operands)))
    return inputError(diagnostics.takeText());
  for (Operation &op : function.getOps())
    if (op.getName().getDialectNamespace() == "tosa" &&
        !op.hasTrait<OpTrait::ConstantLike>()) {
      emitError(op.getLoc()) << "'" << op.getName() << "' is not supported; "
                             << adviseOnTosa(path);
      return inputError(diagnostics.takeText());
    }

  OwningOpRef<ModuleOp> module = ModuleOp::create(function.getLoc());
  function->remove();
  module->push_back(function);
  function.setName(kFunctionName);
  function.setPublic();
  return module;
}

} // namespace epifuse
