// A model runs hundreds of steps, and most of them are alike. `explain` and the
// profiles of `bench` and the self-test give one line to each distinct one.

#ifndef EPIFUSE_DRIVER_STEPLINES_H
#define EPIFUSE_DRIVER_STEPLINES_H

#include "epifuse/Driver/Compiler.h"

#include "llvm/Support/JSON.h"

namespace epifuse {

/// The calls of one function on equal extents, or the bands of one layer.
struct StepLine {
  /// Positions in CompiledKernel::calls.
  std::vector<size_t> calls;
  /// What `explain --verbose` numbers the first call's steps, as in "15-20".
  std::string numbers;
  /// Such as "2 products + 4 loops".
  std::string computes;
  /// The first call's leading node, and how many others that call has.
  std::string label;
  /// The nodes of each call, the leading one first.
  std::vector<std::vector<std::string>> nodes;
  /// The first call's step that multiplies, or else its first. Null for a copy
  /// that planning has added.
  const StepReport *leader = nullptr;
  /// Of all its calls: lists of factors, whose products add up to the
  /// multiply-adds. They stay apart since their product may overflow.
  std::vector<std::vector<Extent>> work;
  uint64_t weightBytes = 0;

  double multiplyAdds(llvm::ArrayRef<int64_t> sizes) const;
};

/// In the order of their first calls.
std::vector<StepLine> listDistinctSteps(const CompiledKernel &kernel);

double countMultiplyAdds(llvm::ArrayRef<StepLine> lines,
                         llvm::ArrayRef<int64_t> sizes);

/// What holds at any sizes.
llvm::json::Object toJSON(const StepLine &line);

/// What a profile prints after its figures: a heading, then a text for each.
std::vector<std::string> labelProfile(llvm::ArrayRef<StepLine> lines);

} // namespace epifuse

#endif // EPIFUSE_DRIVER_STEPLINES_H
