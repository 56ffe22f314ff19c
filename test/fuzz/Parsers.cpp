// Whatever the input, a parser gives either a sound result or an InputError.
// All files are in the working folder, where seeds.py has put some arrays.

#include "Targets.h"

#include "epifuse/Frontend/OperandNames.h"
#include "epifuse/Support/Error.h"
#include "epifuse/Support/Npy.h"
#include "epifuse/Support/OwnOutputs.h"
#include "epifuse/Support/Safetensors.h"
#include "epifuse/Target/Target.h"

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/Verifier.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Process.h"
#include "llvm/Support/xxhash.h"

using llvm::Error;
using llvm::Expected;
using llvm::StringRef;

namespace epifuse::fuzz {

/// Whether there is an error, which has to blame the input.
static bool isRefusal(Error error) {
  if (!error)
    return false;
  bool blamesInput = error.isA<InputError>();
  std::string message = llvm::toString(std::move(error));
  require(blamesInput, message.c_str());
  require(!message.empty(), "a refusal has no message");
  return true;
}

namespace {
class InputFile {
public:
  InputFile(StringRef contents, StringRef extension)
      : path("input-" + llvm::itostr(llvm::sys::Process::getProcessId()) +
             extension.str()) {
    std::error_code error;
    llvm::raw_fd_ostream file(path, error);
    require(!error, "the working folder cannot be written");
    file << contents;
  }
  ~InputFile() { std::ignore = llvm::sys::fs::remove(path); }

  std::string path;
};
} // namespace

/// A context takes long to fill with dialects, and never frees what it interns.
static mlir::MLIRContext &sharedContext() {
  constexpr unsigned kUsesOfAContext = 2000;
  static std::unique_ptr<mlir::MLIRContext> context;
  static unsigned uses = 0;
  if (uses++ % kUsesOfAContext == 0)
    context = std::make_unique<mlir::MLIRContext>(
        mlir::MLIRContext::Threading::DISABLED);
  return *context;
}

/// Returns whether the program is accepted.
static bool checkImport(const Program &program) {
  auto module = importProgram(program, sharedContext());
  if (isRefusal(module.takeError()))
    return false;
  require(succeeded(mlir::verify(**module)), "the module does not verify");
  return true;
}

/// ASan sees a copy, and so would see an array that is larger than its memory.
static std::string bytesIn(const Array &array) {
  return {array.bytes().begin(), array.bytes().end()};
}

static void checkArray(Expected<Array> array) {
  if (isRefusal(array.takeError()))
    return;
  std::string saved;
  llvm::raw_string_ostream stream(saved);
  writeNpy(stream, *array);
  Array again = llvm::cantFail(
      readNpy(InputFile(saved, ".saved").path, array->elementType()));
  require(again.shape() == array->shape() && bytesIn(again) == bytesIn(*array),
          "an array changes when it is saved and read again");
}

/// An input decides the type that it is read as too, besides its own.
static ElementType typeFor(StringRef input) {
  return allElementTypes()[llvm::xxh3_64bits(input) % allElementTypes().size()];
}

/// A slash could lead out of the working folder.
static std::optional<Operand> tryOperand(StringRef text) {
  if (text.contains('/'))
    return std::nullopt;
  Expected<Operand> operand = parseOperand(text);
  if (isRefusal(operand.takeError()))
    return std::nullopt;
  return std::move(*operand);
}

void expression(StringRef input) {
  auto [source, operands] = input.split('\n');
  Program program{.source = source.str()};
  if (isProgramFile(program))
    return;
  if (operands.empty()) {
    if (!isRefusal(discoverOperands(program)))
      checkImport(program);
    return;
  }
  for (StringRef text : llvm::split(operands, '\n'))
    if (std::optional<Operand> operand = tryOperand(text))
      program.operands.push_back(std::move(*operand));
  if (checkImport(program) &&
      !isRefusal(takeDataAsArguments(program).takeError()))
    checkImport(program);
}

void operand(StringRef input) {
  std::optional<Operand> operand = tryOperand(input);
  if (!operand)
    return;
  require(llvm::all_of(operand->shape,
                       [](const Dimension &axis) { return axis.size >= 0; }),
          "a size is negative");
  if (!operand->data)
    return;
  require(operand->data->elementType() == operand->elementType &&
              llvm::equal(operand->data->shape(), operand->shape,
                          [](int64_t size, const Dimension &axis) {
                            return size == axis.size;
                          }),
          "an operand's type is not that of its data");
  checkArray(*operand->data);
}

void npy(StringRef input) {
  InputFile file(input, ".npy");
  checkArray(readNpy(file.path));
  checkArray(readNpy(file.path, typeFor(input)));
}

void safetensors(StringRef input) {
  InputFile file(input, ".safetensors");
  checkArray(readSafetensor(file.path, "w"));
  checkArray(readSafetensor(file.path, "w", typeFor(input)));
}

void onnx(StringRef input) {
  checkImport({.source = InputFile(input, ".onnx").path});
}

void mlirFile(StringRef input) {
  checkImport({.source = InputFile(input, ".mlir").path});
}

void target(StringRef input) {
  TargetOptions options;
  for (std::string *option :
       {&options.name, &options.cpu, &options.march, &options.mabi}) {
    auto [line, rest] = input.split('\n');
    *option = line;
    input = rest;
  }
  isRefusal(Target::create(options).takeError());
}

void ownOutput(StringRef input) {
  require(!isOwnOutput(input) || input.contains("epifuse") ||
              input.starts_with("EPFS"),
          "a file without any mark passes for an output");
}

} // namespace epifuse::fuzz
