#include "Call.h"

#include "../../Target/CpuReport.h"
#include "../Shim.h"

ShimCall callKernel __asm__(SHIM_CALL);
ShimWorkspaceSize workspaceSize __asm__(SHIM_WORKSPACE_SIZE);
ShimPackSize packSize __asm__(SHIM_PACK_SIZE);
ShimPack pack __asm__(SHIM_PACK);

enum { MallocAlignment = 16 };

struct Call call;
static char **environment;

void printSizes(int file) {
  for (size_t i = 0; i < JOB->sizeNames.count; ++i)
    print(file, "%s%s=%u", i ? " " : "",
          ITEMS(char, ITEMS(struct JobList, JOB->sizeNames)[i]),
          (size_t)call.sizes[i]);
  if (JOB->sizeNames.count == 0)
    print(file, "static sizes");
}

/// Linux's auxiliary vector follows the environment, as pairs of words.
unsigned long findAuxiliary(unsigned long key) {
  char **end = environment;
  while (*end)
    ++end;
  for (const size_t *pair = (const size_t *)(end + 1); pair[0]; pair += 2)
    if (pair[0] == key)
      return pair[1];
  return 0;
}

/// Only a failure is put down to these. An old Linux does not report all that a
/// CPU has, and trying does no harm here.
static void printMissingFeatures(void) {
  const struct CpuFeature *features = ITEMS(struct CpuFeature, JOB->features);
  struct CpuReport cpu = {0};
  readCpuReport(&cpu, findAuxiliary);
  size_t count = 0;
  for (size_t i = 0; i < JOB->features.count; ++i)
    if (!isReported(&cpu, features + i))
      print(StandardError, "%s %s",
            count++ ? "" : "missing on this CPU:", features[i].name);
  if (count > 0)
    print(StandardError, "\n");
}

_Noreturn void fail(void) {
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

void beginCalls(char **variables) {
  environment = variables;
  catchFaults(reportFault);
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

size_t evaluate(const struct JobExtent *extent) {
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

unsigned char poisonAt(const unsigned char *byte) {
  return (size_t)byte % 2 ? 0x7f : 0xd5;
}

static void *allocatePoison(size_t bytes, size_t alignment) {
  unsigned char *data = allocate(bytes, alignment, call.given->guardsStart);
  for (size_t i = 0; i < bytes; ++i)
    data[i] = poisonAt(data + i);
  return data;
}

unsigned char *rowOf(const struct Buffer *buffer, size_t row) {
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

size_t makeCall(void) {
  struct ShimThreads threads = {(int)call.given->threads, NULL, runTasks};
  return callKernel(call.sizes, call.pointers, call.strides, call.workspace,
                    call.workspaceBytes, threads.count > 1 ? &threads : NULL);
}

size_t runCase(const struct JobCase *given, const int64_t *sizes) {
  size_t status = prepareCall(given, sizes);
  return status != 0 ? status : makeCall();
}
