// The workspace of one call: the memory plan's buffers, at the call's sizes.

#ifndef EPIFUSE_LIB_TRANSFORMS_PROGRAM_WORKSPACE_H
#define EPIFUSE_LIB_TRANSFORMS_PROGRAM_WORKSPACE_H

#include "MemoryPlan.h"
#include "RunTimeSizes.h"

namespace epifuse {

struct Workspace {
  static Workspace emit(Emitter &b, RunTimeSizes &sizes, const MemoryPlan &plan,
                        const InferredShapes &shapes, const Target &target,
                        Index threadCount);
  /// The most that one thread needs, if that is bounded.
  static std::optional<int64_t>
  bound(const MemoryPlan &plan, const InferredShapes &shapes,
        MemoryPlan::ValueOfSize valueOf = nullptr);

  struct Scratch {
    Index offset = 0;
    Index bytesForEachThread = 0;
  };

  /// Of each intermediate result, from the first cache line.
  llvm::DenseMap<mlir::Value, mlir::OpFoldResult> offsets;
  /// Of each step.
  std::vector<Scratch> scratch;
  /// With room to align the start to a cache line.
  Index total = 0;
};

} // namespace epifuse

#endif // EPIFUSE_LIB_TRANSFORMS_PROGRAM_WORKSPACE_H
