#include "epifuse/Target/Target.h"

#include "CpuFeatures.h"
#include "Host.h"
#include "RiscvFeatures.h"
#include "Tables.h"
#include "epifuse/Support/Error.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/MC/MCSubtargetInfo.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Target/TargetMachine.h"

#include <mutex>

using namespace llvm;

namespace epifuse {

static const llvm::Target &backEndFor(const InstructionSet &instructions) {
  static std::once_flag initialized;
  std::call_once(initialized, [] {
    for (auto *initialize :
         {LLVMInitializeRISCVTargetInfo, LLVMInitializeRISCVTarget,
          LLVMInitializeRISCVTargetMC, LLVMInitializeRISCVAsmPrinter,
          LLVMInitializeX86TargetInfo, LLVMInitializeX86Target,
          LLVMInitializeX86TargetMC, LLVMInitializeX86AsmPrinter,
          LLVMInitializeAArch64TargetInfo, LLVMInitializeAArch64Target,
          LLVMInitializeAArch64TargetMC, LLVMInitializeAArch64AsmPrinter,
          LLVMInitializeRISCVAsmParser, LLVMInitializeX86AsmParser,
          LLVMInitializeAArch64AsmParser})
      initialize();
  });
  std::string unused;
  return *TargetRegistry::lookupTarget(Triple(instructions.triple), unused);
}

std::unique_ptr<MCSubtargetInfo> subtargetOf(const InstructionSet &instructions,
                                             StringRef cpu,
                                             StringRef features) {
  return std::unique_ptr<MCSubtargetInfo>(
      backEndFor(instructions)
          .createMCSubtargetInfo(Triple(instructions.triple), cpu, features));
}

/// The target of an instruction set that the user does not refine.
static Target plainTarget(const InstructionSet &instructions) {
  return {.instructions = instructions,
          .cpu = instructions.cpu.str(),
          .features = instructions.features.str(),
          .abi = instructions.abi.str(),
          .minVectorBits = instructions.lanes * 32};
}

static bool isCoreOf(const InstructionSet &instructions, StringRef cpu) {
  return subtargetOf(instructions, instructions.cpu)->isCPUStringValid(cpu);
}

/// Of those that the host executes, and `cpu` too if it is given, the one that
/// has the most features.
static const InstructionSet *chooseForHost(const Host &host, StringRef cpu) {
  auto merit = [&](const InstructionSet &row) {
    bool suitsCpu = !cpu.empty() && isCoreOf(row, cpu) &&
                    subtargetOf(row, cpu)->checkFeatures(row.features);
    return std::pair(suitsCpu, row.features.count(','));
  };
  const InstructionSet *best = nullptr;
  for (const InstructionSet &row : instructionSets())
    if (host.executes(plainTarget(row)) && (!best || merit(row) > merit(*best)))
      best = &row;
  return best;
}

static Expected<InstructionSet> findInstructionSet(const TargetOptions &options,
                                                   const Host &host) {
  SmallVector<StringRef> names;
  for (const InstructionSet &row : instructionSets()) {
    if (row.name == options.name)
      return row;
    if (!is_contained(names, row.name))
      names.push_back(row.name);
  }
  if (options.name != "host")
    return inputError("unknown --target '" + options.name + "'; choose host, " +
                      join(names, ", "));
  if (const InstructionSet *row = chooseForHost(host, options.cpu))
    return *row;
  return inputError("this CPU has none of the supported instruction sets; "
                    "choose a --target among " +
                    join(names, ", "));
}

static Error resolveFeatures(Target &target, const TargetOptions &options) {
  InstructionSet &instructions = target.instructions;
  if (Triple(instructions.triple).isRISCV())
    return resolveRiscvFeatures(target, options);
  if (!options.march.empty() || !options.mabi.empty())
    return inputError("--march and --mabi refine riscv64 and riscv32, not " +
                      instructions.name + "; use --cpu");
  if (options.cpu.empty())
    return Error::success();

  if (!isCoreOf(instructions, options.cpu))
    return inputError("--cpu " + options.cpu + " is no " + instructions.name +
                      " core that LLVM knows");
  auto core = subtargetOf(instructions, options.cpu);
  if (!core->checkFeatures(instructions.features))
    return inputError("--cpu " + options.cpu + " lacks extensions that " +
                      instructions.name + " needs (" + instructions.features +
                      ")");
  target.cpu = options.cpu;
  // A core that can run an instruction set which qemu cannot is beyond qemu.
  for (const InstructionSet &other : instructionSets())
    if (other.triple == instructions.triple && other.emulator.empty() &&
        core->checkFeatures(other.features))
      instructions.emulator = "";
  return Error::success();
}

/// A `host` adds those that it has, but no vendor's, which only some of its
/// cores may have.
static void findExtensions(Target &target, const Host *host) {
  auto subtarget =
      subtargetOf(target.instructions, target.cpu, target.features);
  for (const Extension &row : knownExtensions()) {
    if (row.instructionSet != target.instructions.name)
      continue;
    if (!subtarget->checkFeatures(row.feature)) {
      Target extended = target;
      extended.features += ("," + row.feature).str();
      if (!host || row.feature.starts_with("+x") || !host->executes(extended))
        continue;
      target = extended;
    }
    target.extensions.push_back(&row);
  }
}

/// Virtual machines and new cores differ from any table.
static void adoptMeasures(Target &target, const Host &host) {
  if (host.l1Bytes > 0)
    target.tuning.l1Bytes = host.l1Bytes;
  if (host.l2Bytes > 0)
    target.tuning.l2Bytes = host.l2Bytes;
  if (target.instructions.scalable)
    target.tuning.vectorBits = bit_floor(host.report.words[CpuVectorBits]);
}

Expected<Target> createTarget(const TargetOptions &options, const Host &host) {
  Expected<InstructionSet> instructions = findInstructionSet(options, host);
  if (!instructions)
    return instructions.takeError();
  Target target = plainTarget(*instructions);
  if (Error error = resolveFeatures(target, options))
    return error;

  bool isThisCore = options.name == "host" && options.cpu.empty();
  findExtensions(target, isThisCore ? &host : nullptr);
  StringRef core = isThisCore ? host.core : options.cpu;
  target.tuning = tuningFor(target.instructions, core);
  if (isThisCore)
    adoptMeasures(target, host);
  bool isNamed = !core.empty() && core != "generic";
  target.tuneCpu = isNamed ? core : target.instructions.defaultTuning;
  return target;
}

Expected<Target> Target::create(const TargetOptions &options) {
  return createTarget(options, Host::current());
}

const Extension *Target::find(Instruction instruction) const {
  for (const Extension *extension : extensions)
    if (extension->instruction == instruction)
      return extension;
  return nullptr;
}

bool Target::runsOnHost() const { return Host::current().executes(*this); }

std::unique_ptr<TargetMachine> Target::createMachine() const {
  llvm::TargetOptions options;
  options.MCOptions.ABIName = abi;
  options.MCOptions.AsmVerbose = true;
  options.AllowFPOpFusion = FPOpFusion::Strict;
  return std::unique_ptr<TargetMachine>(
      backEndFor(instructions)
          .createTargetMachine(Triple(instructions.triple), cpu, features,
                               options, Reloc::PIC_, std::nullopt,
                               CodeGenOptLevel::Default));
}

} // namespace epifuse
