// Finds the most general types that fit an expression's data, so that one
// kernel serves many calls.
//
// A check on the data gives the equations between the operands' axes, and each
// variable that they leave free becomes a run-time size. With names, though, a
// check has to assume what the data showed: for `x[:, :64]`, that there are 64
// columns. So the general types are checked in turn. Wherever that check fails,
// or assumes what is false of this data, the sizes at fault become static.

#include "../Importers.h"
#include "Shapes.h"
#include "epifuse/Frontend/OperandNames.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/Sequence.h"
#include "llvm/Support/FormatVariadic.h"

using namespace llvm;

namespace epifuse {

/// Gives `program` the solver's sizes. False if they do not fit the data, which
/// can happen where a product is 0 for another reason than the solver found.
static bool applySolution(const SizeSolver &solver, ArrayRef<int64_t> lengths,
                          Program &program) {
  DenseMap<unsigned, unsigned> numbers;
  unsigned variable = 0;
  for (Operand &operand : program.operands)
    for (Dimension &dimension : operand.shape) {
      Extent extent = solver.resolve(Extent::ofSize(variable));
      if (extent.evaluate(lengths) != lengths[variable++])
        return false;
      if (std::optional<unsigned> size = extent.asSize())
        dimension = {
            .name = formatv(
                "S{0}",
                numbers.try_emplace(*size, numbers.size()).first->second)};
      else
        dimension = {.size = extent.value()};
    }
  return true;
}

/// The variables that have to be static before the types of `program` serve the
/// data. Nothing if they do already.
static std::optional<SmallVector<unsigned>>
findObstacle(const Program &program, const Syntax &syntax,
             ArrayRef<int64_t> lengths) {
  ShapeChecker checker(program, syntax);
  bool fails = errorToBool(checker.check());
  for (const Assumption &assumption : checker.facts.assumptions)
    if (assumption.extent.evaluate(lengths) < 0)
      return assumption.extent.sizes();
  return fails ? std::optional(checker.facts.blamed) : std::nullopt;
}

/// Joins the variables that equal the same formula, as the last axes of `y` and
/// `z` do in `x[:, 1:] * y + z`. Equal sizes with two names would be refused.
static void joinEqualVariables(SizeSolver &solver, size_t count,
                               ArrayRef<std::pair<Extent, Extent>> equations) {
  SizeSolver formulas = solver;
  for (const auto &[left, right] : equations)
    formulas.equate(left, right, /*derives=*/true);
  SmallVector<std::pair<Extent, Extent>, 0> distinct;
  for (unsigned variable : seq<unsigned>(count)) {
    Extent size = Extent::ofSize(variable);
    Extent value = formulas.resolve(size);
    const auto *same = find_if(
        distinct, [&](const auto &earlier) { return earlier.second == value; });
    if (same == distinct.end())
      distinct.emplace_back(size, value);
    else
      solver.equate(size, same->first);
  }
}

Expected<OperandShapes> generalizeForExpression(const Program &program) {
  Expected<Syntax> syntax = parseExpression(program);
  if (!syntax)
    return syntax.takeError();
  Expected<ShapeChecker> onData = checkShapes(program, *syntax);
  if (!onData)
    return onData.takeError();

  SizeSolver solver;
  std::vector<int64_t> lengths;
  for (const Operand &operand : program.operands)
    for (const Dimension &dimension : operand.shape) {
      solver.addGiven();
      lengths.push_back(dimension.size);
    }
  Program general = program;
  auto &open = onData->facts.equations;
  for (;;) {
    for (size_t before = 0; before != open.size();) {
      before = open.size();
      erase_if(open, [&](const auto &equation) {
        return solver.equate(equation.first, equation.second) !=
               SizeSolver::Verdict::Open;
      });
    }
    if (!open.empty())
      joinEqualVariables(solver, lengths.size(), open);
    if (!applySolution(solver, lengths, general))
      return shapesOf(program);
    auto obstacle = findObstacle(general, *syntax, lengths);
    if (!obstacle)
      return shapesOf(general);
    if (obstacle->empty())
      return shapesOf(program);
    for (unsigned variable : *obstacle)
      solver.equate(Extent::ofSize(variable), lengths[variable]);
  }
}

Expected<std::vector<Extent>> findAssumptions(const Program &program) {
  Expected<Syntax> syntax = parseExpression(program);
  if (!syntax)
    return syntax.takeError();
  Expected<ShapeChecker> checker = checkShapes(program, *syntax);
  if (!checker)
    return checker.takeError();
  std::vector<Extent> extents;
  for (const Assumption &assumption : checker->facts.assumptions)
    extents.push_back(assumption.extent);
  return extents;
}

} // namespace epifuse
