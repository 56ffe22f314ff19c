#include "epifuse/Codegen/Emit/Views.h"

#include "epifuse/Dialect/KernelOps.h"
#include "epifuse/Dialect/WindowOps.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace epifuse {

Type pointerType(MLIRContext *context) {
  return LLVM::LLVMPointerType::get(context);
}

Condition isSamePointer(Emitter &b, Value x, Value y) {
  return {b, LLVM::ICmpOp::create(b, LLVM::ICmpPredicate::eq, x, y)};
}

Condition isNull(Emitter &b, Value pointer) {
  return isSamePointer(b, pointer, LLVM::ZeroOp::create(b, pointer.getType()));
}

Index addressAsIndex(Emitter &b, Value pointer) {
  Value address = LLVM::PtrToIntOp::create(b, b.getI64Type(), pointer);
  return {b, arith::IndexCastOp::create(b, b.getIndexType(), address)};
}

Value advanceBytes(Emitter &b, Value pointer, Index bytes) {
  if (bytes.is(0))
    return pointer;
  Value offset = arith::IndexCastOp::create(b, b.getI64Type(), bytes.get(b));
  return LLVM::GEPOp::create(b, pointer.getType(), b.getI8Type(), pointer,
                             ValueRange(offset));
}

Index bytesToCacheLine(Emitter &b, Value pointer) {
  return (Index(0) - addressAsIndex(b, pointer)) & (kCacheLine - 1);
}

Type inBytes(Type elementType) {
  return elementType.isInteger(4)
             ? IntegerType::get(elementType.getContext(), 8)
             : elementType;
}

int64_t bytesOf(Type elementType) {
  return inBytes(elementType).getIntOrFloatBitWidth() / 8;
}

Indices denseStrides(ArrayRef<Index> sizes) {
  Indices strides(sizes.size(), 1);
  for (size_t i = sizes.size(); i > 1; --i)
    strides[i - 2] = strides[i - 1] * sizes[i - 1];
  return strides;
}

static SmallVector<int64_t> staticParts(ArrayRef<Index> indices) {
  return llvm::map_to_vector(indices, [](Index index) {
    return index.constant().value_or(ShapedType::kDynamic);
  });
}

static MemRefType viewType(Type elementType, ArrayRef<int64_t> sizes,
                           ArrayRef<int64_t> strides) {
  return MemRefType::get(sizes, elementType,
                         StridedLayoutAttr::get(elementType.getContext(),
                                                ShapedType::kDynamic, strides));
}

static SmallVector<int64_t> staticStrides(Value view) {
  return cast<MemRefType>(view.getType()).getStridesAndOffset().first;
}

Value makeView(Emitter &b, Value base, Type elementType, ArrayRef<Index> sizes,
               ArrayRef<Index> strides) {
  Values sizeValues = valuesOf(b, sizes);
  Values strideValues = valuesOf(b, strides);
  return ViewOp::create(
      b, viewType(elementType, staticParts(sizes), staticParts(strides)), base,
      sizeValues, strideValues);
}

Value reshapeView(Emitter &b, Value view, ArrayRef<Index> sizes,
                  ArrayRef<Index> strides) {
  return makeView(b, view, getElementTypeOrSelf(view), sizes, strides);
}

Value pointerOf(Value view) {
  while (isa_and_present<ViewOp, PackedMatrixOp>(view.getDefiningOp()))
    view = view.getDefiningOp()->getOperand(0);
  return isView(view) ? Value() : view;
}

Value advance(Emitter &b, Value view, Index elements) {
  if (elements.is(0))
    return view;
  return AdvanceOp::create(b, view, elements.get(b));
}

Value slice(Emitter &b, Value view, ArrayRef<Index> offsets,
            ArrayRef<Index> sizes) {
  auto folded = [&](ArrayRef<Index> indices) {
    return llvm::map_to_vector(indices,
                               [&](Index index) { return index.fold(b); });
  };
  return memref::SubViewOp::create(b, view, folded(offsets), folded(sizes),
                                   folded(Indices(sizes.size(), 1)));
}

Value transposeView(Emitter &b, Value matrix) {
  Indices sizes = sizesOf(b, matrix);
  Indices strides = stridesOf(b, matrix);
  return reshapeView(b, matrix, {sizes[1], sizes[0]}, {strides[1], strides[0]});
}

Value selectView(Emitter &b, Condition condition, Value whenTrue,
                 Value whenFalse) {
  if (condition.constant())
    return condition.is(true) ? whenTrue : whenFalse;
  auto common = [](ArrayRef<int64_t> x, ArrayRef<int64_t> y) {
    SmallVector<int64_t> shared;
    for (auto [first, second] : llvm::zip_equal(x, y))
      shared.push_back(first == second ? first : ShapedType::kDynamic);
    return shared;
  };
  MemRefType type =
      viewType(getElementTypeOrSelf(whenTrue),
               common(cast<MemRefType>(whenTrue.getType()).getShape(),
                      cast<MemRefType>(whenFalse.getType()).getShape()),
               common(staticStrides(whenTrue), staticStrides(whenFalse)));
  auto widen = [&](Value view) -> Value {
    Values sizes = valuesOf(b, sizesOf(b, view));
    Values strides = valuesOf(b, stridesOf(b, view));
    return ViewOp::create(b, type, view, sizes, strides);
  };
  Value first = widen(whenTrue);
  Value second = widen(whenFalse);
  return arith::SelectOp::create(b, condition.get(b), first, second);
}

Operation *emitCopy(Emitter &b, Value source, Value destination) {
  SmallVector<Type> results;
  if (!isView(destination))
    results.push_back(destination.getType());
  int64_t rank = cast<ShapedType>(source.getType()).getRank();
  AffineMap identity = b.getMultiDimIdentityMap(rank);
  return linalg::GenericOp::create(
      b, results, ValueRange(source), ValueRange(destination),
      ArrayRef{identity, identity},
      SmallVector<utils::IteratorType>(rank, utils::IteratorType::parallel),
      [](OpBuilder &builder, Location location, ValueRange elements) {
        linalg::YieldOp::create(builder, location, elements[0]);
      });
}

Index sizeOf(Emitter &b, Value view, unsigned dimension) {
  auto type = cast<MemRefType>(view.getType());
  if (!type.isDynamicDim(dimension))
    return type.getDimSize(dimension);
  Operation *source = view.getDefiningOp();
  if (auto made = dyn_cast_or_null<ViewOp>(source))
    return {b, made.getSizes()[dimension]};
  if (auto packed = dyn_cast_or_null<PackedMatrixOp>(source))
    return {b, packed.getSizes()[dimension]};
  if (auto windows = dyn_cast_or_null<WindowsOp>(source))
    return {b, windows.getSizes()[dimension]};
  if (auto moved = dyn_cast_or_null<AdvanceOp>(source))
    return sizeOf(b, moved.getSource(), dimension);
  return {b, b.createOrFold<memref::DimOp>(view, dimension)};
}

Index strideOf(Emitter &b, Value view, unsigned dimension) {
  int64_t stride = staticStrides(view)[dimension];
  if (ShapedType::isStatic(stride))
    return stride;
  Operation *source = view.getDefiningOp();
  if (auto made = dyn_cast_or_null<ViewOp>(source))
    return {b, made.getStrides()[dimension]};
  if (isa_and_nonnull<AdvanceOp, memref::SubViewOp>(source))
    return strideOf(b, source->getOperand(0), dimension);
  return {b, memref::ExtractStridedMetadataOp::create(b, view)
                 .getStrides()[dimension]};
}

static Indices forEachDimension(Emitter &b, Value view,
                                Index (*read)(Emitter &, Value, unsigned)) {
  Indices result;
  for (int64_t i = 0; i < cast<MemRefType>(view.getType()).getRank(); ++i)
    result.push_back(read(b, view, i));
  return result;
}

Indices sizesOf(Emitter &b, Value view) {
  return forEachDimension(b, view, sizeOf);
}

Indices stridesOf(Emitter &b, Value view) {
  return forEachDimension(b, view, strideOf);
}

bool hasStride(Value view, unsigned dimension, int64_t stride) {
  return staticStrides(view)[dimension] == stride;
}

Indices stridesByLoop(AffineMap map, ArrayRef<Index> strides) {
  Indices byLoop(map.getNumDims(), 0);
  for (auto [index, stride] : llvm::zip_equal(map.getResults(), strides))
    if (auto loop = dyn_cast<AffineDimExpr>(index))
      byLoop[loop.getPosition()] = stride;
  return byLoop;
}

Indices loopExtents(Emitter &b, ValueRange operands, ArrayRef<AffineMap> maps) {
  SmallVector<std::optional<Index>> extents(maps.front().getNumDims());
  for (auto [operand, map] : llvm::zip_equal(operands, maps))
    for (auto [dimension, index] : llvm::enumerate(map.getResults()))
      if (auto loop = dyn_cast<AffineDimExpr>(index)) {
        std::optional<Index> &extent = extents[loop.getPosition()];
        if (!extent ||
            !cast<MemRefType>(operand.getType()).isDynamicDim(dimension))
          extent = sizeOf(b, operand, dimension);
      }
  return llvm::map_to_vector<4>(
      extents, [](std::optional<Index> extent) { return extent.value_or(1); });
}

} // namespace epifuse
