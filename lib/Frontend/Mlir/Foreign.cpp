#include "Foreign.h"
#include "../Layers.h"
#include "ForeignOps.h"
#include "Rewrites.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/BitVector.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace epifuse {

/// What stands for the results of an op, or a failure after a diagnostic.
using Replacement = FailureOr<SmallVector<Value>>;

static InFlightDiagnostic refuse(Operation *op) {
  return emitError(op->getLoc()) << "'" << op->getName() << "' ";
}

static Replacement resultsOf(Operation *op) {
  return SmallVector<Value>(op->getResults());
}

/// IREE computes in `@f$async`, for which `@f` only waits.
static void dropWaitingFunctions(ModuleOp module) {
  SymbolTable symbols(module);
  for (auto waiter : llvm::to_vector(module.getOps<func::FuncOp>())) {
    StringAttr name = waiter.getSymNameAttr();
    auto worker = symbols.lookup<func::FuncOp>(name.str() + "$async");
    if (!worker || waiter.getBody().getOps<foreign::AwaitFenceOp>().empty())
      continue;
    symbols.erase(waiter);
    symbols.remove(worker);
    worker.setSymNameAttr(name);
  }
}

/// Makes each buffer view the tensor that it is imported as, and drops the
/// fences.
static LogicalResult takeTensors(func::FuncOp function) {
  if (function.isDeclaration())
    return success();
  llvm::BitVector dropped(function.getNumArguments());
  for (BlockArgument argument : function.getArguments()) {
    if (!isa<OpaqueType>(argument.getType()))
      continue;
    for (Operation *user : argument.getUsers())
      if (auto import = dyn_cast<foreign::ImportOp>(user);
          import && import.getSource() == argument)
        argument.setType(import.getType());
    dropped[argument.getArgNumber()] = isa<OpaqueType>(argument.getType());
  }
  WalkResult walk = function.walk([&](Operation *op) -> WalkResult {
    if (!isa<foreign::ImportOp, foreign::ExportOp, foreign::JoinOp>(op))
      return success();
    if (auto import = dyn_cast<foreign::ImportOp>(op);
        import && import.getSource().getType() != import.getType())
      return refuse(op) << "must read an argument, and always as one type";
    op->replaceAllUsesWith(op->getOperands().take_front(op->getNumResults()));
    op->erase();
    return success();
  });
  if (walk.wasInterrupted())
    return failure();
  for (auto dim :
       llvm::make_early_inc_range(function.getOps<foreign::ViewDimOp>()))
    if (dim->use_empty())
      dim.erase();
  for (unsigned number : dropped.set_bits())
    for (Operation *user : function.getArgument(number).getUsers())
      return refuse(user) << "uses an argument that is no tensor";

  auto exit = dyn_cast<func::ReturnOp>(function.getBody().back().back());
  function.setType(FunctionType::get(
      function.getContext(), function.front().getArgumentTypes(),
      exit ? TypeRange(exit.getOperands()) : function.getResultTypes()));
  return function.eraseArguments(dropped);
}

static Replacement replace(ImplicitLocOpBuilder &b, foreign::ViewDimOp op) {
  return resultsOf(
      tensor::DimOp::create(b, op.getView(), op.getAxis().getSExtValue()));
}

/// Nothing that is parsed can store to a global.
static Replacement replace(ImplicitLocOpBuilder &b, foreign::LoadGlobalOp op,
                           SymbolTableCollection &symbols) {
  auto global = symbols.lookupNearestSymbolFrom<foreign::GlobalOp>(
      op, op.getGlobalAttr());
  Attribute value = global ? global.getValueAttr() : nullptr;
  if (!arith::ConstantOp::isBuildableWith(value ? value : b.getUnitAttr(),
                                          op.getType()))
    return refuse(op) << "needs the data of " << op.getGlobalAttr()
                      << ", which is not in this file; export the model "
                         "without external parameters";
  return resultsOf(arith::ConstantOp::create(b, cast<TypedAttr>(value)));
}

static Replacement replace(ImplicitLocOpBuilder &b, foreign::FlowReshapeOp op) {
  RankedTensorType type = op.getType();
  if (op.getSizes().size() != type.getNumDynamicDims())
    return refuse(op) << "needs a size for each '?' of its result";
  SmallVector<Value> sizes = getValueOrCreateConstantIndexOp(
      b, b.getLoc(), getMixedValues(type.getShape(), op.getSizes(), b));
  Value shape = tensor::FromElementsOp::create(
      b, RankedTensorType::get(type.getRank(), b.getIndexType()), sizes);
  return resultsOf(tensor::ReshapeOp::create(b, type, op.getSource(), shape));
}

/// Whether it is `softmax(q @ k.mT * scale + mask) @ v`, and nothing more.
static bool isPlain(foreign::AttentionOp op) {
  auto maps =
      llvm::to_vector(op.getIndexingMaps().getAsValueRange<AffineMapAttr>());
  ValueRange inputs = op.getInputs();
  if (inputs.size() < 4 || inputs.size() > 5 ||
      maps.size() != inputs.size() + 1 || op.getType().getRank() < 2 ||
      !isa<FloatType>(op.getType().getElementType()))
    return false;
  for (auto [position, operand, map] :
       llvm::enumerate(op->getOperands(), maps)) {
    auto type = dyn_cast<RankedTensorType>(operand.getType());
    Type element = getElementTypeOrSelf(operand);
    if (!(isa<Float32Type, Float16Type, BFloat16Type>(element) ||
          (position == 4 && element.isInteger(1))) ||
        (position == 3 ? type != nullptr
                       : !type || type.getRank() != op.getType().getRank() ||
                             type.getRank() != map.getNumResults()))
      return false;
  }
  ArrayRef<AffineExpr> result = maps.back().getResults();
  AffineExpr row = result.end()[-2];
  AffineExpr depth = maps[0].getResults().back();
  AffineExpr key = maps[1].getResults().end()[-2];
  auto is = [&](AffineMap map, AffineExpr down, AffineExpr across) {
    SmallVector<AffineExpr> wanted(result.drop_back(2));
    wanted.append({down, across});
    return map.getResults() == ArrayRef(wanted);
  };
  Region &scoring = op.getScoring();
  return is(maps[0], row, depth) && is(maps[1], key, depth) &&
         is(maps[2], key, result.back()) &&
         (inputs.size() == 4 || is(maps[4], row, key)) &&
         (scoring.empty() ||
          llvm::equal(scoring.front().front().getOperands(),
                      scoring.getArguments().take_front(1))) &&
         llvm::all_of(op->getDiscardableAttrs(), [](NamedAttribute other) {
           return other.getName() == "decomposition_config";
         });
}

/// As in PyTorch, a query from which all keys are hidden gives zeros.
static Value attendWithMask(ArrayBuilder &arrays, layers::Attention attention) {
  Value hidden = arrays.scalar(-INFINITY, ElementType::F32);
  Value zero = arrays.scalar(0, ElementType::F32);
  if (getElementTypeOrSelf(attention.mask).isInteger(1))
    attention.mask =
        arrays.map(attention.mask, [&](ImplicitLocOpBuilder &b, ValueRange e) {
          return arith::SelectOp::create(b, e[0], zero, hidden);
        });
  int64_t keys = cast<ShapedType>(attention.mask.getType()).getRank() - 1;
  Value greatest =
      arrays.restoreAxes(layers::max(arrays, attention.mask, keys), keys);
  return arrays.map({layers::attend(arrays, attention), greatest},
                    [&](ImplicitLocOpBuilder &b, ValueRange e) {
                      Value isBlind = arith::CmpFOp::create(
                          b, arith::CmpFPredicate::OEQ, e[1], hidden);
                      return arith::SelectOp::create(b, isBlind, zero, e[0]);
                    });
}

static Replacement replace(ImplicitLocOpBuilder &b, foreign::AttentionOp op) {
  if (!isPlain(op))
    return refuse(op) << "is supported only as softmax(q @ k.mT * scale + "
                         "mask) @ v, without transposed operands, further "
                         "attributes or a function of the scores";
  ArrayBuilder arrays(b);
  auto inputs = llvm::map_to_vector(op.getInputs(), [&](Value input) {
    return isa<FloatType>(getElementTypeOrSelf(input))
               ? convertFloats(arrays, input, b.getF32Type())
               : input;
  });
  layers::Attention attention{.queries = inputs[0],
                              .keys = inputs[1],
                              .values = inputs[2],
                              .mask = inputs.size() > 4 ? inputs[4] : Value(),
                              .scale = inputs[3]};
  Value result = attention.mask ? attendWithMask(arrays, attention)
                                : layers::attend(arrays, attention);
  result = convertFloats(arrays, result, op.getType().getElementType());
  return SmallVector<Value>{
      b.createOrFold<tensor::CastOp>(op.getType(), result)};
}

static Replacement replace(ImplicitLocOpBuilder &b, foreign::ArgCompareOp op) {
  Block &comparison = op.getComparison().front();
  auto exit = dyn_cast<foreign::IreeYieldOp>(comparison.back());
  uint64_t axis = op.getDimension();
  uint64_t rank = op.getSource().getType().getRank();
  if (axis >= rank || comparison.getNumArguments() != 2 || !exit)
    return refuse(op) << "needs an axis of its input, and a comparison of two "
                         "elements";
  AffineMap all = b.getMultiDimIdentityMap(rank);
  AffineMap kept = all.dropResult(static_cast<int64_t>(axis));
  SmallVector<utils::IteratorType> loops(rank, utils::IteratorType::parallel);
  loops[axis] = utils::IteratorType::reduction;
  auto body = [&](OpBuilder &inner, Location loc, ValueRange e) {
    ImplicitLocOpBuilder at(loc, inner);
    IRMapping values;
    values.map(comparison.getArguments(), e.take_front(2));
    for (Operation &step : comparison.without_terminator())
      at.clone(step, values);
    Value wins = values.lookupOrDefault(exit.getValue());
    Value position = arith::IndexCastOp::create(
        at, e[2].getType(), linalg::IndexOp::create(at, axis));
    Value best = arith::SelectOp::create(at, wins, e[0], e[1]);
    linalg::YieldOp::create(
        at,
        ValueRange{best, arith::SelectOp::create(at, wins, position, e[2])});
  };
  return resultsOf(linalg::GenericOp::create(
      b, op->getResultTypes(), op.getSource(), op->getOperands().drop_front(),
      ArrayRef<AffineMap>{all, kept, kept}, loops, body));
}

/// Each sum takes the whole axis, with zeros for what comes after it.
template <typename ScanOp>
static Replacement replaceScan(ImplicitLocOpBuilder &b, ScanOp op) {
  Value source = op.getSource();
  RankedTensorType type = op.getSource().getType();
  Type element = type.getElementType();
  Block &step = op.getStep().front();
  auto axis = static_cast<int64_t>(op.getDimension());
  if (axis < 0 || axis >= type.getRank() || !op.getInclusive() ||
      !op.getLast().use_empty() || !llvm::hasNItems(step, 2) ||
      !isa<arith::AddFOp, arith::AddIOp>(step.front()) ||
      !llvm::equal(step.front().getOperands(), step.getArguments()) ||
      !llvm::equal(step.back().getOperands(), step.front().getResults()) ||
      !(element.isF32() || element.isInteger(32) || element.isInteger(64)))
    return refuse(op) << "is supported only as an inclusive sum of f32, i32 or "
                         "i64, whose second result is unused";
  ArrayBuilder arrays(b);
  auto positions = [&](int64_t axesBehind) {
    ArrayBuilder::Sizes sizes(axesBehind + 1, b.getIndexAttr(1));
    sizes.front() = arrays.sizesOf(source)[axis];
    return arrays.generate(sizes, [](ImplicitLocOpBuilder &at, ValueRange i) {
      return arith::IndexCastOp::create(at, at.getI32Type(), i[0]);
    });
  };
  Value zero = arith::ConstantOp::create(b, b.getZeroAttr(element));
  Value terms = arrays.map(
      {arrays.restoreAxes(source, axis + 1), positions(type.getRank() - axis),
       positions(type.getRank() - axis - 1)},
      [&](ImplicitLocOpBuilder &at, ValueRange e) {
        Value counts =
            arith::CmpIOp::create(at, arith::CmpIPredicate::sle, e[1], e[2]);
        return arith::SelectOp::create(at, counts, e[0], zero);
      });
  return SmallVector<Value>{
      b.createOrFold<tensor::CastOp>(op.getSums().getType(),
                                     layers::sum(arrays, terms, axis)),
      op.getStart()};
}

/// It had no `output_shape`, and so at most one '?' in each run of axes.
static Replacement replace(ImplicitLocOpBuilder &b, foreign::ExpandShapeOp op) {
  ShapedType type = op.getType();
  ShapedType from = op.getSource().getType();
  SmallVector<ReassociationIndices> runs;
  ReassociationIndices axes;
  for (auto run : op.getRuns().getAsRange<ArrayAttr>())
    axes.append(runs.emplace_back(extractFromIntegerArrayAttr<int64_t>(run)));
  if (!type.hasRank() || !from.hasRank() ||
      std::ssize(runs) != from.getRank() ||
      (!runs.empty() && !llvm::equal(axes, llvm::seq(type.getRank()))))
    return emitError(op.getLoc(), "'expand_shape' needs a run of the result's "
                                  "axes for each axis of its source");
  auto sizes =
      llvm::map_to_vector(llvm::seq(from.getRank()), [&](int64_t axis) {
        return linalg::createFoldedDimOp(b, b.getLoc(), op.getSource(), axis);
      });
  std::optional<SmallVector<OpFoldResult>> shape =
      inferExpandShapeOutputShape(b, b.getLoc(), type, runs, sizes);
  if (!shape)
    return emitError(op.getLoc(), "'expand_shape' needs an output_shape");
  if (isa<MemRefType>(type))
    return resultsOf(
        memref::ExpandShapeOp::create(b, type, op.getSource(), runs, *shape));
  return resultsOf(
      tensor::ExpandShapeOp::create(b, type, op.getSource(), runs, *shape));
}

static Replacement replace(ImplicitLocOpBuilder &b, foreign::ElementwiseOp op) {
  size_t arity = op.getInputs().size();
  StringRef name;
  if (!op.getFunAttr() && (arity == 1 || arity == 2))
    name = arity == 1 ? "exp" : "add";
  else if (auto unary =
               dyn_cast_if_present<linalg::UnaryFnAttr>(op.getFunAttr());
           unary && arity == 1)
    name = linalg::stringifyUnaryFn(unary.getValue());
  else if (auto binary =
               dyn_cast_if_present<linalg::BinaryFnAttr>(op.getFunAttr());
           binary && arity == 2)
    name = linalg::stringifyBinaryFn(binary.getValue());
  std::optional<linalg::ElementwiseKind> kind =
      linalg::symbolizeElementwiseKind(name);
  ShapedType type = op.getOutput().getType();
  if (!kind || !type.hasRank() ||
      llvm::any_of(op.getInputs(), [&](Value input) {
        return getElementTypeOrSelf(input) != type.getElementType();
      }))
    return emitError(op.getLoc(),
                     "'linalg.elemwise' needs a 'fun' that suits its inputs, "
                     "and those must have the result's element type");
  AffineMap all = b.getMultiDimIdentityMap(type.getRank());
  auto maps = llvm::map_to_vector(op->getOperandTypes(), [&](Type operand) {
    auto array = dyn_cast<ShapedType>(operand);
    return array && array.hasRank() && array.getRank() > 0
               ? all
               : all.getSliceMap(0, 0);
  });
  return resultsOf(linalg::ElementwiseOp::create(
      b, op.getInputs(), op.getOutput(),
      linalg::ElementwiseKindAttr::get(b.getContext(), *kind),
      b.getAffineMapArrayAttr(maps)));
}

static Replacement replace(ImplicitLocOpBuilder &b, foreign::ToTensorOp op) {
  return resultsOf(bufferization::ToTensorOp::create(
      b, op.getType(), op.getBuffer(), op.getRestrict(), op.getWritable()));
}

static Replacement replace(ImplicitLocOpBuilder &b, foreign::ToMemRefOp op) {
  return resultsOf(bufferization::ToBufferOp::create(
      b, op.getType(), op.getTensor(), op.getReadOnly()));
}

static LogicalResult replaceIfForeign(Operation *op,
                                      SymbolTableCollection &symbols) {
  using namespace foreign;
  ImplicitLocOpBuilder b(op->getLoc(), op);
  Replacement values;
  bool isForeign = true;
  llvm::TypeSwitch<Operation *>(op)
      .Case<ViewDimOp, FlowReshapeOp, AttentionOp, ArgCompareOp, ExpandShapeOp,
            ElementwiseOp, ToTensorOp, ToMemRefOp>(
          [&](auto known) { values = replace(b, known); })
      .Case<IreeScanOp, TorchScanOp>(
          [&](auto scan) { values = replaceScan(b, scan); })
      .Case([&](LoadGlobalOp load) { values = replace(b, load, symbols); })
      .Case<OptimizationBarrierOp, AssumeOp, TieShapeOp, StartComputeOp,
            EndComputeOp>([&](Operation *) {
        values = SmallVector<Value>(
            op->getOperands().take_front(op->getNumResults()));
      })
      .Default([&](Operation *) { isForeign = false; });
  if (!isForeign || failed(values))
    return success(!isForeign);
  if (!llvm::equal(ValueRange(*values).getTypes(), op->getResultTypes()))
    return emitError(op->getLoc(), "the results do not have the types of outs");
  op->replaceAllUsesWith(*values);
  op->erase();
  return success();
}

LogicalResult replaceForeignOps(ModuleOp module) {
  module.walk(dropWaitingFunctions);
  SymbolTableCollection symbols;
  auto inFunction = [&](func::FuncOp function) -> WalkResult {
    if (failed(takeTensors(function)))
      return failure();
    return function.walk([&](Operation *op) -> WalkResult {
      return op == function ? success() : replaceIfForeign(op, symbols);
    });
  };
  return failure(module.walk(inFunction).wasInterrupted());
}

} // namespace epifuse
