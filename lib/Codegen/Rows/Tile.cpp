// The loops of a rows step: over tasks, bands, and for the steps that are no
// products, strips of a band that stay in the nearest cache.

#include "Bands.h"
#include "epifuse/Codegen/Emit/Threads.h"
#include "epifuse/Codegen/Emit/Views.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;

namespace epifuse {

/// With fewer rows for each thread, fetching all the weights costs it more than
/// waiting for the others after each product.
static constexpr int64_t kRowsForThread = 48;

namespace {

/// Rows that are a range of each row loop.
struct Box {
  Indices start;
  Indices size;
};

} // namespace

/// Covers the rows [begin, end) of `extents` with boxes, each of at most the
/// rows that `mostRows` gives for its start.
static void emitBoxes(Emitter &b, ArrayRef<Index> extents, Index begin,
                      Index end, int64_t unit,
                      function_ref<Index(ArrayRef<Index>)> mostRows,
                      function_ref<void(const Box &)> body) {
  auto loop =
      scf::WhileOp::create(b, b.getIndexType(), ValueRange(begin.get(b)));
  Value tested =
      b.createBlock(&loop.getBefore(), {}, b.getIndexType(), b.getLoc())
          ->getArgument(0);
  scf::ConditionOp::create(b, (Index(b, tested) < end).get(b), tested);
  Index position(
      b, b.createBlock(&loop.getAfter(), {}, b.getIndexType(), b.getLoc())
             ->getArgument(0));

  Box box{delinearize(position, extents), Indices(extents.size(), 1)};
  Index most = mostRows(box.start);
  // Equal parts in whole tiles, so that the last is no sliver.
  Index run = min(extents.back() - box.start.back(), end - position);
  Index even = ceilDiv(run, ceilDiv(run, most) * unit) * unit;
  Index rows = box.size.back() = min(min(even, most), run);
  most = min(most, end - position);
  Condition isWhole = equal(rows, extents.back());
  for (size_t i = extents.size() - 1; i-- > 0;) {
    box.size[i] =
        select(isWhole, min(extents[i] - box.start[i], most / rows), 1);
    rows = rows * box.size[i];
    isWhole = isWhole && equal(box.size[i], extents[i]);
  }
  body(box);
  scf::YieldOp::create(b, (position + rows).get(b));
  b.setInsertionPointAfter(loop);
}

namespace {

class RowsTiler {
public:
  RowsTiler(Emitter &b, RowsOp op, const Target &target, StringRef symbol)
      : b(b), op(op), target(target), symbol(symbol), steps(stepsOf(op)),
        limits(BandLimits::read(op).value_or(BandLimits())),
        layout(op, findExtents()),
        rowExtents(ArrayRef(layout.extents).take_front(op.getRowLoops())) {}

  void emit() {
    Workload work{.rows = product(rowExtents),
                  .columns = 1,
                  .depth = workOfRow(),
                  .rowUnit =
                      select(rowExtents.back() > limits.unit, limits.unit, 1),
                  .taskWork = target.tuning.taskWork()};
    auto splitsRows = [&](Index threads) {
      return Condition(!sharesWeights(op)) ||
             work.rows >= threads * kRowsForThread;
    };
    emitSharesOfParts(
        b, symbol, work, splitsRows, [&](const Share &share, Index threads) {
          productThreads = threads;
          emitBoxes(
              b, rowExtents, share.firstRow, share.endRow, limits.unit,
              [&](ArrayRef<Index> start) { return rowsOfBand(start); },
              [&](const Box &band) { emitBand(band, share.scratch); });
        });
  }

private:
  Indices findExtents() {
    Indices extents;
    for (auto [array, dimension] : findLoopExtents(cast<StepOpInterface>(*op)))
      extents.push_back(array ? sizeOf(b, array, dimension) : 1);
    return extents;
  }

  /// In multiply-adds at full speed, which a single row never reaches.
  Index workOfRow() {
    Index work = 0;
    for (StepOpInterface step : steps) {
      Index each =
          multiplies(step)
              ? select(rowExtents.back() < 4, 4, 1)
              : 2 * std::ssize(step->getRegion(0).front().getOperations());
      for (std::optional<unsigned> loop : findOuterLoops(step))
        if (loop >= op.getRowLoops() && !step.mayFail())
          each = each * layout.extents[*loop];
      work = work + each;
    }
    return work;
  }

  Indices visibleStrides() {
    return stridesByLoop(op.getIndexingMap(op.getVisibleMutable()[0]),
                         stridesOf(b, op.getVisible()));
  }

  /// The keys that the row at `at` needs.
  Index visibleAt(ArrayRef<Index> at) {
    Value cell = reshapeView(
        b, advance(b, op.getVisible(), dot(at, visibleStrides())), {}, {});
    Index count(b, arith::IndexCastOp::create(b, b.getIndexType(),
                                              memref::LoadOp::create(b, cell)));
    return select(count > 0, count, layout.extents[*op.getMaskedLoop()]);
  }

  Index rowsOfBand(ArrayRef<Index> start) {
    if (!op.getVisible())
      return layout.rows;
    Indices last(start);
    last.back() = rowExtents.back() - 1;
    return select(
        visibleAt(start) < visibleAt(last),
        min(layout.rows, ceilDiv(kDiagonalRows, limits.unit) * limits.unit),
        layout.rows);
  }

  /// The most keys that any row of `box` needs.
  Index visibleIn(const Box &box, Indices at = {}) {
    size_t loop = at.size();
    if (loop == rowExtents.size())
      return visibleAt(at);
    at.push_back(box.start[loop]);
    if (visibleStrides()[loop].is(0))
      return visibleIn(box, at);
    Values most =
        emitFor(b, box.start[loop], box.start[loop] + box.size[loop], 1,
                Index(0).get(b), [&](Index position, ValueRange so) {
                  at.back() = position;
                  return Values{max({b, so[0]}, visibleIn(box, at)).get(b)};
                });
    return {b, most[0]};
  }

  /// The part of `array` that `box` covers. Its rows are counted from the start
  /// of the array.
  Value cut(Value array, AffineMap map, const Box &box) {
    if (!isView(array) || array.getDefiningOp<PackedMatrixOp>())
      return array;
    Indices sizes = sizesOf(b, array);
    Indices strides = stridesOf(b, array);
    for (auto [size, index] : llvm::zip(sizes, map.getResults()))
      if (auto dim = dyn_cast<AffineDimExpr>(index)) {
        unsigned loop = dim.getPosition();
        if (loop < box.size.size())
          size = box.size[loop];
        else if (loop == op.getMaskedLoop())
          size = visibleKeys;
      }
    return reshapeView(
        b, advance(b, array, dot(box.start, stridesByLoop(map, strides))),
        sizes, strides);
  }

  Value makeTemporary(size_t number, const Box &band, Value scratch) {
    Value temporary = op.getTemporaries()[number];
    Indices rowStrides = denseStrides(band.size);
    Indices sizes;
    Indices strides;
    for (AffineExpr index : op.getIndexingMap(temporary).getResults()) {
      auto dim = dyn_cast<AffineDimExpr>(index);
      unsigned loop = dim ? dim.getPosition() : 0;
      bool isRow = dim && loop < op.getRowLoops();
      sizes.push_back(isRow                        ? band.size[loop]
                      : !dim                       ? 1
                      : loop == op.getMaskedLoop() ? visibleKeys
                                                   : layout.extents[loop]);
      strides.push_back(isRow ? rowStrides[loop] * layout.rowStrides[number]
                              : 1);
    }
    return makeView(b, advanceBytes(b, scratch, layout.offsets[number]),
                    getElementTypeOrSelf(temporary), sizes, strides);
  }

  void emitBand(const Box &band, Value scratch) {
    if (op.getVisible())
      visibleKeys = visibleIn(band);
    Values arrays;
    for (OpOperand &operand : op->getOpOperands())
      if (arrays.size() < op.getInputs().size() + op.getOutputs().size())
        arrays.push_back(cut(operand.get(), op.getIndexingMap(operand), band));
    for (size_t number : llvm::seq(op.getTemporaries().size()))
      arrays.push_back(makeTemporary(number, band, scratch));
    scratch = advanceBytes(b, scratch, layout.temporaryBytes);

    for (ArrayRef<StepOpInterface> rest = steps; !rest.empty();) {
      ArrayRef<StepOpInterface> loops = rest.take_until(multiplies);
      if (loops.empty())
        emitSteps(rest.front(), arrays, band.start, scratch, productThreads);
      else if (loops.size() == 1 || loops.size() == steps.size())
        emitSteps(loops, arrays, band.start, scratch, 1);
      else
        emitStrips(loops, arrays, band, scratch);
      rest = rest.drop_front(std::max<size_t>(loops.size(), 1));
    }
  }

  void emitStrips(ArrayRef<StepOpInterface> loops, ArrayRef<Value> arrays,
                  const Box &band, Value scratch) {
    Index rows = max(Index(target.tuning.l1Bytes / 4) / layout.rowBytes, 1);
    emitOutlined(b, symbol + ".strips", [&] {
      emitBoxes(
          b, band.size, 0, product(band.size), 1,
          [&](ArrayRef<Index>) { return rows; },
          [&](const Box &strip) {
            Values parts;
            for (auto [array, argument] :
                 llvm::zip_equal(arrays, op.getBody()->getArguments()))
              parts.push_back(cut(array, op.getIndexingMap(argument), strip));
            Indices start;
            for (auto [ofBand, inBand] :
                 llvm::zip_equal(band.start, strip.start))
              start.push_back(ofBand + inBand);
            emitSteps(loops, parts, start, scratch, 1);
          });
    });
  }

  /// Lets the positions in a copy of `step` count from the first of all rows.
  void shiftPositions(StepOpInterface step, StepOpInterface copy,
                      ArrayRef<Index> start) {
    SmallVector<std::optional<unsigned>> loops = findOuterLoops(step);
    for (Operation &scalar :
         llvm::make_early_inc_range(copy->getRegion(0).front())) {
      if (!isa<IndexOp, linalg::IndexOp>(scalar))
        continue;
      std::optional<unsigned> loop =
          loops[cast<IntegerAttr>(*scalar.getInherentAttr("dim")).getInt()];
      if (!loop || *loop >= start.size())
        continue;
      Emitter before(b.getLoc(), copy);
      Value offset = copy.addScalar(start[*loop].get(before));
      Emitter inside(b.getLoc(), scalar.getNextNode());
      auto shifted = arith::AddIOp::create(inside, scalar.getResult(0), offset);
      scalar.getResult(0).replaceAllUsesExcept(shifted, shifted);
    }
  }

  void emitSteps(ArrayRef<StepOpInterface> some, ArrayRef<Value> arrays,
                 ArrayRef<Index> start, Value scratch, Index threads) {
    emitWithThreads(b, scratch, threads, [&] {
      for (StepOpInterface step : some) {
        IRMapping parts;
        parts.map(op.getBody()->getArguments(), arrays);
        auto copy = cast<StepOpInterface>(b.clone(*step, parts));
        shiftPositions(step, copy, start);
        copy.tile(target,
                  partSymbol(symbol, llvm::find(steps, step) - steps.begin()));
      }
    });
  }

  Emitter &b;
  RowsOp op;
  const Target &target;
  StringRef symbol;
  SmallVector<StepOpInterface> steps;
  BandLimits limits;
  BandLayout layout;
  Indices rowExtents;
  Index productThreads = 1;
  /// In the band that is being emitted.
  Index visibleKeys = 0;
};

} // namespace

void tileRows(RowsOp op, const Target &target, StringRef symbol) {
  Emitter b(op.getLoc(), op);
  RowsTiler(b, op, target, symbol).emit();
  op.erase();
}

} // namespace epifuse
