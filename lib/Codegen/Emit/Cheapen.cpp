#include "epifuse/Codegen/Emit/Cheapen.h"

#include "epifuse/Codegen/Emit/Lanewise.h"
#include "epifuse/Dialect/WindowOps.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace epifuse {

static bool isNumber(Value value) {
  APFloat number(0.0F);
  return matchPattern(value, m_ConstantFloat(&number)) && !number.isNaN();
}

/// `x < c ? x : c` drops a NaN as the instruction does, and so does its mirror.
/// They differ only in the sign of a zero.
static void useExtremum(arith::SelectOp select) {
  auto compare = select.getCondition().getDefiningOp<arith::CmpFOp>();
  Value bound = select.getFalseValue();
  if (!compare || !bound.getType().isF32() || !isNumber(bound) ||
      matchPattern(bound, m_AnyZeroFloat()) ||
      !llvm::equal(compare.getOperands(), select.getOperands().drop_front()))
    return;
  Emitter b(select.getLoc(), select);
  Value x = select.getTrueValue();
  if (compare.getPredicate() == arith::CmpFPredicate::OLT)
    select.replaceAllUsesWith(MinimumNumOp::create(b, x, bound).getResult());
  if (compare.getPredicate() == arith::CmpFPredicate::OGT)
    select.replaceAllUsesWith(MaximumNumOp::create(b, x, bound).getResult());
}

void cheapenClamps(Block &body, const Target &target) {
  if (!target.instructions.scalarMultiplier)
    return;
  llvm::for_each(body.getOps<arith::SelectOp>(), useExtremum);
  DenseSet<Operation *> made;
  for (Operation &op : llvm::make_early_inc_range(body)) {
    if (!isa<arith::MaximumFOp, arith::MinimumFOp>(op) ||
        !op.getResult(0).getType().isF32())
      continue;
    Value x = op.getOperand(0);
    Value bound = op.getOperand(1);
    if (isNumber(x))
      std::swap(x, bound);
    if (!isNumber(bound))
      continue;
    Emitter b(op.getLoc(), &op);
    Value isOrdered;
    Value given = x;
    if (made.contains(x.getDefiningOp())) {
      auto earlier = x.getDefiningOp<arith::SelectOp>();
      isOrdered = earlier.getCondition();
      x = earlier.getTrueValue();
      given = earlier.getFalseValue();
    } else {
      isOrdered = arith::CmpFOp::create(b, arith::CmpFPredicate::OEQ, x, x);
    }
    Value clamped = isa<arith::MaximumFOp>(op)
                        ? Value(MaximumNumOp::create(b, x, bound))
                        : MinimumNumOp::create(b, x, bound);
    auto result = arith::SelectOp::create(b, isOrdered, clamped, given);
    made.insert(result);
    op.replaceAllUsesWith(result);
    op.erase();
  }
  eraseUnusedOps(body.getParentOp());
}

namespace {
/// A byte, less a byte or a constant from -128 to 255.
struct Centered {
  Operation *byte = nullptr;
  Value zero = nullptr;

  static std::optional<Centered> match(Value value) {
    auto isByte = [](Value wide) {
      Operation *op = wide.getDefiningOp();
      return isa_and_present<arith::ExtSIOp, arith::ExtUIOp>(op) &&
             op->getOperand(0).getType().isInteger(8);
    };
    if (isByte(value))
      return Centered{value.getDefiningOp()};
    auto less = value.getDefiningOp<arith::SubIOp>();
    if (!less || !isByte(less.getLhs()))
      return std::nullopt;
    std::optional<int64_t> known = getConstantIntValue(less.getRhs());
    if (known ? *known < INT8_MIN || *known > UINT8_MAX
              : !isByte(less.getRhs()))
      return std::nullopt;
    return Centered{less.getLhs().getDefiningOp(),
                    known == 0 ? Value() : less.getRhs()};
  }

  Value asShort(Emitter &b) const {
    auto widen = [&](Operation *op) {
      return extendTo(b, op->getOperand(0), b.getI16Type(),
                      isa<arith::ExtUIOp>(op));
    };
    Value value = widen(byte);
    if (!zero)
      return value;
    std::optional<int64_t> known = getConstantIntValue(zero);
    if (!known)
      return arith::SubIOp::create(b, value, widen(zero.getDefiningOp()));
    // As a byte it stays one when it becomes a parameter of a shared step.
    bool isUnsigned =
        *known > INT8_MAX || (*known > 0 && isa<arith::ExtUIOp>(byte));
    Value narrow = constantLike(b, byte->getOperand(0), *known);
    return arith::SubIOp::create(
        b, value, extendTo(b, narrow, b.getI16Type(), isUnsigned));
  }
};
} // namespace

/// Integers may be added in any order, so the sums start from a bias that the
/// epilogue would add.
static void startFromBias(CarriedOp carried, TotalOp total) {
  auto add = total->hasOneUse() ? dyn_cast<arith::AddIOp>(*total->user_begin())
                                : nullptr;
  if (!add)
    return;
  Value bias = add.getLhs() == total ? add.getRhs() : add.getLhs();
  if (!isa<BlockArgument>(bias))
    return;
  carried.getStartMutable().set(bias);
  add.replaceAllUsesWith(total.getResult());
}

void cheapenByteProducts(Operation *loop, const Target &target) {
  TotalOp total = findTotal(loop);
  auto add = total ? total.getNext().getDefiningOp<arith::AddIOp>() : nullptr;
  if (!add || target.instructions.lanes == 1)
    return;
  auto carried = add.getLhs().getDefiningOp<CarriedOp>();
  auto multiply = add.getRhs().getDefiningOp<arith::MulIOp>();
  if (!carried || !multiply || !matchPattern(carried.getStart(), m_Zero()))
    return;
  std::optional<Centered> x = Centered::match(multiply.getLhs());
  std::optional<Centered> y = Centered::match(multiply.getRhs());
  if (!x || !y)
    return;

  // Floats count exactly up to 2^24, and a factor is at most 383 from 0.
  constexpr int64_t kMostExactTaps = (1 << 24) / (383 * 383);
  int64_t taps = cast<ShapedType>(findWindows(loop)->get().getType())
                     .getDimSize(WindowsOp::Depth);
  Emitter b(loop->getLoc(), add);
  Type i32 = b.getI32Type();
  if (target.instructions.scalarMultiplier) {
    Value first = extendTo(b, x->asShort(b), i32);
    Value second = extendTo(b, y->asShort(b), i32);
    add.getRhsMutable().set(arith::MulIOp::create(b, first, second));
    startFromBias(carried, total);
  } else if (ShapedType::isStatic(taps) && taps <= kMostExactTaps) {
    Value first = castTo<arith::SIToFPOp>(b, multiply.getLhs(), b.getF32Type());
    Value second =
        castTo<arith::SIToFPOp>(b, multiply.getRhs(), b.getF32Type());
    Value sum = CarriedOp::create(b, constantLike(b, first, 0));
    sum = TotalOp::create(b, math::FmaOp::create(b, first, second, sum));
    total.replaceAllUsesWith(castTo<arith::FPToSIOp>(b, sum, i32));
  }
  eraseUnusedOps(loop);
}

} // namespace epifuse
