#include "NodeNames.h"

#include "epifuse/Frontend/OperandNames.h"

#include "mlir/IR/Operation.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/Path.h"

using namespace mlir;

namespace epifuse {

/// Such as "relu at 12", by its column.
static std::string nameToken(StringRef expression, unsigned column) {
  StringRef rest = expression.substr(column - 1);
  StringRef word =
      rest.take_while([](char c) { return llvm::isAlnum(c) || c == '_'; });
  if (word.empty())
    word = rest.take_front(rest.starts_with("**") ? 2 : 1);
  return llvm::formatv("{0} at {1}", word, column);
}

/// Empty for a location that names no node.
static std::string nameOfNode(Location location, const Program &program) {
  // What an ONNX model as a whole needs is located at its file.
  if (auto node = location->findInstanceOf<NameLoc>())
    return node.getName() == program.source ? "" : node.getName().str();
  auto place = location->findInstanceOf<FileLineColLoc>();
  if (!place)
    return "";
  if (!isProgramFile(program))
    return nameToken(program.source, place.getColumn());
  return llvm::formatv("{0}:{1}",
                       llvm::sys::path::filename(place.getFilename()),
                       place.getLine());
}

std::vector<std::string> nameNodes(Operation *step, bool leads,
                                   const Program &program) {
  SmallVector<Location> locations;
  if (leads)
    locations.push_back(step->getLoc());
  // Equal constants are merged, so their locations mean nothing.
  for (Operation &op : step->getRegion(0).front().without_terminator())
    if (!op.hasTrait<OpTrait::ConstantLike>())
      locations.push_back(op.getLoc());
  locations.push_back(step->getLoc());

  std::vector<std::string> names;
  llvm::StringSet<> seen;
  // An activation has become dozens of ops with one location.
  locations.erase(llvm::unique(locations), locations.end());
  for (Location location : locations)
    if (std::string name = nameOfNode(location, program);
        !name.empty() && seen.insert(name).second)
      names.push_back(std::move(name));
  return names;
}

} // namespace epifuse
