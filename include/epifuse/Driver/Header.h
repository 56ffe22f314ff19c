// The header that declares a kernel to C99 and C++. Of the user's text, only
// the kernel's name and the names of packed operands become identifiers. The
// rest stands in comments, so it cannot meet a macro or a keyword.

#ifndef EPIFUSE_DRIVER_HEADER_H
#define EPIFUSE_DRIVER_HEADER_H

#include "epifuse/Driver/Compiler.h"

#include "llvm/Support/raw_ostream.h"

namespace epifuse {

void writeHeader(llvm::raw_ostream &stream, const Program &program,
                 const CompiledKernel &kernel);

/// Fails unless a C or C++ program can have a function of this name.
llvm::Error checkKernelName(llvm::StringRef name);

} // namespace epifuse

#endif // EPIFUSE_DRIVER_HEADER_H
