// The equations that each op places on sizes.

#include "epifuse/Transforms/SizeAnalysis.h"

#include "Nest.h"
#include "epifuse/Dialect/Interface.h"
#include "epifuse/Dialect/QuantizedOps.h"
#include "epifuse/Dialect/Repetition.h"
#include "epifuse/Sizes/Materialize.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;

namespace epifuse {

std::string describeArgument(func::FuncOp function, unsigned number) {
  if (auto name = function.getArgAttrOfType<StringAttr>(number, kNameAttr))
    return "'" + name.str() + "'";
  return llvm::formatv("'arg{0}'", number);
}

/// The name of a size, from a front end or an earlier inference, or "".
static StringRef findSizeName(func::FuncOp function, unsigned argument,
                              unsigned dim) {
  auto names = function.getArgAttrOfType<ArrayAttr>(argument, kSizeNamesAttr);
  auto shape = function.getArgAttrOfType<AffineMapAttr>(argument, kShapeAttr);
  if (shape && dim < shape.getValue().getNumResults()) {
    auto symbol = dyn_cast<AffineSymbolExpr>(shape.getValue().getResult(dim));
    if (!symbol)
      return "";
    names = function->getAttrOfType<ArrayAttr>(kSizesAttr);
    dim = symbol.getPosition();
  }
  auto name =
      names && dim < names.size() ? dyn_cast<StringAttr>(names[dim]) : nullptr;
  return name ? name.getValue() : "";
}

static bool isPlainTensor(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  return tensor && !tensor.getEncoding();
}

static bool hasPlainTypes(TypeRange types) {
  return llvm::all_of(types, [](Type type) {
    return isPlainTensor(type) || !isa<ShapedType>(type);
  });
}

SizeAnalysis::SizeAnalysis(func::FuncOp function) {
  if (!hasPlainTypes(function.getArgumentTypes())) {
    report(Problem::UnknownOp, function, "");
    return;
  }
  bool derives = function->hasAttr(kDerivesSizesAttr);
  solver.joinsNames = derives;
  visitArguments(function);
  visitBlock(function.front());
  if (!problem && !isa<func::ReturnOp>(function.front().back()))
    report(Problem::UnknownOp, &function.front().back(), "");
  if (!problem)
    finish(derives);
}

void SizeAnalysis::visitArguments(func::FuncOp function) {
  // An updated argument comes last, as it may be dropped.
  auto arguments = llvm::to_vector(function.getArguments());
  std::ranges::sort(arguments, {}, [&](BlockArgument argument) {
    unsigned number = argument.getArgNumber();
    return std::pair(function.getArgAttr(number, kUpdatedAsAttr) != nullptr,
                     number);
  });

  llvm::StringMap<Extent> named;
  for (BlockArgument argument : arguments) {
    unsigned number = argument.getArgNumber();
    SymbolicShape shape;
    for (auto [dim, size] : llvm::enumerate(staticShapeOf(argument))) {
      StringRef name = findSizeName(function, number, dim);
      shape.push_back(solver.addGiven(name));
      origins.push_back({argument, static_cast<unsigned>(dim),
                         llvm::formatv("dimension {0} of {1}", dim,
                                       describeArgument(function, number))});
      if (ShapedType::isStatic(size))
        solver.equate(shape.back(), size);
      if (!name.empty())
        equate(named.try_emplace(name, shape.back()).first->second,
               shape.back(), function);
    }
    setShape(argument, shape);
  }
}

Extent SizeAnalysis::getIndex(OpFoldResult index) {
  if (std::optional<int64_t> constant = getConstantIntValue(index))
    return *constant;
  auto [entry, isNew] = indices.try_emplace(cast<Value>(index));
  if (isNew)
    entry->second = solver.addComputed();
  return entry->second;
}

/// What a binary op computes, in terms of two dimensions; or null. Unless its
/// left operand `isNatural`, some divisions round otherwise than a size does.
static AffineExpr formulaOf(Operation *op, bool isNatural) {
  using namespace arith;
  AffineExpr x;
  AffineExpr y;
  bindDims(op->getContext(), x, y);
  if (isa<AddIOp>(op))
    return x + y;
  if (isa<SubIOp>(op))
    return x - y;
  if (isa<MulIOp>(op))
    return x * y;
  if (isa<FloorDivSIOp>(op) || (isNatural && isa<DivSIOp, DivUIOp>(op)))
    return x.floorDiv(y);
  if (isa<CeilDivSIOp>(op) || (isNatural && isa<CeilDivUIOp>(op)))
    return x.ceilDiv(y);
  return isNatural && isa<RemSIOp, RemUIOp>(op) ? x % y : nullptr;
}

/// The value of an op on integers, where it is a formula in sizes.
std::optional<Extent> SizeAnalysis::evaluate(Operation *op) {
  if (op->getNumResults() != 1 || !op->getResult(0).getType().isIntOrIndex() ||
      !isa_and_present<arith::ArithDialect, affine::AffineDialect>(
          op->getDialect()))
    return std::nullopt;
  auto operands = llvm::map_to_vector<4>(op->getOperands(), [&](Value operand) {
    return solver.resolve(getIndex(operand));
  });
  if (auto apply = dyn_cast<affine::AffineApplyOp>(op))
    return fromAffineExpr(apply.getMap().getResult(0), operands,
                          apply.getMap().getNumDims());
  if (isa<arith::IndexCastOp, arith::IndexCastUIOp>(op))
    return operands[0];
  if (operands.size() != 2)
    return std::nullopt;
  const Extent &left = operands[0];
  const Extent &right = operands[1];
  if (isa<arith::MaxUIOp, arith::MaxSIOp>(op)) {
    if (left.isStatic() && right.isStatic() && left.value() >= 0 &&
        right.value() >= 0)
      return std::max(left.value(), right.value());
    return left == right ? std::optional(left) : std::nullopt;
  }
  AffineExpr formula =
      formulaOf(op, !left.hasNegativeTerms() &&
                        !mayBeNegative.contains(op->getOperand(0)));
  return formula ? fromAffineExpr(formula, operands, 2) : std::nullopt;
}

void SizeAnalysis::visitScalarOp(Operation *op) {
  std::optional<Extent> value = evaluate(op);
  if (!value || !value->isValid())
    return;
  Value index = op->getResult(0);
  if (value->hasNegativeTerms() ||
      llvm::any_of(op->getOperands(), [&](Value operand) {
        return mayBeNegative.contains(operand);
      }))
    mayBeNegative.insert(index);
  if (value->isProduct())
    indices[index] = *value;
  else
    formulas.push_back({getIndex(index), *value, op});
}

void SizeAnalysis::define(Value tensor, SymbolicShape shape) {
  for (auto [size, declared] : llvm::zip(shape, staticShapeOf(tensor)))
    if (ShapedType::isStatic(declared))
      equate(size, {declared}, tensor.getDefiningOp());
  shapes[tensor] = std::move(shape);
}

void SizeAnalysis::visitLoops(Operation *op, ArrayRef<AffineMap> maps) {
  SmallVector<std::optional<Extent>> extents(maps.front().getNumDims());
  auto step = dyn_cast<StepOpInterface>(op);
  for (auto [operand, map] : llvm::zip(op->getOpOperands(), maps)) {
    if (step && step.getRole(operand) == Role::Scale)
      continue;
    for (auto [index, size] :
         llvm::zip(map.getResults(), shapes.lookup(operand.get()))) {
      auto loop = dyn_cast<AffineDimExpr>(index);
      // Index 0 broadcasts a size of 1. It also picks the first of a static
      // size, which is a slice.
      if (!loop && solver.resolve(size).isStatic() && solver.resolve(size) != 1)
        report(Problem::UnknownOp, op, "");
      else if (!loop)
        equate(size, {1}, op);
      else if (std::optional<Extent> &extent = extents[loop.getPosition()])
        equate(*extent, size, op);
      else
        extent = size;
    }
  }

  auto mapOf = [&](OpResult result) {
    auto tied = dyn_cast<DestinationStyleOpInterface>(op);
    return tied ? maps[tied.getTiedOpOperand(result)->getOperandNumber()]
                : maps.back();
  };
  // The loops' extents can name an argument in a message; those of `outs`
  // can't.
  for (OpResult result : op->getResults())
    define(result, llvm::map_to_vector<4>(
                       mapOf(result).getResults(), [&](AffineExpr index) {
                         auto loop = dyn_cast<AffineDimExpr>(index);
                         return loop ? *extents[loop.getPosition()] : Extent{1};
                       }));
}

/// The operands of a grouped product that no map describes.
void SizeAnalysis::visitWholeGroups(Operation *op) {
  auto product = cast<GroupedProductOp>(op);
  SymbolicShape weights = shapes.lookup(product.getRhs());
  auto cover = [&](Value array, int64_t span) {
    SymbolicShape shape = shapes.lookup(array);
    equate(weights[0], shape[0] * span, op);
    equate(weights[1], shape[1], op);
  };
  int64_t groupDepth = product.getGroupDepthAttr().getInt();
  cover(product.getScales(), groupDepth);
  BlockFormat format = BlockFormat::of(op);
  for (auto [plane, array] : llvm::zip(format.planes(), product.getPlanes()))
    cover(array, format.spanOf(plane, groupDepth));
  if (Value summaries = product.getSummaries()) {
    SymbolicShape shape = shapes.lookup(summaries);
    equate(shape[0], shapes.lookup(product.getLhs())[0], op);
    equate(shape[1], shapes.lookup(product.getScales())[0] * 2, op);
  }
}

void SizeAnalysis::visitReshape(Operation *op) {
  auto expand = dyn_cast<tensor::ExpandShapeOp>(op);
  SymbolicShape source = shapes.lookup(op->getOperand(0));
  SymbolicShape fine = source;
  if (expand)
    fine = llvm::map_to_vector<4>(expand.getMixedOutputShape(),
                                  [&](auto size) { return getIndex(size); });

  SymbolicShape coarse;
  for (ReassociationIndices &run :
       expand ? expand.getReassociationIndices()
              : cast<tensor::CollapseShapeOp>(op).getReassociationIndices()) {
    Extent product = productOf(ArrayRef(fine).slice(run.front(), run.size()));
    coarse.push_back(product.isValid() ? product : solver.addComputed());
  }
  if (expand)
    for (auto [size, product] : llvm::zip(source, coarse))
      equate(size, product, op);
  define(op->getResult(0), expand ? fine : coarse);
}

void SizeAnalysis::visitConcat(Operation *op) {
  auto concat = cast<tensor::ConcatOp>(op);
  SymbolicShape shape = shapes.lookup(concat.getInputs().front());
  for (Value piece : concat.getInputs().drop_front())
    for (auto [dim, whole, part] : llvm::enumerate(shape, shapes[piece]))
      if (dim == concat.getDim())
        whole = solver.resolve(whole + part);
      else
        equate(whole, part, op);
  Extent &length = shape[concat.getDim()];
  if (!solver.resolve(length).isProduct())
    length =
        formulas.emplace_back(Equation{solver.addComputed(), length, op}).left;
  define(concat, shape);
}

static bool isViewOf(Value value, Value source) {
  linalg::GenericOp view = asView(value.getDefiningOp());
  return view && view.getInputs()[0] == source;
}

/// tosa-to-linalg writes `if (size == 1) broadcast(x) else x`.
bool SizeAnalysis::visitBroadcastTest(scf::IfOp op) {
  auto test = op.getCondition().getDefiningOp<arith::CmpIOp>();
  if (!test || test.getPredicate() != arith::CmpIPredicate::eq ||
      !isOneInteger(test.getRhs()) || op.getNumResults() != 1 ||
      !llvm::hasSingleElement(*op.elseBlock()) ||
      !llvm::all_of(op.thenBlock()->without_terminator(),
                    [](Operation &inner) { return isKnownOp(&inner); }) ||
      !isViewOf(op.thenYield().getOperand(0), op.elseYield().getOperand(0)))
    return false;
  Extent size = solver.resolve(getIndex(test.getLhs()));
  if (!llvm::is_contained(getShape(op.elseYield().getOperand(0)), size))
    return false;
  Block *taken = size == Extent{1} ? op.thenBlock() : op.elseBlock();
  branches.push_back(taken);
  visitBlock(*taken);
  if (!problem)
    define(op.getResult(0), shapes.lookup(taken->back().getOperand(0)));
  return true;
}

/// Returns false for an op that is not understood.
bool SizeAnalysis::visitTensorOp(Operation *op) {
  if (!hasPlainTypes(op->getOperandTypes()) ||
      !hasPlainTypes(op->getResultTypes()))
    return false;
  if (auto branch = dyn_cast<scf::IfOp>(op))
    return visitBroadcastTest(branch);

  if (auto dim = dyn_cast<tensor::DimOp>(op)) {
    SymbolicShape shape = shapes.lookup(dim.getSource());
    std::optional<int64_t> index = dim.getConstantIndex();
    if (!index || static_cast<size_t>(*index) >= shape.size())
      return false;
    indices[dim] = shape[*index];
  } else if (isKnownLinalgOp(op)) {
    visitLoops(op, cast<linalg::LinalgOp>(op).getIndexingMapsArray());
  } else if (auto product = dyn_cast<GroupedProductOp>(op)) {
    visitLoops(op, product.getMaps());
    if (product.hasWholeGroups())
      visitWholeGroups(product);
  } else if (isMappedScalarOp(op)) {
    visitLoops(op, getIdentityMaps(op));
  } else if (StepOpInterface step = asStep(op)) {
    visitLoops(op, llvm::map_to_vector(op->getOpOperands(), [&](auto &operand) {
                 return step.getMapOf(operand);
               }));
  } else if (isReshape(op)) {
    visitReshape(op);
  } else if (isa<tensor::ConcatOp>(op)) {
    visitConcat(op);
  } else if (auto slice = dyn_cast<tensor::ExtractSliceOp>(op)) {
    if (slice.getDroppedDims().any() ||
        llvm::any_of(slice.getStaticStrides(),
                     [](int64_t stride) { return stride < 1; }))
      return false;
    define(slice, llvm::map_to_vector<4>(slice.getMixedSizes(), [&](auto size) {
             return getIndex(size);
           }));
  } else if (auto windows = dyn_cast<WindowsOp>(op)) {
    SymbolicShape image = shapes.lookup(windows.getImage());
    SymbolicShape shape = llvm::map_to_vector<4>(
        windows.getSizes(), [&](Value size) { return getIndex(size); });
    equate(image.back(), shape.back() * getIndex(windows.getWindow().back()),
           op);
    define(windows, shape);
  } else if (isa<tensor::CastOp>(op) || findRepeatedTensor(op)) {
    define(op->getResult(0), shapes.lookup(op->getOperand(0)));
  } else if (isa<arith::ConstantOp, tensor::EmptyOp, tensor::SplatOp>(op)) {
    unsigned next = isa<tensor::SplatOp>(op) ? 1 : 0;
    SymbolicShape shape;
    for (int64_t size : staticShapeOf(op->getResult(0)))
      shape.push_back(ShapedType::isStatic(size)
                          ? Extent{size}
                          : getIndex(op->getOperand(next++)));
    setShape(op->getResult(0), shape);
  } else {
    return isa<tensor::ExtractOp>(op);
  }
  return true;
}

void SizeAnalysis::visitBlock(Block &block) {
  for (Operation &op : block.without_terminator()) {
    if (problem)
      return;
    if (op.getNumRegions() != 0 ||
        llvm::any_of(op.getOperandTypes(), llvm::IsaPred<ShapedType>) ||
        llvm::any_of(op.getResultTypes(), llvm::IsaPred<ShapedType>)) {
      if (!visitTensorOp(&op))
        report(Problem::UnknownOp, &op, "");
    } else {
      visitScalarOp(&op);
    }
  }
}

} // namespace epifuse
