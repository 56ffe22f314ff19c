// Decides which elementwise ops form the epilogue of which product.
//
// Products are ranked in program order, and an op's stage is the rank of the
// latest product that it depends on. An op can only join the cluster of its own
// stage. So every input of a cluster is of an earlier stage, and sorting by
// stage is a valid order: no cycle can arise, and none has to be searched for.

#ifndef EPIFUSE_LIB_TRANSFORMS_TENSOR_CLUSTERS_H
#define EPIFUSE_LIB_TRANSFORMS_TENSOR_CLUSTERS_H

#include "Product.h"

#include <deque>

namespace epifuse {

/// Why `op` cannot take `input` from the accumulators, or "".
llvm::StringRef findMisalignment(mlir::linalg::GenericOp op,
                                 mlir::OpOperand &input);

struct Cluster {
  unsigned rank = 0;
  llvm::SmallVector<Product, 2> products;
  /// The products and their epilogue, with producers before consumers.
  llvm::SmallVector<mlir::Operation *> members;
  /// The members that are read by an op that is none, so far.
  llvm::SmallVector<mlir::Operation *> needed;
  /// The ops of this stage that are no members.
  llvm::SmallVector<mlir::Operation *> followers;
  /// Whether an op outside the cluster reads a member.
  bool isRead = false;
};

class Clustering {
public:
  /// Also reorders `block`, so that the members of a cluster are adjacent.
  Clustering(mlir::Block &block, bool fuseEpilogues);

  /// The cluster that `op` is a member of, or null.
  Cluster *getCluster(mlir::Operation *op) const {
    return clusterOf.lookup(op);
  }
  /// Why an op that depends on a product is no member, or "".
  llvm::StringRef getReason(mlir::Operation *op) const {
    return reasons.lookup(op);
  }
  /// Whether `op` must be stored, since its body reads many arrays already.
  bool isCrowded(mlir::Operation *op) const { return crowded.contains(op); }

private:
  Cluster *getStage(mlir::Value value) const;
  llvm::StringRef findObstacle(mlir::Operation *op, Cluster *stage) const;
  bool hasRoomFor(mlir::Operation *op, const Cluster &cluster) const;
  bool isNeededOutside(mlir::Operation *member, const Cluster &cluster,
                       mlir::Operation *joining) const;
  void pairProducts(mlir::linalg::GenericOp op, Cluster *stage);
  void visit(mlir::Operation *op);
  void closeClustersBefore(mlir::Operation *op);

  bool fuseEpilogues;
  llvm::DenseSet<mlir::Operation *> crowded;
  std::deque<Cluster> clusters;
  /// Clusters of a lower rank are in their final place and take no new members.
  unsigned firstOpen = 0;
  llvm::DenseMap<mlir::Operation *, Cluster *> clusterOf, stageOf;
  llvm::DenseMap<mlir::Operation *, llvm::StringRef> reasons;
};

} // namespace epifuse

#endif // EPIFUSE_LIB_TRANSFORMS_TENSOR_CLUSTERS_H
