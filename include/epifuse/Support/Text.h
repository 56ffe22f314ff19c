// Users' names and paths, in what we print for a terminal or a shell.

#ifndef EPIFUSE_SUPPORT_TEXT_H
#define EPIFUSE_SUPPORT_TEXT_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/StringRef.h"

#include <string>
#include <vector>

namespace epifuse {

/// With `?` for each control character, since a name may hold any bytes.
std::string printable(llvm::StringRef name);

/// What a POSIX shell reads as this one word.
std::string quoteForShell(llvm::StringRef word);

/// A path as a word that no command takes for an option.
std::string quotePath(llvm::StringRef path);

using TableRow = std::vector<std::string>;

/// One printable line for each row, with two spaces before each column. The
/// first `numbers` columns are aligned to the right.
std::vector<std::string> alignColumns(llvm::ArrayRef<TableRow> rows,
                                      size_t numbers = 0);

/// Such as "12.5%". What is not nothing or all is never rounded to that.
std::string describeShare(double part, double whole);

} // namespace epifuse

#endif // EPIFUSE_SUPPORT_TEXT_H
