#include "GroupBlocks.h"
#include "Packing.h"
#include "TileDots.h"
#include "TileProduct.h"
#include "ZeroPoints.h"
#include "epifuse/Codegen/Emit/JoinLoops.h"
#include "epifuse/Codegen/Emit/PackedFormat.h"
#include "epifuse/Codegen/Emit/Views.h"
#include "epifuse/Dialect/KernelOps.h"
#include "epifuse/Dialect/QuantizedOps.h"
#include "epifuse/Dialect/WindowOps.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace epifuse {

namespace {
/// An operand, and how far each loop of the product moves in it.
struct Strided {
  Value value;
  Indices strides;
  /// Set if it is in panels, in which only the batch loops have strides.
  std::optional<Index> packedWidth;
  /// The column sums behind integer panels, and their strides.
  Value columnSums = nullptr;
  Indices columnSumStrides = {};
};

/// Takes a product apart into shares for threads, and those into batches.
class ProductTiler {
public:
  ProductTiler(Emitter &b, TiledProduct &product)
      : b(b), product(product), op(product.op), rowLoop(op.getRowLoop()),
        columnLoop(op.getColumnLoop()), depthLoop(op.getDepthLoop()) {
    auto maps =
        llvm::to_vector(op.getIndexingMaps().getAsValueRange<AffineMapAttr>());
    size_t scales = op.getScales().size();
    extents = loopExtents(b, op->getOperands().drop_back(scales),
                          ArrayRef(maps).drop_back(scales));
    for (OpOperand &operand : op->getOpOperands())
      operands.push_back(describe(operand));
  }

  void emit() {
    const Schedule &schedule = product.schedule;
    Index width = emitPanelWidth(b, product.target, schedule);
    ProductShape whole = shapeOfProduct(op, schedule, extents, width);
    emitIf(b, whole.rows > 0 && whole.columns > 0, [&] {
      Scratch scratch = scratchFor(schedule, whole);
      joinBatches();
      ProductShape one = whole;
      one.rows = extents[rowLoop];
      Workload work{.rows = whole.rows,
                    .columns = whole.columns,
                    .depth = whole.depth * whole.matrices,
                    .rowUnit = schedule.mainVariant().rows.front(),
                    .columnUnit = sumsGroups(op)
                                      ? width * schedule.tilesPerPanel()
                                      : width,
                    .rowsOfOverhead = whole.plainMatrices ? 8 : 4,
                    .taskWork = schedule.taskWork};
      emitShares(b, product.symbol, work, [&](const Share &share) {
        auto emitBatch = [&](ArrayRef<Index> batch, const Share &part) {
          Matrices matrices = matricesAt(batch);
          ShareContext context{b, product, matrices, one, part};
          if (sumsGroups(op))
            return emitGroupBlocks(context);
          emitDotsOr(context, [&](const ShareContext &rest) {
            emitCacheBlocks(rest, scratch);
          });
        };
        emitAcrossBatchOr(one, share, [&] { forEachBatch(share, emitBatch); });
      });
    });
  }

private:
  Strided describe(OpOperand &operand) {
    Value value = operand.get();
    AffineMap map = op.getIndexingMap(operand);
    if (!isView(value))
      return {value, Indices(extents.size(), 0), std::nullopt};
    // The strides of windows count pixels.
    if (value.getDefiningOp<WindowsOp>()) {
      Indices strides = denseStrides(
          ArrayRef<Index>(sizesOf(b, value)).take_front(WindowsOp::Depth));
      strides.append(2, 0);
      return {value, stridesByLoop(map, strides), std::nullopt};
    }
    auto packed = value.getDefiningOp<PackedMatrixOp>();
    if (!packed)
      return {value, stridesByLoop(map, stridesOf(b, value)), std::nullopt};

    Index width(b, packed.getWidth());
    Indices sizes = indicesOf(b, packed.getSizes());
    PackedLayout layout = panelLayoutOf(operand);
    Indices shape = packedShape(layout, sizes, width);
    auto stridesFor = [&](Index stride) {
      Indices strides(sizes.size(), 0);
      for (unsigned dimension : llvm::reverse(layout.batch)) {
        strides[dimension] = stride;
        stride = stride * sizes[dimension];
      }
      return stridesByLoop(map, strides);
    };
    Strided panels{makeView(b, packed.getPanels(), layout.element,
                            {shape[1], width}, {width, 1}),
                   stridesFor(shape[1] * shape[2]), width};
    if (needsColumnSums(op)) {
      panels.columnSums = columnSumsOf(b, layout, shape, packed.getPanels());
      panels.columnSumStrides = stridesFor(shape[2]);
    }
    return panels;
  }

  ArrayRef<Strided> scales() const {
    return ArrayRef(operands).take_back(op.getScales().size());
  }

  ArrayRef<Strided> rightHandMatrices() const {
    return ArrayRef(operands).slice(1, op.getRhs().size());
  }

  /// Batches that share their weights and follow each other in memory are just
  /// more rows, for which the weights are fetched and packed once.
  void joinBatches() {
    if (product.schedule.edges == Edges::Padded ||
        !op.getBody()->getOps<IndexOp>().empty())
      return;
    Index &rows = extents[rowLoop];
    for (unsigned loop : llvm::reverse(llvm::seq(rowLoop))) {
      auto isShared = [&](const Strided &matrix) {
        return matrix.strides[loop].is(0);
      };
      if (!llvm::all_of(rightHandMatrices(), isShared) ||
          !llvm::all_of(scales().drop_back(sumsGroups(op) ? 1 : 0), isShared))
        continue;
      Condition joins = true;
      for (Strided &operand : operands) {
        // The stride of a single row says nothing, so the batch's takes over.
        Index &rowStride = operand.strides[rowLoop];
        if (operand.value.getDefiningOp<WindowsOp>())
          rowStride = 1;
        else if (!rowStride.is(0) || rows.is(1))
          rowStride = select(equal(rows, 1), operand.strides[loop], rowStride);
        joins = joins && equal(operand.strides[loop], rows * rowStride);
      }
      rows = select(joins, rows * extents[loop], rows);
      extents[loop] = select(joins, 1, extents[loop]);
    }
  }

  /// Very many tiny products, such as dot products, get a lane each.
  void emitAcrossBatchOr(const ProductShape &one, const Share &share,
                         function_ref<void()> otherwise) {
    if (!rowLoop || !product.schedule.dotLimit || !suitsDots(op) ||
        one.plainMatrices < one.matrices)
      return otherwise();
    unsigned laneLoop = rowLoop - 1;
    Indices batches(ArrayRef(extents).take_front(rowLoop));
    if (op.getBody()->getOps<IndexOp>().empty())
      for (unsigned loop : llvm::reverse(llvm::seq(laneLoop)))
        joinLoops(batches,
                  llvm::map_range(operands, std::mem_fn(&Strided::strides)),
                  loop, laneLoop);
    Index count = batches.pop_back_val();
    auto emitChunk = [&](Indices at, Index size) {
      emitFor(b, 0, one.rows, 1, [&](Index row) {
        emitFor(b, share.firstColumn, share.endColumn, 1, [&](Index column) {
          at.append({row, column});
          emitDotsAcrossBatch(b, product, lanesAt(at, size), laneLoop,
                              share.scratch);
        });
      });
    };
    auto emitAll = [&] {
      // A product goes to the share that has its first row.
      Index first = ceilDiv(share.firstRow, one.rows);
      Index end = ceilDiv(share.endRow, one.rows);
      emitFor(b, first / count, ceilDiv(end, count), 1, [&](Index outer) {
        emitTiles(b, max(first - outer * count, 0),
                  min(end - outer * count, count), kBatchChunk,
                  [&](Index start, Index size) {
                    Indices at = delinearize(outer, batches);
                    at.push_back(start);
                    emitChunk(at, size);
                  });
      });
    };
    emitIf(
        b,
        paysAcrossBatch(b, product, lanesAt(Indices(depthLoop, 0), count), one,
                        count),
        [&] { emitOutlined(b, product.symbol + ".batch", emitAll); },
        otherwise);
  }

  /// One element of each of `count` products along the last batch loop.
  Matrices lanesAt(ArrayRef<Index> at, Index count) {
    const Strided *next = operands.begin();
    auto take = [&](bool isFactor) {
      const Strided &operand = *next++;
      if (!isView(operand.value))
        return operand.value;
      Value start = advance(b, operand.value, dot(at, operand.strides));
      Index stride = operand.strides[rowLoop - 1];
      return isFactor ? reshapeView(b, start, {count, extents[depthLoop]},
                                    {stride, operand.strides[depthLoop]})
                      : reshapeView(b, start, {1, count}, {0, stride});
    };
    Matrices lanes;
    lanes.batch.assign(at);
    lanes.lhs = take(true);
    for (auto [list, size] :
         {std::pair(&lanes.rhs, op.getRhs().size()),
          std::pair(&lanes.arrays.inputs, op.getInputs().size()),
          std::pair(&lanes.arrays.outputs, op.getOutputs().size())})
      while (list->size() < size)
        list->push_back(take(list == &lanes.rhs));
    return lanes;
  }

  void forEachBatch(const Share &share,
                    function_ref<void(ArrayRef<Index>, const Share &)> body) {
    ArrayRef<Index> batches = ArrayRef(extents).take_front(rowLoop);
    if (llvm::all_of(batches, [](Index extent) { return extent.is(1); })) {
      body(Indices(batches.size(), 0), share);
      return;
    }
    Index rows = extents[rowLoop];
    emitFor(b, share.firstRow / rows, ceilDiv(share.endRow, rows), 1,
            [&](Index batch) {
              Share part = share;
              if (rows.is(1)) {
                std::tie(part.firstRow, part.endRow) = std::pair(0, 1);
              } else {
                part.firstRow = max(share.firstRow - batch * rows, 0);
                part.endRow = min(share.endRow - batch * rows, rows);
              }
              body(delinearize(batch, batches), part);
            });
  }

  Matrices matricesAt(ArrayRef<Index> batch) {
    auto matrixOf = [&](const Strided &operand, unsigned down,
                        unsigned across) {
      if (!isView(operand.value))
        return operand.value;
      Value start = advance(b, operand.value, dot(batch, operand.strides));
      if (operand.packedWidth)
        return start;
      // With one column any stride will do, and 1 is the cheapest.
      return makeView(b, start, inBytes(getElementTypeOrSelf(start)),
                      {extents[down], extents[across]},
                      {operand.strides[down],
                       extents[across].is(1) ? 1 : operand.strides[across]});
    };

    Matrices matrices;
    matrices.batch.assign(batch);
    const Strided *next = operands.begin();
    if (auto windows = next->value.getDefiningOp<WindowsOp>()) {
      Indices groups =
          stridesByLoop(op.getIndexingMap(op.getLhsMutable()), {0, 0, 0, 0, 1});
      matrices.left = {windows, dot(batch, next++->strides),
                       dot(batch, groups)};
      matrices.lhs =
          reshapeView(b, windows.getImage(),
                      {extents[rowLoop], extents[depthLoop]}, {0, 0});
    } else {
      matrices.lhs = matrixOf(*next++, rowLoop, depthLoop);
    }
    for (const Strided &matrix : rightHandMatrices()) {
      matrices.rhs.push_back(matrixOf(*next++, depthLoop, columnLoop));
      matrices.packedWidths.push_back(matrix.packedWidth);
      matrices.columnSums.push_back(
          matrix.columnSums ? advance(b, matrix.columnSums,
                                      dot(batch, matrix.columnSumStrides))
                            : Value());
    }
    ResultArrays &arrays = matrices.arrays;
    for (auto [list, count] :
         {std::pair(&arrays.starts, op.getStarts().size()),
          std::pair(&arrays.inputs, op.getInputs().size()),
          std::pair(&arrays.outputs, op.getOutputs().size())})
      while (list->size() < count)
        list->push_back(matrixOf(*next++, rowLoop, columnLoop));

    // In the order in which correctSumsInEpilogue takes them.
    while (next != scales().begin())
      arrays.inputs.push_back(matrixOf(*next++, rowLoop, columnLoop));
    if (needsRowSums(op))
      arrays.inputs.push_back(arith::IndexCastOp::create(
          b, b.getI32Type(), extents[depthLoop].get(b)));

    for (OpOperand &operand : op.getScalesMutable()) {
      Index groups =
          loopExtents(b, operand.get(), op.getIndexingMap(operand))[depthLoop];
      const Strided &array = *next++;
      if (sumsGroups(op) && next == operands.end()) {
        Value rows = matrixOf(array, rowLoop, depthLoop);
        matrices.summaries = reshapeView(b, rows, {extents[rowLoop], groups},
                                         stridesOf(b, rows));
        break;
      }
      Value matrix = matrixOf(array, depthLoop, columnLoop);
      matrices.scaleWidths.push_back(array.packedWidth);
      matrices.scales.push_back(array.packedWidth
                                    ? matrix
                                    : reshapeView(b, matrix,
                                                  {groups, extents[columnLoop]},
                                                  stridesOf(b, matrix)));
    }
    return matrices;
  }

  Emitter &b;
  TiledProduct &product;
  mutable MatmulOp op;
  unsigned rowLoop;
  unsigned columnLoop;
  unsigned depthLoop;
  Indices extents;
  SmallVector<Strided, 4> operands;
};
} // namespace

void tileProduct(TiledProduct &product) {
  Emitter b(product.op.getLoc(), product.op);
  correctSumsInEpilogue(product.op);
  ProductTiler(b, product).emit();
  product.op->erase();
}

} // namespace epifuse
