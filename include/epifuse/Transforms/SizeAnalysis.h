// Gives every tensor of a function a symbolic shape. Each dimension of an
// argument is a variable of the solver, and each op adds its equations. Solving
// them leaves only the sizes that a caller is free to choose.
//
// An index that the program computes, such as `n / 4`, is a variable too. The
// ops may know more about it than its formula does: a reshape of `n` to
// `n / 4` by 4 promises that there is no remainder. So the formula counts only
// where they leave the index open, and is otherwise checked against them.

#ifndef EPIFUSE_TRANSFORMS_SIZEANALYSIS_H
#define EPIFUSE_TRANSFORMS_SIZEANALYSIS_H

#include "epifuse/Dialect/Step.h"
#include "epifuse/Sizes/Solver.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

namespace epifuse {

mlir::RankedTensorType getTensorType(llvm::ArrayRef<Extent> shape,
                                     mlir::Type elementType);

/// The user's name for an argument, in quotes.
std::string describeArgument(mlir::func::FuncOp function, unsigned number);

class SizeAnalysis {
public:
  struct Problem {
    enum Kind : uint8_t { UnknownOp, UnknownSize, Contradiction };
    Kind kind;
    mlir::Operation *op;
    std::string message;
  };
  struct Equation {
    Extent left, right;
    mlir::Operation *op;
  };

  /// Changes nothing. The function must have one block.
  explicit SizeAnalysis(mlir::func::FuncOp function);

  /// If there is one, nothing else may be asked.
  const std::optional<Problem> &getProblem() const { return problem; }
  /// The equations that hold only for some values of the free sizes.
  llvm::ArrayRef<Equation> getConditions() const { return unsolved; }
  /// The branch that is taken at each `scf.if`.
  llvm::ArrayRef<mlir::Block *> getTakenBranches() const { return branches; }
  /// The user's name for a variable, or "".
  llvm::StringRef getName(unsigned variable) const {
    return solver.nameOf(variable);
  }

  SymbolicShape getShape(mlir::Value value) const;
  /// Must be called for each tensor that is created after the analysis.
  void setShape(mlir::Value value, llvm::ArrayRef<Extent> shape);
  /// Computes a size from the arguments.
  mlir::OpFoldResult materialize(mlir::OpBuilder &builder, mlir::Location loc,
                                 const Extent &size) const;
  llvm::SmallVector<mlir::OpFoldResult>
  materialize(mlir::OpBuilder &builder, mlir::Location loc,
              llvm::ArrayRef<Extent> shape) const;

private:
  /// The argument's dimension that a given variable is the length of.
  struct Origin {
    mlir::BlockArgument argument;
    unsigned dim = 0;
    std::string description;
  };

  void report(Problem::Kind kind, mlir::Operation *op, const llvm::Twine &text);
  std::string describe(const Extent &size) const;
  bool solve(const Equation &equation, bool derives = false);
  void equate(const Extent &left, const Extent &right, mlir::Operation *op);
  Extent getIndex(mlir::OpFoldResult index);
  std::optional<Extent> evaluate(mlir::Operation *op);

  void visitArguments(mlir::func::FuncOp function);
  void visitBlock(mlir::Block &block);
  void visitScalarOp(mlir::Operation *op);
  bool visitTensorOp(mlir::Operation *op);
  void visitLoops(mlir::Operation *op, llvm::ArrayRef<mlir::AffineMap> maps);
  void visitWholeGroups(mlir::Operation *op);
  void visitReshape(mlir::Operation *op);
  void visitConcat(mlir::Operation *op);
  bool visitBroadcastTest(mlir::scf::IfOp op);
  void define(mlir::Value tensor, SymbolicShape shape);
  void retryEquations();
  llvm::SmallVector<Equation> applyFormulas(bool derives);
  void finish(bool derives);

  SizeSolver solver;
  /// By variable. The given ones come first.
  std::vector<Origin> origins;
  llvm::MapVector<mlir::Value, SymbolicShape> shapes;
  llvm::DenseMap<mlir::Value, Extent> indices;
  llvm::DenseSet<mlir::Value> mayBeNegative;
  /// Each computed variable, and its formula.
  llvm::SmallVector<Equation, 0> formulas;
  llvm::SmallVector<Equation, 0> unsolved;
  llvm::SmallVector<mlir::Block *> branches;
  std::optional<Problem> problem;
};

/// The shapes in a function whose sizes are inferred, in terms of the sizes of
/// its Signature.
class InferredShapes {
public:
  /// Reports an error if the function is not in the form that fusion leaves.
  static mlir::FailureOr<InferredShapes> of(mlir::func::FuncOp function);

  SymbolicShape shapeOf(mlir::Value value) const;
  /// The extent of each loop of `step`.
  SymbolicShape extentsOf(StepOpInterface step) const;

private:
  explicit InferredShapes(mlir::func::FuncOp function) : analysis(function) {}

  SizeAnalysis analysis;
  /// What the signature makes of each variable.
  llvm::DenseMap<unsigned, Extent> sizes;
};

} // namespace epifuse

#endif // EPIFUSE_TRANSFORMS_SIZEANALYSIS_H
