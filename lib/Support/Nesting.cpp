#include "epifuse/Support/Nesting.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/Support/MathExtras.h"

#include <algorithm>

using namespace llvm;

namespace epifuse {

/// `text` follows an opening quote. Returns what follows the closing one.
static StringRef skipString(StringRef text) {
  for (;;) {
    text = text.substr(text.find_first_of("\"\\"));
    if (!text.starts_with("\\"))
      return text.substr(1);
    text = text.substr(2);
  }
}

StringRef takeToken(StringRef &text) {
  StringRef start = text;
  if (text.consume_front("\""))
    text = skipString(text);
  else if (text.starts_with("//"))
    text = text.substr(text.find_first_of("\r\n"));
  else if (isAlpha(text.front()) || StringRef("#!%@^_").contains(text.front()))
    text = text.drop_front().drop_while([](char letter) {
      return isAlnum(letter) || StringRef("_$.").contains(letter);
    });
  else if (!text.consume_front("->") && !text.consume_front("<="))
    text = text.drop_front();
  return start.drop_back(text.size());
}

namespace {
class NestingMeter {
public:
  Nesting measure(StringRef text);

private:
  struct Level {
    char closing;
    /// The depth inside it, before any operator.
    size_t depth;
  };
  struct Alias {
    size_t depth = 0;
    uint64_t bytes = 0;
  };

  void follow(StringRef token);
  void addToDefinition(StringRef token, Alias expansion);

  SmallVector<Level> open = {{'\0', 0}};
  size_t depth = 0;
  StringMap<Alias> aliases;
  /// The alias whose definition this is, if any.
  Alias *defined = nullptr;
  bool definesLocation = false;
  Nesting most;
};
} // namespace

void NestingMeter::follow(StringRef token) {
  constexpr StringLiteral kOpening = "([{<";
  constexpr StringLiteral kClosing = ")]}>";
  if (size_t kind = kOpening.find(token.front());
      kind != StringRef::npos && token.size() == 1) {
    open.push_back({kClosing[kind], ++depth});
  } else if (token.front() == open.back().closing && open.size() > 1) {
    depth = open.pop_back_val().depth - 1;
  } else if (is_contained<StringRef>({",", ":", "="}, token)) {
    depth = open.back().depth;
  } else if (is_contained<StringRef>(
                 {"+", "-", "*", "mod", "floordiv", "ceildiv"}, token)) {
    ++depth;
  }
}

void NestingMeter::addToDefinition(StringRef token, Alias expansion) {
  if (defined->bytes == 0)
    definesLocation = token == "loc";
  defined->depth = std::max(defined->depth, depth + expansion.depth);
  defined->bytes =
      SaturatingAdd<uint64_t>(defined->bytes, expansion.bytes, token.size());
  if (!definesLocation)
    most.expandedAliasBytes = std::max(most.expandedAliasBytes, defined->bytes);
}

Nesting NestingMeter::measure(StringRef text) {
  while (!text.empty()) {
    StringRef token = takeToken(text);
    bool isOutermost = open.size() == 1;
    // A definition ends with the line that closes its brackets.
    if (token == "\n" && isOutermost && defined && defined->bytes > 0)
      defined = nullptr;
    if (isSpace(token.front()) || token.starts_with("//"))
      continue;
    bool isAlias = token.front() == '#' || token.front() == '!';
    if (isAlias && isOutermost && text.ltrim().starts_with("=")) {
      text = text.ltrim().drop_front();
      defined = &aliases[token];
      continue;
    }
    follow(token);
    Alias expansion = isAlias ? aliases.lookup(token) : Alias();
    if (defined)
      addToDefinition(token, expansion);
    most.depth = std::max(most.depth, depth);
    most.expandedDepth = std::max(most.expandedDepth, depth + expansion.depth);
  }
  return most;
}

Nesting measureNesting(StringRef text) { return NestingMeter().measure(text); }

} // namespace epifuse
