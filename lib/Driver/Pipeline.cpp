#include "epifuse/Driver/Pipeline.h"

#include "epifuse/Codegen/Passes.h"
#include "epifuse/Codegen/Steps.h"
#include "epifuse/Frontend/InputDialects.h"
#include "epifuse/Transforms/MathPasses.h"
#include "epifuse/Transforms/ProgramPasses.h"
#include "epifuse/Transforms/TensorPasses.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Pass/PassRegistry.h"

using namespace mlir;

namespace epifuse {

/// Adds the passes that lead from the stage before to `stage`.
static void addPassesFor(Stage stage, OpPassManager &modulePM,
                         const CompileOptions &options) {
  switch (stage) {
  case Stage::Linalg:
    return;
  case Stage::Fused:
    addFusionPasses(modulePM, options.fuse);
    return;
  case Stage::Planned:
    // Its bands cannot shrink to fit a small workspace.
    if (options.plan.reassociate &&
        options.plan.maxWorkspace.value_or(INT64_MAX) >= INT64_MAX)
      modulePM.addPass(createFormWinogradPass());
    if (options.fuse)
      modulePM.addPass(createFormRowsPass());
    // The planner counts the registers that the expanded activations need.
    modulePM.addPass(createExpandMath());
    modulePM.addPass(createPlan(options.plan));
    modulePM.addPass(passes::createPlanMemory());
    return;
  case Stage::Buffers:
    modulePM.addPass(passes::createBufferize());
    modulePM.addPass(passes::createOutlineSteps());
    return;
  case Stage::Tiled:
    modulePM.addPass(passes::createTile());
    return;
  case Stage::Vector:
    modulePM.addPass(passes::createVectorize());
    return;
  case Stage::LLVM:
    // Views go first, so that an outlined function takes only what it uses.
    modulePM.addPass(passes::createLowerVectors());
    modulePM.addPass(passes::createOutline());
    modulePM.addPass(passes::createExpandHalves());
    modulePM.addPass(passes::createConvertToLLVM());
    return;
  }
}

static auto allStages() {
  return llvm::enum_seq_inclusive(Stage::Linalg, Stage::LLVM,
                                  llvm::force_iteration_on_noniterable_enum);
}

LogicalResult runStages(ModuleOp module, Stage first, Stage last,
                        const CompileOptions &options) {
  PassManager passes(module.getContext());
  for (Stage stage : allStages())
    if (stage >= first && stage <= last)
      addPassesFor(stage, passes, options);
  // The early passes judge the user's program. What the later ones generate is
  // large, and LLVM verifies it once at the end.
  passes.enableVerifier(first <= Stage::Buffers);
  return passes.run(module);
}

void registerDialects(DialectRegistry &registry) {
  registerInputDialects(registry);
  registerTensorDependencies(registry);
  registerSteps(registry);
  registry.insert<LLVM::LLVMDialect, ub::UBDialect, vector::VectorDialect>();
}

namespace {
struct PipelineOptions : PassPipelineOptions<PipelineOptions> {
  static llvm::cl::ValuesClass stages() {
    return llvm::cl::values(clEnumValN(Stage::Linalg, "linalg", ""),
                            clEnumValN(Stage::Fused, "fused", ""),
                            clEnumValN(Stage::Planned, "planned", ""),
                            clEnumValN(Stage::Buffers, "buffers", ""),
                            clEnumValN(Stage::Tiled, "tiled", ""),
                            clEnumValN(Stage::Vector, "vector", ""),
                            clEnumValN(Stage::LLVM, "llvm", ""));
  }
  using Text = llvm::cl::desc;

  Option<Stage> from{*this, "from", Text("The stage that the input is at"),
                     stages(), llvm::cl::init(Stage::Linalg)};
  Option<Stage> to{*this, "to", Text("The stage to stop at"), stages(),
                   llvm::cl::init(Stage::LLVM)};
  Option<std::string> target{*this, "target", Text("As --target"),
                             llvm::cl::init("host")};
  Option<std::string> cpu{*this, "cpu", Text("As --cpu")};
  Option<std::string> march{*this, "march", Text("As --march")};
  Option<std::string> mabi{*this, "mabi", Text("As --mabi")};
  Option<Edges> edges{
      *this, "edges", Text("As --edges"),
      llvm::cl::values(clEnumValN(Edges::Auto, "auto", ""),
                       clEnumValN(Edges::Static, "static", ""),
                       clEnumValN(Edges::Dynamic, "dynamic", ""),
                       clEnumValN(Edges::Padded, "padded", "")),
      llvm::cl::init(Edges::Auto)};
  Option<int64_t> tileRows{*this, "tile-rows", Text("The M of --tile")};
  Option<int64_t> tileColumns{*this, "tile-columns", Text("The N of --tile")};
  Option<int64_t> maxWorkspace{*this, "max-workspace",
                               Text("As --max-workspace"), llvm::cl::init(-1)};
  Option<bool> reassociate{*this, "reassociate", Text("As --reassociate")};
};
} // namespace

static void addPipeline(OpPassManager &modulePM, const PipelineOptions &given) {
  CompileOptions options;
  options.plan = {{given.target, given.cpu, given.march, given.mabi},
                  given.edges,
                  given.tileRows,
                  given.tileColumns,
                  std::nullopt,
                  given.reassociate};
  if (given.maxWorkspace >= 0)
    options.plan.maxWorkspace = given.maxWorkspace;
  for (Stage stage : allStages())
    if (stage > given.from && stage <= given.to)
      addPassesFor(stage, modulePM, options);
}

void registerPasses() {
  registerEpifuseTensorPasses();
  registerEpifuseMathPasses();
  passes::registerEpifuseProgramPasses();
  passes::registerEpifuseCodegenPasses();
  PassPipelineRegistration<PipelineOptions>(
      "epifuse-pipeline", "From linalg on tensors to the LLVM dialect",
      addPipeline);
}

} // namespace epifuse
