#include "ReferenceRecurrence.h"

#include "epifuse/Dialect/RecurrenceOps.h"

#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;

namespace epifuse {

static Value readAsBuffer(ImplicitLocOpBuilder &b, Value value) {
  auto type = dyn_cast<TensorType>(value.getType());
  if (!type)
    return value;
  return bufferization::ToBufferOp::create(
      b, bufferization::getMemRefTypeWithFullyDynamicLayout(type), value,
      /*read_only=*/true);
}

/// `count` positions along `axis`, from `first` on.
static Value sliceAlong(ImplicitLocOpBuilder &b, Value buffer, size_t axis,
                        OpFoldResult first, int64_t count) {
  SmallVector<OpFoldResult> sizes =
      memref::getMixedSizes(b, b.getLoc(), buffer);
  SmallVector<OpFoldResult> offsets(sizes.size(), b.getIndexAttr(0));
  SmallVector<OpFoldResult> strides(sizes.size(), b.getIndexAttr(1));
  offsets[axis] = first;
  sizes[axis] = b.getIndexAttr(count);
  return memref::SubViewOp::create(b, buffer, offsets, sizes, strides);
}

/// Whether `op` only stores the sums of one product of floats.
static bool isPlainProduct(MatmulOp op) {
  Block *epilogue = op.getBody();
  return epilogue->getNumArguments() == 1 && op.getOutputs().size() == 1 &&
         epilogue->back().getOperand(0) == epilogue->getArgument(0) &&
         isa<FloatType>(getElementTypeOrSelf(op.getRhs().front()));
}

static void expandProduct(MatmulOp op) {
  ImplicitLocOpBuilder b(op.getLoc(), op);
  auto widen = [](OpBuilder &inner, Location loc, Value x) -> Value {
    return x.getType().isF32()
               ? x
               : arith::ExtFOp::create(inner, loc, inner.getF32Type(), x);
  };
  auto maps =
      llvm::to_vector(op.getIndexingMaps().getAsValueRange<AffineMapAttr>());
  SmallVector loops(op.getDepthLoop(), utils::IteratorType::parallel);
  auto withoutDepth = [&](AffineMap map) {
    return AffineMap::get(op.getDepthLoop(), 0, map.getResults(),
                          b.getContext());
  };
  if (op.getStarts().empty()) {
    Value zero = arith::ConstantOp::create(b, b.getF32FloatAttr(0));
    linalg::FillOp::create(b, zero, op.getOutputs());
  } else {
    linalg::GenericOp::create(
        b, op.getStarts(), op.getOutputs(),
        ArrayRef<AffineMap>{withoutDepth(maps[2]), withoutDepth(maps.back())},
        loops, [&](OpBuilder &inner, Location loc, ValueRange x) {
          linalg::YieldOp::create(inner, loc, widen(inner, loc, x[0]));
        });
  }
  loops.push_back(utils::IteratorType::reduction);
  linalg::GenericOp::create(
      b, op->getOperands().take_front(2), op.getOutputs(),
      ArrayRef<AffineMap>{maps[0], maps[1], maps.back()}, loops,
      [&](OpBuilder &inner, Location loc, ValueRange x) {
        Value left = widen(inner, loc, x[0]);
        Value right = widen(inner, loc, x[1]);
        Value sum = math::FmaOp::create(inner, loc, left, right, x[2]);
        linalg::YieldOp::create(inner, loc, sum);
      });
  op.erase();
}

static void copyCell(ImplicitLocOpBuilder &b, RecurrenceOp op,
                     ArrayRef<Value> buffers, Value time) {
  IRMapping parts;
  for (auto [operand, buffer] : llvm::zip_equal(op->getOpOperands(), buffers)) {
    std::optional<unsigned> axis =
        op.findAxis(operand, RecurrenceOp::kTimeLoop);
    parts.map(op.getArgumentFor(operand),
              axis ? sliceAlong(b, buffer, *axis, time, 1) : buffer);
  }
  for (Operation &inner : *op.getBody()) {
    if (auto columns = dyn_cast<ColumnsOp>(inner)) {
      ArrayRef<int64_t> shape = columns.getType().getShape();
      parts.map(columns.getResult(),
                sliceAlong(b, parts.lookup(columns.getSource()),
                           shape.size() - 1,
                           b.getIndexAttr(columns.getFirstAttr().getInt()),
                           shape.back()));
    } else if (auto product = dyn_cast<MatmulOp>(b.clone(inner, parts));
               product && isPlainProduct(product)) {
      expandProduct(product);
    }
  }
}

static void expandRecurrence(RecurrenceOp op) {
  ImplicitLocOpBuilder b(op.getLoc(), op);
  Value zero = arith::ConstantIndexOp::create(b, 0);
  Value one = arith::ConstantIndexOp::create(b, 1);
  Value length = one;
  SmallVector<Value> buffers;
  for (OpOperand &operand : op->getOpOperands()) {
    Value value = operand.get();
    if (std::optional<unsigned> axis =
            op.findAxis(operand, RecurrenceOp::kTimeLoop))
      length = linalg::createOrFoldDimOp(b, b.getLoc(), value, *axis);
    if (op.isDpsInput(&operand)) {
      buffers.push_back(readAsBuffer(b, value));
      continue;
    }
    buffers.push_back(
        memref::AllocOp::create(b, tensor::getMixedSizes(b, b.getLoc(), value),
                                getElementTypeOrSelf(value)));
    if (op.isState(operand))
      memref::CopyOp::create(b, readAsBuffer(b, value), buffers.back());
  }

  Value last = arith::SubIOp::create(b, length, one);
  auto loop = scf::ForOp::create(b, zero, length, one);
  b.setInsertionPointToStart(loop.getBody());
  Value time = loop.getInductionVar();
  if (op.getReverse())
    time = arith::SubIOp::create(b, last, time);
  copyCell(b, op, buffers, time);

  b.setInsertionPoint(op);
  for (auto [result, buffer] : llvm::zip_equal(
           op.getResults(), ArrayRef(buffers).take_back(op.getNumResults())))
    result.replaceAllUsesWith(
        bufferization::ToTensorOp::create(b, result.getType(), buffer,
                                          /*restrict=*/true));
  op.erase();
}

void expandRecurrences(ModuleOp module) {
  module.walk([](RecurrenceOp op) {
    if (op.hasPureTensorSemantics())
      expandRecurrence(op);
  });
}

} // namespace epifuse
