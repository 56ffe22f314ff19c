#include "JobBuilder.h"

#include "../Target/CpuFeatures.h"
#include "Linker.h"
#include "PeakLoop.h"
#include "ShimBuilder.h"
#include "epifuse/Driver/StepLines.h"
#include "epifuse/Support/Progress.h"

#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/IR/Constants.h"
#include "llvm/IR/Module.h"

using namespace epifuse;
using llvm::StringRef;

asm(".pushsection .rodata\n"
    ".balign 8\n"
    "epifuseHarnessStart: .incbin \"Harness.a\"\n"
    "epifuseHarnessEnd:\n"
    ".popsection");
extern "C" [[gnu::visibility("hidden")]] const char epifuseHarnessStart[];
extern "C" [[gnu::visibility("hidden")]] const char epifuseHarnessEnd[];

static JobType jobTypeOf(const Parameter &parameter) {
  switch (parameter.elementType) {
  case ElementType::F32:
    return JobF32;
  case ElementType::F16:
    return JobF16;
  case ElementType::BF16:
    return JobBF16;
  case ElementType::I32:
    return JobI32;
  case ElementType::I64:
    return JobI64;
  default:
    return JobByte;
  }
}

JobBuilder::JobBuilder(const CompiledKernel &kernel, JobMode mode)
    : kernel(kernel), bytes(sizeof(Job), 0) {
  const Signature &signature = kernel.signature;
  job.mode = mode;
  job.features = add(featuresNeededBy(kernel.target));

  job.sizeNames = add(llvm::map_to_vector(
      signature.sizes, [&](const std::string &name) { return add(name); }));

  llvm::SmallVector<JobParameter> parameters;
  for (const Parameter &operand : signature.operands)
    parameters.push_back({add(operand.name), addExtents(operand.shape),
                          operand.packed ? JobPackedOperand : JobOperand,
                          jobTypeOf(operand)});
  for (const Parameter &result : signature.results)
    parameters.push_back({add(result.name), addExtents(result.shape), JobResult,
                          jobTypeOf(result)});
  job.parameters = add(parameters);
  if (mode == JobSelftest)
    addSteps();
}

void JobBuilder::addSteps() {
  std::vector<StepLine> lines = listDistinctSteps(kernel);
  std::vector<std::string> labels = labelProfile(lines);
  std::vector<JobStep> steps;
  for (auto [line, label] : llvm::zip_equal(lines, llvm::drop_begin(labels)))
    steps.push_back({.label = add(label),
                     .calls = add(llvm::to_vector_of<uint64_t>(line.calls)),
                     .work = add(llvm::map_to_vector(
                         line.work, [&](llvm::ArrayRef<Extent> factors) {
                           return addExtents(factors);
                         }))});
  job.steps = add(steps);
  job.stepHeading = add(labels.front());
  job.markedSteps = kernel.marksSteps ? kernel.calls.size() : 0;
}

JobList JobBuilder::addBytes(StringRef items, size_t count) {
  JobList list = {bytes.size(), count};
  bytes += items;
  // At least one zero follows, which ends a text.
  bytes.resize(llvm::alignTo(bytes.size() + 1, alignof(Job)));
  return list;
}

JobList JobBuilder::addExtents(llvm::ArrayRef<Extent> extents) {
  return add(llvm::map_to_vector(extents, [&](const Extent &extent) {
    auto addTerm = [&](const Extent::Term &term) {
      return JobTerm{term.scale, add(llvm::to_vector_of<uint64_t>(term.sizes)),
                     addExtents(term.floors)};
    };
    return JobExtent{add(llvm::map_to_vector(extent.terms, addTerm)),
                     extent.divisor};
  }));
}

llvm::Expected<std::string> JobBuilder::link() {
  Activity activity("Linking");
  std::memcpy(bytes.data(), &job, sizeof job);
  llvm::Expected<std::string> shim =
      buildObject(kernel.target, [&](llvm::Module &module) {
        addShim(module, kernel);
        if (job.mode == JobSelftest)
          addPeakLoop(module, kernel.target.instructions);
        llvm::Constant *data = llvm::ConstantDataArray::getString(
            module.getContext(), bytes, /*AddNull=*/false);
        llvm::GlobalVariable *global =
            module.getOrInsertGlobal(JOB_SYMBOL, data->getType());
        global->setInitializer(data);
        global->setAlignment(llvm::Align::Of<Job>());
      });
  if (!shim)
    return shim.takeError();
  std::vector<StringRef> objects = objectsFor(
      kernel.target,
      StringRef(epifuseHarnessStart, epifuseHarnessEnd - epifuseHarnessStart));
  std::string code = kernel.output.str();
  objects.insert(objects.end(), {code, *shim});
  return runLinker(objects, {"-static", "--eh-frame-hdr"});
}
