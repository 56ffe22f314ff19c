#include "System.h"

#include <stdarg.h>

#if defined(__x86_64__)
enum {
  SysRead = 0,
  SysWrite = 1,
  SysMap = 9,
  SysProtect = 10,
  SysUnmap = 11,
  SysSignalAction = 13,
  SysClock = 228,
  SysExit = 231,
};
#else
enum {
  SysRead = 63,
  SysWrite = 64,
  SysExit = 94,
  SysSignalAction = 134,
  SysUnmap = 215,
  SysMap = 222,
  SysProtect = 226,
  // 32-bit RISC-V has only the call with 64-bit seconds.
  SysClock = sizeof(long) == 4 ? 403 : 113,
};
#endif

/// The number comes last, so that the other arguments are already in place.
long systemCall(size_t a, size_t b, size_t c, size_t d, size_t e, size_t number)
    INTERNAL("syscall");

// The only call with a sixth argument is mmap, whose offset is 0.
__asm__(".text\n"
        ".globl _start\n"
#if defined(__x86_64__)
        "_start: mov (%rsp), %edi; lea 8(%rsp), %rsi; call main\n"
        "  mov %eax, %edi; call epifuse.quit\n"
        "epifuse.syscall: mov %r9, %rax; mov %rcx, %r10; xor %r9d, %r9d\n"
        "  syscall; ret\n"
#elif defined(__aarch64__)
        "_start: ldr w0, [sp]; add x1, sp, 8; bl main; bl epifuse.quit\n"
        "epifuse.syscall: mov x8, x5; mov x5, 0; svc 0; ret\n"
#else
        "_start: lw a0, 0(sp)\n"
#if __riscv_xlen == 64
        "  addi a1, sp, 8\n"
#else
        "  addi a1, sp, 4\n"
#endif
        "  call main; call epifuse.quit\n"
        "epifuse.syscall: mv a7, a5; li a5, 0; ecall; ret\n"
#endif
);

void *memcpy(void *restrict to, const void *restrict from, size_t bytes) {
  typedef uint32_t __attribute__((may_alias)) Word;
  size_t i = 0;
  if (((size_t)to | (size_t)from) % sizeof(Word) == 0)
    for (; i + sizeof(Word) <= bytes; i += sizeof(Word))
      *(Word *)((char *)to + i) = *(const Word *)((const char *)from + i);
  for (; i < bytes; ++i)
    ((char *)to)[i] = ((const char *)from)[i];
  return to;
}

void *memset(void *to, int value, size_t bytes) {
  for (size_t i = 0; i < bytes; ++i)
    ((char *)to)[i] = (char)value;
  return to;
}

_Noreturn void quit(int status) {
  systemCall(status, 0, 0, 0, 0, SysExit);
  __builtin_unreachable();
}

static void transfer(size_t call, int file, const void *bytes, size_t count) {
  for (size_t done = 0; done < count;) {
    long moved =
        systemCall(file, (size_t)bytes + done, count - done, 0, 0, call);
    if (moved <= 0)
      quit(1);
    done += moved;
  }
}

void readBytes(int file, void *bytes, size_t count) {
  transfer(SysRead, file, bytes, count);
}

void writeBytes(int file, const void *bytes, size_t count) {
  transfer(SysWrite, file, bytes, count);
}

static void printNumber(int file, size_t number, unsigned base, size_t least) {
  char digits[24];
  size_t count = 0;
  for (; number > 0 || count < least; number /= base)
    digits[sizeof digits - ++count] = "0123456789abcdef"[number % base];
  writeBytes(file, digits + sizeof digits - count, count);
}

void print(int file, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  while (*format) {
    size_t length = 0;
    while (format[length] && format[length] != '%')
      ++length;
    writeBytes(file, format, length);
    format += length;
    if (!*format)
      break;
    char kind = format[1];
    format += 2;
    if (kind == 's') {
      const char *text = va_arg(arguments, const char *);
      for (length = 0; text[length];)
        ++length;
      writeBytes(file, text, length);
    } else if (kind == 'u') {
      printNumber(file, va_arg(arguments, size_t), 10, 1);
    } else if (kind == 'x') {
      printNumber(file, va_arg(arguments, uint32_t), 16, 8);
    } else {
      float value = *va_arg(arguments, const float *);
      size_t whole = (size_t)value;
      printNumber(file, whole, 10, 1);
      writeBytes(file, ".", 1);
      printNumber(file, (size_t)((value - (float)whole) * 1000), 10, 3);
    }
  }
  va_end(arguments);
}

/// A multiple of every page size.
enum { Granule = 1 << 16 };
enum { Unreachable = 0, Readable = 1, Writable = 3 };

/// Lies in a granule of its own, followed by a guard, the data and a guard.
struct Mapping {
  struct Mapping *previous;
  size_t dataBytes;
};
static struct Mapping *latest;

static size_t dataOf(const struct Mapping *mapping) {
  return (size_t)mapping + (size_t)2 * Granule;
}

static bool protect(size_t address, size_t bytes, int access) {
  return bytes == 0 ||
         systemCall(address, bytes, access, 0, 0, SysProtect) == 0;
}

void *allocate(size_t bytes, size_t alignment, bool guardsStart) {
  enum { PrivateAnonymous = 0x22 };
  size_t dataBytes = (bytes + Granule - 1) / Granule * Granule;
  size_t address = systemCall(0, dataBytes + (size_t)3 * Granule, Unreachable,
                              PrivateAnonymous, -1, SysMap);
  struct Mapping *mapping = (struct Mapping *)address;
  if (bytes > PTRDIFF_MAX || !protect(address, Granule, Writable) ||
      !protect(dataOf(mapping), dataBytes, Writable)) {
    print(StandardError, "not enough memory for %u bytes\n", bytes);
    quit(1);
  }
  *mapping = (struct Mapping){latest, dataBytes};
  latest = mapping;
  size_t slack = guardsStart ? 0 : (dataBytes - bytes) / alignment * alignment;
  return (char *)mapping + (dataOf(mapping) - address) + slack;
}

void protectLatest(void) {
  if (!protect(dataOf(latest), latest->dataBytes, Readable))
    quit(1);
}

void protectPages(void *start, size_t bytes, size_t pageBytes) {
  size_t first = ((size_t)start + pageBytes - 1) / pageBytes * pageBytes;
  size_t end = ((size_t)start + bytes) / pageBytes * pageBytes;
  if (first < end && !protect(first, end - first, Readable))
    quit(1);
}

void releaseAll(void) {
  while (latest) {
    struct Mapping mapping = *latest;
    systemCall((size_t)latest, mapping.dataBytes + (size_t)3 * Granule, 0, 0, 0,
               SysUnmap);
    latest = mapping.previous;
  }
}

void catchFaults(void (*handler)(int signal)) {
  // x86 insists on the flag for a restorer, though the handler never returns.
  // What follows the flags differs by architecture, and is zero on all.
  enum { HasRestorer = 0x04000000, MaskBytes = 8 };
  size_t action[6] = {(size_t)handler, HasRestorer};
  // SIGILL, SIGTRAP, SIGBUS, SIGFPE and SIGSEGV.
  static const int signals[] = {4, 5, 7, 8, 11};
  for (size_t i = 0; i < sizeof signals / sizeof *signals; ++i)
    systemCall(signals[i], (size_t)action, 0, MaskBytes, 0, SysSignalAction);
}

struct Time now(void) {
  enum { Monotonic = 1 };
  struct Time time = {0, 0};
  if (systemCall(Monotonic, (size_t)&time, 0, 0, 0, SysClock) != 0) {
    print(StandardError, "cannot read the clock\n");
    quit(1);
  }
  return time;
}

float secondsBetween(struct Time start, struct Time end) {
  return (float)(int32_t)(end.seconds - start.seconds) +
         (float)(int32_t)(end.nanoseconds - start.nanoseconds) * 1e-9F;
}
