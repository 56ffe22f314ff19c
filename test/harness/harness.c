#include "harness.h"

#ifdef EMULATES_VMADOT
#include "vmadot.h"
#endif

typedef struct Region {
  uint64_t address;
  uint64_t bytes;
  uint64_t protection;
} Region;

typedef struct Reply {
  /// If a signal ended the call, `value` is the address at fault.
  uint64_t signal;
  uint64_t value;
  uint64_t poolCalls;
  uint64_t mostTasks;
  /// How far below the harness's own frame the call has written.
  uint64_t stackBytes;
} Reply;

enum {
  /// What a kernel may use, and the frames of the harness itself.
  StackBytes = 16 * 1024 + 512,
  LargestPage = 64 * 1024,
  StackGuardBytes = 4 * 1024 * 1024,
};

// Linux's numbers. Arm and RISC-V share theirs.
enum {
#ifdef __x86_64__
  SysRead = 0,
  SysWrite = 1,
  SysMmap = 9,
  SysMprotect = 10,
  SysSigaction = 13,
  SysExit = 60,
  SysSigaltstack = 131,
  ActionRestorer = 0x04000000,
#else
  SysRead = 63,
  SysWrite = 64,
  SysMmap = 222,
  SysMprotect = 226,
  SysSigaction = 134,
  SysExit = 93,
  SysSigaltstack = 132,
  ActionRestorer = 0,
#endif
  ActionInfo = 4,
  ActionOnStack = 0x08000000,
  MapShared = 0x01,
  MapPrivate = 0x02,
  MapFixed = 0x10,
  MapAnonymous = 0x20,
  SignalIllegal = 4,
  SignalBus = 7,
  SignalArithmetic = 8,
  SignalSegment = 11,
};

typedef struct SignalInfo {
  int number, error, code;
  uintptr_t address;
} SignalInfo;

static Reply reply;

/// The sixth argument, which only mmap has, is always 0.
static uintptr_t callSystem(uintptr_t number, uintptr_t a, uintptr_t b,
                            uintptr_t c, uintptr_t d, uintptr_t e) {
#ifdef __x86_64__
#define IN(name, x86, arm, riscv) register uintptr_t name __asm__(x86)
#define TRAP "syscall"
#define CLOBBERS "memory", "rcx", "r11"
#elif defined(__aarch64__)
#define IN(name, x86, arm, riscv) register uintptr_t name __asm__(arm)
#define TRAP "svc 0"
#define CLOBBERS "memory"
#else
#define IN(name, x86, arm, riscv) register uintptr_t name __asm__(riscv)
#define TRAP "ecall"
#define CLOBBERS "memory"
#endif
  IN(call, "rax", "x8", "a7") = number;
  IN(first, "rdi", "x0", "a0") = a;
  IN(second, "rsi", "x1", "a1") = b;
  IN(third, "rdx", "x2", "a2") = c;
  IN(fourth, "r10", "x3", "a3") = d;
  IN(fifth, "r8", "x4", "a4") = e;
  IN(sixth, "r9", "x5", "a5") = 0;
  IN(result, "rax", "x0", "a0");
  __asm__ volatile(TRAP
                   : "=r"(result)
                   : "r"(call), "r"(first), "r"(second), "r"(third),
                     "r"(fourth), "r"(fifth), "r"(sixth)
                   : CLOBBERS);
  return result;
}

static _Noreturn void leave(uintptr_t status) {
  for (;;)
    callSystem(SysExit, status, 0, 0, 0, 0);
}

/// Leaves with the error number if the call has failed.
static uintptr_t require(uintptr_t result) {
  if (result > (uintptr_t)-4096)
    leave(-result);
  return result;
}

static void receive(void *data, size_t bytes) {
  for (size_t done = 0; done < bytes;) {
    size_t more = require(
        callSystem(SysRead, 0, (uintptr_t)data + done, bytes - done, 0, 0));
    if (more == 0)
      leave(0);
    done += more;
  }
}

static void sendReply(void) {
  require(callSystem(SysWrite, 1, (uintptr_t)&reply, sizeof reply, 0, 0));
  reply = (Reply){0};
}

static void protect(const Region *region) {
  require(callSystem(SysMprotect, region->address, region->bytes,
                     region->protection, 0, 0));
}

static void reportSignal(int number, const SignalInfo *info, void *context) {
#ifdef EMULATES_VMADOT
  if (number == SignalIllegal && emulateVmadot(context))
    return;
#endif
  (void)context;
  reply.signal = number;
  reply.value = info->address;
  sendReply();
  leave(0);
}

static void catchSignals(void) {
  static char stack[LargestPage];
  const uintptr_t alternate[] = {(uintptr_t)stack, 0, sizeof stack};
  require(callSystem(SysSigaltstack, (uintptr_t)alternate, 0, 0, 0, 0));
  const uintptr_t action[5] = {(uintptr_t)reportSignal,
                               ActionInfo | ActionOnStack | ActionRestorer};
  const int signals[] = {SignalIllegal, SignalBus, SignalArithmetic,
                         SignalSegment};
  for (size_t i = 0; i < sizeof signals / sizeof *signals; ++i)
    require(callSystem(SysSigaction, signals[i], (uintptr_t)action, 0, 8, 0));
}

void runTasks(void *pool, void (*task)(void *, size_t), void *argument,
              size_t count) {
  const Request *request = pool;
  ++reply.poolCalls;
  if (count > reply.mostTasks)
    reply.mostTasks = count;
  for (size_t step = 0; step < count; ++step) {
    size_t index = request->reverseTasks ? count - 1 - step : step;
    if (index >= 32 || !((uint32_t)request->skippedTasks >> index & 1))
      task(argument, index);
  }
}

/// Paints the stack from `bottom` up to this frame, to see how much is left.
__attribute__((noinline)) static void callMeasured(const Request *request,
                                                   volatile uint32_t *bottom) {
  enum { Paint = 0x5a17c3e9, OwnFrameBytes = 128 };
  uintptr_t top = (uintptr_t)__builtin_frame_address(0) - OwnFrameBytes;
  for (volatile uint32_t *word = bottom; (uintptr_t)word < top; ++word)
    *word = Paint;
  reply.value = callFunction(request);
  while ((uintptr_t)bottom < top && *bottom == Paint)
    ++bottom;
  reply.stackBytes = top - (uintptr_t)bottom;
}

__attribute__((noinline)) static void serve(uintptr_t stackBottom) {
  static struct {
    uint64_t file, bytes;
  } shared;
  static Region everything, region;
  static Request request;

  receive(&shared, sizeof shared);
  everything.bytes = shared.bytes;
  everything.address =
      require(callSystem(SysMmap, 0, shared.bytes, 0, MapShared, shared.file));
  reply.value = everything.address;
  for (;;) {
    sendReply();
    receive(&request, sizeof request);
    protect(&everything);
    for (uint64_t i = 0; i < request.regionCount; ++i) {
      receive(&region, sizeof region);
      protect(&region);
    }
    callMeasured(&request, (volatile uint32_t *)stackBottom);
  }
}

/// The entry point. Leaves StackBytes of stack above a stretch that faults, so
/// every call of every test checks the bound on the stack.
#ifdef __x86_64__
__attribute__((force_align_arg_pointer))
#endif
// NOLINTNEXTLINE(misc-use-internal-linkage): the linker is told its name.
void start(void) {
  catchSignals();
  uintptr_t top = (uintptr_t)__builtin_frame_address(0);
  uintptr_t bottom = (top - LargestPage / 2) & -(uintptr_t)LargestPage;
  require(callSystem(SysMmap, bottom - StackGuardBytes, StackGuardBytes, 0,
                     MapPrivate | MapFixed | MapAnonymous, -1));
  void *volatile skipped = __builtin_alloca(top - bottom - StackBytes);
  serve(bottom);
  (void)skipped;
}

// The only two functions that an object may need.
// NOLINTBEGIN(misc-use-internal-linkage)
void *memcpy(void *to, const void *from, size_t bytes) {
  for (size_t i = 0; i < bytes; ++i)
    ((char *)to)[i] = ((const char *)from)[i];
  return to;
}

void *memset(void *to, int value, size_t bytes) {
  for (size_t i = 0; i < bytes; ++i)
    ((char *)to)[i] = (char)value;
  return to;
}
// NOLINTEND(misc-use-internal-linkage)
