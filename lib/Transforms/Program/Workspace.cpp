#include "Workspace.h"

#include "epifuse/Codegen/Emit/Views.h"
#include "epifuse/Transforms/ProgramPasses.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace epifuse {

Workspace Workspace::emit(Emitter &b, RunTimeSizes &sizes,
                          const MemoryPlan &plan, const InferredShapes &shapes,
                          const Target &target, Index threadCount) {
  Workspace workspace;
  for (StepOpInterface step : plan.steps) {
    auto extents =
        llvm::map_to_vector(sizes.valuesOf(shapes.extentsOf(step)),
                            [&](Index extent) { return extent.fold(b); });
    workspace.scratch.emplace_back().bytesForEachThread =
        sizes.withoutRepeats([&] {
          return Index::unfold(b, step.emitScratchBytes(b, target, extents));
        });
    sizes.checked(workspace.scratch.back().bytesForEachThread);
  }

  Indices bytes;
  for (const Buffer &buffer : plan.buffers) {
    if (buffer.tensors.empty()) {
      bytes.push_back(sizes.checkedProduct(
          workspace.scratch[buffer.first].bytesForEachThread, threadCount));
      continue;
    }
    Value tensor = buffer.tensors.front();
    Index padded = sizes.checkedSum(
        sizes.checkedBytes(sizes.valuesOf(shapes.shapeOf(tensor)),
                           getElementTypeOrSelf(tensor)),
        kCacheLine - 1);
    bytes.push_back(
        sizes.withoutRepeats([&] { return roundDown(padded, kCacheLine); }));
  }

  Indices offsets = plan.stack(
      bytes, [&](Index x, Index y) { return sizes.checkedSum(x, y); },
      [&](Index x, Index y) { return sizes.greater(x, y); });
  for (auto [buffer, offset] : llvm::zip_first(plan.buffers, offsets)) {
    if (buffer.tensors.empty())
      workspace.scratch[buffer.first].offset = offset;
    for (Value tensor : buffer.tensors)
      workspace.offsets[tensor] = offset.fold(b);
  }
  Index used = offsets.back();
  workspace.total = select(used > 0, sizes.checkedSum(used, kCacheLine), 0);
  return workspace;
}

std::optional<int64_t> Workspace::bound(const MemoryPlan &plan,
                                        const InferredShapes &shapes,
                                        MemoryPlan::ValueOfSize valueOf) {
  std::optional<int64_t> used = plan.measure(shapes, valueOf);
  return used > 0 ? *used + kCacheLine : used;
}

std::optional<int64_t> boundWorkspace(func::FuncOp function,
                                      ArrayRef<int64_t> sizes) {
  FailureOr<MemoryPlan> plan = MemoryPlan::read(function);
  FailureOr<InferredShapes> shapes = InferredShapes::of(function);
  if (failed(plan) || failed(shapes))
    return std::nullopt;
  return Workspace::bound(*plan, *shapes,
                          [&](unsigned size) { return sizes[size]; });
}

} // namespace epifuse
