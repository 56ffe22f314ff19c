// The vector code of a pool or a depthwise convolution. Vectors run along the
// channels, and a tile holds the sums of a few neighbouring windows. Those
// overlap, so a pixel that is loaded once serves several of them.

#include "LoopAccess.h"
#include "Vectorize.h"
#include "epifuse/Codegen/Emit/Windows.h"

#include "mlir/IR/TypeUtilities.h"

#include <map>

using namespace mlir;

namespace epifuse {

static constexpr int64_t kMostWindows = 8;
/// A row of a window is written out up to this width.
static constexpr int64_t kMostTaps = 9;
/// The taps of all channels that make a task worth a thread.
static constexpr int64_t kTaskTaps = 1 << 16;

namespace {
/// The loops, in the order of the op.
enum Loop : uint8_t { Batch, Down, Across, Channel, Tap };

class WindowLoopVectorizer {
public:
  explicit WindowLoopVectorizer(LoopAccess &loop)
      : b(loop.b), loop(loop), body(*loop.op.getBody()),
        windows(*findWindows(loop.op)),
        geometry(b, windows.get().getDefiningOp<WindowsOp>()),
        across(geometry.across), channels(loop.extents[Channel]),
        taps((across.size <= kMostTaps).is(true)
                 ? std::max<int64_t>(*across.size.constant(), 1)
                 : 1) {
    // Both become arguments, so that each half of the body stands alone.
    auto carried = *body.getOps<CarriedOp>().begin();
    TotalOp total = findTotal(loop.op);
    sumArgument = body.addArgument(total.getType(), b.getLoc());
    carried.replaceAllUsesWith(sumArgument);
    total.replaceAllUsesWith(sumArgument);
    start = carried.getStart();
    next = total.getNext();
  }

  void emit(StringRef symbol) {
    Index rows = loop.extents[Batch] * loop.extents[Down];
    Workload work{.rows = rows,
                  .columns = 1,
                  .depth = across.places * channels * loop.extents[Tap],
                  .taskWork = kTaskTaps};
    emitIf(b, rows > 0 && across.places > 0 && channels > 0, [&] {
      emitShares(b, symbol, work,
                 [&](const Share &share) { emitShare(share); });
    });
  }

private:
  /// How many of the body's widest values fit the place of an f32.
  int64_t density() const {
    int64_t bytes = 1;
    for (Operation &op : body)
      for (Type type : op.getOperandTypes())
        bytes = std::max(bytes, std::min<int64_t>(bytesOf(type), 4));
    return 4 / bytes;
  }

  int64_t chooseLmul() const {
    const InstructionSet &machine = loop.target.instructions;
    if (machine.lanes == 1)
      return 1;
    int64_t lmul = density();
    if (machine.scalable)
      lmul = std::min<int64_t>(lmul * 2, machine.maxLmul);
    int64_t lanes = loop.target.tuning.vectorBits / 32;
    while (lmul > 1 && (channels < lanes * lmul).is(true))
      lmul /= 2;
    return lmul;
  }

  /// Tiles of equal width, which leave registers for one row of the weights and
  /// for a pixel on its way.
  int64_t chooseWidth(const Vectors &vectors) const {
    int64_t registers = vectors.machine().vectorRegisters /
                        llvm::divideCeilSigned(vectors.lmul(), density());
    int64_t most = std::clamp<int64_t>(registers - taps - 3, 1, kMostWindows);
    std::optional<int64_t> places = across.places.constant();
    if (!places)
      return std::min<int64_t>(most, 4);
    return llvm::divideCeilSigned(*places,
                                  llvm::divideCeilSigned(*places, most));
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
    int64_t width = chooseWidth(vectors);
    bool needsMasks = vectors.machine().scalable;
    auto emitRows = [&](int64_t width, bool isMasked) {
      loop.forEachRow(share, {Batch, Down}, [&](Indices at) {
        forEachWhole(across.places, width, [&](Index window) {
          at[Across] = window;
          auto emitVector = [&](Index channel, Value mask = {}) {
            emitTile(vectors, {at, Channel, channel, mask}, width);
          };
          if (isMasked)
            emitTiles(b, 0, channels, vectors.lanes(),
                      [&](Index channel, Index count) {
                        emitVector(channel, vectors.mask(count));
                      });
          else
            forEachWhole(channels, vectors.lanes(), emitVector);
        });
      });
    };
    Condition isLarge =
        across.places >= width &&
        (needsMasks ? Condition(true) : channels >= vectors.lanes());
    emitIf(
        b, isLarge, [&] { emitRows(width, needsMasks); },
        [&] { emitRows(1, true); });
  }

  /// `weights` keeps what is the same for all windows of the tile.
  Value evaluate(const Vectors &vectors, Value value, const Place &place,
                 Value sum = {}, Value pixel = {}, Values *weights = nullptr) {
    auto argument = [&](unsigned number, unsigned) {
      if (number == sumArgument.getArgNumber())
        return sum;
      if (number == windows.getOperandNumber())
        return pixel;
      if (!weights || !loop.strides[number][Across].is(0))
        return loop.load(vectors, number, place);
      Value &weight = (*weights)[number];
      return weight ? weight : weight = loop.load(vectors, number, place);
    };
    auto index = [&](unsigned number, unsigned) {
      return number == Channel ? vectors.count(place.first)
                               : place.at[number].get(b);
    };
    return vectors.splat(vectors.evaluate(value, argument, index)[0]);
  }

  static Place moved(Place place, int64_t window, Index tap) {
    place.at[Across] = place.at[Across] + window;
    place.at[Tap] = tap;
    return place;
  }

  void emitTile(const Vectors &vectors, const Place &place, int64_t width) {
    const auto &down = geometry.down;
    Values totals = emitFor(
        b, 0, down.size, 1, Values(width, evaluate(vectors, start, place)),
        [&](Index tap, ValueRange sums) {
          Index y = down.pixelAt(place.at[Down], tap);
          Index firstTap = tap * across.size;
          auto addRow = [&](Value row, int64_t count) {
            return emitFor(b, 0, across.size, count, sums,
                           [&](Index first, ValueRange carried) {
                             return addTaps(vectors, place, row, firstTap,
                                            first, count, Values(carried));
                           });
          };
          return emitChoice(
              b, down.holds(y),
              [&] { return addRow(geometry.rowOf(place.at[Batch], y), taps); },
              [&] { return addRow(nullptr, 1); });
        });
    for (auto [window, total] : llvm::enumerate(totals)) {
      Place own = moved(place, static_cast<int64_t>(window), 0);
      loop.store(vectors,
                 evaluate(vectors, body.back().getOperand(0), own, total), 0,
                 own);
    }
  }

  /// Continues `sums` with `count` taps of one `row` of the image, from `first`
  /// on. A row that is null lies in the padding.
  Values addTaps(const Vectors &vectors, const Place &place, Value row,
                 Index firstTap, Index first, int64_t count, Values sums) {
    // By pixel, the windows that read it and with which tap.
    std::map<int64_t, SmallVector<std::pair<int64_t, int64_t>>> readers;
    for (int64_t window : llvm::seq(std::ssize(sums)))
      for (int64_t tap : llvm::seq(count))
        readers[window * across.stride + tap * across.dilation].emplace_back(
            window, tap);
    Index x = across.pixelAt(place.at[Across], first);
    if (row)
      row = advance(b, row,
                    x * across.pitch + place.first * geometry.channelPitch);
    auto fill = [&] { return Values{vectors.splat(geometry.fill)}; };

    SmallVector<Values> weights(count, Values(loop.strides.size()));
    for (const auto &[offset, uses] : readers) {
      // Only the pixels at the ends of a tile can lie beyond the image.
      Condition isInside = row != nullptr;
      if (offset < across.before)
        isInside = isInside && x >= -offset;
      if (readers.rbegin()->first - offset < across.after)
        isInside = isInside && x + offset < across.length;
      auto load = [&] {
        return Values{vectors.splat(vectors.load(
            advance(b, row, across.pitch * offset), Index(0), place.mask))};
      };
      Value pixel = emitChoice(b, isInside, load, fill)[0];
      for (auto [window, tap] : uses)
        sums[window] = evaluate(vectors, next,
                                moved(place, window, firstTap + first + tap),
                                sums[window], pixel, &weights[tap]);
    }
    return sums;
  }

  Emitter &b;
  LoopAccess &loop;
  Block &body;
  OpOperand &windows;
  WindowGeometry geometry;
  const WindowGeometry::Axis &across;
  Index channels;
  /// Those of a row that are written out together.
  int64_t taps;
  BlockArgument sumArgument;
  Value start, next;
};
} // namespace

void vectorizeWindowLoop(LoopAccess &loop, StringRef symbol) {
  WindowLoopVectorizer(loop).emit(symbol);
}

} // namespace epifuse
