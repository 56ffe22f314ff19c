// libFuzzer's entry points. It leaves options with two dashes to us.

#include "Targets.h"

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/StringSwitch.h"

using namespace epifuse;
using Target = void (*)(llvm::StringRef input);

static Target target = nullptr;

// NOLINTBEGIN(readability-identifier-naming, readability-non-const-parameter)
extern "C" int LLVMFuzzerInitialize(int *argc, char ***argv) {
  for (llvm::StringRef word : llvm::ArrayRef(*argv, *argc))
    target = llvm::StringSwitch<Target>(word)
                 .Case("--expression", fuzz::expression)
                 .Case("--operand", fuzz::operand)
                 .Case("--npy", fuzz::npy)
                 .Case("--safetensors", fuzz::safetensors)
                 .Case("--onnx", fuzz::onnx)
                 .Case("--mlir", fuzz::mlirFile)
                 .Case("--target", fuzz::target)
                 .Case("--own-output", fuzz::ownOutput)
                 .Case("--packed-header", fuzz::packedHeader)
                 .Case("--weight-file", fuzz::weightFile)
                 .Default(target);
  if (!target)
    llvm::reportFatalUsageError(
        "give a fuzzer of docs/testing.md, such as --expression");
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  target({reinterpret_cast<const char *>(data), size});
  return 0;
}

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size,
                                          size_t most, unsigned seed) {
  fuzz::Random random(seed);
  std::string input(data, data + size);
  bool keepsSyntax = random() % 4 != 0;
  if (keepsSyntax && target == fuzz::onnx)
    fuzz::mutateFields(input, random);
  else if (keepsSyntax && target == fuzz::mlirFile)
    fuzz::mutateWords(input, random);
  else if (random() % 2 == 0 && target == fuzz::expression)
    fuzz::mutateWords(input, random);
  else
    fuzz::mutateBytes(input, most);
  return input.copy(reinterpret_cast<char *>(data), most);
}
// NOLINTEND(readability-identifier-naming, readability-non-const-parameter)
