#include "Blocking.h"
#include "MatrixKernel.h"
#include "Planner.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;

namespace epifuse {

/// Below this, loads bound a tile and no longer multiply-adds.
static constexpr int64_t kLeastMainRows = 4;
/// A matrix instruction takes a pointer for a block of rows, and its weights
/// cost more than its rows. So its tile is tall and narrow.
static constexpr int64_t kMatrixRows = 12;
static constexpr unsigned kMatrixRegisters = 2;

/// Whether `value` only picks the larger or smaller of two values, for which
/// every target has an instruction that needs no mask.
static bool isPartOfMaximum(Value value) {
  auto compare = value.getDefiningOp<arith::CmpFOp>();
  auto select = value.hasOneUse()
                    ? dyn_cast<arith::SelectOp>(*value.user_begin())
                    : nullptr;
  return compare && select &&
         llvm::is_contained(
             {arith::CmpFPredicate::OGT, arith::CmpFPredicate::OLT},
             compare.getPredicate()) &&
         llvm::equal(compare.getOperands(), select.getOperands().drop_front());
}

/// The most vectors that one element's epilogue has alive at once besides the
/// sums that it starts with, and besides the inputs that are `held` elsewhere.
static int64_t countTemporaries(MatmulOp op, const InstructionSet &machine,
                                ArrayRef<int64_t> held = {}) {
  Block &body = *op.getBody();
  size_t sums = op.getRhs().size();
  auto cost = [&](Value value) -> int64_t {
    if (value.getDefiningOp<arith::ConstantOp>() || isPartOfMaximum(value))
      return 0;
    if (value.getType().isInteger(1))
      return machine.masking == Masking::Predicate ? 0 : 1;
    return value.getType().isIndex() || value.getType().isInteger(64) ? 2 : 1;
  };

  // Backwards, so that an input is alive from its first use, where it is
  // loaded.
  DenseSet<Value> alive;
  int64_t most = 0;
  for (Operation &scalar : llvm::reverse(body)) {
    for (Value result : scalar.getResults())
      alive.erase(result);
    alive.insert_range(scalar.getOperands());
    int64_t count = 0;
    for (Value value : alive) {
      auto argument = dyn_cast<BlockArgument>(value);
      bool isLoadedLater = argument && argument.getArgNumber() >= sums &&
                           llvm::all_of(value.getUsers(), [&](Operation *user) {
                             return scalar.isBeforeInBlock(user);
                           });
      bool isHeld =
          argument && llvm::is_contained(held, argument.getArgNumber() - sums);
      count += isLoadedLater || isHeld ? 0 : cost(value);
    }
    most = std::max(most, count);
  }
  // One more holds whichever constant is needed.
  return std::max<int64_t>(most - static_cast<int64_t>(sums), 0) + 1;
}

namespace {
/// Counts the vector registers of the tiles of one product.
class TilePlanner {
public:
  TilePlanner(MatmulOp op, const Target &target, Edges edges)
      : machine(target.instructions), tuning(target.tuning),
        masksEveryLoad(edges == Edges::Dynamic),
        multiplication(Multiplication::of(op)),
        blockRows(multiplication.microKernel().blockRows()),
        scalings(std::ssize(op.getScales()) / std::ssize(op.getRhs())),
        matrices(std::ssize(op.getRhs())),
        temporaries(countTemporaries(op, machine)) {}

  /// A tile whose rows have `registers` registers for each matrix.
  Variant makeTile(int64_t registers, int64_t panels, int64_t rows,
                   bool decodes = false) const {
    Variant tile;
    tile.decodes = decodes;
    tile.lmul = std::min<int64_t>(registers, machine.maxLmul);
    tile.vectors = registers / tile.lmul;
    tile.panels = panels;
    // Each scalar has an epilogue of its own, so more rows are much more code.
    if (machine.lanes == 1)
      rows = std::min<int64_t>(rows, tuning.tileRows);
    bool isTall = blockRows > 1 && panels == 1;
    if (isTall)
      rows = kMatrixRows;
    while (rows > 1 && (!fits(tile, rows) ||
                        (rows > kLeastMainRows && !suitsEpilogue(tile, rows))))
      --rows;
    if (rows > blockRows)
      rows -= rows % blockRows;
    // Fewer rows than keep the core busy take no less time.
    int64_t least = isTall ? 1 : std::min(rows, busyRows(tile));
    for (int64_t count = rows; count >= least; count -= blockRows)
      tile.rows.push_back(count);
    return tile;
  }

  bool fits(const Variant &tile, int64_t rows) const {
    return depthLoopRegisters(tile, rows) <= machine.vectorRegisters;
  }

  int64_t busyRows(const Variant &tile) const {
    return llvm::divideCeilSigned(int64_t{tuning.busyRegisters},
                                  rowRegisters(tile));
  }

  /// The vectors that the sums leave to the first row's epilogue.
  int64_t freeVectors(const Variant &tile) const {
    return (machine.vectorRegisters - tile.rows.front() * rowRegisters(tile)) /
           tile.lmul;
  }

  /// Whether two panels fit one longer vector, which halves the instructions.
  /// The main tile then reads half panels, which would waste half of an L1.
  bool canJoinPanels(const Variant &tile) const {
    Variant longer = tile;
    longer.lmul *= 2;
    longer.panels /= 2;
    return multiplication.isAllF32() && tuning.pipelineLmul &&
           tuning.streamsFromL2 &&
           std::cmp_less_equal(longer.lmul, machine.maxLmul) &&
           depthLoopRegisters(longer, tile.rows.front()) <=
               machine.vectorRegisters &&
           freeVectors(longer) >= temporaries;
  }

  /// Each row of a tile takes a pointer, and x86 has few registers for them. An
  /// in-order core hides nothing of what it takes to start a tile.
  int64_t mostRows() const {
    return machine.scalable && pipelineLmul() ? 10 : 8;
  }

  int64_t temporaryVectors() const { return temporaries; }

  /// Integer sums without vectors leave no registers to load ahead into.
  int64_t pipelineLmul() const {
    return machine.lanes == 1 && multiplication.isInteger()
               ? 0
               : tuning.pipelineLmul;
  }

private:
  int64_t rowRegisters(const Variant &tile) const {
    return tile.registersPerPanel() * tile.panels * matrices;
  }

  /// One operand is held, and the other is streamed.
  int64_t matrixLoopRegisters(const Variant &tile, int64_t rows) const {
    int64_t blocks = llvm::divideCeilSigned(rows, blockRows);
    return (rows > 1 ? blocks * blockRows : 1) * rowRegisters(tile) +
           std::min(2 * rowRegisters(tile) + 2, blocks + 4);
  }

  int64_t depthLoopRegisters(const Variant &tile, int64_t rows) const {
    if (blockRows > 1)
      return matrixLoopRegisters(tile, rows);
    int64_t vectors = rowRegisters(tile) / tile.lmul;
    int64_t operands = pipelineLmul() ? 2 : 1;
    // A narrow vector that is streamed takes a second register on its way.
    int64_t streamed = multiplication.isAllF32() ? 1 : 2;
    if (!machine.scalarMultiplier)
      operands = rows < vectors ? rows + streamed : vectors + 1;
    if (masksEveryLoad && machine.masking == Masking::Slow)
      operands += tile.vectors;
    if (rows >= vectors)
      operands += multiplication.microKernel().spareRegisters();
    if (tile.decodes && machine.masking == Masking::Length)
      operands = decodingGroups(vectors);
    else if (tile.decodes)
      operands += decodingVectors(vectors);
    if (machine.lanes == 1)
      operands += scalarsAmongSums(tile, rows);
    return rows * rowRegisters(tile) + operands * tile.lmul;
  }

  /// Without vectors, the left elements take registers of the sums' kind.
  /// Beside integer sums, so do the pointers.
  int64_t scalarsAmongSums(const Variant &tile, int64_t rows) const {
    // zero, sp, gp and tp; the counter, a stride and a product; and five that
    // LLVM needs besides, or it spills.
    constexpr int64_t kOtherIntegers = 12;
    if (!multiplication.isInteger())
      return rows * (pipelineLmul() ? 2 : 1);
    return 2 * rows + tile.panels * matrices + kOtherIntegers;
  }

  /// The scales, the words of nibbles, and a weight on its way. Where scalars
  /// take vector registers, those that are counted for them leave room for it.
  int64_t decodingVectors(int64_t vectors) const {
    int64_t held = scalings + int64_t{multiplication.rhs.isInteger(4)};
    return held * vectors + (machine.scalarMultiplier ? 2 : 0);
  }

  /// All operands on RVV: the scales, and a weight in its three forms on the
  /// way. A word of nibbles stays in two forms, and each weight takes one more.
  int64_t decodingGroups(int64_t vectors) const {
    return multiplication.rhs.isInteger(4) ? (scalings + 2) * vectors + 1
                                           : scalings * vectors + 3;
  }

  /// A row that waits on the stack during the first row's epilogue costs less
  /// than a row fewer in every update.
  bool suitsEpilogue(const Variant &tile, int64_t rows) const {
    return (rows - 1) * rowRegisters(tile) + temporaries * tile.lmul <=
           machine.vectorRegisters;
  }

  const InstructionSet &machine;
  const Tuning &tuning;
  bool masksEveryLoad;
  Multiplication multiplication;
  int64_t blockRows;
  /// The scales and the zero points that each matrix has: 0, 1 or 2.
  int64_t scalings;
  int64_t matrices;
  int64_t temporaries;
};
} // namespace

/// A vector of several registers halves, where a row of single registers loses
/// one.
static int64_t narrowerThan(const Variant &tile) {
  return tile.lmul > 1 ? tile.lmul / 2 : tile.vectors - 1;
}

static void addNarrowTiles(Schedule &schedule, const TilePlanner &planner) {
  for (int64_t registers = narrowerThan(schedule.mainVariant()); registers > 0;
       registers = narrowerThan(schedule.variants.back()))
    schedule.variants.push_back(
        planner.makeTile(registers, 1, planner.mostRows()));
}

/// A tile of one vector needs a load for every multiply-add, and a pass of its
/// own over the left matrix.
static void addTailTile(Schedule &schedule, const InstructionSet &machine) {
  Variant tile = schedule.mainVariant();
  if (machine.scalable || machine.lanes == 1 || tile.vectors == 1)
    return;
  tile.panels = 2;
  tile.missing = tile.vectors - 1;
  int64_t rows = (machine.vectorRegisters - tile.across() - 1) / tile.across();
  tile.rows = {rows, rows - 1};
  schedule.variants.push_back(std::move(tile));
}

/// Few rows need more columns to have enough independent sums.
static void addWideTiles(Schedule &schedule, const TilePlanner &planner) {
  Variant main = schedule.mainVariant();
  int64_t rows = planner.busyRows(main) - 1;
  for (int64_t panels = 2; rows > 0; panels *= 2) {
    Variant tile = planner.makeTile(main.registersPerPanel(), panels, rows);
    if (tile.rows.front() < planner.busyRows(tile))
      continue;
    rows = tile.rows.back() - 1;
    if (panels == 2 && planner.canJoinPanels(tile))
      tile.joined = 2;
    schedule.variants.push_back(std::move(tile));
  }
}

/// The same for stored weights. These tiles take the place of the wide ones.
static void addDecodingTiles(Schedule &schedule, const TilePlanner &planner) {
  Variant main = schedule.mainVariant();
  int64_t rows = main.rows.front();
  for (int64_t panels = 1; rows > 0; panels *= 2) {
    Variant tile = planner.makeTile(main.registersPerPanel(), panels, rows,
                                    /*decodes=*/true);
    if (panels > 1 && !planner.fits(tile, 1))
      break;
    // Where the wider tile holds fewer rows, the one before it takes the rest.
    for (; panels > 1 && rows > tile.rows.front(); --rows)
      schedule.variants.back().rows.push_back(rows);
    rows = tile.rows.back() - 1;
    schedule.variants.push_back(std::move(tile));
  }
  for (; rows > 0; --rows)
    schedule.variants.back().rows.push_back(rows);
}

/// Removes the tiles and K loops that static sizes never reach.
static void pruneVariants(Schedule &schedule, MatmulOp op,
                          const Target &target) {
  SmallVector<int64_t> extents = op.getStaticExtents();
  int64_t rows = extents[op.getRowLoop()];
  int64_t columns = extents[op.getColumnLoop()];
  int64_t leastLanes = target.minVectorBits / 32;
  int64_t mainRegisters = schedule.mainVariant().registersPerPanel();
  // Batches may be joined into more rows.
  bool knowsRows = ShapedType::isStatic(rows) && op.getNumBatchLoops() == 0;

  llvm::erase_if(schedule.variants, [&](const Variant &tile) {
    int64_t registers = tile.registersPerPanel();
    if (tile.missing)
      return ShapedType::isStatic(columns) &&
             llvm::divideCeilSigned(columns, leastLanes) % mainRegisters != 1;
    if (tile.panels > 1)
      return (ShapedType::isStatic(rows) && rows > tile.rows.front()) ||
             (knowsRows && rows < tile.rows.back()) ||
             (ShapedType::isStatic(columns) &&
              columns < registers * tile.panels * leastLanes);
    if (tile.decodes)
      return ShapedType::isStatic(rows) && rows > 2 * tile.rows.front();
    if (registers == mainRegisters || ShapedType::isDynamic(columns))
      return false;
    if (target.instructions.scalable)
      return columns % schedule.maxWidth == 0;
    int64_t rest = columns % (mainRegisters * leastLanes);
    return llvm::divideCeilSigned(rest, leastLanes) != registers;
  });

  if (!knowsRows)
    return;
  for (Variant &tile : schedule.variants)
    if (rows <= tile.rows.front())
      tile.rows = {std::max<int64_t>(rows, 1)};
}

void planRegisterTiles(Schedule &schedule, MatmulOp op, const Target &target) {
  const Tuning &tuning = target.tuning;
  TilePlanner planner(op, target, schedule.edges);

  const MatrixKernel *matrix =
      Multiplication::of(op).microKernel().asMatrixKernel();
  unsigned all = matrix ? kMatrixRegisters : tuning.tileRegisters;
  int64_t widest =
      std::max<int64_t>(llvm::bit_floor(all / op.getRhs().size()), 1);
  int64_t registers = widest;
  int64_t columns = op.getStaticExtents()[op.getColumnLoop()];
  int64_t leastLanes = target.minVectorBits / 32;
  while (ShapedType::isStatic(columns) && registers > 1 &&
         registers / 2 * leastLanes >= columns)
    registers /= 2;
  schedule.variants = {planner.makeTile(
      registers, 1,
      registers == widest ? tuning.tileRows : planner.mostRows())};
  // No machine has longer vectors than 2048 bits, which are 64 lanes.
  schedule.maxWidth =
      registers * (target.instructions.scalable ? 64 : leastLanes);

  int64_t free = planner.freeVectors(schedule.mainVariant());
  int64_t vectors = schedule.mainVariant().vectors;
  SmallVector<int64_t> rowVectors = rowVectorsOf(op);
  schedule.holdRowVectors =
      free >= countTemporaries(op, target.instructions, rowVectors) +
                  std::ssize(rowVectors) * vectors;
  schedule.interleave =
      std::clamp<int64_t>(free / planner.temporaryVectors(), 1, vectors);
  schedule.unroll = tuning.unroll;
  schedule.pipelineLmul = planner.pipelineLmul();

  if (schedule.edges == Edges::Auto) {
    addNarrowTiles(schedule, planner);
    Multiplication multiplication = Multiplication::of(op);
    if (op.getRhs().size() == 1 && schedule.holdRowVectors && !matrix &&
        !multiplication.microKernel().spareRegisters())
      addTailTile(schedule, target.instructions);
    if (!multiplication.decodes()) {
      if (!matrix || matrix->hasDotProducts())
        addWideTiles(schedule, planner);
    } else if (multiplication.readsInPlace() ||
               llvm::all_of(op.getRhs(), isPackedAhead)) {
      addDecodingTiles(schedule, planner);
    }
  } else {
    schedule.variants.front().rows.truncate(1);
  }
  pruneVariants(schedule, op, target);
}

} // namespace epifuse
