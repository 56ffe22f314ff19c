#include "BlockScratch.h"

#include "MatrixKernel.h"
#include "epifuse/Codegen/Emit/Views.h"
#include "epifuse/Dialect/KernelOps.h"
#include "epifuse/Dialect/WindowOps.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace epifuse {

Value BlockScratch::view(Index offset, Type element, ArrayRef<Index> sizes,
                         ArrayRef<Index> strides) {
  return makeView(b, advanceBytes(b, share.scratch, offset), element, sizes,
                  strides);
}

Index BlockScratch::updatesIn(Index depth) const {
  return ceilDiv(depth, multiplication.updateDepth());
}

Value BlockScratch::panels(Index offset, Type element, Index updates,
                           Index columns) {
  Indices sizes{ceilDiv(columns, shape.width), updates, shape.width};
  return view(offset, element, sizes, denseStrides(sizes));
}

Value BlockScratch::rowSums(Index rows, Index columns) {
  return view(scratch.rowSumOffset, b.getI32Type(), {rows, columns}, {1, 0});
}

Value BlockScratch::columnSums(int64_t matrix, Index rows, Index columns) {
  return view(scratch.columnSumOffset + scratch.columnSumBytes * matrix,
              b.getI32Type(), {rows, columns}, {0, 1});
}

Operation *BlockScratch::gatherWindows(Index row, Index k, Value destination,
                                       Value table) {
  const WindowRows &left = matrices.left;
  Values at = valuesOf(b, {left.pixel + row, left.group, k});
  return GatherWindowsOp::create(b, left.windows, at[0], at[1], at[2],
                                 destination, table);
}

/// Each window passes through the place of the converted rows, piece by piece.
void BlockScratch::sumWindows(Span rows) {
  emitFor(b, 0, rows.size, 1, [&](Index row) {
    Value sum = slice(b, rowSums(rows.size, 1), {row, 0}, {1, 1});
    Values origin = valuesOf(b, {0, 0});
    Value zero = arith::ConstantIntOp::create(b, 0, 32);
    Values total = emitFor(
        b, 0, shape.depth, schedule.blockDepth, zero,
        [&](Index k, ValueRange before) {
          Index depth = clampedLength(b, k, schedule.blockDepth, shape.depth);
          Value piece =
              view(scratch.leftOffset, multiplication.lhs, {1, depth}, {0, 1});
          gatherWindows(rows.start + row, k, piece);
          multiplication.recordOn(RowSumsOp::create(b, piece, sum));
          return Values{arith::AddIOp::create(
              b, before[0], memref::LoadOp::create(b, sum, origin))};
        });
    memref::StoreOp::create(b, total[0], sum, origin);
  });
}

void BlockScratch::sumRows(Span rows) {
  if (!shape.hasRowSums)
    return;
  emitOutlined(b, product.symbol + ".row_sums", [&] {
    if (matrices.left.windows)
      return sumWindows(rows);
    Value block =
        slice(b, matrices.lhs, {rows.start, 0}, {rows.size, shape.depth});
    multiplication.recordOn(RowSumsOp::create(b, block, rowSums(rows.size, 1)));
  });
}

void BlockScratch::addZeroPointSums(CacheBlock &block, Span rows,
                                    Span columns) {
  if (shape.hasRowSums)
    block.arrays.inputs.push_back(rowSums(rows.size, columns.size));
  if (!shape.hasColumnSums)
    return;
  for (auto [number, stored] : llvm::enumerate(matrices.columnSums)) {
    auto matrix = static_cast<int64_t>(number);
    block.arrays.inputs.push_back(columnSums(matrix, rows.size, columns.size));
    // A matrix without depth needs no buffer.
    if (stored)
      ConvertRowsOp::create(
          b,
          slice(b, stored, {0, columns.start},
                {1, select(shape.depth > 0, columns.size, 0)}),
          columnSums(matrix, 1, columns.size));
  }
}

void BlockScratch::pack(Value source, Index offset) {
  Value target = panels(offset, getElementTypeOrSelf(source),
                        sizeOf(b, source, 0), sizeOf(b, source, 1));
  const Variant &tile = schedule.mainVariant();
  PackOp::create(b, source, target, tile.vectors, tile.lmul);
}

CacheBlock BlockScratch::sliceResult(Span rows, Span columns) {
  CacheBlock block;
  block.arrays = matrices.arrays.map([&](Value array) {
    return slice(b, array, {rows.start, columns.start},
                 {rows.size, columns.size});
  });
  block.mayBeRagged =
      !tileWidth.constant() || !(shape.columns & (tileWidth - 1)).is(0);
  if (!product.op.getBody()->getOps<IndexOp>().empty()) {
    block.position = matrices.batch;
    block.position.append({rows.start, columns.start});
  }

  // Partial sums never live in the result, which may be an operand as well.
  Index offset = scratch.panelBytes * shape.plainMatrices;
  for (int64_t i = 0; i < shape.matrices;
       ++i, offset = offset + scratch.sumBytes)
    if (blocks.maySplitDepth)
      block.arrays.sums.push_back(view(offset, multiplication.sumType(),
                                       {rows.size, columns.size},
                                       {blocks.sumStride, 1}));

  if (shape.paddedInputs)
    block.paddedInputs = rowVectorsOf(product.op);
  for (int64_t position : block.paddedInputs) {
    Value &input = block.arrays.inputs[position];
    pack(slice(b, input, {0, 0}, {1, columns.size}), offset);
    input = view(offset, getElementTypeOrSelf(input), {rows.size, columns.size},
                 {0, 1});
    offset = offset + scratch.paddedBytes;
  }
  addZeroPointSums(block, rows, columns);
  return block;
}

/// Each block of rows moves into the place of the one before it.
static void interleaveRows(Emitter &b, const Multiplication &multiplication,
                           Value left) {
  int64_t blockRows = multiplication.microKernel().blockRows();
  int64_t updates = MatrixKernel::kDepth / multiplication.updateDepth();
  Index length = ceilDiv(sizeOf(b, left, 1), updates);
  Index stride = strideOf(b, left, 0);
  emitFor(b, 0, sizeOf(b, left, 0), blockRows, [&](Index row) {
    Value from =
        makeView(b, advance(b, left, (row + blockRows) * stride),
                 b.getI64Type(), {blockRows, length}, {stride / updates, 1});
    Value to = makeView(b, advance(b, left, row * stride), b.getI64Type(),
                        {length, blockRows}, {blockRows, 1});
    multiplication.recordOn(InterleaveRowsOp::create(b, from, to));
  });
}

Value BlockScratch::convertLeft(Span rows, Span depth) {
  Index updates = updatesIn(depth.size);
  Index stride =
      updates + kCacheLine / bytesOf(multiplication.leftUpdateType());
  int64_t updateDepth = multiplication.updateDepth();
  auto viewTable = [&](Index columns) {
    return view(scratch.tableOffset,
                b.getIntegerType(product.target.instructions.pointerBits),
                {rows.size, columns}, {1, rows.size});
  };
  int64_t blockRows = multiplication.microKernel().blockRows();
  Index offset = scratch.leftOffset;
  if (blockRows > 1) {
    stride = roundDown(stride, MatrixKernel::kDepth / updateDepth);
    offset = offset + stride * (blockRows * updateDepth);
  }
  emitOutlined(b, product.symbol + ".left", [&] {
    Index length = updates * updateDepth;
    Value values = view(offset, multiplication.leftType(), {rows.size, length},
                        {stride * updateDepth, 1});
    if (!matrices.left.windows) {
      Value source = slice(b, matrices.lhs, {rows.start, depth.start},
                           {rows.size, depth.size});
      return multiplication.recordOn(ConvertRowsOp::create(b, source, values));
    }
    Value table =
        shape.runLength ? viewTable(depth.size / shape.runLength) : Value();
    Operation *gather =
        gatherWindows(rows.start, depth.start,
                      slice(b, values, {0, 0}, {rows.size, depth.size}), table);
    multiplication.recordOn(gather);
    if (table)
      return gather->setAttr(kRunAttr, product.op->getAttr(kRunAttr));
    // A copy of nothing fills up the last update.
    emitIf(b, depth.size < length, [&] {
      Value rest =
          slice(b, values, {0, depth.size}, {rows.size, length - depth.size});
      ConvertRowsOp::create(b, slice(b, rest, {0, 0}, {rows.size, 0}), rest);
    });
  });
  if (shape.runLength)
    return viewTable(updates);
  Value left = view(scratch.leftOffset, multiplication.leftUpdateType(),
                    {rows.size, updates}, {stride, 1});
  if (blockRows > 1)
    emitOutlined(b, product.symbol + ".interleave",
                 [&] { interleaveRows(b, multiplication, left); });
  return left;
}

} // namespace epifuse
