#include "MicroKernel.h"

#include "MatrixKernel.h"
#include "Multiplier.h"
#include "epifuse/Codegen/Emit/Lanewise.h"
#include "epifuse/Codegen/Emit/Registers.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

#include <array>

using namespace mlir;

namespace epifuse {

static Value callIntrinsic(const Multiplier &context, Instruction instruction,
                           Type result, ValueRange operands) {
  return callIntrinsic(context.b, context.target.find(instruction)->intrinsic,
                       result, operands);
}

/// `sum` may be null, for zeros.
static Value addTo(Emitter &b, Value sum, Value integers) {
  return sum ? arith::AddIOp::create(b, sum, integers) : integers;
}

static Value orZeros(const Multiplier &context, Value sum) {
  return sum ? sum : context.vectors.zero(context.b.getI32Type());
}

/// The two factors as vectors of single values.
static Values unpackFactors(const Multiplier &context, Value left,
                            Value working) {
  return {
      reinterpret(context.b, context.vectors.splat(left), context.leftType()),
      reinterpret(context.b, working, context.leftType())};
}

/// A nibble is left where it is, in the mantissa of a float whose exponent
/// makes its lowest bit worth 1. That takes one `and` and one exact
/// subtraction, since the shift and the `or` serve four nibbles each.
static Value decodeNibbles(Emitter &b, const Vectors &vectors, Value words,
                           Index part, int32_t bias) {
  std::optional<int64_t> known = part.constant();
  if (!known)
    words = arith::ShRUIOp::create(b, words,
                                   vectors.splat(arith::IndexCastOp::create(
                                       b, b.getI32Type(), (part * 4).get(b))));
  else if (*known >= 4)
    words = apply<arith::ShRUIOp>(b, words, 16);
  int64_t position = known.value_or(0) % 4 * 4;

  constexpr int64_t kMantissaBits = 23;
  constexpr int64_t kExponentBias = 127;
  int64_t exponent = kMantissaBits - position;
  Value marked = apply<arith::OrIOp>(b, words, 0xff << kMantissaBits);
  Value bits = apply<arith::AndIOp>(
      b, marked, (kExponentBias + exponent) << kMantissaBits | 15 << position);
  return apply<arith::SubFOp>(b,
                              castTo<arith::BitcastOp>(b, bits, b.getF32Type()),
                              (1 << exponent) + bias);
}

Value MicroKernel::widenToF32(const Multiplier &context, Value floats,
                              Value mask) {
  Emitter &b = context.b;
  if (!isa<VectorType>(floats.getType()) ||
      !getElementTypeOrSelf(floats).isF16() ||
      !context.target.find(Instruction::F16))
    return extendTo(b, floats, b.getF32Type());
  // On some cores a widening product takes half as long as a conversion.
  Type wide = context.vectors.typeOf(b.getF32Type());
  Value unused = ub::PoisonOp::create(b, wide);
  Value one = arith::ConstantOp::create(b, b.getF16FloatAttr(1));
  Values controls = vectorControls(b, context.vectors, mask);
  return callIntrinsic(b, "llvm.riscv.vfwmul", wide,
                       {unused, floats, one, controls[0], controls[1]});
}

namespace {

/// The fused multiply-add of f32. Narrower operands are widened for it.
struct FloatFma final : MicroKernel {
  Instruction instruction() const override { return Instruction::F32; }
  bool multiplies(Type lhs, Type) const override { return lhs.isFloat(); }
  bool isOnEveryTarget() const override { return true; }
  bool convertsLeft(Type lhs, const InstructionSet &) const override {
    return !lhs.isF32();
  }
  Type leftType(Type lhs, bool) const override {
    return Float32Type::get(lhs.getContext());
  }
  Type workingType(Type rhs) const override {
    return Float32Type::get(rhs.getContext());
  }
  Value decode(const Multiplier &context, Value stored,
               Index part) const override {
    Emitter &b = context.b;
    if (context.rhs.isInteger(4))
      return decodeNibbles(b, context.vectors, stored, part,
                           context.weightBias());
    if (context.rhsUnsigned)
      return castTo<arith::SIToFPOp>(
          b,
          extendTo(b, apply<arith::XOrIOp>(b, stored, 0x80), b.getI32Type(),
                   /*isUnsigned=*/true),
          b.getF32Type());
    // A byte is exact in f16 too.
    if (context.rhs.isInteger())
      stored = castTo<arith::SIToFPOp>(b, stored,
                                       context.target.find(Instruction::F16)
                                           ? Type(b.getF16Type())
                                           : b.getF32Type());
    return widenToF32(context, stored, {});
  }
  Value accumulate(const Multiplier &context, Value left, Value working,
                   Value sum, Value mask) const override {
    return context.vectors.multiplyAdd(left, working, sum, mask);
  }
};

/// RVV's multiply-adds of a narrow scalar and a narrow vector into f32.
struct WideningFma : MicroKernel {
  Value accumulate(const Multiplier &context, Value left, Value working,
                   Value sum, Value mask) const override {
    Values operands{sum, left, working};
    operands.append(vectorControls(context.b, context.vectors, mask));
    return callIntrinsic(context, instruction(), sum.getType(), operands);
  }
};

/// `vfwmacc`.
struct HalfFma final : WideningFma {
  Instruction instruction() const override { return Instruction::F16; }
  bool multiplies(Type lhs, Type rhs) const override {
    return lhs.isF16() && rhs.isF16();
  }
};

/// `vfwmaccbf16`.
struct BrainFloatFma final : WideningFma {
  Instruction instruction() const override { return Instruction::BF16; }
  bool multiplies(Type lhs, Type rhs) const override {
    return lhs.isBF16() && rhs.isBF16();
  }
};

/// Adds several products to each lane of a sum.
struct DotProduct : MicroKernel {
  Value accumulate(const Multiplier &context, Value left, Value working,
                   Value sum, Value) const override {
    Values operands{sum};
    operands.append(unpackFactors(context, left, working));
    return callIntrinsic(context, instruction(), sum.getType(), operands);
  }
};

/// `vdpbf16ps` and `bfdot`, which round in their own ways.
struct BrainFloatPairs final : DotProduct {
  Instruction instruction() const override { return Instruction::BF16Pairs; }
  bool multiplies(Type lhs, Type rhs) const override {
    return lhs.isBF16() && rhs.isBF16();
  }
  bool keepsOrder() const override { return false; }
  int64_t updateDepth() const override { return 2; }
};

/// VNNI's `vpdpbusd`, of unsigned by signed bytes.
struct MixedByteQuads : DotProduct {
  Instruction instruction() const override { return Instruction::U8I8Quads; }
  bool multiplies(Type lhs, Type) const override { return lhs.isInteger(); }
  int64_t updateDepth() const override { return 4; }
  int32_t lhsShift(bool isUnsigned) const override {
    return isUnsigned ? 0 : 128;
  }

  bool sumsGroups() const override { return true; }
  bool takesUnsignedWeights() const override { return true; }
  /// Here the weights are the unsigned side.
  Value addProducts(const Multiplier &context, Value left, Value weights,
                    Value sum, Value) const override {
    Values factors = unpackFactors(context, left, weights);
    sum = orZeros(context, sum);
    return callIntrinsic(context, instruction(), sum.getType(),
                         {sum, factors[1], factors[0]});
  }
};

/// `vpmaddubsw` and `vpmaddwd`. The first saturates, but two products of 255
/// and 64 still fit.
struct SmallByteQuads final : MixedByteQuads {
  Instruction instruction() const override { return Instruction::U8I7Quads; }
  bool needsSmallWeights() const override { return true; }
  /// One for the products, and one for the ones that they are summed with.
  int64_t spareRegisters() const override { return 2; }

  Value accumulate(const Multiplier &context, Value left, Value working,
                   Value sum, Value) const override {
    Emitter &b = context.b;
    auto sums = cast<VectorType>(sum.getType());
    Value pairs =
        callIntrinsic(context, instruction(),
                      VectorType::get(2 * sums.getDimSize(0), b.getI16Type()),
                      unpackFactors(context, left, working));
    return addShorts(context, pairs, sum);
  }

  bool takesUnsignedWeights() const override { return false; }
  /// A lane gets two products an update, of 127 and at most 128.
  int64_t updatesInShorts(int64_t weightBits,
                          const InstructionSet &) const override {
    return std::max(128 >> weightBits, 1);
  }
  /// The sign of a whole byte of weights moves to the left value, which is
  /// never -128.
  Value addProducts(const Multiplier &context, Value left, Value weights,
                    Value sum, Value) const override {
    Emitter &b = context.b;
    Values factors = unpackFactors(context, left, weights);
    auto bytes = cast<VectorType>(factors[0].getType());
    if (!context.rhs.isInteger(4)) {
      factors[0] = takeSigns(context, factors[0], factors[1]);
      factors[1] = LLVM::AbsOp::create(b, bytes, factors[1], false);
    }
    return addTo(
        b, sum,
        callIntrinsic(context, instruction(),
                      VectorType::get(bytes.getDimSize(0) / 2, b.getI16Type()),
                      {factors[1], factors[0]}));
  }
  Value addShorts(const Multiplier &context, Value shorts,
                  Value sum) const override {
    Emitter &b = context.b;
    return addTo(b, sum,
                 callIntrinsic(context, Instruction::I16Pairs,
                               context.vectors.typeOf(b.getI32Type()),
                               {shorts, constantLike(b, shorts, 1)}));
  }

private:
  /// AVX-512 has masks in place of `vpsignb`.
  static Value takeSigns(const Multiplier &context, Value values, Value signs) {
    Emitter &b = context.b;
    if (!context.vectors.masksFreely())
      return callIntrinsic(b, "llvm.x86.avx2.psign.b", values.getType(),
                           {values, signs});
    Value zero = constantLike(b, values, 0);
    return arith::SelectOp::create(
        b, arith::CmpIOp::create(b, arith::CmpIPredicate::slt, signs, zero),
        arith::SubIOp::create(b, zero, values), values);
  }
};

/// Arm's `sdot`, of signed bytes.
struct SignedByteQuads final : DotProduct {
  Instruction instruction() const override { return Instruction::I8Quads; }
  bool multiplies(Type lhs, Type) const override { return lhs.isInteger(); }
  int64_t updateDepth() const override { return 4; }
  int32_t lhsShift(bool isUnsigned) const override {
    return isUnsigned ? -128 : 0;
  }
  bool sumsGroups() const override { return true; }
};

/// `vpmaddwd` on bytes that are widened, so that it cannot saturate.
struct ShortPairs final : MicroKernel {
  Instruction instruction() const override { return Instruction::I16Pairs; }
  bool multiplies(Type lhs, Type) const override { return lhs.isInteger(); }
  /// It does not add, so its products need a register of their own.
  int64_t spareRegisters() const override { return 1; }
  int64_t updateDepth() const override { return 2; }
  Type leftType(Type lhs, bool) const override {
    return IntegerType::get(lhs.getContext(), 16);
  }
  Value decode(const Multiplier &context, Value stored, Index) const override {
    Emitter &b = context.b;
    Value bytes = reinterpret(b, stored, b.getI8Type());
    return reinterpret(b, extendTo(b, bytes, b.getI16Type()), b.getI32Type());
  }
  Value accumulate(const Multiplier &context, Value left, Value working,
                   Value sum, Value) const override {
    return arith::AddIOp::create(
        context.b, sum,
        callIntrinsic(context, instruction(), sum.getType(),
                      unpackFactors(context, left, working)));
  }
};

/// A multiply-add of i16 into i32, as `vwmacc` and `smlal` are.
struct WideningShorts final : MicroKernel {
  Instruction instruction() const override { return Instruction::I16; }
  bool multiplies(Type lhs, Type) const override { return lhs.isInteger(); }
  bool isOnEveryTarget() const override { return true; }
  /// A scalar load extends an integer for nothing.
  bool convertsLeft(Type, const InstructionSet &machine) const override {
    return !machine.scalarMultiplier;
  }
  Type leftType(Type lhs, bool isConverted) const override {
    return isConverted ? IntegerType::get(lhs.getContext(), 16) : lhs;
  }
  Value leftOperand(const Multiplier &context, Value loaded) const override {
    return extendTo(context.b, loaded, context.b.getI16Type(),
                    context.lhsUnsigned);
  }
  /// `accumulate` takes bytes too, so only RVV's K loop asks for this. There
  /// `vwadd` runs at the width of bytes, and at twice the rate of `vsext`.
  Value decode(const Multiplier &context, Value stored, Index) const override {
    Emitter &b = context.b;
    Type shorts = context.vectors.typeOf(b.getI16Type());
    return callIntrinsic(b, "llvm.riscv.vwadd", shorts,
                         {ub::PoisonOp::create(b, shorts), stored,
                          arith::ConstantIntOp::create(b, 0, 8),
                          vectorControls(b, context.vectors, {})[1]});
  }
  /// LLVM folds the extensions into the instruction.
  Value accumulate(const Multiplier &context, Value left, Value working,
                   Value sum, Value mask) const override {
    Emitter &b = context.b;
    Value x = extendTo(b, context.vectors.splat(left), b.getI32Type());
    Value y = extendTo(b, working, b.getI32Type());
    return context.vectors.multiplyAdd(x, y, sum, mask);
  }

  bool sumsGroups() const override { return true; }
  /// RVV multiplies bytes into i16, at twice the rate of i16 into i32.
  int64_t updatesInShorts(int64_t weightBits,
                          const InstructionSet &machine) const override {
    if (machine.masking != Masking::Length)
      return 0;
    return std::max(256 >> weightBits, 2);
  }
  Value addProducts(const Multiplier &context, Value left, Value weights,
                    Value sum, Value mask) const override {
    Emitter &b = context.b;
    if (!updatesInShorts(context.weightBits(), context.vectors.machine()))
      return accumulate(context, extendTo(b, left, b.getI32Type()), weights,
                        orZeros(context, sum), mask);
    Type shorts = context.vectors.typeOf(b.getI16Type());
    Values controls = vectorControls(b, context.vectors, mask);
    if (sum)
      return callIntrinsic(b, "llvm.riscv.vwmacc", shorts,
                           {sum, left, weights, controls[1], controls[2]});
    Value unused = ub::PoisonOp::create(b, shorts);
    return callIntrinsic(b, "llvm.riscv.vwmul", shorts,
                         {unused, weights, left, controls[1]});
  }
};

} // namespace

Value MicroKernel::addProducts(const Multiplier &context, Value left,
                               Value weights, Value sum, Value mask) const {
  return accumulate(context, left, weights, orZeros(context, sum), mask);
}

Value MicroKernel::addShorts(const Multiplier &context, Value shorts,
                             Value sum) const {
  return addTo(context.b, sum,
               extendTo(context.b, shorts, context.b.getI32Type()));
}

template <typename... Kernels>
static ArrayRef<const MicroKernel *> instancesOf() {
  static const std::tuple<Kernels...> kInstances;
  static const std::array<const MicroKernel *, sizeof...(Kernels)> kList = {
      &std::get<Kernels>(kInstances)...};
  return kList;
}

/// The fastest first.
static ArrayRef<const MicroKernel *> allMicroKernels() {
  static const auto kAll =
      llvm::to_vector(llvm::concat<const MicroKernel *const>(
          MatrixKernel::all(),
          instancesOf<MixedByteQuads, SignedByteQuads, SmallByteQuads,
                      ShortPairs, WideningShorts, HalfFma, BrainFloatFma,
                      BrainFloatPairs, FloatFma>()));
  return kAll;
}

const MicroKernel &MicroKernel::of(Instruction instruction) {
  return **llvm::find_if(allMicroKernels(), [&](const MicroKernel *kernel) {
    return kernel->instruction() == instruction;
  });
}

const MicroKernel &MicroKernel::chooseForGroups(const Target &target,
                                                bool hasHighBits) {
  return **llvm::find_if(allMicroKernels(), [&](const MicroKernel *kernel) {
    return kernel->sumsGroups() && !(hasHighBits && kernel->asMatrixKernel()) &&
           (kernel->isOnEveryTarget() || target.find(kernel->instruction()));
  });
}

const MicroKernel &MicroKernel::choose(Type lhs, Type rhs, const Target &target,
                                       bool reassociate,
                                       function_ref<bool()> hasSmallWeights) {
  return **llvm::find_if(allMicroKernels(), [&](const MicroKernel *kernel) {
    return kernel->multiplies(lhs, rhs) &&
           (kernel->isOnEveryTarget() || target.find(kernel->instruction())) &&
           (reassociate || kernel->keepsOrder()) &&
           (!kernel->needsSmallWeights() || hasSmallWeights());
  });
}

} // namespace epifuse
