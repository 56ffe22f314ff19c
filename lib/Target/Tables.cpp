#include "Tables.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"

namespace epifuse {

static constexpr InstructionSet kInstructionSets[] = {
    {.name = "riscv64",
     .triple = "riscv64-unknown-linux-gnu",
     .cpu = "generic-rv64",
     .features = "+m,+a,+f,+d,+c,+v",
     .abi = "lp64d",
     .emulator = "qemu-riscv64",
     .defaultTuning = "spacemit-x60",
     .packingTag = 1,
     .pointerBits = 64,
     .vectorRegisters = 32,
     .lanes = 2,
     .scalable = true,
     .maxLmul = 8,
     .masking = Masking::Length,
     .scalarMultiplier = true},
    {.name = "riscv32",
     .triple = "riscv32-unknown-elf",
     .cpu = "generic-rv32",
     .features = "+m,+a,+f,+c,+zve32f",
     .abi = "ilp32f",
     .emulator = "qemu-riscv32",
     .defaultTuning = "generic-rv32",
     .packingTag = 2,
     .pointerBits = 32,
     .vectorRegisters = 32,
     .lanes = 2,
     .scalable = true,
     .maxLmul = 8,
     .masking = Masking::Length,
     .scalarMultiplier = true},
    {.name = "x86-64-v4",
     .triple = "x86_64-unknown-linux-gnu",
     .cpu = "x86-64-v4",
     .features = "+avx2,+fma,+bmi2,+avx512f,+avx512bw,+avx512dq,+avx512vl",
     .defaultTuning = "x86-64-v4",
     .packingTag = 4,
     .pointerBits = 64,
     .vectorRegisters = 32,
     .lanes = 16,
     .maxLmul = 1,
     .masking = Masking::Predicate,
     .indexedLoads = true},
    {.name = "x86-64-v3",
     .triple = "x86_64-unknown-linux-gnu",
     .cpu = "x86-64-v3",
     .features = "+avx2,+fma,+bmi2",
     .emulator = "qemu-x86_64",
     .defaultTuning = "x86-64-v3",
     .packingTag = 3,
     .pointerBits = 64,
     .vectorRegisters = 16,
     .lanes = 8,
     .maxLmul = 1,
     .masking = Masking::Slow,
     .indexedLoads = true},
    {.name = "aarch64",
     .triple = "aarch64-unknown-linux-gnu",
     .cpu = "generic",
     .features = "+neon",
     .emulator = "qemu-aarch64",
     .defaultTuning = "generic",
     .packingTag = 5,
     .pointerBits = 64,
     .vectorRegisters = 32,
     .lanes = 4,
     .maxLmul = 1,
     .masking = Masking::None,
     .maximumLeaksSignallingNaN = true},
    {.name = "aarch64-sve",
     .triple = "aarch64-unknown-linux-gnu",
     .cpu = "generic",
     .features = "+neon,+sve",
     .emulator = "qemu-aarch64",
     .defaultTuning = "generic",
     .packingTag = 6,
     .olderPackingTag = 5,
     .pointerBits = 64,
     .vectorRegisters = 32,
     .lanes = 4,
     .scalable = true,
     .maxLmul = 1,
     .masking = Masking::Predicate,
     .maximumLeaksSignallingNaN = true},
    // Without a vector unit, a float register is a vector of one lane.
    // `--march` or `--cpu` chooses between these rows and those of the same
    // name above.
    {.name = "riscv64",
     .triple = "riscv64-unknown-linux-gnu",
     .cpu = "generic-rv64",
     .features = "+m,+a,+f,+d,+c",
     .abi = "lp64d",
     .emulator = "qemu-riscv64",
     .defaultTuning = "generic-rv64",
     .packingTag = 7,
     .pointerBits = 64,
     .vectorRegisters = 32,
     .lanes = 1,
     .maxLmul = 1,
     .masking = Masking::None,
     .scalarMultiplier = true},
    {.name = "riscv32",
     .triple = "riscv32-unknown-elf",
     .cpu = "generic-rv32",
     .features = "+m,+a,+f,+c",
     .abi = "ilp32f",
     .emulator = "qemu-riscv32",
     .defaultTuning = "generic-rv32",
     .packingTag = 8,
     .pointerBits = 32,
     .vectorRegisters = 32,
     .lanes = 1,
     .maxLmul = 1,
     .masking = Masking::None,
     .scalarMultiplier = true},
};

// clang-format off
static constexpr Extension kExtensions[] = {
  {"riscv64",     "+zvfhmin",    Instruction::F16Conversion, ""},
  {"riscv64",     "+zvfh",       Instruction::F16,           "llvm.riscv.vfwmacc"},
  {"riscv64",     "+zvfbfwma",   Instruction::BF16,          "llvm.riscv.vfwmaccbf16"},
  {"riscv64",     "+xsmtvdot",   Instruction::I8Matrix4x4,   "", true, 256 + 1024},
  {"riscv32",     "+zvfhmin",    Instruction::F16Conversion, ""},
  {"riscv32",     "+zvfh",       Instruction::F16,           "llvm.riscv.vfwmacc"},
  {"riscv32",     "+zvfbfwma",   Instruction::BF16,          "llvm.riscv.vfwmaccbf16"},

  {"x86-64-v3",   "+f16c",       Instruction::F16Conversion, ""},
  {"x86-64-v3",   "+avx2",       Instruction::I16Pairs,  "llvm.x86.avx2.pmadd.wd"},
  {"x86-64-v3",   "+avx2",       Instruction::U8I7Quads, "llvm.x86.avx2.pmadd.ub.sw"},
  {"x86-64-v3",   "+avxvnni",    Instruction::U8I8Quads, "llvm.x86.avx512.vpdpbusd.256", true},
  {"x86-64-v4",   "+f16c",       Instruction::F16Conversion, ""},
  {"x86-64-v4",   "+avx512bw",   Instruction::I16Pairs,  "llvm.x86.avx512.pmaddw.d.512", true},
  {"x86-64-v4",   "+avx512bw",   Instruction::U8I7Quads, "llvm.x86.avx512.pmaddubs.w.512", true},
  {"x86-64-v4",   "+avx512vnni", Instruction::U8I8Quads, "llvm.x86.avx512.vpdpbusd.512", true},
  {"x86-64-v4",   "+avx512bf16", Instruction::BF16Pairs, "llvm.x86.avx512bf16.dpbf16ps.512", true},

  {"aarch64",     "+neon",       Instruction::F16Conversion, ""},
  {"aarch64",     "+dotprod",    Instruction::I8Quads,   "llvm.aarch64.neon.sdot"},
  {"aarch64",     "+dotprod,+i8mm", Instruction::I8Matrix2x2, "llvm.aarch64.neon."},
  {"aarch64",     "+dotprod,+i8mm", Instruction::I8Matrix2x2Octets, "llvm.aarch64.neon."},
  {"aarch64",     "+bf16",       Instruction::BF16Pairs, "llvm.aarch64.neon.bfdot"},
  {"aarch64-sve", "+sve",        Instruction::F16Conversion, ""},
  {"aarch64-sve", "+sve",        Instruction::I8Quads,   "llvm.aarch64.sve.sdot"},
  {"aarch64-sve", "+i8mm",       Instruction::I8Matrix2x2, "llvm.aarch64.sve."},
  {"aarch64-sve", "+i8mm",       Instruction::I8Matrix2x2Octets, "llvm.aarch64.sve."},
  {"aarch64-sve", "+bf16",       Instruction::BF16Pairs, "llvm.aarch64.sve.bfdot"},
};
// clang-format on

static constexpr int64_t kKiB = 1024;

// A shared L2 is entered as one core's share. Where the maker of a chip chooses
// the size of a cache, it is a usual one, and a hybrid has its large cores'.
// clang-format off
static constexpr Tuning kTunings[] = {
  // cores, instruction set,
  //  vector bits, L1, L2, tile rows, tile registers, busy registers, unroll, pipeline LMUL,
  //  streams from L2, prefetches, flops a cycle, and if measured: stream tiles, stream depth
  {"spacemit-x60", "riscv64",
      256, 32 * kKiB,  128 * kKiB, 6, 4, 6, 4, 1, false, false, 16},
  {"sifive-x280", "riscv64",
      512, 32 * kKiB,  256 * kKiB, 6, 4, 5, 4, 4, true,  false, 16},
  {"sifive-x390", "riscv64",
     1024, 32 * kKiB,  256 * kKiB, 6, 4, 5, 4, 4, true,  false, 32},
  {"sifive-p470 sifive-p670", "riscv64",
      128, 32 * kKiB,  256 * kKiB, 7, 4, 12, 2, 0, true,  false, 16},
  {"sifive-p870 xiangshan-kunminghu", "riscv64",
      128, 64 * kKiB, 1024 * kKiB, 7, 4, 12, 2, 0, true,  false, 16},
  {"generic-rv32", "riscv32",
      128, 16 * kKiB,   64 * kKiB, 6, 4, 6, 2, 1, false, false, 4},

  // Cores without vectors. A microcontroller may have no cache at all, so its
  // sizes are there to keep the workspace small.
  {"sifive-u74", "riscv64",
       32, 32 * kKiB,  256 * kKiB, 4, 4, 6, 4, 1, false, false, 2},
  {"generic-rv64", "riscv64",
       32, 16 * kKiB,   64 * kKiB, 4, 4, 6, 2, 1, false, false, 2},
  {"generic-rv32", "riscv32",
       32,  8 * kKiB,   16 * kKiB, 4, 4, 4, 2, 0, false, false, 2},

  {"x86-64-v3 znver2 znver3", "x86-64-v3",
      256, 32 * kKiB,  512 * kKiB, 6, 2, 8, 4, 0, true,  true,  32},
  {"haswell broadwell skylake", "x86-64-v3",
      256, 32 * kKiB,  256 * kKiB, 6, 2, 10, 4, 0, true,  true,  32},
  {"alderlake", "x86-64-v3",
      256, 48 * kKiB, 1280 * kKiB, 6, 2, 8, 4, 0, true,  true,  32},
  {"raptorlake meteorlake", "x86-64-v3",
      256, 48 * kKiB, 2048 * kKiB, 6, 2, 8, 4, 0, true,  true,  32},
  {"arrowlake arrowlake-s", "x86-64-v3",
      256, 48 * kKiB, 3072 * kKiB, 6, 2, 8, 4, 0, true,  true,  32},
  {"znver4", "x86-64-v4",
      512, 32 * kKiB, 1024 * kKiB, 6, 4, 4, 2, 0, true,  true,  32},
  {"znver5", "x86-64-v4",
      512, 48 * kKiB, 1024 * kKiB, 6, 4, 8, 2, 0, true,  true,  64, 8, 24},
  {"x86-64-v4 skylake-avx512 cascadelake cooperlake", "x86-64-v4",
      512, 32 * kKiB, 1024 * kKiB, 6, 4, 8, 2, 0, true,  true,  64},
  {"icelake-server", "x86-64-v4",
      512, 48 * kKiB, 1280 * kKiB, 6, 4, 8, 2, 0, true,  true,  64},
  {"sapphirerapids emeraldrapids graniterapids", "x86-64-v4",
      512, 48 * kKiB, 2048 * kKiB, 6, 4, 8, 2, 0, true,  true,  64},

  {"generic cortex-a72", "aarch64",
      128, 32 * kKiB,  256 * kKiB, 6, 4, 8, 2, 0, true,  true,  16},
  {"cortex-a76", "aarch64",
      128, 64 * kKiB,  256 * kKiB, 6, 4, 8, 2, 0, true,  true,  16},
  {"a64fx", "aarch64",
      128, 64 * kKiB,  682 * kKiB, 6, 4, 18, 2, 0, true,  true,  16},
  {"neoverse-n1 neoverse-n2 cobalt-100", "aarch64",
      128, 64 * kKiB, 1024 * kKiB, 6, 4, 8, 2, 0, true,  true,  16},
  {"neoverse-v1 neoverse-v2 grace", "aarch64",
      128, 64 * kKiB, 1024 * kKiB, 6, 4, 16, 2, 0, true,  true,  32},
  {"generic neoverse-v1", "aarch64-sve",
      256, 64 * kKiB, 1024 * kKiB, 6, 4, 8, 2, 0, true,  true,  32},
  {"neoverse-n2 cobalt-100", "aarch64-sve",
      128, 64 * kKiB, 1024 * kKiB, 6, 4, 8, 2, 0, true,  true,  16},
  {"cortex-a710 cortex-a715 cortex-a720 cortex-a725 neoverse-n3", "aarch64-sve",
      128, 32 * kKiB,  256 * kKiB, 6, 4, 8, 2, 0, true,  true,  16},
  {"neoverse-v2 grace neoverse-v3 cortex-x2 cortex-x3 cortex-x4 cortex-x925", "aarch64-sve",
      128, 64 * kKiB, 1024 * kKiB, 6, 4, 16, 2, 0, true,  true,  32},
  {"a64fx", "aarch64-sve",
      512, 64 * kKiB,  682 * kKiB, 6, 4, 18, 2, 0, true,  true,  64},
};
// clang-format on

llvm::ArrayRef<InstructionSet> instructionSets() { return kInstructionSets; }

const InstructionSet &instructionSetNamed(llvm::StringRef name,
                                          bool hasVectors) {
  return *llvm::find_if(kInstructionSets, [&](const InstructionSet &row) {
    return row.name == name && (row.lanes > 1) == hasVectors;
  });
}

llvm::ArrayRef<Extension> knownExtensions() { return kExtensions; }

const Tuning &tuningFor(const InstructionSet &instructions,
                        llvm::StringRef core) {
  for (const Tuning &row : kTunings)
    if (row.instructionSet == instructions.name &&
        (row.vectorBits > 32) == (instructions.lanes > 1) &&
        llvm::is_contained(llvm::split(row.cores, ' '), core))
      return row;
  return tuningFor(instructions, instructions.defaultTuning);
}

} // namespace epifuse
