// Gathers one band of a convolution's left matrix into scratch memory. The band
// stays in the cache, and the K loop reads it like any other matrix. Where it
// can follow a table of addresses, only what touches the padding is copied.

#include "Blocking.h"
#include "Multiplier.h"
#include "Parts.h"
#include "epifuse/Codegen/Emit/Windows.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace epifuse {

/// A copy of up to this many vectors is written out.
static constexpr int64_t kMostUnrolled = 8;

/// A vector of a fixed length must fit `length`, and any other should cover it.
static int64_t chooseLmul(const Target &target, Type element, Index length) {
  const InstructionSet &machine = target.instructions;
  if (machine.lanes == 1)
    return 1;
  int64_t lanes = target.tuning.vectorBits / 32;
  int64_t most = length.constant().value_or(lanes * 2);
  if (machine.scalable)
    return std::clamp<int64_t>(
        llvm::PowerOf2Ceil(llvm::divideCeil(most, lanes)), 1, machine.maxLmul);
  int64_t lmul = 4 / bytesOf(element);
  if (most > lanes * lmul * kMostUnrolled)
    return lmul * 2;
  return std::clamp<int64_t>(llvm::bit_floor<uint64_t>(most / lanes), 1, lmul);
}

namespace {
/// A window is copied in runs, each of which is contiguous in the image. A run
/// holds the channels of `taps` pixels.
class WindowGatherer {
public:
  WindowGatherer(Emitter &b, const Target &target, GatherWindowsOp op,
                 const WindowGeometry &geometry, Index taps)
      : b(b), op(op), geometry(geometry), taps(taps),
        length(taps * geometry.channels), firstDepth(b, op.getFirstDepth()),
        depth(sizeOf(b, op.getDestination(), 1)),
        vectors(b, target,
                chooseLmul(target, getElementTypeOrSelf(op.getDestination()),
                           length)),
        multiplier(b, target, vectors, Multiplication::of(op)) {}

  void emit() {
    Index first(b, op.getPixel());
    Index end = first + sizeOf(b, op.getDestination(), 0);
    Index width = geometry.across.places;
    emitFor(b, first / width, ceilDiv(end, width), 1, [&](Index row) {
      Index start = row * width;
      emitFor(b, firstDepth / length, ceilDiv(firstDepth + depth, length), 1,
              [&](Index run) {
                gatherRun(row, run, max(first - start, 0),
                          min(end - start, width), start - first);
              });
    });
  }

private:
  /// One run of the windows [begin, end) of a row of the result. Window 0 of
  /// that row would be row `offset` of the destination.
  void gatherRun(Index row, Index run, Index begin, Index end, Index offset) {
    const auto &down = geometry.down;
    const auto &across = geometry.across;
    Indices place = delinearize(row, {0, down.places});
    Indices tap = delinearize(run, {0, across.size / taps});
    Index y = down.pixelAt(place[1], tap[0]);
    Condition hasRow = down.holds(y);
    Value source = advance(b, geometry.rowOf(place[0], y),
                           Index(b, op.getGroup()) * geometry.channels *
                               geometry.channelPitch);
    Index pitch = strideOf(b, op.getDestination(), 0);
    Index k = run * length - firstDepth;
    Value destination =
        reshapeView(b, advance(b, op.getDestination(), offset * pitch + k),
                    length, Index(1));

    // A block of K may begin or end within a run.
    bool isSplit = !firstDepth.is(0);
    Index from = isSplit ? max(Index(0) - k, 0) : 0;
    bool hasAllRuns = !isSplit && depth.isSameAs(sizeOf(b, op.getWindows(),
                                                        WindowsOp::Depth));
    Index to = hasAllRuns ? length : min(depth - k, length);
    Value entries;
    Index inRun = 0;
    if (Value table = op.getTable()) {
      // The table's runs may be longer, if these taps do not lie side by side.
      Index column = k / runLengthOf(op);
      entries = reshapeView(
          b, advance(b, table, offset + column * strideOf(b, table, 1)), end,
          Index(1));
      inRun = k - column * runLengthOf(op);
    }
    auto inImage = [&](Index window) {
      return advance(b, source, across.pixelAt(window, tap[1]) * across.pitch);
    };

    // The inner windows have all of this run in the image.
    auto firstFrom = [&](Index pixel, Index least) {
      Index distance = max(pixel - across.pixelAt(0, tap[1]), 0);
      return min(max(least, ceilDiv(distance, across.stride)), end);
    };
    Index inner = firstFrom(0, begin);
    Condition isWhole = hasRow && equal(to - from, length);
    if (entries)
      isWhole = hasRow && equal(length, runLengthOf(op)) &&
                equal(geometry.channelPitch, 1);
    Index outer =
        select(isWhole, firstFrom(across.length - taps + 1, inner), inner);
    auto forEachInner = [&](Index at,
                            function_ref<void(Index, Value, Value)> body) {
      Values first = {advance(b, inImage(inner), at * geometry.channelPitch),
                      advance(b, destination, inner * pitch + at)};
      emitFor(b, inner, outer, 1, first, [&](Index window, ValueRange lines) {
        body(window, lines[0], lines[1]);
        return Values{advance(b, lines[0], across.pitch * across.stride),
                      advance(b, lines[1], pitch)};
      });
    };
    if (entries)
      forEachInner(0, [&](Index window, Value in, Value) {
        enter(entries, window, in);
      });
    else if (vectors.machine().scalable)
      vectors.forEach(0, length, [&](Index at, Value mask) {
        forEachInner(at, [&](Index, Value in, Value out) {
          moveVector(in, out, 0, mask);
        });
      });
    else
      forEachInner(
          0, [&](Index, Value in, Value out) { move(in, out, 0, length); });

    emitFor(b, begin, end - (outer - inner), 1, [&](Index number) {
      Index window = number + select(number < inner, 0, outer - inner);
      Value out = advance(b, destination, window * pitch);
      auto reach = [&](Index least, Index pixel) {
        Index distance = pixel - across.pixelAt(window, tap[1]);
        return min(max(least, distance * geometry.channels), to);
      };
      Index inside = reach(from, 0);
      Index beyond = select(hasRow, reach(inside, across.length), inside);
      move(geometry.fill, out, from, inside);
      move(inImage(window), out, inside, beyond);
      move(geometry.fill, out, beyond, to);
      if (entries)
        enter(entries, window, advance(b, out, Index(0) - inRun));
    });
  }

  void enter(Value entries, Index window, Value run) {
    memref::StoreOp::create(
        b, AddressOp::create(b, getElementTypeOrSelf(entries), run), entries,
        window.get(b));
  }

  void moveVector(Value in, Value out, Index k, Value mask = {}) {
    vectors.store(convert(vectors.load(in, k, mask)), out, k, mask);
  }

  Value convert(Value values) {
    return multiplier.convertsLeft ? multiplier.convertLeft(values) : values;
  }

  /// `in` is a line of the image, or a scalar.
  void move(Value in, Value out, Index begin, Index end) {
    if (vectors.masksFreely())
      return vectors.forEach(begin, end, [&](Index k, Value mask) {
        moveVector(in, out, k, mask);
      });
    // Masks are slow, so the last vector overlaps the one before it.
    auto repeat = [&](Index stop, Index step, function_ref<void(Index)> body) {
      if (!(stop - begin <= step * kMostUnrolled).is(true))
        return emitFor(b, begin, stop, step, body);
      for (Index k = begin; (k < stop).is(true); k = k + step)
        body(k);
    };
    Index last = end - vectors.lanes();
    auto moveVectors = [&] {
      repeat(last, vectors.lanes(), [&](Index k) { moveVector(in, out, k); });
      moveVector(in, out, last);
    };
    emitIf(b, last >= begin, moveVectors, [&] {
      repeat(end, 1, [&](Index k) {
        Value element =
            isView(in) ? memref::LoadOp::create(b, in, k.get(b)).getResult()
                       : in;
        memref::StoreOp::create(b, convert(element), out, k.get(b));
      });
    });
  }

  Emitter &b;
  GatherWindowsOp op;
  const WindowGeometry &geometry;
  Index taps, length;
  Index firstDepth, depth;
  Vectors vectors;
  Multiplier multiplier;
};
} // namespace

void vectorize(Emitter &b, const Target &target, GatherWindowsOp op) {
  WindowGeometry geometry(b, op.getWindows().getDefiningOp<WindowsOp>());
  const auto &across = geometry.across;
  Condition areTapsAdjacent =
      Condition(across.dilation == 1 && !across.size.is(1)) &&
      equal(across.pitch, geometry.channels * geometry.channelPitch);
  if (op.getTable())
    areTapsAdjacent = areTapsAdjacent && geometry.channels < runLengthOf(op);
  auto gather = [&](Index taps) {
    WindowGatherer(b, target, op, geometry, taps).emit();
  };
  emitIf(b, sizeOf(b, op.getDestination(), 1) > 0 && across.places > 0, [&] {
    emitIf(
        b, areTapsAdjacent, [&] { gather(across.size); }, [&] { gather(1); });
  });
}

} // namespace epifuse
