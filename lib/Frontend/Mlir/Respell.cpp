#include "Foreign.h"
#include "epifuse/Support/Nesting.h"

#include "llvm/ADT/StringSwitch.h"

using llvm::StringRef;

namespace epifuse {

/// Whether the op that `text` is the rest of ends in `: TYPE to TYPE`.
static bool hasBothTypes(StringRef text) {
  int depth = 0;
  bool hasColon = false;
  bool hasType = false;
  while (!text.empty()) {
    StringRef token = takeToken(text);
    if (token.size() == 1) {
      hasColon |= depth == 0 && token == ":";
      depth +=
          StringRef("<([{").contains(token) - StringRef(">)]}").contains(token);
    } else if (hasColon && depth == 0 && !token.starts_with("//")) {
      if (hasType)
        return token == "to";
      hasType = true;
    }
  }
  return false;
}

/// The new name of the op `name`, which `rest` follows, or `name` itself.
static StringRef respell(StringRef name, StringRef rest) {
  constexpr size_t kLongestHead = 1024;
  StringRef head = rest.take_front(kLongestHead);
  if (name == "tensor.expand_shape" || name == "memref.expand_shape")
    return head.split(':').first.contains("output_shape")
               ? name
               : "older.expand_shape";
  if (name == "bufferization.to_tensor")
    return hasBothTypes(head) ? name : "older.to_tensor";
  if (name == "bufferization.to_memref")
    return hasBothTypes(head) ? "bufferization.to_buffer" : "older.to_memref";

  return llvm::StringSwitch<StringRef>(name)
      .Case("util.func", "func.func")
      .Case("util.call", "func.call")
      .Case("util.return", "func.return")
      .Case("util.unfoldable_constant", "arith.constant")
      .Case("flow.tensor.constant", "arith.constant")
      .Case("arith.maxf", "arith.maximumf")
      .Case("arith.minf", "arith.minimumf")
      .Case("linalg.elemwise_unary", "older.elemwise")
      .Case("linalg.elemwise_binary", "older.elemwise")
      .Case("linalg.matmul_transpose_a",
            "linalg.matmul indexing_maps = [affine_map<(m, n, k) -> (k, m)>, "
            "affine_map<(m, n, k) -> (k, n)>, "
            "affine_map<(m, n, k) -> (m, n)>]")
      .Case("linalg.matmul_transpose_b",
            "linalg.matmul indexing_maps = [affine_map<(m, n, k) -> (m, k)>, "
            "affine_map<(m, n, k) -> (n, k)>, "
            "affine_map<(m, n, k) -> (m, n)>]")
      .Case("linalg.batch_matmul_transpose_a",
            "linalg.batch_matmul indexing_maps = ["
            "affine_map<(b, m, n, k) -> (b, k, m)>, "
            "affine_map<(b, m, n, k) -> (b, k, n)>, "
            "affine_map<(b, m, n, k) -> (b, m, n)>]")
      .Case("linalg.batch_matmul_transpose_b",
            "linalg.batch_matmul indexing_maps = ["
            "affine_map<(b, m, n, k) -> (b, m, k)>, "
            "affine_map<(b, m, n, k) -> (b, n, k)>, "
            "affine_map<(b, m, n, k) -> (b, m, n)>]")
      .Default(name);
}

std::string respellOps(StringRef text) {
  std::string respelled;
  respelled.reserve(text.size());
  while (!text.empty()) {
    StringRef token = takeToken(text);
    respelled += token.size() > 1 ? respell(token, text) : token;
  }
  return respelled;
}

} // namespace epifuse
