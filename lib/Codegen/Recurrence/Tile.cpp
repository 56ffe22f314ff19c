// The loop over time. Threads divide the rows among them where they can, since
// each then goes through all of time without waiting for another. Otherwise
// they divide each product's columns, if that is large enough.

#include "Tile.h"

#include "epifuse/Codegen/Emit/Views.h"
#include "epifuse/Dialect/Loops.h"

#include "mlir/IR/IRMapping.h"

using namespace mlir;

namespace epifuse {

/// With fewer rows for each thread, fetching all the weights from beyond L2
/// costs it more than waiting for the others after each product.
static constexpr int64_t kRowsForThread = 16;

SmallVector<int64_t> staticExtentsOf(StepOpInterface step) {
  SmallVector<int64_t> extents;
  for (auto [array, dimension] : findLoopExtents(step))
    extents.push_back(
        array ? cast<ShapedType>(array.getType()).getDimSize(dimension) : 1);
  return extents;
}

namespace {

class RecurrenceTiler {
public:
  RecurrenceTiler(Emitter &b, RecurrenceOp op, const Target &target,
                  StringRef symbol)
      : b(b), op(op), target(target), symbol(symbol),
        length(extentOf(RecurrenceOp::kTimeLoop)),
        rows(extentOf(RecurrenceOp::kRowLoop)) {}

  void emit() {
    Index weights = countWeights();
    Condition weightsStayNear =
        weights <= target.tuning.l2Bytes / sizeof(float);
    auto splitsRows = [&](Index threads) {
      return rows > 1 &&
             rows >= threads * select(weightsStayNear, 1, kRowsForThread);
    };
    Workload work{.rows = rows,
                  .columns = 1,
                  .depth = length * weights,
                  .taskWork = target.tuning.taskWork()};
    emitIf(b, length > 0, [&] {
      emitSharesOfParts(
          b, symbol, work, splitsRows, [&](const Share &share, Index threads) {
            productThreads = threads;
            emitFor(b, 0, length, 1, [&](Index count) {
              emitCell(op.getReverse() ? length - 1 - count : count, share);
            });
          });
    });
  }

private:
  Index extentOf(unsigned loop) {
    auto [array, dimension] = findLoopExtents(cast<StepOpInterface>(*op))[loop];
    return array ? sizeOf(b, array, dimension) : 1;
  }

  /// These are also the multiply-adds of one row at one point in time.
  Index countWeights() {
    int64_t count = 0;
    for (OpOperand &operand : op->getOpOperands())
      if (cast<StepOpInterface>(*op).getRole(operand) == Role::Weights)
        count += cast<ShapedType>(operand.get().getType()).getNumElements();
    return count;
  }

  /// What the rows of `share` see of `operand` at `time`.
  Value cut(OpOperand &operand, Index time, const Share &share) {
    Value array = operand.get();
    std::optional<unsigned> timeAxis =
        op.findAxis(operand, RecurrenceOp::kTimeLoop);
    std::optional<unsigned> rowAxis =
        op.findAxis(operand, RecurrenceOp::kRowLoop);
    if (!timeAxis && !rowAxis)
      return array;
    Indices sizes = sizesOf(b, array);
    Indices strides = stridesOf(b, array);
    if (timeAxis)
      sizes[*timeAxis] = 1;
    if (rowAxis)
      sizes[*rowAxis] = share.endRow - share.firstRow;
    Index offset = dot({time, share.firstRow},
                       stridesByLoop(op.getIndexingMap(operand), strides));
    return reshapeView(b, advance(b, array, offset), sizes, strides);
  }

  Value takeColumns(Value array, ColumnsOp columns) {
    Indices sizes = sizesOf(b, array);
    Indices strides = stridesOf(b, array);
    sizes.back() = columns.getType().getShape().back();
    Index offset = strides.back() * static_cast<int64_t>(columns.getFirst());
    return reshapeView(b, advance(b, array, offset), sizes, strides);
  }

  void emitCell(Index time, const Share &share) {
    IRMapping arrays;
    for (OpOperand &operand : op->getOpOperands())
      arrays.map(op.getArgumentFor(operand), cut(operand, time, share));
    for (ColumnsOp columns : op.getOps<ColumnsOp>())
      arrays.map(columns.getResult(),
                 takeColumns(arrays.lookup(columns.getSource()), columns));
    SmallVector<StepOpInterface> steps = stepsOf(op);
    for (size_t number : llvm::seq(steps.size())) {
      StepOpInterface step = steps[number];
      emitWithThreads(b, share.scratch, multiplies(step) ? productThreads : 1,
                      [&] {
                        cast<StepOpInterface>(b.clone(*step, arrays))
                            .tile(target, partSymbol(symbol, number));
                      });
    }
  }

  Emitter &b;
  RecurrenceOp op;
  const Target &target;
  StringRef symbol;
  Index length;
  Index rows;
  Index productThreads = 1;
};

} // namespace

void tileRecurrence(RecurrenceOp op, const Target &target, StringRef symbol) {
  Emitter b(op.getLoc(), op);
  RecurrenceTiler(b, op, target, symbol).emit();
  op.erase();
}

} // namespace epifuse
