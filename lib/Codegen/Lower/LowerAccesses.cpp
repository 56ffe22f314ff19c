#include "LowerAccesses.h"

#include "epifuse/Codegen/Emit/Views.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/UB/IR/UBOps.h"

using namespace mlir;

namespace epifuse {

static Value asInteger(Emitter &b, Index index, unsigned bits) {
  return b.createOrFold<arith::IndexCastOp>(b.getIntegerType(bits),
                                            index.get(b));
}

Value advanceElements(Emitter &b, Value pointer, Type element, Index count) {
  if (count.is(0))
    return pointer;
  return LLVM::GEPOp::create(b, pointer.getType(), element, pointer,
                             ValueRange(asInteger(b, count, 64)));
}

static Value splatOf(Emitter &b, VectorType shape, TypedAttr element) {
  return arith::ConstantOp::create(
      b, DenseElementsAttr::get(shape.clone(element.getType()), element));
}

static Value allLanes(Emitter &b, VectorType type) {
  return splatOf(b, type, b.getBoolAttr(true));
}

/// How many lanes `mask` has set.
static Index activeLanes(Emitter &b, VectorType type, Value mask) {
  if (mask)
    return {b, mask.getDefiningOp<vector::CreateMaskOp>().getOperand(0)};
  Index lanes = type.getDimSize(0);
  return type.isScalable() ? Index(b, vector::VectorScaleOp::create(b)) * lanes
                           : lanes;
}

static Value lengthOf(Emitter &b, VectorType type, Value mask) {
  return asInteger(b, activeLanes(b, type, mask), 32);
}

/// 0, 1, 2, ... as integers of `bits` bits.
static Value laneNumbers(Emitter &b, VectorType shape, unsigned bits) {
  VectorType type = shape.clone(b.getIntegerType(bits));
  if (type.isScalable())
    return LLVM::StepVectorOp::create(b, type);
  auto numbers =
      llvm::map_to_vector(llvm::seq<uint64_t>(type.getDimSize(0)),
                          [&](uint64_t lane) { return APInt(bits, lane); });
  return arith::ConstantOp::create(b, DenseElementsAttr::get(type, numbers));
}

static Value addressesOf(Emitter &b, VectorType type, const Access &access) {
  Value lanes = laneNumbers(b, type, 64);
  Value stride = vector::BroadcastOp::create(b, lanes.getType(),
                                             asInteger(b, access.stride, 64));
  Value offsets = arith::MulIOp::create(b, lanes, stride);
  return LLVM::GEPOp::create(b, type.clone(access.pointer.getType()),
                             type.getElementType(), access.pointer,
                             ValueRange(offsets));
}

static Value byteStride(Emitter &b, const InstructionSet &machine,
                        VectorType type, const Access &access) {
  return asInteger(b, access.stride * bytesOf(type.getElementType()),
                   machine.pointerBits);
}

/// Calls a vector-predicated intrinsic. LLVM would otherwise take the pointer
/// at `position` to be aligned to a whole vector.
static Operation *callWithPointer(Emitter &b, StringRef name, TypeRange results,
                                  ValueRange arguments, unsigned position,
                                  int64_t alignment) {
  auto call = LLVM::CallIntrinsicOp::create(
      b, results, b.getStringAttr(name), arguments, LLVM::FastmathFlagsAttr());
  SmallVector<Attribute> attributes(arguments.size(), b.getDictionaryAttr({}));
  attributes[position] = b.getDictionaryAttr(b.getNamedAttr(
      LLVM::LLVMDialect::getAlignAttrName(), b.getI64IntegerAttr(alignment)));
  call.setArgAttrsAttr(b.getArrayAttr(attributes));
  return call;
}

static bool isContiguous(VectorType type, const Access &access) {
  return access.stride.is(1) || (!type.isScalable() && type.getDimSize(0) == 1);
}

static Value loadWithLength(Emitter &b, const InstructionSet &machine,
                            VectorType type, const Access &access,
                            bool fillsWithZero) {
  Value all = allLanes(b, type);
  Value length = lengthOf(b, type, access.mask);
  bool isStrided = !isContiguous(type, access);
  Values arguments{access.pointer, all, length};
  if (isStrided)
    arguments.insert(arguments.begin() + 1,
                     byteStride(b, machine, type, access));
  Value loaded =
      callWithPointer(
          b, isStrided ? "llvm.experimental.vp.strided.load" : "llvm.vp.load",
          type, arguments, 0, bytesOf(type.getElementType()))
          ->getResult(0);
  if (!fillsWithZero || !access.mask)
    return loaded;
  Value zero = splatOf(b, type, b.getZeroAttr(type.getElementType()));
  return LLVM::VPMergeMinOp::create(b, type, all, loaded, zero, length);
}

/// Without predicates, LLVM would take a vector of addresses apart again.
static bool goesLaneByLane(const InstructionSet &machine,
                           const Access &access) {
  return !access.mask &&
         (machine.masking == Masking::Slow || machine.masking == Masking::None);
}

static Value loadLanes(Emitter &b, VectorType type, const Access &access) {
  Type element = type.getElementType();
  Values lanes;
  for (int64_t lane = 0; lane < type.getDimSize(0); ++lane)
    lanes.push_back(LLVM::LoadOp::create(
        b, element,
        advanceElements(b, access.pointer, element, access.stride * lane)));
  return vector::FromElementsOp::create(b, type, lanes);
}

/// The stride of one dense column is 1, though no type says so.
static void storeLanes(Emitter &b, Value vector, const Access &access) {
  auto type = cast<VectorType>(vector.getType());
  Type element = type.getElementType();
  emitIf(
      b, equal(access.stride, 1),
      [&] {
        LLVM::StoreOp::create(b, vector, access.pointer, bytesOf(element));
      },
      [&] {
        Value pointer = access.pointer;
        for (int64_t lane = 0; lane < type.getDimSize(0); ++lane) {
          LLVM::StoreOp::create(b, vector::ExtractOp::create(b, vector, lane),
                                pointer);
          pointer = advanceElements(b, pointer, element, access.stride);
        }
      });
}

Value lowerLoad(Emitter &b, const InstructionSet &machine, VectorType type,
                const Access &access, bool fillsWithZero) {
  int64_t alignment = bytesOf(type.getElementType());
  if (isContiguous(type, access) && !access.mask)
    return LLVM::LoadOp::create(b, type, access.pointer, alignment);
  if (machine.masking == Masking::Length)
    return loadWithLength(b, machine, type, access, fillsWithZero);

  if (goesLaneByLane(machine, access))
    return loadLanes(b, type, access);

  // Masked loads give zeros for nothing, and zeros are never slow to compute
  // on.
  Value zero = splatOf(b, type, b.getZeroAttr(type.getElementType()));
  if (isContiguous(type, access))
    return LLVM::MaskedLoadOp::create(b, type, access.pointer, access.mask,
                                      zero, alignment, false);
  Value addresses = addressesOf(b, type, access);
  return LLVM::masked_gather::create(
      b, type, addresses, access.mask ? access.mask : allLanes(b, type),
      ValueRange(zero), alignment);
}

/// Stores the first `count` lanes, of which there may be all, as one narrower
/// store for each bit of the count. A masked store takes ten times as long.
static void storeInPieces(Emitter &b, Value vector, Value pointer,
                          Index count) {
  auto type = cast<VectorType>(vector.getType());
  int64_t lanes = type.getDimSize(0);
  int64_t alignment = bytesOf(type.getElementType());
  auto part = [&](Value whole, int64_t first, int64_t size) -> Value {
    return vector::ShuffleOp::create(
        b, whole, whole, llvm::to_vector(llvm::seq(first, first + size)));
  };
  auto storePieces = [&] {
    Values rest{vector, pointer};
    for (int64_t size = lanes / 2; size > 0; size /= 2) {
      Value low = part(rest[0], 0, size);
      rest = emitChoice(
          b, (count & size) > 0,
          [&] {
            LLVM::StoreOp::create(b, low, rest[1], alignment);
            return Values{
                part(rest[0], size, size),
                advanceElements(b, rest[1], type.getElementType(), size)};
          },
          [&] { return Values{low, rest[1]}; });
    }
  };
  emitIf(b, count < lanes, storePieces,
         [&] { LLVM::StoreOp::create(b, vector, pointer, alignment); });
}

/// LLVM turns an x86 store whose mask is one constant lane into a scalar store,
/// and forgets a truncation that it has folded in: a byte is written as four.
/// So a single narrow lane never goes under a mask.
static void storeUnderPredicate(Emitter &b, Value vector,
                                const Access &access) {
  auto type = cast<VectorType>(vector.getType());
  int64_t alignment = bytesOf(type.getElementType());
  auto storeMasked = [&] {
    LLVM::MaskedStoreOp::create(b, vector, access.pointer, access.mask,
                                alignment);
  };
  if (type.isScalable() || alignment >= 4)
    return storeMasked();
  Index count = activeLanes(b, type, access.mask);
  emitIf(b, count > 1, storeMasked, [&] {
    emitIf(b, count > 0, [&] {
      LLVM::StoreOp::create(b, vector::ExtractOp::create(b, vector, 0),
                            access.pointer, alignment);
    });
  });
}

void lowerStore(Emitter &b, const InstructionSet &machine, Value vector,
                const Access &access) {
  auto type = cast<VectorType>(vector.getType());
  int64_t alignment = bytesOf(type.getElementType());
  bool isStrided = !isContiguous(type, access);
  if (!isStrided && !access.mask) {
    LLVM::StoreOp::create(b, vector, access.pointer, alignment);
  } else if (machine.masking == Masking::Length) {
    Values arguments{vector, access.pointer, allLanes(b, type),
                     lengthOf(b, type, access.mask)};
    if (isStrided)
      arguments.insert(arguments.begin() + 2,
                       byteStride(b, machine, type, access));
    callWithPointer(
        b, isStrided ? "llvm.experimental.vp.strided.store" : "llvm.vp.store",
        {}, arguments, 1, alignment);
  } else if (goesLaneByLane(machine, access)) {
    storeLanes(b, vector, access);
  } else if (isStrided) {
    Value addresses = addressesOf(b, type, access);
    LLVM::masked_scatter::create(b, vector, addresses,
                                 access.mask ? access.mask : allLanes(b, type),
                                 alignment);
  } else if (machine.masking == Masking::Predicate) {
    storeUnderPredicate(b, vector, access);
  } else {
    storeInPieces(b, vector, access.pointer, activeLanes(b, type, access.mask));
  }
}

/// A multiply-add whose masked lanes do not matter runs under the mask's
/// length.
static void lowerMaskedMultiplyAdd(arith::SelectOp select) {
  if (!select.getCondition().getDefiningOp<vector::CreateMaskOp>() ||
      !select.getFalseValue().getDefiningOp<ub::PoisonOp>())
    return;
  Emitter b(select.getLoc(), select);
  auto type = cast<VectorType>(select.getType());
  Value all = allLanes(b, type);
  Value length = lengthOf(b, type, select.getCondition());
  Value result = select.getTrueValue();
  if (auto fused = result.getDefiningOp<math::FmaOp>()) {
    result = LLVM::VPFmaOp::create(b, type, fused.getA(), fused.getB(),
                                   fused.getC(), all, length);
  } else if (auto sum = result.getDefiningOp<arith::AddIOp>()) {
    if (auto product = sum.getLhs().getDefiningOp<arith::MulIOp>())
      result = LLVM::VPAddOp::create(
          b, type,
          LLVM::VPMulOp::create(b, type, product.getLhs(), product.getRhs(),
                                all, length),
          sum.getRhs(), all, length);
  }
  select.replaceAllUsesWith(result);
}

static Value lowerMask(vector::CreateMaskOp mask) {
  Emitter b(mask.getLoc(), mask);
  VectorType type = mask.getVectorType();
  Value count = lengthOf(b, type, mask);
  if (type.isScalable())
    return LLVM::GetActiveLaneMaskOp::create(b, type, asInteger(b, 0, 32),
                                             count);
  Value lanes = laneNumbers(b, type, 32);
  return arith::CmpIOp::create(
      b, arith::CmpIPredicate::slt, lanes,
      vector::BroadcastOp::create(b, lanes.getType(), count));
}

void lowerMasks(Operation *root, const InstructionSet &machine) {
  if (machine.masking == Masking::Length)
    root->walk(lowerMaskedMultiplyAdd);
  root->walk([](vector::CreateMaskOp mask) {
    mask.replaceAllUsesWith(lowerMask(mask));
  });
}

} // namespace epifuse
