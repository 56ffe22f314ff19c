#include "epifuse/Driver/Explain.h"

#include "Assembly.h"
#include "epifuse/Driver/Describe.h"
#include "epifuse/Driver/StepLines.h"
#include "epifuse/Frontend/OperandNames.h"
#include "epifuse/Support/Progress.h"
#include "epifuse/Support/Text.h"

#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

using namespace epifuse;
using llvm::Expected;
using llvm::formatv;
using llvm::StringRef;
namespace json = llvm::json;

Expected<Explanation> epifuse::explain(const Program &program,
                                       CompileOptions options) {
  // The compiler reports its bound on the workspace only under a cap.
  options.plan.maxWorkspace = options.plan.maxWorkspace.value_or(INT64_MAX);
  options.output = OutputKind::Object;
  options.weights = WeightPlace::ObjectIfTheyFit;
  options.keepsAssembly = true;
  if (!options.exampleSizes)
    options.exampleSizes.emplace();
  Expected<CompiledKernel> compiled = compile(program, options);
  if (!compiled)
    return compiled.takeError();

  Explanation explanation = {.source = program.source,
                             .isOfFile = isProgramFile(program),
                             .hasSizes = !options.exampleSizes->empty(),
                             .kernel = std::move(*compiled)};
  Activity activity("Reading the assembly");
  CompiledKernel &kernel = explanation.kernel;
  for (StepReport &step : kernel.steps)
    llvm::erase_if(step.variants, [&](const VariantReport &variant) {
      std::string symbol = step.symbol + variant.suffix;
      if (explanation.variants.contains(symbol))
        return false;
      std::optional<VariantCode> code =
          readVariantCode(kernel.assembly, symbol, kernel.target);
      if (code)
        explanation.variants[symbol] = *code;
      return !code;
    });
  return explanation;
}

static const VariantCode &codeOf(const Explanation &explanation,
                                 const StepReport &step,
                                 const VariantReport &variant) {
  return explanation.variants.at(step.symbol + variant.suffix);
}

/// An unfused product is written to memory and read back by its epilogue.
static Extent bytesSaved(const StepReport &step) {
  if (step.products == 0 || step.operations.empty())
    return 0;
  return productOf(llvm::ArrayRef(step.extents).drop_back()) *
         (int64_t{2} * step.products * int64_t{sizeof(float)});
}

static llvm::MapVector<StringRef, unsigned>
countMnemonics(const VariantCode &code) {
  llvm::MapVector<StringRef, unsigned> counts;
  for (StringRef instruction : code.epilogue)
    ++counts[instruction.split(' ').first];
  return counts;
}

static llvm::raw_ostream &field(llvm::raw_ostream &stream, StringRef name) {
  return stream << formatv("  {0,-15}", name);
}

static std::string describeTile(const VariantReport &variant,
                                const Target &target) {
  if (target.instructions.lanes == 1)
    return formatv("{0} x {1} scalars", variant.rows.front(), variant.vectors);
  std::string text =
      formatv("{0} x {1} ({2} vector{3} of {4} lanes", variant.rows.front(),
              variant.vectors * variant.lanes, variant.vectors,
              variant.vectors == 1 ? "" : "s", variant.lanes);
  if (target.instructions.maxLmul > 1)
    text += formatv(", LMUL {0}", variant.lmul);
  return text + ")";
}

static void printEpilogue(llvm::raw_ostream &stream, const VariantCode &code) {
  constexpr size_t kListed = 24;
  llvm::ListSeparator comma;
  field(stream, "epilogue");
  for (auto [mnemonic, count] : countMnemonics(code))
    stream << comma << count << " " << mnemonic;
  stream << "\n";
  for (StringRef instruction :
       llvm::ArrayRef(code.epilogue).take_front(kListed))
    field(stream, "") << "  " << instruction << "\n";
  if (code.epilogue.size() > kListed)
    field(stream, "") << "  ... " << code.epilogue.size() - kListed
                      << " more\n";
}

static void printProduct(llvm::raw_ostream &stream, const StepReport &step,
                         const Explanation &explanation) {
  const CompiledKernel &kernel = explanation.kernel;
  field(stream, "fused") << (step.operations.empty()
                                 ? "nothing"
                                 : llvm::join(step.operations, ", "))
                         << "\n";
  field(stream, "traffic saved")
      << kernel.signature.describe(bytesSaved(step)) << " bytes a call\n";
  if (step.variants.empty())
    return;

  const Target &target = kernel.target;
  field(stream, "tile") << describeTile(step.variants.front(), target);
  if (target.instructions.scalable)
    stream << " with " << target.tuning.vectorBits << "-bit vectors";
  stream << "\n";
  field(stream, "cache blocks") << formatv(
      "up to {0} rows, {1} columns, {2}\n", step.blockRows, step.blockColumns,
      step.blockDepth ? "depth " + llvm::itostr(step.blockDepth)
                      : "all of the depth");
  VariantCode total;
  for (auto [index, variant] : llvm::enumerate(step.variants)) {
    field(stream, index == 0 ? "variants" : "")
        << describeTile(variant, target) << ": " << variant.purpose << "\n";
    const VariantCode &code = codeOf(explanation, step, variant);
    total.spillsInLoops += code.spillsInLoops;
    total.spillsElsewhere += code.spillsElsewhere;
  }
  field(stream, target.instructions.lanes == 1 ? "spills" : "vector spills")
      << formatv("{0} in K loops, {1} elsewhere\n", total.spillsInLoops,
                 total.spillsElsewhere);
  printEpilogue(stream, codeOf(explanation, step, step.variants.front()));
}

static uint64_t flashBytes(const CompiledKernel &kernel) {
  return kernel.codeBytes + kernel.constantBytes;
}

static uint64_t stackBytes(const CompiledKernel &kernel) {
  return kernel.stack.at(kernel.target.tuning.vectorBits);
}

/// Of a call on one thread, without the caller's operands and results.
static std::optional<uint64_t> ramBytes(const CompiledKernel &kernel) {
  if (!kernel.signature.workspaceMax)
    return std::nullopt;
  return *kernel.signature.workspaceMax + stackBytes(kernel);
}

static void printMemory(llvm::raw_ostream &stream,
                        const CompiledKernel &kernel) {
  field(stream, "stack") << "at most " << stackBytes(kernel) << " bytes";
  if (kernel.stack.scalableRegisters)
    stream << " with " << kernel.target.tuning.vectorBits << "-bit vectors";
  stream << "\n";
  field(stream, "flash") << flashBytes(kernel)
                         << " bytes: code and constants\n";
  field(stream, "RAM");
  if (std::optional<uint64_t> bytes = ramBytes(kernel))
    stream << *bytes << " bytes: workspace and stack\n";
  else
    stream << "grows with the workspace\n";
}

/// Such as "12.6 M".
static std::string describeCount(double count) {
  if (count < 1000)
    return formatv("{0:F0}", count);
  StringRef prefixes = "kMGTPE";
  count /= 1000;
  while (count >= 999.95 && prefixes.size() > 1) {
    count /= 1000;
    prefixes = prefixes.drop_front();
  }
  return formatv("{0:F1} {1}", count, prefixes.front());
}

static uint64_t weightBytes(const CompiledKernel &kernel) {
  uint64_t bytes = 0;
  for (const StepCall &call : kernel.calls)
    bytes += call.weightBytes;
  return bytes;
}

static void printTotals(llvm::raw_ostream &stream, const CompiledKernel &kernel,
                        llvm::ArrayRef<StepLine> lines) {
  stream << "\nOne call with "
         << printable(describeSizes(kernel.exampleSizes, kernel.signature))
         << "\n";
  field(stream, "steps") << kernel.calls.size() << " in all, " << lines.size()
                         << " distinct\n";
  field(stream, "work") << formatv(
      "{0:F0} multiply-adds\n", countMultiplyAdds(lines, kernel.exampleSizes));
  field(stream, "weights") << weightBytes(kernel) << " bytes\n";
  field(stream, "workspace");
  if (kernel.exampleWorkspace)
    stream << "at most " << *kernel.exampleWorkspace
           << " bytes on one thread\n";
  else
    stream << "more than any memory holds\n";
}

static std::string describeExtents(const StepReport &step,
                                   llvm::ArrayRef<int64_t> sizes) {
  if (step.extents.empty())
    return "1";
  auto describe = [&](const Extent &extent) {
    return llvm::itostr(std::max<int64_t>(extent.evaluate(sizes), 0));
  };
  return (step.isRecurrent ? describe(step.repeats) + " times " : "") +
         llvm::join(llvm::map_range(step.extents, describe), "x");
}

static void printLines(llvm::raw_ostream &stream, const CompiledKernel &kernel,
                       llvm::ArrayRef<StepLine> lines) {
  llvm::ArrayRef<int64_t> sizes = kernel.exampleSizes;
  double total = countMultiplyAdds(lines, sizes);
  std::vector<TableRow> rows = {{"Step", "Runs", "Work", "Share", "Weights",
                                 "Computes", "Extents", "Nodes"}};
  for (const StepLine &line : lines) {
    double work = line.multiplyAdds(sizes);
    auto weights = static_cast<double>(line.weightBytes);
    rows.push_back(
        {line.numbers, llvm::utostr(line.calls.size()),
         work == 0 ? "-" : describeCount(work),
         work == 0 ? "-" : describeShare(work, total),
         weights == 0 ? "-"
                      : describeCount(weights) + (weights < 1000 ? " B" : "B"),
         line.computes,
         line.leader ? describeExtents(*line.leader, sizes) : "-", line.label});
  }
  stream << "\n"
         << llvm::join(alignColumns(rows, /*numbers=*/5), "\n")
         << "\n\nWork and weights are those of all runs, and extents and nodes "
            "those of the first.\n--verbose prints every step in full.\n";
}

static void printSteps(llvm::raw_ostream &stream,
                       const Explanation &explanation, bool namesNodes) {
  const CompiledKernel &kernel = explanation.kernel;
  llvm::StringMap<size_t> firstWithCode;
  llvm::DenseMap<unsigned, size_t> firstOfRows;
  for (auto [index, step] : llvm::enumerate(kernel.steps)) {
    stream << "\nStep " << index + 1 << ": " << printable(step.summary) << "\n";
    if (namesNodes && !step.nodes.empty())
      field(stream, "nodes") << printable(llvm::join(step.nodes, ", ")) << "\n";
    if (step.rowsStep) {
      auto [opener, opens] = firstOfRows.try_emplace(*step.rowsStep, index);
      field(stream, step.isRecurrent ? "repeated" : "bands");
      if (opens)
        stream << step.rowsSummary << "\n";
      else
        stream << (step.isRecurrent ? "together with step " : "those of step ")
               << opener->second + 1 << "\n";
    }
    auto [first, isNew] = firstWithCode.try_emplace(step.symbol, index);
    if (!isNew)
      field(stream, "code") << "that of step " << first->second + 1 << "\n";
    if (step.products > 0) {
      if (isNew)
        printProduct(stream, step, explanation);
      continue;
    }
    field(stream, "computes")
        << (step.operations.empty() ? "a copy"
                                    : llvm::join(step.operations, ", "))
        << "\n";
    if (!step.reason.empty() && !step.rowsStep)
      field(stream, "not fused") << step.reason << "\n";
  }
}

void epifuse::print(llvm::raw_ostream &stream, const Explanation &explanation,
                    bool verbose) {
  constexpr size_t kFewSteps = 8;
  const CompiledKernel &kernel = explanation.kernel;
  const Signature &signature = kernel.signature;
  stream << explanation.source << "\n";
  field(stream, "target") << describeTarget(kernel.target) << "\n";
  field(stream, "code size") << kernel.codeBytes << " bytes, and "
                             << kernel.constantBytes << " of constants\n";
  field(stream, "workspace");
  if (signature.workspaceMax)
    stream << "at most " << *signature.workspaceMax << " bytes a thread\n";
  else
    stream << "grows with the sizes; see " << signature.name
           << "_workspace_size\n";
  printMemory(stream, kernel);
  if (kernel.quantized)
    print(stream << "\n", *kernel.quantized);

  bool isModel = kernel.steps.size() > kFewSteps;
  std::vector<StepLine> lines = listDistinctSteps(kernel);
  if (isModel || explanation.hasSizes)
    printTotals(stream, kernel, lines);
  if (isModel && !verbose)
    printLines(stream, kernel, lines);
  else
    printSteps(stream, explanation,
               verbose && (isModel || explanation.isOfFile));
}

static json::Value describeVariant(const StepReport &step,
                                   const VariantReport &variant,
                                   const VariantCode &code) {
  json::Object counts;
  for (auto [mnemonic, count] : countMnemonics(code))
    counts[mnemonic.str()] = count;
  return json::Object{{"symbol", step.symbol + variant.suffix},
                      {"purpose", variant.purpose},
                      {"rows", variant.rows},
                      {"vectors", variant.vectors},
                      {"lanes", variant.lanes},
                      {"lmul", variant.lmul},
                      {"spills_in_k_loops", code.spillsInLoops},
                      {"spills_elsewhere", code.spillsElsewhere},
                      {"epilogue", code.epilogue},
                      {"epilogue_counts", std::move(counts)}};
}

json::Value epifuse::toJSON(const Explanation &explanation) {
  const CompiledKernel &kernel = explanation.kernel;
  json::Array steps;
  for (const StepReport &step : kernel.steps) {
    json::Object object{
        {"symbol", step.symbol},
        {"kind", step.kind},
        {"nodes", json::Array(llvm::map_range(step.nodes, json::fixUTF8))},
        {"products", step.products},
        {"extents", step.extentNames},
        {"operations", step.operations}};
    if (step.rowsStep)
      object["rows"] = json::Object{{"step", *step.rowsStep},
                                    {"skips_hidden_keys", step.skipsHidden}};
    if (step.isRecurrent)
      object["time_steps"] =
          json::fixUTF8(kernel.signature.describe(step.repeats));
    if (step.winogradPatch)
      object["winograd_patch"] = step.winogradPatch;
    if (step.products == 0) {
      object["reason"] = step.reason;
    } else {
      Extent saved = bytesSaved(step);
      object["bytes_saved"] =
          saved.isStatic() ? json::Value(saved.value())
                           : json::Value(kernel.signature.describe(saved));
      object["schedule"] = step.schedule;
      object["blocks"] = json::Object{{"rows", step.blockRows},
                                      {"columns", step.blockColumns},
                                      {"depth", step.blockDepth}};
      json::Array variants;
      for (const VariantReport &variant : step.variants)
        variants.push_back(
            describeVariant(step, variant, codeOf(explanation, step, variant)));
      object["variants"] = std::move(variants);
    }
    steps.push_back(std::move(object));
  }
  json::Array quantized;
  if (kernel.quantized)
    for (const QuantizedLayer &layer : kernel.quantized->layers)
      quantized.push_back(json::Object{{"name", json::fixUTF8(layer.name)},
                                       {"depth", layer.depth},
                                       {"columns", layer.columns},
                                       {"error", layer.error}});
  std::vector<StepLine> lines = listDistinctSteps(kernel);
  json::Array distinct;
  for (const StepLine &line : lines) {
    json::Object object = toJSON(line);
    object["multiply_adds"] = line.multiplyAdds(kernel.exampleSizes);
    object["weight_bytes"] = line.weightBytes;
    distinct.push_back(std::move(object));
  }
  json::Object sizes;
  for (auto [name, value] :
       llvm::zip_equal(kernel.signature.sizes, kernel.exampleSizes))
    sizes[json::fixUTF8(name)] = value;
  return json::Object{
      {"program", json::fixUTF8(explanation.source)},
      {"target", kernel.target.instructions.name},
      {"cpu", kernel.target.tuneCpu},
      {"vector_bits", kernel.target.tuning.vectorBits},
      {"code_bytes", kernel.codeBytes},
      {"constant_bytes", kernel.constantBytes},
      {"workspace_max", kernel.signature.workspaceMax},
      {"stack_bytes", stackBytes(kernel)},
      {"flash_bytes", flashBytes(kernel)},
      {"ram_bytes", ramBytes(kernel)},
      {"quantized", std::move(quantized)},
      {"sizes", std::move(sizes)},
      {"multiply_adds", countMultiplyAdds(lines, kernel.exampleSizes)},
      {"weight_bytes", weightBytes(kernel)},
      {"workspace_bytes", kernel.exampleWorkspace},
      {"distinct_steps", std::move(distinct)},
      {"steps", std::move(steps)}};
}
