// The commands that print a report on a kernel: verify and explain.

#include "CommandLine.h"

#include "epifuse/Driver/Explain.h"

#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/JSON.h"

using namespace epifuse;
using llvm::Error;
using llvm::Expected;
using llvm::formatv;
namespace json = llvm::json;

static void printJson(const json::Value &value) {
  llvm::outs() << formatv("{0:2}\n", value);
}

Error epifuse::verifyCommand(CommandLine &line) {
  Expected<CompiledKernel> kernel = compile(line.program, line.compile);
  if (!kernel)
    return kernel.takeError();
  json::Array machines;
  auto report = [&](const Verification &passed) {
    machines.push_back(json::Object{{"machine", passed.machine},
                                    {"vlen", passed.vectorBits},
                                    {"cases", passed.cases},
                                    {"refused", passed.refused},
                                    {"left_out", passed.leftOut},
                                    {"agreement", passed.agreement}});
    if (line.json)
      return;
    llvm::outs() << formatv("{0} on {1}: {2} cases agree with the scalar "
                            "reference {3}",
                            kernel->target.instructions.name, passed.machine,
                            passed.cases, passed.agreement);
    if (passed.refused > 0)
      llvm::outs() << "; the program's assertions refuse " << passed.refused;
    if (passed.leftOut > 0)
      llvm::outs() << "; " << passed.leftOut << " left out as too slow";
    (llvm::outs() << "\n").flush();
  };
  if (Error error = verify(line.program, *kernel, line.verifyOptions(), report))
    return error;
  if (line.json)
    printJson(json::Object{{"target", kernel->target.instructions.name},
                           {"seed", line.seed},
                           {"machines", std::move(machines)}});
  return Error::success();
}

Error epifuse::explainCommand(CommandLine &line) {
  line.compile.exampleSizes = line.sizes;
  Expected<Explanation> explanation = explain(line.program, line.compile);
  if (!explanation)
    return explanation.takeError();
  if (Error error = line.checkSizes(explanation->kernel.signature))
    return error;
  if (line.json)
    printJson(toJSON(*explanation));
  else
    print(llvm::outs(), *explanation, line.verbose);
  return Error::success();
}
