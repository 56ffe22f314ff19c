// What the compiler made of a program. The plan comes from the compiler's own
// report; spills and the epilogue's instructions are read from the assembly,
// so they show what LLVM really did.

#ifndef EPIFUSE_DRIVER_EXPLAIN_H
#define EPIFUSE_DRIVER_EXPLAIN_H

#include "epifuse/Driver/Compiler.h"

#include "llvm/ADT/StringMap.h"
#include "llvm/Support/JSON.h"

namespace epifuse {

/// What the assembly of one variant shows.
struct VariantCode {
  /// Instructions that store a vector register to the stack or load it back.
  unsigned spillsInLoops = 0;
  unsigned spillsElsewhere = 0;
  /// The vector instructions from complete sums to the stores of a full tile.
  std::vector<std::string> epilogue;
};

struct Explanation {
  std::string source;
  /// An expression's nodes are in plain sight, and a file's are not.
  bool isOfFile = false;
  /// Whether the user has given values of run-time sizes.
  bool hasSizes = false;
  CompiledKernel kernel;
  /// By their functions' symbols.
  llvm::StringMap<VariantCode> variants;
};

llvm::Expected<Explanation> explain(const Program &program,
                                    CompileOptions options);

/// A program of more than a few steps gets one line for each distinct step,
/// unless it is `verbose`.
void print(llvm::raw_ostream &stream, const Explanation &explanation,
           bool verbose);
llvm::json::Value toJSON(const Explanation &explanation);

} // namespace epifuse

#endif // EPIFUSE_DRIVER_EXPLAIN_H
