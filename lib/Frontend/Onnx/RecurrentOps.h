#ifndef EPIFUSE_LIB_FRONTEND_ONNX_RECURRENTOPS_H
#define EPIFUSE_LIB_FRONTEND_ONNX_RECURRENTOPS_H

#include "Ops.h"

namespace epifuse::onnx_import {

llvm::ArrayRef<Op> recurrentOps();

} // namespace epifuse::onnx_import

#endif // EPIFUSE_LIB_FRONTEND_ONNX_RECURRENTOPS_H
