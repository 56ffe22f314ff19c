#include "epifuse/Runtime/Machine.h"

#include "EmulatedCpu.h"
#include "JobBuilder.h"
#include "ScratchFolder.h"
#include "epifuse/Support/Error.h"
#include "epifuse/Support/Progress.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Process.h"
#include "llvm/Support/Program.h"
#include "llvm/Support/VersionTuple.h"

#include <fstream>

using namespace epifuse;
using llvm::Error;
using llvm::Expected;
using llvm::formatv;
using llvm::StringRef;

/// Leaves the standard output in the folder's file `output`.
static Expected<Machine::Outcome> spawn(const ScratchFolder &folder,
                                        llvm::ArrayRef<StringRef> command,
                                        StringRef input = {}) {
  Machine::Outcome outcome;
  std::string fault;
  bool didNotStart = false;
  outcome.status =
      llvm::sys::ExecuteAndWait(command.front(), command, std::nullopt,
                                {input, folder / "output", folder / "errors"},
                                0, 0, &fault, &didNotStart);
  if (didNotStart)
    return llvm::createStringError("cannot start " + command.front() + ": " +
                                   fault);
  if (Error error = folder.read("errors").moveInto(outcome.errors))
    return error;
  outcome.errors = StringRef(outcome.errors + fault).trim().str();
  return outcome;
}

static Expected<Machine::Outcome>
withOutput(const ScratchFolder &folder, Expected<Machine::Outcome> outcome) {
  if (outcome)
    if (Error error = folder.read("output").moveInto(outcome->output))
      return error;
  return outcome;
}

static Expected<std::string> findEmulator(StringRef name) {
  constexpr llvm::StringLiteral kAdvice =
      "; install qemu-user 8.1 or later (on Debian 12, from "
      "bookworm-backports), or set EPIFUSE_QEMU_DIR to a folder that has it";
  auto folder = llvm::sys::Process::GetEnv("EPIFUSE_QEMU_DIR");
  llvm::SmallString<128> beside(llvm::sys::path::parent_path(
      llvm::sys::path::parent_path(llvm::sys::fs::getMainExecutable("", {}))));
  llvm::sys::path::append(beside, "qemu");
  auto path = llvm::sys::findProgramByName(name, folder ? StringRef(*folder)
                                                        : beside.str());
  if (!path && !folder)
    path = llvm::sys::findProgramByName(name);
  if (!path)
    return inputError("this CPU cannot run the target, and " + name +
                      " is not " + (folder ? "in " + *folder : "on the PATH") +
                      kAdvice);

  ScratchFolder scratch;
  if (Error error = scratch.create())
    return error;
  Expected<Machine::Outcome> outcome =
      withOutput(scratch, spawn(scratch, {*path, "--version"}));
  if (!outcome)
    return inputError(llvm::toString(outcome.takeError()) + kAdvice);
  StringRef text = StringRef(outcome->output)
                       .split(" version ")
                       .second.take_while(
                           [](char c) { return llvm::isDigit(c) || c == '.'; });
  llvm::VersionTuple version;
  if (version.tryParse(text))
    return inputError(*path + " does not report a version of qemu" + kAdvice);
  if (version < llvm::VersionTuple(8, 1))
    return inputError(*path + " is version " + text +
                      ", which fails on some vector instructions" + kAdvice);
  return *path;
}

Expected<Machine> Machine::find(const Target &target,
                                std::optional<unsigned> vectorBits) {
  Machine machine;
  if (vectorBits) {
    if (Error error = checkVectorBits(target, *vectorBits))
      return error;
  } else if (target.runsOnHost()) {
    return machine;
  }
  if (target.instructions.emulator.empty() &&
      target.find(Instruction::I8Matrix4x4))
    return llvm::make_error<NeedsMachineError>(
        "qemu has no xsmtvdot; leave it out of --march, or copy a self-test "
        "to a board that has it");
  if (target.instructions.emulator.empty())
    return llvm::make_error<NeedsMachineError>(
        "this CPU cannot run code for " + target.cpu +
        ", and qemu has no AVX-512; use --target host or x86-64-v3, or copy "
        "a self-test to a machine that can");
  if (Error error =
          findEmulator(target.instructions.emulator).moveInto(machine.emulator))
    return error;
  if (target.instructions.scalable)
    machine.bits = vectorBits.value_or(target.tuning.vectorBits);
  machine.cpu = emulatedCpuFor(target, machine.bits.value_or(0));
  return machine;
}

std::string Machine::describe() const {
  if (!isEmulated())
    return "this CPU";
  std::string text = llvm::sys::path::filename(emulator).str();
  return bits ? formatv("{0} with {1}-bit vectors", text, *bits) : text;
}

Expected<Machine::Outcome> Machine::start(const ScratchFolder &folder,
                                          StringRef executable,
                                          StringRef input) const {
  Activity activity("Running on " + describe());
  if (Error error = folder.write("program", executable))
    return error;
  if (isEmulated())
    return spawn(folder, {emulator, "-cpu", cpu, folder / "program"}, input);
  return spawn(folder, {folder / "program"}, input);
}

Expected<Machine::Outcome> Machine::execute(StringRef executable) const {
  ScratchFolder folder;
  if (Error error = folder.create())
    return error;
  return withOutput(folder, start(folder, executable, {}));
}

/// Reads the results in turn, with no copy between. False if the file is short.
static bool readResults(const std::string &path, const Binding &binding) {
  std::ifstream file(path, std::ios::binary);
  for (const Array &result : binding.results)
    file.read(result.bytes().data(), std::ssize(result.bytes()));
  return file && file.peek() == EOF;
}

Error Machine::run(const CompiledKernel &kernel, const Binding &binding,
                   unsigned threads) const {
  const Signature &signature = kernel.signature;
  size_t operandCount = binding.operands.size();
  // An operand that is updated has its values in its result.
  std::vector<JobArray> arrays(operandCount + binding.results.size(),
                               {.overwrites = -1});
  for (auto [index, operand] : llvm::enumerate(signature.operands))
    arrays[operand.updatedAs ? operandCount + *operand.updatedAs : index]
        .isOnInput = 1;
  llvm::SmallVector<StringRef> input;
  for (auto [array, data] :
       llvm::zip_equal(arrays, llvm::concat<const Array>(binding.operands,
                                                         binding.results)))
    if (array.isOnInput)
      input.emplace_back(data.bytes().data(), data.bytes().size());

  JobBuilder builder(kernel, JobRun);
  builder.job.cases = builder.add(std::array{JobCase{
      .sizes = builder.add(binding.sizes),
      .arrays = builder.add(arrays),
      .threads = threads,
  }});

  Expected<std::string> executable = builder.link();
  if (!executable)
    return executable.takeError();
  ScratchFolder folder;
  if (Error error = folder.create())
    return error;
  if (Error error = folder.write("input", input))
    return error;
  Expected<Outcome> outcome = start(folder, *executable, folder / "input");
  if (!outcome)
    return outcome.takeError();
  if (outcome->status > JobRefused && outcome->errors.empty())
    return checkStatus(outcome->status - JobRefused, signature, binding.sizes);
  if (outcome->status != 0 || !readResults(folder / "output", binding))
    return llvm::createStringError(
        "the run failed on " + describe() + ": " +
        (outcome->errors.empty() ? "its results could not be written to a "
                                   "temporary file (TMPDIR says where)"
                                 : outcome->errors));
  return Error::success();
}
