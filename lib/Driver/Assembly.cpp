#include "Assembly.h"

#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/MC/MCAsmInfo.h"
#include "llvm/Support/Regex.h"
#include "llvm/Target/TargetMachine.h"

#include <array>

using namespace epifuse;
using llvm::StringRef;

namespace {
/// In the order in which they tell the epilogue's path from the others.
enum Kind : uint8_t { Arithmetic, Store, MultiplyAdd, Other, Spill };

struct Statement {
  std::string text;
  Kind kind = Other;
};

struct Block {
  /// As in comments, such as BB4_20.
  StringRef label;
  /// The header of the innermost loop that the block is in.
  StringRef loop;
  bool isInnerHeader = false;
  bool isInDepthLoop = false;
  bool fallsThrough = true;
  llvm::SmallVector<StringRef, 2> targets;
  /// Only those that work on vectors, or on what a target without them sums.
  std::vector<Statement> instructions;
};

/// Finds the way through a function that a full tile takes in the last block of
/// K. It has the most arithmetic, stores and multiply-adds, and the least else.
class FullTilePath {
public:
  explicit FullTilePath(llvm::ArrayRef<Block> blocks)
      : blocks(blocks), nodes(blocks.size()) {
    for (auto [index, block] : llvm::enumerate(blocks))
      indices[block.label] = index;
    visit(0);
  }

  std::vector<const Block *> get() const {
    std::vector<const Block *> path;
    for (std::optional<size_t> at = 0; at; at = nodes[*at].next)
      path.push_back(&blocks[*at]);
    return path;
  }

private:
  struct Node {
    bool isEntered = false;
    bool isDone = false;
    /// Of the best way from here on, by Kind.
    std::array<int, Spill> score = {};
    std::optional<size_t> next;
  };

  void visit(size_t index) {
    const Block &block = blocks[index];
    Node &node = nodes[index];
    node.isEntered = true;
    auto successors = llvm::map_to_vector(
        block.targets, [&](StringRef label) { return indices.lookup(label); });
    if (block.fallsThrough && index + 1 < blocks.size())
      successors.push_back(index + 1);
    for (size_t successor : successors) {
      if (!nodes[successor].isEntered)
        visit(successor);
      // One that is not done is the header of a loop that we are in.
      if (nodes[successor].isDone &&
          (!node.next || nodes[successor].score > node.score)) {
        node.next = successor;
        node.score = nodes[successor].score;
      }
    }
    // What a K loop stores are the weights that it packs.
    for (const Statement &instruction : block.instructions)
      if (instruction.kind >= Other ||
          (instruction.kind == Store && block.isInDepthLoop))
        --node.score[Other];
      else
        node.score[instruction.kind] +=
            instruction.text.starts_with("stp") ? 2 : 1;
    node.isDone = true;
  }

  llvm::ArrayRef<Block> blocks;
  std::vector<Node> nodes;
  llvm::StringMap<size_t> indices;
};
} // namespace

/// Each pattern has alternatives for RISC-V, x86 and Arm.
static Kind kindOf(StringRef text, StringRef comment) {
  static const llvm::Regex multiplyAdd(
      "^(vf?w?macc|vqdot|smt\\.vmadot|mulw? [ast][0-9]|mulw? ra"
      "|vfmadd|vpmaddwd|(\\{vex\\} )?vpdp"
      "|f?mla|fmad|smlal|[su]+(dot|mmla))");
  static const llvm::Regex wholeStore(
      "^(vs(s|ux)?ei?32|vs[1248]r|f?s[whb] "
      "|vmov([ua]ps|dq[ua](32|64)?) %[yz]mm[0-9]+, .*\\("
      "|st1w|st(r|ur|p) [qz])");
  static const llvm::Regex arithmetic(
      "^(vf(r?sub|r?div|add|mul|max|min|sgnj|neg|abs|sqrt|cvt)|vmf"
      "|v(add|sub|mul|div|max|min|sqrt|round|rndscale|cmp[a-z_]*)ps"
      "|v(and|xor)ps .*%[yz]mm"
      "|f(add|sub|mul|div|max|min|abs|neg|sqrt|rint|cm))");
  if (comment.contains("Spill") || comment.contains("Reload"))
    return Spill;
  if (multiplyAdd.match(text))
    return MultiplyAdd;
  if (wholeStore.match(text))
    return Store;
  return arithmetic.match(text) ? Arithmetic : Other;
}

static void readInstruction(Block &block, StringRef code, StringRef comment,
                            bool hasVectors) {
  static const llvm::Regex vector(
      "^vset|[ %{,]([xyz]mm|[vqz])[0-9]+([^_a-z0-9]|$)");
  static const llvm::Regex scalar("^(f|mulw? |s[whb] )");
  StringRef mnemonic = code.split('\t').first;
  block.fallsThrough =
      !llvm::is_contained({"j", "jmp", "b", "ret", "retq"}, mnemonic);
  if (size_t label = code.find(".LBB"); label != StringRef::npos)
    block.targets.push_back(code.substr(label + 2));
  std::string text = code.str();
  llvm::replace(text, '\t', ' ');
  if (hasVectors ? vector.match(text)
                 : scalar.match(text) || kindOf(text, comment) == Spill)
    block.instructions.push_back({text, kindOf(text, comment)});
}

static std::vector<Block> readBlocks(StringRef body, const Target &target) {
  std::string commentMark =
      target.createMachine()->getMCAsmInfo()->getCommentString().str();
  std::vector<Block> blocks(1);
  for (StringRef line : llvm::split(body, '\n')) {
    auto [code, comment] = line.split(commentMark);
    code = code.trim();
    if (code.starts_with(".LBB") || comment.starts_with(" %bb."))
      blocks.push_back({.label = code.substr(2).rtrim(':')});
    Block &block = blocks.back();
    if (comment.contains("Loop Header")) {
      block.loop = block.label;
      block.isInnerHeader = comment.contains("Inner");
    } else if (comment.contains("in Loop: Header=")) {
      block.loop = comment.split('=').second.split(' ').first;
    }
    if (!code.empty() && !code.starts_with(".") && !code.ends_with(":"))
      readInstruction(block, code, comment, target.instructions.lanes > 1);
  }
  return blocks;
}

/// A K loop is an innermost loop with multiply-adds.
static void markDepthLoops(llvm::MutableArrayRef<Block> blocks) {
  llvm::StringSet<> inner;
  llvm::StringSet<> multiplying;
  for (const Block &block : blocks) {
    if (block.isInnerHeader)
      inner.insert(block.loop);
    for (const Statement &instruction : block.instructions)
      if (instruction.kind == MultiplyAdd)
        multiplying.insert(block.loop);
  }
  for (Block &block : blocks)
    block.isInDepthLoop =
        inner.contains(block.loop) && multiplying.contains(block.loop);
}

static std::vector<std::string> findEpilogue(llvm::ArrayRef<Block> blocks) {
  std::vector<std::string> epilogue;
  bool hasBegun = false;
  for (const Block *block : FullTilePath(blocks).get()) {
    hasBegun &= !block->isInDepthLoop;
    for (const Statement &instruction : block->instructions) {
      hasBegun |= instruction.kind == Arithmetic || instruction.kind == Store;
      // The last steps of K may come after the loop.
      if (instruction.kind == MultiplyAdd && !hasBegun)
        epilogue.clear();
      else
        epilogue.push_back(instruction.text);
    }
  }
  return epilogue;
}

std::optional<VariantCode> epifuse::readVariantCode(StringRef assembly,
                                                    StringRef symbol,
                                                    const Target &target) {
  StringRef body = assembly.split(("\n" + symbol + ":").str())
                       .second.split("\n.Lfunc_end")
                       .first;
  if (body.empty())
    return std::nullopt;
  std::vector<Block> blocks = readBlocks(body, target);
  markDepthLoops(blocks);

  VariantCode code = {.epilogue = findEpilogue(blocks)};
  for (const Block &block : blocks)
    for (const Statement &instruction : block.instructions)
      if (instruction.kind == Spill)
        ++(block.isInDepthLoop ? code.spillsInLoops : code.spillsElsewhere);
  return code;
}
