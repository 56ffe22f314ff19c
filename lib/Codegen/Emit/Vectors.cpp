#include "epifuse/Codegen/Emit/Vectors.h"

#include "epifuse/Codegen/Emit/Views.h"
#include "epifuse/Dialect/EpifuseOps.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace epifuse {

Index emitLanes(Emitter &b, const Target &target, int64_t lmul) {
  Index lanes = target.instructions.lanes * lmul;
  if (!target.instructions.scalable)
    return lanes;
  return Index(b, vector::VectorScaleOp::create(b)) * lanes;
}

Vectors::Vectors(Emitter &b, const Target &target, int64_t lmul)
    : b(b), instructions(target.instructions),
      minLanes(instructions.lanes * lmul),
      laneCount(emitLanes(b, target, lmul)) {}

VectorType Vectors::typeOf(Type element) const {
  return VectorType::get(minLanes, element, instructions.scalable);
}

bool Vectors::masksFreely() const {
  // The mask of a single lane is one branch.
  return laneCount.is(1) || instructions.masking == Masking::Length ||
         instructions.masking == Masking::Predicate;
}

Value Vectors::mask(Index count) const {
  if ((count >= laneCount).is(true))
    return {};
  return vector::CreateMaskOp::create(b, typeOf(b.getI1Type()), count.get(b));
}

Value Vectors::maskInRow(Index count, int64_t position, int64_t vectors) const {
  count = count - laneCount * position;
  if (position > 0)
    count = max(count, 0);
  return mask(position + 1 < vectors ? min(count, laneCount) : count);
}

Value Vectors::zero(Type element) const {
  return arith::ConstantOp::create(b, b.getZeroAttr(typeOf(element)));
}

Value Vectors::splat(Value scalar) const {
  if (isa<VectorType>(scalar.getType()))
    return scalar;
  return b.createOrFold<vector::BroadcastOp>(typeOf(scalar.getType()), scalar);
}

Value Vectors::count(Index first) const {
  VectorType type = typeOf(b.getIndexType());
  Value offsets;
  if (instructions.scalable)
    offsets = vector::StepOp::create(b, type);
  else
    offsets = arith::ConstantOp::create(
        b, b.getIndexVectorAttr(llvm::to_vector(llvm::seq(minLanes))));
  return arith::AddIOp::create(b, splat(first.get(b)), offsets);
}

Value Vectors::read(Value view, ArrayRef<Index> at, Value mask,
                    bool fillsWithZero) const {
  Type element = getElementTypeOrSelf(view);
  Value padding;
  if (fillsWithZero)
    padding = arith::ConstantOp::create(b, b.getZeroAttr(element));
  else
    padding = ub::PoisonOp::create(b, element);
  AffineMap map = AffineMap::getMinorIdentityMap(at.size(), 1, b.getContext());
  return vector::TransferReadOp::create(b, typeOf(element), view,
                                        valuesOf(b, at), map, padding, mask,
                                        b.getBoolArrayAttr(true));
}

Value Vectors::load(Value view, ArrayRef<Index> at, Value mask) const {
  if (!isView(view))
    return view;
  if (hasStride(view, at.size() - 1, 0))
    return memref::LoadOp::create(b, view, valuesOf(b, at));
  return read(view, at, mask, false);
}

Value Vectors::loadOrZero(Value view, ArrayRef<Index> at, Value mask) const {
  return read(view, at, mask, true);
}

void Vectors::store(Value value, Value view, ArrayRef<Index> at,
                    Value mask) const {
  Value vector = splat(value);
  AffineMap map = AffineMap::getMinorIdentityMap(at.size(), 1, b.getContext());
  vector::TransferWriteOp::create(b, vector, view, valuesOf(b, at),
                                  AffineMapAttr::get(map), mask,
                                  b.getBoolArrayAttr(true));
}

void Vectors::prefetch(Value view, Index at) const {
  memref::PrefetchOp::create(b, view, at.get(b), /*isWrite=*/false,
                             /*localityHint=*/2, /*isDataCache=*/true);
}

Value Vectors::multiplyAdd(Value x, Value y, Value sum, Value mask) const {
  Value result;
  if (getElementTypeOrSelf(sum).isInteger())
    result = arith::AddIOp::create(
        b, arith::MulIOp::create(b, splat(x), splat(y)), sum);
  else // Not vector.fma, which LLVM may split into a multiply and an add.
    result = math::FmaOp::create(b, splat(x), splat(y), sum);
  if (!mask || instructions.masking != Masking::Length)
    return result;
  // With the length of the loads, the K loop never has to change it.
  return arith::SelectOp::create(b, mask, result,
                                 ub::PoisonOp::create(b, result.getType()));
}

void Vectors::keepOrder() const {
  // A fence within one thread is no instruction.
  LLVM::FenceOp::create(b, LLVM::AtomicOrdering::acquire, "singlethread");
}

void Vectors::computeNow(ValueRange values) const {
  for (Value value : values)
    LLVM::CallIntrinsicOp::create(b, b.getStringAttr("llvm.fake.use"), value);
}

void Vectors::forEach(Index begin, Index end,
                      function_ref<void(Index, Value)> body) const {
  if (instructions.scalable) {
    emitTiles(b, begin, end, laneCount,
              [&](Index start, Index count) { body(start, mask(count)); });
    return;
  }
  Index split = begin + roundDown(end - begin, laneCount);
  emitFor(b, begin, split, laneCount, [&](Index start) { body(start, {}); });
  emitIf(b, split < end, [&] { body(split, mask(end - split)); });
}

/// `op` on vectors; or on scalars, if all lanes would be the same.
Value Vectors::widen(Operation &op, Values operands) const {
  Operation *copy = op.cloneWithoutRegions();
  if (llvm::any_of(ValueRange(operands).getTypes(),
                   llvm::IsaPred<VectorType>)) {
    for (Value &operand : operands)
      operand = splat(operand);
    copy->getResult(0).setType(typeOf(op.getResult(0).getType()));
  }
  copy->setOperands(operands);
  return b.insert(copy)->getResult(0);
}

SmallVector<Values> Vectors::mapOps(ArrayRef<Operation *> ops,
                                    ValueRange wanted, unsigned copies,
                                    Source argument, Source index) const {
  SmallVector<IRMapping, 1> mapped(copies);
  auto operandsOf = [&](ValueRange scalars, unsigned copy) {
    return llvm::map_to_vector(scalars, [&](Value scalar) {
      if (!mapped[copy].contains(scalar))
        mapped[copy].map(
            scalar, argument(cast<BlockArgument>(scalar).getArgNumber(), copy));
      return mapped[copy].lookup(scalar);
    });
  };
  for (Operation &op : llvm::make_pointee_range(ops))
    for (unsigned copy = 0; copy < copies; ++copy)
      mapped[copy].map(
          op.getResult(0),
          isa<IndexOp, linalg::IndexOp>(op)
              ? index(cast<IntegerAttr>(*op.getInherentAttr("dim")).getInt(),
                      copy)
              : widen(op, operandsOf(op.getOperands(), copy)));

  SmallVector<Values> yielded;
  for (unsigned copy = 0; copy < copies; ++copy)
    yielded.push_back(operandsOf(wanted, copy));
  return yielded;
}

SmallVector<Values> Vectors::map(Block &body, unsigned copies, Source argument,
                                 Source index) const {
  return mapOps(
      llvm::to_vector(llvm::make_pointer_range(body.without_terminator())),
      body.back().getOperands(), copies, argument, index);
}

Values Vectors::evaluate(ValueRange values, Source argument,
                         Source index) const {
  DenseSet<Value> needed(values.begin(), values.end());
  SmallVector<Operation *> ops;
  for (Operation &op : llvm::reverse(
           Value(values.front()).getParentBlock()->without_terminator()))
    if (needed.contains(op.getResult(0))) {
      needed.insert_range(op.getOperands());
      ops.push_back(&op);
    }
  std::ranges::reverse(ops);
  return mapOps(ops, values, 1, argument, index).front();
}

} // namespace epifuse
