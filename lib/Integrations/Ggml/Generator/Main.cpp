// `epifuse-ggml-kernels ARCHITECTURE FOLDER` compiles the plug-in's kernels for
// each kind of CPU of that architecture. It writes them to kernels.o, and the
// definition of `generatedKernelSets` to kernels.cpp. The programs in MLIR stay
// in the folder, where `epifuse explain` can read them.

#include "../../../Runtime/Linker.h"
#include "../../../Runtime/ShimBuilder.h"
#include "../../../Target/CpuFeatures.h"
#include "Programs.h"
#include "epifuse/Support/Error.h"
#include "epifuse/Support/Parallel.h"

#include "llvm/ADT/Sequence.h"
#include "llvm/Support/FormatVariadic.h"

using namespace llvm;
using namespace epifuse;
using namespace epifuse::ggml;

namespace {
struct Cpu {
  StringRef architecture;
  StringRef name;
  TargetOptions target;
};
} // namespace

static const ExitOnError kCheck("epifuse-ggml-kernels: ");

/// The fastest first.
static std::vector<Cpu> cpusOf(StringRef architecture) {
  std::vector<Cpu> cpus = {
      {"x86_64", "AVX-512 VNNI", {.name = "x86-64-v4", .cpu = "cascadelake"}},
      {"x86_64", "AVX-512", {.name = "x86-64-v4"}},
      {"x86_64", "AVX-VNNI", {.name = "x86-64-v3", .cpu = "alderlake"}},
      {"x86_64", "AVX2", {.name = "x86-64-v3"}},
      {"riscv64",
       "RVV with Zvfh",
       {.name = "riscv64", .march = "rv64gcv_zba_zbb_zfh_zvfh"}},
      {"riscv64", "RVV", {.name = "riscv64"}},
      {"aarch64", "NEON with i8mm", {.name = "aarch64", .cpu = "neoverse-v1"}},
      {"aarch64",
       "NEON with dot products",
       {.name = "aarch64", .cpu = "cortex-a76"}},
  };
  std::erase_if(
      cpus, [&](const Cpu &cpu) { return cpu.architecture != architecture; });
  if (cpus.empty())
    kCheck(inputError("there are kernels for x86_64, riscv64 and aarch64, and "
                      "none for '" +
                      architecture + "'"));
  return cpus;
}

static void write(const std::string &path, StringRef contents) {
  kCheck(writeToOutput(path, [&](raw_ostream &stream) {
    stream << contents;
    return Error::success();
  }));
}

static std::string pathOf(const Source &source, const std::string &folder) {
  return folder + "/" + source.name + ".mlir";
}

static CompiledKernel compileSource(const Source &source, const Cpu &cpu,
                                    const std::string &folder) {
  Program program{.source =
                      source.isMlir() ? pathOf(source, folder) : source.text};
  for (const std::string &operand : source.operands)
    program.operands.push_back(kCheck(parseOperand(operand)));
  for (const std::string &name : source.packed)
    kCheck(markPacked(program, name));
  return kCheck(
      compile(program, {.name = source.name + "_" + identifierFor(cpu.name),
                        .plan = {.target = cpu.target}}));
}

static std::string buildShims(ArrayRef<CompiledKernel> kernels) {
  return kCheck(buildObject(kernels[0].target, [&](Module &module) {
    for (const CompiledKernel &kernel : kernels)
      addShim(module, kernel, "." + kernel.signature.name);
  }));
}

static std::string originOf(const Signature &signature, unsigned size) {
  for (auto [array, operand] : enumerate(signature.operands))
    for (auto [axis, extent] : enumerate(operand.shape))
      if (extent.asSize() == size)
        return formatv("{{{0}, {1}}", array, axis);
  llvm_unreachable("each size is an extent of an operand");
}

/// Writes the arrays of a KernelSet, and returns its initializer.
static std::string describeSet(raw_ostream &table, const Cpu &cpu,
                               ArrayRef<CompiledKernel> kernels) {
  for (const CompiledKernel &kernel : kernels) {
    table << formatv(
        "ShimCall call_{0} asm(SHIM_CALL \".{0}\");\n"
        "ShimWorkspaceSize workspace_size_{0} asm(SHIM_WORKSPACE_SIZE "
        "\".{0}\");\n"
        "ShimPackSize pack_size_{0} asm(SHIM_PACK_SIZE \".{0}\");\n"
        "ShimPack pack_{0} asm(SHIM_PACK \".{0}\");\n"
        "static constexpr SizeOrigin sizes_{0}[] = {{",
        kernel.signature.name);
    for (unsigned size : llvm::seq<unsigned>(kernel.signature.sizes.size()))
      table << originOf(kernel.signature, size) << ", ";
    table << "};\n";
  }
  std::string set = identifierFor(cpu.name);
  table << formatv("static constexpr Kernel kernels_{0}[] = {{\n", set);
  for (const CompiledKernel &kernel : kernels)
    table << formatv("  {{call_{0}, workspace_size_{0}, "
                     "pack_size_{0}, pack_{0}, sizes_{0}},\n",
                     kernel.signature.name);
  table << formatv("};\nstatic constexpr CpuFeature features_{0}[] = {{\n",
                   set);
  for (const CpuFeature &feature : featuresNeededBy(kernels[0].target))
    table << formatv("  {{\"{0}\", {1}U, {2}, \"{3}\"},\n",
                     std::data(feature.name), feature.value, feature.word,
                     std::data(feature.superset));
  table << "};\n";
  return formatv("{{\"{0}\", features_{1}, kernels_{1}}, ", cpu.name, set);
}

int main(int argc, char **argv) {
  if (argc != 3)
    kCheck(inputError("give an architecture and a folder"));
  std::vector<Cpu> cpus = cpusOf(argv[1]);
  std::string folder = argv[2];
  std::vector<Source> sources = listSources();
  for (const Source &source : sources)
    if (source.isMlir())
      write(pathOf(source, folder), source.text);

  std::string text = "#include \"KernelTable.h\"\nnamespace epifuse::ggml {\n";
  raw_string_ostream table(text);
  std::string sets;
  std::vector<std::string> objects;
  for (const Cpu &cpu : cpus) {
    std::vector<CompiledKernel> kernels(sources.size());
    forEachOnAllCores(sources.size(), [&](size_t number) {
      kernels[number] = compileSource(sources[number], cpu, folder);
    });
    for (const CompiledKernel &kernel : kernels)
      objects.push_back(kernel.output.str());
    objects.push_back(buildShims(kernels));
    sets += describeSet(table, cpu, kernels);
  }
  table << "static constexpr KernelSet sets[] = {" << sets << "};\n"
        << "std::span<const KernelSet> generatedKernelSets() { return sets; "
           "}\n}\n";
  write(folder + "/kernels.cpp", text);
  write(folder + "/kernels.o",
        kCheck(runLinker(to_vector_of<StringRef>(objects), {"-r"})));
}
