// Finds repeated ops in one block. Upstream's CSE would take a whole function,
// and could not be told which ops to leave apart.

#ifndef EPIFUSE_DIALECT_DISTINCTOPS_H
#define EPIFUSE_DIALECT_DISTINCTOPS_H

#include "mlir/IR/Operation.h"

namespace epifuse {

class DistinctOps {
public:
  /// An earlier op that computes the same from the same operands. If there is
  /// none, `op` is remembered and the answer is null.
  mlir::Operation *findOrAdd(mlir::Operation *op) {
    using Equivalence = mlir::OperationEquivalence;
    auto &alike = byHash[Equivalence::computeHash(
        op, Equivalence::directHashValue, Equivalence::ignoreHashValue,
        Equivalence::IgnoreLocations)];
    for (mlir::Operation *earlier : alike)
      if (Equivalence::isEquivalentTo(earlier, op,
                                      Equivalence::IgnoreLocations))
        return earlier;
    alike.push_back(op);
    return nullptr;
  }

private:
  llvm::DenseMap<llvm::hash_code, llvm::SmallVector<mlir::Operation *, 1>>
      byHash;
};

} // namespace epifuse

#endif // EPIFUSE_DIALECT_DISTINCTOPS_H
