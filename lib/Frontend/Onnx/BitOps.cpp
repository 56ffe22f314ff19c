// Ops on the bits of elements.

#include "../Casts.h"
#include "Families.h"

#include <array>

using namespace mlir;

namespace epifuse::onnx_import {

static Tensor mapBits(const Call &call, const Tensor &other,
                      TensorBuilder::Body body) {
  if (!call.haveOneType({call[0], other}) || isFloat(other.type))
    return call.build.fail("it takes integers");
  return call.build.map({call[0], other}, other.type, body);
}

template <typename ScalarOp>
static Value combine(ImplicitLocOpBuilder &b, ValueRange x) {
  return ScalarOp::create(b, x[0], x[1]);
}

template <typename ScalarOp>
static Tensor bitwise(Call &call) {
  return mapBits(call, call[1], combine<ScalarOp>);
}

static Tensor bitwiseNot(Call &call) {
  return mapBits(call, call.build.integers({-1}, {}, call[0].type),
                 combine<arith::XOrIOp>);
}

/// A shift by a negative amount, or by all bits or more, leaves only what is
/// shifted in. Bytes have been widened, so that holds for them too.
static Tensor bitShift(Call &call) {
  StringRef direction = call.text("direction", "");
  if (direction != "LEFT" && direction != "RIGHT")
    return call.build.fail("its direction must be LEFT or RIGHT");
  return mapBits(call, call[1], [&](auto &b, ValueRange x) -> Value {
    Type type = x[0].getType();
    Value most =
        arith::ConstantIntOp::create(b, type, type.getIntOrFloatBitWidth() - 1);
    Value amount = arith::MinUIOp::create(b, x[1], most);
    if (direction == "RIGHT")
      return arith::ShRSIOp::create(b, x[0], amount);
    Value fits =
        arith::CmpIOp::create(b, arith::CmpIPredicate::ule, x[1], most);
    Value shifted = arith::ShLIOp::create(b, x[0], amount);
    return arith::SelectOp::create(b, fits, shifted,
                                   arith::ConstantIntOp::create(b, type, 0));
  });
}

static Tensor bitCast(Call &call) {
  auto to = static_cast<int32_t>(call.integer("to", 0));
  std::optional<ElementType> type = elementTypeOfOnnx(to);
  if (!type || type == ElementType::I4 || isNibble(call[0].type) ||
      bytesOf(*type) != bytesOf(call[0].type) || bytesOf(*type) == 2)
    return call.build.fail("reading " + nameOf(call[0].type) + " as " +
                           nameOfOnnxType(to) + " is not supported");
  if (isFloat(*type) == isFloat(call[0].type))
    return convert(call.build, call[0], *type);
  return call.build.map(call[0], *type, [&](auto &b, ValueRange x) -> Value {
    return arith::BitcastOp::create(b, mlirTypeOf(*type, b), x[0]);
  });
}

ArrayRef<Op> bitOps() {
  static constexpr auto kOps = std::to_array<Op>({
      {"BitCast", bitCast},
      {"BitShift", bitShift},
      {"BitwiseAnd", bitwise<arith::AndIOp>},
      {"BitwiseNot", bitwiseNot},
      {"BitwiseOr", bitwise<arith::OrIOp>},
      {"BitwiseXor", bitwise<arith::XOrIOp>},
  });
  return kOps;
}

} // namespace epifuse::onnx_import
