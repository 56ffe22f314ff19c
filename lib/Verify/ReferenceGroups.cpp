#include "ReferenceGroups.h"

#include "epifuse/Dialect/QuantizedOps.h"
#include "epifuse/Dialect/Scalar.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;

namespace epifuse {

using scalar::Scalar;

namespace {
/// One element of the result.
class Definition {
public:
  Definition(ImplicitLocOpBuilder &b, GroupedProductOp op, Value depth,
             Value groupDepth)
      : b(b), op(op), maps(op.getMaps()), depth(depth), groupDepth(groupDepth) {
    for (uint64_t loop : llvm::seq<uint64_t>(op.getType().getRank()))
      position.push_back(linalg::IndexOp::create(b, loop));
    position.resize(position.size() + 2);
  }

  Value emit() {
    return reduce(
        index(0), depth, groupDepth, real(0), [&](Value begin, Value sum) {
          position.back() = arith::DivUIOp::create(b, begin, groupDepth);
          return op.getQuantizes() ? addInIntegers(begin, sum)
                                   : addInFloats(begin, sum);
        });
  }

private:
  using Plane = BlockFormat::Plane;
  using Step = function_ref<Value(Value counter, Value carried)>;

  Value index(int64_t value) {
    return arith::ConstantIndexOp::create(b, value);
  }
  Value real(float value) {
    return arith::ConstantOp::create(b, b.getF32FloatAttr(value));
  }

  Value reduce(Value begin, Value end, Value increment, Value start,
               Step step) {
    auto loop = scf::ForOp::create(b, begin, end, increment, start);
    b.setInsertionPointToStart(loop.getBody());
    scf::YieldOp::create(
        b, step(loop.getInductionVar(), loop.getRegionIterArg(0)));
    b.setInsertionPointAfter(loop);
    return loop.getResult(0);
  }

  Value overGroup(Value begin, Value start, function_ref<Value(Value)> step) {
    Value end = arith::MinUIOp::create(
        b, arith::AddIOp::create(b, begin, groupDepth), depth);
    return reduce(begin, end, index(1), start, [&](Value k, Value carried) {
      position.end()[-2] = k;
      return step(carried);
    });
  }

  /// As f32 or as i32.
  Scalar read(OpOperand &operand) {
    SmallVector<Value> at;
    for (AffineExpr axis : maps[operand.getOperandNumber()].getResults()) {
      auto loop = dyn_cast<AffineDimExpr>(axis);
      at.push_back(loop ? position[loop.getPosition()] : index(0));
    }
    return widen(tensor::ExtractOp::create(b, operand.get(), at),
                 op.getIsUnsigned() && &operand != &op.getScalesMutable());
  }

  Scalar readPlane(Plane plane) {
    SmallVector<Plane, 4> planes = format.planes();
    Value row = arith::DivUIOp::create(
        b, position.end()[-2],
        index(format.spanOf(plane, op.getGroupDepthAttr().getInt())));
    Value array = op.getPlanes()[llvm::find(planes, plane) - planes.begin()];
    return widen(tensor::ExtractOp::create(b, array, {row, position[1]}),
                 /*isUnsigned=*/false);
  }

  /// A scale or an offset, from that of the group.
  Scalar timesBlock(Scalar ofGroup, Plane plane) {
    return format.blockDepth ? readPlane(plane) * toFloat(ofGroup) : ofGroup;
  }

  Value readInteger() {
    auto number = [&](int64_t value) -> Value {
      return arith::ConstantIntOp::create(b, value, 32);
    };
    Value weight = arith::SubIOp::create(
        b, read(op.getRhsMutable()).value,
        op.getZeros() ? read(op.getZerosMutable()[0]).value
                      : number(format.zeroPoint));
    if (!format.highBits)
      return weight;
    Value i = arith::RemUIOp::create(
        b, arith::IndexCastOp::create(b, b.getI32Type(), position.end()[-2]),
        number(32 / format.highBits));
    Value place = arith::AddIOp::create(
        b,
        arith::MulIOp::create(b, arith::RemUIOp::create(b, i, number(4)),
                              number(CHAR_BIT)),
        arith::MulIOp::create(b, arith::DivUIOp::create(b, i, number(4)),
                              number(format.highBits)));
    Value high = arith::RemUIOp::create(
        b, arith::ShRUIOp::create(b, readPlane(Plane::High).value, place),
        number(int64_t{1} << format.highBits));
    return arith::AddIOp::create(b, weight,
                                 arith::MulIOp::create(b, high, number(16)));
  }

  Scalar widen(Value value, bool isUnsigned) {
    Scalar element{&b, value};
    Type type = element.value.getType();
    if (type.getIntOrFloatBitWidth() == 32)
      return element;
    if (type.isFloat())
      return element.build<arith::ExtFOp>(b.getF32Type(), element.value);
    if (isUnsigned)
      return element.build<arith::ExtUIOp>(b.getI32Type(), element.value);
    return element.build<arith::ExtSIOp>(b.getI32Type(), element.value);
  }

  Value addInFloats(Value begin, Value start) {
    return overGroup(begin, start, [&](Value sum) {
      Scalar weight = toFloat(read(op.getRhsMutable()));
      if (op.getZeros())
        weight = weight - toFloat(read(op.getZerosMutable()[0]));
      weight = weight * read(op.getScalesMutable());
      return fma(read(op.getLhsMutable()), weight, Scalar{&b, sum}).value;
    });
  }

  Value addInIntegers(Value begin, Value start) {
    Scalar most{&b, overGroup(begin, real(0), [&](Value carried) -> Value {
                  return arith::MaximumFOp::create(
                      b, carried, abs(read(op.getLhsMutable())).value);
                })};
    Scalar factor = 127.0F / most;
    Value zero = arith::ConstantIntOp::create(b, 0, 32);
    auto readRounded = [&]() -> Value {
      Scalar scaled = read(op.getLhsMutable()) * factor;
      scaled = select(equals(scaled, scaled), scaled, 0.0F);
      scaled = select(scaled < -127.0F, -127.0F, scaled);
      scaled = select(scaled > 127.0F, 127.0F, scaled);
      return arith::FPToSIOp::create(
          b, b.getI32Type(), math::RoundEvenOp::create(b, scaled.value));
    };
    auto sumOf = [&](function_ref<Value()> term) {
      return toFloat(Scalar{&b, overGroup(begin, zero, [&](Value sum) -> Value {
                              return arith::AddIOp::create(b, sum, term());
                            })});
    };
    Scalar products = sumOf([&]() -> Value {
      Value rounded = readRounded();
      return arith::MulIOp::create(b, rounded, readInteger());
    });
    position.end()[-2] = begin;
    Scalar ofRow = most / 127.0F;
    Scalar scale = timesBlock(read(op.getScalesMutable()), Plane::BlockScales);
    Scalar sum = fma(ofRow * scale, products, Scalar{&b, start});
    if (!format.hasOffsets)
      return sum.value;
    Scalar offset = timesBlock(readPlane(Plane::Offsets), Plane::BlockOffsets);
    return fma(ofRow * sumOf(readRounded), offset, sum).value;
  }

  ImplicitLocOpBuilder &b;
  GroupedProductOp op;
  BlockFormat format = BlockFormat::of(op);
  SmallVector<AffineMap> maps;
  Value depth;
  Value groupDepth;
  /// Along each loop of the op.
  SmallVector<Value> position;
};
} // namespace

static void spellOut(GroupedProductOp op) {
  ImplicitLocOpBuilder b(op.getLoc(), op);
  Value depth = tensor::DimOp::create(b, op.getLhs(),
                                      op.getLhs().getType().getRank() - 1);
  Value one = arith::ConstantIndexOp::create(b, 1);
  Value groupDepth = depth;
  if (op.getGroupDepth())
    groupDepth = arith::ConstantIndexOp::create(
        b, static_cast<int64_t>(op.getGroupDepth()));
  else if (std::optional<unsigned> dimension = op.getGroupDimension())
    groupDepth = arith::DivUIOp::create(
        b, depth,
        arith::MaxUIOp::create(
            b, tensor::DimOp::create(b, op.getScales(), *dimension), one));
  groupDepth = arith::MaxUIOp::create(b, groupDepth, one);

  int64_t rank = op.getType().getRank();
  AffineMap identity = b.getMultiDimIdentityMap(rank);
  auto loops = linalg::GenericOp::create(
      b, op.getType(), ValueRange(), op.getOutput(), identity,
      SmallVector(rank, utils::IteratorType::parallel),
      [&](OpBuilder &nested, Location loc, ValueRange) {
        ImplicitLocOpBuilder scalars(loc, nested);
        Value element = Definition(scalars, op, depth, groupDepth).emit();
        linalg::YieldOp::create(scalars, element);
      });
  op->replaceAllUsesWith(loops);
  op.erase();
}

LogicalResult spellOutGroupedProducts(ModuleOp module) {
  WalkResult walk = module.walk([](Operation *op) -> WalkResult {
    auto product = dyn_cast<GroupedProductOp>(op);
    if (isa<QuantizeOp>(op) || (product && product.getSummaries()))
      return op->emitOpError("has no reference where rows are quantized apart "
                             "from their product");
    if (product)
      spellOut(product);
    return success();
  });
  return failure(walk.wasInterrupted());
}

} // namespace epifuse
