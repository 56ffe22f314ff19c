#include "BodyBuilder.h"
#include "Clusters.h"
#include "GroupedProducts.h"
#include "Nest.h"
#include "Placement.h"
#include "Transforms.h"
#include "WindowLoops.h"
#include "epifuse/Dialect/Interface.h"
#include "epifuse/Dialect/QuantizedOps.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;

namespace epifuse {

/// Lets each nest read through the views that feed it.
static void foldViews(Block &block) {
  for (Operation &op : block) {
    linalg::GenericOp nest = asNest(&op);
    if (!nest)
      continue;
    // A reduction takes its extent from its inputs, and the vectors of a
    // product run along its last parallel loop.
    unsigned firstNeeded = nest.getNumParallelLoops();
    if (asContraction(nest) && firstNeeded != 0 &&
        staticShapeOf(nest.getResult(0)).back() != 1)
      --firstNeeded;

    SmallVector<AffineMap> maps = nest.getIndexingMapsArray();
    for (auto [input, map] : llvm::zip(nest.getDpsInputOperands(), maps)) {
      linalg::GenericOp view = asView(input->get().getDefiningOp());
      if (!view)
        continue;
      AffineMap composed = view.getIndexingMapsArray()[0].compose(map);
      if (llvm::any_of(llvm::seq(firstNeeded, nest.getNumLoops()),
                       [&](unsigned loop) {
                         return map.isFunctionOfDim(loop) &&
                                !composed.isFunctionOfDim(loop);
                       }))
        continue;
      input->set(view.getInputs()[0]);
      map = composed;
    }
    nest.setIndexingMapsAttr(Builder(nest).getAffineMapArrayAttr(maps));
  }
}

/// A nest that reads no tensor costs less to compute than to load.
static bool isGenerator(linalg::GenericOp nest) {
  return llvm::none_of(nest.getInputs().getTypes(), llvm::IsaPred<ShapedType>);
}

/// Whether a nest only widens or dequantizes an array of bytes, which are
/// cheaper to keep and to read than its result.
static bool widensBytes(linalg::GenericOp nest) {
  auto arrays = llvm::make_filter_range(nest.getInputs().getTypes(),
                                        llvm::IsaPred<ShapedType>);
  return asElementwise(nest) && !asView(nest) &&
         llvm::hasSingleElement(arrays) &&
         getElementTypeOrSelf(*arrays.begin()).isInteger(8) &&

         llvm::all_of(nest.getBody()->without_terminator(), [](Operation &op) {
           return isa<arith::ConstantOp, arith::ExtSIOp, arith::ExtUIOp,
                      arith::SubIOp, arith::SIToFPOp, arith::MulFOp>(op);
         });
}

/// A product and a sum in chains are vector code on every target.
static bool toleratesScalars(Operation *op, const Clustering &clustering) {
  return !clustering.getCluster(op) &&
         op->getRegion(0).getOps<ChainedAddOp>().empty();
}

/// The nests whose results must be in memory. Any other is needed by only one
/// of the ops that remain, or else is cheap or not storable, and is computed
/// there.
static DenseSet<Operation *> findStoredNests(Block &block,
                                             const Clustering &clustering) {
  DenseSet<Operation *> stored;
  // The op that a nest's code ends up in, or null for several. A cluster goes
  // by its first member.
  DenseMap<Operation *, Operation *> hostOf;
  for (Operation &op : llvm::reverse(block)) {
    linalg::GenericOp nest = asNest(&op);
    if (!nest)
      continue;
    bool needsMemory = clustering.isCrowded(&op) && !op.use_empty();
    llvm::SmallDenseSet<Operation *> hosts;
    for (OpOperand &use : op.getUses()) {
      auto host = hostOf.find(use.getOwner());
      if (host != hostOf.end() &&
          cast<linalg::GenericOp>(use.getOwner()).isDpsInput(&use))
        hosts.insert(host->second);
      else
        needsMemory = true;
    }
    Operation *host = hosts.size() == 1 ? *hosts.begin() : nullptr;

    bool reduces = nest.getNumReductionLoops() != 0;
    Cluster *cluster = clustering.getCluster(&op);
    Operation *home = cluster ? cluster->members.front() : &op;
    bool isRecomputed = isGenerator(nest) || widensBytes(nest) ||
                        !isWorthStoring(nest.getResult(0));
    bool needsOwnLoop = !cluster && isWorthStoring(nest.getResult(0)) && host &&
                        !toleratesScalars(host, clustering) &&
                        needsWideIntegers(nest);
    if (needsMemory || needsOwnLoop || (reduces && !cluster) ||
        (!isRecomputed && (cluster ? host != home : !host))) {
      stored.insert(&op);
      host = home;
    }
    // A product reads its matrices from memory.
    if (!cluster || !reduces)
      hostOf[&op] = host;
  }
  return stored;
}

static StringRef explainContraction(linalg::GenericOp nest) {
  if (nest.getNumReductionLoops() > 1)
    return "is a product that sums over several dimensions";
  if (getElementTypeOrSelf(nest.getResult(0)).isInteger())
    return "is a product of integers, but not of i8 or u8 matrices, less zero "
           "points that are constant along the sum, into i32";
  return llvm::hasNItems(*nest.getBody(), 2)
             ? "sums over a dimension that only one of its factors has"
             : "is a product that computes its factors inside the sum";
}

static StringRef explain(linalg::GenericOp nest, const Clustering &clustering) {
  if (asContraction(nest))
    return explainContraction(nest);
  if (findPick(nest))
    return "looks its elements up in a table";
  if (StringRef reason = clustering.getReason(nest); !reason.empty())
    return reason;
  if (auto reason = nest->getAttrOfType<StringAttr>(kUnfusedAttr))
    return reason;
  for (OpOperand &use : nest->getUses()) {
    Operation *user = use.getOwner();
    if (std::optional<Product> product = Product::match(user)) {
      if (use.get() == product->lhs.matrix.value)
        return "comes before the product: it computes its left matrix";
      if (use.get() == product->rhs.matrix.value)
        return "comes before the product: it computes its right matrix";
      return product->op.isDpsInit(&use)
                 ? "comes before the product: it computes the start of its sums"
                 : "comes before the product: it computes a zero point or a "
                   "scale";
    }
    if (linalg::GenericOp reduction = asNest(user);
        reduction && reduction.isDpsInit(&use))
      return "computes the start of a reduction";
    if (isa<QuantizeOp>(user))
      return "computes rows that are quantized";
    if (isa<WindowsOp>(user))
      return "computes an image whose windows are read";
    if (isa<tensor::ConcatOp>(user))
      return "writes a piece of a concatenation";
    if (clustering.getCluster(user))
      return "is needed by more than one step";
  }
  return "has no product to fuse with";
}

/// Rewrites the clusters and the stored nests, in order.
static void emitSteps(Block &block, const Clustering &clustering) {
  DenseSet<Operation *> stored = findStoredNests(block, clustering);
  DenseSet<Operation *> inlined;
  auto inlines = [&](Operation *op) { return inlined.contains(op); };

  for (Operation *op : llvm::to_vector(llvm::make_pointer_range(block))) {
    Cluster *cluster = clustering.getCluster(op);
    if (asElementwise(op))
      inlined.insert(op);
    if (cluster && op == cluster->members.back()) {
      SmallVector<Value> outputs;
      for (Operation *member : cluster->members)
        if (stored.contains(member))
          outputs.push_back(member->getResult(0));
      // Their matrices may be results of steps that were since replaced.
      for (Product &product : cluster->products)
        product = *Product::match(product.op);
      OpBuilder builder(cluster->members.front());
      SmallVector<Value> results =
          createFusedProduct(builder, cluster->products, outputs, inlines);
      for (auto [before, after] : llvm::zip(outputs, results))
        before.replaceAllUsesWith(after);
    } else if (!cluster && stored.contains(op)) {
      auto nest = cast<linalg::GenericOp>(op);
      auto reason =
          StringAttr::get(op->getContext(), explain(nest, clustering));
      SmallVector<Value> results = rebuildAsNests(nest, inlines);
      Operation *rebuilt = results.front().getDefiningOp();
      rebuilt->setAttr(kUnfusedAttr, reason);
      if (linalg::GenericOp fill = asElementwise(rebuilt);
          fill && isGenerator(fill))
        inlined.insert(fill);
      op->replaceAllUsesWith(results);
    }
  }
}

/// An uninitialized tensor has no buffer that could be read.
static void zeroEmptyInputs(Block &block) {
  for (auto empty : llvm::to_vector(block.getOps<tensor::EmptyOp>()))
    for (OpOperand &use : llvm::make_early_inc_range(empty->getUses())) {
      Operation *user = use.getOwner();
      StepOpInterface step = asStep(user);
      if (step ? step.getRole(use) == Role::Result : !isAlias(user))
        continue;
      OpBuilder builder(user);
      Location loc = empty.getLoc();
      Value zero = arith::ConstantOp::create(
          builder, loc, builder.getZeroAttr(empty.getType().getElementType()));
      linalg::GenericOp fill =
          createCopy(builder, loc, zero, createEmptyLike(builder, loc, empty));
      fill->setAttr(kUnfusedAttr,
                    builder.getStringAttr("clears an uninitialized tensor"));
      use.set(fill.getResult(0));
    }
}

/// Merges equal sizes and constants, but not the steps: a copy is deliberate.
static void mergeScalars(Block &block) {
  cleanUp(block, [](Operation *op) { return op->getNumRegions() == 0; });
}

void fuse(Block &block, bool fuseEpilogues) {
  expandGroupedProducts(block);
  foldViews(block);
  gatherFactors(block);
  rejoinSlices(block);
  cleanUp(block);
  if (block.getParentOp()->hasAttr(kSizesAttr))
    copyWhereNeeded(block);
  emitSteps(block, Clustering(block, fuseEpilogues));
  eraseUnusedOps(block);
  finishWindowLoops(block, fuseEpilogues);
  if (fuseEpilogues)
    absorbTransposes(block);
  mergeScalars(block);
  zeroEmptyInputs(block);
  separateEmpties(block);
}

} // namespace epifuse
