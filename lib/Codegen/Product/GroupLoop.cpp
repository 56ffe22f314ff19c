#include "GroupLoop.h"

#include "MatrixLoop.h"
#include "epifuse/Codegen/Emit/Lanewise.h"
#include "epifuse/Codegen/Emit/Views.h"
#include "epifuse/Dialect/KernelOps.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

#include <numeric>

using namespace mlir;

namespace epifuse {

/// The most values of k that are straight-line code. So many products of a byte
/// and an i4 fit an i16.
static constexpr int64_t kChunk = 32;
/// How far ahead the weights are prefetched, to keep the memory busy.
static constexpr int64_t kBytesAhead = 1024;

bool sumsGroupsInShorts(const Multiplication &multiplication,
                        const InstructionSet &machine, int64_t groupDepth,
                        bool hasZeros) {
  return multiplication.updateDepth() == 1 &&
         multiplication.microKernel().updatesInShorts(
             multiplication.weightBits(), machine) > 0 &&
         multiplication.rhs.isInteger(4) && !multiplication.rhsUnsigned &&
         !hasZeros && groupDepth > 0 && kChunk % groupDepth == 0 &&
         groupDepth % multiplication.storedDepth() == 0;
}

namespace {
class GroupLoopEmitter {
public:
  GroupLoopEmitter(const Multiplier &multiplier, const Schedule &schedule,
                   const GroupLoop &loop)
      : b(multiplier.b), vectors(multiplier.vectors), multiplier(multiplier),
        kernel(multiplier.microKernel()), schedule(schedule), loop(loop),
        rows(loop.rows.size()), across(loop.panels.size() * loop.masks.size()),
        storedDepth(multiplier.storedDepth()),
        updateDepth(multiplier.updateDepth()),
        inShorts(
            kernel.updatesInShorts(multiplier.weightBits(), vectors.machine())),
        isPipelined(schedule.pipelineLmul) {}

  Values emit(Values sums) {
    // Beside these floats and their integers, scaling them has no room.
    if (vectors.machine().maxLmul > 1 &&
        2 * std::ssize(sums) * vectors.lmul() >=
            vectors.machine().vectorRegisters)
      park(sums.back());
    // Groups that are whole chunks need no code for what is left over. If
    // their length comes at run time, it is most often one chunk.
    int64_t known = loop.groupDepth.constant().value_or(kChunk);
    int64_t chunk = std::gcd(known, kChunk);
    Index whole = 0;
    if (chunk >= std::min(known, kChunk / 2) && chunk % storedDepth == 0) {
      whole = select(equal(loop.groupDepth, known), loop.depth / known, 0);
      sums = emitFor(b, 0, whole, 1, sums, [&](Index group, ValueRange so) {
        return addWholeGroup(group, known, chunk, so);
      });
    }
    if (loop.planes.empty())
      sums = emitFor(b, whole, ceilDiv(loop.depth, loop.groupDepth), 1, sums,
                     [&](Index group, ValueRange so) {
                       return scaleAndAdd(group, sumAnyGroup(group), so);
                     });
    if (parked)
      sums.back() = unpark();
    return sums;
  }

private:
  using Plane = BlockFormat::Plane;

  /// Keeps the last sum on the stack, which LLVM does at three times the cost.
  void park(Value sum) {
    if (!parked) {
      auto function = b.getBlock()->getParent()->getParentOfType<OutlineOp>();
      if (!function)
        return;
      auto entry = Emitter::atBlockBegin(b.getLoc(), function.getBody());
      parked = LLVM::AllocaOp::create(
          entry, pointerType(b.getContext()), sum.getType(),
          arith::ConstantIntOp::create(entry, 1, 32), sizeof(float));
    }
    LLVM::StoreOp::create(b, sum, parked, sizeof(float), /*isVolatile=*/true);
  }

  Value unpark() {
    return LLVM::LoadOp::create(b, vectors.typeOf(b.getF32Type()), parked,
                                sizeof(float), /*isVolatile=*/true);
  }

  Value maskOf(size_t column) const {
    return loop.masks[column % loop.masks.size()];
  }

  /// A column's vector in row `row` of one of `views`, which has one for each
  /// matrix.
  Value loadVector(ArrayRef<Value> views, Index row, size_t column) {
    auto inPanel = static_cast<int64_t>(column % loop.masks.size());
    return vectors.load(views[column / loop.masks.size()],
                        {row, vectors.lanes() * inPanel}, maskOf(column));
  }

  Value loadScalar(Value view, Index at, Type type) {
    return memref::LoadOp::create(
        b, makeView(b, advance(b, view, at), type, {}, {}));
  }

  Value loadSummary(size_t row, Index group, int64_t part, Type type) {
    return loadScalar(advance(b, loop.summaries[row], group * 2), part, type);
  }

  Values rowsFrom(ArrayRef<Value> views, Index row) {
    return llvm::map_to_vector(views, [&](Value view) {
      return advance(b, view, row * strideOf(b, view, 0));
    });
  }

  Values zeroSums() {
    return Values(rows * across, vectors.zero(b.getI32Type()));
  }

  /// A column's vector of `plane` for the value `k`.
  Value loadPlane(Plane plane, Index k, size_t column) {
    SmallVector<Plane, 4> planes = multiplier.blocks.planes();
    int64_t span = multiplier.blocks.spanOf(plane, *loop.groupDepth.constant());
    return loadVector(loop.planes[llvm::find(planes, plane) - planes.begin()],
                      k / span, column);
  }

  /// The f32 scales or offsets of a group, from what is `stored` for it.
  Value toFloats(Value stored, Plane ofBlocks, Index group, size_t column) {
    auto widen = [&](Value floats) {
      return MicroKernel::widenToF32(multiplier, floats, maskOf(column));
    };
    if (!multiplier.blocks.blockDepth)
      return widen(stored);
    return arith::MulFOp::create(
        b, widen(loadPlane(ofBlocks, group * loop.groupDepth, column)),
        castTo<arith::SIToFPOp>(b, stored, b.getF32Type()));
  }

  Value loadScales(Index group, size_t column) {
    return toFloats(loadVector(loop.scales, group, column), Plane::BlockScales,
                    group, column);
  }

  Values addWholeGroup(Index group, int64_t depth, int64_t chunk,
                       ValueRange sums) {
    Index begin = group * depth;
    if (sumsGroupsInShorts(multiplier, vectors.machine(), depth,
                           !loop.zeros.empty()))
      return addInShorts(group, depth, sums);
    Values integers = depth == chunk
                          ? addRun(begin, chunk, Values(rows * across))
                          : emitFor(b, begin, begin + depth, chunk, zeroSums(),
                                    [&](Index k, ValueRange so) {
                                      return addRun(k, chunk, so);
                                    });
    return scaleAndAdd(group, integers, sums);
  }

  /// The sums start at the correction for the weights' bias. They may wrap on
  /// their way, since they end in range.
  Values addInShorts(Index group, int64_t depth, ValueRange sums) {
    // A scalar instruction waits for any vector one before it, so these come
    // first.
    Values panels = rowsFrom(loop.panels, group * (depth / storedDepth));
    Values lefts = rowsFrom(loop.rows, group * depth);
    Values starts;
    for (size_t row = 0; row < rows; ++row)
      starts.push_back(loadSummary(row, group, 1, b.getI32Type()));
    for (Value &start : starts)
      start = castTo<arith::TruncIOp>(
          b, apply<arith::MulIOp>(b, start, -multiplier.weightBias()),
          b.getI16Type());
    Values scales;
    for (size_t column = 0; column < across; ++column)
      scales.push_back(loadScales(group, column));
    Values shorts;
    for (Value start : starts)
      shorts.append(across, vectors.splat(start));
    return scaleAndAdd(
        group, addRun(group * depth, panels, lefts, depth, shorts, true), sums,
        scales);
  }

  /// In chunks, then in stored elements, and the rest value by value.
  Values sumAnyGroup(Index group) {
    Index begin = group * loop.groupDepth;
    Index end = min(begin + loop.groupDepth, loop.depth);
    Index first = min(roundUp(begin, storedDepth), end);
    Index done = first;
    Values sums = zeroSums();
    for (int64_t run : {kChunk, storedDepth}) {
      Index next = done + roundDown(end - done, run);
      sums = emitFor(b, done, next, run, sums, [&](Index k, ValueRange so) {
        return addRun(k, run, so);
      });
      done = next;
    }
    if (storedDepth == 1)
      return sums;
    return emitFor(
        b, begin, first + (end - done), 1, sums, [&](Index i, ValueRange so) {
          return addValue(select(i < first, i, i - first + done), so);
        });
  }

  Values addValue(Index k, Values sums) {
    Type word = multiplier.leftUpdateType();
    Values working;
    for (size_t column = 0; column < across; ++column)
      working.push_back(multiplier.unpack(
          loadVector(loop.panels, k / storedDepth, column),
          storedDepth > updateDepth ? k % storedDepth / updateDepth : 0));
    for (size_t row = 0; row < rows; ++row) {
      Value left = loadScalar(loop.rows[row], k, b.getI8Type());
      // The other values of the update are zeros.
      if (updateDepth > 1)
        left = arith::ShLIOp::create(
            b, extendTo(b, left, word, /*isUnsigned=*/true),
            arith::IndexCastOp::create(b, word,
                                       (k % updateDepth * CHAR_BIT).get(b)));
      for (size_t column = 0; column < across; ++column) {
        Value &sum = sums[row * across + column];
        Value products =
            kernel.addProducts(multiplier, left, working[column],
                               inShorts ? Value() : sum, maskOf(column));
        sum = inShorts ? kernel.addShorts(multiplier, products, sum) : products;
      }
    }
    return sums;
  }

  /// Asks for what `depth` values from `k` on will be to a later round. Near
  /// the end of its panels, those are the first of the next tile's.
  void prefetch(Index k, int64_t depth) {
    int64_t width = vectors.lmul() * multiplier.target.tuning.vectorBits / 32 *
                    std::ssize(loop.masks);
    Index later = k + kBytesAhead * CHAR_BIT /
                          multiplier.rhs.getIntOrFloatBitWidth() / width;
    later = select(later < loop.depth, later,
                   later + loop.depth * (loop.panelsOfEach - 1));
    auto askFor = [&](ArrayRef<Value> views, int64_t span) {
      for (Value view : rowsFrom(views, later / span)) {
        int64_t bytes = bytesOf(getElementTypeOrSelf(view));
        int64_t all = llvm::divideCeilSigned(depth, span) * width * bytes;
        for (int64_t line = 0; line < all; line += kCacheLine)
          memref::PrefetchOp::create(b, view, valuesOf(b, {0, line / bytes}),
                                     /*isWrite=*/false, /*localityHint=*/3,
                                     /*isDataCache=*/true);
      }
    };
    // Four streams keep the memory busy by themselves.
    if (loop.panels.size() < 4)
      askFor(loop.panels, storedDepth);
    // Several rows take long enough for the hardware to fetch the small arrays.
    std::optional<int64_t> groupDepth = loop.groupDepth.constant();
    if (rows > 1 || !groupDepth)
      return;
    askFor(loop.scales, *groupDepth);
    for (auto [plane, views] :
         llvm::zip(multiplier.blocks.planes(), loop.planes))
      askFor(views, multiplier.blocks.spanOf(plane, *groupDepth));
  }

  /// Adds the products of `depth` values from `k` on, which are whole stored
  /// elements, to `sums`. Those may be null, for zeros.
  Values addRun(Index k, int64_t depth, ValueRange sums) {
    Values panels = rowsFrom(loop.panels, k / storedDepth);
    return addRun(k, panels, rowsFrom(loop.rows, k), depth, sums, false);
  }

  /// Sums that `areShorts` are never widened.
  Values addRun(Index k, const Values &panels, ArrayRef<Value> lefts,
                int64_t depth, Values sums, bool areShorts) {
    int64_t updates = depth / updateDepth;
    int64_t parts = storedDepth / updateDepth;
    if (schedule.prefetch && depth > storedDepth)
      prefetch(k, depth);

    if (kernel.asMatrixKernel()) {
      auto load = [&](int64_t element, size_t column) {
        return loadVector(panels, element, column);
      };
      return addMatrixRun(multiplier,
                          {lefts, static_cast<int64_t>(across), updates, load},
                          sums);
    }

    // Each operand is emitted where it is first asked for.
    SmallVector<Values> stored(updates / parts, Values(across));
    SmallVector<Values> working(updates, Values(across));
    SmallVector<Values> left(updates, Values(rows));
    SmallVector<Values> pointers = {panels};
    auto pointersOf = [&](int64_t element) -> ArrayRef<Value> {
      while (std::ssize(pointers) <= element)
        pointers.push_back(rowsFrom(pointers.back(), 1));
      return pointers[element];
    };
    auto storedOf = [&](int64_t element, size_t column) {
      Value &vector = stored[element][column];
      if (!vector)
        vector = isPipelined ? loadVector(pointersOf(element), 0, column)
                             : loadVector(panels, element, column);
      return vector;
    };
    Values high(across);
    auto workingOf = [&](int64_t update, size_t column) {
      Value &vector = working[update][column];
      if (vector)
        return vector;
      vector =
          multiplier.unpack(storedOf(update / parts, column), update % parts);
      if (!multiplier.blocks.highBits)
        return vector;
      int64_t inWord =
          update % (multiplier.blocks.spanOf(Plane::High, 0) / updateDepth);
      if (inWord == 0)
        high[column] = loadPlane(Plane::High, k + update * updateDepth, column);
      vector = multiplier.addHighBits(vector, high[column], inWord);
      return vector;
    };
    auto leftOf = [&](int64_t update, size_t row) {
      Value &word = left[update][row];
      if (!word)
        word = loadScalar(lefts[row], update * updateDepth,
                          b.getIntegerType(updateDepth * CHAR_BIT));
      return word;
    };

    bool widens = inShorts && !areShorts;
    Values running = widens ? Values(sums.size()) : sums;
    for (size_t row = 0; isPipelined && row < rows; ++row)
      leftOf(0, row);
    for (int64_t update = 0; update < updates; ++update) {
      // A core that runs in order gets its operands an update ahead.
      int64_t ahead = std::min(update + (isPipelined ? 1 : 0), updates - 1);
      for (size_t column = 0; column < across; ++column) {
        workingOf(update, column);
        workingOf(ahead, column);
        if (ahead > update && ahead + 1 < updates && parts > 1)
          storedOf((ahead + 1) / parts, column);
      }
      bool endsSpan =
          widens && ((update + 1) % inShorts == 0 || update + 1 == updates);
      auto widen = [&](size_t slot) {
        sums[slot] = kernel.addShorts(
            multiplier, std::exchange(running[slot], nullptr), sums[slot]);
      };
      for (size_t row = 0; row < rows; ++row) {
        for (size_t column = 0; column < across; ++column) {
          size_t slot = row * across + column;
          running[slot] = kernel.addProducts(multiplier, leftOf(update, row),
                                             workingOf(update, column),
                                             running[slot], maskOf(column));
          if (endsSpan && inShorts == 1)
            widen(slot);
        }
        leftOf(ahead, row);
      }
      if (isPipelined && update % parts == 0)
        (void)pointersOf(std::min(update / parts + 2, updates / parts - 1));
      if (endsSpan && inShorts > 1)
        llvm::for_each(llvm::seq(sums.size()), widen);
      vectors.keepOrder();
    }
    return widens ? sums : running;
  }

  /// Of the values that a row's bytes in a group stand for.
  Value sumOfRow(size_t row, Index group, Value scale) {
    Value sum = loadSummary(row, group, 1, b.getI32Type());
    if (!vectors.machine().scalarMultiplier) {
      sum = vectors.splat(sum);
      scale = vectors.splat(scale);
    }
    return arith::MulFOp::create(
        b, scale, castTo<arith::SIToFPOp>(b, sum, b.getF32Type()));
  }

  /// `loaded` has the scales, unless it is empty.
  Values scaleAndAdd(Index group, ArrayRef<Value> integers, Values sums,
                     ArrayRef<Value> loaded = {}) {
    Type i32 = b.getI32Type();
    Type f32 = b.getF32Type();
    int64_t bias = multiplier.weightBias();
    Values rowScales(rows);
    for (size_t row = 0; isPipelined && row < rows; ++row)
      rowScales[row] = loadSummary(row, group, 0, f32);
    for (size_t column = 0; column < across; ++column) {
      Value scales =
          loaded.empty() ? loadScales(group, column) : loaded[column];
      Value offsets;
      if (multiplier.blocks.hasOffsets)
        offsets =
            toFloats(loadPlane(Plane::Offsets, group * loop.groupDepth, column),
                     Plane::BlockOffsets, group, column);
      Value zeros;
      if (!loop.zeros.empty())
        zeros = apply<arith::AddIOp>(
            b, multiplier.widenZeros(loadVector(loop.zeros, group, column)),
            bias);
      for (size_t row = 0; row < rows; ++row) {
        size_t slot = row * across + column;
        Value total = integers[slot];
        if ((zeros || bias) && getElementTypeOrSelf(total) == i32) {
          Value left = loadSummary(row, group, 1, i32);
          // Moving a scalar into a vector costs more than loading it there.
          if (zeros || !vectors.machine().scalarMultiplier)
            left = vectors.splat(left);
          total = arith::SubIOp::create(
              b, total,
              zeros ? arith::MulIOp::create(b, zeros, left)
                    : vectors.splat(apply<arith::MulIOp>(b, left, bias)));
        }
        if (!rowScales[row])
          rowScales[row] = loadSummary(row, group, 0, f32);
        Value factor =
            arith::MulFOp::create(b, scales, vectors.splat(rowScales[row]));
        bool isParked = parked && slot + 1 == sums.size();
        Value sum = isParked ? unpark() : sums[slot];
        sum =
            vectors.multiplyAdd(factor, castTo<arith::SIToFPOp>(b, total, f32),
                                sum, maskOf(column));
        if (offsets)
          sum = vectors.multiplyAdd(sumOfRow(row, group, rowScales[row]),
                                    offsets, sum, maskOf(column));
        if (isParked)
          park(sum);
        else
          sums[slot] = sum;
      }
    }
    return sums;
  }

  Emitter &b;
  const Vectors &vectors;
  const Multiplier &multiplier;
  const MicroKernel &kernel;
  const Schedule &schedule;
  const GroupLoop &loop;
  size_t rows;
  /// The vectors in a row of the tile.
  size_t across;
  int64_t storedDepth;
  int64_t updateDepth;
  int64_t inShorts;
  bool isPipelined;
  /// The place of the last sum, or null if it is in registers.
  Value parked;
};
} // namespace

Values emitGroupLoop(const Multiplier &multiplier, const Schedule &schedule,
                     const GroupLoop &loop, ValueRange sums) {
  return GroupLoopEmitter(multiplier, schedule, loop).emit(sums);
}

} // namespace epifuse
