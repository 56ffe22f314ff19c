// Carries a job out, in a static program that needs no C library: it writes the
// results of a case, or compares those of all cases with what is expected.

#include "../../Target/CpuReport.h"
#include "Call.h"
#include "Timing.h"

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
    return __builtin_isnan(actual) || JOB->skipsKeys;
  if (tolerance > 0 && __builtin_fabsf(actual - expected) <= tolerance)
    return true;
  return (JOB->zerosMayDiffer || JOB->skipsKeys) && actual == expected;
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
  struct CpuReport cpu = {0};
  readCpuReport(&cpu, findAuxiliary);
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
  beginCalls(arguments + argumentCount + 1);
  if (JOB->mode == JobRun)
    return writeResults();
  if (JOB->mode == JobSelftest)
    return selftest(argumentCount, arguments);
  print(StandardOutput, "%u", verify());
  return 0;
}
