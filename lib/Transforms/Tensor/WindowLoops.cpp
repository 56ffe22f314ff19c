#include "WindowLoops.h"

#include "Nest.h"
#include "epifuse/Dialect/Interface.h"

#include "mlir/IR/IRMapping.h"

using namespace mlir;

namespace epifuse {

bool isWindowLoop(Operation *op) {
  OpOperand *windows = findWindows(op);
  linalg::GenericOp nest = windows ? asNest(op) : nullptr;
  return nest && nest.getNumResults() == 1 && nest.getNumParallelLoops() == 4 &&
         nest.getMatchingIndexingMap(windows) ==
             AffineMap::getPermutationMap(ArrayRef<unsigned>{0, 1, 2, 4, 3},
                                          op->getContext()) &&
         isOneInteger(
             windows->get().getDefiningOp<WindowsOp>().getWindow().back());
}

/// The one loop that reads `result`, if it can do so in registers. Not every
/// target has vectors of 64-bit integers.
static linalg::GenericOp findEpilogue(Value result) {
  if (result.use_empty() || !llvm::all_equal(result.getUsers()))
    return {};
  linalg::GenericOp next = asElementwise(*result.user_begin());
  auto isWide = [](Type type) { return type.isIndex() || type.isInteger(64); };
  if (!next || llvm::any_of(*next.getBody(), [&](Operation &op) {
        return llvm::any_of(op.getOperandTypes(), isWide);
      }))
    return {};
  ArrayRef<int64_t> shape = staticShapeOf(result);
  for (OpOperand &use : result.getUses())
    for (auto [loop, index] :
         llvm::enumerate(next.getMatchingIndexingMap(&use).getResults()))
      if (shape[loop] != 1 && !index.isFunctionOfDim(loop))
        return {};
  return staticShapeOf(next.getResult(0)) == shape ? next : nullptr;
}

static void finish(linalg::GenericOp reduction, TypedAttr start,
                   linalg::GenericOp epilogue) {
  linalg::GenericOp last = epilogue ? epilogue : reduction;
  ImplicitLocOpBuilder b(reduction.getLoc(), last);
  Value reduced = reduction.getResult(0);
  AffineMap written = reduction.getIndexingMapsArray().back();

  auto body = std::make_unique<Block>();
  IRMapping copies;
  SmallVector<Value> inputs;
  SmallVector<AffineMap> maps;
  auto read = [&](OpOperand *input, AffineMap map) {
    inputs.push_back(input->get());
    maps.push_back(map);
    BlockArgument element = cast<linalg::GenericOp>(input->getOwner())
                                .getMatchingBlockArgument(input);
    copies.map(element, body->addArgument(element.getType(), b.getLoc()));
  };
  auto copyBody = [&](linalg::GenericOp nest) {
    for (Operation &op : nest.getBody()->without_terminator())
      b.clone(op, copies);
    return copies.lookup(nest.getBody()->back().getOperand(0));
  };

  b.setInsertionPointToEnd(body.get());
  for (OpOperand *input : reduction.getDpsInputOperands())
    read(input, reduction.getMatchingIndexingMap(input));
  Value first = arith::ConstantOp::create(b, start);
  copies.map(reduction.getBody()->getArguments().back(),
             CarriedOp::create(b, first).getResult());
  Value element = TotalOp::create(b, copyBody(reduction));
  if (epilogue) {
    for (OpOperand *input : epilogue.getDpsInputOperands())
      if (input->get() == reduced)
        copies.map(epilogue.getMatchingBlockArgument(input), element);
      else
        read(input, epilogue.getMatchingIndexingMap(input).compose(written));
    element = copyBody(epilogue);
  }
  linalg::YieldOp::create(b, element);
  body->addArgument(element.getType(), b.getLoc());

  b.setInsertionPoint(last);
  linalg::GenericOp loop =
      createNest(b, b.getLoc(), reduction.getNumLoops(), inputs, maps,
                 createEmptyLike(b, b.getLoc(), last.getResult(0)));
  loop.getRegion().push_back(body.release());
  loop->setAttr(kUnfusedAttr,
                b.getStringAttr("reduces the windows of each channel"));
  last->replaceAllUsesWith(loop);
}

void finishWindowLoops(Block &block, bool fuseEpilogues) {
  for (linalg::GenericOp nest :
       llvm::to_vector(block.getOps<linalg::GenericOp>())) {
    if (!isWindowLoop(nest) || findTotal(nest))
      continue;
    if (TypedAttr start = matchUniform(nest.getOutputs()[0]))
      finish(nest, start,
             fuseEpilogues ? findEpilogue(nest.getResult(0)) : nullptr);
  }
  eraseUnusedOps(block);
}

/// Whether the rows of `product` are pixels that follow each other.
static bool readsAsLeftMatrix(MatmulOp product, OpOperand &use) {
  if (use.getOperandNumber() != 0)
    return false;
  AffineMap map = product.getIndexingMap(use);
  ArrayRef<int64_t> shape = staticShapeOf(use.get());
  for (unsigned axis : {WindowsOp::Across, WindowsOp::Down, WindowsOp::Batch})
    if (shape[axis] != 1)
      return map.getResult(axis).isFunctionOfDim(product.getRowLoop()) &&
             map.getResult(WindowsOp::Depth)
                 .isFunctionOfDim(product.getDepthLoop());
  return !map.getResult(WindowsOp::Group).isFunctionOfDim(product.getRowLoop());
}

LogicalResult checkReaders(WindowsOp windows) {
  for (OpOperand &use : windows->getUses()) {
    Operation *step = use.getOwner();
    auto product = dyn_cast<MatmulOp>(step);
    if (product ? !readsAsLeftMatrix(product, use)
                : findWindows(step) != &use || !isWindowLoop(step) ||
                      !findTotal(step))
      return emitError(step->getLoc())
             << "'" << step->getName()
             << "' cannot read windows; accepted are the left matrix of a "
                "product, and a reduction of each channel's window";
  }
  return success();
}

} // namespace epifuse
