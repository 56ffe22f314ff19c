// From a program to a kernel. The command line and the runtime both compile
// through here, so the JIT runs the very object that `compile` writes.

#ifndef EPIFUSE_DRIVER_COMPILER_H
#define EPIFUSE_DRIVER_COMPILER_H

#include "epifuse/Codegen/StepReport.h"
#include "epifuse/Frontend/Program.h"
#include "epifuse/Frontend/QuantizeWeights.h"
#include "epifuse/Support/Contents.h"
#include "epifuse/Support/Signature.h"
#include "epifuse/Target/Stack.h"
#include "epifuse/Target/Target.h"

#include <string>
#include <vector>

namespace epifuse {

enum class OutputKind : uint8_t { Object, Assembly, LLVM, MLIR };

/// The stages of the pipeline, each of which can be printed as MLIR.
enum class Stage : uint8_t {
  Linalg,
  Fused,
  Planned,
  Buffers,
  Tiled,
  Vector,
  LLVM
};

/// Where the constants of a program go.
enum class WeightPlace : uint8_t { Object, File, ObjectIfTheyFit };

struct CompileOptions {
  /// The C symbol.
  std::string name = "kernel";
  PlanOptions plan;
  OutputKind output = OutputKind::Object;
  /// The stage that OutputKind::MLIR prints.
  Stage stage = Stage::Vector;
  /// False gives every epilogue a pass of its own, to compare against.
  bool fuse = true;
  WeightPlace weights = WeightPlace::Object;
  /// Fills CompiledKernel::assembly.
  bool keepsAssembly = false;
  /// The type that the constant weights of products are rounded to.
  std::optional<ElementType> quantize = std::nullopt;
  /// For a profile: the kernel calls `epifuse.lap` around each of its steps.
  bool marksSteps = false;
  /// Asks for CompiledKernel::exampleSizes, and gives some of them.
  std::optional<std::vector<Dimension>> exampleSizes = std::nullopt;
  /// The parameters of an expression that come with their last two axes
  /// swapped.
  std::vector<unsigned> transposed = {};
};

struct CompiledKernel {
  Target target;
  Signature signature;
  /// The object's bytes, or the text that CompileOptions::output asks for.
  Contents output;
  /// Empty unless the signature takes one.
  Contents weightFile;
  std::vector<StepReport> steps;
  std::vector<StepCall> calls;
  /// A kernel of one step needs no marks, and gets none.
  bool marksSteps = false;
  /// A value for each run-time size, and the most workspace that one thread
  /// needs with those.
  std::vector<int64_t> exampleSizes;
  std::optional<uint64_t> exampleWorkspace = std::nullopt;
  /// Of an object or its assembly.
  StackUse stack;
  /// Of an object. The constants include those in a weight file.
  uint64_t codeBytes = 0;
  uint64_t constantBytes = 0;
  /// That of each function in the object, for reading and not for assembling.
  std::string assembly;
  /// What CompileOptions::quantize has done.
  std::optional<QuantizedLayers> quantized = std::nullopt;
};

llvm::Expected<CompiledKernel> compile(const Program &program,
                                       const CompileOptions &options);

/// Refuses a kernel that would break the C interface's promise. One that only
/// runs in this process has a whole thread's stack.
llvm::Error checkStackUse(const CompiledKernel &kernel);

} // namespace epifuse

#endif // EPIFUSE_DRIVER_COMPILER_H
