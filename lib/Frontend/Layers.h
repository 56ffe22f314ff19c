// Reductions and the layers that are made of them, as docs/numerics.md defines
// them. Every front end builds these same ops, so a softmax has the same bits
// whichever way it comes. Floats are f32 here; the caller converts.

#ifndef EPIFUSE_FRONTEND_LAYERS_H
#define EPIFUSE_FRONTEND_LAYERS_H

#include "ArrayBuilder.h"

namespace epifuse::layers {

/// These remove `axes`, which are sorted. The elements are f32, i32 or i64. The
/// extrema propagate NaN, and give the type's limit where there is no element.
mlir::Value sum(ArrayBuilder &arrays, mlir::Value x,
                llvm::ArrayRef<int64_t> axes);
mlir::Value max(ArrayBuilder &arrays, mlir::Value x,
                llvm::ArrayRef<int64_t> axes);
mlir::Value min(ArrayBuilder &arrays, mlir::Value x,
                llvm::ArrayRef<int64_t> axes);
/// Of floats.
mlir::Value mean(ArrayBuilder &arrays, mlir::Value x,
                 llvm::ArrayRef<int64_t> axes);

enum class Extremum : uint8_t { Greatest, Least };
/// The i64 position of the first extremum or NaN along `axis`, or of the last.
mlir::Value findExtremum(ArrayBuilder &arrays, mlir::Value x, int64_t axis,
                         Extremum which, bool takesLast = false);

mlir::Value softmax(ArrayBuilder &arrays, mlir::Value x, int64_t axis);
mlir::Value logSoftmax(ArrayBuilder &arrays, mlir::Value x, int64_t axis);

/// Over the last axis. `gain` and `bias` broadcast, and may be null.
mlir::Value layerNorm(ArrayBuilder &arrays, mlir::Value x, mlir::Value gain,
                      mlir::Value bias, mlir::Value epsilon);
mlir::Value rmsNorm(ArrayBuilder &arrays, mlir::Value x, mlir::Value gain,
                    mlir::Value epsilon);

/// Repeats each head of `x`, which is [..., heads, rows, depth], `times` times.
/// The products that read the result read `x` itself.
mlir::Value repeatHeads(ArrayBuilder &arrays, mlir::Value x, int64_t times);

struct Attention {
  /// [..., heads, rows, depth]. Where the heads differ, their counts are
  /// static.
  mlir::Value queries, keys, values;
  /// These may be null.
  mlir::Value mask, scale;
  bool isCausal = false;
};
mlir::Value attend(ArrayBuilder &arrays, const Attention &attention);

} // namespace epifuse::layers

#endif // EPIFUSE_FRONTEND_LAYERS_H
