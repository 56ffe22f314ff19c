// The parts of the user's program that a step computes, by the user's names.

#ifndef EPIFUSE_LIB_DRIVER_NODENAMES_H
#define EPIFUSE_LIB_DRIVER_NODENAMES_H

#include "epifuse/Frontend/Program.h"

#include <string>
#include <vector>

namespace mlir {
class Operation;
} // namespace mlir

namespace epifuse {

/// From the locations of `step` and of the ops in it: an ONNX node's name, an
/// MLIR op's `loc("name")` or else its line, or an expression's token. The
/// step's own comes first if it `leads`, as a product does its epilogue.
std::vector<std::string> nameNodes(mlir::Operation *step, bool leads,
                                   const Program &program);

} // namespace epifuse

#endif // EPIFUSE_LIB_DRIVER_NODENAMES_H
