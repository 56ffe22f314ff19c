// Products with weights that are quantized in groups along K, as
// docs/numerics.md defines them. Every front end builds these same ops.

#ifndef EPIFUSE_FRONTEND_QUANTIZED_H
#define EPIFUSE_FRONTEND_QUANTIZED_H

#include "ArrayBuilder.h"

namespace epifuse::layers {

/// On a product that corrects a quantized one, and must not be rounded itself.
constexpr llvm::StringLiteral kKeepsFloatsAttr = "epifuse.keeps_floats";

/// Weights that stand for `(values - zeroPoints) * scales`.
struct QuantizedWeights {
  /// K x N integers of four or eight bits, or a batch of such matrices.
  mlir::Value values;
  /// Floats: N, or G x N with the batch axes of `values`.
  mlir::Value scales;
  /// Null, a scalar, N, or as many as `scales`. They are i32, or else have four
  /// or eight bits and are read with the sign of `values`.
  mlir::Value zeroPoints = nullptr;
  bool isUnsigned = false;
  /// The rows of each group but the last, which may have fewer. With 0, G must
  /// divide K. The kernel checks either.
  int64_t group = 0;
};

/// What happens to the left matrix of such a product.
enum class Activations : uint8_t {
  /// `x @ dequant(...)`: the chain of multiply-adds in f32.
  Floats,
  /// `quantize(x) @ dequant(...)`: eight bits, and integer sums in each group.
  Quantized,
};

/// numpy.matmul, in f32, of `x`, which has floats of any type.
mlir::Value multiplyQuantized(ArrayBuilder &arrays, mlir::Value x,
                              const QuantizedWeights &weights,
                              Activations activations);

} // namespace epifuse::layers

#endif // EPIFUSE_FRONTEND_QUANTIZED_H
