// The vector code of a pool or a depthwise convolution. Vectors run along the
// channels, and a tile holds the sums of a few neighbouring windows. Those
// overlap, so a pixel that is loaded once serves several of them. A load in the
// padding goes to a line on the stack instead, so a tile has no branches.

#include "LoopAccess.h"
#include "Vectorize.h"
#include "epifuse/Codegen/Emit/Windows.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/IR/TypeUtilities.h"

#include <map>

using namespace mlir;

namespace epifuse {

static constexpr int64_t kMostWindows = 8;
/// The taps that are written out: those of a row, and those of all rows.
static constexpr int64_t kMostInRow = 9;
static constexpr int64_t kMostInWindow = 15;
/// Bounds the line of padding at any vector length.
static constexpr int64_t kMostLanes = 128;
/// The taps of all channels that make a task worth a thread.
static constexpr int64_t kTaskTaps = 1 << 16;

/// `size`, if so many can be written out, or else 1.
static int64_t unrolled(Index size, int64_t most) {
  return (size > 0 && size <= most).is(true) ? size.constant().value_or(1) : 1;
}

namespace {
/// The loops, in the order of the op.
enum Loop : uint8_t { Batch, Down, Across, Channel, Tap };

/// What the two halves of a body, and all of its tiles, have in common.
struct WindowLoop {
  explicit WindowLoop(LoopAccess &loop)
      : b(loop.b), loop(loop), body(*loop.op.getBody()),
        windows(findWindows(loop.op)->getOperandNumber()),
        geometry(b, loop.op->getOperand(windows).getDefiningOp<WindowsOp>()),
        tapsAcross(unrolled(geometry.across.size, kMostInRow)),
        tapsDown(geometry.across.size.is(tapsAcross)
                     ? unrolled(geometry.down.size, kMostInWindow / tapsAcross)
                     : 1) {
    // Both become one argument, so that each half of the body stands alone.
    auto carried = *body.getOps<CarriedOp>().begin();
    TotalOp total = findTotal(loop.op);
    sum = body.addArgument(total.getType(), b.getLoc());
    carried.replaceAllUsesWith(sum);
    total.replaceAllUsesWith(sum);
    start = carried.getStart();
    next = total.getNext();
  }

  Emitter &b;
  LoopAccess &loop;
  Block &body;
  unsigned windows;
  WindowGeometry geometry;
  int64_t tapsAcross, tapsDown;
  BlockArgument sum;
  Value start, next;
  /// One vector of the fill.
  Value padding;
};

/// `width` windows of one row, and one vector of their channels.
class Tile : private WindowLoop {
public:
  Tile(const WindowLoop &shared, const Vectors &vectors, Place place,
       int64_t width)
      : WindowLoop(shared), vectors(vectors), place(std::move(place)),
        width(width), lines(loop.strides.size()), held(lines.size()) {
    for (auto [number, line] : llvm::enumerate(lines))
      if (number != windows)
        line = lineOf(number);
  }

  void emit() {
    Values sums;
    for (int64_t window : llvm::seq(width))
      sums.push_back(evaluate(start, window));
    held.assign(held.size(), {});
    sums = emitFor(b, 0, geometry.down.size, tapsDown, sums,
                   [&](Index down, ValueRange above) {
                     return emitFor(b, 0, geometry.across.size, tapsAcross,
                                    above, [&](Index across, ValueRange left) {
                                      return addTaps(down, across, left);
                                    });
                   });
    for (int64_t window : llvm::seq(width)) {
      if (window > 0)
        for (auto [line, strides] : llvm::zip(lines, loop.strides))
          if (line && isView(line))
            line = advance(b, line, strides[Across]);
      vectors.store(evaluate(body.back().getOperand(0), 0, sums[window]),
                    lines.back(), Index(0), place.mask);
    }
  }

private:
  /// The windows that read one pixel, and with which tap of the row.
  using Readers = SmallVector<std::pair<int64_t, int64_t>>;

  Value lineOf(unsigned number) {
    Value array = loop.op->getOperand(number);
    if (!isView(array))
      return array;
    const Indices &strides = loop.strides[number];
    return reshapeView(
        b,
        advance(b, array,
                dot(place.at, strides) + place.first * strides[Channel]),
        vectors.lanes(), strides[Channel]);
  }

  Value load(unsigned number, int64_t window, Index tap) {
    const Indices &strides = loop.strides[number];
    if (!isView(lines[number]))
      return lines[number];
    return vectors.load(advance(b, lines[number],
                                strides[Across] * window + strides[Tap] * tap),
                        Index(0), place.mask);
  }

  /// `given` has an element, or null, for each operand.
  Value evaluate(Value value, int64_t window, Value sumSoFar = {},
                 ArrayRef<Value> given = {}, Index tap = 0) {
    auto argument = [&](unsigned number, unsigned) {
      if (number == sum.getArgNumber())
        return sumSoFar;
      if (!given.empty() && given[number])
        return given[number];
      if (!given.empty() || !loop.strides[number][Across].is(0))
        return load(number, window, tap);
      if (!held[number])
        held[number] = load(number, 0, 0);
      return held[number];
    };
    auto index = [&](unsigned number, unsigned) {
      return number == Tap ? tap.get(b) : place.at[number].get(b);
    };
    return vectors.splat(vectors.evaluate(value, argument, index)[0]);
  }

  /// The weights of one tap, which all windows share.
  Values loadWeights(Index tap) {
    Values weights(lines.size());
    for (auto [number, strides] : llvm::enumerate(loop.strides))
      if (number != windows && !strides[Tap].is(0) && strides[Across].is(0))
        weights[number] = load(number, 0, tap);
    return weights;
  }

  /// Continues `sums` with the taps that are written out, from one on.
  Values addTaps(Index firstDown, Index firstAcross, Values sums) {
    const auto &across = geometry.across;
    std::map<int64_t, Readers> pixels;
    for (int64_t window : llvm::seq(width))
      for (int64_t tap : llvm::seq(tapsAcross))
        pixels[window * across.stride + tap * across.dilation].emplace_back(
            window, tap);
    Index x = across.pixelAt(place.at[Across], firstAcross);

    // Each pixel is used only once the next has been asked for.
    std::function<void()> useLastPixel = [] {};
    for (int64_t row : llvm::seq(tapsDown)) {
      Index y = geometry.down.pixelAt(place.at[Down], firstDown + row);
      Condition hasRow = geometry.down.holds(y);
      Value line = selectView(
          b, hasRow,
          advance(b, geometry.rowOf(place.at[Batch], y),
                  x * across.pitch + place.first * geometry.channelPitch),
          padding);
      Index pitch = select(hasRow, across.pitch, 0);
      Index firstTap = (firstDown + row) * across.size + firstAcross;
      SmallVector<Values> weights(tapsAcross);
      int64_t position = 0;
      for (const auto &[offset, readers] : pixels) {
        line = advance(b, line, pitch * (offset - position));
        position = offset;
        // Only the pixels at the ends of a tile can lie beyond the image.
        Condition isInside = offset < across.before ? x >= -offset : true;
        if (pixels.rbegin()->first - offset < across.after)
          isInside = isInside && x < across.length - offset;
        Value pixel = vectors.load(selectView(b, isInside, line, padding),
                                   Index(0), place.mask);
        useLastPixel();
        for (auto [window, tap] : readers)
          if (weights[tap].empty())
            weights[tap] = loadWeights(firstTap + tap);
        useLastPixel = [=, this, &sums]() mutable {
          for (auto [window, tap] : readers) {
            weights[tap][windows] = pixel;
            sums[window] = evaluate(next, window, sums[window], weights[tap],
                                    firstTap + tap);
          }
          vectors.keepOrder();
        };
      }
    }
    useLastPixel();
    return sums;
  }

  const Vectors &vectors;
  Place place;
  int64_t width;
  /// By operand: its elements from the tile's first on, and a vector of them
  /// that all windows share.
  Values lines, held;
};

class WindowLoopTiler : private WindowLoop {
public:
  explicit WindowLoopTiler(LoopAccess &loop)
      : WindowLoop(loop), machine(loop.target.instructions),
        places(geometry.across.places), channels(loop.extents[Channel]) {
    for (Operation &op : body)
      for (Type type : op.getOperandTypes()) {
        widestBytes =
            std::max(widestBytes, std::min<int64_t>(bytesOf(type), 4));
        hasShortFactors |= type.isInteger(16);
      }
  }

  void emit(StringRef symbol) {
    Index rows = loop.extents[Batch] * loop.extents[Down];
    Workload work{.rows = rows,
                  .columns = 1,
                  .depth = places * channels * loop.extents[Tap],
                  .taskWork = kTaskTaps};
    emitIf(b, rows > 0 && places > 0 && channels > 0, [&] {
      emitShares(b, symbol, work, [&](const Share &share) {
        emitOutlined(b, symbol + ".windows", [&] { emitShare(share); });
      });
    });
  }

private:
  /// The widest values fill a register, or on RVV the factors fill two.
  int64_t chooseLmul() const {
    if (machine.lanes == 1)
      return 1;
    int64_t lmul = 4 / widestBytes;
    if (machine.scalable)
      lmul =
          std::min<int64_t>(lmul * (hasShortFactors ? 4 : 2), machine.maxLmul);
    int64_t lanes = loop.target.tuning.vectorBits / 32;
    while (lmul > 1 && (channels < lanes * lmul).is(true))
      lmul /= 2;
    return lmul;
  }

  /// Tiles of equal width, which leave registers for one row of the weights,
  /// two pixels and a mask.
  int64_t chooseWidth(int64_t lmul) const {
    int64_t perSum = llvm::divideCeilSigned(lmul * widestBytes, 4);
    int64_t perFactor = hasShortFactors ? (perSum + 1) / 2 : perSum;
    int64_t most = std::clamp<int64_t>(
        (machine.vectorRegisters - (tapsAcross + 3) * perFactor) / perSum, 1,
        kMostWindows);
    std::optional<int64_t> known = places.constant();
    if (!known)
      return std::min<int64_t>(most, 4);
    return llvm::divideCeilSigned(*known, llvm::divideCeilSigned(*known, most));
  }

  /// The last tile and the last vector overlap those before them. No result
  /// takes the place of an input, so they may be computed twice.
  void forEachWhole(Index end, Index step, function_ref<void(Index)> round) {
    bool divides = end.constant() && (end % step).is(0);
    emitFor(b, 0, end, step,
            [&](Index at) { round(divides ? at : min(at, end - step)); });
  }

  void emitShare(const Share &share) {
    Vectors vectors(b, loop.target, chooseLmul());
    Index lanes = min(vectors.lanes(), kMostLanes);
    Type element = geometry.fill.getType();
    Value cells = LLVM::AllocaOp::create(
        b, pointerType(b.getContext()), element,
        arith::ConstantIntOp::create(b, lanes.constant().value_or(kMostLanes),
                                     32));
    padding = makeView(b, cells, element, lanes, Index(1));
    vectors.store(geometry.fill, padding, Index(0), vectors.mask(lanes));

    auto emitRows = [&](int64_t width, bool isMasked) {
      loop.forEachRow(share, {Batch, Down}, [&](Indices at) {
        forEachWhole(places, width, [&](Index window) {
          at[Across] = window;
          auto emitTile = [&](Index channel, Value mask = {}) {
            Tile(*this, vectors, {at, Channel, channel, mask}, width).emit();
          };
          if (!isMasked)
            return forEachWhole(channels, lanes, emitTile);
          emitTiles(b, 0, channels, lanes, [&](Index channel, Index count) {
            emitTile(channel, vectors.mask(count));
          });
        });
      });
    };
    int64_t width = chooseWidth(vectors.lmul());
    emitIf(
        b,
        places >= width && (Condition(machine.scalable) || channels >= lanes),
        [&] { emitRows(width, machine.scalable); }, [&] { emitRows(1, true); });
  }

  const InstructionSet &machine;
  Index places, channels;
  int64_t widestBytes = 1;
  bool hasShortFactors = false;
};
} // namespace

void vectorizeWindowLoop(LoopAccess &loop, StringRef symbol) {
  WindowLoopTiler(loop).emit(symbol);
}

} // namespace epifuse
