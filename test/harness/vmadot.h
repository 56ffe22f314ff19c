// Executes SpacemiT's `smt.vmadot`, which qemu lacks, in a handler of SIGILL.
// It follows sections 2.3 and 5.1 of "SpacemiT AI Matrix Extension Instruction
// Set", version 0.6, with the encoding of "The RISC-V IME Set Specification".
//
// qemu neither saves nor restores the vector registers around a handler, so
// this one works on the kernel's own. Its C is compiled without vectors.

#ifndef EPIFUSE_TEST_VMADOT_H
#define EPIFUSE_TEST_VMADOT_H

#ifdef __riscv
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/// Stores ("vs8r.v") or loads ("vl8r.v") all vector registers.
#define MOVE_REGISTERS(instruction, bytes, each)                               \
  __asm__ volatile(".option push\n.option arch, +v\n"                          \
                   "mv t0, %0\n"                                               \
                   ".irp first, v0, v8, v16, v24\n" instruction                \
                   " \\first, (t0)\nadd t0, t0, %1\n"                          \
                   ".endr\n.option pop"                                        \
                   :                                                           \
                   : "r"(bytes), "r"(8 * (each))                               \
                   : "t0", "memory")

/// False if the instruction at fault is another one, or is illegal as it is.
static bool emulateVmadot(void *context) {
  enum {
    /// In Linux's ucontext.
    PcOffset = 176,
    /// All but the registers and the signs. Bit 7 is set for an odd vd.
    FixedBits = 0xfe0040ff,
    /// The lowest bits of vtype: SEW 8 and LMUL 1 are zeros.
    WidthAndLmul = 0x3f,
    MostBytes = 1024 / 8,
  };
  const uint32_t vmadot = 0x71U << 25 | 0x2b;
  uintptr_t *pc = (uintptr_t *)((char *)context + PcOffset);
  const uint16_t *halves = (const uint16_t *)*pc;
  uint32_t word = halves[0] | (uint32_t)halves[1] << 16;
  if ((word & FixedBits) != vmadot)
    return false;

  size_t vd = word >> 7 & 31, vs1 = word >> 15 & 31, vs2 = word >> 20 & 31;
  size_t vlenb, vl;
  intptr_t vtype;
  __asm__ volatile("csrr %0, vlenb\ncsrr %1, vl\ncsrr %2, vtype"
                   : "=r"(vlenb), "=r"(vl), "=r"(vtype));
  // The older specification chooses the shape by vl and SEW.
  if ((vlenb != 256 / 8 && vlenb != 1024 / 8) || vl != vlenb || vtype < 0 ||
      (vtype & WidthAndLmul) || vs1 / 2 == vd / 2 || vs2 / 2 == vd / 2)
    return false;

  static union {
    uint8_t bytes[32 * MostBytes];
    uint32_t words[32 * MostBytes / 4];
  } file;
  MOVE_REGISTERS("vs8r.v", file.bytes, vlenb);
  const uint8_t *a = file.bytes + vs1 * vlenb, *b = file.bytes + vs2 * vlenb;
  uint32_t *c = file.words + vd * vlenb / 4;
  // What a sign bit takes away.
  int aSign = word >> 13 & 1 ? 128 : 0, bSign = word >> 12 & 1 ? 128 : 0;
  size_t side = vlenb == 256 / 8 ? 4 : 8, depth = 2 * side;
  for (size_t i = 0; i < side; ++i)
    for (size_t j = 0; j < side; ++j)
      for (size_t q = 0; q < depth; ++q)
        c[i * side + j] += (uint32_t)(((a[i * depth + q] ^ aSign) - aSign) *
                                      ((b[j * depth + q] ^ bSign) - bSign));
  MOVE_REGISTERS("vl8r.v", file.bytes, vlenb);
  *pc += sizeof word;
  return true;
}
#endif

#endif // EPIFUSE_TEST_VMADOT_H
