// A changed byte nearly always breaks the syntax of a model or a program, and
// then reaches nothing behind the parser. These changes keep the syntax.

#include "Targets.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/LEB128.h"

#include <map>

using llvm::StringRef;

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t most);

namespace epifuse::fuzz {

template <typename Range>
static auto &pickFrom(Range &range, Random &random) {
  return range[random() % range.size()];
}

/// Mostly a small one, and otherwise one beside a power of two.
static int64_t pickNumber(Random &random) {
  if (random() % 4 != 0)
    return static_cast<int64_t>(random() % 12) - 3;
  uint64_t power = uint64_t{1} << (random() % 64);
  return static_cast<int64_t>(power - (random() % 2));
}

void mutateBytes(std::string &bytes, size_t most) {
  size_t size = std::min(bytes.size(), most);
  bytes.resize(most);
  bytes.resize(
      LLVMFuzzerMutate(reinterpret_cast<uint8_t *>(bytes.data()), size, most));
}

/// Numbers, values, operations and other names each replace their own kind.
static char kindOf(StringRef word) {
  if (llvm::isDigit(word.front()))
    return '0';
  if (!llvm::isAlpha(word.front()))
    return word.front();
  return word.contains('.') ? '.' : 'a';
}

static StringRef takeWord(StringRef &text) {
  char first = text.front();
  StringRef rest = text.drop_front();
  if (llvm::isDigit(first))
    rest = rest.drop_while(llvm::isDigit);
  // An `x` stands between the sizes of a type.
  else if (first == '%' || (llvm::isAlpha(first) && first != 'x'))
    rest = rest.drop_while([](char letter) {
      return llvm::isAlnum(letter) || letter == '_' || letter == '.';
    });
  return std::exchange(text, rest).drop_back(rest.size());
}

void mutateWords(std::string &text, Random &random) {
  std::vector<StringRef> words;
  for (StringRef rest = text; !rest.empty();)
    words.push_back(takeWord(rest));
  auto candidates = llvm::to_vector(llvm::make_filter_range(
      words, [](StringRef word) { return llvm::isAlnum(word.back()); }));
  if (candidates.empty())
    return;
  StringRef old = pickFrom(candidates, random);
  llvm::erase_if(candidates,
                 [&](StringRef word) { return kindOf(word) != kindOf(old); });
  std::string fresh = kindOf(old) == '0' ? llvm::itostr(pickNumber(random))
                                         : pickFrom(candidates, random).str();
  // Types still agree after a size or an element type has changed everywhere.
  bool isEverywhere = random() % 2 == 0;
  for (StringRef &word : words)
    if (isEverywhere ? word == old : word.data() == old.data())
      word = fresh;
  text = llvm::join(words, "");
}

namespace {
/// Of protobuf's encoding.
struct Field {
  enum Kind : uint8_t { Varint = 0, Delimited = 2, Fixed32 = 5 };
  Kind kind() const { return static_cast<Kind>(tag % 8); }

  uint64_t tag;
  std::string value;
};
} // namespace

static std::string encodeVarint(uint64_t number) {
  std::string bytes;
  llvm::raw_string_ostream stream(bytes);
  llvm::encodeULEB128(number, stream);
  return bytes;
}

/// None if `bytes` are no message.
static std::vector<Field> splitFields(StringRef bytes) {
  constexpr size_t kLongestVarint = 10;
  const char *error = nullptr;
  auto takeVarint = [&] {
    unsigned length = 0;
    uint64_t number = llvm::decodeULEB128(
        bytes.bytes_begin(), &length,
        bytes.take_front(kLongestVarint).bytes_end(), &error);
    bytes = bytes.substr(length);
    return number;
  };
  std::vector<Field> fields;
  while (!bytes.empty() && !error) {
    Field &field = fields.emplace_back(takeVarint());
    if (field.kind() == Field::Varint) {
      field.value = encodeVarint(takeVarint());
      continue;
    }
    size_t length = field.kind() == Field::Delimited ? takeVarint()
                    : field.kind() == Field::Fixed32 ? 4
                                                     : SIZE_MAX;
    if (length > bytes.size())
      return {};
    field.value = bytes.take_front(length);
    bytes = bytes.drop_front(length);
  }
  return error ? std::vector<Field>() : fields;
}

/// `path` stands for the tags that lead to the message.
static bool mutateMessage(std::string &bytes, Random &random, uint64_t path) {
  constexpr size_t kMostRemembered = 1024;
  // What other inputs have had in each place: nodes, attributes and names.
  static std::map<uint64_t, std::vector<std::string>> seen;

  std::vector<Field> fields = splitFields(bytes);
  if (fields.empty())
    return false;
  // The longer of two fields has more to change.
  Field *field = &pickFrom(fields, random);
  for (int draw = path == 0 ? 8 : 1; draw > 0; --draw)
    if (Field &other = pickFrom(fields, random);
        other.value.size() > field->value.size())
      field = &other;
  path = (path * 257) + field->tag;
  std::vector<std::string> &others = seen[path];
  if (!llvm::is_contained(others, field->value))
    (others.size() < kMostRemembered ? others.emplace_back()
                                     : pickFrom(others, random)) = field->value;

  bool descends = field->kind() == Field::Delimited && random() % 8 != 0;
  if (!descends || !mutateMessage(field->value, random, path)) {
    uint64_t choice = random() % 8;
    auto place = fields.begin() + (field - fields.data());
    if (choice == 0)
      fields.erase(place);
    else if (choice == 1)
      fields.insert(place, {field->tag, pickFrom(others, random)});
    else if (choice < 6 && field->kind() == Field::Varint)
      field->value = encodeVarint(pickNumber(random));
    else if (choice == 2 && field->kind() == Field::Delimited)
      mutateBytes(field->value, field->value.size() + 8);
    else
      field->value = pickFrom(others, random);
  }

  bytes.clear();
  for (const Field &each : fields) {
    bytes += encodeVarint(each.tag);
    if (each.kind() == Field::Delimited)
      bytes += encodeVarint(each.value.size());
    bytes += each.value;
  }
  return true;
}

void mutateFields(std::string &bytes, Random &random) {
  mutateMessage(bytes, random, /*path=*/0);
}

} // namespace epifuse::fuzz
