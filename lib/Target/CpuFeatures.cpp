#include "CpuFeatures.h"

#include "llvm/MC/MCSubtargetInfo.h"

using namespace llvm;

namespace epifuse {

namespace {
/// See CpuFeature.
struct Need {
  StringRef name;
  uint64_t value = 0;
  CpuWord word = CpuHwcap;
  /// LLVM's features that bring the need, unless that is the one of its name.
  StringRef condition = "";
  StringRef superset = "";
};
} // namespace

static constexpr uint64_t bit(unsigned position) {
  return uint64_t{1} << position;
}

static constexpr uint64_t letter(char extension) {
  return bit(extension - 'a');
}

// clang-format off
static constexpr Need kX86[] = {
  {"sse3", bit(0), CpuLeaf1Ecx},
  {"ssse3", bit(9), CpuLeaf1Ecx},
  {"fma", bit(12), CpuLeaf1Ecx},
  {"sse4.1", bit(19), CpuLeaf1Ecx},
  {"sse4.2", bit(20), CpuLeaf1Ecx},
  {"movbe", bit(22), CpuLeaf1Ecx},
  {"popcnt", bit(23), CpuLeaf1Ecx},
  {"avx", bit(28), CpuLeaf1Ecx},
  {"f16c", bit(29), CpuLeaf1Ecx},
  {"bmi", bit(3), CpuLeaf7Ebx},
  {"avx2", bit(5), CpuLeaf7Ebx},
  {"bmi2", bit(8), CpuLeaf7Ebx},
  {"avx512f", bit(16), CpuLeaf7Ebx},
  {"avx512dq", bit(17), CpuLeaf7Ebx},
  {"avx512ifma", bit(21), CpuLeaf7Ebx},
  {"avx512cd", bit(28), CpuLeaf7Ebx},
  {"avx512bw", bit(30), CpuLeaf7Ebx},
  {"avx512vl", bit(31), CpuLeaf7Ebx},
  {"avx512vbmi", bit(1), CpuLeaf7Ecx},
  {"avx512vbmi2", bit(6), CpuLeaf7Ecx},
  {"gfni", bit(8), CpuLeaf7Ecx},
  {"avx512vnni", bit(11), CpuLeaf7Ecx},
  {"avx512bitalg", bit(12), CpuLeaf7Ecx},
  {"avx512vpopcntdq", bit(14), CpuLeaf7Ecx},
  {"avx512fp16", bit(23), CpuLeaf7Edx},
  {"avxvnni", bit(4), CpuLeaf7Sub1Eax},
  {"avx512bf16", bit(5), CpuLeaf7Sub1Eax},
  {"avxifma", bit(23), CpuLeaf7Sub1Eax},
  {"avxvnniint8", bit(4), CpuLeaf7Sub1Edx},
  {"avxneconvert", bit(5), CpuLeaf7Sub1Edx},
  {"avxvnniint16", bit(10), CpuLeaf7Sub1Edx},
  {"apx", bit(21), CpuLeaf7Sub1Edx, "+egpr"},
  {"avx10.2", 2, CpuAvx10Version},
  {"sahf", bit(0), CpuExtendedEcx},
  {"lzcnt", bit(5), CpuExtendedEcx},
  {"sse4a", bit(6), CpuExtendedEcx},
  {"xop", bit(11), CpuExtendedEcx},
  {"fma4", bit(16), CpuExtendedEcx},
  {"tbm", bit(21), CpuExtendedEcx},
  {"xsave-ymm", bit(1) | bit(2), CpuSavedState, "+avx"},
  {"xsave-zmm", bit(5) | bit(6) | bit(7), CpuSavedState, "+avx512f"},
  {"xsave-apx", bit(19), CpuSavedState, "+egpr"},
};

static constexpr Need kArm[] = {
  {"fp-armv8", bit(0), CpuHwcap},
  {"neon", bit(1), CpuHwcap},
  {"lse", bit(8), CpuHwcap},
  {"fullfp16", bit(9) | bit(10), CpuHwcap},
  {"rdm", bit(12), CpuHwcap},
  {"complxnum", bit(14), CpuHwcap},
  {"rcpc", bit(15), CpuHwcap},
  // It has the exclusive or of three vectors.
  {"sha3", bit(17), CpuHwcap},
  {"dotprod", bit(20), CpuHwcap},
  {"sve", bit(22), CpuHwcap},
  {"fp16fml", bit(23), CpuHwcap},
  {"rcpc-immo", bit(26), CpuHwcap},
  {"cmpbr", bit(33), CpuHwcap},
  {"fprcvt", bit(34), CpuHwcap},
  {"sve2p2", bit(41), CpuHwcap},
  {"sve2", bit(1), CpuHwcap2},
  {"sve-sha3", bit(5), CpuHwcap2},
  {"fptoint", bit(8), CpuHwcap2},
  {"sve-i8mm", bit(9), CpuHwcap2, "+sve,+i8mm"},
  {"sve-bf16", bit(12), CpuHwcap2, "+sve,+bf16"},
  {"i8mm", bit(13), CpuHwcap2},
  {"bf16", bit(14), CpuHwcap2},
  {"cssc", bit(34), CpuHwcap2},
  {"sve2p1", bit(36), CpuHwcap2},
  {"mops", bit(43), CpuHwcap2},
  {"sve-b16b16", bit(45), CpuHwcap2, "+sve,+sve-b16b16"},
  {"faminmax", bit(50), CpuHwcap2},
};

static constexpr Need kRiscv[] = {
  {"m", letter('m'), CpuHwcap},
  {"a", letter('a'), CpuHwcap},
  {"f", letter('f'), CpuHwcap},
  {"d", letter('d'), CpuHwcap},
  {"c", letter('c'), CpuHwcap},
  {"v", letter('v'), CpuHwcap},
  {"zca", letter('c'), CpuHwcap},
  {"zcd", letter('c'), CpuHwcap},
  {"zcf", letter('c'), CpuHwcap},
  {"zve32f", letter('v'), CpuHwcap},
  {"zve64x", letter('v'), CpuHwcap},
  {"zve64f", letter('v'), CpuHwcap},
  {"zve64d", letter('v'), CpuHwcap},
  {"zvl64b", 64, CpuVectorBits},
  {"zba"}, {"zbb"}, {"zbc"}, {"zbs"}, {"zbkb"}, {"zbkx"},
  {.name = "zbkc", .superset = "zbc"},
  {"zcb"}, {"zcmp"}, {"zcmt"}, {"zclsd"}, {"zilsd"}, {"zicond"},
  {"zfa"}, {"zfh"}, {"zfbfmin"},
  {.name = "zfhmin", .superset = "zfh"},
  {"zvbb"}, {"zvbc"}, {"zvfh"}, {"zvfbfmin"}, {"zvfbfwma"},
  {.name = "zvfhmin", .superset = "zvfh"},
  {.name = "zvkb", .superset = "zvbb"},
  {"xsmtvdot"},
  {.name = "zimop", .condition = "+experimental-zicfiss"},
  {.name = "zcmop", .condition = "+experimental-zicfiss,+zcmop"},
};
// clang-format on

static_assert(std::max({std::size(kX86), std::size(kArm), std::size(kRiscv)}) <=
              CpuMaxFeatures);

static ArrayRef<Need> needsOf(const Triple &triple) {
  if (triple.isX86())
    return kX86;
  return triple.isAArch64() ? ArrayRef(kArm) : ArrayRef(kRiscv);
}

SmallVector<CpuFeature> featuresNeededBy(const Target &target) {
  auto subtarget =
      subtargetOf(target.instructions, target.cpu, target.features);
  SmallVector<CpuFeature> features;
  for (const Need &need : needsOf(subtarget->getTargetTriple())) {
    if (!subtarget->checkFeatures(need.condition.empty()
                                      ? "+" + need.name.str()
                                      : need.condition.str()))
      continue;
    features.push_back({.value = need.value, .word = need.word});
    copy(need.name, features.back().name);
    copy(need.superset, features.back().superset);
  }
  return features;
}

} // namespace epifuse
