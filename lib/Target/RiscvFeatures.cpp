#include "RiscvFeatures.h"

#include "ControlFlow.h"
#include "Tables.h"
#include "epifuse/Support/Error.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/TargetParser/RISCVISAInfo.h"
#include "llvm/TargetParser/RISCVTargetParser.h"

using namespace llvm;

namespace epifuse {

static Expected<std::unique_ptr<RISCVISAInfo>>
parseExtensions(const InstructionSet &instructions,
                const TargetOptions &options) {
  if (!options.cpu.empty() &&
      !RISCV::parseCPU(options.cpu, instructions.pointerBits == 64))
    return inputError("--cpu " + options.cpu + " is no " + instructions.name +
                      " core that LLVM knows, such as " +
                      instructions.defaultTuning);

  StringRef march = options.march;
  if (march.empty() && !options.cpu.empty() && options.cpu != instructions.cpu)
    march = RISCV::getMArchFromMcpu(options.cpu);
  if (march.empty()) {
    auto features = split(instructions.features, ',');
    std::vector<std::string> list{"+i"};
    for (StringRef feature : features)
      list.push_back(feature.str());
    return RISCVISAInfo::parseFeatures(instructions.pointerBits, list);
  }

  auto parsed = RISCVISAInfo::parseArchString(
      march, /*EnableExperimentalExtension=*/true);
  if (!parsed)
    return inputError("--march " + march + ": " + toString(parsed.takeError()));
  return parsed;
}

static Error resolveAbi(Target &target, const RISCVISAInfo &extensions,
                        StringRef requested) {
  std::string soft = extensions.getXLen() == 64 ? "lp64" : "ilp32";
  SmallVector<std::string> possible{soft, soft + "f"};
  if (extensions.hasExtension("d"))
    possible.push_back(soft + "d");
  if (!requested.empty() && !is_contained(possible, requested))
    return inputError("--mabi " + requested + " does not suit " +
                      extensions.toString() + "; use one of " +
                      join(possible, ", "));
  if (!requested.empty())
    target.abi = requested;
  else if (!is_contained(possible, target.abi))
    target.abi = possible.back();
  return Error::success();
}

Error resolveRiscvFeatures(Target &target, const TargetOptions &options) {
  auto parsed = parseExtensions(target.instructions, options);
  if (!parsed)
    return parsed.takeError();
  const RISCVISAInfo &extensions = **parsed;

  std::string given = options.march.empty() ? "--cpu " + options.cpu
                                            : "--march " + options.march;
  if (extensions.getXLen() != target.instructions.pointerBits)
    return inputError(given + " is for --target riscv" +
                      Twine(extensions.getXLen()) + ", not " +
                      target.instructions.name);
  for (StringRef needed : {"i", "m", "f"})
    if (!extensions.hasExtension(needed))
      return inputError(given + " lacks " + needed +
                        "; kernels need i, m and f");
  // A unit for vectors of integers alone stays unused.
  bool hasVectors = extensions.hasExtension("zve32f");
  target.instructions =
      instructionSetNamed(target.instructions.name, hasVectors);

  // V guarantees 128 bits, and LLVM cannot go below 64. A longer minimum, of
  // the core or of a vendor's extension, would let LLVM generate code that is
  // silently wrong on other machines.
  target.minVectorBits =
      extensions.hasExtension("v") ? 128 : target.instructions.lanes * 32;
  std::vector<std::string> features = extensions.toFeatures();
  erase_if(features, [&](StringRef feature) {
    if (feature == kRiscvLandingPads || feature == kRiscvShadowStack)
      return options.march.empty();
    // Half of a K1's cores lack it, so no --cpu implies it.
    if (feature == "+xsmtvdot")
      return options.march.empty() || !extensions.hasExtension("v");
    return feature.starts_with(hasVectors ? "+zvl" : "+zv") ||
           feature.starts_with("+x") || feature.starts_with("+experimental-");
  });
  if (hasVectors)
    features.push_back("+zvl" + utostr(target.minVectorBits) + "b");
  target.features = join(features, ",");
  target.cpu = target.instructions.cpu;
  target.hasWideElements = !hasVectors || extensions.getMaxELen() == 64;
  return resolveAbi(target, extensions, options.mabi);
}

} // namespace epifuse
