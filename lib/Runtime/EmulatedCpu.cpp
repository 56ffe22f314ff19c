#include "EmulatedCpu.h"

#include "epifuse/Runtime/Machine.h"
#include "epifuse/Support/Error.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/TargetParser/Triple.h"

using namespace epifuse;
using llvm::Error;
using llvm::formatv;
using llvm::StringRef;

static constexpr unsigned kShortestUsualVector = 128;

static bool isRiscv(const Target &target) {
  return llvm::Triple(target.instructions.triple).isRISCV();
}

Error epifuse::checkVectorBits(const Target &target, unsigned bits) {
  if (target.instructions.lanes == 1)
    return inputError("--vlen is for a target with vectors, and this --march "
                      "or --cpu has neither v nor zve32f");
  if (!target.instructions.scalable)
    return inputError("--vlen is for riscv64, riscv32 and aarch64-sve; the "
                      "vectors of " +
                      target.instructions.name + " have one length");
  unsigned least = target.minVectorBits;
  unsigned most = isRiscv(target) ? 1024 : 2048;
  if (!llvm::isPowerOf2_32(bits) || bits < least || bits > most)
    return inputError(
        formatv("--vlen takes a power of two from {0} to {1} for {2}, not {3}",
                least, most, target.instructions.name, bits));
  return Error::success();
}

llvm::SmallVector<unsigned> epifuse::usualVectorBits(const Target &target) {
  llvm::SmallVector<unsigned> lengths;
  if (target.instructions.scalable)
    for (unsigned bits = std::max(kShortestUsualVector, target.minVectorBits);
         bits <= (isRiscv(target) ? 1024U : 512U); bits *= 2)
      lengths.push_back(bits);
  return lengths;
}

static std::string riscvCpu(const Target &target, unsigned bits) {
  auto has = [&](StringRef extension) {
    return llvm::is_contained(llvm::split(target.features, ','),
                              ("+" + extension).str());
  };
  std::string cpu = formatv("rv{0}", target.instructions.pointerBits);
  // Only extensions that LLVM generates code for, since qemu refuses names that
  // it does not know. These are the ones that its plain CPU has.
  for (StringRef extension :
       llvm::split("a c d zawrs zba zbb zbc zbs zfa", ' '))
    if (!has(extension))
      cpu += ("," + extension + "=false").str();
  for (StringRef extension :
       llvm::split("zbkb zca zcb zcmp zfbfmin zfh zfhmin zicond zvbb zvfbfmin "
                   "zvfbfwma zvfh zvfhmin zvkb",
                   ' '))
    if (has(extension))
      cpu += ("," + extension + "=true").str();
  // The shadow stack's instructions are no-ops with these.
  if (has("experimental-zicfiss"))
    cpu += has("zcmop") ? ",zimop=true,zcmop=true" : ",zimop=true";
  if (!target.instructions.scalable)
    return cpu + ",v=false";
  // Ones in inactive lanes expose code that relies on what is in them.
  cpu += formatv(",vlen={0},elen={1},rvv_ta_all_1s=true,rvv_ma_all_1s=true",
                 bits, has("zve64x") ? 64 : 32);
  for (StringRef extension : {"v", "zve64d", "zve64f"})
    if (has(extension))
      return cpu + "," + extension.str() + "=true" +
             (extension == "v" ? ",vext_spec=v1.0" : "");
  return cpu + (has("zve64x") ? ",zve64x=true" : "") + ",zve32f=true";
}

std::string epifuse::emulatedCpuFor(const Target &target, unsigned bits) {
  if (isRiscv(target))
    return riscvCpu(target, bits);
  if (!llvm::Triple(target.instructions.triple).isAArch64())
    return "max";
  // The A53 has nothing past Armv8.0, and the A64FX has SVE without SVE2.
  bool isPlain = target.cpu == target.instructions.cpu;
  if (!target.instructions.scalable)
    return isPlain ? "cortex-a53" : "max";
  return formatv("{0},sve-default-vector-length={1}",
                 isPlain && bits <= 512 ? "a64fx" : "max", bits / 8);
}
