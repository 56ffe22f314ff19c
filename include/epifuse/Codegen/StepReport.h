// What `explain` and `verify` learn about each step of a kernel.

#ifndef EPIFUSE_CODEGEN_STEPREPORT_H
#define EPIFUSE_CODEGEN_STEPREPORT_H

#include "epifuse/Sizes/Extent.h"
#include "epifuse/Target/Target.h"

#include <optional>
#include <string>
#include <vector>

namespace epifuse {

/// One register tile of a product, generated as a function of its own.
struct VariantReport {
  /// What follows the step's symbol in the function's.
  std::string suffix;
  /// When it runs, in words.
  std::string purpose;
  /// It has one K loop for each of these row counts, the largest first.
  std::vector<int64_t> rows;
  /// Vectors in a row of the tile, for each right-hand matrix.
  int64_t vectors = 0;
  /// Registers in one vector.
  int64_t lmul = 1;
  /// f32 lanes of one vector, at the tuned core's vector length.
  int64_t lanes = 0;
};

/// One loop nest of the kernel: a fused product, or a loop that is not fused.
struct StepReport {
  /// The start of its functions' symbols. Equal steps share one.
  std::string symbol;
  /// Such as "product", "lookup" or "reduction".
  llvm::StringRef kind;
  /// The nodes of the user's program that it computes.
  std::vector<std::string> nodes;
  /// Its kind and extents, in one line.
  std::string summary;
  /// The extension of the target that its instruction needs, or null.
  const Extension *extension = nullptr;
  /// Right-hand matrices that share the left one; 0 for a plain loop.
  unsigned products = 0;
  /// Whether it is a loop with one multiply-add at each point of its windows.
  bool isDepthwise = false;
  /// A product's batch extents followed by M, N and K, or a loop's extents.
  std::vector<Extent> extents;
  /// The same with the names of the sizes.
  std::vector<std::string> extentNames;
  /// The groups that the scales of quantized weights divide K into.
  Extent groups;
  /// The values of k in each group but the last, or 0 if the groups divide K.
  int64_t groupDepth = 0;
  /// The scalar operations of the epilogue or loop body, before activations
  /// are expanded.
  std::vector<std::string> operations;
  /// Why a loop is not fused.
  std::string reason;
  /// The schedule as MLIR prints it.
  std::string schedule;
  /// The largest cache blocks.
  int64_t blockRows = 0;
  int64_t blockColumns = 0;
  int64_t blockDepth = 0;
  std::vector<VariantReport> variants;
  /// If it runs together with its neighbours, on bands of rows or at each point
  /// in time: the number of the step around them, and a line about that.
  std::optional<unsigned> rowsStep;
  std::string rowsSummary;
  /// How often it runs over its extents: a recurrence's time steps.
  Extent repeats;
  bool isRecurrent = false;
  /// Whether it leaves out the columns that a mask hides from a softmax.
  bool skipsHidden = false;
  /// The side of a patch, if it is part of a Winograd convolution, or else 0.
  int64_t winogradPatch = 0;
};

/// What the kernel's own function runs at once: a step, or one around others.
struct StepCall {
  /// Equal steps share one.
  std::string symbol;
  /// Its reports. A copy that planning has added has none.
  size_t firstStep = 0;
  size_t stepCount = 0;
  /// Of the constants that no earlier call reads, as they are packed.
  uint64_t weightBytes = 0;
};

} // namespace epifuse

#endif // EPIFUSE_CODEGEN_STEPREPORT_H
