// The functions of epifuse.h that take a kernel, and the last error.

#include "Kernel.h"

#include "Threads.h"
#include "epifuse/Frontend/OperandNames.h"
#include "epifuse/Support/IndexError.h"
#include "epifuse/Support/MemoryError.h"
#include "epifuse/Support/OutputFiles.h"

#include <cstring>
#include <new>

using namespace epifuse;
using llvm::Error;

// NOLINTBEGIN(readability-identifier-naming)
struct epifuse_kernel : Kernel {
  using Kernel::Kernel;
};
// NOLINTEND(readability-identifier-naming)

static thread_local const char *lastError = "";

static int finish(Error error) {
  if (!error)
    return EPIFUSE_SUCCESS;
  int status = error.isA<MemoryError>()  ? EPIFUSE_OUT_OF_MEMORY
               : error.isA<IndexError>() ? EPIFUSE_BAD_INDEX
               : error.isA<InputError>() ? EPIFUSE_BAD_INPUT
                                         : EPIFUSE_FAILURE;
  static thread_local std::string message;
  message = llvm::toString(std::move(error));
  lastError = message.c_str();
  return status;
}

/// Ends a call that std::bad_alloc has cut short. It must not allocate.
static int reportBadAlloc() {
  lastError = "out of memory";
  return EPIFUSE_OUT_OF_MEMORY;
}

static int refuseNull() {
  return finish(inputError("a pointer that is required is NULL"));
}

/// Takes a struct from a program that was built with any version of the header.
/// Fields that the program lacks are zero, and those that we lack must be.
template <typename Options>
static Error readOptions(const Options *given, Options &options) {
  options = {};
  if (!given)
    return Error::success();
  if (given->size < sizeof given->size)
    return inputError("set the options' size to the sizeof of their struct");
  llvm::StringRef bytes(reinterpret_cast<const char *>(given), given->size);
  if (!bytes.substr(sizeof options).ltrim('\0').empty())
    return inputError("an option is set that needs a newer epifuse library");
  std::memcpy(&options, given, std::min(bytes.size(), sizeof options));
  return Error::success();
}

const char *epifuse_version(void) { return EPIFUSE_VERSION; }

const char *epifuse_last_error(void) { return lastError; }

int epifuse_compile(const char *program, const epifuse_options *given,
                    epifuse_kernel **kernel) try {
  epifuse_options options;
  if (Error error = readOptions(given, options))
    return finish(std::move(error));
  if (!program || !kernel || (options.operand_count && !options.operands) ||
      (options.file_count && !options.files) ||
      (options.output_count && !options.outputs) ||
      (options.type_count && !options.types))
    return refuseNull();
  auto family = Kernel::createFamily(program, options);
  if (!family)
    return finish(family.takeError());
  size_t count = (*family)->request.program.operands.size();
  *kernel = new epifuse_kernel(
      std::move(*family), std::vector<std::shared_ptr<BoundOperand>>(count));
  return EPIFUSE_SUCCESS;
} catch (const std::bad_alloc &) {
  return reportBadAlloc();
}

const char *epifuse_operand_name(const epifuse_kernel *kernel, size_t index) {
  return kernel && index < kernel->freeNames.size() ? kernel->freeNames[index]
                                                    : nullptr;
}

const epifuse_file *epifuse_program_file(const epifuse_kernel *kernel,
                                         size_t index) {
  return kernel && index < kernel->family->files.size()
             ? &kernel->family->files[index]
             : nullptr;
}

static int makeLayer(const epifuse_kernel *kernel, const char *const *names,
                     const epifuse_array *values, size_t count, bool borrows,
                     epifuse_kernel **layer) try {
  if (!kernel || !layer || (count && (!names || !values)))
    return refuseNull();
  auto bound = kernel->bind({names, count}, {values, count}, borrows);
  if (!bound)
    return finish(bound.takeError());
  *layer = new epifuse_kernel(kernel->family, std::move(*bound));
  return EPIFUSE_SUCCESS;
} catch (const std::bad_alloc &) {
  return reportBadAlloc();
}

int epifuse_pack(const epifuse_kernel *kernel, const char *const *names,
                 const epifuse_array *values, size_t count,
                 epifuse_kernel **layer) {
  return makeLayer(kernel, names, values, count, /*borrows=*/false, layer);
}

int epifuse_borrow(const epifuse_kernel *kernel, const char *const *names,
                   const epifuse_array *values, size_t count,
                   epifuse_kernel **layer) {
  return makeLayer(kernel, names, values, count, /*borrows=*/true, layer);
}

int epifuse_share(const epifuse_kernel *kernel, const char *name,
                  const epifuse_kernel *source, const char *sourceName,
                  epifuse_kernel **layer) try {
  if (!kernel || !name || !source || !sourceName || !layer)
    return refuseNull();
  auto bound = kernel->share(name, *source, sourceName);
  if (!bound)
    return finish(bound.takeError());
  *layer = new epifuse_kernel(kernel->family, std::move(*bound));
  return EPIFUSE_SUCCESS;
} catch (const std::bad_alloc &) {
  return reportBadAlloc();
}

const char *epifuse_bound_operand(const epifuse_kernel *kernel, size_t index,
                                  epifuse_array *value) {
  if (!kernel)
    return nullptr;
  for (auto [operand, bound] : llvm::zip(kernel->operands(), kernel->bound)) {
    if (!bound || index-- > 0)
      continue;
    if (value)
      *value = bound->view;
    return operand.name.c_str();
  }
  return nullptr;
}

int epifuse_describe_results(const epifuse_kernel *kernel,
                             const epifuse_array *operands, size_t operandCount,
                             epifuse_array *results, size_t *resultCount) try {
  if (!kernel || (operandCount && !operands) || !resultCount ||
      (*resultCount && !results))
    return refuseNull();
  Match match;
  if (Error error = kernel->match({operands, operandCount}, match))
    return finish(std::move(error));
  size_t room = std::exchange(*resultCount, match.signature().results.size());
  for (size_t index = 0; index < std::min(room, *resultCount); ++index)
    if (Error error = describeResult(match, index, results[index]))
      return finish(std::move(error));
  return EPIFUSE_SUCCESS;
} catch (const std::bad_alloc &) {
  return reportBadAlloc();
}

int epifuse_run(const epifuse_kernel *kernel, const epifuse_array *operands,
                size_t operandCount, const epifuse_array *results,
                size_t resultCount, const epifuse_threads *threads) try {
  if (!kernel || (operandCount && !operands) || (resultCount && !results))
    return refuseNull();
  Match match;
  if (Error error = kernel->match({operands, operandCount}, match))
    return finish(std::move(error));
  return finish(run(match, {results, resultCount}, threads));
} catch (const std::bad_alloc &) {
  return reportBadAlloc();
}

int epifuse_emit(const epifuse_kernel *kernel,
                 const epifuse_emit_options *given, epifuse_receiver *receive,
                 void *context) try {
  epifuse_emit_options options;
  if (Error error = readOptions(given, options))
    return finish(std::move(error));
  if (!kernel || !receive || (options.type_count && !options.types) ||
      (options.pack_count && !options.pack))
    return refuseNull();
  llvm::Expected<Emitted> emitted = emit(*kernel, options);
  if (!emitted)
    return finish(emitted.takeError());
  receive(context, emitted->contents.c_str(), emitted->contents.size(),
          emitted->header.c_str());
  if (!options.path || options.kind != EPIFUSE_EMIT_OBJECT)
    return EPIFUSE_SUCCESS;
  const Program &program = kernel->family->request.program;
  return finish(writeOutputFiles(
      objectWithHeader(options.path, Contents::of(emitted->contents),
                       emitted->header),
      isProgramFile(program) ? llvm::ArrayRef(program.source)
                             : llvm::ArrayRef<std::string>()));
} catch (const std::bad_alloc &) {
  return reportBadAlloc();
}

int epifuse_data_files(const char *program, epifuse_receiver *receive,
                       void *context) try {
  if (!program || !receive)
    return refuseNull();
  auto names = [&] {
    auto lock = lockCompiler();
    return findDataFiles({.source = program});
  }();
  if (!names)
    return finish(names.takeError());
  for (const std::string &name : *names)
    receive(context, name.c_str(), name.size(), "");
  return EPIFUSE_SUCCESS;
} catch (const std::bad_alloc &) {
  return reportBadAlloc();
}

void epifuse_free(epifuse_kernel *kernel) {
  auto lock = lockCompiler();
  delete kernel;
}
