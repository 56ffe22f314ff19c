#include "Library.h"

#include "../../Runtime/Linker.h"
#include "../../Runtime/ShimBuilder.h"
#include "../../Target/CpuFeatures.h"
#include "Library/Ops.h"
#include "epifuse/Support/Error.h"

#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/Module.h"
#include "llvm/Object/Archive.h"
#include "llvm/Support/FormatVariadic.h"

using namespace llvm;

asm(".pushsection .rodata\n"
    ".balign 8\n"
    "epifuseLibraryStart: .incbin \"Library.a\"\n"
    "epifuseLibraryEnd:\n"
    ".popsection");
extern "C" [[gnu::visibility("hidden")]] const char epifuseLibraryStart[];
extern "C" [[gnu::visibility("hidden")]] const char epifuseLibraryEnd[];

namespace epifuse::accel {

static StringRef embeddedCode() {
  return {epifuseLibraryStart,
          static_cast<size_t>(epifuseLibraryEnd - epifuseLibraryStart)};
}

Error checkLibraryTarget(const Target &target) {
  if (embeddedCode() == object::ArchiveMagic)
    return createStringError(
        "accelerate needs ONNX Runtime's header onnxruntime_c_api.h, which was "
        "missing when this epifuse was built; run 'make accelerate', or give "
        "CMake its folder as EPIFUSE_ONNXRUNTIME_INCLUDE");
  if (objectsFor(target, embeddedCode()).empty())
    return inputError(
        formatv("accelerate builds for 64-bit Linux, and on RISC-V for the ABI "
                "lp64d; it cannot build for {0} with {1}",
                target.instructions.name, target.abi));
  return Error::success();
}

std::string Library::describeOps() const {
  std::string text;
  for (const CustomOp &op : ops)
    text += op.original;
  return text;
}

namespace {
/// Writes the structures of Library/Ops.h.
class TableWriter {
public:
  explicit TableWriter(Module &module)
      : module(module), builder(module.getContext()) {}

  Constant *bytes(StringRef text) {
    return address(ConstantDataArray::getString(module.getContext(), text));
  }
  /// The address of a structure or an array whose elements are words.
  Constant *list(ArrayRef<Constant *> words) {
    return address(ConstantStruct::getAnon(module.getContext(), words));
  }
  void addOp(SmallVectorImpl<Constant *> &words, const CustomOp &op);

private:
  Constant *word(uint64_t value) { return builder.getInt64(value); }
  Constant *numbers(ArrayRef<int64_t> values) {
    return address(ConstantDataArray::get(module.getContext(), values));
  }
  Constant *address(Constant *value);
  void addKernel(SmallVectorImpl<Constant *> &words, const Kernel &kernel);

  Module &module;
  IRBuilder<> builder;
};
} // namespace

Constant *TableWriter::address(Constant *value) {
  auto *global = new GlobalVariable(module, value->getType(),
                                    /*isConstant=*/true,
                                    GlobalValue::PrivateLinkage, value);
  global->setAlignment(Align::Of<uint64_t>());
  return global;
}

static void encode(const Extent &extent, SmallVectorImpl<int64_t> &code) {
  append_values(code, extent.divisor, extent.terms.size());
  for (const Extent::Term &term : extent.terms) {
    append_values(code, term.scale, term.sizes.size());
    append_range(code, term.sizes);
    code.push_back(term.floors.size());
    for (const Extent &floor : term.floors)
      encode(floor, code);
  }
}

void TableWriter::addKernel(SmallVectorImpl<Constant *> &words,
                            const Kernel &kernel) {
  const Signature &signature = kernel.compiled.signature;
  std::string suffix = "." + signature.name;
  addShim(module, kernel.compiled, suffix);
  addResultSizesShim(module, kernel.compiled, suffix);
  for (const char *name : {SHIM_CALL, SHIM_WORKSPACE_SIZE, SHIM_PACK_SIZE,
                           SHIM_PACK, SHIM_RESULT_SIZES})
    words.push_back(module.getFunction(name + suffix));
  SmallVector<Constant *> arrays;
  auto addArray = [&](const Parameter &array, size_t position,
                      uint64_t broadcasts) {
    SmallVector<int64_t> code;
    for (const Extent &extent : array.shape)
      encode(extent, code);
    append_values(arrays, word(position), word(array.shape.size()),
                  word(bytesOf(array.elementType)), word(array.packed),
                  word(broadcasts), numbers(code));
  };
  for (auto [index, operand] : enumerate(signature.operands))
    addArray(operand, kernel.positions[index], kernel.broadcasts[index]);
  for (auto [index, result] : enumerate(signature.results))
    addArray(result, index, 0);
  append_values(words, word(signature.sizes.size()), numbers(kernel.origins),
                word(signature.operands.size()), list(arrays));
}

void TableWriter::addOp(SmallVectorImpl<Constant *> &words,
                        const CustomOp &op) {
  SmallVector<Constant *> names;
  for (const std::string &name :
       concat<const std::string>(op.inputs, op.outputs))
    names.push_back(bytes(name));
  SmallVector<Constant *> kernels;
  for (const Kernel &kernel : op.kernels)
    addKernel(kernels, kernel);
  append_values(words, bytes(op.name), word(op.inputs.size()),
                word(op.outputs.size()), numbers(op.types), list(names),
                word(op.kernels.size()), list(kernels),
                word(op.original.size()), bytes(op.original));
}

static void publish(Constant *address, StringRef name) {
  auto *global = cast<GlobalVariable>(address);
  global->setName(name);
  global->setLinkage(GlobalValue::ExternalLinkage);
}

Expected<std::string> Library::build(StringRef domain,
                                     const Target &target) const {
  SmallVector<CpuFeature> features = featuresNeededBy(target);
  OpTable table{.featureCount = static_cast<uint32_t>(features.size()),
                .opCount = static_cast<uint32_t>(ops.size())};
  copy(features, table.features);
  copy(domain, table.domain);
  copy(target.instructions.name, table.target);
  Expected<std::string> tables = buildObject(target, [&](Module &module) {
    TableWriter writer(module);
    SmallVector<Constant *> words;
    for (const CustomOp &op : ops)
      writer.addOp(words, op);
    publish(writer.list(words), OPS_LIST_SYMBOL);
    publish(
        writer.bytes({reinterpret_cast<const char *>(&table), sizeof table}),
        OPS_SYMBOL);
  });
  if (!tables)
    return tables.takeError();

  std::vector<std::string> objects;
  for (const CustomOp &op : ops)
    for (const Kernel &kernel : op.kernels)
      objects.push_back(kernel.compiled.output.str());
  std::vector<StringRef> inputs = objectsFor(target, embeddedCode());
  inputs.emplace_back(*tables);
  append_range(inputs, objects);
  // With one symbol to show, libraries of several models cannot get mixed up.
  inputs.emplace_back("VERSION { { global: RegisterCustomOps; local: *; }; }");
  return runLinker(inputs, {"-shared", "--eh-frame-hdr", "--discard-locals"});
}

} // namespace epifuse::accel
