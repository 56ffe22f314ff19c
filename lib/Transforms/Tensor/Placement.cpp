#include "Placement.h"

#include "Nest.h"
#include "epifuse/Dialect/Interface.h"

using namespace mlir;

namespace epifuse {

/// Returns what the view reads now.
static Value hoistSlice(tensor::ExtractSliceOp slice, linalg::GenericOp view) {
  ImplicitLocOpBuilder b(slice.getLoc(), slice);
  Value source = view.getInputs()[0];
  AffineMap map = view.getIndexingMapsArray()[0];
  auto inSource = [&](ArrayRef<OpFoldResult> byLoop, int64_t otherwise) {
    return llvm::map_to_vector(map.getResults(), [&](AffineExpr index) {
      auto loop = dyn_cast<AffineDimExpr>(index);
      return loop ? byLoop[loop.getPosition()] : b.getIndexAttr(otherwise);
    });
  };
  if (map.getNumResults() != 0)
    source = tensor::ExtractSliceOp::create(
        b, source, inSource(slice.getMixedOffsets(), 0),
        inSource(slice.getMixedSizes(), 1),
        inSource(slice.getMixedStrides(), 1));
  Value empty = createEmptyLike(b, b.getLoc(), slice);
  Operation *smaller = b.clone(*view);
  smaller->setOperands({source, empty});
  smaller->getResult(0).setType(slice.getType());
  slice->replaceAllUsesWith(smaller);
  return source;
}

bool hoistSlices(Block &block) {
  auto pending = llvm::to_vector(block.getOps<tensor::ExtractSliceOp>());
  // From the first, since a slice of a slice may then meet a view.
  std::ranges::reverse(pending);
  bool changed = false;
  while (!pending.empty()) {
    tensor::ExtractSliceOp slice = pending.pop_back_val();
    linalg::GenericOp view = asView(slice.getSource().getDefiningOp());
    if (!view || slice.getDroppedDims().any())
      continue;
    if (auto next =
            hoistSlice(slice, view).getDefiningOp<tensor::ExtractSliceOp>())
      pending.push_back(next);
    slice.erase();
    changed = true;
  }
  eraseUnusedOps(block);
  return changed;
}

static void copy(OpOperand &use, const Twine &reason) {
  OpBuilder builder(use.getOwner());
  Location loc = use.getOwner()->getLoc();
  linalg::GenericOp op = createCopy(builder, loc, use.get(),
                                    createEmptyLike(builder, loc, use.get()));
  op->setAttr(kUnfusedAttr, builder.getStringAttr(reason));
  use.set(op.getResult(0));
}

static bool hasCallersStrides(Value array) {
  auto argument = dyn_cast<BlockArgument>(array);
  if (!argument)
    return false;
  auto function = dyn_cast<func::FuncOp>(argument.getOwner()->getParentOp());
  return !function || !argument.getOwner()->isEntryBlock() ||
         getElementTypeOrSelf(array).isInteger(4) ||
         !function.getArgAttr(argument.getArgNumber(), kPackedAttr);
}

/// How many of the first `pieces` are the parts of one tensor that was split
/// along `axis`, in their order; or 0.
static size_t countParts(OpBuilder &builder, ValueRange pieces, uint64_t axis) {
  Value whole;
  int64_t end = 0;
  for (auto [number, piece] : llvm::enumerate(pieces)) {
    auto slice = piece.getDefiningOp<tensor::ExtractSliceOp>();
    if (!slice || (whole && slice.getSource() != whole) ||
        slice.getDroppedDims().any() || !slice.hasUnitStride() ||
        slice.isDynamicSize(axis))
      return 0;
    whole = slice.getSource();
    for (auto [dim, offset, size] :
         llvm::enumerate(slice.getMixedOffsets(), slice.getMixedSizes()))
      if (!isConstantIntValue(offset, dim == axis ? end : 0) ||
          (dim != axis &&
           !isEqualConstantIntOrValue(
               size, createSize(builder, slice.getLoc(), whole, dim))))
        return 0;
    end += slice.getStaticSize(axis);
    if (end == staticShapeOf(whole)[axis])
      return number + 1;
  }
  return 0;
}

void rejoinSlices(Block &block) {
  for (auto concat : block.getOps<tensor::ConcatOp>()) {
    OpBuilder builder(concat);
    SmallVector<Value> pieces;
    for (ValueRange rest = concat.getInputs(); !rest.empty();) {
      size_t parts = countParts(builder, rest, concat.getDim());
      pieces.push_back(parts ? rest.front().getDefiningOp()->getOperand(0)
                             : rest.front());
      rest = rest.drop_front(std::max<size_t>(parts, 1));
    }
    concat->setOperands(pieces);
  }
}

/// Whether the step before a collapse can write straight into a piece.
static bool isWrittenExpanded(OpOperand &use) {
  auto collapse = use.get().getDefiningOp<tensor::CollapseShapeOp>();
  return collapse && isa<tensor::ConcatOp>(use.getOwner()) &&
         collapse.getSrc().hasOneUse() &&
         isa_and_present<StepOpInterface, tensor::ConcatOp>(
             collapse.getSrc().getDefiningOp());
}

void copyWhereNeeded(Block &block) {
  DenseSet<Value> placed;
  auto place = [&](OpOperand &use, StringRef where, StringRef twice) {
    Operation *producer = use.get().getDefiningOp();
    if (isWrittenExpanded(use) && placed.insert(use.get()).second)
      return;
    if (isAlias(producer))
      copy(use, "copies a " +
                    Twine(isReshape(producer) ? "reshaped" : "sliced") +
                    " value into " + where);
    else if (!isa_and_present<StepOpInterface, tensor::ConcatOp>(producer))
      copy(use, "copies an operand into " + where);
    else if (!placed.insert(use.get()).second)
      copy(use, "copies a value that is " + twice);
  };
  for (OpOperand &use : block.back().getOpOperands())
    if (isa<RankedTensorType>(use.get().getType()))
      place(use, "the result", "returned twice");
  for (auto concat : block.getOps<tensor::ConcatOp>())
    for (OpOperand &use : concat->getOpOperands())
      place(use, "a concatenation", "needed in two places");

  for (auto collapse : block.getOps<tensor::CollapseShapeOp>()) {
    Value source = collapse.getSrc();
    while (auto expand = source.getDefiningOp<tensor::ExpandShapeOp>())
      source = expand.getSrc();
    if (hasCallersStrides(source) || placed.contains(source) ||
        source.getDefiningOp<tensor::ExtractSliceOp>())
      copy(collapse.getSrcMutable(),
           "copies an array with strides so that its dimensions can be joined");
  }
}

/// The map by which `product` would write the result of `view`, or null.
static AffineMap findPermutedMap(MatmulOp product, linalg::GenericOp view) {
  AffineMap written = product.getIndexingMap(*product.getDpsInitOperand(0));
  AffineMap read = view.getIndexingMapsArray()[0];
  MLIRContext *context = view.getContext();
  SmallVector<AffineExpr> indices;
  for (auto [dim, size] : llvm::enumerate(staticShapeOf(view.getResult(0)))) {
    std::optional<unsigned> source =
        read.getResultPosition(getAffineDimExpr(dim, context));
    if (!source && size != 1)
      return {};
    indices.push_back(source ? written.getResult(*source)
                             : getAffineConstantExpr(0, context));
  }
  if (indices.empty() ||
      indices.back() != getAffineDimExpr(product.getColumnLoop(), context))
    return {};
  return AffineMap::get(written.getNumDims(), 0, indices, context);
}

/// Batches that share their weights are better joined into rows, for which they
/// must stay in order.
static bool hasOwnWeightsInEachBatch(MatmulOp product) {
  AffineMap weights = product.getIndexingMap(product.getRhsMutable()[0]);
  return llvm::any_of(
      llvm::seq(product.getNumBatchLoops()),
      [&](unsigned loop) { return weights.isFunctionOfDim(loop); });
}

void absorbTransposes(Block &block) {
  for (Operation &op : llvm::make_early_inc_range(block)) {
    linalg::GenericOp view = asView(&op);
    auto product =
        view ? view.getInputs()[0].getDefiningOp<MatmulOp>() : nullptr;
    if (!product || product.getNumResults() != 1 || !product->hasOneUse() ||
        !hasOwnWeightsInEachBatch(product))
      continue;
    AffineMap permuted = findPermutedMap(product, view);
    if (!permuted)
      continue;
    OpOperand &init = *product.getDpsInitOperand(0);
    auto maps = llvm::to_vector(product.getIndexingMaps().getValue());
    maps[init.getOperandNumber()] = AffineMapAttr::get(permuted);
    product.setIndexingMapsAttr(ArrayAttr::get(op.getContext(), maps));
    init.set(view.getOutputs()[0]);
    product->getResult(0).setType(init.get().getType());
    product->moveBefore(view);
    view->replaceAllUsesWith(product);
    view.erase();
  }
}

} // namespace epifuse
