// The ops of ForeignOps.td.

#ifndef EPIFUSE_LIB_FRONTEND_MLIR_FOREIGNOPS_H
#define EPIFUSE_LIB_FRONTEND_MLIR_FOREIGNOPS_H

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

#define GET_OP_CLASSES
#include "ForeignOps.h.inc"

#endif // EPIFUSE_LIB_FRONTEND_MLIR_FOREIGNOPS_H
