#include "MatrixKernel.h"
#include "Multiplier.h"
#include "Parts.h"
#include "QuadTranspose.h"
#include "ScaleGroups.h"
#include "epifuse/Codegen/Emit/Lanewise.h"
#include "epifuse/Codegen/Emit/Views.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace epifuse {

/// The values of k that cross all panels together, so that the rows of a plain
/// matrix are walked in long runs.
static constexpr int64_t kPlainDepth = 16;
/// The vectors that RVV loads before it decodes the first, so that an in-order
/// core waits for none of them.
static constexpr int64_t kVectorsAtOnce = 4;

namespace {
class PanelConverter {
public:
  PanelConverter(Emitter &b, const Target &target, ConvertPanelsOp op)
      : b(b), op(op), vectors(b, target, static_cast<int64_t>(op.getGroup())),
        multiplier(b, target, vectors, Multiplication::of(op)),
        storage(indicesOf(b, op.getStorage())),
        depth(sizeOf(b, op.getSource(), 0)),
        columns(sizeOf(b, op.getSource(), 1)),
        width(sizeOf(b, op.getPanels(), 2)),
        decodes(getElementTypeOrSelf(op.getPanels()) !=
                multiplier.storedType()),
        updateDepth(decodes ? multiplier.updateDepth()
                            : multiplier.storedDepth()) {}

  void emit() {
    if (op.getScales().empty()) {
      convertDepth(0, depth, 0);
      return;
    }
    ScaleGroups groups(b, op.getScaleGroups(), depth);
    emitFor(b, groups.first, groups.end, 1, [&](Index group) {
      convertDepth(groups.beginOf(group), groups.endOf(group), group);
    });
  }

private:
  void convertDepth(Index begin, Index end, Index group) {
    if (!storage.empty()) {
      convertAcross(begin, end, group);
      return;
    }
    emitTiles(b, begin, end, kPlainDepth, [&](Index k, Index count) {
      convertAcross(k, k + count, group);
    });
  }

  /// In pieces that lie within one panel on both sides. Whole updates of whole
  /// panels need no masks.
  void convertAcross(Index begin, Index end, Index group) {
    Index piece = storage.empty() ? width : min(width, storage[0]);
    auto across = static_cast<int64_t>(op.getVectors());
    // Stored updates are whole, since their remainder is padded.
    Index whole = storage.empty() ? roundDown(end, updateDepth) : end;
    emitTiles(b, 0, columns, piece, [&](Index column, Index count) {
      Condition isFull = equal(count, vectors.lanes() * across);
      emitIf(b, isFull, [&] {
        convert(begin, whole, group, column, Values(across), false);
      });
      Index rest = select(isFull, whole, begin);
      emitIf(b, rest < end, [&] {
        vectors.forEach(column, column + count, [&](Index start, Value mask) {
          convert(rest, end, group, start, mask, true);
        });
      });
    });
  }

  /// One vector for each of `masks`, from `column` on.
  void convert(Index begin, Index end, Index group, Index column,
               ArrayRef<Value> masks, bool mayEndInUpdate) {
    SmallVector<Scaling> scales(masks.size());
    ValueRange arrays = op.getScales();
    for (size_t i = 0; !arrays.empty() && i < masks.size(); ++i)
      scales[i] = multiplier.loadScaling(
          arrays[0], arrays.size() > 1 ? arrays[1] : Value(), group,
          column + offsetOf(i), masks[i]);
    Value from = sourceAt(column);
    Index updates = sizeOf(b, op.getPanels(), 1);
    Index inPanel = column & (width - 1);
    Value to = reshapeView(
        b, advance(b, op.getPanels(), (column - inPanel) * updates + inPanel),
        {updates, width}, {width, 1});

    if (decodes && multiplier.storedDepth() == 1 && masks.size() == 1 &&
        !masks[0] && vectors.machine().masking == Masking::Length) {
      Index first =
          std::exchange(begin, begin + roundDown(end - begin, kVectorsAtOnce));
      emitFor(b, first, begin, kVectorsAtOnce,
              [&](Index k) { decodeAtOnce(from, to, k, scales[0]); });
    }
    emitFor(b, begin / updateDepth, ceilDiv(end, updateDepth), 1,
            [&](Index update) {
              Index k = update * updateDepth;
              Index count =
                  mayEndInUpdate ? min(end - k, updateDepth) : updateDepth;
              for (auto [i, mask] : llvm::enumerate(masks)) {
                auto [value, part] =
                    storage.empty() ? encode(from, k, count, offsetOf(i), mask)
                                    : loadStored(from, k, offsetOf(i), mask);
                if (decodes)
                  value = multiplier.decode(value, part, scales[i]);
                // A tile without masks also computes on the padding.
                vectors.store(value, to, {update, offsetOf(i)},
                              vectors.machine().scalable ? mask : Value());
              }
            });
  }

  /// Whole vectors of one value of k each, from `k` on.
  void decodeAtOnce(Value from, Value to, Index k, Scaling scaling) {
    Values values;
    for (int64_t i = 0; i < kVectorsAtOnce; ++i) {
      from = advance(b, from, strideOf(b, from, 0) * (i ? 1 : k));
      values.push_back(storage.empty() ? encode(from, 0, 1, 0, {}).first
                                       : loadStored(from, 0, 0, {}).first);
    }
    for (Value &value : values)
      value = multiplier.decode(value, 0, scaling);
    for (auto [i, value] : llvm::enumerate(values)) {
      to = advance(b, to, width * (i ? 1 : k));
      vectors.store(value, to, {0, 0}, {});
    }
  }

  Index offsetOf(size_t vector) const {
    return vectors.lanes() * static_cast<int64_t>(vector);
  }

  Value sourceAt(Index column) {
    Value source = op.getSource();
    if (storage.empty())
      return advance(b, source, column * strideOf(b, source, 1));
    Index position = storage[2] + column;
    Index inPanel = position & (storage[0] - 1);
    return advance(b, source, (position - inPanel) * storage[1] + inPanel);
  }

  /// A stored vector, and the part of it that holds `k`.
  std::pair<Value, Index> loadStored(Value from, Index k, Index offset,
                                     Value mask) {
    int64_t storedDepth = multiplier.storedDepth();
    return {vectors.load(from, {k / storedDepth, offset},
                         vectors.machine().scalable ? mask : Value()),
            storedDepth > updateDepth ? k % storedDepth : 0};
  }

  std::pair<Value, Index> encode(Value from, Index k, Index count, Index offset,
                                 Value mask) {
    // The last row stands in for those that are missing.
    Values rows;
    for (int64_t i = 0; i < updateDepth; ++i)
      rows.push_back(vectors.loadOrZero(
          from, {i == 0 ? k : k + min(i, count - 1), offset}, mask));
    return {multiplier.encode(rows, count), 0};
  }

  Emitter &b;
  ConvertPanelsOp op;
  Vectors vectors;
  Multiplier multiplier;
  /// The width, spacing and first column of a source in panels.
  Indices storage;
  Index depth;
  Index columns;
  Index width;
  bool decodes;
  /// The values of k in an element of the result.
  int64_t updateDepth;
};
} // namespace

void vectorize(Emitter &b, const Target &target, ConvertPanelsOp op) {
  PanelConverter(b, target, op).emit();
}

/// Long enough for 16-bit elements to fill a register.
static Vectors vectorsAlongRows(Emitter &b, const Target &target) {
  const InstructionSet &machine = target.instructions;
  return {b, target, machine.scalable ? std::min(4U, machine.maxLmul) : 2};
}

static void convertRowByRow(Emitter &b, const Target &target,
                            ConvertRowsOp op) {
  Vectors vectors = vectorsAlongRows(b, target);
  Multiplier multiplier(b, target, vectors, Multiplication::of(op));
  Value from = op.getSource();
  Value to = op.getDestination();
  Index length = sizeOf(b, from, 1);
  emitFor(b, 0, sizeOf(b, from, 0), 1, [&](Index row) {
    Value source = advance(b, from, row * strideOf(b, from, 0));
    Value destination = advance(b, to, row * strideOf(b, to, 0));
    vectors.forEach(0, length, [&](Index k, Value mask) {
      Value values = vectors.load(source, {0, k}, mask);
      if (multiplier.convertsLeft)
        values = multiplier.convertLeft(values);
      vectors.store(values, destination, {0, k}, mask);
    });
    emitFor(b, length, sizeOf(b, to, 1), 1, [&](Index k) {
      // Times the +0 of the weights, only -0 leaves every sum as it is.
      Type element = getElementTypeOrSelf(to);
      TypedAttr zero = element.isInteger() ? b.getZeroAttr(element)
                                           : b.getFloatAttr(element, -0.0);
      memref::StoreOp::create(b, arith::ConstantOp::create(b, zero),
                              destination, valuesOf(b, {0, k}));
    });
  });
}

void vectorize(Emitter &b, const Target &target, ConvertRowsOp op) {
  Value from = op.getSource();
  Value to = op.getDestination();
  Multiplication multiplication = Multiplication::of(op);
  if (!getElementTypeOrSelf(from).isF32() || multiplication.convertsLeft ||
      !hasStride(from, 0, 1) || hasStride(from, 1, 1))
    return convertRowByRow(b, target, op);
  Vectors vectors(b, target, std::min(4U, target.instructions.maxLmul));
  emitIf(
      b, canCopyTransposed(vectors, sizeOf(b, from, 0)),
      [&] {
        copyTransposed(b, vectors, transposeView(b, from),
                       [&](Index k) { return advance(b, to, k); });
      },
      [&] { convertRowByRow(b, target, op); });
}

void vectorize(Emitter &b, const Target &target, InterleaveRowsOp op) {
  Vectors vectors(b, target, 1);
  Multiplier multiplier(b, target, vectors, Multiplication::of(op));
  multiplier.microKernel().asMatrixKernel()->interleave(
      multiplier, op.getSource(), op.getDestination());
}

void vectorize(Emitter &b, const Target &target, RowSumsOp op) {
  Vectors vectors = vectorsAlongRows(b, target);
  Value matrix = op.getMatrix();
  Index depth = sizeOf(b, matrix, 1);
  Index whole = roundDown(depth, vectors.lanes());
  emitFor(b, 0, sizeOf(b, matrix, 0), 1, [&](Index row) {
    Value source = advance(b, matrix, row * strideOf(b, matrix, 0));
    auto add = [&](Index k, Value mask, ValueRange sum) {
      Value values =
          extendTo(b, vectors.loadOrZero(source, {0, k}, mask), b.getI32Type(),
                   Multiplication::of(op).lhsUnsigned);
      return Values{arith::AddIOp::create(b, sum[0], values)};
    };
    Values sum =
        emitFor(b, 0, whole, vectors.lanes(), vectors.zero(b.getI32Type()),
                [&](Index k, ValueRange sum) { return add(k, {}, sum); });
    sum = emitChoice(
        b, whole < depth,
        [&] { return add(whole, vectors.mask(depth - whole), sum); },
        [&] { return sum; });
    Value total =
        vector::ReductionOp::create(b, vector::CombiningKind::ADD, sum[0]);
    memref::StoreOp::create(b, total, op.getSums(), valuesOf(b, {row, 0}));
  });
}

void vectorize(Emitter &b, const Target &target, ColumnSumsOp op) {
  Vectors vectors(b, target, static_cast<int64_t>(op.getGroup()));
  Multiplier multiplier(b, target, vectors, Multiplication::of(op));
  Value panels = op.getPanels();
  Index updates = sizeOf(b, panels, 1);
  Index width = sizeOf(b, panels, 2);
  Index columns = sizeOf(b, op.getSums(), 1);
  bool isStored = getElementTypeOrSelf(panels) == multiplier.storedType();
  emitTiles(
      b, 0, columns, min(width, vectors.lanes()),
      [&](Index column, Index count) {
        // Without scalable vectors, both sides have room for a whole vector.
        Value mask = vectors.machine().scalable ? vectors.mask(count) : Value();
        Index inPanel = column & (width - 1);
        Value panel =
            advance(b, panels, (column - inPanel) * updates + inPanel);
        Values start = emitChoice(
            b, {b, op.getFirst()},
            [&] { return Values{vectors.zero(b.getI32Type())}; },
            [&] {
              return Values{vectors.load(op.getSums(), {0, column}, mask)};
            });
        Values sum =
            emitFor(b, 0, updates, 1, start, [&](Index update, ValueRange sum) {
              Value values = vectors.load(panel, {0, update, 0}, mask);
              if (isStored)
                values = multiplier.decode(values, 0, {});
              return Values{multiplier.accumulate(multiplier.ones(), values,
                                                  sum[0], mask)};
            });
        vectors.store(sum[0], op.getSums(), {0, column}, mask);
      });
}

} // namespace epifuse
