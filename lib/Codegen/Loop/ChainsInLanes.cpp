// A sum in 32 chains whose rows lie side by side, as those of an image do once
// it is stored channels-last. Each lane sums a row of its own. It takes the
// chains one after another, in the order of the tree that adds them, so that
// only one sum for each level of that tree is alive.

#include "LoopAccess.h"
#include "Vectorize.h"

using namespace mlir;

namespace epifuse {

namespace {

class LaneSummer {
public:
  LaneSummer(LoopAccess &loop, const Vectors &vectors, Value element)
      : b(loop.b), loop(loop), vectors(vectors), element(element),
        along(loop.reductions.back()), length(loop.extents[along]) {}

  /// The sum of the chains `first`, `first + step` and so on. Those without
  /// elements are left out, since they would add +0.
  Value sumChains(Place place, Index first, int64_t step) {
    bool isOneChain = step == kChains || (length <= 2 * step).is(true);
    Index end = isOneChain ? length : min(first + 2 * step, length);
    return emitFor(b, first, end, step, vectors.zero(b.getF32Type()),
                   [&](Index position, ValueRange sum) {
                     Value next = isOneChain
                                      ? elementAt(place, position)
                                      : sumChains(place, position, 2 * step);
                     return Values{arith::AddFOp::create(b, sum[0], next)};
                   })[0];
  }

private:
  Value elementAt(Place place, Index position) {
    place.at[along] = position;
    return vectors.splat(loop.evaluate(vectors, element, place)[0]);
  }

  Emitter &b;
  LoopAccess &loop;
  const Vectors &vectors;
  Value element;
  unsigned along;
  Index length;
};

} // namespace

bool sumChainsInLanes(LoopAccess &loop, Value element, StringRef symbol) {
  SmallVector<unsigned> rowLoops = loop.findParallelLoops();
  if (rowLoops.empty() || loop.reductions.size() != 1)
    return false;
  unsigned columnLoop = rowLoops.pop_back_val();
  unsigned along = loop.reductions.back();
  ArrayRef inputs = ArrayRef(loop.strides).drop_back();
  if (loop.isTooWide(columnLoop) ||
      llvm::any_of(inputs, [&](auto &by) { return by[along].is(1); }) ||
      llvm::none_of(inputs, [&](auto &by) {
        return by[columnLoop].is(1) && !by[along].is(0);
      }))
    return false;

  Emitter &b = loop.b;
  loop.emitTasks(
      symbol, rowLoops, loop.extents[columnLoop], [&](const Share &share) {
        Vectors vectors(b, loop.target,
                        std::min(loop.target.instructions.maxLmul, 2U));
        LaneSummer summer(loop, vectors, element);
        loop.forEachRow(share, rowLoops, [&](Indices at) {
          Place place = loop.startRow(vectors, std::move(at), columnLoop);
          vectors.forEach(
              share.firstColumn, share.endColumn, [&](Index first, Value mask) {
                place.first = first;
                place.mask = mask;
                Value sum = summer.sumChains(place, 0, 1);
                Value start = vectors.splat(loop.loadStart(vectors, 0, place));
                loop.store(vectors, arith::AddFOp::create(b, start, sum), 0,
                           place);
              });
        });
      });
  return true;
}

} // namespace epifuse
