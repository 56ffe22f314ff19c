#include "RowsChain.h"

#include "epifuse/Dialect/Interface.h"
#include "epifuse/Dialect/QuantizedOps.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include <set>

using namespace mlir;

namespace epifuse {

/// Each member's arrays take room on the stack of a task.
constexpr size_t kMostMembers = 24;

using Member = RowsChain::Member;
/// For each dimension of an array, the row loop that it is.
using RowsOfArray = SmallVector<std::optional<unsigned>>;

const Member *RowsChain::findMember(Operation *op) const {
  const auto *found = llvm::find_if(
      members, [&](const Member &member) { return member.step == op; });
  return found == members.end() ? nullptr : found;
}

bool RowsChain::isNeededOutside(Value value) const {
  return llvm::any_of(value.getUsers(),
                      [&](Operation *user) { return !findMember(user); });
}

bool mayBePacked(Value weights) {
  if (auto matrix = weights.getDefiningOp<tensor::CollapseShapeOp>())
    weights = matrix.getSrc();
  auto argument = dyn_cast<BlockArgument>(weights);
  if (!argument)
    return weights.getDefiningOp<arith::ConstantOp>() != nullptr;
  return cast<func::FuncOp>(argument.getOwner()->getParentOp())
             .getArgAttr(argument.getArgNumber(), kPackedAttr) != nullptr;
}

/// The loops of `step` whose extent is not 1.
static SmallVector<unsigned> findLongLoops(StepOpInterface step) {
  SmallVector<unsigned> loops;
  for (auto [loop, extent] : llvm::enumerate(findLoopExtents(step)))
    if (extent.first && staticShapeOf(extent.first)[extent.second] != 1)
      loops.push_back(loop);
  return loops;
}

static RowsOfArray rowsOf(const Member &member, OpOperand &operand) {
  AffineMap map = StepOpInterface(member.step).getMapOf(operand);
  return llvm::map_to_vector(map.getResults(), [&](AffineExpr index) {
    auto loop = dyn_cast<AffineDimExpr>(index);
    return loop ? member.rowOf[loop.getPosition()] : std::nullopt;
  });
}

/// Takes the rows of `member` from those of an operand. False if they conflict.
static bool learnRows(Member &member, OpOperand &operand,
                      const RowsOfArray &rows) {
  AffineMap map = member.step.getMapOf(operand);
  member.rowOf.resize(map.getNumDims());
  for (auto [index, row] : llvm::zip_equal(map.getResults(), rows)) {
    auto loop = dyn_cast<AffineDimExpr>(index);
    if (!row)
      continue;
    if (!loop)
      return false;
    std::optional<unsigned> &known = member.rowOf[loop.getPosition()];
    if (known != row && (known || llvm::is_contained(member.rowOf, row)))
      return false;
    known = row;
  }
  return true;
}

static bool writesAllRows(const Member &member, unsigned rowLoops) {
  StepOpInterface step = member.step;
  return llvm::count_if(rowsOf(member, *step.getDpsInitOperand(0)),
                        [](auto row) { return row.has_value(); }) == rowLoops;
}

/// Whether `loop` runs over the last dimension of `operand` that is not 1.
static bool runsAlong(StepOpInterface step, OpOperand &operand, unsigned loop) {
  for (auto [index, size] : llvm::reverse(llvm::zip(
           step.getMapOf(operand).getResults(), staticShapeOf(operand.get()))))
    if (size != 1)
      return index.isFunctionOfDim(loop);
  return false;
}

/// Whether a loop has just one more loop than its rows, which is its last.
static bool admitLoop(Member &member, unsigned rowLoops) {
  auto nest = dyn_cast<linalg::GenericOp>(*member.step);
  if (!nest || findWindows(nest) || !writesAllRows(member, rowLoops) ||
      member.step.getRole(*nest.getDpsInitOperand(0)) != Role::Result)
    return false;
  for (unsigned loop : findLongLoops(member.step)) {
    bool isParallel = loop < nest.getNumParallelLoops();
    if (member.rowOf[loop] || (!isParallel && findPick(nest)))
      continue;
    if (member.along ||
        (isParallel &&
         !runsAlong(member.step, *nest.getDpsInitOperand(0), loop)))
      return false;
    member.along = loop;
  }
  return true;
}

static bool admitQuantize(Member &member, unsigned rowLoops) {
  if (!isa<QuantizeOp>(*member.step) || !writesAllRows(member, rowLoops))
    return false;
  unsigned depth = member.rowOf.size() - 2;
  member.along = depth;
  return llvm::all_of(findLongLoops(member.step), [&](unsigned loop) {
    return member.rowOf[loop].has_value() == (loop < depth);
  });
}

static bool admitProduct(Member &member, unsigned rowLoops, bool isFirst) {
  auto product = dyn_cast<MatmulOp>(*member.step);
  if (!product || findWindows(product) || !writesAllRows(member, rowLoops))
    return false;
  for (unsigned loop : findLongLoops(member.step))
    if (member.rowOf[loop].has_value() != (loop <= product.getRowLoop()))
      return false;
  for (OpOperand &weights : product.getRhsMutable())
    if (mayBePacked(weights.get()) &&
        llvm::any_of(rowsOf(member, weights),
                     [](auto row) { return row.has_value(); }))
      return false;
  member.along = isFirst ? product.getColumnLoop() : product.getDepthLoop();
  return true;
}

static std::optional<Member> matchSeed(linalg::GenericOp seed,
                                       unsigned &rowLoops) {
  StepOpInterface step = asStep(seed);
  if (!step || seed.getNumReductionLoops() != 1 || findPick(seed))
    return std::nullopt;
  Member member{step, RowsOfArray(seed.getNumLoops())};
  for (unsigned loop : findLongLoops(step))
    if (loop < seed.getNumParallelLoops())
      member.rowOf[loop] = rowLoops++;
  if (rowLoops == 0 || !admitLoop(member, rowLoops) || !member.along)
    return std::nullopt;
  for (OpOperand *input : seed.getDpsInputOperands())
    if (step.getMapOf(*input).isFunctionOfDim(*member.along) &&
        !runsAlong(step, *input, *member.along))
      return std::nullopt;
  return member;
}

/// Whether `member` and its neighbours take the same dimensions for the rows.
static bool agreesOnRows(const RowsChain &chain, const Member &member) {
  auto agree = [](const Member &writer, const Member &reader, OpOperand &use) {
    StepOpInterface step = writer.step;
    return rowsOf(writer, *step.getDpsInitOperand(0)) == rowsOf(reader, use);
  };
  for (OpOperand &use : member.step->getUses())
    if (const Member *reader = chain.findMember(use.getOwner());
        reader && !agree(member, *reader, use))
      return false;
  return llvm::all_of(member.step->getOpOperands(), [&](OpOperand &use) {
    const Member *writer = chain.findMember(use.get().getDefiningOp());
    return !writer || agree(*writer, member, use);
  });
}

/// `step` as the producer of what members read, if only they need it before
/// `seed`.
static std::optional<Member> matchProducer(const RowsChain &chain,
                                           StepOpInterface step,
                                           Operation *seed, bool hasProduct) {
  Member member{step};
  for (OpResult result : step->getResults())
    for (OpOperand &use : result.getUses()) {
      const Member *reader = chain.findMember(use.getOwner());
      if (!reader && use.getOwner()->isBeforeInBlock(seed))
        return std::nullopt;
      if (reader && (isa<MatmulOp>(use.getOwner()) ||
                     StepOpInterface(reader->step).mayFail() ||
                     !learnRows(member, *step.getTiedOpOperand(result),
                                rowsOf(*reader, use))))
        return std::nullopt;
    }
  if (agreesOnRows(chain, member) &&
      (admitLoop(member, chain.rowLoops) ||
       (!hasProduct && admitProduct(member, chain.rowLoops, /*isFirst=*/true))))
    return member;
  return std::nullopt;
}

namespace {
struct IsEarlier {
  bool operator()(Operation *x, Operation *y) const {
    return x->isBeforeInBlock(y);
  }
};
} // namespace

/// Returns whether a product was found.
static bool growBackward(RowsChain &chain) {
  Operation *seed = chain.members.front().step;
  bool hasProduct = false;
  std::set<Operation *, IsEarlier> pending;
  for (Operation *last = seed; chain.members.size() < kMostMembers / 2;) {
    if (last && !isa<MatmulOp>(last))
      for (Value operand : last->getOperands())
        if (StepOpInterface producer = asStep(operand.getDefiningOp()))
          pending.insert(producer);
    if (pending.empty())
      break;
    auto step = cast<StepOpInterface>(
        pending.extract(std::prev(pending.end())).value());
    std::optional<Member> member = matchProducer(chain, step, seed, hasProduct);
    last = member ? step.getOperation() : nullptr;
    if (!member)
      continue;
    hasProduct |= isa<MatmulOp>(last);
    chain.members.insert(chain.members.begin(), *member);
  }
  return hasProduct;
}

/// `step` as a reader of members. A second product is taken only where that
/// keeps everything before it out of memory.
static std::optional<Member>
matchConsumer(const RowsChain &chain, StepOpInterface step, bool hasProduct) {
  Member member{step};
  bool isProduct = isa<MatmulOp>(*step);
  if (step.mayFail() || (isProduct && !hasProduct))
    return std::nullopt;
  for (OpOperand &operand : step->getOpOperands()) {
    const Member *writer = chain.findMember(operand.get().getDefiningOp());
    if (!writer)
      continue;
    StepOpInterface producer = writer->step;
    if ((isProduct && step.getRole(operand) != Role::Left) ||
        !learnRows(member, operand,
                   rowsOf(*writer, *producer.getDpsInitOperand(0))))
      return std::nullopt;
  }
  if (!agreesOnRows(chain, member))
    return std::nullopt;
  if (!isProduct)
    return admitLoop(member, chain.rowLoops) ||
                   admitQuantize(member, chain.rowLoops)
               ? std::optional(member)
               : std::nullopt;
  for (const Member &earlier : chain.members)
    for (Operation *user : earlier.step->getUsers())
      if (user != step && !chain.findMember(user))
        return std::nullopt;
  return admitProduct(member, chain.rowLoops, /*isFirst=*/false)
             ? std::optional(member)
             : std::nullopt;
}

static void growForward(RowsChain &chain, bool hasProduct) {
  DenseSet<Operation *> readers;
  for (const Member &member : chain.members)
    for (Operation *user : member.step->getUsers())
      if (!chain.findMember(user))
        readers.insert(user);
  // The readers of members and of followers.
  std::set<Operation *, IsEarlier> pending(readers.begin(), readers.end());
  while (!readers.empty() && chain.members.size() < kMostMembers) {
    Operation *op = pending.extract(pending.begin()).value();
    pending.insert(op->user_begin(), op->user_end());
    readers.erase(op);
    bool follows = llvm::any_of(op->getOperands(), [&](Value operand) {
      return chain.followers.contains(operand.getDefiningOp());
    });
    StepOpInterface step = asStep(op);
    std::optional<Member> member;
    if (step && !follows)
      member = matchConsumer(chain, step, hasProduct);
    if (!member && !step && !isKnownOp(op))
      return;
    if (!member) {
      chain.followers.insert(op);
      continue;
    }
    chain.members.push_back(*member);
    if (isa<MatmulOp>(op))
      return;
    readers.insert_range(op->getUsers());
  }
}

std::optional<RowsChain> RowsChain::around(linalg::GenericOp seed) {
  RowsChain chain;
  std::optional<Member> first = matchSeed(seed, chain.rowLoops);
  if (!first)
    return std::nullopt;
  chain.members.push_back(*first);
  growForward(chain, growBackward(chain));
  if (chain.members.size() == 1)
    return std::nullopt;
  return chain;
}

} // namespace epifuse
