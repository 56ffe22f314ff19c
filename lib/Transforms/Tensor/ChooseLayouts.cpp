// Keeps images channels-last between the convolutions and pools that a front
// end has wrapped in transposes. The transpose after one is not carried out,
// but remembered as the layout of its result. Each op that reads such a value
// is rewritten to work on it as it is stored, and passes the layout on, until
// the next transpose cancels it. Every value also keeps the form that the
// program gave it, as a view, which costs nothing unless something reads it.

#include "BodyBuilder.h"
#include "Factor.h"
#include "Layout.h"
#include "Nest.h"
#include "Transforms.h"
#include "epifuse/Transforms/SizeAnalysis.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;

namespace epifuse {

namespace {

struct Stored {
  Value tensor;
  Layout layout;
};

/// A layout whose parts are aligned with the loops of a nest, or with the axes
/// of a tensor.
struct Aligned {
  Layout layout;
  SmallVector<Parts> runs;
};

/// For each stored axis, the program's axis that it is. One of size 1 has none.
using AxisOrder = SmallVector<std::optional<unsigned>>;

class LayoutChooser {
public:
  LayoutChooser(func::FuncOp function, SizeAnalysis &sizes)
      : sizes(sizes), b(function.getLoc(), function.getContext()) {}
  void visit(Operation *op, bool leavesChannelsLast);

private:
  Value record(Value tensor, ArrayRef<Extent> shape);
  Value createEmpty(Value like, ArrayRef<Extent> shape);
  Value reshape(Value tensor, ArrayRef<Extent> shape);
  Value createView(Value tensor, const Layout &layout, ArrayRef<unsigned> from,
                   ArrayRef<unsigned> to);
  Stored find(Value value) const;
  std::optional<Aligned> findAligned(Value value) const;
  Value arrange(Stored from, Layout to);
  void replace(Value result, const Stored &stored);

  OpOperand *findLeader(linalg::GenericOp nest) const;
  Aligned layOutLoops(linalg::GenericOp nest, OpOperand &leader,
                      const Aligned &own) const;
  Value arrangeOperand(Value operand, AffineMap map, const Aligned &loops,
                       ArrayRef<unsigned> axes);
  void rewrite(linalg::GenericOp nest, const Aligned &loops);
  void visitNest(linalg::GenericOp nest, bool leavesChannelsLast);
  std::optional<AxisOrder> findOrder(Value value) const;
  void visitSlice(tensor::ExtractSliceOp slice);
  void visitConcat(tensor::ConcatOp concat);

  SizeAnalysis &sizes;
  ImplicitLocOpBuilder b;
  /// The values that are not stored in the program's order.
  DenseMap<Value, Stored> reordered;
};

} // namespace

Value LayoutChooser::record(Value tensor, ArrayRef<Extent> shape) {
  sizes.setShape(tensor, shape);
  return tensor;
}

Value LayoutChooser::createEmpty(Value like, ArrayRef<Extent> shape) {
  return record(tensor::EmptyOp::create(b,
                                        sizes.materialize(b, b.getLoc(), shape),
                                        getElementTypeOrSelf(like)),
                shape);
}

/// Through one axis, as front ends do. The next pass shortens that.
Value LayoutChooser::reshape(Value tensor, ArrayRef<Extent> shape) {
  SymbolicShape own = sizes.getShape(tensor);
  if (llvm::equal(own, shape))
    return tensor;
  if (own.empty() || shape.empty())
    return record(createCopy(b, b.getLoc(), tensor, createEmpty(tensor, shape))
                      .getResult(0),
                  shape);
  auto allOf = [](ArrayRef<Extent> axes) {
    return SmallVector<ReassociationIndices>{
        llvm::to_vector<2>(llvm::seq<int64_t>(std::ssize(axes)))};
  };
  if (own.size() > 1)
    tensor = record(tensor::CollapseShapeOp::create(b, tensor, allOf(own)),
                    productOf(own));
  if (shape.size() == 1)
    return tensor;
  return record(tensor::ExpandShapeOp::create(
                    b, getTensorType(shape, getElementTypeOrSelf(tensor)),
                    tensor, allOf(shape),
                    sizes.materialize(b, b.getLoc(), shape)),
                shape);
}

/// Transposes `tensor` from one order of parts to another, and repeats it along
/// those that it lacks.
Value LayoutChooser::createView(Value tensor, const Layout &layout,
                                ArrayRef<unsigned> from,
                                ArrayRef<unsigned> to) {
  if (from == to)
    return tensor;
  tensor = reshape(tensor, layout.sizesOf(from));
  auto indices = llvm::map_to_vector(from, [&](unsigned part) {
    return b.getAffineDimExpr(llvm::find(to, part) - to.begin());
  });
  SymbolicShape shape = layout.sizesOf(to);
  linalg::GenericOp view =
      createNest(b, b.getLoc(), to.size(), tensor,
                 AffineMap::get(to.size(), 0, indices, b.getContext()),
                 createEmpty(tensor, shape));
  OpBuilder::InsertionGuard guard(b);
  Type type = getElementTypeOrSelf(tensor);
  Block *body = b.createBlock(&view.getRegion(), {}, {type, type},
                              {b.getLoc(), b.getLoc()});
  linalg::YieldOp::create(b, body->getArgument(0));
  return record(view.getResult(0), shape);
}

Stored LayoutChooser::find(Value value) const {
  if (auto found = reordered.find(value); found != reordered.end())
    return found->second;
  // A signal is reshaped from the image of one row that the next window needs.
  Layout layout = Layout::inOrder(sizes.getShape(value));
  Value source = value;
  while (isReshape(source.getDefiningOp()))
    source = source.getDefiningOp()->getOperand(0);
  if (Layout before = Layout::inOrder(sizes.getShape(source));
      before.parts == layout.parts && before.axes.size() > layout.axes.size())
    return {source, before};
  return {value, layout};
}

std::optional<Aligned> LayoutChooser::findAligned(Value value) const {
  Layout layout = find(value).layout;
  std::optional<SmallVector<Parts>> runs = layout.align(sizes.getShape(value));
  return runs ? std::optional(Aligned{layout, *runs}) : std::nullopt;
}

Value LayoutChooser::arrange(Stored from, Layout to) {
  // Without common parts, the way leads through the program's order.
  if (Layout finer = from.layout;
      finer.align(to.parts) && to.align(finer.parts) && to.parts == finer.parts)
    from.layout = finer;
  else
    from = {createView(from.tensor, from.layout, from.layout.storedOrder(),
                       Layout::inOrder(from.layout.parts).storedOrder()),
            Layout::inOrder(to.parts)};
  return reshape(
      createView(from.tensor, to, from.layout.storedOrder(), to.storedOrder()),
      to.storedShape());
}

void LayoutChooser::replace(Value result, const Stored &stored) {
  SymbolicShape shape = sizes.getShape(result);
  Value asWritten = arrange(stored, Layout::inOrder(shape));
  // A product's vectors run along its last axis, which must not become a 1.
  bool isOnePixel = asWritten != stored.tensor &&
                    !stored.layout.parts.empty() && shape.back() == 1;
  if (!stored.layout.isInOrder() || isOnePixel)
    reordered[asWritten] = stored;
  result.replaceAllUsesWith(asWritten);
}

/// The input whose layout a nest takes: the widest, and of those the simplest.
OpOperand *LayoutChooser::findLeader(linalg::GenericOp nest) const {
  OpOperand *leader = nullptr;
  std::pair<int64_t, int64_t> best;
  for (OpOperand *input : nest.getDpsInputOperands()) {
    std::optional<Aligned> own = reordered.contains(input->get())
                                     ? findAligned(input->get())
                                     : std::nullopt;
    if (!own)
      continue;
    std::pair<int64_t, int64_t> score(
        llvm::count_if(own->runs, std::not_fn(&Parts::empty)),
        -std::ssize(own->layout.parts));
    if (!leader || score > best)
      std::tie(leader, best) = std::pair(input, score);
  }
  return leader;
}

/// Extends the layout of `leader` to all loops.
Aligned LayoutChooser::layOutLoops(linalg::GenericOp nest, OpOperand &leader,
                                   const Aligned &own) const {
  AffineMap map = nest.getMatchingIndexingMap(&leader);
  Aligned loops{{{}, own.layout.axes}, SmallVector<Parts>(nest.getNumLoops())};
  Layout &layout = loops.layout;
  Parts renumbered(own.layout.parts.size());
  Parts missing;
  for (auto [loop, run] : llvm::enumerate(loops.runs)) {
    auto add = [&](const Extent &size) {
      run.push_back(layout.parts.size());
      layout.parts.push_back(size);
      return run.back();
    };
    if (std::optional<unsigned> dim =
            map.getResultPosition(getAffineDimExpr(loop, map.getContext()))) {
      for (unsigned part : own.runs[*dim])
        renumbered[part] = add(own.layout.parts[part]);
    } else if (auto [operand, dim] = findExtent(nest, loop);
               operand && sizes.getShape(operand)[dim] != 1) {
      missing.push_back(add(sizes.getShape(operand)[dim]));
    }
  }
  for (Parts &axis : layout.axes)
    for (unsigned &part : axis)
      part = renumbered[part];

  // What a lookup picks stands where its table's axis was. Any other new axis
  // follows the one before it, but leaves the channels last.
  const Parts &picked = loops.runs.back();
  bool replacesAxis = findPick(nest) && !picked.empty() &&
                      !llvm::is_contained(missing, picked[0]);
  for (unsigned part : missing) {
    size_t place = 0;
    if (replacesAxis)
      place = layout.axisOf(picked[0]);
    else if (part != 0)
      place =
          std::min<size_t>(layout.axisOf(part - 1) + 1, layout.axes.size() - 1);
    layout.axes.insert(layout.axes.begin() + place, Parts{part});
  }
  return loops;
}

/// The parts of the loops that an operand runs along, in its own order.
static Parts partsOf(AffineMap map, const Aligned &loops) {
  Parts parts;
  for (AffineExpr index : map.getResults())
    if (auto loop = dyn_cast<AffineDimExpr>(index))
      parts.append(loops.runs[loop.getPosition()]);
  return parts;
}

/// `operand` with the stored `axes` of the loops. Where it has only some parts
/// of one, as a group's mean has of the channels, it is repeated to fill it.
Value LayoutChooser::arrangeOperand(Value operand, AffineMap map,
                                    const Aligned &loops,
                                    ArrayRef<unsigned> axes) {
  Parts own = partsOf(map, loops);
  Layout wanted{loops.layout.sizesOf(own), {}};
  Layout filled{loops.layout.parts, {}};
  Parts present;
  for (unsigned axis : axes) {
    Parts &numbers = wanted.axes.emplace_back();
    for (unsigned part : filled.axes.emplace_back(loops.layout.axes[axis]))
      if (const unsigned *found = llvm::find(own, part); found != own.end()) {
        numbers.push_back(found - own.begin());
        present.push_back(part);
      }
  }
  return reshape(createView(arrange(find(operand), wanted), filled, present,
                            filled.storedOrder()),
                 filled.storedShape());
}

/// Whether the channels are in groups that are too short for vectors.
static bool hasNarrowGroups(const Layout &layout) {
  constexpr int64_t kLanes = 16;
  if (layout.axes.empty() || layout.axes.back().size() < 2)
    return false;
  const Extent &group = layout.parts[layout.axes.back().back()];
  return group.isStatic() && group.value() < kLanes;
}

void LayoutChooser::rewrite(linalg::GenericOp nest, const Aligned &loops) {
  const Layout &layout = loops.layout;
  // The new loops are stored axes. The reductions keep their order.
  Parts reduced;
  for (const Parts &run :
       llvm::drop_begin(loops.runs, nest.getNumParallelLoops()))
    if (!run.empty())
      reduced.push_back(layout.axisOf(run[0]));
  Parts axisOfLoop;
  Layout written{
      layout.sizesOf(partsOf(nest.getIndexingMapsArray().back(), loops)), {}};
  for (auto [axis, parts] : llvm::enumerate(layout.axes))
    if (!llvm::is_contained(reduced, axis)) {
      axisOfLoop.push_back(axis);
      written.axes.push_back(parts);
    }
  axisOfLoop.append(reduced);
  auto loopOf = [&](unsigned axis) {
    return b.getAffineDimExpr(llvm::find(axisOfLoop, axis) -
                              axisOfLoop.begin());
  };

  SmallVector<Value> operands;
  SmallVector<AffineMap> maps;
  for (OpOperand &operand : nest->getOpOperands()) {
    AffineMap map = nest.getMatchingIndexingMap(&operand);
    Parts own = partsOf(map, loops);
    Parts axes;
    for (auto [axis, parts] : llvm::enumerate(layout.axes))
      if (parts.empty() ||
          std::ranges::find_first_of(parts, own) != parts.end())
        axes.push_back(axis);
    auto indices = llvm::map_to_vector(axes, loopOf);
    Value value = operand.get();
    if (nest.isDpsInit(&operand) && !readsOperand(nest, operand))
      value = createEmpty(value, written.storedShape());
    else if (nest.isDpsInit(&operand) || !own.empty())
      value = arrangeOperand(value, map, loops, axes);
    else
      indices.assign(map.getNumResults(), b.getAffineConstantExpr(0));
    operands.push_back(value);
    maps.push_back(
        AffineMap::get(axisOfLoop.size(), 0, indices, b.getContext()));
  }

  unsigned numInputs = nest.getNumDpsInputs();
  linalg::GenericOp moved =
      createNest(b, b.getLoc(), axisOfLoop.size(),
                 ArrayRef(operands).take_front(numInputs),
                 ArrayRef(maps).take_front(numInputs),
                 ArrayRef(operands).drop_front(numInputs));
  if (hasNarrowGroups(written))
    moved->setAttr(kKeepsLoopsAttr, b.getUnitAttr());
  moved.getRegion().takeBody(nest.getRegion());
  for (auto index :
       llvm::to_vector(moved.getBody()->getOps<linalg::IndexOp>())) {
    const Parts &run = loops.runs[index.getDim()];
    OpBuilder inner(index);
    index.replaceAllUsesWith(
        createPosition(inner, index.getLoc(),
                       run.empty() ? b.getAffineConstantExpr(0)
                                   : loopOf(layout.axisOf(run[0]))));
    index.erase();
  }
  for (auto [before, after] : llvm::zip(nest.getResults(), moved.getResults()))
    replace(before, {record(after, written.storedShape()), written});
}

void LayoutChooser::visitNest(linalg::GenericOp nest, bool leavesChannelsLast) {
  OpOperand *leader = findLeader(nest);
  if (!leader && leavesChannelsLast && !reordered.contains(nest.getInputs()[0]))
    leader = nest.getDpsInputOperand(0);
  std::optional<Aligned> own =
      leader ? findAligned(leader->get()) : std::nullopt;
  if (!own)
    return;
  Aligned loops = layOutLoops(nest, *leader, *own);
  if (asView(nest) && loops.layout.parts.size() == own->layout.parts.size()) {
    replace(nest.getResult(0), {find(leader->get()).tensor, loops.layout});
    return nest.erase();
  }

  // A product needs its bytes as they are, with its depth in one loop.
  if (asElementwise(nest) && !loops.runs.empty() &&
      loops.runs.back().size() > 1 && leadsToIntegerProduct(nest))
    return;

  // A reduction needs its loop whole, and so does a position.
  ArrayRef reductions =
      ArrayRef(loops.runs).drop_front(nest.getNumParallelLoops());
  Parts order = loops.layout.storedOrder();
  for (const Parts &run : reductions)
    loops.layout.isolate(run);
  if (!reductions.empty() &&
      (llvm::all_of(reductions, std::mem_fn(&Parts::empty)) ||
       (!findPick(nest) && loops.layout.storedOrder() != order))) {
    // It takes a copy in the program's order, which the ops after it share.
    reordered.erase(leader->get());
    return;
  }
  for (auto index : nest.getBody()->getOps<linalg::IndexOp>())
    loops.layout.isolate(loops.runs[index.getDim()]);
  rewrite(nest, loops);
  nest.erase();
}

/// The order in which to store the whole axes of `value`, if not the program's.
std::optional<AxisOrder> LayoutChooser::findOrder(Value value) const {
  std::optional<Aligned> own =
      reordered.contains(value) ? findAligned(value) : std::nullopt;
  if (!own)
    return std::nullopt;
  for (const Parts &run : own->runs)
    own->layout.isolate(run);
  AxisOrder order(own->layout.axes.size());
  for (auto [axis, run] : llvm::enumerate(own->runs))
    if (!run.empty())
      order[own->layout.axisOf(run[0])] = axis;
  return order;
}

static Layout layOut(ArrayRef<Extent> shape, const AxisOrder &order) {
  Layout plain = Layout::inOrder(shape);
  return {plain.parts, llvm::map_to_vector(order, [&](auto axis) {
            return axis ? plain.axes[*axis] : Parts();
          })};
}

void LayoutChooser::visitSlice(tensor::ExtractSliceOp slice) {
  Value source = slice.getSource();
  std::optional<AxisOrder> order = findOrder(source);
  if (!order)
    return;
  // An axis of size 1 has no place in the order, and so must be taken whole.
  for (auto [axis, size] : llvm::enumerate(sizes.getShape(slice)))
    if (!llvm::is_contained(*order, axis) &&
        (size != 1 || !isZeroInteger(slice.getMixedOffsets()[axis])))
      return;
  auto inOrder = [&](ArrayRef<OpFoldResult> byAxis, int64_t otherwise) {
    return llvm::map_to_vector(*order, [&](auto axis) {
      return axis ? byAxis[*axis] : b.getIndexAttr(otherwise);
    });
  };
  Layout layout = layOut(sizes.getShape(slice), *order);
  Value moved = tensor::ExtractSliceOp::create(
      b, arrange(find(source), layOut(sizes.getShape(source), *order)),
      inOrder(slice.getMixedOffsets(), 0), inOrder(slice.getMixedSizes(), 1),
      inOrder(slice.getMixedStrides(), 1));
  replace(slice, {record(moved, layout.storedShape()), layout});
}

void LayoutChooser::visitConcat(tensor::ConcatOp concat) {
  for (Value leader : concat.getInputs()) {
    AxisOrder order = findOrder(leader).value_or(AxisOrder());
    auto *joined = llvm::find(order, concat.getDim());
    if (joined == order.end())
      continue;
    auto pieces = llvm::map_to_vector(concat.getInputs(), [&](Value piece) {
      return arrange(find(piece), layOut(sizes.getShape(piece), order));
    });
    Layout layout = layOut(sizes.getShape(concat), order);
    Value moved = tensor::ConcatOp::create(b, joined - order.begin(), pieces);
    return replace(concat, {record(moved, layout.storedShape()), layout});
  }
}

void LayoutChooser::visit(Operation *op, bool leavesChannelsLast) {
  auto canMove = [](Value value) {
    return !isa<ShapedType>(value.getType()) ||
           (isStorable(value) && !llvm::is_contained(staticShapeOf(value), 0));
  };
  if (!llvm::all_of(op->getOperands(), canMove) ||
      !llvm::all_of(op->getResults(), canMove))
    return;
  b.setInsertionPoint(op);
  b.setLoc(op->getLoc());
  if (isReshape(op) && reordered.contains(op->getOperand(0)))
    reordered.try_emplace(op->getResult(0), find(op->getOperand(0)));
  else if (auto slice = dyn_cast<tensor::ExtractSliceOp>(op))
    visitSlice(slice);
  else if (auto concat = dyn_cast<tensor::ConcatOp>(op))
    visitConcat(concat);
  else if (linalg::GenericOp nest = asNest(op); nest && !asContraction(nest))
    visitNest(nest, leavesChannelsLast);
}

/// Whether a contraction has the same weights for every pixel of a batch.
static bool isConvolution(linalg::GenericOp product) {
  return product.getNumParallelLoops() >= 4 &&
         llvm::any_of(product.getIndexingMapsArray(), [](AffineMap map) {
           return map.isFunctionOfDim(map.getNumDims() - 1) &&
                  llvm::none_of(llvm::seq(3U), [&](unsigned loop) {
                    return map.isFunctionOfDim(loop);
                  });
         });
}

/// The transposes that put the channels of a convolution or a pool first.
static DenseSet<Operation *> findExits(Block &block) {
  DenseSet<Operation *> images;
  DenseSet<Operation *> exits;
  for (Operation &op : block) {
    linalg::GenericOp product = asContraction(&op);
    bool readsImage = llvm::any_of(op.getOperands(), [&](Value operand) {
      return isa<ShapedType>(operand.getType()) &&
             images.contains(operand.getDefiningOp());
    });
    if (product ? isConvolution(product) : readsImage || isa<WindowsOp>(op))
      images.insert(&op);
    if (linalg::GenericOp view = readsImage ? asView(&op) : nullptr) {
      AffineMap map = view.getIndexingMapsArray()[0];
      if (map.getNumResults() >= 3 &&
          map.getResults().back().isFunctionOfDim(1))
        exits.insert(view);
    }
  }
  return exits;
}

void chooseLayouts(func::FuncOp function) {
  Block &block = function.front();
  DenseSet<Operation *> exits = findExits(block);
  if (exits.empty())
    return;
  SizeAnalysis sizes(function);
  if (sizes.getProblem())
    return;
  LayoutChooser chooser(function, sizes);
  for (Operation *op : llvm::to_vector(llvm::make_pointer_range(block))) {
    // An upsampling next to it would split its rows into pairs of pixels.
    if (linalg::GenericOp product = asContraction(op);
        product && isConvolution(product))
      op->setAttr(kKeepsLoopsAttr, UnitAttr::get(op->getContext()));
    chooser.visit(op, exits.contains(op));
  }
  cleanUp(block);
}

} // namespace epifuse
