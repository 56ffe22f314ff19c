// Where intermediate results and scratch memory lie in the workspace.
//
// Sizes may be known only at run time, so the plan holds no offsets. It holds
// an order of buffers, and each one rests on the highest of those before it
// that are alive at the same time. That is right at any size. For a chain of
// layers, every second result comes first, then the scratch memory, then the
// others:
//
//            step 0     step 1     step 2
//                      [     result 1     ]
//   offset  [scratch]  [scratch]  [scratch]
//     0     [     result 0     ]  [result 2 ...
//
// The workspace is then exactly as large as the most that one step needs.

#ifndef EPIFUSE_LIB_TRANSFORMS_PROGRAM_MEMORYPLAN_H
#define EPIFUSE_LIB_TRANSFORMS_PROGRAM_MEMORYPLAN_H

#include "epifuse/Codegen/Emit/Emit.h"
#include "epifuse/Transforms/SizeAnalysis.h"

namespace epifuse {

struct Buffer {
  /// The steps, by number, during which it is alive.
  unsigned first = 0;
  unsigned last = 0;
  /// Each overwrites the one before it. There are none in scratch memory.
  llvm::SmallVector<mlir::Value, 1> tensors;
};

class MemoryPlan {
public:
  /// Chooses the buffers and their order.
  static MemoryPlan choose(mlir::func::FuncOp function,
                           const InferredShapes &shapes);
  /// What `record` has left on the steps. Reports a plan that cannot be right.
  static mlir::FailureOr<MemoryPlan> read(mlir::func::FuncOp function);
  void record() const;

  using Combine = llvm::function_ref<Index(Index, Index)>;
  /// The offset of each buffer, and after them the top of the highest.
  Indices stack(llvm::ArrayRef<Index> bytes, Combine sum,
                Combine greater) const;
  using ValueOfSize = llvm::function_ref<int64_t(unsigned size)>;
  /// The top for one thread, at any vector length. Where `valueOf` is null, it
  /// holds at any size, or else there is none.
  std::optional<int64_t> measure(const InferredShapes &shapes,
                                 ValueOfSize valueOf) const;

  llvm::SmallVector<StepOpInterface> steps;
  /// From the bottom up.
  std::vector<Buffer> buffers;

private:
  explicit MemoryPlan(mlir::func::FuncOp function);
  unsigned lastReaderOf(mlir::Value tensor) const;
  bool mayTakeOver(mlir::OpResult result, mlir::Value tensor) const;
  void gatherBuffers();
  std::optional<Indices> bytesAt(const InferredShapes &shapes,
                                 ValueOfSize valueOf) const;

  llvm::DenseMap<mlir::Operation *, unsigned> numbers;
};

/// Whether the recorded plan puts `result` into the buffer of `tensor`.
bool takesOver(mlir::OpResult result, mlir::Value tensor);
/// The position of `tensor` among its function's results.
std::optional<unsigned> returnedAs(mlir::Value tensor);

} // namespace epifuse

#endif // EPIFUSE_LIB_TRANSFORMS_PROGRAM_MEMORYPLAN_H
