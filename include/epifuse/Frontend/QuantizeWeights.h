// `--quantize`. It rewrites what a front end has built, so the compiler and the
// scalar reference see the same integers.

#ifndef EPIFUSE_FRONTEND_QUANTIZEWEIGHTS_H
#define EPIFUSE_FRONTEND_QUANTIZEWEIGHTS_H

#include "epifuse/Support/Array.h"

#include <string>
#include <vector>

namespace mlir {
class ModuleOp;
} // namespace mlir

namespace epifuse {

struct QuantizedLayer {
  std::string name;
  int64_t depth = 0;
  int64_t columns = 0;
  /// The norm of the change in the weights, over the norm of the weights.
  double error = 0;
};

struct QuantizedLayers {
  ElementType type = ElementType::I8;
  std::vector<QuantizedLayer> layers;
};

/// Turns each product with a constant matrix of floats into
/// `quantize(x) @ dequant(w, scales)`, where `w` has `type`, which is i8 or i4.
/// Fails if there is no such product.
llvm::Expected<QuantizedLayers> quantizeWeights(mlir::ModuleOp module,
                                                ElementType type);

/// A table, with a line for each layer.
void print(llvm::raw_ostream &stream, const QuantizedLayers &quantized);

} // namespace epifuse

#endif // EPIFUSE_FRONTEND_QUANTIZEWEIGHTS_H
