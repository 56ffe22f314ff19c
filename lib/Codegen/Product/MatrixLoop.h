// The K loop of a register tile whose micro-kernel is a MatrixKernel.

#ifndef EPIFUSE_LIB_CODEGEN_PRODUCT_MATRIXLOOP_H
#define EPIFUSE_LIB_CODEGEN_PRODUCT_MATRIXLOOP_H

#include "DepthLoop.h"

namespace epifuse {

/// The sums from 0 over the whole depth, by row, then panel, then vector. The
/// first of the loop's rows begins a block of interleaved rows.
Values emitMatrixLoop(const Multiplier &multiplier, const DepthLoop &loop);

/// A part of one group of quantized rows, in whole stored elements.
struct MatrixRun {
  /// The bytes of each row, from the start of the run.
  llvm::ArrayRef<mlir::Value> rows;
  /// The vectors in a row of the tile.
  int64_t across;
  int64_t updates;
  llvm::function_ref<mlir::Value(int64_t element, size_t vector)> loadStored;
};

/// Adds its products to `sums`, which may be null for zeros.
Values addMatrixRun(const Multiplier &multiplier, const MatrixRun &run,
                    llvm::ArrayRef<mlir::Value> sums);

} // namespace epifuse

#endif // EPIFUSE_LIB_CODEGEN_PRODUCT_MATRIXLOOP_H
