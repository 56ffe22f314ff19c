#include "WindowBody.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using Kind = mlir::arith::AtomicRMWKind;

namespace epifuse {

static bool isConversion(Operation *op) {
  return isa_and_present<arith::ExtFOp, arith::TruncFOp, arith::SIToFPOp,
                         arith::UIToFPOp, arith::ExtSIOp, arith::ExtUIOp>(op);
}

/// The integer that `value` in the body of `op` always is.
static std::optional<int64_t> findConstant(linalg::LinalgOp op, Value value) {
  if (auto widened = value.getDefiningOp<arith::ExtSIOp>())
    value = widened.getIn();
  if (llvm::is_contained(op.getRegionInputArgs(), value))
    value = op.getMatchingOpOperand(cast<BlockArgument>(value))->get();
  return getConstantIntValue(value);
}

static std::optional<WindowBody::Factor>
matchFactor(linalg::LinalgOp op, Value value, OpOperand *input) {
  WindowBody::Factor factor;
  if (auto shift = value.getDefiningOp<arith::SubIOp>()) {
    factor.zero = findConstant(op, shift.getRhs());
    if (!factor.zero)
      return std::nullopt;
    value = shift.getLhs();
  }
  if (isConversion(value.getDefiningOp())) {
    factor.conversion = value.getDefiningOp();
    value = factor.conversion->getOperand(0);
  }
  if (value != op.getMatchingBlockArgument(input))
    return std::nullopt;
  return factor;
}

static std::optional<Kind> reductionOf(Operation *op) {
  return llvm::TypeSwitch<Operation *, std::optional<Kind>>(op)
      .Case<arith::AddFOp, math::FmaOp>([](auto) { return Kind::addf; })
      .Case([](arith::AddIOp) { return Kind::addi; })
      .Case([](arith::MaximumFOp) { return Kind::maximumf; })
      .Case([](arith::MinimumFOp) { return Kind::minimumf; })
      .Case([](arith::MaxSIOp) { return Kind::maxs; })
      .Case([](arith::MinSIOp) { return Kind::mins; })
      .Case([](arith::MaxUIOp) { return Kind::maxu; })
      .Case([](arith::MinUIOp) { return Kind::minu; })
      .Default([](Operation *) { return std::nullopt; });
}

static std::optional<WindowBody> matchBody(linalg::LinalgOp op,
                                           const LoopRoles &loops) {
  Value total = op.getRegionOutputArgs().front();
  Operation *last = op.getBlock()->back().getOperand(0).getDefiningOp();
  std::optional<Kind> reduction = last ? reductionOf(last) : std::nullopt;
  if (!reduction)
    return std::nullopt;
  SmallVector<Value> terms = last->getOperands();
  if (terms.size() == 2 && terms.front() == total)
    std::swap(terms.front(), terms.back());
  if (terms.pop_back_val() != total)
    return std::nullopt;

  if (Operation *product = terms.front().getDefiningOp();
      terms.size() == 1 &&
      isa_and_present<arith::MulFOp, arith::MulIOp>(product))
    terms = product->getOperands();
  if (terms.size() == 1) {
    auto image = matchFactor(op, terms.front(), loops.image);
    if (!image || !loops.groups.empty() || !loops.channels.empty() ||
        !loops.features.empty())
      return std::nullopt;
    return WindowBody{*reduction, *image, std::nullopt};
  }
  if (!matchFactor(op, terms.front(), loops.image))
    std::swap(terms.front(), terms.back());
  auto image = matchFactor(op, terms.front(), loops.image);
  auto filter = matchFactor(op, terms.back(), loops.filter);
  if (!image || !filter || (reduction != Kind::addf && reduction != Kind::addi))
    return std::nullopt;
  return WindowBody{*reduction, *image, filter};
}

/// Whether it is a byte, less a zero point that is such a byte too.
static bool isByte(const WindowBody::Factor &factor) {
  if (!factor.conversion ||
      !factor.conversion->getOperand(0).getType().isInteger(8))
    return false;
  int64_t zero = factor.zero.value_or(0);
  return isa<arith::ExtUIOp>(factor.conversion) ? llvm::isUInt<8>(zero)
                                                : llvm::isInt<8>(zero);
}

FailureOr<WindowBody> readWindowBody(linalg::LinalgOp op,
                                     const LoopRoles &loops) {
  std::optional<WindowBody> body = matchBody(op, loops);
  if (!body || (body->image.zero && body->reduction != Kind::addi) ||
      !llvm::all_of(op.getBlock()->without_terminator(), [](Operation &inner) {
        return isMemoryEffectFree(&inner);
      }))
    return emitError(op.getLoc())
           << "'" << op->getName() << "' moves a window, so it must be a "
           << "convolution whose zero points are constants, or take the sum, "
           << "maximum or minimum of each window";
  Type type = op.getRegionOutputArgs().front().getType();
  if (!isa<Float32Type, Float16Type, BFloat16Type>(type) &&
      !type.isSignlessInteger(8) && !type.isSignlessInteger(32) &&
      !type.isSignlessInteger(64))
    return emitError(op.getLoc()) << "'" << op->getName() << "' computes with "
                                  << type << ", which is not supported";
  if (body->reduction == Kind::addi &&
      !(type.isInteger(32) && isByte(body->image) &&
        isByte(body->filter.value_or(body->image))))
    return emitError(op.getLoc())
           << "'" << op->getName() << "' sums integers, so it must take i8, "
           << "with zero points in the range of those, and give i32";
  return *body;
}

} // namespace epifuse
