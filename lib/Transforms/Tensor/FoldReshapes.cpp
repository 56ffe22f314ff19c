// Reshapes are removed by splitting loops, never by joining them: a caller's
// array has a stride of its own for each outer dimension, so only a finer
// shape is always a view of it.

#include "Clusters.h"
#include "Factor.h"
#include "Nest.h"
#include "Placement.h"
#include "Transforms.h"
#include "epifuse/Dialect/Interface.h"
#include "epifuse/Dialect/Repetition.h"
#include "epifuse/Support/Constants.h"
#include "epifuse/Transforms/SizeAnalysis.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace epifuse {

/// Bounds the splitting, so that it ends on any input.
constexpr unsigned kMostLoops = 12;

/// For each dimension of a coarser shape, those of a finer one that it joins.
using Runs = SmallVector<ReassociationIndices>;

namespace {

/// A shape that two others are both collapsed from.
struct Refinement {
  SymbolicShape shape;
  Runs sourceRuns, targetRuns;
};

class ReshapeFolder {
public:
  ReshapeFolder(func::FuncOp function, SizeAnalysis &sizes)
      : function(function), sizes(sizes), builder(function.getContext()) {}
  void run();

private:
  Value record(Value tensor, ArrayRef<Extent> shape);
  Value createEmpty(Value like, ArrayRef<Extent> shape);
  Value createUnitView(Value source, ArrayRef<Extent> shape);
  Value createExpand(Value source, ArrayRef<Extent> shape, const Runs &runs);
  Value createCollapse(Value source, ArrayRef<Extent> shape, const Runs &runs);
  Value tryReshape(Value source, ArrayRef<Extent> shape);
  void simplify(Operation *reshape);
  bool isPacked(Value value);
  bool splitLoops(linalg::GenericOp nest, OpOperand &operand,
                  ArrayRef<Extent> fine, const Runs &runs);
  bool sinkCollapses();
  bool hoistExpansions();

  func::FuncOp function;
  SizeAnalysis &sizes;
  OpBuilder builder;
};

} // namespace

static SymbolicShape dropUnits(ArrayRef<Extent> shape) {
  return llvm::filter_to_vector<4>(
      shape, [](const Extent &size) { return size != Extent{1}; });
}

/// Sizes of 1 must be in the same places on both sides.
static std::optional<Refinement> refine(ArrayRef<Extent> source,
                                        ArrayRef<Extent> target) {
  Refinement result{{}, Runs(source.size()), Runs(target.size())};
  SymbolicShape left(source);
  SymbolicShape right(target);
  // Takes `part` off the front of `rest`, if that leaves more than 1.
  auto split = [](Extent &rest, const Extent &part) {
    std::optional<Extent> quotient = divide(rest, part);
    if (!quotient || part == Extent{1} || *quotient == 0 ||
        quotient->isFraction())
      return false;
    rest = *quotient;
    return true;
  };
  size_t i = 0;
  size_t j = 0;
  while (i < left.size() && j < right.size()) {
    result.sourceRuns[i].push_back(result.shape.size());
    result.targetRuns[j].push_back(result.shape.size());
    if (left[i] == right[j]) {
      result.shape.push_back(left[i++]);
      ++j;
    } else if (split(left[i], right[j])) {
      result.shape.push_back(right[j++]);
    } else if (split(right[j], left[i])) {
      result.shape.push_back(left[i++]);
    } else {
      return std::nullopt;
    }
    // A quotient is whole only if the program already has it as a size.
    const Extent &part = result.shape.back();
    if (part.divisor != 1 && !llvm::is_contained(source, part) &&
        !llvm::is_contained(target, part))
      return std::nullopt;
  }
  if (i != left.size() || j != right.size())
    return std::nullopt;
  return result;
}

Value ReshapeFolder::record(Value tensor, ArrayRef<Extent> shape) {
  sizes.setShape(tensor, shape);
  return tensor;
}

Value ReshapeFolder::createEmpty(Value like, ArrayRef<Extent> shape) {
  Location loc = like.getLoc();
  return record(tensor::EmptyOp::create(builder, loc,
                                        sizes.materialize(builder, loc, shape),
                                        getElementTypeOrSelf(like)),
                shape);
}

Value ReshapeFolder::createUnitView(Value source, ArrayRef<Extent> shape) {
  if (llvm::equal(sizes.getShape(source), shape))
    return source;
  return record(
      createCopy(builder, source.getLoc(), source, createEmpty(source, shape))
          .getResult(0),
      shape);
}

Value ReshapeFolder::createExpand(Value source, ArrayRef<Extent> shape,
                                  const Runs &runs) {
  if (runs.size() == shape.size())
    return source;
  Location loc = source.getLoc();
  return record(tensor::ExpandShapeOp::create(
                    builder, loc,
                    getTensorType(shape, getElementTypeOrSelf(source)), source,
                    runs, sizes.materialize(builder, loc, shape)),
                shape);
}

Value ReshapeFolder::createCollapse(Value source, ArrayRef<Extent> shape,
                                    const Runs &runs) {
  if (staticShapeOf(source).size() == shape.size())
    return source;
  return record(
      tensor::CollapseShapeOp::create(builder, source.getLoc(), source, runs),
      shape);
}

/// `source` in another shape, by at most one expansion and one collapse of the
/// value that its own reshapes start from. Null if there is no such way.
Value ReshapeFolder::tryReshape(Value source, ArrayRef<Extent> shape) {
  while (isReshape(source.getDefiningOp()))
    source = source.getDefiningOp()->getOperand(0);
  if (source.getDefiningOp<tensor::EmptyOp>())
    return createEmpty(source, shape);
  RankedTensorType type = getTensorType(shape, getElementTypeOrSelf(source));
  if (Attribute constant;
      type.hasStaticShape() && matchPattern(source, m_Constant(&constant)))
    if (TypedAttr reshaped = reshapeConstant(constant, type))
      return record(
          arith::ConstantOp::create(builder, source.getLoc(), reshaped), shape);
  std::optional<Refinement> common = refine(sizes.getShape(source), shape);
  if (!common)
    return {};
  return createCollapse(createExpand(source, common->shape, common->sourceRuns),
                        shape, common->targetRuns);
}

/// Shortens the chain that ends in `reshape`, and leaves sizes of 1 to views.
void ReshapeFolder::simplify(Operation *reshape) {
  builder.setInsertionPoint(reshape);
  Value result = reshape->getResult(0);
  SymbolicShape shape = sizes.getShape(result);
  if (Value direct = tryReshape(result, shape))
    return result.replaceAllUsesWith(direct);

  SmallVector<Value> sources = {reshape->getOperand(0)};
  while (isReshape(sources.back().getDefiningOp()))
    sources.push_back(sources.back().getDefiningOp()->getOperand(0));
  for (Value source : llvm::reverse(sources)) {
    SymbolicShape from = dropUnits(sizes.getShape(source));
    SymbolicShape to = dropUnits(shape);
    std::optional<Refinement> common = refine(from, to);
    if (!common)
      continue;
    if (from != to)
      source = createCollapse(createExpand(createUnitView(source, from),
                                           common->shape, common->sourceRuns),
                              to, common->targetRuns);
    return result.replaceAllUsesWith(createUnitView(source, shape));
  }
}

static Value skipViews(Value value) {
  while (linalg::GenericOp view = asView(value.getDefiningOp()))
    value = view.getInputs()[0];
  return value;
}

/// Repeated scales are never computed, so a reshape has nothing to read.
static bool isRepetition(Value value) {
  return findRepeatedTensor(skipViews(value).getDefiningOp()) != nullptr;
}

/// A reshaped matrix could not be packed in panels.
bool ReshapeFolder::isPacked(Value value) {
  auto argument = dyn_cast<BlockArgument>(skipViews(value));
  return argument && function.getArgAttr(argument.getArgNumber(), kPackedAttr);
}

/// Whether a deep product would fill its vectors so badly with rows of `width`,
/// such as 7 pixels, that a copy costs less.
static bool wastesLanes(linalg::GenericOp product, const Extent &width) {
  constexpr int64_t kLanes = 16;
  auto [matrix, depth] = findExtent(product, product.getNumLoops() - 1);
  return width.isStatic() && width.value() < 2 * kLanes &&
         width.value() % kLanes != 0 &&
         staticShapeOf(matrix)[depth] >= 2 * kLanes;
}

/// Splits the loops of `nest` so that `operand` takes the shape `fine`.
bool ReshapeFolder::splitLoops(linalg::GenericOp nest, OpOperand &operand,
                               ArrayRef<Extent> fine, const Runs &runs) {
  std::vector<SymbolicShape> parts(nest.getNumLoops());
  SmallVector<Extent> wholes(nest.getNumLoops());
  for (auto [index, run, size] :
       llvm::zip(nest.getMatchingIndexingMap(&operand).getResults(), runs,
                 sizes.getShape(operand.get()))) {
    if (run.size() == 1)
      continue;
    auto loop = dyn_cast<AffineDimExpr>(index);
    if (!loop)
      return false;
    wholes[loop.getPosition()] = size;
    parts[loop.getPosition()] =
        SymbolicShape(fine.slice(run.front(), run.size()));
  }
  auto isSplit = [&](unsigned loop) { return !parts[loop].empty(); };
  SmallVector<unsigned> firstLoop = {0};
  for (const SymbolicShape &loop : parts)
    firstLoop.push_back(firstLoop.back() + std::max<size_t>(loop.size(), 1));
  unsigned numLoops = firstLoop.back();
  if (numLoops == nest.getNumLoops() || numLoops > kMostLoops ||
      nest->hasAttr(kKeepsLoopsAttr))
    return false;
  // A product or a row needs its sum in one loop, and an index needs its loop
  // whole.
  if (asContraction(nest) &&
      (!parts.back().empty() || (parts.size() > 1 && !parts.end()[-2].empty() &&
                                 wastesLanes(nest, parts.end()[-2].back()))))
    return false;
  if (!nest.getBody()->getOps<ChainedAddOp>().empty() && !parts.back().empty())
    return false;
  for (auto index : nest.getBody()->getOps<linalg::IndexOp>())
    if (isSplit(index.getDim()))
      return false;
  for (unsigned loop : llvm::seq(nest.getNumLoops()))
    if (isSplit(loop) && isWidenedAlong(nest, loop))
      return false;

  struct Split {
    SymbolicShape shape;
    Runs runs;
    SmallVector<AffineExpr> indices;
  };
  SmallVector<Split, 4> splits;
  for (auto [value, map] :
       llvm::zip(nest->getOperands(), nest.getIndexingMapsArray())) {
    Split &split = splits.emplace_back();
    for (auto [index, size] :
         llvm::zip(map.getResults(), sizes.getShape(value))) {
      size_t first = split.shape.size();
      auto dim = dyn_cast<AffineDimExpr>(index);
      unsigned loop = dim ? dim.getPosition() : 0;
      if (!dim || !isSplit(loop))
        split.shape.push_back(size);
      else if (size == wholes[loop] && !isPacked(value) &&
               !value.getDefiningOp<WindowsOp>() && !isRepetition(value))
        split.shape.append(parts[loop]);
      else
        return false;
      ReassociationIndices &run = split.runs.emplace_back();
      for (size_t i = first; i < split.shape.size(); ++i) {
        run.push_back(i);
        split.indices.push_back(
            dim ? builder.getAffineDimExpr(firstLoop[loop] + i - first)
                : index);
      }
    }
  }

  builder.setInsertionPoint(nest);
  SmallVector<Value> operands;
  SmallVector<AffineMap> maps;
  for (auto [value, split] : llvm::zip(nest->getOperands(), splits)) {
    Value reshaped = split.runs.size() == split.shape.size()
                         ? value
                         : tryReshape(value, split.shape);
    operands.push_back(reshaped ? reshaped
                                : createExpand(value, split.shape, split.runs));
    maps.push_back(
        AffineMap::get(numLoops, 0, split.indices, builder.getContext()));
  }
  unsigned numInputs = nest.getNumDpsInputs();
  linalg::GenericOp finer = rebuildNest(
      builder, nest, numLoops, ArrayRef(operands).take_front(numInputs),
      ArrayRef(maps).take_front(numInputs),
      ArrayRef(operands).drop_front(numInputs));
  finer.getRegion().takeBody(nest.getRegion());
  for (auto index : finer.getBody()->getOps<linalg::IndexOp>())
    index.setDim(firstLoop[index.getDim()]);
  for (auto [before, after] : llvm::zip(nest.getResults(), finer.getResults()))
    before.replaceAllUsesWith(createCollapse(record(after, splits.back().shape),
                                             sizes.getShape(before),
                                             splits.back().runs));
  nest.erase();
  return true;
}

/// A product needs its depth in one loop, and its bytes as they are. So an
/// image is flattened before it is widened.
static bool joinsDepthOfBytes(tensor::CollapseShapeOp collapse,
                              Operation *reader) {
  SmallVector<ReassociationIndices> runs = collapse.getReassociationIndices();
  return collapse.getType().getElementType().isInteger(8) && !runs.empty() &&
         runs.back().size() > 1 && asElementwise(reader) &&
         leadsToIntegerProduct(reader);
}

/// Moves each collapse down through the nests that read it.
bool ReshapeFolder::sinkCollapses() {
  bool changed = false;
  for (Operation &op : llvm::make_early_inc_range(function.front())) {
    if (isReshape(&op) && isReshape(op.getOperand(0).getDefiningOp())) {
      builder.setInsertionPoint(&op);
      Value result = op.getResult(0);
      if (Value direct = tryReshape(result, sizes.getShape(result)))
        result.replaceAllUsesWith(direct);
    }
    linalg::GenericOp nest = asNest(&op);
    if (!nest)
      continue;
    for (OpOperand &operand : op.getOpOperands()) {
      auto collapse = operand.get().getDefiningOp<tensor::CollapseShapeOp>();
      if (collapse && !joinsDepthOfBytes(collapse, nest) &&
          splitLoops(nest, operand, sizes.getShape(collapse.getSrc()),
                     collapse.getReassociationIndices())) {
        changed = true;
        break;
      }
    }
  }
  return changed;
}

/// Whether anything could be fused with the producer of `value`, once that has
/// the same shape. Heads that are only transposed, sliced or reduced are best
/// left a view of one wide product.
static bool invitesFusion(Value value) {
  bool invites = false;
  SmallVector<std::pair<Value, bool>> pending = {{value, true}};
  while (!pending.empty()) {
    auto [read, wasInOrder] = pending.pop_back_val();
    for (OpOperand &use : read.getUses()) {
      Operation *user = use.getOwner();
      linalg::GenericOp nest = asNest(user);
      if (isa<tensor::ExtractSliceOp, tensor::ConcatOp>(user) ||
          (nest && !asElementwise(nest) && !asContraction(nest)))
        return false;
      bool isInOrder = wasInOrder && (!asElementwise(user) ||
                                      findMisalignment(nest, use).empty());
      if (asView(user))
        pending.emplace_back(nest.getResult(0), isInOrder);
      else if (!asContraction(user) || !nest.isDpsInput(&use))
        invites |= isInOrder;
    }
  }
  return invites;
}

/// Whether it stands between a product of integers and what widens its factor.
static bool hidesBytes(tensor::ExpandShapeOp expand) {
  return asElementwise(expand.getSrc().getDefiningOp()) &&
         expand.getType().getElementType().isInteger(32) &&
         llvm::any_of(expand->getUsers(), leadsToIntegerProduct);
}

/// Moves each expansion up through the nest that it reads.
bool ReshapeFolder::hoistExpansions() {
  bool changed = false;
  auto pending =
      llvm::to_vector(function.front().getOps<tensor::ExpandShapeOp>());
  while (!pending.empty()) {
    tensor::ExpandShapeOp expand = pending.pop_back_val();
    auto source = dyn_cast<OpResult>(expand.getSrc());
    linalg::GenericOp nest = source ? asNest(source.getOwner()) : nullptr;
    if (!nest || expand->use_empty() ||
        llvm::any_of(source.getUsers(), llvm::IsaPred<func::ReturnOp>) ||
        (!asView(nest) && !invitesFusion(expand) && !hidesBytes(expand)))
      continue;
    SymbolicShape shape = sizes.getShape(expand);
    if (!refine(sizes.getShape(source), shape) ||
        !splitLoops(nest, *nest.getDpsInitOperand(source.getResultNumber()),
                    shape, expand.getReassociationIndices()))
      continue;
    changed = true;
    Value finer = expand.getSrc().getDefiningOp()->getOperand(0);
    expand.replaceAllUsesWith(finer);
    for (Value operand : finer.getDefiningOp()->getOperands())
      if (auto next = operand.getDefiningOp<tensor::ExpandShapeOp>())
        pending.push_back(next);
  }
  return changed;
}

void ReshapeFolder::run() {
  Block &block = function.front();
  // From the last, so that each chain is seen whole.
  for (Operation *op :
       llvm::to_vector(llvm::make_pointer_range(llvm::reverse(block)))) {
    if (!isReshape(op))
      continue;
    if (!op->use_empty())
      simplify(op);
    if (op->use_empty())
      op->erase();
  }
  for (bool changed = true; changed;) {
    changed = sinkCollapses();
    eraseUnusedOps(block);
    changed |= hoistExpansions();
    eraseUnusedOps(block);
  }
  cleanUp(block);
}

void foldReshapes(func::FuncOp function) {
  if (!function->hasAttr(kSizesAttr) || !function.getBody().hasOneBlock())
    return;
  // Each may bring a view next to what the other moves.
  do {
    if (llvm::none_of(function.front(),
                      [](Operation &op) { return isReshape(&op); }))
      continue;
    SizeAnalysis sizes(function);
    if (!sizes.getProblem())
      ReshapeFolder(function, sizes).run();
  } while (hoistSlices(function.front()));
}

} // namespace epifuse
