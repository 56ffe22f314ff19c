// Fusion works on contractions, so an epifuse.grouped_product stands as one
// while it runs. That nest is no valid linalg: its scales have their own extent
// along k, and its body only marks it as a contraction. It becomes an
// epifuse.matmul before the block is verified.

#ifndef EPIFUSE_LIB_TRANSFORMS_TENSOR_GROUPEDPRODUCTS_H
#define EPIFUSE_LIB_TRANSFORMS_TENSOR_GROUPEDPRODUCTS_H

#include "Factor.h"

namespace epifuse {

/// Replaces each grouped product by such a nest, and by the step that quantizes
/// its rows if it asks for that. Equal ones of those steps are merged later.
void expandGroupedProducts(mlir::Block &block);

/// Makes the inputs of such a nest arrays that a product can read, once the
/// views before it are folded.
void settleGroupedInputs(mlir::linalg::GenericOp nest);

/// The factors of such a nest, and nothing for any other op.
std::optional<std::pair<Factor, Factor>>
matchGroupedFactors(mlir::Operation *op);

} // namespace epifuse

#endif // EPIFUSE_LIB_TRANSFORMS_TENSOR_GROUPEDPRODUCTS_H
