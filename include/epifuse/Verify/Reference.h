// The oracle that kernels are verified against: the front ends' linalg as plain
// scalar loops. It shares nothing with fusion, tiling or vectorization, so a
// fault in those shows as a difference. It does share the activations, which
// are checked apart against double precision.

#ifndef EPIFUSE_VERIFY_REFERENCE_H
#define EPIFUSE_VERIFY_REFERENCE_H

#include "epifuse/Frontend/Program.h"
#include "epifuse/Support/Signature.h"

#include <string>

namespace epifuse {

struct CompiledKernel;

constexpr llvm::StringLiteral kReferenceSymbol = "epifuse_reference";

/// Each list is in the Signature's order. Arrays are dense and row-major, also
/// where the kernel takes them packed, and a scalar goes by pointer. The caller
/// allocates the results. Operands are not modified. It returns a Status: 7 for
/// sizes that the program does not allow, and 8 for an index out of range. The
/// results are then unwritten.
using ReferenceFunction = int32_t(const int64_t *sizes, void *const *operands,
                                  void *const *results);

/// A host object that defines kReferenceSymbol, a ReferenceFunction. It may
/// call malloc, free, memcpy and memset. `kernel` was compiled from `program`,
/// and gives the signature and the type of quantized weights.
llvm::Expected<std::string> compileReference(const Program &program,
                                             const CompiledKernel &kernel);

} // namespace epifuse

#endif // EPIFUSE_VERIFY_REFERENCE_H
