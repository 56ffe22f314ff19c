#include "CaseWriter.h"

#include "epifuse/Support/Progress.h"

#include "mlir/IR/BuiltinOps.h"
#include "llvm/ADT/SmallVectorExtras.h"

#include <cmath>

using namespace epifuse;
using llvm::ArrayRef;
using llvm::Error;
using llvm::Expected;

Error Oracle::load(const Program &program, const CompiledKernel &kernel,
                   bool reassociate) {
  Activity activity("Compiling the scalar reference");
  mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
  auto module = importProgram(program, context);
  if (!module)
    return module.takeError();
  uses = findUses(*(*module)->getOps<mlir::func::FuncOp>().begin(),
                  kernel.signature);
  agreement.zerosMayDiffer = uses.zerosMayDiffer;
  std::set<std::optional<unsigned>> skipping;
  for (const StepReport &step : kernel.steps)
    if (step.skipsHidden)
      skipping.insert(step.rowsStep);
  skippingSteps = skipping.size();

  bool hasConstantArray = false;
  (*module)->walk([&](mlir::Operation *op) {
    hasConstantArray |= op->hasTrait<mlir::OpTrait::ConstantLike>() &&
                        llvm::isa<mlir::ShapedType>(op->getResultTypes()[0]);
  });
  if (reassociate && !kernel.steps.empty()) {
    agreement.needsTolerance =
        hasConstantArray ||
        llvm::any_of(llvm::drop_begin(kernel.steps),
                     [](const StepReport &step) { return step.products > 0; });
    agreement.needsIntegers = !agreement.needsTolerance;
    agreement.zerosMayDiffer = true;
  }

  Expected<std::string> object = compileReference(program, kernel);
  if (!object)
    return object.takeError();
  if (Error error = objects.load({*object}))
    return error;
  return objects.find(kReferenceSymbol, function);
}

llvm::StringRef Oracle::describeAgreement() const {
  if (agreement.needsTolerance)
    return "within a tolerance for reassociated sums";
  if (agreement.needsIntegers)
    return "exactly, on small integers";
  return agreement.zerosMayDiffer ? "bit for bit, but for the sign of a zero"
                                  : "bit for bit";
}

CaseWriter::CaseWriter(const CompiledKernel &kernel, const Oracle &oracle,
                       const VerifyOptions &options, JobMode mode)
    : builder(kernel, mode), kernel(kernel), oracle(oracle), options(options),
      random(options.seed), drawer(kernel.signature, oracle.agreement, random) {
  builder.job.zerosMayDiffer = oracle.agreement.zerosMayDiffer;
  builder.job.skipsKeys = oracle.skippingSteps > 0;
}

CaseWriter::Source CaseWriter::drawSource(size_t operand, const Sizes &sizes,
                                          ArrayRef<Pool> choices,
                                          Indices indices) {
  const OperandUse &use = oracle.uses.operands[operand];
  const Parameter &parameter = kernel.signature.operands[operand];
  ElementType type = parameter.elementType;
  llvm::SmallVector<int64_t> shape = shapeOf(parameter, sizes);
  if (use.isIndex) {
    // Where no length is known, the reference tells whether this one will do.
    int64_t length = use.tableLengths.empty() ? 1 + (random() % 8) : INT64_MAX;
    for (const Extent &extent : use.tableLengths)
      length = std::min(length, extent.evaluate(sizes));
    return {drawer.drawIndices(indices, type, llvm::product_of(shape), length)};
  }
  // Elsewhere than at the keys that are skipped, a mask may hold anything.
  bool mustBeFinite = oracle.skippingSteps > 0;
  if (use.isMask && !oracle.agreement.needsIntegers &&
      (mustBeFinite || random() % 2 == 0))
    return {drawer.drawMask(type, shape,
                            /*mayMakeNans=*/oracle.skippingSteps <= 1)};

  Pool pool = choices[random() % choices.size()];
  if (mustBeFinite && pool != Tiny)
    pool = Ordinary;
  auto [entry, isNew] = pools.try_emplace({pool, type});
  if (isNew) {
    entry->second = drawer.drawPool(pool, type);
    written[entry->second.bytes().data()] = builder.add(entry->second.bytes());
  }
  const Array &values = entry->second;
  return {values,
          llvm::alignDown(random() % values.bytes().size(), bytesOf(type))};
}

std::vector<CaseWriter::Source> CaseWriter::drawSources(const Sizes &sizes,
                                                        ArrayRef<Pool> choices,
                                                        Indices indices) {
  std::vector<Source> sources;
  for (size_t operand : llvm::seq(kernel.signature.operands.size()))
    sources.push_back(drawSource(operand, sizes, choices, indices));
  return sources;
}

std::vector<JobArray> CaseWriter::addArrays(ArrayRef<Source> sources) {
  const Signature &signature = kernel.signature;
  std::vector<JobArray> arrays(sources.size() + signature.results.size(),
                               {.overwrites = -1});
  for (auto [array, source, operand] :
       llvm::zip(arrays, sources, signature.operands)) {
    auto pool = written.find(source.values.bytes().data());
    array.values = pool != written.end() ? pool->second
                                         : builder.add(source.values.bytes());
    array.start = source.start;
    if (operand.updatedAs)
      arrays[sources.size() + *operand.updatedAs] = array;
  }
  return arrays;
}

Expected<CaseWriter::Trial>
CaseWriter::runReference(const Sizes &sizes, std::vector<Source> sources) {
  llvm::StringMap<Array> named;
  for (auto [operand, source] : llvm::zip(kernel.signature.operands, sources)) {
    Array &data = named[operand.name];
    if (Error error =
            Array::allocate(operand.elementType, shapeOf(operand, sizes))
                .moveInto(data))
      return error;
    ArrayRef<char> values = source.values.bytes();
    for (auto [index, byte] : llvm::enumerate(data.bytes()))
      byte = values[(source.start + index) % values.size()];
  }
  Trial trial = {.sources = std::move(sources)};
  if (Error error = bindArrays(kernel.signature, named).moveInto(trial.binding))
    return error;
  auto pointerTo = [](const Array &array) -> void * {
    return array.bytes().data();
  };
  trial.status = static_cast<Status>(oracle.function(
      sizes.data(),
      llvm::map_to_vector(trial.binding.operands, pointerTo).data(),
      llvm::map_to_vector(trial.binding.results, pointerTo).data()));
  return trial;
}

Expected<CaseWriter::Trial> CaseWriter::findTrial(const Sizes &sizes,
                                                  ArrayRef<Pool> choices) {
  for (Indices indices :
       {Indices::Any, Indices::NotNegative, Indices::Few, Indices::Zeros}) {
    Expected<Trial> trial =
        runReference(sizes, drawSources(sizes, choices, indices));
    if (!trial || trial->status != Status::IndexOutOfRange)
      return trial;
  }
  return runReference(sizes, drawSources(sizes, {Ordinary}, Indices::Ones));
}

/// The stated bound is K * 2^-23 * sum |a * b|. The sum is at most K for our
/// data; where constants or earlier layers make it larger, so are the results.
float CaseWriter::toleranceFor(const Binding &binding) const {
  if (!oracle.agreement.needsTolerance)
    return 0;
  float depth = 0;
  for (const StepReport &step : kernel.steps)
    if (step.products > 0)
      depth += static_cast<float>(step.extents.back().evaluate(binding.sizes));
  float magnitude = depth;
  // Winograd's transforms round as much as a sum of this many more terms.
  constexpr float kTransformDepth = 256;
  for (const StepReport &step : kernel.steps)
    if (step.products > 0 && step.winogradPatch)
      depth += kTransformDepth;
  // The least difference between two sums can change how a result is rounded.
  float rounding = 0;
  for (const Array &result : binding.results) {
    float largest = 0;
    for (size_t index : llvm::seq(result.elementCount()))
      if (auto value = static_cast<float>(result.valueAt(index));
          std::isfinite(value))
        largest = std::max(largest, std::abs(value));
    magnitude = std::max(magnitude, largest);
    ElementType type = result.elementType();
    if (!isFloat(type))
      rounding = std::max(rounding, 1.0F);
    else if (type != ElementType::F32)
      rounding = std::max(
          rounding, std::ldexp(largest, type == ElementType::F16 ? -10 : -7));
  }
  return std::ldexp(depth * magnitude, -23) + rounding;
}

/// Every third case has one result in place, and the case after it
/// appends in place, as far as the kernel allows it.
void CaseWriter::placeResults(llvm::MutableArrayRef<JobArray> results) {
  ArrayRef<Parameter> parameters = kernel.signature.results;
  size_t chosen = random() % results.size();
  ArrayRef<unsigned> allowed = parameters[chosen].mayOverwrite;
  if (cases.size() % 3 == 1 && !allowed.empty() &&
      results[chosen].values.count == 0)
    results[chosen].overwrites = allowed[random() % allowed.size()];
  if (cases.size() % 3 != 2)
    return;
  std::set<unsigned> taken;
  for (auto [result, parameter] : llvm::zip(results, parameters))
    if (parameter.appendsTo && taken.insert(*parameter.appendsTo).second) {
      result.overwrites = *parameter.appendsTo;
      result.appends = 1;
    }
}

void CaseWriter::addCase(const Trial &trial, unsigned threads) {
  std::vector<JobArray> arrays = addArrays(trial.sources);
  auto results = llvm::MutableArrayRef(arrays).drop_front(trial.sources.size());
  bool hasResults = trial.status == Status::Ok;
  for (auto [array, result] : llvm::zip(results, trial.binding.results))
    if (hasResults)
      array.expected = builder.add(result.bytes());
  comparesResults |= hasResults;
  placeResults(results);
  cases.push_back({.sizes = builder.add(trial.binding.sizes),
                   .arrays = builder.add(arrays),
                   .gap = std::array{3U, 0U, 1U, 0U, 17U}[cases.size() % 5],
                   .threads = threads,
                   .guardsStart = cases.size() % 4 == 3,
                   .tolerance = hasResults ? toleranceFor(trial.binding) : 0,
                   .status = llvm::to_underlying(trial.status)});
}

Error CaseWriter::addAllowedCase(const Sizes &sizes, ArrayRef<Pool> choices,
                                 unsigned threads) {
  Expected<Trial> trial = findTrial(sizes, choices);
  if (!trial)
    return trial.takeError();
  if (trial->status != Status::Ok)
    if (std::optional<Sizes> smaller = shrink(kernel, sizes))
      return addAllowedCase(*smaller, choices, threads);
  addCase(*trial, threads);
  return Error::success();
}

Expected<CaseSizes> CaseWriter::addCases(ArrayRef<unsigned> vectorBits,
                                         double budget) {
  CaseSizes chosen =
      chooseCaseSizes(kernel, vectorBits, oracle.uses.limits, budget, random);
  bool hasIndices = llvm::any_of(
      oracle.uses.operands, [](const OperandUse &use) { return use.isIndex; });
  Activity activity("Running the scalar reference", chosen.edges.size() +
                                                        chosen.shallow.size() +
                                                        chosen.large.size());
  for (auto [index, sizes] : llvm::enumerate(chosen.edges)) {
    Expected<Trial> trial = findTrial(sizes, {Ordinary});
    if (!trial)
      return trial.takeError();
    addCase(*trial, 1 + (random() % options.threads));
    activity.advance();
    if (!hasIndices || index % 6 != 0)
      continue;
    trial = runReference(sizes,
                         drawSources(sizes, {Ordinary}, Indices::OneOutside));
    if (!trial)
      return trial.takeError();
    addCase(*trial, 1 + (random() % options.threads));
  }
  const std::array<llvm::SmallVector<Pool>, 3> mixtures = {
      {{Special, RarelySpecial, Ordinary}, {Special}, {Tiny}}};
  for (auto [index, sizes] : llvm::enumerate(chosen.shallow)) {
    if (Error error =
            addAllowedCase(sizes, mixtures[index % mixtures.size()], 1))
      return error;
    activity.advance();
  }
  for (const Sizes &sizes : chosen.large) {
    if (Error error = addAllowedCase(sizes, {Ordinary}, options.threads))
      return error;
    activity.advance();
  }
  builder.job.cases = builder.add(cases);
  return chosen;
}

void CaseWriter::addTimings() {
  std::vector<JobCase> timings;
  for (const Sizes &sizes : chooseTimingSizes(kernel)) {
    // The user may choose other sizes, at which only the index 0 is safe, and a
    // mask that hides keys would flatter the kernel.
    std::vector<Source> sources =
        drawSources(sizes, {Ordinary}, Indices::Zeros);
    for (auto [source, use] : llvm::zip(sources, oracle.uses.operands))
      if (use.isMask && !use.isIndex)
        source = {drawer.drawMask(source.values.elementType(), {1},
                                  /*mayMakeNans=*/false)};
    timings.push_back({.sizes = builder.add(sizes),
                       .arrays = builder.add(addArrays(sources)),
                       .threads = 1,
                       .guardsStart = true});
  }
  builder.job.timings = builder.add(timings);
}
