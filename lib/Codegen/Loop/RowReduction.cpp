// A row is reduced in 32 chains, whatever the length of a vector: chain j takes
// the elements j, j + 32, and so on, and then the upper half of the chains is
// folded onto the lower until one is left. For a float sum this is the defined
// order. For extrema and for integers, the order makes no difference.

#include "LoopAccess.h"
#include "Vectorize.h"
#include "epifuse/Codegen/Emit/Views.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;

namespace epifuse {

/// What an empty chain holds, or null if `combiner` depends on the order.
static TypedAttr findIdentity(Operation *combiner) {
  using namespace arith;
  Type type = combiner->getResult(0).getType();
  if (isa<ChainedAddOp>(combiner))
    return FloatAttr::get(type, 0);
  if (isa<MaximumFOp, MinimumFOp, MaxNumFOp, MinNumFOp, AddIOp, MulIOp, AndIOp,
          OrIOp, XOrIOp, MaxSIOp, MinSIOp, MaxUIOp, MinUIOp>(combiner))
    return getNeutralElement(combiner).value_or(nullptr);
  return {};
}

namespace {

class RowReducer {
public:
  RowReducer(LoopAccess &loop, Combiner combiner, TypedAttr identity)
      : b(loop.b), loop(loop), combiner(combiner), identity(identity),
        along(loop.reductions.back()), length(loop.extents[along]),
        isInMemory(loop.target.instructions.scalable ||
                   loop.target.instructions.lanes == 1) {
    // From a start that is a number, x86 gets an extremum in one instruction.
    auto start = loop.op->getAttrOfType<FloatAttr>(kStartAttr);
    comparesPlainly = isa<arith::MaxNumFOp, arith::MinNumFOp>(combiner.op) &&
                      !isInMemory && start && !start.getValue().isNaN();
    if (comparesPlainly)
      this->identity = start;
  }

  void emit(StringRef symbol) {
    SmallVector<unsigned> rowLoops = loop.findParallelLoops();
    loop.emitTasks(symbol, rowLoops, 1, [&](const Share &share) {
      auto emitRows = [&] {
        Vectors vectors(b, loop.target, chooseLmul());
        loop.forEachRow(share, rowLoops,
                        [&](Indices at) { emitRow(vectors, std::move(at)); });
      };
      if (!isInMemory)
        return emitRows();
      emitOutlined(b, symbol + ".rows", [&] {
        Value cells = LLVM::AllocaOp::create(
            b, pointerType(b.getContext()), identity.getType(),
            arith::ConstantIntOp::create(b, kChains, 32));
        chains =
            makeView(b, cells, identity.getType(), Index(kChains), Index(1));
        emitRows();
      });
    });
  }

private:
  /// A vector of a fixed length holds all chains, in as many registers as that
  /// takes.
  int64_t chooseLmul() const {
    const Target &target = loop.target;
    if (!isInMemory)
      return kChains / target.instructions.lanes;
    return std::clamp<int64_t>(kChains * 32 / target.tuning.vectorBits, 1,
                               std::min(target.instructions.maxLmul, 4U));
  }

  Value combine(Value carried, Value element) {
    if (isa<ChainedAddOp>(combiner.op))
      return arith::AddFOp::create(b, carried, element);
    if (comparesPlainly)
      return arith::SelectOp::create(
          b,
          arith::CmpFOp::create(b,
                                isa<arith::MaxNumFOp>(combiner.op)
                                    ? arith::CmpFPredicate::OGT
                                    : arith::CmpFPredicate::OLT,
                                element, carried),
          element, carried);
    Operation *copy = b.clone(*combiner.op);
    copy->setOperands({carried, element});
    copy->getResult(0).setType(carried.getType());
    return copy->getResult(0);
  }

  void emitRow(const Vectors &vectors, Indices at) {
    Values result = loop.emitReductions(
        ArrayRef(loop.reductions).drop_back(), at,
        loop.loadStart(vectors, 0, {at}), [&](ValueRange carried) {
          Place row = loop.startRow(vectors, at, along);
          return Values{combine(carried[0],
                                isInMemory ? reduceInMemory(vectors, row)
                                           : reduceInRegisters(vectors, row))};
        });
    loop.store(vectors, result[0], 0, {at});
  }

  /// The `count` chains from `first` on.
  Value runChains(const Vectors &vectors, Place place, Index first,
                  Index count) {
    auto advance = [&](Value carried, Index position, Index lanes) {
      place.first = position;
      place.mask = vectors.mask(lanes);
      return combine(carried, vectors.splat(loop.evaluate(
                                  vectors, combiner.element, place)[0]));
    };
    Index whole = roundDown(length, kChains);
    Values carried =
        emitFor(b, first, whole, kChains,
                vectors.splat(arith::ConstantOp::create(b, identity)),
                [&](Index position, ValueRange so) {
                  return Values{advance(so[0], position, count)};
                });
    loop.hoistInvariants();
    Index rest = min(length - whole - first, count);
    return emitChoice(
        b, rest > 0,
        [&] {
          Value next = advance(carried[0], whole + first, rest);
          return Values{
              arith::SelectOp::create(b, place.mask, next, carried[0])};
        },
        [&] { return carried; })[0];
  }

  Value reduceInRegisters(const Vectors &vectors, const Place &row) {
    Value all = runChains(vectors, row, 0, kChains);
    for (int64_t half = kChains / 2; half > 0; half /= 2) {
      auto part = [&](int64_t first) -> Value {
        return vector::ShuffleOp::create(
            b, all, all, llvm::to_vector(llvm::seq(first, first + half)));
      };
      Value lower = part(0);
      all = combine(lower, part(half));
    }
    return vector::ExtractOp::create(b, all, 0);
  }

  /// A vector of unknown length, or of one lane, holds a part of the chains.
  Value reduceInMemory(const Vectors &vectors, const Place &row) {
    emitTiles(b, 0, kChains, vectors.lanes(), [&](Index first, Index count) {
      vectors.store(runChains(vectors, row, first, count), chains, first,
                    vectors.mask(count));
    });
    Vectors narrow(b, loop.target, 1);
    for (int64_t half = kChains / 2; half > 1; half /= 2)
      narrow.forEach(0, half, [&](Index first, Value mask) {
        Value lower = narrow.load(chains, first, mask);
        narrow.store(combine(lower, narrow.load(chains, first + half, mask)),
                     chains, first, mask);
      });
    Value lower = memref::LoadOp::create(b, chains, Index(0).get(b));
    return combine(lower, memref::LoadOp::create(b, chains, Index(1).get(b)));
  }

  Emitter &b;
  LoopAccess &loop;
  Combiner combiner;
  TypedAttr identity;
  unsigned along;
  Index length;
  bool isInMemory;
  bool comparesPlainly = false;
  Value chains;
};

} // namespace

bool vectorizeAlongRows(LoopAccess &loop, StringRef symbol) {
  std::optional<Combiner> combiner = findCombiner(loop.op);
  TypedAttr identity = combiner ? findIdentity(combiner->op) : nullptr;
  if (!identity)
    return false;
  if (!isa<ChainedAddOp>(combiner->op)) {
    unsigned along = loop.reductions.back();
    SmallVector<unsigned> parallel = loop.findParallelLoops();
    // With a lane for each row, this input would be read with a stride.
    auto liesInRows = [&](const Indices &strides) {
      return strides[along].is(1) &&
             (parallel.empty() || !strides[parallel.back()].is(0));
    };
    if (loop.target.instructions.lanes == 1 || loop.isTooWide(along) ||
        llvm::none_of(loop.strides, liesInRows))
      return false;
  } else if (sumChainsInLanes(loop, combiner->element, symbol)) {
    return true;
  }
  RowReducer(loop, *combiner, identity).emit(symbol);
  return true;
}

} // namespace epifuse
