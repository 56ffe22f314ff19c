// LLVM's JSON parser and MLIR's parser and printer recurse without a limit, so
// text that is too much for the stack or the memory has to be refused before
// they see it.

#ifndef EPIFUSE_SUPPORT_NESTING_H
#define EPIFUSE_SUPPORT_NESTING_H

#include "llvm/ADT/StringRef.h"

namespace epifuse {

struct Nesting {
  /// The most brackets that are open at once. Each operator of an affine
  /// expression counts as one.
  size_t depth = 0;
  /// The same, with MLIR's aliases replaced by what they stand for.
  size_t expandedDepth = 0;
  /// The length of the longest alias so replaced. Those of locations do not
  /// count, since they are never written out.
  uint64_t expandedAliasBytes = 0;
};

/// Removes a string, a comment, a word or a symbol from `text`, which is not
/// empty.
llvm::StringRef takeToken(llvm::StringRef &text);

/// Measures JSON or MLIR, outside of its strings and `//` comments.
Nesting measureNesting(llvm::StringRef text);

} // namespace epifuse

#endif // EPIFUSE_SUPPORT_NESTING_H
