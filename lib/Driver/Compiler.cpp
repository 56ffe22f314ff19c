#include "epifuse/Driver/Compiler.h"

#include "CallGroups.h"
#include "MachineCode.h"
#include "StepReports.h"
#include "epifuse/Dialect/Interface.h"
#include "epifuse/Driver/GivenSizes.h"
#include "epifuse/Driver/Pipeline.h"
#include "epifuse/Frontend/ProgramFile.h"
#include "epifuse/Frontend/TransposeArguments.h"
#include "epifuse/Support/Error.h"
#include "epifuse/Support/Progress.h"
#include "epifuse/Transforms/ProgramPasses.h"
#include "epifuse/Weights/Embed.h"

#include "mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;

namespace epifuse {

namespace {
/// One program on its way to a kernel.
class Compilation {
public:
  Compilation(const Program &program, std::shared_ptr<MLIRContext> context,
              ModuleOp module, const CompileOptions &options,
              CompiledKernel &kernel)
      : program(program), context(std::move(context)), module(module),
        options(options), kernel(kernel), diagnostics(*this->context) {}

  llvm::Error run();

private:
  func::FuncOp function() { return *module.getOps<func::FuncOp>().begin(); }
  /// What the stages up to `buffers` refuse is the user's program or options.
  LogicalResult bringToBuffers(Stage last);
  void readBufferInterface();
  std::string describeOwner();
  LogicalResult placeWeights();
  /// Lets `weights` be written after the compilation has ended.
  template <typename Weights>
  Contents contentsOf(const Weights &weights) {
    return {weights.size(),
            [owner = context, weights](llvm::raw_ostream &stream) {
              weights.write(stream);
            }};
  }

  const Program &program;
  std::shared_ptr<MLIRContext> context;
  ModuleOp module;
  const CompileOptions &options;
  CompiledKernel &kernel;
  DiagnosticCollector diagnostics;
  /// What goes behind the object's code.
  std::optional<Contents> appended;
};
} // namespace

void Compilation::readBufferInterface() {
  Signature &signature = kernel.signature;
  for (auto [result, operands] : llvm::zip(
           signature.results, function()
                                  ->getAttrOfType<ArrayAttr>(kMayOverwriteAttr)
                                  .getAsRange<DenseI32ArrayAttr>()))
    llvm::append_range(result.mayOverwrite, operands.asArrayRef());
  if (auto appended =
          function()->getAttrOfType<DenseI32ArrayAttr>(kAppendsToAttr))
    for (auto [result, operand] :
         llvm::zip(signature.results, appended.asArrayRef()))
      if (operand >= 0)
        result.appendsTo = operand;
  auto bound = function()->getAttrOfType<IntegerAttr>(kWorkspaceMaxAttr);
  if (bound && options.plan.maxWorkspace)
    signature.workspaceMax = bound.getInt();
  else if (bound && signature.sizes.empty()) // C has no empty arrays.
    signature.workspaceMax = std::max<int64_t>(bound.getInt(), 1);
}

/// What tells this kernel's weight file from another's with equal constants. It
/// holds only what the user gave, so that a later release finds the same.
std::string Compilation::describeOwner() {
  StringRef source = program.file ? program.file->contents->getBuffer()
                                  : StringRef(program.source);
  std::string owner = llvm::formatv(
      "{0} {1} {2}", options.name, program.function, llvm::xxh3_64bits(source));
  for (const std::string &output : program.outputs)
    owner += " >" + output;
  for (const Operand &operand : program.operands) {
    owner += " " + operand.name + (operand.packed ? ":" : "=");
    for (const Dimension &dimension : operand.shape)
      owner +=
          dimension.isStatic() ? std::to_string(dimension.size) + "x" : "?x";
    owner += nameOf(operand.elementType);
  }
  if (options.quantize)
    owner += (" ~" + nameOf(*options.quantize)).str();
  return owner;
}

LogicalResult Compilation::placeWeights() {
  WeightStore store = WeightStore::of(function());
  if (options.weights == WeightPlace::File ||
      (options.weights == WeightPlace::ObjectIfTheyFit &&
       store.size() > kMostEmbeddedBytes)) {
    const InstructionSet &machine = kernel.target.instructions;
    if (std::cmp_greater(store.size(), llvm::maxIntN(machine.pointerBits) -
                                           WeightFile::kHeaderBytes * 2))
      return emitError(module.getLoc(), "the constants are too large for the "
                                        "address space of ")
             << machine.name;
    WeightFile file(store, describeOwner(), machine.packingTag);
    takeWeightFile(function(), kernel.signature.sizes.size(), file);
    kernel.weightFile = contentsOf(file);
    kernel.signature.weightFileBytes = file.size();
  } else if (options.output != OutputKind::Object) {
    // The earlier stages go on naming their constants.
    bool needsBytes =
        options.output != OutputKind::MLIR || options.stage == Stage::LLVM;
    return needsBytes ? embedWeights(module) : success();
  } else if (!store.empty()) {
    appended = contentsOf(store);
    if (failed(reserveWeights(function(), store)))
      return failure();
  }
  kernel.constantBytes = store.size();
  return success();
}

LogicalResult Compilation::bringToBuffers(Stage last) {
  auto reach = [&](Stage stage, StringRef work) {
    Activity activity(work);
    return runStages(module, stage, stage, options);
  };
  function().setName(options.name);
  if (last < Stage::Fused)
    return success();
  if (failed(reach(Stage::Fused, "Fusing")))
    return failure();
  kernel.signature = readSignature(function());
  if (last < Stage::Planned)
    return success();

  StepReporter reporter(function(), program);
  if (failed(reach(Stage::Planned, "Planning")) ||
      failed(reporter.report(kernel)))
    return failure();
  if (last < Stage::Buffers)
    return success();
  if (options.exampleSizes) {
    kernel.exampleSizes =
        chooseExampleSizes(kernel.signature, *options.exampleSizes);
    kernel.exampleWorkspace = boundWorkspace(function(), kernel.exampleSizes);
  }
  if (failed(reach(Stage::Buffers, "Finding equal steps")))
    return failure();
  StepReporter::addCode(function(), kernel);
  kernel.marksSteps = options.marksSteps && markSteps(function());
  readBufferInterface();
  Activity activity("Placing the weights");
  return placeWeights();
}

llvm::Error Compilation::run() {
  bool printsMlir = options.output == OutputKind::MLIR;
  if (failed(bringToBuffers(printsMlir ? options.stage : Stage::LLVM)))
    return inputError(diagnostics.takeText());

  std::string output;
  if (printsMlir) {
    Activity activity("Generating code");
    if (failed(runStages(module, Stage::Tiled, options.stage, options)))
      return llvm::createStringError("internal error: " +
                                     diagnostics.takeText());
    llvm::raw_string_ostream stream(output);
    module->print(stream);
    stream << '\n';
  } else {
    groupCalls(function());
    if (llvm::Error error =
            generateCode(module, options, diagnostics, kernel).moveInto(output))
      return error;
  }
  kernel.output = appended ? appendWeights(std::move(output), *appended)
                           : Contents::of(std::move(output));
  return llvm::Error::success();
}

llvm::Error checkStackUse(const CompiledKernel &kernel) {
  if (kernel.stack.at(kLongestVectorBits) < kStackLimit)
    return llvm::Error::success();
  return inputError(llvm::formatv(
      "this kernel could take {0} bytes of stack{1}, and a kernel must stay "
      "under {2}; split the program into several with fewer operands, and "
      "with fewer values alive at once",
      kernel.stack.at(kLongestVectorBits),
      kernel.stack.scalableRegisters
          ? llvm::formatv(" with {0}-bit vectors", kLongestVectorBits).str()
          : "",
      kStackLimit));
}

llvm::Expected<CompiledKernel> compile(const Program &program,
                                       const CompileOptions &options) {
  llvm::Expected<Target> target = Target::create(options.plan.target);
  if (!target)
    return target.takeError();

  Activity activity("Reading the program");
  DialectRegistry registry;
  registerDialects(registry);
  registerBuiltinDialectTranslation(registry);
  registerLLVMDialectTranslation(registry);
  auto context =
      std::make_shared<MLIRContext>(registry, MLIRContext::Threading::DISABLED);
  context->printOpOnDiagnostic(false);
  llvm::Expected<OwningOpRef<ModuleOp>> module =
      importProgram(program, *context);
  if (!module)
    return module.takeError();

  if (!options.transposed.empty())
    transposeArguments(**module, options.transposed);

  CompiledKernel kernel{.target = *target};
  if (options.quantize) {
    Activity rounding("Quantizing the weights");
    if (llvm::Error error = quantizeWeights(**module, *options.quantize)
                                .moveInto(kernel.quantized))
      return error;
  }
  Activity compiling("Compiling");
  if (llvm::Error error =
          Compilation(program, context, **module, options, kernel).run())
    return error;
  return kernel;
}

} // namespace epifuse
