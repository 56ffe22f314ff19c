#include "epifuse/Target/CodeGen.h"

#include "ControlFlow.h"

#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/Module.h"
#include "llvm/MC/MCSubtargetInfo.h"
#include "llvm/Pass.h"
#include "llvm/PassInfo.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Target/TargetMachine.h"

using namespace llvm;

namespace epifuse {

/// Only clean-ups. The loops arrive unrolled, pipelined and with the pointers
/// they should have; instcombine, for one, would undo the loads issued ahead.
static constexpr StringLiteral kCleanUps =
    "always-inline,function(sroa,early-cse),ipsccp,"
    "function(instsimplify,simplifycfg,adce),globaldce,deadargelim,"
    "function(loop(loop-rotate),instsimplify,early-cse,simplifycfg,adce),"
    "deadargelim,function(adce)";

namespace {
/// Leaves out the back end's passes that would rewrite a micro-kernel's
/// pointers or reorder its instructions. LLVM's own switches for them are
/// global to the process.
class OrderKeepingPassManager : public legacy::PassManager {
public:
  explicit OrderKeepingPassManager(const Target &target) : target(target) {}

  void add(Pass *pass) override {
    const PassInfo *info = Pass::lookupPassInfo(pass->getPassID());
    StringRef name = info ? info->getPassArgument() : "";
    if (is_contained({"loop-reduce", "loop-term-fold", "loop-data-prefetch",
                      "machine-scheduler", "postmisched", "post-RA-sched",
                      "machine-combiner"},
                     name))
      delete pass;
    else
      legacy::PassManager::add(pass);
    if (name == "prologepilog")
      legacy::PassManager::add(stack.createPass(target.instructions));
  }

  StackMeter stack;

private:
  const Target &target;
};
} // namespace

static void describeTarget(Function &function, const Target &target) {
  function.addFnAttr("target-cpu", target.cpu);
  function.addFnAttr("tune-cpu", target.tuneCpu);
  function.addFnAttr("target-features", target.features);
  function.addFnAttr("prefer-vector-width", "512");
  function.addFnAttr(Attribute::NoUnwind);
  // A profiler or a debugger may stop at any instruction.
  function.setUWTableKind(UWTableKind::Async);
}

/// With AVX-512, LLVM 22 takes a short cut for a maximum or minimum of scalars
/// when it knows one of them to be no NaN. That loses a signalling NaN, and
/// keeps a quiet one that should be ignored. A fence hides what it knows, also
/// of vectors, which it may yet turn into scalars.
static void hideOperandsOfExtrema(Function &function) {
  for (llvm::Instruction &instruction : instructions(function)) {
    auto *call = dyn_cast<IntrinsicInst>(&instruction);
    // A constant takes another short cut, which is right.
    if (!call ||
        !is_contained({Intrinsic::maximum, Intrinsic::minimum,
                       Intrinsic::maximumnum, Intrinsic::minimumnum},
                      call->getIntrinsicID()) ||
        any_of(call->args(), IsaPred<Constant>))
      continue;
    IRBuilder<> b(call);
    for (Use &operand : call->args())
      operand = b.CreateArithmeticFence(operand, call->getType());
  }
}

void optimizeForTarget(Module &module, const Target &target) {
  std::unique_ptr<TargetMachine> machine = target.createMachine();
  module.setTargetTriple(machine->getTargetTriple());
  module.setDataLayout(machine->createDataLayout());
  module.setPICLevel(PICLevel::BigPIC);
  if (!target.abi.empty())
    module.setModuleFlag(Module::Error, "target-abi",
                         MDString::get(module.getContext(), target.abi));
  for (Function &function : module)
    if (!function.isDeclaration())
      describeTarget(function, target);

  LoopAnalysisManager loops;
  FunctionAnalysisManager functions;
  CGSCCAnalysisManager callGraph;
  ModuleAnalysisManager modules;
  PassBuilder builder(machine.get());
  builder.registerLoopAnalyses(loops);
  builder.registerFunctionAnalyses(functions);
  builder.registerCGSCCAnalyses(callGraph);
  builder.registerModuleAnalyses(modules);
  builder.crossRegisterProxies(loops, functions, callGraph, modules);
  ModulePassManager passes;
  cantFail(builder.parsePassPipeline(passes, kCleanUps));
  passes.run(module, modules);
  if (module.getTargetTriple().isX86() &&
      machine->getMCSubtargetInfo()->checkFeatures("+avx512dq"))
    for_each(module, hideOperandsOfExtrema);
  protectControlFlow(module, target);
}

Expected<std::string> emitMachineCode(Module &module, const Target &target,
                                      CodeGenFileType type, StackUse *stack) {
  std::unique_ptr<TargetMachine> machine = target.createMachine();
  SmallString<0> code;
  raw_svector_ostream stream(code);
  {
    OrderKeepingPassManager passes(target);
    if (machine->addPassesToEmitFile(passes, stream, nullptr, type))
      return createStringError("LLVM cannot write code for " +
                               target.instructions.name);
    passes.run(module);
    if (stack)
      *stack = passes.stack.deepest();
  }
  return std::string(code);
}

} // namespace epifuse
