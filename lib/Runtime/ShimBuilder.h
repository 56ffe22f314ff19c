// Generates the functions that Shim.h describes.

#ifndef EPIFUSE_LIB_RUNTIME_SHIMBUILDER_H
#define EPIFUSE_LIB_RUNTIME_SHIMBUILDER_H

#include "epifuse/Driver/Compiler.h"

namespace llvm {
class Module;
} // namespace llvm

namespace epifuse {

/// The object of the functions that `build` adds to an empty module.
llvm::Expected<std::string>
buildObject(const Target &target,
            llvm::function_ref<void(llvm::Module &)> build);

/// `suffix` follows the names of the functions, so that a module can hold the
/// shims of several kernels.
void addShim(llvm::Module &module, const CompiledKernel &kernel,
             llvm::StringRef suffix = "");
/// For callers that have no Signature to work the results' extents out from.
void addResultSizesShim(llvm::Module &module, const CompiledKernel &kernel,
                        llvm::StringRef suffix);

} // namespace epifuse

#endif // EPIFUSE_LIB_RUNTIME_SHIMBUILDER_H
