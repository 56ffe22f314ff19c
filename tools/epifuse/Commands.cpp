// The commands that write files: run and compile.

#include "CommandLine.h"

#include "epifuse/Driver/Describe.h"
#include "epifuse/Driver/Header.h"
#include "epifuse/Frontend/OperandNames.h"
#include "epifuse/Runtime/HostKernel.h"
#include "epifuse/Runtime/Machine.h"
#include "epifuse/Support/Error.h"
#include "epifuse/Support/Npy.h"
#include "epifuse/Support/OutputFiles.h"
#include "epifuse/Support/Progress.h"
#include "epifuse/Verify/Reference.h"

#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Format.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Threading.h"

using namespace epifuse;
using llvm::Error;
using llvm::Expected;
using llvm::formatv;
using llvm::StringRef;

VerifyOptions CommandLine::verifyOptions() const {
  return {.seed = seed,
          .threads = threads.value_or(VerifyOptions().threads),
          .vectorBits = vectorBits,
          .reassociate = compile.plan.reassociate};
}

/// The files that the command has read, which no output may replace.
static std::vector<std::string> inputsOf(const CommandLine &line) {
  std::vector<std::string> inputs;
  for (const auto &file : line.operandFiles)
    inputs.push_back(file.second);
  const std::string &source = line.program.source;
  if (!isProgramFile(line.program))
    return inputs;
  inputs.push_back(source);
  if (auto names = llvm::expectedToOptional(findDataFiles(line.program)))
    for (const std::string &name : *names) {
      llvm::SmallString<128> path = llvm::sys::path::parent_path(source);
      llvm::sys::path::append(path, name);
      inputs.emplace_back(path);
    }
  return inputs;
}

static Error writeOutputs(const CommandLine &line,
                          llvm::ArrayRef<OutputFile> files) {
  // The progress must not come between the lines of a text on the terminal.
  std::optional<Activity> activity;
  if (llvm::none_of(files, [](const OutputFile &file) {
        return file.path == "-" || llvm::sys::fs::get_file_type(file.path) ==
                                       llvm::sys::fs::file_type::character_file;
      }))
    activity.emplace("Writing the output");
  return writeOutputFiles(files, inputsOf(line));
}

/// Prints the corners of an array, as NumPy does.
static void printElements(const Array &array, size_t first,
                          llvm::ArrayRef<int64_t> shape, unsigned depth) {
  llvm::raw_ostream &stream = llvm::outs();
  if (shape.empty()) {
    if (isFloat(array.elementType()))
      stream << llvm::format("%.7g", array.valueAt(first));
    else
      stream << array.integerAt(first);
    return;
  }
  constexpr int64_t kCorner = 3;
  int64_t length = array.elementCount() == 0 ? 0 : shape.front();
  stream << "[";
  for (int64_t i = 0; i < length; ++i) {
    if (i > 0)
      shape.size() == 1 ? stream << ", " : (stream << ",\n").indent(depth + 1);
    if (i == kCorner && length > 2 * (kCorner + 1)) {
      stream << "...";
      i = length - kCorner - 1;
      continue;
    }
    printElements(array, (first * length) + i, shape.drop_front(), depth + 1);
  }
  stream << "]";
}

static Error runOnHost(const CompiledKernel &kernel, const Binding &binding,
                       unsigned threadCount) {
  Activity activity("Running");
  Expected<HostKernel> loaded =
      HostKernel::load(kernel, binding, ThreadPool(threadCount));
  return loaded ? loaded->run() : loaded.takeError();
}

/// `x=x.npy -o x.npy` updates x if the result can stand in for it, so that file
/// does not count as an input.
static void allowUpdate(CommandLine &line,
                        const llvm::StringMap<Array> &operands, StringRef path,
                        const Array &result) {
  for (const auto &[name, operand] : operands)
    if (line.operandFiles.lookup(name) == path &&
        operand.elementType() == result.elementType() &&
        operand.shape() == result.shape())
      line.operandFiles.erase(name);
}

Error epifuse::runCommand(CommandLine &line) {
  Expected<std::vector<Array>> data = [&] {
    Activity activity("Reading the program");
    return takeDataAsArguments(line.program);
  }();
  if (!data)
    return data.takeError();
  llvm::StringMap<Array> arrays;
  for (auto [operand, array] : llvm::zip_equal(line.program.operands, *data))
    arrays[operand.name] = array;
  Expected<Target> target = Target::create(line.compile.plan.target);
  if (!target)
    return target.takeError();
  // An emulated program has to hold its weights.
  if (target->runsOnHost() && !line.vectorBits)
    line.compile.weights = WeightPlace::ObjectIfTheyFit;
  Expected<CompiledKernel> kernel = compile(line.program, line.compile);
  if (!kernel)
    return kernel.takeError();
  const Signature &signature = kernel->signature;
  if (!line.outputs.empty() && line.outputs.size() != signature.results.size())
    return inputError(formatv("the program has {0} result(s), but -o is given "
                              "{1} time(s); give it once for each result",
                              signature.results.size(), line.outputs.size()));
  Expected<Binding> binding = bindArrays(signature, arrays);
  if (!binding)
    return binding.takeError();

  unsigned threads = line.threads.value_or(
      llvm::hardware_concurrency().compute_thread_count());
  Expected<Machine> machine = Machine::find(kernel->target, line.vectorBits);
  if (!machine)
    return machine.takeError();
  if (Error error = machine->isEmulated()
                        ? machine->run(*kernel, *binding, threads)
                        : runOnHost(*kernel, *binding, threads))
    return error;

  if (line.outputs.empty()) {
    for (auto [result, array] :
         llvm::zip(signature.results, binding->results)) {
      llvm::outs() << result.name << ": " << describeType(array) << "\n";
      printElements(array, 0, array.shape(), 0);
      llvm::outs() << "\n";
    }
    return Error::success();
  }
  std::vector<OutputFile> files;
  for (auto [path, array] : llvm::zip(line.outputs, binding->results)) {
    allowUpdate(line, arrays, path, array);
    files.push_back(
        {.path = path,
         .write = [array](llvm::raw_ostream &file) { writeNpy(file, array); },
         // Our results are the very bytes that NumPy would write.
         .mayAlsoReplace = isNpy});
  }
  return writeOutputs(line, files);
}

/// The file that `compile` writes. Its stem names a kernel that has no name.
static Expected<std::string> chooseOutput(CommandLine &line) {
  bool isText = line.compile.output != OutputKind::Object;
  if (line.outputs.size() > 1)
    return inputError("compile writes one file; give -o once");
  if (line.outputs.empty()) {
    if (isText)
      return "-";
    if (!line.hasName)
      return inputError("compile needs -o FILE, as in -o dense.o");
    return line.compile.name + (line.selftest ? "" : ".o");
  }
  std::string path = line.outputs.front();
  if (!isText && !line.selftest &&
      (path == "-" || llvm::sys::path::extension(path) == ".h"))
    return inputError("the object cannot go to '" + path +
                      "', since its header goes beside it as .h; give a file "
                      "such as dense.o");
  // Nobody links against a self-test, so its file may have any name.
  if (line.hasName || line.selftest || path == "-")
    return path;
  line.compile.name = llvm::sys::path::stem(path);
  if (Error error = checkKernelName(line.compile.name))
    return error;
  return path;
}

static Error writeReference(CommandLine &line) {
  if (line.outputs.size() != 1)
    return inputError("--emit reference writes one object; give -o FILE once");
  // The signature is settled long before there is any code.
  line.compile.output = OutputKind::MLIR;
  line.compile.stage = Stage::Fused;
  Expected<CompiledKernel> kernel = compile(line.program, line.compile);
  if (!kernel)
    return kernel.takeError();
  Activity activity("Compiling the scalar reference");
  Expected<std::string> object = compileReference(line.program, *kernel);
  if (!object)
    return object.takeError();
  return writeOutputs(
      line, OutputFile{line.outputs.front(),
                       [&](llvm::raw_ostream &file) { file << *object; }});
}

Error epifuse::compileCommand(CommandLine &line) {
  if (line.reference)
    return writeReference(line);
  Expected<std::string> path = chooseOutput(line);
  if (!path)
    return path.takeError();
  line.compile.marksSteps = line.selftest;
  Expected<CompiledKernel> kernel = compile(line.program, line.compile);
  if (!kernel)
    return kernel.takeError();
  if (Error error = checkStackUse(*kernel))
    return error;
  if (kernel->quantized)
    print(llvm::errs(), *kernel->quantized);
  if (line.selftest) {
    Expected<std::string> program =
        buildSelftest(line.program, *kernel, line.verifyOptions());
    if (!program)
      return program.takeError();
    kernel->output = Contents::of(std::move(*program));
  }

  std::string header;
  std::vector<OutputFile> files;
  if (line.compile.output == OutputKind::Object && !line.selftest) {
    llvm::raw_string_ostream stream(header);
    writeHeader(stream, line.program, *kernel);
    files = objectWithHeader(*path, kernel->output, header);
  } else {
    files.push_back(
        {.path = *path,
         .write = kernel->output.write,
         .executable = line.selftest,
         // The first stage of a program without operands bears no mark of ours.
         .mayAlsoReplace = [&](StringRef old) {
           return old == kernel->output.str();
         }});
  }
  if (!line.weightFile.empty())
    files.push_back({line.weightFile, kernel->weightFile.write});
  return writeOutputs(line, files);
}
