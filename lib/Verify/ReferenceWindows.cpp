#include "ReferenceWindows.h"

#include "epifuse/Dialect/WindowOps.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;

namespace epifuse {

static Value readElement(ImplicitLocOpBuilder &b, WindowsOp op, Value fill,
                         ValueRange lengths) {
  auto at = [&](uint64_t axis) -> Value {
    return linalg::IndexOp::create(b, axis);
  };
  auto times = [&](Value index, int64_t factor) -> Value {
    return arith::MulIOp::create(b, index,
                                 arith::ConstantIndexOp::create(b, factor));
  };
  // Of kh, kw and c.
  SmallVector<Value> within(3);
  Value rest = at(WindowsOp::Depth);
  for (unsigned axis : {2, 1, 0}) {
    within[axis] = arith::RemUIOp::create(b, rest, op.getWindow()[axis]);
    rest = arith::DivUIOp::create(b, rest, op.getWindow()[axis]);
  }

  SmallVector<Value> position = {at(WindowsOp::Batch)};
  Value isInside = arith::ConstantIntOp::create(b, 1, 1);
  for (unsigned axis : {0, 1}) {
    Value corner = times(at(axis + 1), op.getStrides()[axis]);
    Value padded = arith::AddIOp::create(
        b, corner, times(within[axis], op.getDilations()[axis]));
    position.push_back(arith::SubIOp::create(
        b, padded, arith::ConstantIndexOp::create(b, op.getBefore()[axis])));
    isInside = arith::AndIOp::create(
        b, isInside,
        arith::CmpIOp::create(b, arith::CmpIPredicate::ult, position.back(),
                              lengths[axis]));
  }
  position.push_back(arith::AddIOp::create(
      b, within[2],
      arith::MulIOp::create(b, at(WindowsOp::Group), op.getWindow()[2])));

  auto read = [&](OpBuilder &then, Location loc) {
    Value element =
        tensor::ExtractOp::create(then, loc, op.getImage(), position);
    scf::YieldOp::create(then, loc, element);
  };
  auto pad = [&](OpBuilder &otherwise, Location loc) {
    scf::YieldOp::create(otherwise, loc, fill);
  };
  return scf::IfOp::create(b, isInside, read, pad).getResult(0);
}

static void store(WindowsOp op) {
  ImplicitLocOpBuilder b(op.getLoc(), op);
  auto sizeOf = [&](int64_t axis) -> Value {
    return tensor::DimOp::create(b, op.getImage(), axis);
  };
  Value channels = arith::MulIOp::create(b, op.getWindow()[2],
                                         op.getSizes()[WindowsOp::Group]);
  cf::AssertOp::create(
      b,
      arith::CmpIOp::create(b, arith::CmpIPredicate::eq, channels, sizeOf(3)),
      "sizes disagree");
  SmallVector<Value> lengths = {sizeOf(1), sizeOf(2)};

  auto type = cast<RankedTensorType>(op.getType());
  SmallVector<Value> open;
  for (auto [size, known] : llvm::zip(op.getSizes(), type.getShape()))
    if (ShapedType::isDynamic(known))
      open.push_back(size);
  Value empty = tensor::EmptyOp::create(b, type, open);
  AffineMap identity = b.getMultiDimIdentityMap(type.getRank());
  auto stored = linalg::GenericOp::create(
      b, type, op.getFill(), empty,
      ArrayRef{identity.getSliceMap(0, 0), identity},
      SmallVector(type.getRank(), utils::IteratorType::parallel),
      [&](OpBuilder &nested, Location loc, ValueRange elements) {
        ImplicitLocOpBuilder scalars(loc, nested);
        linalg::YieldOp::create(scalars,
                                readElement(scalars, op, elements[0], lengths));
      });
  op->replaceAllUsesWith(stored);
  op.erase();
}

void storeWindows(ModuleOp module) { module.walk(store); }

} // namespace epifuse
