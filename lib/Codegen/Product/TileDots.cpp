#include "TileDots.h"

#include "ChainedDots.h"
#include "QuadTranspose.h"
#include "StridedDots.h"
#include "epifuse/Codegen/Emit/Views.h"
#include "epifuse/Dialect/KernelOps.h"

#include "mlir/IR/IRMapping.h"

using namespace mlir;

namespace epifuse {

/// The sums of a chunk stay in L1.
static constexpr int64_t kChunkSums = 4096 + 64;
/// A row of sums has room for whole vectors of a fixed length, and one more.
static constexpr int64_t kSumUnit = 32;
static constexpr int64_t kLimitInAnyOrder = 4;
/// With fewer rows, packed weights are as quick in register tiles.
static constexpr int64_t kLeastDotRows = 8;

/// An in-order core fetches the elements of a strided load while it multiplies.
/// The others gather no quicker than a register tile broadcasts.
static bool hidesStridedLoads(const Target &target) {
  return target.instructions.masking == Masking::Length &&
         target.tuning.pipelineLmul;
}

/// For a matrix that is summed across its rows, and loads into lanes as it is.
static int64_t streamingLimit(const Target &target) {
  return target.instructions.scalable ? 4 : target.instructions.lanes * 3 / 4;
}

/// For one that is summed along its rows.
static int64_t transposingLimit(const Target &target) {
  if (target.instructions.scalable)
    return hidesStridedLoads(target) ? kMostStridedRows : 0;
  return sharingRows(target.instructions);
}

/// For a last panel after others. With vectors of a fixed length, the
/// alternative is just one more vector in the tile of the panel before.
static int64_t lastPanelLimit(const Target &target, bool isLeftTransposed) {
  if (isLeftTransposed)
    return streamingLimit(target);
  return target.instructions.scalable ? transposingLimit(target)
                                      : target.instructions.lanes / 8;
}

int64_t chooseDotLimit(MatmulOp op, const Schedule &schedule,
                       const Target &target, bool reassociate) {
  int64_t limit = std::max({streamingLimit(target), transposingLimit(target),
                            reassociate ? kLimitInAnyOrder : 1});
  SmallVector<int64_t> extents = op.getStaticExtents();
  // A run-time extent counts as negative.
  int64_t rows = extents[op.getRowLoop()];
  int64_t columns = extents[op.getColumnLoop()];
  int64_t width = schedule.mainVariant().registersPerPanel() *
                  target.tuning.vectorBits / 32;
  bool isTransposed = isLeftTransposed(op);
  bool hasFewColumns =
      columns <=
          (isTransposed ? streamingLimit(target) : transposingLimit(target)) ||
      (columns - 1) % width < lastPanelLimit(target, isTransposed);
  if (llvm::none_of(op.getRhs(), isPackedAhead))
    return hasFewColumns || std::min(rows, columns) <= limit ? limit : 0;
  bool isShort = rows >= 0 && rows < kLeastDotRows && !op.getNumBatchLoops();
  return hasFewColumns && !isShort ? limit : 0;
}

bool suitsDots(MatmulOp op) {
  Multiplication multiplication = Multiplication::of(op);
  return multiplication.isAllF32() && !multiplication.copiesLeft() &&
         op.getStarts().empty();
}

static Condition haveDenseRows(Emitter &b, ValueRange matrices) {
  Condition have = true;
  for (Value matrix : matrices)
    have = have && equal(strideOf(b, matrix, 1), 1);
  return have;
}

/// A matrix whose stride along a row is 1 at run time, with that in its type.
static Value withDenseRows(Emitter &b, Value matrix) {
  return reshapeView(b, matrix, sizesOf(b, matrix),
                     {strideOf(b, matrix, 0), 1});
}

Index dotScratchBytes(const Schedule &schedule, const ProductShape &shape) {
  Index many = min(max(shape.rows, shape.columns), kChunkSums);
  Index few = min(many, schedule.dotLimit);
  return min(few * (roundUp(many, kSumUnit) + kSumUnit), kChunkSums) *
         (shape.matrices * static_cast<int64_t>(sizeof(float)));
}

namespace {
/// The dot products of each of few rows with each of many.
struct Dots {
  /// One of each, with K along its rows, for each right-hand matrix.
  Values few;
  Values many;
  /// Few x many.
  ResultArrays arrays;
  /// Of the first element, by loop; and the loops that count the two sides.
  Indices position;
  std::optional<unsigned> fewLoop;
  unsigned manyLoop = 0;
};

class DotTiler {
public:
  DotTiler(Emitter &b, TiledProduct &product, const Dots &dots, Value scratch)
      : b(b), product(product), dots(dots), scratch(scratch),
        few(sizeOf(b, dots.arrays.outputs[0], 0)),
        many(sizeOf(b, dots.arrays.outputs[0], 1)) {}

  void emit(Condition inAnyOrder) {
    Index chunk =
        roundDown(Index(kChunkSums) / max(few, 1), kSumUnit) - kSumUnit;
    Index stride = roundUp(min(many, chunk), kSumUnit) + kSumUnit;
    emitTiles(b, 0, many, chunk, [&](Index first, Index count) {
      Values sums;
      for (auto [one, others] : llvm::zip_equal(dots.few, dots.many)) {
        sums.push_back(viewSums(sums.size(), count, stride));
        emitSums(one,
                 slice(b, others, {first, 0}, {count, sizeOf(b, others, 1)}),
                 sums.back(), inAnyOrder);
      }
      emitEpilogue(sums, first, count);
    });
  }

  /// Both sides have a row for each lane.
  void emitPairs() {
    Values sums;
    for (auto [left, right] : llvm::zip_equal(dots.few, dots.many)) {
      sums.push_back(viewSums(sums.size(), many, roundUp(many, kSumUnit)));
      // Adding up the lanes takes as long as this many values of k in order.
      constexpr int64_t kLeastDepth = 64;
      emitSums(left, right, reshapeView(b, sums.back(), many, Index(1)),
               Condition(product.schedule.reassociate != 0) &&
                   sizeOf(b, left, 1) >= kLeastDepth &&
                   haveDenseRows(b, {left, right}));
    }
    emitEpilogue(sums, 0, many);
  }

private:
  Value viewSums(size_t matrix, Index count, Index stride) {
    Index offset = few * stride * static_cast<int64_t>(matrix * sizeof(float));
    return makeView(b, advanceBytes(b, scratch, offset), b.getF32Type(),
                    {few, count}, {stride, 1});
  }

  void emitSums(Value one, Value others, Value sums, Condition inAnyOrder) {
    auto emitOp = [&](Value left, Value right, bool anyOrder) {
      emitOutlined(b, product.symbol + ".sums",
                   [&] { DotsOp::create(b, left, right, sums, anyOrder); });
    };
    emitIf(
        b, inAnyOrder,
        [&] { emitOp(withDenseRows(b, one), withDenseRows(b, others), true); },
        [&] { emitOp(one, others, false); });
  }

  /// Tiles of one row and no depth.
  void emitEpilogue(ValueRange sums, Index first, Index count) {
    const InstructionSet &machine = product.target.instructions;
    bool isLong = product.op.getBody()->getOperations().size() > 40;
    Variant tile{.rows = {1},
                 .vectors = machine.scalable || isLong ? 1 : 2,
                 .lmul = std::min(machine.maxLmul, isLong ? 2U : 4U)};
    Schedule schedule = product.schedule;
    schedule.variants = {tile};
    Index width = emitLanes(b, product.target, tile.registersPerPanel());
    auto partAt = [&](Index one, Index start, Index size) {
      ResultArrays part = dots.arrays.map([&](Value array) {
        return slice(b, array, {one, first + start}, {1, size});
      });
      for (Value matrix : sums)
        part.sums.push_back(slice(b, matrix, {one, start}, {1, size}));
      return part;
    };

    Index whole = machine.scalable ? 0 : roundDown(count, width);
    schedule.edges = Edges::Auto;
    if (!whole.is(0))
      emitFor(b, 0, few, 1, [&](Index one) {
        emitFor(b, 0, whole, width, [&](Index start) {
          emitTile(schedule, partAt(one, start, width), one, first + start);
        });
      });
    // These need no second epilogue without masks.
    schedule.edges = Edges::Dynamic;
    emitTiles(b, whole, count, width, [&](Index start, Index size) {
      emitRows(schedule, partAt(0, start, size), first + start);
    });
  }

  /// `arrays` is the first row. An in-order core would wait for a product of
  /// index and stride, so the loop moves them.
  void emitRows(const Schedule &schedule, const ResultArrays &arrays,
                Index start) {
    Values views;
    arrays.map([&](Value view) { return views.emplace_back(view); });
    emitFor(b, 0, few, 1, views, [&](Index one, ValueRange carried) {
      auto next = carried.begin();
      emitTile(schedule, arrays.map([&](Value) { return *next++; }), one,
               start);
      return llvm::map_to_vector(carried, [&](Value view) {
        return advance(b, view, strideOf(b, view, 0));
      });
    });
  }

  void emitTile(const Schedule &schedule, const ResultArrays &arrays, Index one,
                Index start) {
    Value any = arrays.sums[0];
    Values panels(arrays.sums.size(),
                  reshapeView(b, any, {1, 0, sizeOf(b, any, 1)}, {0, 0, 1}));
    Value left = reshapeView(b, any, {1, 0}, {0, 1});
    // A tile takes the last position for that of its lanes.
    Indices at = dots.position;
    if (dots.fewLoop)
      at[*dots.fewLoop] = at[*dots.fewLoop] + one;
    auto laneLoop = static_cast<uint64_t>(at.size());
    at.push_back(at[dots.manyLoop] + start);
    Values position = hasIndices() ? valuesOf(b, at) : Values();
    Value isFirst = Condition(false).get(b);
    Value isLast = Condition(true).get(b);
    auto tile = TileOp::create(
        b, left, panels, arrays.sums, ValueRange(), arrays.inputs,
        arrays.outputs, isFirst, isLast, position, ValueRange(), ValueRange(),
        ValueRange(), ValueRange(), ScheduleAttr::get(b.getContext(), schedule),
        0, 0, ArrayRef<int64_t>());
    IRMapping unused;
    product.op.getEpilogue().cloneInto(&tile.getEpilogue(), unused);
    for (IndexOp index : tile.getBody()->getOps<IndexOp>())
      if (index.getDim() == dots.manyLoop)
        index.setDim(laneLoop);
  }

  bool hasIndices() { return !product.op.getBody()->getOps<IndexOp>().empty(); }

  Emitter &b;
  TiledProduct &product;
  const Dots &dots;
  Value scratch;
  Index few;
  Index many;
};

/// Whether dot products pay for one side of a product being the few.
struct Choice {
  Condition inOrder = false;
  Condition inAnyOrder = false;

  Condition pays() const { return inOrder || inAnyOrder; }
};
} // namespace

/// For `few` rows or columns, and the `many` rows of `matrix`.
static Condition paysInOrder(Emitter &b, const Target &target, Value matrix,
                             Index few, Index many, bool hasFewRows) {
  const InstructionSet &machine = target.instructions;
  int64_t lanes = machine.lanes;
  if (hasStride(matrix, 0, 1) && !hasFewRows)
    return equal(few, 1) || (few <= streamingLimit(target) &&
                             many >= (machine.scalable ? 32 : 4 * lanes));
  // Register tiles also read these in place, but have to pack a ragged last
  // panel. Where masks are free, they need not if it is their only one, and has
  // at most three vectors.
  if (hasStride(matrix, 0, 1)) {
    Condition beatsPacking = machine.masking == Masking::Predicate
                                 ? few <= 2 && many > 3 * lanes
                                 : few <= 3 && many > 2 * lanes;
    return Condition(!machine.scalable) &&
           (equal(few, 1) || (beatsPacking && (many & (lanes - 1)) > 0));
  }
  Condition fits = few <= transposingLimit(target);
  // A strided K loop is slow to start, and one that is mostly empty loses what
  // another has gained.
  if (machine.scalable)
    return Condition(hidesStridedLoads(target)) && fits &&
           many >= 3 * kLeastDotRows && !rowsCollide(b, matrix);
  Index depth = sizeOf(b, matrix, 1);
  fits = fits && hasStride(matrix, 1, 1);
  // A tile is quicker than three transpositions of quads.
  if (!transposesLines(machine))
    return fits &&
           (equal(few, 1) ||
            (many >= 2 * lanes && (few <= 2 || isWorthSharing(many, depth))));
  // With few rows, a tile would have to pack the weights. With few columns, it
  // takes twice as long as a square does, but has the quicker epilogue.
  return fits && (Condition(hasFewRows) || equal(few, 1) ||
                  (many > lanes / 2 && few <= kQuad && depth >= lanes) ||
                  (many >= 2 * lanes && (few <= 2 || depth >= 64)));
}

namespace {
/// Decides which of a share's columns are dot products, and in which direction.
class DotChooser : private ShareContext {
public:
  explicit DotChooser(const ShareContext &context) : ShareContext(context) {}

  void emit(function_ref<void(const ShareContext &)> otherwise) {
    // The few columns are those of the last panel, which no two shares divide.
    Index lastPanel = findLastPanel();
    Dots byColumn = transpose(describe(lastPanel, shape.columns));
    Choice fewColumns = choose(byColumn, shape.columns - lastPanel, shape.rows,
                               /*hasFewRows=*/false);
    fewColumns.inAnyOrder = fewColumns.inAnyOrder && equal(lastPanel, 0);
    Condition takesLast = fewColumns.pays() && suitsLastPanel(lastPanel);

    // Packed weights cannot be the many.
    Dots byRow;
    Choice fewRows;
    if (shape.plainMatrices == shape.matrices) {
      byRow = describe(share.firstColumn, share.endColumn);
      fewRows = choose(byRow, shape.rows, shape.columns, /*hasFewRows=*/true);
    }
    Condition takesRows =
        fewRows.pays() &&
        (!takesLast || (shape.columns > 1 && shape.rows < shape.columns &&
                        (fewRows.inAnyOrder || !fewColumns.inAnyOrder)));
    emitIf(
        b, takesRows, [&] { emitDots(byRow, fewRows); },
        [&] {
          Index end = select(takesLast, min(lastPanel, share.endColumn),
                             share.endColumn);
          emitIf(b, takesLast && lastPanel < share.endColumn,
                 [&] { emitDots(byColumn, fewColumns); });
          emitIf(b,
                 !takesLast || (lastPanel > 0 && share.firstColumn < lastPanel),
                 [&] { otherwise(between(share.firstColumn, end)); });
        });
  }

private:
  Index findLastPanel() {
    int64_t leastWidth =
        std::min(schedule.maxWidth, schedule.mainVariant().registersPerPanel() *
                                        product.target.minVectorBits / 32);
    if ((shape.columns <= leastWidth).is(true))
      return 0;
    return roundDown(shape.columns - 1, shape.width);
  }

  /// The share's rows as the few, and the columns [first, end) as the many.
  Dots describe(Index first, Index end) {
    Index rows = share.endRow - share.firstRow;
    Index columns = end - first;
    Dots dots{.position = matrices.batch,
              .fewLoop = product.op.getRowLoop(),
              .manyLoop = product.op.getColumnLoop()};
    dots.position.append({share.firstRow, first});
    dots.few.assign(
        matrices.rhs.size(),
        slice(b, matrices.lhs, {share.firstRow, 0}, {rows, shape.depth}));
    for (auto [matrix, width] :
         llvm::zip(matrices.rhs, matrices.packedWidths)) {
      Indices strides{strideOf(b, matrix, 1), strideOf(b, matrix, 0)};
      Index offset = first * strides[0];
      if (width)
        offset =
            roundDown(first, *width) * shape.depth + (first & (*width - 1));
      dots.many.push_back(reshapeView(b, advance(b, matrix, offset),
                                      {columns, shape.depth}, strides));
    }
    dots.arrays = matrices.arrays.map([&](Value array) {
      return slice(b, array, {share.firstRow, first}, {rows, columns});
    });
    return dots;
  }

  Dots transpose(const Dots &dots) {
    return {.few = dots.many,
            .many = dots.few,
            .arrays = dots.arrays.map(
                [&](Value array) { return transposeView(b, array); }),
            .position = dots.position,
            .fewLoop = dots.manyLoop,
            .manyLoop = product.op.getRowLoop()};
  }

  Choice choose(const Dots &dots, Index few, Index many, bool hasFewRows) {
    Choice choice{.inOrder = Condition(schedule.edges == Edges::Auto) &&
                             few <= schedule.dotLimit};
    for (Value matrix : dots.many)
      choice.inOrder = choice.inOrder && paysInOrder(b, product.target, matrix,
                                                     few, many, hasFewRows);
    if (schedule.reassociate)
      choice.inAnyOrder =
          few <= std::min(schedule.dotLimit, kLimitInAnyOrder) &&
          shape.depth >= 32 && haveDenseRows(b, dots.few) &&
          haveDenseRows(b, dots.many);
    return choice;
  }

  /// Dot products for the columns from `first` on take a pass of their own over
  /// the left matrix. After other panels, that has to be in the cache or a
  /// small part of the work, unless it streams through one or two columns.
  Condition suitsLastPanel(Index first) {
    constexpr int64_t kManyColumns = 128;
    const Target &target = product.target;
    Index few = shape.columns - first;
    bool isTransposed = hasStride(matrices.lhs, 0, 1);
    Condition suits = shape.rows * shape.depth <=
                          target.tuning.l2Bytes / 2 / bytesOf(b.getF32Type()) ||
                      first >= kManyColumns ||
                      (Condition(isTransposed) && few <= 2);
    suits = equal(first, 0) || (suits && shape.rows >= 2 * kLeastDotRows &&
                                few <= lastPanelLimit(target, isTransposed));
    for (std::optional<Index> width : matrices.packedWidths)
      if (width)
        suits = suits && shape.rows >= kLeastDotRows &&
                (first & (*width - 1)) + few <= *width;
    return suits;
  }

  void emitDots(const Dots &dots, const Choice &choice) {
    emitOutlined(b, product.symbol + ".dots", [&] {
      DotTiler(b, product, dots, share.scratch)
          .emit(choice.inOrder.is(false) ? true : choice.inAnyOrder);
    });
  }
};
} // namespace

void emitDotsOr(const ShareContext &context,
                function_ref<void(const ShareContext &)> otherwise) {
  if (!context.schedule.dotLimit || !suitsDots(context.product.op))
    return otherwise(context);
  DotChooser(context).emit(otherwise);
}

/// With vectors of a fixed length, a matrix has to be contiguous either way.
static bool needsDenseRows(const Target &target, Value matrix) {
  return !target.instructions.scalable && !hasStride(matrix, 0, 0) &&
         !hasStride(matrix, 0, 1);
}

Condition paysAcrossBatch(Emitter &b, const TiledProduct &product,
                          const Matrices &lanes, const ProductShape &shape,
                          Index count) {
  // Starting a product by itself takes as long as this many short chains.
  constexpr int64_t kMostElements = 8;
  int64_t most = std::min(kMostElements, 2 * product.schedule.dotLimit);
  Condition pays = shape.rows <= most && shape.columns <= most &&
                   shape.rows * shape.columns <= most &&
                   count >= 2 * shape.rows * shape.columns;
  for (Value matrix : llvm::concat<const Value>(ArrayRef(lanes.lhs), lanes.rhs))
    if (needsDenseRows(product.target, matrix))
      pays = pays && haveDenseRows(b, matrix);
  return pays;
}

void emitDotsAcrossBatch(Emitter &b, TiledProduct &product,
                         const Matrices &lanes, unsigned laneLoop,
                         Value scratch) {
  auto prepare = [&](Value matrix) {
    return needsDenseRows(product.target, matrix) ? withDenseRows(b, matrix)
                                                  : matrix;
  };
  Dots dots{.few = Values(lanes.rhs.size(), prepare(lanes.lhs)),
            .many = llvm::map_to_vector(lanes.rhs, prepare),
            .arrays = lanes.arrays,
            .position = lanes.batch,
            .manyLoop = laneLoop};
  DotTiler(b, product, dots, scratch).emitPairs();
}

} // namespace epifuse
