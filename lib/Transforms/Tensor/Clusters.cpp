#include "Clusters.h"
#include "Nest.h"

using namespace mlir;

namespace epifuse {

StringRef findMisalignment(linalg::GenericOp op, OpOperand &input) {
  SmallVector<AffineExpr> read;
  for (auto [index, size] :
       llvm::zip(op.getMatchingIndexingMap(&input).getResults(),
                 staticShapeOf(input.get())))
    if (size != 1)
      read.push_back(index);
  SmallVector<AffineExpr> written;
  for (auto [loop, size] : llvm::enumerate(staticShapeOf(op.getResult(0))))
    if (size != 1)
      written.push_back(getAffineDimExpr(loop, op.getContext()));
  if (read == written)
    return "";
  if (read.size() < written.size())
    return "is wider than the product";
  return std::ranges::is_permutation(read, written)
             ? "reads the product transposed"
             : "reads only a part of the product";
}

Clustering::Clustering(Block &block, bool fuseEpilogues)
    : fuseEpilogues(fuseEpilogues), crowded(findCrowdedNests(block)) {
  for (Operation &op : block)
    visit(&op);
}

Cluster *Clustering::getStage(Value value) const {
  Cluster *stage = stageOf.lookup(value.getDefiningOp());
  return stage && stage->rank >= firstOpen ? stage : nullptr;
}

StringRef Clustering::findObstacle(Operation *op, Cluster *stage) const {
  if (isReshape(op))
    return "reads the product through a reshape that has no indexing map";
  if (isa<tensor::ExtractSliceOp, tensor::ConcatOp>(op))
    return "reads the product through a slice or a concatenation";
  if (asContraction(op))
    return "";
  linalg::GenericOp nest = asElementwise(op);
  if (!nest)
    return asNest(op) ? "reduces the product"
                      : "needs a value that is computed from the product";
  if (!fuseEpilogues)
    return "was kept apart from the product on request";
  if (needsWideIntegers(nest))
    return "computes with i64";

  StringRef inherited;
  bool readsMember = false;
  for (OpOperand &operand : op->getOpOperands()) {
    if (getStage(operand.get()) != stage)
      continue;
    Operation *producer = operand.get().getDefiningOp();
    if (!getCluster(producer)) {
      inherited = asElementwise(producer) || isAlias(producer) ||
                          isa<tensor::ConcatOp>(producer)
                      ? getReason(producer)
                      : "needs a reduction of the product";
    } else if (isCrowded(producer)) {
      return "would give the product too many inputs";
    } else if (StringRef reason = findMisalignment(nest, operand);
               !reason.empty()) {
      return reason;
    } else {
      readsMember = nest.isDpsInput(&operand);
    }
  }
  if (!inherited.empty())
    return inherited;
  if (!readsMember)
    return "has no product to fuse with";
  if (getElementTypeOrSelf(nest.getResult(0)).isInteger(64))
    return "computes with i64";
  return hasRoomFor(op, *stage) ? ""
                                : "would give the product too many results";
}

/// A register tile repeats the epilogue for each of its vectors, so that one
/// with many results takes more code and stack than loops of their own do. Any
/// member that others still have to read may end up as a result.
bool Clustering::hasRoomFor(Operation *op, const Cluster &cluster) const {
  constexpr int64_t kMostResults = 4;
  return llvm::count_if(cluster.needed, [&](Operation *member) {
           return isNeededOutside(member, cluster, op);
         }) < kMostResults;
}

bool Clustering::isNeededOutside(Operation *member, const Cluster &cluster,
                                 Operation *joining) const {
  return llvm::any_of(member->getUsers(), [&](Operation *user) {
    return user != joining && getCluster(user) != &cluster;
  });
}

/// Merges into `stage` an earlier cluster that `op` also reads, if their
/// products pair. That delays the earlier cluster, so nothing may have read it
/// yet.
void Clustering::pairProducts(linalg::GenericOp op, Cluster *stage) {
  for (OpOperand *input : op.getDpsInputOperands()) {
    Cluster *other = getCluster(input->get().getDefiningOp());
    if (!other || other == stage || other->rank < firstOpen || other->isRead ||
        other->products.size() + stage->products.size() > 2 ||
        !other->products[0].pairsWith(stage->products[0]))
      continue;
    if (llvm::any_of(op.getDpsInputOperands(), [&](OpOperand *operand) {
          return getStage(operand->get()) == other &&
                 !findMisalignment(op, *operand).empty();
        }))
      continue;
    for (Operation *member : other->members)
      clusterOf[member] = stageOf[member] = stage;
    other->products.append(stage->products);
    other->members.append(stage->members);
    stage->needed.append(other->needed);
    stage->products = std::exchange(other->products, {});
    stage->members = std::exchange(other->members, {});
  }
}

void Clustering::visit(Operation *op) {
  Cluster *stage = nullptr;
  op->walk([&](Operation *inner) {
    for (Value operand : inner->getOperands())
      if (Cluster *other = getStage(operand))
        if (!stage || other->rank > stage->rank)
          stage = other;
  });
  // An op that cannot be moved needs its operands where it stands.
  if (op == &op->getBlock()->back() || (stage && !isKnownOp(op)))
    return closeClustersBefore(op);

  Cluster *cluster = nullptr;
  if (std::optional<Product> product = Product::match(op)) {
    unsigned rank = clusters.size();
    stage = cluster = &clusters.emplace_back(Cluster{rank, {*product}});
  } else if (!stage) {
    return;
  } else if (StringRef reason = findObstacle(op, stage);
             !reason.empty() || !asElementwise(op)) {
    reasons[op] = reason;
  } else {
    pairProducts(cast<linalg::GenericOp>(op), stage);
    cluster = stage;
  }

  stageOf[op] = stage;
  clusterOf[op] = cluster;
  (cluster ? stage->members : stage->followers).push_back(op);
  if (cluster) {
    llvm::erase_if(cluster->needed, [&](Operation *member) {
      return !isNeededOutside(member, *cluster, op);
    });
    cluster->needed.push_back(op);
  }
  op->walk([&](Operation *inner) {
    for (Value operand : inner->getOperands())
      if (Cluster *read = getCluster(operand.getDefiningOp());
          read && read != cluster)
        read->isRead = true;
  });
}

void Clustering::closeClustersBefore(Operation *op) {
  for (Cluster &cluster : llvm::drop_begin(clusters, firstOpen))
    for (Operation *moved :
         llvm::concat<Operation *>(cluster.members, cluster.followers))
      moved->moveBefore(op);
  firstOpen = clusters.size();
}

} // namespace epifuse
