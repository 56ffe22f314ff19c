#include "epifuse/Codegen/Emit/PackedFormat.h"

#include "epifuse/Codegen/Emit/Views.h"
#include "epifuse/Dialect/Interface.h"
#include "epifuse/Dialect/KernelOps.h"
#include "epifuse/Dialect/Loops.h"
#include "epifuse/Dialect/Step.h"
#include "epifuse/Dialect/WindowOps.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;

namespace epifuse {

// The header is six little-endian fields.
namespace {
struct Field {
  int64_t offset;
  unsigned bits;
};
} // namespace
/// "EPFW", then a byte each: version, target, element type and layout.
static constexpr Field kIdentity{0, 64};
static constexpr Field kDataOffset{8, 32};
static constexpr Field kWidth{12, 32};
static constexpr Field kExtents[] = {{16, 64}, {24, 64}, {32, 64}};
static constexpr int64_t kHeaderBytes = 40;

static constexpr int64_t kMagic = 0x57465045;
static constexpr int64_t kVersion = 1;
/// An element type is stored as its position here, plus 1.
static constexpr ElementType kElementTypes[] = {
    ElementType::F32, ElementType::F16, ElementType::BF16,
    ElementType::I32, ElementType::I8,  ElementType::U8,
    ElementType::I4,  ElementType::I64, ElementType::U4};
static constexpr int64_t kMostWidth = 1024;
/// The data starts on a cache line of the buffer that it was packed into.
static constexpr int64_t kMostDataOffset = kHeaderBytes + kCacheLine;

static int64_t identityOf(uint8_t tag, const PackedLayout &layout) {
  int64_t type = llvm::find(kElementTypes, layout.given) - kElementTypes + 1;
  int64_t depthLog = llvm::Log2_64(layout.elementDepth);
  int64_t form = int64_t{layout.inPanels} | (depthLog & 3) << 1 |
                 int64_t{layout.hasColumnSums} << 3 |
                 int64_t{layout.splitsNibbles} << 4 | (depthLog >> 2) << 5;
  return kMagic | kVersion << 32 | int64_t{tag} << 40 | type << 48 | form << 56;
}

static std::shared_ptr<Packer> findPackerFor(OpOperand &use);

static std::shared_ptr<Packer> findCommonPacker(Value array) {
  std::shared_ptr<Packer> first;
  Operation *firstReader = nullptr;
  for (OpOperand &use : array.getUses()) {
    if (isa<tensor::DimOp>(use.getOwner()))
      continue;
    std::shared_ptr<Packer> packer = findPackerFor(use);
    if (!packer || (first && first->layout != packer->layout))
      return nullptr;
    if (!first || use.getOwner()->isBeforeInBlock(firstReader))
      std::tie(first, firstReader) = std::pair(packer, use.getOwner());
  }
  return first;
}

/// The packer for a convolution's weights, which it reads as one matrix.
static std::shared_ptr<Packer>
findFilterPacker(tensor::CollapseShapeOp matrix) {
  ArrayRef<int64_t> shape = matrix.getSrcType().getShape();
  SmallVector<ReassociationIndices, 4> runs = matrix.getReassociationIndices();
  // Any other array that is reshaped is stored in rows.
  if (shape.size() != 4 || runs.size() != 2 || runs.back().size() != 1 ||
      llvm::none_of(matrix->getUsers(), findWindows))
    return nullptr;
  std::shared_ptr<Packer> packer = findCommonPacker(matrix);
  if (!packer || packer->layout.depth != 0 || packer->layout.column != 1)
    return nullptr;
  // Each tap is packed by itself, so no element may span two.
  PackedLayout &layout = packer->layout;
  int64_t channels = shape.drop_back().back();
  if (layout.elementDepth != 1 &&
      (ShapedType::isDynamic(channels) || channels % layout.elementDepth != 0))
    return nullptr;
  layout.taps = llvm::to_vector<2>(llvm::seq<unsigned>(shape.size()));
  layout.column = layout.taps.pop_back_val();
  layout.depth = layout.taps.pop_back_val();
  return packer;
}

static std::shared_ptr<Packer> findPackerFor(OpOperand &use) {
  if (auto matrix = dyn_cast<tensor::CollapseShapeOp>(use.getOwner()))
    return findFilterPacker(matrix);
  auto step = dyn_cast<StepOpInterface>(use.getOwner());
  return step ? step.getPacker(use) : nullptr;
}

std::shared_ptr<Packer> findPacker(BlockArgument argument) {
  auto function = dyn_cast<func::FuncOp>(argument.getOwner()->getParentOp());
  if (!function || !function.getArgAttr(argument.getArgNumber(), kPackedAttr))
    return nullptr;
  return findCommonPacker(argument);
}

bool isPackedAhead(Value matrix) {
  matrix = findSource(matrix);
  if (isView(matrix))
    return matrix.getDefiningOp<PackedMatrixOp>() != nullptr;
  if (auto joined = matrix.getDefiningOp<tensor::CollapseShapeOp>();
      joined && isa<BlockArgument>(joined.getSrc()))
    matrix = joined.getSrc();
  if (auto argument = dyn_cast<BlockArgument>(matrix))
    return findPacker(argument) != nullptr;
  return matrix.getDefiningOp<arith::ConstantOp>() != nullptr;
}

template <typename T>
static T entryOr1(ArrayRef<T> entries, std::optional<unsigned> dimension) {
  return dimension ? entries[*dimension] : T(1);
}

/// The number of matrices, their depth and their columns.
static Indices extentsOf(const PackedLayout &layout, ArrayRef<Index> sizes) {
  Index matrices = 1;
  for (unsigned dimension : layout.batch)
    matrices = matrices * sizes[dimension];
  Index depth = entryOr1(sizes, layout.depth);
  for (unsigned dimension : layout.taps)
    depth = depth * sizes[dimension];
  return {matrices, depth, entryOr1(sizes, layout.column)};
}

Indices packedShape(const PackedLayout &layout, ArrayRef<Index> sizes,
                    Index width) {
  Indices extents = extentsOf(layout, sizes);
  extents[1] = ceilDiv(extents[1], layout.elementDepth);
  extents[2] = roundUp(extents[2], width);
  return extents;
}

int64_t packedOverheadBytes(const PackedLayout &layout) {
  int64_t padding = layout.hasColumnSums ? alignof(int32_t) : 0;
  return kMostDataOffset + padding + kTrailerBytes;
}

static Index columnSumOffset(const PackedLayout &layout,
                             ArrayRef<Index> shape) {
  return roundUp(product(shape) * bytesOf(layout.element), alignof(int32_t));
}

Value columnSumsOf(Emitter &b, const PackedLayout &layout,
                   ArrayRef<Index> shape, Value data) {
  return makeView(b, advanceBytes(b, data, columnSumOffset(layout, shape)),
                  b.getI32Type(), {1, shape[2]}, {0, 1});
}

static void storeField(Emitter &b, Value buffer, Field field, Value value) {
  if (value.getType().isIndex())
    value = arith::IndexCastOp::create(b, b.getIntegerType(field.bits), value);
  LLVM::StoreOp::create(b, value, advanceBytes(b, buffer, field.offset),
                        field.bits / 8);
}

static Value loadField(Emitter &b, Value buffer, Field field) {
  return LLVM::LoadOp::create(b, b.getIntegerType(field.bits),
                              advanceBytes(b, buffer, field.offset),
                              field.bits / 8);
}

/// Calls `body` with each matrix of `array` from the batch dimension `level`
/// on, as depth x columns, and with its number.
static void forEachMatrix(Emitter &b, const PackedLayout &layout, Value array,
                          function_ref<void(Value, Index)> body,
                          size_t level = 0, Index number = 0) {
  if (level == layout.batch.size()) {
    Indices sizes = sizesOf(b, array);
    Indices strides = stridesOf(b, array);
    auto pair = [&](ArrayRef<Index> entries) {
      return Indices{entryOr1(entries, layout.depth),
                     entryOr1(entries, layout.column)};
    };
    body(reshapeView(b, array, pair(sizes), pair(strides)), number);
    return;
  }
  unsigned dimension = layout.batch[level];
  Index count = sizeOf(b, array, dimension);
  emitFor(b, 0, count, 1, [&](Index i) {
    forEachMatrix(b, layout,
                  advance(b, array, i * strideOf(b, array, dimension)), body,
                  level + 1, number * count + i);
  });
}

/// The taps of a caller's filter may lie anywhere, so each is packed into its
/// rows of one panel at a time.
static void packTaps(Emitter &b, const Packer &packer, Value filter,
                     Value panels, Value sums) {
  PackedLayout byTap = packer.layout;
  byTap.batch.assign(byTap.taps);
  Index width = sizeOf(b, panels, 2);
  Index updates = sizeOf(b, filter, *byTap.depth) / byTap.elementDepth;
  Index columns = sizeOf(b, filter, *byTap.column);
  forEachMatrix(b, byTap, filter, [&](Value matrix, Index tap) {
    emitFor(b, 0, columns, width, [&](Index column) {
      Indices part{sizeOf(b, matrix, 0), min(width, columns - column)};
      packer.emitPanels(b, slice(b, matrix, {0, column}, part),
                        slice(b, panels, {column / width, tap * updates, 0},
                              {1, updates, width}),
                        {});
    });
  });
  // With no rows left to pack, this only sums the columns.
  if (sums)
    packer.emitPanels(b, reshapeView(b, filter, {0, columns}, {columns, 1}),
                      panels, sums);
}

static void packPanels(Emitter &b, const Packer &packer, Index width,
                       Value array, Value data) {
  const PackedLayout &layout = packer.layout;
  Indices shape = packedShape(layout, sizesOf(b, array), width);
  Indices sizes{shape[2] / width, shape[1], width};
  Value first = makeView(b, data, layout.element, sizes, denseStrides(sizes));
  Value sums =
      layout.hasColumnSums ? columnSumsOf(b, layout, shape, data) : Value();
  if (!layout.taps.empty())
    return packTaps(b, packer, array, first, sums);
  forEachMatrix(b, layout, array, [&](Value matrix, Index number) {
    Value panels = advance(b, first, number * shape[1] * shape[2]);
    packer.emitPanels(b, matrix, panels,
                      sums ? advance(b, sums, number * shape[2]) : sums);
  });
}

void emitPacking(Emitter &b, const Target &target, const PackedLayout &layout,
                 const Packer *packer, Value array, Value buffer) {
  Indices sizes = sizesOf(b, array);
  Index width = packer ? packer->emitWidth(b, target) : 1;
  Indices shape = packedShape(layout, sizes, width);

  // No byte is left to chance, so that a stored buffer leaks nothing.
  Index bytes =
      product(shape) * bytesOf(layout.element) + packedOverheadBytes(layout);
  if (layout.hasColumnSums)
    bytes = bytes + shape[0] * shape[2] * sizeof(int32_t);
  Value zero = arith::ConstantIntOp::create(b, 0, 8);
  Value length = arith::IndexCastOp::create(
      b, b.getIntegerType(target.instructions.pointerBits), bytes.get(b));
  LLVM::MemsetOp::create(b, buffer, zero, length, /*isVolatile=*/false);

  Index offset =
      bytesToCacheLine(b, advanceBytes(b, buffer, kHeaderBytes)) + kHeaderBytes;
  storeField(b, buffer, kIdentity,
             arith::ConstantIntOp::create(
                 b, identityOf(target.instructions.packingTag, layout), 64));
  storeField(b, buffer, kDataOffset, offset.get(b));
  storeField(b, buffer, kWidth, width.get(b));
  for (auto [field, extent] : llvm::zip(kExtents, extentsOf(layout, sizes)))
    storeField(b, buffer, field, extent.get(b));

  Value data = advanceBytes(b, buffer, offset);
  emitIf(b, product(shape) > 0, [&] {
    if (packer)
      packPanels(b, *packer, width, array, data);
    else
      emitCopy(b, array,
               makeView(b, data, layout.element, sizes, denseStrides(sizes)));
  });
}

OpenedBuffer emitOpening(Emitter &b, const Target &target,
                         const PackedLayout &layout, ArrayRef<Index> sizes,
                         Value buffer) {
  auto holds = [&](Field field, Value expected) {
    Value found = loadField(b, buffer, field);
    return Condition(
        b, arith::CmpIOp::create(b, arith::CmpIPredicate::eq, found, expected));
  };
  auto read = [&](Field field) {
    return Index(b, arith::IndexCastOp::create(b, b.getIndexType(),
                                               loadField(b, buffer, field)));
  };
  auto isFor = [&](uint8_t tag) {
    return holds(kIdentity,
                 arith::ConstantIntOp::create(b, identityOf(tag, layout), 64));
  };
  const InstructionSet &machine = target.instructions;
  Condition fits = isFor(machine.packingTag);
  if (machine.olderPackingTag)
    fits = fits || isFor(machine.olderPackingTag);
  for (auto [field, extent] : llvm::zip(kExtents, extentsOf(layout, sizes)))
    fits = fits && holds(field, arith::IndexCastOp::create(b, b.getI64Type(),
                                                           extent.get(b)));
  Index offset = read(kDataOffset);
  Index width = read(kWidth);
  // Narrow types are converted in whole vectors, where those have one length.
  int64_t leastWidth =
      layout.inPanels && layout.given != ElementType::F32 && !machine.scalable
          ? machine.lanes
          : 1;
  fits = fits && offset >= kHeaderBytes && offset <= kMostDataOffset &&
         width >= leastWidth && width <= kMostWidth &&
         equal(width & (width - 1), 0) && equal(offset & 3, 0);
  return {fits, advanceBytes(b, buffer, offset), width};
}

} // namespace epifuse
