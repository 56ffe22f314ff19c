#include "MatrixKernel.h"

#include "Multiplier.h"
#include "epifuse/Codegen/Emit/Lanewise.h"
#include "epifuse/Codegen/Emit/Registers.h"
#include "epifuse/Codegen/Emit/Views.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;

namespace epifuse {

/// Vectors whose bytes fill one register.
static Vectors bytesOfRegister(const Multiplier &context) {
  return {context.b, context.target, sizeof(int32_t)};
}

/// Element i of two vectors in a row goes to vector i % `ways`.
static Values deal(Emitter &b, Value first, Value second, int64_t ways) {
  auto type = cast<VectorType>(first.getType());
  auto both = VectorType::get(2 * type.getDimSize(0), type.getElementType(),
                              type.isScalable());
  Values dealt{concatenate(b, both, {first, second})};
  while (std::ssize(dealt) < ways) {
    Values odd;
    for (Value &part : dealt) {
      auto split = vector::DeinterleaveOp::create(b, part);
      part = split.getRes1();
      odd.push_back(split.getRes2());
    }
    dealt.append(odd);
  }
  return dealt;
}

namespace {

/// Arm's i8mm: `smmla` and `usmmla` work on each 128 bits by themselves.
///
/// The weights lie as for `sdot`, so that buffers which were packed for that
/// serve both. Two of their updates are zipped in registers.
struct ArmMatrices : MatrixKernel {
  Instruction instruction() const override { return Instruction::I8Matrix2x2; }
  int64_t blockRows() const override { return 2; }
  int64_t updateDepth() const override { return 4; }
  bool hasDotProducts() const override { return true; }

  Value accumulate(const Multiplier &context, Value left, Value working,
                   Value sum, Value) const override {
    return call(context, "dot", sum, context.vectors.splat(left), working);
  }

  void interleave(const Multiplier &context, Value rows,
                  Value block) const override {
    Emitter &b = context.b;
    auto pair = VectorType::get(2, b.getI64Type());
    emitFor(b, 0, sizeOf(b, rows, 1), 2, [&](Index at) {
      Value upper = loadFrom(b, advance(b, rows, at), pair);
      Value lower =
          loadFrom(b, advance(b, rows, at + strideOf(b, rows, 0)), pair);
      context.vectors.store(vector::InterleaveOp::create(b, upper, lower),
                            block, {at, 0}, {});
    });
  }

  VectorType loadedRows(const Multiplier &context) const override {
    return VectorType::get(2 * kDepth, context.b.getI8Type());
  }

  Value rowOperand(const Multiplier &context, Value rows, bool) const override {
    Emitter &b = context.b;
    if (!context.vectors.machine().scalable)
      return rows;
    // Together with the load, this is `ld1rqb`.
    VectorType type = bytesOfRegister(context).typeOf(b.getI8Type());
    Value first = arith::ConstantIntOp::create(b, 0, 64);
    return callIntrinsic(b, "llvm.aarch64.sve.dupq.lane", type,
                         {concatenate(b, type, rows), first});
  }

  std::array<Value, 2> loadColumns(const Multiplier &context,
                                   const Weights &at) const override {
    Emitter &b = context.b;
    auto load = [&](int64_t update) {
      return update < at.updates
                 ? context.vectors.load(at.panel, {update, at.column}, at.mask)
                 : context.vectors.zero(b.getI32Type());
    };
    Value first = load(0);
    return halvesOf(b, vector::InterleaveOp::create(b, first, load(1)));
  }

  Values multiply(const Multiplier &context, ValueRange rows,
                  ValueRange columns, ValueRange sums) const override {
    Values results;
    for (Value left : rows)
      for (Value weights : columns)
        results.push_back(
            call(context, "mmla", sums[results.size()], left, weights));
    return results;
  }

  /// Each 64 bits are two columns of one row.
  Values splitRows(const Multiplier &context, Value first,
                   Value second) const override {
    Emitter &b = context.b;
    first = reinterpret(b, first, b.getI64Type());
    Values rows = deal(b, first, reinterpret(b, second, b.getI64Type()), 2);
    for (Value &row : rows)
      row = reinterpret(b, row, b.getI32Type());
    return rows;
  }

protected:
  Value call(const Multiplier &context, StringRef operation, Value sum,
             Value left, Value weights) const {
    Emitter &b = context.b;
    std::string name = (context.target.find(instruction())->intrinsic +
                        (context.lhsUnsigned ? "us" : "s") + operation)
                           .str();
    return callIntrinsic(b, name, sum.getType(),
                         {sum, reinterpret(b, left, b.getI8Type()),
                          reinterpret(b, weights, b.getI8Type())});
  }
};

/// The same for quantized rows. Their sums are scaled for each group, which
/// leaves too little time to zip the weights as well.
struct ArmOctetMatrices final : ArmMatrices {
  Instruction instruction() const override {
    return Instruction::I8Matrix2x2Octets;
  }
  bool multiplies(Type, Type) const override { return false; }
  bool sumsGroups() const override { return true; }
  int64_t updateDepth() const override { return kDepth; }

  Value accumulate(const Multiplier &context, Value left, Value working,
                   Value sum, Value) const override {
    Emitter &b = context.b;
    auto quads = vector::DeinterleaveOp::create(
        b, reinterpret(b, working, b.getI32Type()));
    for (Value weights : quads.getResults()) {
      Value quad = castTo<arith::TruncIOp>(b, left, b.getI32Type());
      sum = call(context, "dot", sum, context.vectors.splat(quad), weights);
      left = apply<arith::ShRUIOp>(b, left, 32);
    }
    return sum;
  }
};

/// SpacemiT's `smt.vmadot` adds Σ vs1[i·K + q] · vs2[j·K + q] to vd[i·N + j],
/// where N × K is 4 × 8 at VLEN 256, and 8 × 16 at 1024.
///
/// The weights are vs1, so that a block has the four rows of each column side
/// by side. At VLEN 1024, the instruction takes two of our columns for one that
/// is twice as deep. Each row is then given twice, with zeros against one of
/// the two, and the sums come out in the same order.
struct SpacemitMatrices final : MatrixKernel {
  Instruction instruction() const override { return Instruction::I8Matrix4x4; }
  int64_t blockRows() const override { return 4; }
  int64_t updateDepth() const override { return kDepth; }
  bool sumsGroups() const override { return true; }
  bool loadsWholeRegisters() const override { return true; }

  /// Plain vector code, for the sums of the columns and the odd ends of groups.
  Value accumulate(const Multiplier &context, Value left, Value working,
                   Value sum, Value mask) const override {
    Emitter &b = context.b;
    auto byteOf = [&](Value bytes, int64_t k, bool isUnsigned) {
      Value shifted = apply<arith::ShRUIOp>(b, bytes, k * CHAR_BIT);
      return extendTo(b, castTo<arith::TruncIOp>(b, shifted, b.getI8Type()),
                      b.getI32Type(), isUnsigned);
    };
    for (int64_t k = 0; k < kDepth; ++k) {
      Value factor = byteOf(left, k, context.lhsUnsigned);
      sum = context.vectors.multiplyAdd(factor, byteOf(working, k, false), sum,
                                        mask);
    }
    return sum;
  }

  void interleave(const Multiplier &context, Value rows,
                  Value block) const override {
    Emitter &b = context.b;
    Vectors vectors(b, context.target, 2);
    Value columns = transposeView(b, block);
    vectors.forEach(0, sizeOf(b, rows, 1), [&](Index at, Value mask) {
      for (int64_t row = 0; row < blockRows(); ++row)
        vectors.store(vectors.load(rows, {row, at}, mask), columns, {row, at},
                      mask);
    });
  }

  Condition spreadsRows(const Multiplier &context) const override {
    return bytesOfRegister(context).lanes() > blockRows() * kDepth;
  }

  /// A long register gets more than the rows, but nothing past the scratch
  /// memory, where the rows that they were copied from follow them.
  VectorType loadedRows(const Multiplier &context) const override {
    return bytesOfRegister(context).typeOf(context.b.getI8Type());
  }

  Value rowOperand(const Multiplier &context, Value rows,
                   bool spreads) const override {
    Emitter &b = context.b;
    VectorType type = loadedRows(context);
    if (!spreads)
      return rows;
    Value all = arith::ConstantIntOp::create(b, -1, 64);
    return callIntrinsic(
        b, "llvm.riscv.vrgather.vv", type,
        {ub::PoisonOp::create(b, type), rows, spreadingIndices(b, type), all});
  }

  /// Whole registers need no vector length. They reach less than kTrailerBytes
  /// past the last column.
  std::array<Value, 2> loadColumns(const Multiplier &context,
                                   const Weights &at) const override {
    Emitter &b = context.b;
    Vectors two(b, context.target, 2 * sizeof(int32_t));
    return halvesOf(b, loadFrom(b, advance(b, at.panel, at.column),
                                two.typeOf(b.getI8Type())));
  }

  /// LLVM has no intrinsic for it, and does not know its constraints. The type
  /// of a sum makes vd an even pair, and `&` keeps that off the sources.
  Values multiply(const Multiplier &context, ValueRange rows,
                  ValueRange columns, ValueRange sums) const override {
    Emitter &b = context.b;
    size_t count = sums.size();
    SmallVector<Type> types(sums.getTypes());
    types.push_back(b.getI64Type());
    SmallVector<std::string> constraints(count, "=&^vr");
    constraints.emplace_back("=&r");
    constraints.append(columns.size() + rows.size(), "^vr");

    std::string text =
        llvm::formatv("vsetvli\t${0}, zero, e8, m1, ta, ma", count);
    size_t firstColumn = count + 1;
    size_t firstRow = firstColumn + columns.size();
    for (size_t sum = 0; sum < count; ++sum) {
      text += llvm::formatv("\n\tsmt.vmadot{0}\t${1}, ${2}, ${3}",
                            context.lhsUnsigned ? "su" : "", sum,
                            firstColumn + sum % columns.size(),
                            firstRow + sum / columns.size());
      constraints.push_back(llvm::utostr(sum));
    }
    constraints.append({"~{vl}", "~{vtype}"});

    Values operands(columns);
    llvm::append_range(operands, rows);
    llvm::append_range(operands, sums);
    Value all = LLVM::InlineAsmOp::create(
                    b, LLVM::LLVMStructType::getLiteral(b.getContext(), types),
                    operands, text, llvm::join(constraints, ","),
                    /*has_side_effects=*/true, /*is_align_stack=*/false,
                    LLVM::TailCallKind::None, nullptr, nullptr)
                    .getResult(0);
    Values results;
    for (int64_t sum = 0; std::cmp_less(sum, count); ++sum)
      results.push_back(LLVM::ExtractValueOp::create(b, all, sum));
    return results;
  }

  Values splitRows(const Multiplier &context, Value first,
                   Value second) const override {
    return deal(context.b, first, second, blockRows());
  }

private:
  /// Byte `h rr g kkk`, in bits, is byte `rr kkk` if g is h. Otherwise its
  /// index is past the register, which gives 0.
  static Value spreadingIndices(Emitter &b, VectorType type) {
    Value lane = LLVM::StepVectorOp::create(b, type);
    auto bits = [&](int64_t shift, int64_t mask) {
      return apply<arith::AndIOp>(b, apply<arith::ShRUIOp>(b, lane, shift),
                                  mask);
    };
    Value k = bits(0, 7);
    Value source = arith::OrIOp::create(b, k, bits(1, 3 << 3));
    Value g = bits(3, 1);
    Value differs = arith::XOrIOp::create(b, g, bits(6, 1));
    return arith::OrIOp::create(b, source, apply<arith::ShLIOp>(b, differs, 7));
  }
};

} // namespace

ArrayRef<const MicroKernel *> MatrixKernel::all() {
  static const ArmMatrices kArm;
  static const ArmOctetMatrices kArmOctets;
  static const SpacemitMatrices kSpacemit;
  static const std::array<const MicroKernel *, 3> kList = {&kArm, &kArmOctets,
                                                           &kSpacemit};
  return kList;
}

} // namespace epifuse
