// Calls a kernel as a job says, in a static program that needs no C library.
// Every buffer touches an unmapped page, operands are read-only, and whatever
// the kernel has no business with is a NaN that must stay as it is.

#include "../../Target/CpuReport.h"
#include "../ProfileTable.h"
#include "../Shim.h"
#include "Job.h"
#include "System.h"

ShimCall callKernel __asm__(SHIM_CALL);
ShimWorkspaceSize workspaceSize __asm__(SHIM_WORKSPACE_SIZE);
ShimPackSize packSize __asm__(SHIM_PACK_SIZE);
ShimPack pack __asm__(SHIM_PACK);
// NOLINTNEXTLINE(misc-use-internal-linkage): the kernel calls it.
ShimLap lap __asm__(SHIM_LAP);
/// Only a self-test has it.
ShimPeak peakLoop __asm__(SHIM_PEAK) __attribute__((weak));
extern const unsigned char jobBytes[] __asm__(JOB_SYMBOL)
    __attribute__((aligned(8)));

#define ITEMS(type, list) ((const type *)(jobBytes + (list).offset))
#define JOB ((const struct Job *)jobBytes)

enum {
  InvalidSize = 1,
  ShapeAssertion = 7,
  IndexOutOfRange = 8,
  WrongVectorLength = 9
};
enum { MallocAlignment = 16 };

/// An array as rows that are `pitch` elements apart.
struct Buffer {
  unsigned char *data;
  size_t elementBytes;
  size_t rows;
  size_t columns;
  size_t pitch;
};

/// The case in hand, which a fault is reported with.
static struct {
  const struct JobCase *given;
  const int64_t *sizes;
  struct Buffer *buffers;
  void **pointers;
  int64_t **strides;
  void *workspace;
  size_t workspaceBytes;
} call;

static void printSizes(int file) {
  for (size_t i = 0; i < JOB->sizeNames.count; ++i)
    print(file, "%s%s=%u", i ? " " : "",
          ITEMS(char, ITEMS(struct JobList, JOB->sizeNames)[i]),
          (size_t)call.sizes[i]);
  if (JOB->sizeNames.count == 0)
    print(file, "static sizes");
}

static char **environment;

/// Linux's auxiliary vector follows the environment, as pairs of words.
static unsigned long findAuxiliary(unsigned long key) {
  char **end = environment;
  while (*end)
    ++end;
  for (const size_t *pair = (const size_t *)(end + 1); pair[0]; pair += 2)
    if (pair[0] == key)
      return pair[1];
  return 0;
}

static struct CpuReport cpu;

/// Only a failure is put down to these. An old Linux does not report all that a
/// CPU has, and trying does no harm here.
static void printMissingFeatures(void) {
  const struct CpuFeature *features = ITEMS(struct CpuFeature, JOB->features);
  size_t count = 0;
  for (size_t i = 0; i < JOB->features.count; ++i)
    if (!isReported(&cpu, features + i))
      print(StandardError, "%s %s",
            count++ ? "" : "missing on this CPU:", features[i].name);
  if (count > 0)
    print(StandardError, "\n");
}

/// Ends the message that the caller has begun.
static _Noreturn void fail(void) {
  print(StandardError, " at ");
  printSizes(StandardError);
  print(StandardError, " (row gap %u, threads %u)\n", (size_t)call.given->gap,
        (size_t)call.given->threads);
  if (JOB->mode == JobSelftest) {
    printMissingFeatures();
    print(StandardOutput, "FAILED\n");
  }
  quit(1);
}

static void reportFault(int signal) {
  print(StandardError,
        signal == 4 ? "the kernel used an instruction that this CPU lacks "
                      "(signal %u)"
                    : "the kernel touched memory that it may not (signal %u)",
        (size_t)signal);
  fail();
}

/// SIZE_MAX stands for an overflow.
static size_t multiply(size_t a, uint64_t b) {
  size_t product = 0;
  if (a == 0 || b == 0)
    return 0;
  return b >= SIZE_MAX || __builtin_mul_overflow(a, (size_t)b, &product)
             ? SIZE_MAX
             : product;
}

/// SIZE_MAX also stands for a negative extent.
static size_t evaluate(const struct JobExtent *extent) {
  size_t added = 0;
  size_t subtracted = 0;
  for (size_t i = 0; i < extent->terms.count; ++i) {
    const struct JobTerm *term = ITEMS(struct JobTerm, extent->terms) + i;
    size_t product = multiply(1, term->scale < 0 ? -term->scale : term->scale);
    for (size_t j = 0; j < term->sizes.count; ++j)
      product = multiply(product, call.sizes[ITEMS(uint64_t, term->sizes)[j]]);
    for (size_t j = 0; j < term->floors.count; ++j)
      product = multiply(product,
                         evaluate(ITEMS(struct JobExtent, term->floors) + j));
    size_t *sum = term->scale < 0 ? &subtracted : &added;
    if (product == SIZE_MAX || __builtin_add_overflow(*sum, product, sum))
      return SIZE_MAX;
  }
  return added < subtracted ? SIZE_MAX
                            : (added - subtracted) / (size_t)extent->divisor;
}

/// Pairs of these bytes make a NaN of every float type.
static unsigned char poisonAt(const unsigned char *byte) {
  return (size_t)byte % 2 ? 0x7f : 0xd5;
}

static void *allocatePoison(size_t bytes, size_t alignment) {
  unsigned char *data = allocate(bytes, alignment, call.given->guardsStart);
  for (size_t i = 0; i < bytes; ++i)
    data[i] = poisonAt(data + i);
  return data;
}

static unsigned char *rowOf(const struct Buffer *buffer, size_t row) {
  return buffer->data + (row * buffer->pitch * buffer->elementBytes);
}

static void fill(const struct Buffer *buffer, const struct JobArray *array) {
  const unsigned char *values = ITEMS(unsigned char, array->values);
  size_t count = array->values.count;
  size_t rowBytes = buffer->columns * buffer->elementBytes;
  size_t next = array->start;
  for (size_t row = 0; row < buffer->rows && count; ++row) {
    unsigned char *bytes = rowOf(buffer, row);
    for (size_t i = 0; i < rowBytes; ++i) {
      bytes[i] = values[next];
      next = next + 1 < count ? next + 1 : 0;
    }
  }
}

static size_t bytesOf(uint32_t type) {
  if (type == JobByte)
    return 1;
  if (type == JobI64)
    return 8;
  return type == JobF16 || type == JobBF16 ? 2 : 4;
}

static bool isOverwritten(size_t operand) {
  const struct JobArray *arrays = ITEMS(struct JobArray, call.given->arrays);
  for (size_t i = 0; i < call.given->arrays.count; ++i)
    if (arrays[i].overwrites == (int64_t)operand)
      return true;
  return false;
}

/// Moves an operand into the buffer of the result that appends to it. Before
/// the axis that grows, both have the same number of blocks of rows.
static void moveIntoResult(size_t operand, size_t result) {
  enum { PageSizeKey = 6 };
  const struct JobParameter *parameters =
      ITEMS(struct JobParameter, JOB->parameters);
  const struct JobExtent *before =
      ITEMS(struct JobExtent, parameters[operand].shape);
  const struct JobExtent *after =
      ITEMS(struct JobExtent, parameters[result].shape);
  size_t blocks = 1;
  for (size_t i = 0; i + 1 < parameters[result].shape.count &&
                     evaluate(before + i) == evaluate(after + i);
       ++i)
    blocks *= evaluate(before + i);

  const struct Buffer *from = call.buffers + operand;
  const struct Buffer *to = call.buffers + result;
  size_t rowBytes = from->columns * from->elementBytes;
  for (size_t block = 0; block < blocks && from->rows > 0; ++block) {
    size_t rows = from->rows / blocks;
    size_t first = block * (to->rows / blocks);
    for (size_t row = 0; row < rows; ++row)
      memcpy(rowOf(to, first + row), rowOf(from, (block * rows) + row),
             rowBytes);
    protectPages(rowOf(to, first),
                 ((rows - 1) * to->pitch * to->elementBytes) + rowBytes,
                 findAuxiliary(PageSizeKey));
  }
  call.pointers[operand] = to->data;
  call.strides[operand] = call.strides[result];
}

/// Returns a Status, as the other `prepare` functions do.
static size_t prepareArray(size_t index) {
  const struct JobParameter *parameter =
      ITEMS(struct JobParameter, JOB->parameters) + index;
  const struct JobArray *array =
      ITEMS(struct JobArray, call.given->arrays) + index;
  struct Buffer *buffer = call.buffers + index;
  if (array->overwrites >= 0 && !array->appends) {
    *buffer = call.buffers[array->overwrites];
    call.strides[index] = call.strides[array->overwrites];
    call.pointers[index] = buffer->data;
    return 0;
  }

  const struct JobExtent *shape = ITEMS(struct JobExtent, parameter->shape);
  size_t rank = parameter->shape.count;
  int64_t *strides = allocate(rank * sizeof *strides, sizeof *strides, false);
  call.strides[index] = strides;
  buffer->columns = rank ? evaluate(shape + rank - 1) : 1;
  if (buffer->columns > PTRDIFF_MAX)
    return InvalidSize;
  buffer->pitch = buffer->columns + call.given->gap;
  buffer->rows = 1;
  for (size_t i = rank; i > 1; --i) {
    strides[i - 2] = (int64_t)multiply(buffer->rows, buffer->pitch);
    buffer->rows = multiply(buffer->rows, evaluate(shape + i - 2));
  }
  if (buffer->columns == 0)
    buffer->rows = 0;
  size_t size = buffer->elementBytes = bytesOf(parameter->type);
  size_t bytes = multiply(multiply(buffer->rows, buffer->pitch), size);
  if (bytes > PTRDIFF_MAX)
    return InvalidSize;
  // The last row has no gap after it, and an empty array is a null pointer.
  if (bytes > 0) {
    if (array->isOnInput) {
      buffer->data = allocate(bytes, size, call.given->guardsStart);
      readBytes(StandardInput, buffer->data, bytes);
    } else {
      buffer->data = allocatePoison(bytes - (size * call.given->gap), size);
      fill(buffer, array);
    }
    if (parameter->role != JobResult && !isOverwritten(index))
      protectLatest();
  }
  call.pointers[index] = buffer->data;
  if (array->appends)
    moveIntoResult(array->overwrites, index);
  if (parameter->role != JobPackedOperand)
    return 0;

  bytes = packSize(call.sizes, index);
  if (bytes == SIZE_MAX)
    return InvalidSize;
  call.pointers[index] = allocatePoison(bytes, MallocAlignment);
  size_t status =
      pack(call.sizes, index, buffer->data, strides, call.pointers[index]);
  protectLatest();
  return status;
}

static size_t prepareCall(const struct JobCase *given, const int64_t *sizes) {
  size_t count = JOB->parameters.count;
  call.given = given;
  call.sizes = sizes;
  call.buffers = allocate(count * sizeof *call.buffers, sizeof(void *), false);
  call.pointers = (void **)allocate(count * sizeof(void *), 8, false);
  call.strides = (int64_t **)allocate(count * sizeof(void *), 8, false);
  for (size_t i = 0; i < count; ++i) {
    size_t status = prepareArray(i);
    if (status != 0)
      return status;
  }
  call.workspaceBytes = workspaceSize(sizes, given->threads);
  if (call.workspaceBytes == SIZE_MAX)
    return InvalidSize;
  call.workspace = allocatePoison(call.workspaceBytes, MallocAlignment);
  return 0;
}

/// Backwards, since no task may count on the one before it.
static void runTasks(void *pool, void (*task)(void *, size_t), void *argument,
                     size_t n) {
  (void)pool;
  if (n > call.given->threads) {
    print(StandardError, "the kernel asked for %u tasks", n);
    fail();
  }
  while (n > 0)
    task(argument, --n);
}

static size_t makeCall(void) {
  struct ShimThreads threads = {(int)call.given->threads, NULL, runTasks};
  return callKernel(call.sizes, call.pointers, call.strides, call.workspace,
                    call.workspaceBytes, threads.count > 1 ? &threads : NULL);
}

static size_t runCase(const struct JobCase *given, const int64_t *sizes) {
  size_t status = prepareCall(given, sizes);
  return status != 0 ? status : makeCall();
}

/// Every target is little-endian.
static uint64_t readBits(const unsigned char *element, size_t bytes) {
  uint64_t bits = 0;
  while (bytes > 0)
    bits = bits << 8 | element[--bytes];
  return bits;
}

static float valueOf(uint32_t bits, uint32_t type) {
  union {
    uint32_t bits;
    float value;
  } wide = {type == JobBF16 ? bits << 16 : bits};
  if (type != JobF16)
    return wide.value;
  wide.bits = (bits & 0x8000) << 16 | (bits & 0x7fff) << 13;
  if ((bits & 0x7c00) == 0x7c00)
    wide.bits |= 0x7f800000;
  return wide.value * 0x1p112F; // The difference between the exponents' biases.
}

static bool agree(uint64_t actualBits, uint64_t expectedBits, uint32_t type) {
  if (actualBits == expectedBits)
    return true;
  float tolerance = call.given->tolerance;
  if (type == JobI32 || type == JobI64 || type == JobByte) {
    uint64_t difference = actualBits - expectedBits;
    int32_t distance =
        type == JobByte ? (int8_t)difference : (int32_t)difference;
    return (type != JobI64 || distance == (int64_t)difference) &&
           __builtin_fabsf((float)distance) <= tolerance;
  }
  float actual = valueOf(actualBits, type);
  float expected = valueOf(expectedBits, type);
  if (__builtin_isnan(expected))
    return __builtin_isnan(actual) || JOB->nansMayDiffer;
  if (tolerance > 0 && __builtin_fabsf(actual - expected) <= tolerance)
    return true;
  return JOB->zerosMayDiffer && actual == expected;
}

static void printElement(const unsigned char *element, size_t bytes) {
  uint64_t bits = readBits(element, bytes);
  if (bytes > sizeof(uint32_t))
    print(StandardError, "0x%x%x", (uint32_t)(bits >> 32), (uint32_t)bits);
  else
    print(StandardError, "0x%x", (uint32_t)bits);
}

static void checkResult(size_t index, const struct JobParameter *parameter) {
  const char *name = ITEMS(char, parameter->name);
  const struct Buffer *buffer = call.buffers + index;
  size_t size = buffer->elementBytes;
  const unsigned char *expected =
      ITEMS(unsigned char,
            ITEMS(struct JobArray, call.given->arrays)[index].expected);
  for (size_t row = 0; row < buffer->rows; ++row) {
    const unsigned char *actual = rowOf(buffer, row);
    for (size_t column = 0; column < buffer->columns;
         ++column, actual += size, expected += size) {
      if (agree(readBits(actual, size), readBits(expected, size),
                parameter->type))
        continue;
      print(StandardError, "row %u, column %u of %s is ", row, column, name);
      printElement(actual, size);
      print(StandardError, " instead of ");
      printElement(expected, size);
      fail();
    }
    for (; row + 1 < buffer->rows && actual < rowOf(buffer, row + 1);
         ++actual) {
      if (*actual == poisonAt(actual))
        continue;
      print(StandardError, "the gap after row %u of %s was written", row, name);
      fail();
    }
  }
}

static bool hasElements(void) {
  for (size_t i = 0; i < JOB->parameters.count; ++i)
    if (ITEMS(struct JobParameter, JOB->parameters)[i].role == JobResult &&
        call.buffers[i].rows > 0)
      return true;
  return false;
}

/// Returns the number of cases that the program's assertions allow.
static size_t verify(void) {
  const struct JobParameter *parameters =
      ITEMS(struct JobParameter, JOB->parameters);
  size_t checked = 0;
  for (size_t i = 0; i < JOB->cases.count; ++i, releaseAll()) {
    const struct JobCase *given = ITEMS(struct JobCase, JOB->cases) + i;
    size_t status = runCase(given, ITEMS(int64_t, given->sizes));
    // A negative extent is among the sizes that the reference refuses.
    if (status == ShapeAssertion ||
        (status == InvalidSize && given->status == ShapeAssertion))
      continue;
    if (status == WrongVectorLength) {
      print(StandardError, "the kernel's matrix instruction is not defined at "
                           "this core's vector length");
      fail();
    }
    // Where all results are empty, a kernel need not look at anything.
    if (status != given->status && (status != 0 || hasElements())) {
      print(StandardError, "the kernel returned status %u instead of %u",
            status, (size_t)given->status);
      fail();
    }
    for (size_t j = 0; j < JOB->parameters.count; ++j)
      if (parameters[j].role == JobResult && status == 0)
        checkResult(j, parameters + j);
    ++checked;
  }
  return checked;
}

static int writeResults(void) {
  const struct JobCase *given = ITEMS(struct JobCase, JOB->cases);
  size_t status = runCase(given, ITEMS(int64_t, given->sizes));
  if (status != 0)
    return JobRefused + (int)status;
  for (size_t i = 0; i < JOB->parameters.count; ++i)
    if (ITEMS(struct JobParameter, JOB->parameters)[i].role == JobResult)
      writeBytes(StandardOutput, call.buffers[i].data,
                 call.buffers[i].rows * call.buffers[i].columns *
                     call.buffers[i].elementBytes);
  return 0;
}

static float countFlops(const struct JobStep *step) {
  float total = 0;
  for (size_t i = 0; i < step->work.count; ++i) {
    struct JobList extents = ITEMS(struct JobList, step->work)[i];
    float flops = 2;
    for (size_t j = 0; j < extents.count; ++j)
      flops *= (float)evaluate(ITEMS(struct JobExtent, extents) + j);
    total += flops;
  }
  return total;
}

/// The seconds of `work` in the fastest batch of calls, and the calls in that.
static float timeBatches(size_t (*work)(void), size_t *calls) {
  float best = __builtin_inff();
  *calls = 1;
  for (struct Time first = now();
       __builtin_isinf(best) || secondsBetween(first, now()) < 0.25F;) {
    struct Time start = now();
    for (size_t i = 0; i < *calls; ++i)
      work();
    float seconds = secondsBetween(start, now());
    if (seconds < 0.01F)
      *calls *= 2;
    else if (seconds / (float)*calls < best)
      best = seconds / (float)*calls;
  }
  return best;
}

/// While this is set, it adds up the time of each step that the kernel marks.
static float *stepSums;

void lap(int32_t finishedSteps) {
  static struct Time last;
  if (!stepSums)
    return;
  struct Time time = now();
  if (finishedSteps > 0)
    stepSums[finishedSteps - 1] += secondsBetween(last, time);
  last = time;
}

/// Each step's average in its fastest batch, less what reading the clock takes.
static float *timeSteps(size_t calls) {
  enum { IdleLaps = 64 };
  size_t count = JOB->markedSteps;
  // One more step, which does nothing.
  size_t bytes = (count + 1) * sizeof(float);
  float *best = allocate(bytes, sizeof(float), false);
  stepSums = allocate(bytes, sizeof(float), false);
  struct Time first = now();
  for (size_t round = 0; round < 2 || secondsBetween(first, now()) < 0.25F;
       ++round) {
    memset(stepSums, 0, bytes);
    for (size_t i = 0; i < calls; ++i)
      makeCall();
    for (size_t i = 0; i < IdleLaps; ++i) {
      lap(0);
      lap((int32_t)count + 1);
    }
    for (size_t i = 0; i <= count; ++i) {
      float average = stepSums[i] / (float)(i < count ? calls : IdleLaps);
      if (round == 0 || average < best[i])
        best[i] = average;
    }
  }
  stepSums = NULL;
  for (size_t i = 0; i < count; ++i)
    best[i] = best[i] > best[count] ? best[i] - best[count] : 0;
  return best;
}

static size_t runPeakLoop(void) {
  static float scratch[ShimPeakFloats];
  return peakLoop(scratch);
}

static void writeText(const char *text) { print(StandardOutput, "%s", text); }

/// `calls` make a batch, and one of them takes `seconds`.
static void printProfile(float seconds, size_t calls) {
  const float *stepSeconds = JOB->markedSteps ? timeSteps(calls) : &seconds;
  size_t count = JOB->steps.count;
  struct ProfileLine *lines =
      allocate(count * sizeof *lines, sizeof(void *), false);
  for (size_t i = 0; i < count; ++i) {
    const struct JobStep *step = ITEMS(struct JobStep, JOB->steps) + i;
    lines[i].label = ITEMS(char, step->label);
    lines[i].flops = countFlops(step);
    for (size_t j = 0; j < step->calls.count; ++j)
      lines[i].seconds += stepSeconds[ITEMS(uint64_t, step->calls)[j]];
  }
  float peak = 2 * (float)runPeakLoop() / timeBatches(runPeakLoop, &calls);
  writeProfile(writeText, ITEMS(char, JOB->stepHeading), lines, count, peak);
}

/// Prints the time of the fastest batch of calls. False if none can be made.
static bool timeCase(const struct JobCase *given, const int64_t *sizes,
                     bool profiles) {
  size_t status = runCase(given, sizes);
  printSizes(StandardOutput);
  if (status != 0) {
    print(StandardOutput, ": %s\n",
          status == ShapeAssertion    ? "refused by the program's assertions"
          : status == IndexOutOfRange ? "an index is out of range"
                                      : "too large for this machine");
    return false;
  }
  size_t calls = 0;
  float best = timeBatches(makeCall, &calls);
  float time = best * (best < 1e-3F ? 1e6F : 1e3F);
  float gflops = 0;
  for (size_t i = 0; i < JOB->steps.count; ++i)
    gflops += countFlops(ITEMS(struct JobStep, JOB->steps) + i) / best * 1e-9F;
  print(StandardOutput, ": %f %s, %f GFLOPS\n", &time,
        best < 1e-3F ? "us" : "ms", &gflops);
  if (profiles)
    printProfile(best, calls);
  return true;
}

static bool isProfileOption(const char *argument) {
  const char *option = "--profile";
  for (; *option && *option == *argument; ++option)
    ++argument;
  return *option == *argument;
}

/// Reads an argument such as `M=128` into `sizes`.
static bool readSize(const char *argument, int64_t *sizes) {
  for (size_t i = 0; i < JOB->sizeNames.count; ++i) {
    const char *name = ITEMS(char, ITEMS(struct JobList, JOB->sizeNames)[i]);
    const char *text = argument;
    for (; *name && *name == *text; ++name)
      ++text;
    if (*name || *text != '=' || !text[1])
      continue;
    ++text;
    for (sizes[i] = 0; *text >= '0' && *text <= '9' && sizes[i] < INT32_MAX;)
      sizes[i] = (sizes[i] * 10) + (*text++ - '0');
    return !*text;
  }
  return false;
}

/// The first timing's sizes, changed by the arguments.
static const int64_t *readSizes(int argumentCount, char **arguments) {
  const struct JobCase *first = ITEMS(struct JobCase, JOB->timings);
  int64_t *sizes = allocate(first->sizes.count * sizeof *sizes, 8, false);
  for (size_t i = 0; i < first->sizes.count; ++i)
    sizes[i] = ITEMS(int64_t, first->sizes)[i];
  for (int i = 1; i < argumentCount; ++i) {
    if (isProfileOption(arguments[i]) || readSize(arguments[i], sizes))
      continue;
    call.sizes = ITEMS(int64_t, first->sizes);
    print(StandardError, "'%s' sets no run-time size; the default is ",
          arguments[i]);
    printSizes(StandardError);
    print(StandardError, "\n");
    quit(2);
  }
  return sizes;
}

/// With shorter vectors than it allows, a kernel goes wrong without a fault.
static bool checkVectorLength(void) {
  size_t bits = cpu.words[CpuVectorBits];
  const struct CpuFeature *features = ITEMS(struct CpuFeature, JOB->features);
  for (size_t i = 0; i < JOB->features.count; ++i)
    if (features[i].word == CpuVectorBits && bits && bits < features[i].value) {
      print(StandardError,
            "this CPU's vectors have %u bits, and the kernel needs %u\n", bits,
            (size_t)features[i].value);
      print(StandardOutput, "FAILED\n");
      return false;
    }
  return true;
}

static int selftest(int argumentCount, char **arguments) {
  // A mistake in the arguments is reported before the wait.
  readSizes(argumentCount, arguments);
  print(StandardOutput, "%s\n", ITEMS(char, JOB->title));
  readCpuReport(&cpu, findAuxiliary);
  if (!checkVectorLength())
    return 1;
  size_t checked = verify();
  if (checked == 0) {
    print(StandardError, "the program's assertions refuse every case\n");
    return 1;
  }
  print(StandardOutput, "PASSED: %u cases agree with the scalar reference\n",
        checked);
  const struct JobCase *timings = ITEMS(struct JobCase, JOB->timings);
  bool profiles = JOB->markedSteps > 0;
  bool hasSizes = false;
  for (int i = 1; i < argumentCount; ++i)
    *(isProfileOption(arguments[i]) ? &profiles : &hasSizes) = true;
  if (hasSizes)
    return timeCase(timings, readSizes(argumentCount, arguments), profiles) ? 0
                                                                            : 2;
  // One profile is enough: that of the first sizes that the kernel takes.
  for (size_t i = 0; i < JOB->timings.count; ++i, releaseAll())
    if (timeCase(timings + i, ITEMS(int64_t, timings[i].sizes), profiles) &&
        profiles) {
      profiles = false;
      if (i + 1 < JOB->timings.count)
        print(StandardOutput, "\n");
    }
  return 0;
}

int main(int argumentCount, char **arguments) {
  environment = arguments + argumentCount + 1;
  catchFaults(reportFault);
  if (JOB->mode == JobRun)
    return writeResults();
  if (JOB->mode == JobSelftest)
    return selftest(argumentCount, arguments);
  print(StandardOutput, "%u", verify());
  return 0;
}
