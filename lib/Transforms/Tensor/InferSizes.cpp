#include "Nest.h"
#include "Transforms.h"
#include "epifuse/Dialect/Interface.h"
#include "epifuse/Sizes/Materialize.h"
#include "epifuse/Transforms/SizeAnalysis.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Tensor/Utils/Utils.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/StringSet.h"

using namespace mlir;

namespace epifuse {

static void inlineTakenBranches(const SizeAnalysis &sizes) {
  for (Block *taken : sizes.getTakenBranches()) {
    Operation *branch = taken->getParentOp();
    branch->replaceAllUsesWith(taken->back().getOperands());
    taken->back().erase();
    branch->getBlock()->getOperations().splice(branch->getIterator(),
                                               taken->getOperations());
    branch->erase();
  }
}

static void assertConditions(Block &block, const SizeAnalysis &sizes) {
  auto builder = OpBuilder::atBlockBegin(&block);
  auto compute = [&](Location loc, const Extent &size) {
    return getValueOrCreateConstantIndexOp(
        builder, loc, sizes.materialize(builder, loc, size));
  };
  auto assertEqual = [&](Location loc, Value a, Value b, StringRef message) {
    cf::AssertOp::create(
        builder, loc,
        arith::CmpIOp::create(builder, loc, arith::CmpIPredicate::eq, a, b),
        message);
  };

  SmallVector<Extent> whole;
  for (Operation &op : block)
    for (Value result : op.getResults())
      for (const Extent &size : sizes.getShape(result)) {
        if (size.divisor == 1 || llvm::is_contained(whole, size))
          continue;
        whole.push_back(size);
        Location loc = op.getLoc();
        Value dividend = compute(loc, size.dividend());
        Value remainder = arith::RemUIOp::create(builder, loc, dividend,
                                                 compute(loc, {size.divisor}));
        assertEqual(loc, remainder, compute(loc, {0}),
                    "a size that is split must be a multiple of " +
                        std::to_string(size.divisor));
      }
  for (const auto &[left, right, op] : sizes.getConditions()) {
    Value expected = compute(op->getLoc(), left);
    assertEqual(
        op->getLoc(), expected, compute(op->getLoc(), right),
        isReshape(op)
            ? "a reshape must keep the number of elements"
            : "a computed size must be that of the arrays it is used with");
  }
}

/// A slice that drops sizes of 1 becomes one that keeps them, and a reshape.
static void keepRank(tensor::ExtractSliceOp slice) {
  llvm::SmallBitVector dropped = slice.getDroppedDims();
  if (dropped.none())
    return;
  ImplicitLocOpBuilder b(slice.getLoc(), slice);
  Value whole = tensor::ExtractSliceOp::create(
      b, slice.getSource(), slice.getMixedOffsets(), slice.getMixedSizes(),
      slice.getMixedStrides());
  slice.replaceAllUsesWith(
      tensor::dropGivenUnitDims(b, b.getLoc(), whole, dropped).getResult());
  slice.erase();
}

/// Gives `slice` its inferred sizes, and asserts that it lies in its source.
static void applySliceSizes(tensor::ExtractSliceOp slice,
                            const SizeAnalysis &sizes) {
  using Predicate = arith::CmpIPredicate;
  ImplicitLocOpBuilder b(slice.getLoc(), slice);
  auto valueOf = [&](OpFoldResult size) {
    return getValueOrCreateConstantIndexOp(b, b.getLoc(), size);
  };
  SymbolicShape shape = sizes.getShape(slice);
  SmallVector<OpFoldResult> counts = sizes.materialize(b, b.getLoc(), shape);
  auto [fixed, computed] = decomposeMixedValues(counts);
  slice.setStaticSizes(fixed);
  slice.getSizesMutable().assign(computed);

  for (auto [offset, count, stride, size, end] :
       llvm::zip(slice.getMixedOffsets(), counts, slice.getMixedStrides(),
                 shape, sizes.getShape(slice.getSource()))) {
    if (size == end && isZeroInteger(offset) && isOneInteger(stride))
      continue;
    Value first = valueOf(offset);
    Value taken = valueOf(count);
    Value last = valueOf(sizes.materialize(b, b.getLoc(), end - 1));
    Value zero = arith::ConstantIndexOp::create(b, 0);
    Value steps = arith::DivUIOp::create(
        b, arith::SubIOp::create(b, last, first), valueOf(stride));
    Value fits = arith::AndIOp::create(
        b, arith::CmpIOp::create(b, Predicate::sge, first, zero),
        arith::CmpIOp::create(b, Predicate::sle, first, last));
    fits = arith::AndIOp::create(
        b, fits,
        arith::CmpIOp::create(
            b, Predicate::ule,
            valueOf(sizes.materialize(b, b.getLoc(), size - 1)), steps));
    cf::AssertOp::create(
        b,
        arith::OrIOp::create(
            b, fits, arith::CmpIOp::create(b, Predicate::eq, taken, zero)),
        "a slice must lie within its array");
  }
}

/// MLIR refuses a slice that starts at the end of a static axis. That it takes
/// nothing has been asserted.
static void replaceIfEmpty(tensor::ExtractSliceOp slice, SizeAnalysis &sizes) {
  SymbolicShape shape = sizes.getShape(slice);
  bool isEmpty = llvm::is_contained(shape, Extent(0));
  for (auto [offset, end] : llvm::zip_equal(
           slice.getMixedOffsets(), sizes.getShape(slice.getSource()))) {
    std::optional<int64_t> first = getConstantIntValue(offset);
    isEmpty |= first && end.isStatic() && *first >= end.value();
  }
  if (!isEmpty)
    return;
  ImplicitLocOpBuilder b(slice.getLoc(), slice);
  Value zero = arith::ConstantOp::create(
      b, b.getZeroAttr(slice.getType().getElementType()));
  Value nothing = tensor::SplatOp::create(b, zero, slice.getMixedSizes());
  sizes.setShape(nothing, shape);
  slice.replaceAllUsesWith(nothing);
}

/// Gives `op` its inferred types, and takes its sizes from the arguments.
static void applySizes(Operation *op, SizeAnalysis &sizes) {
  OpBuilder builder(op);
  Location loc = op->getLoc();
  if (auto dim = dyn_cast<tensor::DimOp>(op)) {
    Extent size = sizes.getShape(dim.getSource())[*dim.getConstantIndex()];
    dim.replaceAllUsesWith(getValueOrCreateConstantIndexOp(
        builder, loc, sizes.materialize(builder, loc, size)));
    return;
  }
  if (isa<tensor::CastOp>(op)) {
    op->replaceAllUsesWith(op->getOperands());
    return;
  }
  for (Value result : op->getResults())
    if (auto type = dyn_cast<RankedTensorType>(result.getType()))
      result.setType(
          getTensorType(sizes.getShape(result), type.getElementType()));

  if (auto slice = dyn_cast<tensor::ExtractSliceOp>(op)) {
    applySliceSizes(slice, sizes);
    replaceIfEmpty(slice, sizes);
  }
  if (auto windows = dyn_cast<WindowsOp>(op))
    windows.getSizesMutable().assign(getValueOrCreateConstantIndexOp(
        builder, loc,
        sizes.materialize(builder, loc, sizes.getShape(windows))));
  if (isa<tensor::EmptyOp, tensor::SplatOp, tensor::ExpandShapeOp>(op)) {
    auto [fixed, computed] = decomposeMixedValues(
        sizes.materialize(builder, loc, sizes.getShape(op->getResult(0))));
    unsigned first = isa<tensor::EmptyOp>(op) ? 0 : 1;
    op->setOperands(first, op->getNumOperands() - first, computed);
    if (auto expand = dyn_cast<tensor::ExpandShapeOp>(op))
      expand.setStaticOutputShape(fixed);
  }

  // An `outs` that is only overwritten must not keep its argument alive.
  auto linalgOp = dyn_cast<linalg::LinalgOp>(op);
  if (!linalgOp || linalgOp.getNumReductionLoops() != 0)
    return;
  for (OpOperand &init : linalgOp.getDpsInitsMutable()) {
    if (readsOperand(linalgOp, init) ||
        init.get().getDefiningOp<tensor::EmptyOp>())
      continue;
    SymbolicShape shape = sizes.getShape(init.get());
    init.set(tensor::EmptyOp::create(builder, loc,
                                     sizes.materialize(builder, loc, shape),
                                     getElementTypeOrSelf(init.get())));
    sizes.setShape(init.get(), shape);
  }
}

/// MLIR's types cannot say that 0 times a run-time size is 0.
static LogicalResult verifyReshapes(Block &block) {
  for (Operation &op : block) {
    if (!isReshape(&op))
      continue;
    if (cast<ShapedType>(op.getOperand(0).getType()).hasStaticShape() ==
            cast<ShapedType>(op.getResult(0).getType()).hasStaticShape() ||
        op.use_empty())
      continue;
    return emitError(op.getLoc())
           << "'" << op.getName() << "' joins a static size of 0 with a "
           << "run-time size; make both static or both run-time sizes";
  }
  return success();
}

/// Folds the arithmetic on sizes, and the assertions that it decides.
static LogicalResult foldSizes(Block &block) {
  cleanUp(block);
  DenseSet<Value> asserted;
  for (Operation &op : llvm::make_early_inc_range(block)) {
    if (auto assertion = dyn_cast<cf::AssertOp>(op)) {
      if (matchPattern(assertion.getArg(), m_Zero()))
        return emitError(op.getLoc())
               << "the operands' sizes fail an assertion of the program: "
               << assertion.getMsg();
      if (matchPattern(assertion.getArg(), m_One()) ||
          !asserted.insert(assertion.getArg()).second)
        op.erase();
      continue;
    }
    if (!isa<affine::AffineApplyOp>(op) &&
        (!isScalarOp(&op) || !op.getResult(0).getType().isIntOrIndex()))
      continue;
    OpBuilder builder(&op);
    SmallVector<Value> results;
    if (succeeded(builder.tryFold(&op, results)) && !results.empty())
      op.replaceAllUsesWith(results);
  }
  cleanUp(block);
  return success();
}

/// Drops the updated arguments that give neither contents nor a size.
static void dropOverwrittenArguments(func::FuncOp function,
                                     const SizeAnalysis &sizes) {
  auto isOverwritten = [&](BlockArgument argument) {
    return argument.use_empty() &&
           function.getArgAttr(argument.getArgNumber(), kUpdatedAsAttr);
  };
  SymbolicShape given;
  for (BlockArgument argument : function.getArguments())
    if (!isOverwritten(argument))
      given.append(sizes.getShape(argument));
  llvm::BitVector dropped;
  for (BlockArgument argument : function.getArguments())
    dropped.push_back(
        isOverwritten(argument) &&
        llvm::all_of(sizes.getShape(argument), [&](const Extent &size) {
          return size.isStatic() || llvm::is_contained(given, size);
        }));
  (void)function.eraseArguments(dropped);
}

/// M, N, K or B for each variable that is a loop of a product.
static DenseMap<unsigned, StringRef> findRoles(Block &block,
                                               const SizeAnalysis &sizes) {
  DenseMap<unsigned, StringRef> roles;
  for (auto op : block.getOps<linalg::LinalgOp>()) {
    if (op.getNumDpsInputs() != 2 || op.getNumReductionLoops() == 0)
      continue;
    SmallVector<AffineMap> maps = op.getIndexingMapsArray();
    for (unsigned side : {0, 1})
      for (auto [index, size] : llvm::zip(
               maps[side].getResults(), sizes.getShape(op->getOperand(side)))) {
        if (size.sizes().size() != 1)
          continue;
        StringRef role = side == 0 ? "M" : "N";
        if (maps[2].getNumResults() > 1)
          role = index == maps[2].getResults().back() ? "N" : "M";
        if (!maps[2].getResultPosition(index))
          role = "K";
        else if (maps[1 - side].getResultPosition(index))
          role = "B";
        roles.try_emplace(size.sizes()[0], role);
      }
  }
  return roles;
}

static ArrayAttr nameSizes(func::FuncOp function, const SizeAnalysis &sizes,
                           ArrayRef<unsigned> variables,
                           const DenseMap<unsigned, StringRef> &roles) {
  llvm::StringSet<> taken;
  for (unsigned variable : variables)
    taken.insert(sizes.getName(variable));
  llvm::StringMap<unsigned> counts;
  SmallVector<Attribute> names;
  for (unsigned variable : variables) {
    std::string name = sizes.getName(variable).str();
    StringRef role = roles.lookup_or(variable, "D");
    while (name.empty()) {
      unsigned count = counts[role]++;
      name =
          role == "D" || count != 0 ? (role + Twine(count)).str() : role.str();
      if (!taken.insert(name).second)
        name.clear();
    }
    names.push_back(StringAttr::get(function.getContext(), name));
  }
  return ArrayAttr::get(function.getContext(), names);
}

static void recordShapes(func::FuncOp function, const SizeAnalysis &sizes,
                         const DenseMap<unsigned, StringRef> &roles) {
  MLIRContext *context = function.getContext();
  llvm::MapVector<unsigned, Extent> symbols;
  for (Value argument : function.getArguments())
    for (const Extent &size : sizes.getShape(argument))
      if (std::optional<unsigned> variable = size.asSize())
        symbols.try_emplace(*variable, Extent::ofSize(symbols.size()));
  function->setAttr(kSizesAttr,
                    nameSizes(function, sizes,
                              llvm::to_vector(llvm::make_first_range(symbols)),
                              roles));

  auto describe = [&](Value value) {
    SmallVector<AffineExpr> extents;
    for (const Extent &size : sizes.getShape(value))
      extents.push_back(toAffineExpr(
          size.substitute([&](unsigned variable) { return symbols[variable]; }),
          context));
    return AffineMapAttr::get(
        AffineMap::get(0, symbols.size(), extents, context));
  };
  for (auto [i, argument] : llvm::enumerate(function.getArguments()))
    function.setArgAttr(i, kShapeAttr, describe(argument));
  for (auto [i, result] :
       llvm::enumerate(function.front().back().getOperands()))
    function.setResultAttr(i, kShapeAttr, describe(result));
}

LogicalResult inferSizes(func::FuncOp function) {
  Block &block = function.front();
  // Constants of other dialects are often left behind by their lowering.
  for (Operation &op : llvm::make_early_inc_range(block))
    if (op.hasTrait<OpTrait::ConstantLike>() && op.use_empty())
      op.erase();
    else if (auto slice = dyn_cast<tensor::ExtractSliceOp>(op))
      keepRank(slice);
  SizeAnalysis sizes(function);
  if (const auto &problem = sizes.getProblem()) {
    if (problem->kind == SizeAnalysis::Problem::Contradiction)
      return emitError(problem->op->getLoc(), problem->message);
    return success();
  }

  for (BlockArgument argument : block.getArguments())
    if (auto type = dyn_cast<RankedTensorType>(argument.getType()))
      argument.setType(
          getTensorType(sizes.getShape(argument), type.getElementType()));
  inlineTakenBranches(sizes);
  DenseMap<unsigned, StringRef> roles = findRoles(block, sizes);
  assertConditions(block, sizes);
  for (Operation &op : block)
    applySizes(&op, sizes);
  function.setType(FunctionType::get(function.getContext(),
                                     block.getArgumentTypes(),
                                     block.back().getOperandTypes()));
  if (failed(verifyReshapes(block)) || failed(foldSizes(block)))
    return failure();
  dropOverwrittenArguments(function, sizes);
  recordShapes(function, sizes, roles);
  return success();
}

} // namespace epifuse
