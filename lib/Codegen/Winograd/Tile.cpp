// The loops of a Winograd step: over tasks, bands, patches, the lines of a
// patch, and vectors of channels. A patch is transformed down its columns and
// then along its rows, in place, so that one line's vectors fit the registers.

#include "../Loop/LoopAccess.h"
#include "Patches.h"
#include "epifuse/Codegen/Emit/Parts.h"
#include "epifuse/Codegen/Emit/Views.h"

#include "mlir/IR/IRMapping.h"

using namespace mlir;

namespace epifuse {

/// With fewer patches for each thread, it is better to divide the points, and
/// with them the weights.
static constexpr int64_t kPatchesForThread = 24;

namespace {

class WinogradTiler {
public:
  WinogradTiler(Emitter &b, WinogradOp op, const Target &target,
                StringRef symbol)
      : b(b), op(op), target(target), symbol(symbol), side(op.getSide()),
        patch(op.getPatch()),
        extents(loopExtents(
            b, op->getOperands(),
            llvm::to_vector(llvm::drop_end(
                op.getIndexingMaps().getAsValueRange<AffineMapAttr>(), 3)))),
        layout(op, extents) {}

  void emit() {
    int64_t weights = op.getWeights().getType().getNumElements();
    int64_t unit = patchUnitOf(op);
    Workload work{.rows = product(layout.grid),
                  .columns = 1,
                  .depth = weights,
                  .taskWork = target.tuning.taskWork()};
    auto splitsPatches = [&](Index threads) {
      return Condition(weights * int64_t{sizeof(float)} <=
                       target.tuning.l2Bytes) ||
             work.rows >= threads * kPatchesForThread;
    };
    emitSharesOfParts(
        b, symbol, work, splitsPatches, [&](const Share &share, Index threads) {
          productThreads = threads;
          // Equal bands in whole tiles, so that the last is no sliver.
          Index count = max(share.endRow - share.firstRow, 1);
          Index even =
              ceilDiv(count, ceilDiv(count, layout.band) * unit) * unit;
          emitTiles(b, share.firstRow, share.endRow, min(even, layout.band),
                    [&](Index first, Index size) {
                      emitBand(first, size, share.scratch);
                    });
        });
  }

private:
  using Transform = Values (*)(Emitter &, const Vectors &, ArrayRef<Value>);

  Value viewOf(const Transformed &array, Index patches, Value scratch) {
    return makeView(b, advanceBytes(b, scratch, array.offset), b.getF32Type(),
                    {side * side, patches, array.channels},
                    {array.pointStride, array.patchStride, 1});
  }

  /// The channels of `view` at a place along its other axes.
  Value channelsAt(Value view, ArrayRef<Index> at) {
    Indices strides = stridesOf(b, view);
    return reshapeView(b, advance(b, view, dot(at, strides)),
                       sizesOf(b, view).back(), strides.back());
  }

  /// The points `first`, `first + step` and so on, of one patch of the band.
  Values lineOf(Value view, Index number, Index first, int64_t step) {
    return llvm::map_to_vector(llvm::seq(side), [&](int64_t i) {
      return channelsAt(view, {first + i * step, number});
    });
  }

  /// Runs `body` on each vector of channels of a transformed line.
  void forEachVector(const Vectors &vectors, Transform transform,
                     ArrayRef<Value> line,
                     function_ref<void(Values, Index, Value)> body) {
    vectors.forEach(
        0, sizeOf(b, line.front(), 0), [&](Index channel, Value mask) {
          Values loaded = llvm::map_to_vector(line, [&](Value view) {
            return vectors.splat(vectors.load(view, channel, mask));
          });
          body(transform(b, vectors, loaded), channel, mask);
        });
  }

  void transformLine(const Vectors &vectors, Transform transform,
                     ArrayRef<Value> from, ArrayRef<Value> to) {
    forEachVector(vectors, transform, from,
                  [&](const Values &results, Index channel, Value mask) {
                    for (auto [result, view] : llvm::zip_first(results, to))
                      vectors.store(result, view, channel, mask);
                  });
  }

  /// Runs `body` with each patch's number in the band, and with the image, row
  /// and column of its first result.
  void forEachPatch(Index first, Index count,
                    function_ref<void(Index, ArrayRef<Index>)> body) {
    emitFor(b, 0, count, 1, [&](Index number) {
      Indices at = delinearize(first + number, layout.grid);
      body(number, {at[0], at[1] * patch, at[2] * patch});
    });
  }

  Vectors makeVectors() {
    return {b, target, std::min(target.instructions.maxLmul, 2U)};
  }

  void transformImage(Index first, Index count, Value points, Value scratch) {
    Vectors vectors = makeVectors();
    Value zeros = makeView(b, scratch, b.getF32Type(),
                           Index(layout.image.channels), Index(1));
    vectors.forEach(0, layout.image.channels, [&](Index channel, Value mask) {
      vectors.store(vectors.zero(b.getF32Type()), zeros, channel, mask);
    });
    auto pixelAt = [&](Index image, Index row, Index column) {
      return selectView(b,
                        row >= 0 && row < extents[WinogradOp::ImageRow] &&
                            column >= 0 &&
                            column < extents[WinogradOp::ImageColumn],
                        channelsAt(op.getImage(), {image, row, column}), zeros);
    };
    forEachPatch(first, count, [&](Index number, ArrayRef<Index> at) {
      emitFor(b, 0, side, 1, [&](Index column) {
        Values pixels = llvm::map_to_vector(llvm::seq(side), [&](int64_t row) {
          return pixelAt(at[0], at[1] + (row - op.getTop()),
                         at[2] + column - op.getLeft());
        });
        transformLine(vectors, transformPixels, pixels,
                      lineOf(points, number, column, side));
      });
      emitFor(b, 0, side, 1, [&](Index row) {
        Values line = lineOf(points, number, row * side, 1);
        transformLine(vectors, transformPixels, line, line);
      });
    });
  }

  /// Transforms a row of a patch, and applies the epilogue to its sums while
  /// they are in registers.
  void finishRow(const Vectors &vectors, LoopAccess &epilogue,
                 ArrayRef<Value> line, ArrayRef<Index> at) {
    Index width = extents[WinogradOp::Column];
    SmallVector<Place, 4> places;
    for (int64_t column : llvm::seq(patch))
      places.push_back(epilogue.startRow(
          vectors, {at[0], at[1], min(at[2] + column, width - 1), 0},
          WinogradOp::Output));
    Condition isWhole = width.constant() && equal(width % patch, 0).is(true);
    forEachVector(
        vectors, transformProducts, line,
        [&](const Values &sums, Index channel, Value mask) {
          for (int64_t column : llvm::seq(patch))
            emitIf(
                b, isWhole || Condition(column == 0) || at[2] + column < width,
                [&] {
                  Place place = places[column];
                  place.first = channel;
                  place.mask = mask;
                  place.shared[0] = sums[column];
                  for (auto [number, result] :
                       llvm::enumerate(epilogue.evaluate(
                           vectors, epilogue.op.getBody()->back().getOperands(),
                           place)))
                    epilogue.store(vectors, result, number, place);
                });
        });
  }

  void transformResults(Index first, Index count, Value products,
                        IRMapping &arrays) {
    // The sums are never stored. This view only gives the loops their extents.
    arrays.map(op.getBody()->getArguments().back(),
               reshapeView(b, products,
                           ArrayRef(extents).take_front(WinogradOp::Output + 1),
                           {0, 0, 0, 1}));
    auto loop = cast<linalg::GenericOp>(b.clone(*op.getEpilogue(), arrays));
    LoopAccess epilogue(b, target, loop);
    Vectors vectors = makeVectors();
    forEachPatch(first, count, [&](Index number, ArrayRef<Index> at) {
      emitFor(b, 0, side, 1, [&](Index column) {
        Values line = lineOf(products, number, column, side);
        transformLine(vectors, transformProducts, line, line);
      });
      emitFor(b, 0, min(extents[WinogradOp::Row] - at[1], patch), 1,
              [&](Index row) {
                finishRow(vectors, epilogue,
                          lineOf(products, number, row * side, 1),
                          {at[0], at[1] + row, at[2]});
              });
    });
    loop.erase();
  }

  void emitBand(Index first, Index count, Value scratch) {
    Value points = viewOf(layout.image, count, scratch);
    Value products = viewOf(layout.products, count, scratch);
    Values given = op->getOperands();
    given.append({points, products});
    IRMapping arrays;
    arrays.map(op.getBody()->getArguments().drop_back(), given);

    emitOutlined(b, symbol + ".image",
                 [&] { transformImage(first, count, points, scratch); });
    emitWithThreads(b, advanceBytes(b, scratch, layout.bytes), productThreads,
                    [&] {
                      cast<StepOpInterface>(b.clone(*op.getProduct(), arrays))
                          .tile(target, partSymbol(symbol, 0));
                    });
    emitOutlined(b, symbol + ".results",
                 [&] { transformResults(first, count, products, arrays); });
  }

  Emitter &b;
  WinogradOp op;
  const Target &target;
  StringRef symbol;
  int64_t side;
  int64_t patch;
  Indices extents;
  PatchLayout layout;
  Index productThreads = 1;
};

} // namespace

void tileWinograd(WinogradOp op, const Target &target, StringRef symbol) {
  Emitter b(op.getLoc(), op);
  WinogradTiler(b, op, target, symbol).emit();
  op.erase();
}

} // namespace epifuse
