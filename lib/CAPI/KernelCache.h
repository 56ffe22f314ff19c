// Compilations for this machine, remembered in the process and on disk. An
// entry's key covers the program, its operands' types, the options, the CPU and
// the build of the compiler. A hit never creates an MLIR context. The caller
// holds lockCompiler().

#ifndef EPIFUSE_LIB_CAPI_KERNELCACHE_H
#define EPIFUSE_LIB_CAPI_KERNELCACHE_H

#include "../Runtime/LinkedKernel.h"
#include "epifuse/Frontend/Program.h"
#include "epifuse/Target/Options.h"

namespace epifuse {

struct Request {
  /// It has no constant operands.
  Program program;
  PlanOptions plan;
  /// Of the program's snapshot; empty for an expression.
  std::string fileDigest;
  std::optional<ElementType> quantize = std::nullopt;
  /// The operands whose strides the code takes with the last two swapped. The
  /// signature has their shapes as the program does.
  std::vector<unsigned> transposed = {};
};

/// Compiles only as far as the signature is known.
llvm::Expected<Signature> findSignature(const Request &request);

llvm::Expected<std::shared_ptr<const LinkedKernel>>
findKernel(const Request &request);

} // namespace epifuse

#endif // EPIFUSE_LIB_CAPI_KERNELCACHE_H
