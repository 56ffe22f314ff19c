// What SizeAnalysis makes of the solver's verdicts, and of its solution.

#include "epifuse/Dialect/Interface.h"
#include "epifuse/Sizes/Materialize.h"
#include "epifuse/Transforms/SizeAnalysis.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;

namespace epifuse {

RankedTensorType getTensorType(ArrayRef<Extent> shape, Type elementType) {
  return RankedTensorType::get(staticShapeOf(shape), elementType);
}

void SizeAnalysis::report(Problem::Kind kind, Operation *op,
                          const Twine &text) {
  if (!problem)
    problem = {kind, op, text.str()};
}

std::string SizeAnalysis::describe(const Extent &size) const {
  std::string value = solver.resolve(size).describe([&](unsigned variable) {
    return getName(variable).empty() ? "?" : getName(variable).str();
  });
  std::optional<unsigned> variable = size.asSize();
  if (!variable || *variable >= origins.size())
    return value;
  return llvm::formatv("{0} ({1})", value, origins[*variable].description);
}

/// Returns false if the equation has to wait for others, or for run time.
bool SizeAnalysis::solve(const Equation &equation, bool derives) {
  using Verdict = SizeSolver::Verdict;
  Verdict verdict = solver.equate(equation.left, equation.right, derives);
  if (verdict == Verdict::Impossible || verdict == Verdict::NamesDiffer)
    report(Problem::Contradiction, equation.op,
           llvm::formatv("'{0}' needs two sizes to be equal, but one is {1} "
                         "and the other {2}{3}",
                         equation.op->getName(), describe(equation.left),
                         describe(equation.right),
                         verdict == Verdict::NamesDiffer
                             ? "; give both the same name"
                             : ""));
  return verdict != Verdict::Open;
}

void SizeAnalysis::equate(const Extent &left, const Extent &right,
                          Operation *op) {
  Equation equation{left, right, op};
  if (!solve(equation))
    unsolved.push_back(equation);
}

void SizeAnalysis::retryEquations() {
  for (size_t before = 0; before != unsolved.size();) {
    before = unsolved.size();
    llvm::erase_if(unsolved,
                   [&](const Equation &equation) { return solve(equation); });
  }
}

/// Returns the formulas that have to be checked in each call.
SmallVector<SizeAnalysis::Equation> SizeAnalysis::applyFormulas(bool derives) {
  SmallVector<Equation> checks;
  for (const Equation &formula : formulas) {
    Extent found = solver.resolve(formula.left);
    Extent computed = solver.resolve(formula.right);
    // That a quotient is exact is asserted for every size that is one.
    if (floorDivide(found, 1) == computed)
      continue;
    bool mayDecide = derives || !solver.isKnown(found) ||
                     (found.isStatic() && computed.isStatic());
    if (!mayDecide || !solve(formula, derives))
      checks.push_back(formula);
  }
  return checks;
}

void SizeAnalysis::finish(bool derives) {
  retryEquations();
  SmallVector<Equation> checks = applyFormulas(derives);
  retryEquations();

  auto check = [&](const Extent &size, Operation *op) {
    if (size.isFraction())
      report(Problem::Contradiction, op,
             llvm::formatv("'{0}' splits a size that is no multiple of {1}",
                           op->getName(), size.divisor));
    else if (size.isStatic() && size.value() < 0)
      report(
          Problem::Contradiction, op,
          llvm::formatv("a size of '{0}' is {1}", op->getName(), size.value()));
    else if (!size.isValid())
      report(Problem::UnknownSize, op,
             llvm::formatv("a size of '{0}' is too large, or too long a "
                           "formula; the limit is {1} terms and factors",
                           op->getName(), Extent::kMostParts));
    else if (!solver.isKnown(size))
      report(Problem::UnknownSize, op,
             llvm::formatv("a size of '{0}' does not follow from the "
                           "arguments; it may be made of their sizes by sums, "
                           "products, and division by a constant",
                           op->getName()));
  };
  for (auto &[tensor, shape] : shapes)
    if (Operation *op = tensor.getDefiningOp())
      for (const Extent &size : shape)
        check(solver.resolve(size), op);
  for (auto &[left, right, op] : unsolved) {
    left = solver.resolve(left);
    right = solver.resolve(right);
    check(left, op);
    check(right, op);
    if (left.isStatic() || right.isStatic())
      report(Problem::UnknownSize, op,
             llvm::formatv("'{0}' needs a product of run-time sizes to equal a "
                           "static size; give the operands static sizes",
                           op->getName()));
  }
  // A formula in something else than sizes, such as a scalar argument, says
  // nothing.
  for (const auto &[found, computed, op] : checks)
    if (Equation known{solver.resolve(found), solver.resolve(computed), op};
        solver.isKnown(known.left) && solver.isKnown(known.right))
      unsolved.push_back(known);
}

SymbolicShape SizeAnalysis::getShape(Value value) const {
  if (!isa<TensorType>(value.getType()))
    return {};
  SymbolicShape shape = shapes.lookup(value);
  for (Extent &size : shape)
    size = solver.resolve(size);
  return shape;
}

void SizeAnalysis::setShape(Value value, ArrayRef<Extent> shape) {
  shapes[value] = SymbolicShape(shape);
}

OpFoldResult SizeAnalysis::materialize(OpBuilder &builder, Location loc,
                                       const Extent &size) const {
  return epifuse::materialize(builder, loc, size, [&](unsigned variable) {
    const Origin &origin = origins[variable];
    return tensor::DimOp::create(builder, loc, origin.argument, origin.dim);
  });
}

SmallVector<OpFoldResult>
SizeAnalysis::materialize(OpBuilder &builder, Location loc,
                          ArrayRef<Extent> shape) const {
  return llvm::map_to_vector(shape, [&](const Extent &size) {
    return materialize(builder, loc, size);
  });
}

FailureOr<InferredShapes> InferredShapes::of(func::FuncOp function) {
  InferredShapes shapes(function);
  if (const auto &problem = shapes.analysis.getProblem())
    return emitError(problem->op->getLoc())
           << "the sizes of '" << problem->op->getName()
           << "' are not inferred; run the passes up to the fused stage first";
  Signature signature = readSignature(function);
  for (auto [argument, operand] :
       llvm::zip_equal(function.getArguments(), signature.operands))
    for (auto [found, recorded] :
         llvm::zip(shapes.analysis.getShape(argument), operand.shape))
      if (std::optional<unsigned> variable = found.asSize())
        shapes.sizes.try_emplace(*variable, recorded);
  return shapes;
}

SymbolicShape InferredShapes::shapeOf(Value value) const {
  SymbolicShape shape = analysis.getShape(value);
  for (Extent &extent : shape)
    extent = extent.substitute(
        [&](unsigned variable) { return sizes.at(variable); });
  return shape;
}

SymbolicShape InferredShapes::extentsOf(StepOpInterface step) const {
  SymbolicShape extents;
  for (auto [operand, dimension] : findLoopExtents(step))
    extents.push_back(operand ? shapeOf(operand)[dimension] : 1);
  return extents;
}

} // namespace epifuse
