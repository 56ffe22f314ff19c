#include "MachineCode.h"

#include "epifuse/Driver/Pipeline.h"
#include "epifuse/Support/Parallel.h"
#include "epifuse/Support/Progress.h"
#include "epifuse/Target/Assembler.h"
#include "epifuse/Target/CodeGen.h"
#include "epifuse/Transforms/ProgramPasses.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/IR/LLVMContext.h"
#include "llvm/IR/Module.h"
#include "llvm/Object/ObjectFile.h"
#include "llvm/Support/ThreadPool.h"

using namespace mlir;

namespace epifuse {

namespace {
struct Piece {
  ModuleOp module;
  bool isLowered = false;
  std::string code;
  StackUse stack;
  std::string failure;
};

class PieceCompiler {
public:
  PieceCompiler(ModuleOp module, const Target &target, OutputKind kind)
      : target(target), kind(kind) {
    for (auto function : module.getOps<func::FuncOp>())
      if (function.isPrivate())
        steps.insert(function.getName());
  }

  /// With `savesStack`, constants are loaded at each use instead of spilled.
  void compile(Piece &piece, bool savesStack) const;

private:
  void optimize(llvm::Module &code) const;

  const Target &target;
  OutputKind kind;
  llvm::StringSet<> steps;
};
} // namespace

/// A step's function is local to the object. But no optimization may count on
/// knowing its callers, which can be in another piece.
void PieceCompiler::optimize(llvm::Module &code) const {
  auto link = [&](llvm::GlobalValue::LinkageTypes linkage) {
    for (llvm::Function &function : code) {
      if (!steps.contains(function.getName()))
        continue;
      if (!function.isDeclaration())
        function.setLinkage(linkage);
      function.setDSOLocal(true);
    }
  };
  link(llvm::GlobalValue::ExternalLinkage);
  optimizeForTarget(code, target);
  link(llvm::GlobalValue::InternalLinkage);
}

void PieceCompiler::compile(Piece &piece, bool savesStack) const {
  piece.isLowered =
      piece.isLowered || succeeded(runStages(piece.module, Stage::Tiled,
                                             Stage::LLVM, CompileOptions()));
  llvm::LLVMContext context;
  context.setDiscardValueNames(true);
  std::unique_ptr<llvm::Module> code;
  if (piece.isLowered)
    code = translateModuleToLLVMIR(piece.module, context, "epifuse");
  if (!code) {
    piece.failure = "internal error: ";
    return;
  }
  optimize(*code);
  code->getOrInsertNamedMetadata("llvm.ident")
      ->addOperand(
          llvm::MDNode::get(context, llvm::MDString::get(context, "epifuse")));
  if (kind == OutputKind::LLVM) {
    llvm::raw_string_ostream(piece.code) << *code;
    return;
  }
  if (savesStack)
    reloadConstantsAtEachUse(*code);
  if (llvm::Error error =
          emitMachineCode(*code, target,
                          kind == OutputKind::Object
                              ? llvm::CodeGenFileType::ObjectFile
                              : llvm::CodeGenFileType::AssemblyFile,
                          &piece.stack)
              .moveInto(piece.code))
    piece.failure = toString(std::move(error));
}

/// Moves each step's function into a module of its own, and leaves `module` a
/// declaration.
static std::vector<OwningOpRef<ModuleOp>> splitOffSteps(ModuleOp module) {
  std::vector<OwningOpRef<ModuleOp>> steps;
  for (auto function : module.getOps<func::FuncOp>()) {
    if (!function.isPrivate())
      continue;
    ModuleOp own = *steps.emplace_back(ModuleOp::create(module.getLoc()));
    own->setAttrs(module->getAttrs());
    func::FuncOp moved = function.cloneWithoutRegions();
    moved.getBody().takeBody(function.getBody());
    own.push_back(moved);
    function->removeAttr("llvm.linkage");
  }
  return steps;
}

static void onAllCores(MLIRContext &context, size_t count,
                       function_ref<void(size_t)> task) {
  // With a pool, the context takes its locks. This one starts no threads.
  llvm::SingleThreadExecutor idle(llvm::hardware_concurrency(1));
  if (count > 1)
    context.setThreadPool(idle);
  Activity activity("Generating code", count);
  forEachOnAllCores(count, [&](size_t number) {
    task(number);
    activity.advance();
  });
  context.disableMultithreading();
}

/// The first piece calls the others.
static StackUse stackOf(ArrayRef<Piece> pieces) {
  StackUse deepest;
  for (const Piece &step : pieces.drop_front())
    deepest = atLeastBoth(deepest, step.stack);
  return pieces.front().stack + deepest;
}

static bool exceedsLimit(StackUse stack) {
  return stack.at(kLongestVectorBits) >= kStackLimit;
}

/// LLVM calls a support library for whatever a target cannot do, but a kernel
/// promises to link with nothing.
static llvm::Error inspectObject(StringRef bytes, CompiledKernel &kernel) {
  auto object = llvm::cantFail(
      llvm::object::ObjectFile::createObjectFile({bytes, "kernel"}));
  for (const llvm::object::SymbolRef &symbol : object->symbols()) {
    StringRef name = llvm::cantFail(symbol.getName());
    if ((llvm::cantFail(symbol.getFlags()) &
         llvm::object::SymbolRef::SF_Undefined) &&
        name != "memcpy" && name != "memset" &&
        !(kernel.marksSteps && name == kLapSymbol))
      return llvm::createStringError("internal error: the kernel would call " +
                                     name);
  }
  for (const llvm::object::SectionRef &section : object->sections())
    if (section.isText())
      kernel.codeBytes += section.getSize();
    // The weights' section has only been reserved, and they are counted
    // already.
    else if (StringRef name = llvm::cantFail(section.getName());
             name.starts_with(".rodata") &&
             !name.starts_with(".rodata.weights."))
      kernel.constantBytes += section.getSize();
  return llvm::Error::success();
}

llvm::Expected<std::string> generateCode(ModuleOp module,
                                         const CompileOptions &options,
                                         DiagnosticCollector &diagnostics,
                                         CompiledKernel &kernel) {
  bool isObject = options.output == OutputKind::Object;
  auto functions = module.getOps<func::FuncOp>();
  bool assembles =
      isObject && (options.keepsAssembly ||
                   llvm::any_of(functions, [](func::FuncOp function) {
                     return function.isPrivate();
                   }));
  PieceCompiler compiler(module, kernel.target,
                         assembles ? OutputKind::Assembly : options.output);
  // A text is one module, so that other tools can go on from it.
  std::vector<OwningOpRef<ModuleOp>> steps;
  if (isObject)
    steps = splitOffSteps(module);
  std::vector<Piece> pieces = {{.module = module}};
  for (const OwningOpRef<ModuleOp> &step : steps)
    pieces.push_back({.module = *step});

  MLIRContext &context = *module.getContext();
  onAllCores(context, pieces.size(), [&](size_t number) {
    compiler.compile(pieces[number], /*savesStack=*/false);
  });
  if (exceedsLimit(stackOf(pieces))) {
    StackUse entry = pieces.front().stack;
    onAllCores(context, pieces.size(), [&](size_t number) {
      if (number == 0 || exceedsLimit(entry + pieces[number].stack))
        compiler.compile(pieces[number], /*savesStack=*/true);
    });
  }
  kernel.stack = stackOf(pieces);

  std::vector<std::string> codes;
  for (Piece &piece : pieces) {
    if (!piece.failure.empty())
      return llvm::createStringError(piece.failure + diagnostics.takeText());
    codes.push_back(std::move(piece.code));
  }
  if (options.keepsAssembly)
    kernel.assembly = llvm::join(codes, "");
  Activity activity("Assembling");
  llvm::Expected<std::string> output =
      assembles ? assemble(codes, kernel.target) : std::move(codes.front());
  if (output && isObject)
    if (llvm::Error error = inspectObject(*output, kernel))
      return error;
  return output;
}

} // namespace epifuse
