// Asks the running CPU which instructions it executes.
//
// The compiler asks in order to find `--target host`. The custom-op library and
// self-tests ask on whichever machine they were copied to, and compare the
// answer with a list of CpuFeature that the compiler has put into them. So this
// header is C as well as C++, needs no C library, and its structures have one
// layout on every target.

#ifndef EPIFUSE_LIB_TARGET_CPUREPORT_H
#define EPIFUSE_LIB_TARGET_CPUREPORT_H

// NOLINTBEGIN(modernize-*, performance-enum-size)
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __x86_64__
#include <cpuid.h>
#endif

enum CpuWord {
  /// x86: registers of CPUID, by leaf and sub-leaf.
  CpuLeaf1Ecx,
  CpuLeaf7Ebx,
  CpuLeaf7Ecx,
  CpuLeaf7Edx,
  CpuLeaf7Sub1Eax,
  CpuLeaf7Sub1Edx,
  CpuExtendedEcx,
  /// x86: XCR0, the registers that the operating system saves.
  CpuSavedState,
  /// Arm and RISC-V: Linux's AT_HWCAP and AT_HWCAP2.
  CpuHwcap,
  CpuHwcap2,
  /// From here on, a word is a number and no set of bits.
  CpuAvx10Version,
  /// Of SVE or RVV. It is 0 without them.
  CpuVectorBits,
  CpuWordCount,
};

enum { CpuMaxName = 16, CpuMaxFeatures = 64, CpuMaxText = 4096 };

struct CpuReport {
  uint64_t words[CpuWordCount];
  /// RISC-V: the start of /proc/cpuinfo. It names extensions that neither
  /// AT_HWCAP nor `riscv_hwprobe` has a bit for.
  char text[CpuMaxText];
};

struct CpuFeature {
  char name[CpuMaxName];
  /// The bits that `word` must have, or its least value. With 0, only the
  /// report's text tells.
  uint64_t value;
  uint64_t word;
  /// A RISC-V extension that includes this one, and may be named in its place.
  char superset[CpuMaxName];
};

/// Whether `name` follows an underscore, as in rv64imafdcv_zba_zbb.
static inline bool namesExtension(const char *text, const char *name) {
  for (; *text && *name; ++text) {
    if (*text != '_')
      continue;
    size_t length = 0;
    while (name[length] && name[length] == text[1 + length])
      ++length;
    if (!name[length] && (text[1 + length] == '_' || text[1 + length] == '\n'))
      return true;
  }
  return false;
}

static inline bool isReported(const struct CpuReport *report,
                              const struct CpuFeature *feature) {
  uint64_t word = report->words[feature->word];
  bool isInWord = feature->word >= CpuAvx10Version
                      ? word >= feature->value
                      : (word & feature->value) == feature->value;
  return (feature->value != 0 && isInWord) ||
         namesExtension(report->text, feature->name) ||
         namesExtension(report->text, feature->superset);
}

#if defined(__x86_64__)
/// All is 0 in a leaf that the CPU lacks.
struct CpuLeaf {
  unsigned eax, ebx, ecx, edx;
};

static inline struct CpuLeaf readLeaf(unsigned number, unsigned subleaf) {
  struct CpuLeaf leaf = {0, 0, 0, 0};
  __get_cpuid_count(number, subleaf, &leaf.eax, &leaf.ebx, &leaf.ecx,
                    &leaf.edx);
  return leaf;
}

static inline void readArchitecture(struct CpuReport *report) {
  enum { HasAvx10 = 1 << 19 };
  uint64_t *words = report->words;
  words[CpuLeaf1Ecx] = readLeaf(1, 0).ecx;
  struct CpuLeaf leaf = readLeaf(7, 0);
  words[CpuLeaf7Ebx] = leaf.ebx;
  words[CpuLeaf7Ecx] = leaf.ecx;
  words[CpuLeaf7Edx] = leaf.edx;
  if (leaf.eax >= 1) {
    leaf = readLeaf(7, 1);
    words[CpuLeaf7Sub1Eax] = leaf.eax;
    words[CpuLeaf7Sub1Edx] = leaf.edx;
  }
  words[CpuExtendedEcx] = readLeaf(0x80000001, 0).ecx;
  if (words[CpuLeaf7Sub1Edx] & HasAvx10)
    words[CpuAvx10Version] = readLeaf(0x24, 0).ebx & 0xff;
  if (words[CpuLeaf1Ecx] & bit_OSXSAVE) {
    __asm__ volatile("xgetbv" : "=a"(leaf.eax), "=d"(leaf.edx) : "c"(0));
    words[CpuSavedState] = leaf.eax;
  }
}
#elif defined(__aarch64__)
static inline void readArchitecture(struct CpuReport *report) {
  enum { HasSve = 1 << 22 };
  uint64_t bytes = 0;
  if (report->words[CpuHwcap] & HasSve)
    __asm__ volatile(".arch_extension sve\n cntb %0" : "=r"(bytes));
  report->words[CpuVectorBits] = 8 * bytes;
}
#else
static inline long askLinux(long number, long a, long b, long c) {
  register long first __asm__("a0") = a;
  register long second __asm__("a1") = b;
  register long third __asm__("a2") = c;
  register long call __asm__("a7") = number;
  __asm__ volatile("ecall"
                   : "+r"(first)
                   : "r"(second), "r"(third), "r"(call)
                   : "memory");
  return first;
}

static inline void readArchitecture(struct CpuReport *report) {
  enum { Open = 56, Close = 57, Read = 63, Control = 167 };
  enum { HasV = 1 << ('V' - 'A'), GetVectorControl = 70, VectorsAreOff = 1 };
  long file = askLinux(Open, 0, (long)"/proc/cpuinfo", 0);
  if (file >= 0) {
    askLinux(Read, file, (long)report->text, CpuMaxText - 1);
    askLinux(Close, file, 0, 0);
  }
  // The first line with "rv" has the extensions that all cores share. A later
  // one has those of one core.
  char *end = report->text;
  while (*end && (end[0] != 'r' || end[1] != 'v'))
    ++end;
  while (*end && *end++ != '\n') {
  }
  *end = 0;

  // A vector unit that is less than V has no bit in AT_HWCAP.
  long control = askLinux(Control, GetVectorControl, 0, 0);
  size_t bytes = 0;
  if ((report->words[CpuHwcap] & HasV) ||
      (namesExtension(report->text, "zve32x") &&
       (control < 0 || (control & 3) != VectorsAreOff)))
    __asm__ volatile("csrr %0, vlenb" : "=r"(bytes));
  report->words[CpuVectorBits] = 8 * bytes;
}
#endif

/// Keys of the auxiliary vector.
enum { CpuHwcapKey = 16, CpuHwcap2Key = 26 };

/// `report` must be all zero.
static inline void readCpuReport(struct CpuReport *report,
                                 unsigned long (*auxiliary)(unsigned long)) {
#ifdef __x86_64__
  (void)auxiliary;
#else
  report->words[CpuHwcap] = auxiliary(CpuHwcapKey);
  report->words[CpuHwcap2] = auxiliary(CpuHwcap2Key);
#endif
  readArchitecture(report);
}
// NOLINTEND(modernize-*, performance-enum-size)

#endif // EPIFUSE_LIB_TARGET_CPUREPORT_H
