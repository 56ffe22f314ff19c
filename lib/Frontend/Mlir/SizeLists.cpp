// ONNX computes shapes in small tensors of integers, and its importers keep
// them so. The size solver reads only scalars. So each op on such lists becomes
// a tensor.from_elements of scalar arithmetic, until one that reads an element
// or reshapes by the list gets the scalars themselves.

#include "../Operand.h"
#include "Rewrites.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace epifuse {

using List = SmallVector<Value>;

/// The length of a tensor that could be a shape, or 0.
static int64_t lengthOf(Value value) {
  auto type = dyn_cast<RankedTensorType>(value.getType());
  if (!type || type.getRank() > 1 || !type.hasStaticShape() ||
      !type.getElementType().isIntOrIndex() ||
      std::cmp_greater(type.getNumElements(), kMaxRank))
    return 0;
  return type.getNumElements();
}

static bool isIntegerArithmetic(Operation *op) {
  return isa<arith::ArithDialect>(op->getDialect()) &&
         op->getNumResults() == 1 && op->getResult(0).getType().isIntOrIndex();
}

namespace {
class ListFolder {
public:
  explicit ListFolder(MLIRContext *context)
      : b(UnknownLoc::get(context), context) {}
  void visit(Operation *op);

private:
  // Each gives nothing for what is not made of sizes and constants.
  List elementsOf(Value tensor);
  Value read(tensor::ExtractOp op, const IRMapping &values);
  Value runBody(linalg::GenericOp op, IRMapping &values, int64_t position);
  List unroll(linalg::GenericOp op);
  List compute(Operation *op);

  bool isSize(Value value) const {
    return sizes.contains(value) || matchPattern(value, m_Constant());
  }

  ImplicitLocOpBuilder b;
  /// The scalars and the lists that follow from the sizes of tensors.
  DenseSet<Value> sizes;
};
} // namespace

List ListFolder::elementsOf(Value tensor) {
  int64_t length = lengthOf(tensor);
  if (length == 0)
    return {};
  if (auto listed = tensor.getDefiningOp<tensor::FromElementsOp>())
    return sizes.contains(tensor) ? List(listed.getElements()) : List();
  if (auto fill = tensor.getDefiningOp<linalg::FillOp>();
      fill && isSize(fill.value()) &&
      fill.value().getType() == getElementTypeOrSelf(tensor))
    return List(length, fill.value());
  List elements;
  if (DenseIntElementsAttr numbers; matchPattern(tensor, m_Constant(&numbers)))
    for (IntegerAttr number : numbers.getValues<IntegerAttr>())
      elements.push_back(arith::ConstantOp::create(b, number));
  return elements;
}

Value ListFolder::read(tensor::ExtractOp op, const IRMapping &values) {
  List list = elementsOf(op.getTensor());
  std::optional<int64_t> position = 0;
  if (!op.getIndices().empty())
    position = getConstantIntValue(values.lookupOrDefault(op.getIndices()[0]));
  return position && *position >= 0 && *position < std::ssize(list)
             ? list[*position]
             : Value();
}

Value ListFolder::runBody(linalg::GenericOp op, IRMapping &values,
                          int64_t position) {
  auto isKnown = [&](Value value) {
    return values.contains(value) || isSize(value);
  };
  for (Operation &inner : op.getBody()->without_terminator()) {
    Value result;
    if (auto test = dyn_cast<cf::AssertOp>(inner);
        test && matchPattern(values.lookupOrDefault(test.getArg()), m_One()))
      continue;
    if (isa<linalg::IndexOp>(inner)) {
      result = arith::ConstantIndexOp::create(b, position);
    } else if (auto extract = dyn_cast<tensor::ExtractOp>(inner)) {
      result = read(extract, values);
    } else if (isIntegerArithmetic(&inner) &&
               llvm::all_of(inner.getOperands(), isKnown)) {
      Operation *copy = b.clone(inner, values);
      List folded;
      result = succeeded(b.tryFold(copy, folded)) && !folded.empty()
                   ? folded[0]
                   : copy->getResult(0);
      sizes.insert(result);
    }
    if (!result)
      return {};
    values.map(inner.getResult(0), result);
  }
  Value element = op.getBody()->back().getOperand(0);
  return isKnown(element) ? values.lookupOrDefault(element) : Value();
}

List ListFolder::unroll(linalg::GenericOp op) {
  if (op.getNumLoops() > 1)
    return {};
  int64_t steps = op.getNumLoops() == 0 ? 1 : op.getStaticLoopRanges()[0];
  if (steps < 1 || std::cmp_greater(steps, kMaxRank))
    return {};
  auto lists = llvm::map_to_vector(op->getOperands(), [&](Value operand) {
    return !isa<ShapedType>(operand.getType()) && isSize(operand)
               ? List{operand}
               : elementsOf(operand);
  });
  List &results = lists.back();
  results.resize(lengthOf(op.getResult(0)));
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  for (int64_t step : llvm::seq(steps)) {
    auto placeIn = [&](AffineMap map) -> size_t {
      if (map.getNumResults() != 1)
        return 0;
      return map.compose(SmallVector<int64_t>(map.getNumDims(), step))[0];
    };
    IRMapping values;
    for (auto [argument, list, map] :
         llvm::zip(op.getBody()->getArguments(), lists, maps))
      if (size_t place = placeIn(map); place < list.size() && list[place])
        values.map(argument, list[place]);
    Value element = runBody(op, values, step);
    size_t place = placeIn(maps.back());
    if (!element || place >= results.size())
      return {};
    results[place] = element;
  }
  return llvm::is_contained(results, Value()) ? List() : results;
}

List ListFolder::compute(Operation *op) {
  if (isa<tensor::CastOp, tensor::CollapseShapeOp, tensor::ExpandShapeOp>(op))
    return elementsOf(op->getOperand(0));
  if (auto generic = dyn_cast<linalg::GenericOp>(op))
    return unroll(generic);
  List result;
  if (isa<tensor::ConcatOp>(op))
    for (Value piece : op->getOperands())
      result.append(elementsOf(piece));
  if (auto slice = dyn_cast<tensor::ExtractSliceOp>(op);
      slice && slice.getSourceType().getRank() == 1 &&
      op->getNumOperands() == 1) {
    List whole = elementsOf(slice.getSource());
    // The verifier has checked a static slice against a static source.
    for (int64_t index : llvm::seq(whole.empty() ? 0 : slice.getStaticSize(0)))
      result.push_back(
          whole[slice.getStaticOffset(0) + (index * slice.getStaticStride(0))]);
  }
  return result;
}

void ListFolder::visit(Operation *op) {
  if (op->getNumResults() != 1)
    return;
  Value result = op->getResult(0);
  auto areSizes = [&](ValueRange values) {
    return llvm::all_of(values, [&](Value value) { return isSize(value); });
  };
  bool readsSize = false;
  op->walk([&](Operation *inner) {
    for (Value operand : inner->getOperands())
      readsSize |= sizes.contains(operand);
  });
  if (isa<tensor::DimOp>(op) ||
      ((isa<tensor::FromElementsOp>(op) ||
        (readsSize && isIntegerArithmetic(op))) &&
       areSizes(op->getOperands())) ||
      (isa<linalg::FillOp>(op) && sizes.contains(op->getOperand(0)))) {
    sizes.insert(result);
    return;
  }
  if (!readsSize)
    return;

  b.setLoc(op->getLoc());
  b.setInsertionPoint(op);
  Value simpler;
  if (auto extract = dyn_cast<tensor::ExtractOp>(op)) {
    simpler = read(extract, IRMapping());
  } else if (int64_t length = lengthOf(result); length != 0) {
    if (List elements = compute(op); std::ssize(elements) == length)
      simpler = tensor::FromElementsOp::create(b, result.getType(), elements);
  }
  if (!simpler)
    return;
  sizes.insert(simpler);
  result.replaceAllUsesWith(simpler);
  op->erase();
}

void foldSizeLists(func::FuncOp function) {
  ListFolder folder(function.getContext());
  for (Operation &op : llvm::make_early_inc_range(function.front()))
    folder.visit(&op);
}

} // namespace epifuse
