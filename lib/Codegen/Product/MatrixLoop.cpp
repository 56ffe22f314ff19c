#include "MatrixLoop.h"

#include "MatrixKernel.h"
#include "epifuse/Codegen/Emit/Registers.h"
#include "epifuse/Codegen/Emit/Views.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;

namespace epifuse {

namespace {
/// The sums of a tile go by block of rows, and then by block of columns.
class BlockTile {
public:
  BlockTile(const Multiplier &multiplier, int64_t rows, int64_t across)
      : b(multiplier.b), vectors(multiplier.vectors), multiplier(multiplier),
        kernel(*multiplier.microKernel().asMatrixKernel()), rows(rows),
        blockRows(kernel.blockRows()),
        down(llvm::divideCeilSigned(rows, blockRows)), across(across),
        registers(across * vectors.lmul()) {}

protected:
  /// The rows of what `add` makes of blocks of zeros.
  Values sumBlocks(function_ref<Values(Values, bool spreads)> add) {
    Vectors block(b, multiplier.target, blockRows / 2);
    Values zeros(down * 2 * registers, block.zero(b.getI32Type()));
    return toRows(emitChoice(
        b, kernel.spreadsRows(multiplier), [&] { return add(zeros, true); },
        [&] { return add(zeros, false); }));
  }

  void multiply(Values &sums, ArrayRef<Value> lefts, int64_t firstRow,
                ArrayRef<Value> columns, int64_t firstColumn) {
    SmallVector<Value *> slots;
    for (int64_t i = 0; i < std::ssize(lefts); ++i)
      for (int64_t j = 0; j < std::ssize(columns); ++j)
        slots.push_back(
            &sums[(firstRow + i) * 2 * registers + firstColumn + j]);
    Values before(llvm::make_pointee_range(slots));
    llvm::copy(kernel.multiply(multiplier, lefts, columns, before),
               llvm::make_pointee_range(slots).begin());
    vectors.keepOrder();
  }

  Values toRows(ArrayRef<Value> blocks) {
    Values sums(down * blockRows * across);
    for (int64_t block = 0; block < down; ++block)
      for (int64_t vector = 0; vector < across; ++vector) {
        SmallVector<Values> parts(blockRows);
        for (int64_t part = 0; part < vectors.lmul(); ++part) {
          Values split = kernel.splitRows(multiplier, blocks[0], blocks[1]);
          blocks = blocks.drop_front(2);
          for (int64_t row = 0; row < blockRows; ++row)
            parts[row].push_back(split[row]);
        }
        for (int64_t row = 0; row < blockRows; ++row)
          sums[(block * blockRows + row) * across + vector] =
              concatenate(b, vectors.typeOf(b.getI32Type()), parts[row]);
      }
    sums.truncate(rows * across);
    return sums;
  }

  Emitter &b;
  const Vectors &vectors;
  const Multiplier &multiplier;
  const MatrixKernel &kernel;
  int64_t rows;
  int64_t blockRows;
  /// The blocks in a column of the tile.
  int64_t down;
  /// The vectors in a row of the tile, and their registers.
  int64_t across;
  int64_t registers;
};

/// A round of the loop takes MatrixKernel::kDepth values of k.
class MatrixLoopEmitter : BlockTile {
public:
  MatrixLoopEmitter(const Multiplier &multiplier, const DepthLoop &loop)
      : BlockTile(multiplier, std::ssize(loop.rows),
                  std::ssize(loop.panels) * std::ssize(loop.masks) -
                      loop.missing),
        loop(loop) {
    for (int64_t number = 0; number < registers; ++number)
      columns.push_back(columnOf(number));
  }

  Values emit() {
    if (rows == 1 && kernel.hasDotProducts())
      return repeat(
          Values(across, vectors.zero(b.getI32Type())),
          [&](Values sums) { return addDotProducts(std::move(sums)); });
    return sumBlocks([&](Values zeros, bool spreads) {
      return repeat(std::move(zeros), [&](Values sums) {
        return addBlocks(std::move(sums), spreads);
      });
    });
  }

private:
  /// Runs `round` with `views` at each position along K.
  Values repeat(Values carried, function_ref<Values(Values)> round) {
    size_t sums = carried.size();
    int64_t whole = MatrixKernel::kDepth / multiplier.updateDepth();
    Indices moves(down, blockRows * whole);
    for (int64_t block = 0; block < down; ++block)
      carried.push_back(loop.rows[block * blockRows]);
    for (Value panel : loop.panels) {
      carried.push_back(panel);
      moves.push_back(strideOf(b, panel, 0) * whole);
    }
    for (Value stream : loop.ahead) {
      carried.push_back(stream);
      moves.push_back(strideOf(b, stream, 0));
    }

    auto runRound = [&](ValueRange state, int64_t count) {
      views = state.drop_front(sums);
      updates = count;
      return round(state.take_front(sums));
    };
    carried = emitFor(b, 0, loop.depth / whole, 1, carried,
                      [&](Index, ValueRange state) {
                        for (Value stream : state.take_back(loop.ahead.size()))
                          vectors.prefetch(stream, 0);
                        Values next = runRound(state, whole);
                        for (auto [view, move] : llvm::zip_equal(views, moves))
                          next.push_back(advance(b, view, move));
                        return next;
                      });
    return emitChoice(
        b, Condition(whole > 1) && (loop.depth & 1) > 0,
        [&] { return runRound(carried, 1); },
        [&] { return Values(ArrayRef(carried).take_front(sums)); });
  }

  /// Where register `number` of a row begins in its panel. One that has no
  /// columns may stand for the first.
  Index columnOf(int64_t number) {
    int64_t inPanel = number / vectors.lmul() % std::ssize(loop.masks);
    Index inVector =
        emitLanes(b, multiplier.target, 1) * (number % vectors.lmul());
    Index column = vectors.lanes() * inPanel + inVector;
    Value mask = loop.masks[inPanel];
    if (!mask || !kernel.loadsWholeRegisters())
      return column;
    Index count(b, mask.getDefiningOp<vector::CreateMaskOp>().getOperand(0));
    return select(inVector < count, column, 0);
  }

  MatrixKernel::Weights weightsOf(int64_t number) {
    int64_t vector = number / vectors.lmul();
    return {.panel = views[down + vector / std::ssize(loop.masks)],
            .column = columns[number],
            .mask = loop.masks[vector % std::ssize(loop.masks)],
            .updates = updates};
  }

  Values addDotProducts(Values sums) {
    for (int64_t update = 0; update < updates; ++update) {
      Value left = memref::LoadOp::create(b, views[0], Index(update).get(b));
      for (int64_t vector = 0; vector < across; ++vector) {
        MatrixKernel::Weights at = weightsOf(vector);
        sums[vector] = multiplier.accumulate(
            left, vectors.load(at.panel, {update, at.column}, at.mask),
            sums[vector], at.mask);
      }
      vectors.keepOrder();
    }
    return sums;
  }

  /// Holds whichever operand takes fewer registers, and streams the other.
  Values addBlocks(Values sums, bool spreads) {
    auto loadRows = [&](int64_t block) {
      Value loaded = loadFrom(b, views[block], kernel.loadedRows(multiplier));
      return kernel.rowOperand(multiplier, loaded, spreads);
    };
    auto loadColumns = [&](int64_t number) {
      return kernel.loadColumns(multiplier, weightsOf(number));
    };

    Values held;
    if (2 * registers <= down) {
      for (int64_t number = 0; number < registers; ++number)
        llvm::append_range(held, loadColumns(number));
      for (int64_t block = 0; block < down; ++block)
        multiply(sums, loadRows(block), block, held, 0);
      return sums;
    }
    for (int64_t block = 0; block < down; ++block)
      held.push_back(loadRows(block));
    for (int64_t number = 0; number < registers; ++number)
      multiply(sums, held, 0, loadColumns(number), 2 * number);
    return sums;
  }

  const DepthLoop &loop;
  Indices columns;
  /// In the current round: the blocks of rows, the panels and the streams to
  /// prefetch; and the updates that the round has.
  Values views;
  int64_t updates = 0;
};

class MatrixRunEmitter : BlockTile {
public:
  MatrixRunEmitter(const Multiplier &multiplier, const MatrixRun &run)
      : BlockTile(multiplier, std::ssize(run.rows), run.across), run(run) {}

  Values emit() {
    return sumBlocks([&](Values sums, bool spreads) {
      int64_t parts = multiplier.storedDepth() / MatrixKernel::kDepth;
      Values stored(across);
      for (int64_t update = 0; update < run.updates; ++update) {
        Values lefts;
        for (int64_t block = 0; block < down; ++block)
          lefts.push_back(gatherRows(block, update, spreads));
        for (int64_t vector = 0; vector < across; ++vector) {
          if (update % parts == 0)
            stored[vector] = run.loadStored(update / parts, vector);
          Values columns =
              registersOf(multiplier.unpack(stored[vector], update % parts));
          multiply(sums, lefts, 0, columns, vector * std::ssize(columns));
        }
      }
      return sums;
    });
  }

private:
  Value gatherRows(int64_t block, int64_t update, bool spreads) {
    auto bytes = VectorType::get(MatrixKernel::kDepth, b.getI8Type());
    Values parts;
    for (Value row :
         run.rows.drop_front(block * blockRows).take_front(blockRows))
      parts.push_back(
          loadFrom(b, advance(b, row, update * MatrixKernel::kDepth), bytes));
    return kernel.rowOperand(
        multiplier, concatenate(b, kernel.loadedRows(multiplier), parts),
        spreads);
  }

  Values registersOf(Value weights) {
    Values parts{reinterpret(b, weights, b.getI8Type())};
    while (std::ssize(parts) < 2 * vectors.lmul())
      for (Value part : std::exchange(parts, {}))
        llvm::append_range(parts, halvesOf(b, part));
    return parts;
  }

  const MatrixRun &run;
};
} // namespace

Values addMatrixRun(const Multiplier &multiplier, const MatrixRun &run,
                    ArrayRef<Value> sums) {
  Values products = MatrixRunEmitter(multiplier, run).emit();
  for (auto [product, sum] : llvm::zip_equal(products, sums))
    if (sum)
      product = arith::AddIOp::create(multiplier.b, product, sum);
  return products;
}

Values emitMatrixLoop(const Multiplier &multiplier, const DepthLoop &loop) {
  return MatrixLoopEmitter(multiplier, loop).emit();
}

} // namespace epifuse
