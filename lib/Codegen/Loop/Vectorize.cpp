#include "Vectorize.h"

#include "LoopAccess.h"
#include "epifuse/Codegen/Emit/JoinLoops.h"
#include "epifuse/Codegen/Emit/Lanewise.h"
#include "epifuse/Codegen/Emit/Views.h"
#include "epifuse/Dialect/WindowOps.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

using namespace mlir;

namespace epifuse {

namespace {

/// Vectorizes along the last dimension of the result. Each lane runs through
/// the reduction loops by itself and in order, so no sum is reassociated.
class LoopVectorizer {
public:
  explicit LoopVectorizer(LoopAccess &loop)
      : b(loop.b), loop(loop), pick(findPick(loop.op)),
        rowLoops(loop.findParallelLoops()) {
    if (!rowLoops.empty())
      columnLoop = rowLoops.pop_back_val();
  }

  void emit(StringRef symbol) {
    joinRows();
    emitIf(
        b, prefersColumns(),
        [&] {
          LoopVectorizer down(*this);
          std::swap(down.rowLoops.back(), *down.columnLoop);
          down.emitRowsInChunks(symbol);
        },
        [&] { emitRows(symbol); });
  }

private:
  /// Rows that follow each other in every array are one long row.
  void joinRows() {
    if (!columnLoop || pick ||
        !loop.op.getBody()->getOps<linalg::IndexOp>().empty())
      return;
    // A row of static length that fills its vectors gains little.
    constexpr int64_t kLongRow = 64;
    std::optional<int64_t> length = loop.extents[*columnLoop].constant();
    if (length && (*length >= kLongRow || *length % 16 == 0))
      return;
    for (unsigned outer : llvm::reverse(rowLoops))
      hasJoinedRows |=
          !joinLoops(loop.extents, loop.strides, outer, *columnLoop).is(false);
  }

  /// Whether the rows are so short that vectors had better run down the
  /// columns, which takes strided loads and stores.
  Condition prefersColumns() {
    if (rowLoops.empty() || pick || !loop.reductions.empty() ||
        loop.target.instructions.masking != Masking::Length ||
        loop.isTooWide(rowLoops.back()))
      return false;
    // The loops of a rows step, which have no threads, are too many for this.
    StepsOp steps = findEnclosingSteps(b);
    Condition isShort = loop.extents[*columnLoop] <= 4;
    if (!isShort.constant() &&
        (!steps || Index(b, steps.getThreadCount()).is(1)))
      return false;
    return isShort && loop.extents[rowLoops.back()] >= 16;
  }

  /// For vectors that run down the columns. All columns of a few rows are done
  /// together, so that each cache line is fetched once.
  void emitRowsInChunks(StringRef symbol) {
    constexpr int64_t kChunk = 256;
    loop.emitTasks(
        symbol, rowLoops, loop.extents[*columnLoop], [&](const Share &share) {
          Vectors vectors(b, loop.target, chooseLmul());
          emitTiles(b, share.firstColumn, share.endColumn, kChunk,
                    [&](Index first, Index count) {
                      Share chunk = share;
                      chunk.firstColumn = first;
                      chunk.endColumn = first + count;
                      loop.forEachRow(chunk, rowLoops, [&](Indices at) {
                        emitRun(vectors, std::move(at), chunk);
                      });
                    });
        });
  }

  void emitRows(StringRef symbol) {
    Index columns = columnLoop ? loop.extents[*columnLoop] : 1;
    loop.emitTasks(symbol, rowLoops, columns, [&](const Share &share) {
      Vectors vectors(b, loop.target, chooseLmul());
      loop.forEachRow(share, rowLoops, [&](Indices at) {
        if (hasVectors())
          return emitRun(vectors, at, share);
        emitFor(b, share.firstColumn, share.endColumn, 1, [&](Index column) {
          if (columnLoop)
            at[*columnLoop] = column;
          lookUp(vectors, at, [&] { emitElements(vectors, {at}); });
        });
      });
    });
  }

  bool hasVectors() {
    if (!columnLoop || loop.isTooWide(*columnLoop))
      return false;
    // Where masks are slow, a short body is quicker on three scalars.
    const InstructionSet &machine = loop.target.instructions;
    if (llvm::is_contained({Masking::Slow, Masking::None}, machine.masking) &&
        (loop.extents[*columnLoop] < 4).is(true) &&
        loop.op.getBody()->getOperations().size() <= 4)
      return false;
    // Elements from all over a table load no faster into a vector.
    DenseSet<Value> varying = loop.findVarying(*columnLoop);
    return !pick || llvm::none_of(pick.getWanted(), [&](Value index) {
      return varying.contains(index);
    });
  }

  int64_t chooseLmul() const {
    const InstructionSet &machine = loop.target.instructions;
    // A long body needs more registers than long vectors leave.
    bool isLong = loop.op.getBody()->getOperations().size() > 40;
    return std::min(machine.maxLmul, isLong ? 2U : 4U);
  }

  /// Whether counting the vectors of a long run would cost as much as its body.
  bool takesPairs() const {
    const InstructionSet &machine = loop.target.instructions;
    return hasJoinedRows && !machine.scalable && machine.lanes > 1 &&
           loop.reductions.empty() &&
           loop.op.getBody()->getOperations().size() <= 4;
  }

  void emitRun(const Vectors &vectors, Indices at, const Share &share) {
    lookUp(vectors, at, [&] {
      Place place = loop.startRow(vectors, at, columnLoop);
      auto emitVector = [&](Index column, Value mask) {
        place.first = column;
        place.mask = mask;
        emitElements(vectors, place);
      };
      Index rest = share.firstColumn;
      if (takesPairs()) {
        Index pair = vectors.lanes() * 2;
        rest = rest + roundDown(share.endColumn - rest, pair);
        emitFor(b, share.firstColumn, rest, pair, [&](Index column) {
          emitVector(column, {});
          emitVector(column + vectors.lanes(), {});
        });
      }
      vectors.forEach(rest, share.endColumn, emitVector);
      loop.hoistInvariants();
    });
  }

  /// Moves `at` to where a lookup reads, and runs `body` if that is in range.
  void lookUp(const Vectors &vectors, Indices &at, function_ref<void()> body) {
    if (!pick)
      return body();
    auto widen = [&](Value index) {
      return index.getType().isIndex()
                 ? arith::IndexCastOp::create(b, b.getI64Type(), index)
                 : extendTo(b, index, b.getI64Type());
    };
    Condition isInRange = true;
    for (auto [position, wanted] :
         llvm::zip_equal(pick.getPositions(),
                         loop.evaluate(vectors, pick.getWanted(), {at}))) {
      // A loop of the extent 1 may have become the constant 0.
      auto own = position.getDefiningOp<linalg::IndexOp>();
      Index end = own ? loop.extents[own.getDim()] : 1;
      Value index = widen(wanted);
      isInRange =
          isInRange &&
          Condition(b, arith::CmpIOp::create(b, arith::CmpIPredicate::ult,
                                             index, widen(end.get(b))));
      if (own)
        at[own.getDim()] = {
            b, arith::IndexCastOp::create(b, b.getIndexType(), index)};
    }
    emitIf(b, isInRange, body, [&] {
      // Several threads may store the same 1.
      LLVM::StoreOp::create(b, arith::ConstantIntOp::create(b, 1, 32),
                            findEnclosingSteps(b).getFailure(), sizeof(int32_t),
                            /*isVolatile=*/true);
    });
  }

  void emitElements(const Vectors &vectors, Place place) {
    if (pick)
      return loop.store(vectors,
                        loop.evaluate(vectors, pick.getElement(), place)[0], 0,
                        place);
    auto inLanes = [&](Values values) {
      for (Value &value : values)
        value = place.vectorLoop ? vectors.splat(value) : value;
      return values;
    };
    Values starts;
    if (!loop.reductions.empty())
      for (unsigned result : llvm::seq<unsigned>(loop.op.getNumDpsInits()))
        starts.push_back(loop.loadStart(vectors, result, place));
    Values results = loop.emitReductions(
        loop.reductions, place.at, inLanes(starts), [&](ValueRange carried) {
          return inLanes(loop.evaluate(vectors,
                                       loop.op.getBody()->back().getOperands(),
                                       place, carried));
        });
    for (auto [number, result] : llvm::enumerate(results))
      loop.store(vectors, result, number, place);
  }

  Emitter &b;
  LoopAccess &loop;
  PickOp pick;
  SmallVector<unsigned> rowLoops;
  std::optional<unsigned> columnLoop;
  bool hasJoinedRows = false;
};

} // namespace

/// Whether a copy is onto itself, as that of a cache which grows in place is.
/// The kernel has checked that the strides are then the same.
static Condition isInPlace(Emitter &b, linalg::GenericOp op) {
  if (!isCopy(op) || !isView(op->getOperand(0)) ||
      !llvm::all_equal(op.getIndexingMapsArray()))
    return false;
  Value from = pointerOf(op->getOperand(0));
  Value to = pointerOf(op->getOperand(1));
  return from && to ? isSamePointer(b, from, to) : false;
}

void vectorizeLoop(Emitter &b, const Target &target, linalg::GenericOp op,
                   StringRef symbol) {
  emitIf(b, !isInPlace(b, op), [&] {
    LoopAccess loop(b, target, op);
    if (findWindows(op))
      vectorizeWindowLoop(loop, symbol);
    else if (!vectorizeAlongRows(loop, symbol))
      LoopVectorizer(loop).emit(symbol);
  });
}

} // namespace epifuse
