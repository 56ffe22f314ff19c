#include "RecurrenceBuilder.h"

#include "epifuse/Dialect/Interface.h"
#include "epifuse/Dialect/RecurrenceOps.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;

namespace epifuse {

using Buffer = RecurrenceBuilder::Buffer;

/// `loops` has a letter for each loop. An axis that is none of them has size 1.
static AffineMap mapOf(Builder &builder, StringRef loops, StringRef axes) {
  SmallVector<AffineExpr> indices;
  for (char axis : axes)
    indices.push_back(loops.contains(axis)
                          ? builder.getAffineDimExpr(loops.find(axis))
                          : builder.getAffineConstantExpr(0));
  return AffineMap::get(loops.size(), 0, indices, builder.getContext());
}

RecurrenceBuilder::RecurrenceBuilder(ImplicitLocOpBuilder &builder)
    : b(builder), cell(std::make_unique<Block>()),
      inCell(builder.getLoc(), builder.getContext()) {
  inCell.setInsertionPointToEnd(cell.get());
}

Buffer RecurrenceBuilder::addOperand(unsigned position, Value tensor,
                                     StringRef axes) {
  auto whole = cast<RankedTensorType>(tensor.getType());
  SmallVector<int64_t> shape(whole.getShape());
  for (auto [size, axis] : llvm::zip_equal(shape, axes))
    if (axis == 't')
      size = 1;
    else if (axis == 'r' && size != 1)
      size = ShapedType::kDynamic;
  operands.insert(operands.begin() + position, {tensor, axes});
  Type part = MemRefType::get(shape, whole.getElementType());
  return {cell->insertArgument(position, part, b.getLoc()), axes};
}

Buffer RecurrenceBuilder::addInput(Value tensor, StringRef axes) {
  return addOperand(inputCount++, tensor, axes);
}

Buffer RecurrenceBuilder::addState(Value initial, StringRef axes) {
  return addOperand(inputCount + stateCount++, initial, axes);
}

Buffer RecurrenceBuilder::addOutput(ArrayRef<OpFoldResult> sizes, Type element,
                                    StringRef axes) {
  return addOperand(operands.size(), tensor::EmptyOp::create(b, sizes, element),
                    axes);
}

Buffer RecurrenceBuilder::columns(Buffer buffer, int64_t first, int64_t count) {
  auto whole = cast<MemRefType>(buffer.value.getType());
  SmallVector<int64_t> shape(whole.getShape());
  if (std::exchange(shape.back(), count) == count)
    return buffer;
  return {ColumnsOp::create(inCell,
                            MemRefType::get(shape, whole.getElementType()),
                            buffer.value, static_cast<uint64_t>(first)),
          buffer.axes};
}

void RecurrenceBuilder::multiply(Buffer left, Buffer weights, Buffer start,
                                 Buffer sums) {
  // The columns of the left matrix are the depth.
  SmallVector<AffineMap> maps{mapOf(b, "r_c", left.axes),
                              mapOf(b, "rck", weights.axes)};
  SmallVector<Value> starts;
  if (start) {
    starts.push_back(start.value);
    maps.push_back(mapOf(b, "rck", start.axes));
  }
  maps.push_back(mapOf(b, "rck", sums.axes));
  auto product = MatmulOp::create(
      inCell, TypeRange(), left.value, ValueRange(weights.value), starts,
      /*inputs=*/ValueRange(), ValueRange(sums.value), /*lhs_zero=*/Value(),
      /*rhs_zeros=*/ValueRange(), /*scales=*/ValueRange(),
      b.getAffineMapArrayAttr(maps), /*lhs_unsigned=*/false,
      /*rhs_unsigned=*/false);
  OpBuilder::InsertionGuard guard(inCell);
  Block *epilogue = inCell.createBlock(&product.getEpilogue(), {},
                                       b.getF32Type(), b.getLoc());
  YieldOp::create(inCell, epilogue->getArguments());
}

void RecurrenceBuilder::map(ArrayRef<Buffer> inputs, ArrayRef<Buffer> outputs,
                            Body body) {
  SmallVector<AffineMap> maps;
  auto take = [&](ArrayRef<Buffer> buffers) {
    SmallVector<Value> values;
    for (Buffer buffer : buffers) {
      values.push_back(buffer.value);
      maps.push_back(mapOf(b, "rc", buffer.axes));
    }
    return values;
  };
  SmallVector<Value> read = take(inputs);
  SmallVector<Value> written = take(outputs);
  auto loop = linalg::GenericOp::create(
      inCell, read, written, maps,
      SmallVector<utils::IteratorType>(2, utils::IteratorType::parallel),
      [&](OpBuilder &nested, Location loc, ValueRange elements) {
        ImplicitLocOpBuilder scalars(loc, nested);
        linalg::YieldOp::create(
            scalars, body(scalars, elements.take_front(inputs.size())));
      });
  loop->setAttr(kUnfusedAttr, b.getStringAttr("runs at each point in time"));
}

void RecurrenceBuilder::finish(bool reverse) {
  // The static axes need no equations, so each gets a loop of its own.
  unsigned loops = RecurrenceOp::kRowLoop + 1;
  SmallVector<Value> tensors;
  SmallVector<SmallVector<AffineExpr>> allIndices;
  for (auto [tensor, axes] : operands) {
    tensors.push_back(tensor);
    SmallVector<AffineExpr> &indices = allIndices.emplace_back();
    for (char axis : axes)
      if (axis == '1')
        indices.push_back(b.getAffineConstantExpr(0));
      else
        indices.push_back(
            b.getAffineDimExpr(axis == 't'   ? RecurrenceOp::kTimeLoop
                               : axis == 'r' ? RecurrenceOp::kRowLoop
                                             : loops++));
  }
  SmallVector<AffineMap> maps;
  for (ArrayRef<AffineExpr> indices : allIndices)
    maps.push_back(AffineMap::get(loops, 0, indices, b.getContext()));
  ValueRange outputs = ValueRange(tensors).drop_front(inputCount);
  op = RecurrenceOp::create(b, outputs.getTypes(),
                            ValueRange(tensors).take_front(inputCount), outputs,
                            b.getAffineMapArrayAttr(maps), stateCount, reverse);
  op->getRegion(0).push_back(cell.release());
}

Value RecurrenceBuilder::resultOf(Buffer buffer) const {
  return op->getResult(cast<BlockArgument>(buffer.value).getArgNumber() -
                       inputCount);
}

} // namespace epifuse
