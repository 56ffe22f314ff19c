// The command that times a kernel on this CPU, and its report.

#include "CommandLine.h"

#include "epifuse/Driver/Describe.h"
#include "epifuse/Driver/GivenSizes.h"
#include "epifuse/Runtime/Bench.h"
#include "epifuse/Runtime/HostKernel.h"
#include "epifuse/Runtime/Machine.h"
#include "epifuse/Support/Error.h"
#include "epifuse/Support/Progress.h"
#include "epifuse/Support/Text.h"
#include "epifuse/Verify/TimingData.h"

#include "llvm/ADT/Sequence.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/JSON.h"

using namespace epifuse;
using llvm::ArrayRef;
using llvm::Error;
using llvm::Expected;
using llvm::formatv;
namespace json = llvm::json;

namespace {
/// A compiled program, and the data that the user has given for it.
struct Subject {
  Expected<Binding> bind(ArrayRef<int64_t> sizes) const {
    return bindForTiming(line.program, kernel.signature, sizes, arrays,
                         line.seed);
  }
  Expected<std::vector<int64_t>> findSizes() const;
  bool isQuick(ArrayRef<int64_t> sizes) const;
  Error tryCall(ArrayRef<int64_t> sizes) const;
  std::optional<std::vector<int64_t>> complete(ArrayRef<int64_t> given) const;

  const CommandLine &line;
  const CompiledKernel &kernel;
  const llvm::StringMap<Array> &arrays;
  std::vector<StepLine> steps = listDistinctSteps(kernel);
};
} // namespace

/// Whether a call takes a fraction of a second, and little memory.
bool Subject::isQuick(ArrayRef<int64_t> sizes) const {
  double elements = 0;
  for (const Parameter &array : llvm::concat<const Parameter>(
           kernel.signature.operands, kernel.signature.results)) {
    double count = 1;
    for (int64_t extent : shapeOf(array, sizes))
      count *= static_cast<double>(extent);
    elements += count;
  }
  return elements <= 0x1p25 && countMultiplyAdds(steps, sizes) <= 0x1p33;
}

Error Subject::tryCall(ArrayRef<int64_t> sizes) const {
  Expected<Binding> binding = bind(sizes);
  if (!binding)
    return binding.takeError();
  Expected<HostKernel> loaded =
      HostKernel::load(kernel, *binding, ThreadPool());
  return loaded ? loaded->run() : loaded.takeError();
}

/// Values for the sizes that are not given, with which a call has succeeded. A
/// model may refuse others, such as more tokens than it has positions.
std::optional<std::vector<int64_t>>
Subject::complete(ArrayRef<int64_t> given) const {
  Activity activity("Trying sizes");
  llvm::SmallVector<std::vector<int64_t>> choices;
  for (int64_t value : {128, 64, 32, 16, 8, 4, 2, 1, 96, 224, 256, 512})
    for (int64_t leading : {value, int64_t{1}}) {
      std::vector<int64_t> sizes = given.vec();
      bool usesValue = false;
      for (auto [size, length] : llvm::enumerate(sizes))
        if (length == kNotGiven) {
          length = isLeadingSize(kernel.signature, size) ? leading : value;
          usesValue |= length == value;
        }
      if (usesValue && !llvm::is_contained(choices, sizes) &&
          (value == 1 || isQuick(sizes)))
        choices.push_back(std::move(sizes));
    }
  for (const std::vector<int64_t> &sizes : choices)
    if (!llvm::errorToBool(tryCall(sizes)))
      return sizes;
  return std::nullopt;
}

Expected<std::vector<int64_t>> Subject::findSizes() const {
  const Signature &signature = kernel.signature;
  if (Error error = line.checkSizes(signature))
    return error;
  std::vector<int64_t> sizes = findGivenSizes(signature, line.sizes);
  for (const Parameter &operand : signature.operands)
    if (auto data = arrays.find(operand.name); data != arrays.end())
      for (auto [extent, length] :
           llvm::zip(operand.shape, data->second.shape()))
        if (std::optional<unsigned> size = extent.asSize())
          sizes[*size] = length;
  if (!llvm::is_contained(sizes, kNotGiven))
    return sizes;

  std::optional<std::vector<int64_t>> working = complete(sizes);
  llvm::SmallVector<std::string> names;
  std::string words;
  for (auto [size, name] : llvm::enumerate(signature.sizes)) {
    if (sizes[size] != kNotGiven)
      continue;
    names.push_back(printable(name));
    std::string word = identifierFor(name);
    if (llvm::is_contained(signature.sizes, word))
      word = name;
    words += " " + quoteForShell(word) + "=" +
             (working ? llvm::itostr((*working)[size]) : "NUMBER");
  }
  return inputError(formatv(
      "bench needs a value for the size{0} {1}{2}; add{3}",
      names.size() == 1 ? "" : "s", llvm::join(names, ", "),
      working ? "" : ", and the program refuses the usual ones", words));
}

static json::Array describeProfile(const Timing &timing) {
  double total = 0;
  for (const StepTiming &step : timing.steps)
    total += step.seconds;
  auto ratio = [](double a, double b) { return b > 0 ? a / b : 0; };
  json::Array profile;
  for (const StepTiming &step : timing.steps) {
    json::Object object = toJSON(step.line);
    double speed = ratio(step.flops, step.seconds);
    object["flops"] = step.flops;
    object["seconds"] = step.seconds;
    object["share_of_time"] = ratio(step.seconds, total);
    object["gflops"] = speed * 1e-9;
    object["share_of_peak"] = speed / timing.peakFlopsPerSecond;
    profile.push_back(std::move(object));
  }
  return profile;
}

static void printTiming(const CommandLine &line, const CompiledKernel &kernel,
                        const Binding &binding, const Timing &timing) {
  unsigned threads = timing.threads;
  double gflops = timing.flops / timing.seconds * 1e-9;
  double peak = timing.peakFlopsPerSecond * 1e-9;
  double speedup = timing.unfusedSeconds / timing.seconds;
  json::Object shapes;
  std::string types;
  for (auto [operand, array] :
       llvm::zip(kernel.signature.operands, binding.operands)) {
    shapes[json::fixUTF8(operand.name)] = json::Array(array.shape());
    types += " " + printable(operand.name) + "=" + describeType(array);
  }
  if (line.json) {
    json::Object report{{"program", json::fixUTF8(line.program.source)},
                        {"target", kernel.target.instructions.name},
                        {"cpu", kernel.target.tuneCpu},
                        {"shapes", std::move(shapes)},
                        {"threads", threads},
                        {"flops", timing.flops},
                        {"seconds", timing.seconds},
                        {"gflops", gflops},
                        {"peak_gflops", peak},
                        {"share_of_peak", gflops / peak},
                        {"unfused_seconds", timing.unfusedSeconds},
                        {"fusion_speedup", speedup}};
    if (line.profile)
      report["profile"] = describeProfile(timing);
    llvm::outs() << formatv("{0:2}\n", json::Value(std::move(report)));
    return;
  }
  auto time = [](double seconds) {
    return seconds < 1e-3 ? formatv("{0:f3} us", seconds * 1e6).str()
                          : formatv("{0:f3} ms", seconds * 1e3).str();
  };
  llvm::outs() << line.program.source << " with" << types << "\n"
               << formatv("target   {0}; {1} thread{2}\n",
                          describeTarget(kernel.target), threads,
                          threads == 1 ? "" : "s")
               << formatv("fused    {0}, {1:f1} GFLOPS, {2:p0} of the measured "
                          "peak of {3:f1}\n",
                          time(timing.seconds), gflops, gflops / peak, peak)
               << formatv("unfused  {0}, {1:f2} times as long\n",
                          time(timing.unfusedSeconds), speedup);
  if (line.profile)
    printProfile(timing);
}

Error epifuse::benchCommand(CommandLine &line) {
  Expected<Target> target = Target::create(line.compile.plan.target);
  if (!target)
    return target.takeError();
  if (!target->runsOnHost() || line.vectorBits)
    return llvm::make_error<NeedsMachineError>(
        "bench times code on this CPU, which cannot run " +
        describeTarget(*target) +
        (line.vectorBits ? " at another --vlen" : "") +
        ", and time under qemu means nothing; copy a self-test to such a "
        "machine and run it there");
  // Data is an argument of its own static shape, not a constant.
  llvm::StringMap<Array> arrays;
  for (Operand &operand : line.program.operands)
    if (std::optional<Array> data = std::exchange(operand.data, std::nullopt))
      arrays[operand.name] = *data;
  line.compile.weights = WeightPlace::ObjectIfTheyFit;
  line.compile.marksSteps = line.profile;
  Expected<CompiledKernel> fused = compile(line.program, line.compile);
  if (!fused)
    return fused.takeError();
  Subject subject = {.line = line, .kernel = *fused, .arrays = arrays};
  Expected<std::vector<int64_t>> sizes = subject.findSizes();
  if (!sizes)
    return sizes.takeError();
  Expected<Binding> binding = subject.bind(*sizes);
  if (!binding)
    return binding.takeError();

  line.compile.fuse = line.compile.marksSteps = false;
  Expected<CompiledKernel> unfused = compile(line.program, line.compile);
  if (!unfused)
    return unfused.takeError();
  Expected<Timing> timing =
      bench(*fused, *unfused, *binding, line.threads.value_or(1));
  if (!timing)
    return timing.takeError();
  printTiming(line, *fused, *binding, *timing);
  return Error::success();
}
