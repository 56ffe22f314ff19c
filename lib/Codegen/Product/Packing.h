// The panels that a product wants its weights in, when they are packed ahead.

#ifndef EPIFUSE_LIB_CODEGEN_PRODUCT_PACKING_H
#define EPIFUSE_LIB_CODEGEN_PRODUCT_PACKING_H

#include "epifuse/Codegen/Emit/PackedFormat.h"

namespace epifuse {

/// Whether a product reads an operand in panels, if it is packed ahead. That
/// holds for weights, and with quantized rows for their scales and zero points.
bool takesPanels(mlir::OpOperand &operand);

/// Fills `panels`, which are as wide as those that `product` has packed ahead.
void emitPanelPacking(Emitter &b, mlir::Operation *product, mlir::Value matrix,
                      mlir::Value panels, bool isWeights);

/// `weights` is such an operand of a product whose instruction is chosen.
PackedLayout panelLayoutOf(mlir::OpOperand &weights);
std::shared_ptr<Packer> createPanelPacker(mlir::OpOperand &weights);

} // namespace epifuse

#endif // EPIFUSE_LIB_CODEGEN_PRODUCT_PACKING_H
