// Builds the function of an expression.

#include "../ArrayBuilder.h"
#include "../Importers.h"
#include "../Operand.h"
#include "NodeBuilder.h"
#include "Shapes.h"
#include "Syntax.h"
#include "epifuse/Dialect/Interface.h"
#include "epifuse/Support/Error.h"
#include "epifuse/Support/Messages.h"

#include "llvm/ADT/StringSet.h"

using namespace mlir;

namespace epifuse {

/// Each operand as an argument of `function` or as a constant.
static SmallVector<Value> valuesOf(ArrayRef<Operand> operands,
                                   func::FuncOp function,
                                   ArrayBuilder &arrays) {
  SmallVector<Value> values;
  unsigned next = 0;
  for (const Operand &operand : operands)
    values.push_back(operand.data ? arrays.constant(*operand.data, operand.name)
                                  : function.getArgument(next++));
  return values;
}

namespace {
struct NamedResult {
  unsigned node;
  std::string name;
};
} // namespace

/// A result goes by its variable, or else by the default `out` or `outN`.
/// Either gets underscores until no operand or earlier result has that name.
/// `--output` then chooses among these names.
static llvm::Expected<std::vector<NamedResult>>
chooseResults(const Program &program, const Syntax &syntax) {
  llvm::StringSet<> taken;
  for (const Operand &operand : program.operands)
    taken.insert(operand.name);
  std::vector<NamedResult> all;
  for (auto [index, result] : enumerate(syntax.results)) {
    std::string name = result.name.empty()
                           ? defaultResultName(index, syntax.results.size())
                           : result.name.str();
    while (!taken.insert(name).second)
      name += '_';
    all.push_back({result.node, name});
  }
  if (program.outputs.empty())
    return all;

  auto names = llvm::map_to_vector(
      all, [](const NamedResult &result) { return StringRef(result.name); });
  std::vector<NamedResult> chosen;
  for (const std::string &name : program.outputs) {
    const StringRef *found = llvm::find(names, name);
    if (found == names.end())
      return inputError("--output names '" + name +
                        "', which is no result; the expression has " +
                        listNames(names));
    chosen.push_back(all[found - names.begin()]);
  }
  return chosen;
}

static llvm::Error checkSizesAreNamed(const Program &program) {
  for (const Operand &operand : program.operands)
    for (const Dimension &dimension : operand.shape)
      if (dimension.name == Dimension::kUnnamed)
        return inputError("operand '" + operand.name +
                          "': an expression's run-time sizes need names, as "
                          "in Mx768xf32, not '?'");
  return llvm::Error::success();
}

ImportedModule importExpression(const Program &program, MLIRContext &context) {
  llvm::Expected<Syntax> syntax = parseExpression(program);
  if (!syntax)
    return syntax.takeError();
  llvm::Expected<std::vector<NamedResult>> chosen =
      chooseResults(program, *syntax);
  if (!chosen)
    return chosen.takeError();
  if (llvm::Error error = checkSizesAreNamed(program))
    return error;
  llvm::Expected<ShapeChecker> checked = checkShapes(program, *syntax);
  if (!checked)
    return checked.takeError();

  auto locate = [&](StringRef token) {
    return FileLineColLoc::get(&context, "expression", 1,
                               token.data() - program.source.data() + 1);
  };
  ImplicitLocOpBuilder builder(locate(program.source), &context);
  OwningOpRef<ModuleOp> module = ModuleOp::create(builder.getLoc());
  func::FuncOp function = createFunction(*module, program.operands);
  Block *body = &function.front();
  builder.setInsertionPointToEnd(body);

  ArrayBuilder arrays(builder);
  SmallVector<Value> operands = valuesOf(program.operands, function, arrays);
  NodeBuilder nodes(program, *syntax, *checked, operands, arrays);
  for (const Assumption &assumption : checked->facts.assumptions) {
    if (assumption.message.empty())
      continue;
    builder.setLoc(locate(assumption.token));
    nodes.check(assumption);
  }
  for (const Node &node : syntax->nodes) {
    builder.setLoc(locate(node.token));
    if (llvm::Error error = nodes.add(node))
      return error;
  }
  SmallVector<Value> results;
  SmallVector<unsigned> unsignedResults;
  for (const NamedResult &result : *chosen) {
    llvm::Expected<TypedArray> array = nodes.result(result.node);
    if (!array)
      return array.takeError();
    if (array->type == ElementType::U8)
      unsignedResults.push_back(results.size());
    results.push_back(array->value);
  }
  func::ReturnOp::create(builder, results);
  function.setType(builder.getFunctionType(body->getArgumentTypes(),
                                           ValueRange(results).getTypes()));
  for (auto [index, result] : llvm::enumerate(*chosen))
    if (result.name != defaultResultName(index, chosen->size()))
      function.setResultAttr(index, kNameAttr,
                             builder.getStringAttr(result.name));
  for (unsigned result : unsignedResults)
    function.setResultAttr(result, kUnsignedAttr, builder.getUnitAttr());
  eraseDeadOps(function);
  return module;
}

} // namespace epifuse
