#include "KernelCache.h"

#include "../Runtime/ShimBuilder.h"
#include "CacheFolder.h"
#include "epifuse/Driver/Compiler.h"

#include "llvm/Support/TargetSelect.h"

#include <link.h>
#include <map>

using llvm::Error;
using llvm::Expected;
using llvm::StringRef;

// The linker defines it.
// NOLINTNEXTLINE(bugprone-reserved-identifier, readability-identifier-naming)
extern "C" const char __ehdr_start[] __attribute__((visibility("hidden")));

namespace epifuse {

/// This library's ELF notes. One is the build ID, a hash of all of its code.
static std::string buildNotes() {
  const auto *header = reinterpret_cast<const ElfW(Ehdr) *>(__ehdr_start);
  std::string notes;
  for (const ElfW(Phdr) &segment : llvm::ArrayRef(
           reinterpret_cast<const ElfW(Phdr) *>(__ehdr_start + header->e_phoff),
           header->e_phnum))
    if (segment.p_type == PT_NOTE)
      notes.append(__ehdr_start + segment.p_vaddr, segment.p_memsz);
  return notes;
}

static Expected<std::string> keyOf(const Request &request, StringRef kind) {
  const auto &[targetOptions, edges, tileRows, tileColumns, maxWorkspace,
               reassociate] = request.plan;
  Expected<Target> target = Target::create(targetOptions);
  if (!target)
    return target.takeError();
  std::string text;
  llvm::raw_string_ostream stream(text);
  auto line = [&](const auto &...words) {
    ((stream << words << ' '), ...) << '\n';
  };
  line(target->instructions.name, target->cpu, target->tuneCpu,
       target->features, target->abi, target->tuning.l1Bytes,
       target->tuning.l2Bytes);
  line(static_cast<int>(edges), tileRows, tileColumns, maxWorkspace,
       reassociate);
  for (const Operand &operand : request.program.operands) {
    line(operand.name, nameOf(operand.elementType), operand.packed,
         operand.hasType, operand.shape.size());
    for (const Dimension &dimension : operand.shape)
      line(dimension.size, dimension.name);
  }
  for (const std::string &output : request.program.outputs)
    line("output", output.size(), output);
  if (request.quantize)
    line("quantize", nameOf(*request.quantize));
  for (unsigned operand : request.transposed)
    line("transposed", operand);
  return digestOf({kind, buildNotes(), text, request.program.function,
                   request.fileDigest.empty() ? request.program.source : "",
                   request.fileDigest});
}

/// A result cannot take the place of an operand that lies in another order.
static void hideTransposition(Signature &signature, unsigned operand) {
  auto &shape = signature.operands[operand].shape;
  std::swap(shape.end()[-2], shape.back());
  for (Parameter &result : signature.results) {
    llvm::erase(result.mayOverwrite, operand);
    if (result.appendsTo == operand)
      result.appendsTo.reset();
  }
}

static Expected<CacheEntry> findEntry(const Request &request, StringRef key,
                                      bool needsCode,
                                      Contents *weightFile = nullptr) {
  CacheFolder folder;
  if (std::optional<CacheEntry> entry = folder.read(key))
    return std::move(*entry);

  Expected<CompiledKernel> kernel =
      compile(request.program,
              {.plan = request.plan,
               .output = needsCode ? OutputKind::Object : OutputKind::MLIR,
               .stage = Stage::Fused,
               .weights = WeightPlace::ObjectIfTheyFit,
               .quantize = request.quantize,
               .transposed = request.transposed});
  if (!kernel)
    return kernel.takeError();
  CacheEntry entry{.signature = kernel->signature};
  for (unsigned operand : request.transposed)
    hideTransposition(entry.signature, operand);
  if (needsCode) {
    if (Error error = buildObject(kernel->target, [&](llvm::Module &module) {
                        addShim(module, *kernel);
                      }).moveInto(entry.shim))
      return error;
    entry.object = kernel->output.str();
  }
  // Reading back gigabytes would take as long as packing them does.
  if (entry.signature.weightFileBytes)
    *weightFile = kernel->weightFile;
  else
    folder.write(key, entry);
  return entry;
}

Expected<Signature> findSignature(const Request &request) {
  Expected<std::string> key = keyOf(request, "signature");
  if (!key)
    return key.takeError();
  Expected<CacheEntry> entry = findEntry(request, *key, /*needsCode=*/false);
  if (!entry)
    return entry.takeError();
  return std::move(entry->signature);
}

Expected<std::shared_ptr<const LinkedKernel>>
findKernel(const Request &request) {
  static auto &loaded =
      *new std::map<std::string, std::weak_ptr<const LinkedKernel>>;
  Expected<std::string> key = keyOf(request, "code");
  if (!key)
    return key.takeError();
  if (auto kernel = loaded[*key].lock())
    return kernel;
  std::erase_if(loaded, [](const auto &row) { return row.second.expired(); });

  Contents weightFile;
  Expected<CacheEntry> entry =
      findEntry(request, *key, /*needsCode=*/true, &weightFile);
  if (!entry)
    return entry.takeError();
  // After a hit, nothing has set up the back end that the JIT asks for.
  llvm::InitializeNativeTarget();
  auto kernel = std::make_shared<LinkedKernel>();
  kernel->signature = std::move(entry->signature);
  if (Error error = kernel->link(entry->object, entry->shim, weightFile))
    return error;
  loaded[*key] = kernel;
  return kernel;
}

} // namespace epifuse
