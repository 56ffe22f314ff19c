#include "QuadTranspose.h"

#include "epifuse/Codegen/Emit/Views.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace epifuse {

Values rowsFrom(Emitter &b, Value matrix, Index first, int64_t count) {
  Index last = sizeOf(b, matrix, 0) - 1;
  Values rows;
  for (int64_t i = 0; i < count; ++i)
    rows.push_back(reshapeView(
        b, advance(b, matrix, min(first + i, last) * strideOf(b, matrix, 0)),
        sizeOf(b, matrix, 1), strideOf(b, matrix, 1)));
  return rows;
}

/// Interleaves the low or the high halves of each quad, in runs of `run`.
static Value interleave(Emitter &b, Value x, Value y, int64_t run, bool high) {
  int64_t lanes = cast<VectorType>(x.getType()).getNumElements();
  SmallVector<int64_t> order;
  for (int64_t lane = 0; lane < lanes; ++lane) {
    int64_t inQuad = lane % kQuad;
    order.push_back(lane - inQuad + (high ? 2 : 0) + inQuad / (2 * run) * run +
                    inQuad % run + inQuad / run % 2 * lanes);
  }
  return vector::ShuffleOp::create(b, x, y, order);
}

static Value concatenate(Emitter &b, ArrayRef<Value> parts) {
  if (parts.size() == 1)
    return parts[0];
  Value low = concatenate(b, parts.take_front(parts.size() / 2));
  Value high = concatenate(b, parts.drop_front(parts.size() / 2));
  int64_t lanes = 2 * cast<VectorType>(low.getType()).getNumElements();
  return vector::ShuffleOp::create(b, low, high,
                                   llvm::to_vector(llvm::seq(lanes)));
}

/// The even or the odd quads of `x`, and then those of `y`.
static Value alternateQuads(Emitter &b, Value x, Value y, bool odd) {
  SmallVector<int64_t> order;
  for (int64_t lane = 0; lane < kQuad * kQuad; ++lane)
    order.push_back(lane + (lane / kQuad + int64_t{odd}) * kQuad);
  return vector::ShuffleOp::create(b, x, y, order);
}

/// Of four `lines`, their first quads in one vector, then their second, and so
/// on.
static Values transposeQuads(Emitter &b, ArrayRef<Value> lines) {
  Values quads(kQuad);
  for (bool isOdd : {false, true}) {
    Value first = alternateQuads(b, lines[0], lines[1], isOdd);
    Value second = alternateQuads(b, lines[2], lines[3], isOdd);
    quads[isOdd] = alternateQuads(b, first, second, false);
    quads[isOdd + 2] = alternateQuads(b, first, second, true);
  }
  return quads;
}

Values loadTransposed(Emitter &b, ArrayRef<Value> rows, Index k,
                      int64_t count) {
  // Quad q of vector i comes from row 4q + i, so that only quads remain to be
  // transposed.
  auto type = VectorType::get(count, getElementTypeOrSelf(rows[0]));
  SmallVector<Values> loaded;
  for (size_t i = 0; i < kQuad; ++i) {
    Values parts;
    for (size_t row = i; row < rows.size(); row += kQuad)
      parts.push_back(vector::TransferReadOp::create(
          b, type, rows[row], k.get(b), std::nullopt, ArrayRef(true)));
    loaded.push_back(count == kQuad ? Values{concatenate(b, parts)}
                                    : transposeQuads(b, parts));
  }
  Values transposed;
  for (auto [w, x, y, z] :
       llvm::zip_equal(loaded[0], loaded[1], loaded[2], loaded[3]))
    for (bool isHighHalf : {false, true}) {
      Value first = interleave(b, w, x, 1, isHighHalf);
      Value second = interleave(b, y, z, 1, isHighHalf);
      for (bool isOdd : {false, true})
        transposed.push_back(interleave(b, first, second, 2, isOdd));
    }
  return transposed;
}

Condition rowsCollide(Emitter &b, Value matrix, int64_t sets) {
  // Addresses this far apart share a set of every L1 cache.
  constexpr int64_t kPageBytes = 4096;
  return equal(strideOf(b, matrix, 0) & (kPageBytes / sizeof(float) / sets - 1),
               0);
}

static bool hasQuads(const Vectors &vectors) {
  return !vectors.machine().scalable && vectors.machine().lanes >= kQuad;
}

Condition canCopyTransposed(const Vectors &vectors, Index length) {
  return Condition(!hasQuads(vectors)) || length >= kQuad;
}

void copyTransposed(Emitter &b, const Vectors &vectors, Value matrix,
                    function_ref<Value(Index)> destination) {
  Index length = sizeOf(b, matrix, 1);
  if (!hasQuads(vectors)) {
    // The strided side is the copy, which is in the cache whatever the stride
    // of the matrix.
    emitFor(b, 0, sizeOf(b, matrix, 0), 1, [&](Index row) {
      Value to = transposeView(b, destination(row));
      vectors.forEach(0, length, [&](Index at, Value mask) {
        vectors.store(vectors.load(matrix, {row, at}, mask), to, {0, at}, mask);
      });
    });
    return;
  }
  emitFor(b, 0, sizeOf(b, matrix, 0), vectors.lanes(), [&](Index row) {
    Values starts = rowsFrom(b, matrix, row, vectors.machine().lanes);
    Value copy = destination(row);
    auto copyFrom = [&](Index at, int64_t count) {
      Value to = advance(b, copy, at * strideOf(b, copy, 0));
      int64_t element = 0;
      for (Value vector : loadTransposed(b, starts, at, count))
        vectors.store(vector, to, {element++, 0}, {});
    };
    int64_t lanes = vectors.machine().lanes;
    Index inLines =
        transposesLines(vectors.machine()) ? roundDown(length, lanes) : 0;
    if (!inLines.is(0))
      emitFor(b, 0, inLines, lanes, [&](Index at) { copyFrom(at, lanes); });
    // The last four elements overlap the ones before.
    emitFor(b, inLines, length, kQuad,
            [&](Index at) { copyFrom(min(at, length - kQuad), kQuad); });
  });
}

} // namespace epifuse
