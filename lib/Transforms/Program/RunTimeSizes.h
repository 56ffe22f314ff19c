// Computes extents in a C function, from the sizes that the caller passes, and
// notes whether any is negative or overflows. Nothing is computed twice, so a
// hundred equal layers cost a call what one does.

#ifndef EPIFUSE_LIB_TRANSFORMS_PROGRAM_RUNTIMESIZES_H
#define EPIFUSE_LIB_TRANSFORMS_PROGRAM_RUNTIMESIZES_H

#include "epifuse/Codegen/Emit/Emit.h"
#include "epifuse/Dialect/DistinctOps.h"
#include "epifuse/Sizes/Extent.h"
#include "epifuse/Target/Target.h"

#include <map>

namespace epifuse {

/// All of its values lie on the function's one path, never in a nested region.
class RunTimeSizes {
public:
  /// `given` holds the i64 value of each run-time size, or null for one that is
  /// not at hand.
  RunTimeSizes(Emitter &b, const Target &target,
               llvm::ArrayRef<mlir::Value> given);

  Index valueOf(const Extent &extent);
  Indices valuesOf(llvm::ArrayRef<Extent> shape);

  Index checked(Index size);
  Index checkedSum(Index x, Index y);
  Index checkedProduct(Index x, Index y);
  Index checkedBytes(llvm::ArrayRef<Index> shape, mlir::Type elementType);
  /// Of two sizes, which are never negative.
  Index greater(Index x, Index y);
  /// Runs `emit`, and drops those of its ops that have been emitted before.
  Index withoutRepeats(llvm::function_ref<Index()> emit);

  /// Whether anything so far is negative or beyond the address space.
  Condition isInvalid() const { return invalid; }

private:
  enum class Operator : uint8_t { Sum, Difference, Product, Quotient, Greater };
  Index once(Operator name, Index x, Index y, llvm::function_ref<Index()> emit);

  Emitter &b;
  int64_t largest;
  Indices values;
  Condition invalid = false;
  std::map<std::tuple<Operator, void *, void *>, Index> results;
  DistinctOps emitted;
};

} // namespace epifuse

#endif // EPIFUSE_LIB_TRANSFORMS_PROGRAM_RUNTIMESIZES_H
