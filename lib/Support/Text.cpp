#include "epifuse/Support/Text.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Format.h"
#include "llvm/Support/FormatVariadic.h"

using namespace llvm;

namespace epifuse {

std::string printable(StringRef name) {
  std::string text = name.str();
  std::ranges::replace_if(
      text, [](char c) { return isASCII(c) && !isPrint(c); }, '?');
  return text;
}

std::string quoteForShell(StringRef word) {
  auto isPlain = [](char c) {
    return isAlnum(c) || StringRef("+,-./:=@_").contains(c);
  };
  if (!word.empty() && all_of(word, isPlain))
    return word.str();
  return "'" + join(split(word, '\''), "'\\''") + "'";
}

std::string quotePath(StringRef path) {
  return quoteForShell((path.starts_with("-") ? "./" : "") + path.str());
}

std::vector<std::string> alignColumns(ArrayRef<TableRow> rows, size_t numbers) {
  std::vector<size_t> widths(rows.front().size());
  for (const TableRow &row : rows)
    for (auto [width, cell] : zip_equal(widths, row))
      width = std::max(width, cell.size());
  std::vector<std::string> lines;
  for (const TableRow &row : rows) {
    std::string line;
    raw_string_ostream stream(line);
    for (auto [column, width, cell] : enumerate(widths, row))
      stream << "  "
             << (column < numbers ? right_justify : left_justify)(cell, width);
    lines.push_back(printable(StringRef(line).rtrim(' ')));
  }
  return lines;
}

std::string describeShare(double part, double whole) {
  constexpr double kLeast = 0.1;
  if (part == 0 || part == whole)
    return part == 0 ? "0%" : "100%";
  return formatv("{0:F1}%",
                 std::clamp(100 * part / whole, kLeast, 100 - kLeast));
}

} // namespace epifuse
