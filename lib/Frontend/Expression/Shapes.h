// NumPy's rules for shapes, applied to an expression. Shapes.cpp has those of
// arithmetic and layers, ViewShapes.cpp and IndexShapes.cpp those of views,
// and WindowShapes.cpp those of convolutions and pools.

#ifndef EPIFUSE_FRONTEND_EXPRESSION_SHAPES_H
#define EPIFUSE_FRONTEND_EXPRESSION_SHAPES_H

#include "../Windows.h"
#include "SizeFacts.h"
#include "Syntax.h"

#include "llvm/ADT/DenseMap.h"

namespace epifuse {

using OperandShapes = std::vector<std::vector<Dimension>>;
using Axes = llvm::SmallVector<int64_t, 4>;

/// What `x[...]` comes to, in the order in which it is done. Each list of axes
/// is sorted, and numbers the axes as they are at that point.
struct IndexPlan {
  struct Cut {
    int64_t axis;
    Extent start;
    Extent count;
    int64_t step = 1;
  };

  llvm::SmallVector<Cut, 1> cuts;
  /// Those that a number has cut down to one position.
  Axes dropped;
  /// Those that the arrays of indices stand for.
  Axes picked;
  /// NumPy moves them to the front unless they are written side by side.
  bool movesToFront = false;
  /// Those that `None` adds.
  Axes added;
};

/// The settings of a convolution or a pool, as numbers.
struct WindowPlan {
  layers::Window window;
  /// Of a pool.
  layers::WindowSize size = {};
  int64_t groups = 1;
};

class ShapeChecker {
public:
  ShapeChecker(const Program &program, const Syntax &syntax)
      : facts(program.operands), program(program), nodes(syntax.nodes) {}

  llvm::Error check();

  SizeFacts facts;
  /// By node. A tuple has none.
  std::vector<SymbolicShape> shapes;
  /// The value of each node that is whole, and where each `arange` starts.
  llvm::DenseMap<unsigned, Extent> wholes;
  /// The axes that a node works along, or for a transposition their new order.
  llvm::DenseMap<unsigned, Axes> axes;
  llvm::DenseMap<unsigned, IndexPlan> plans;
  llvm::DenseMap<unsigned, WindowPlan> windows;

private:
  using Inferred = llvm::Expected<SymbolicShape>;
  using Shape = llvm::ArrayRef<Extent>;

  // These are about the node that is being checked.
  unsigned current() const { return shapes.size(); }
  const Node &node() const { return nodes[current()]; }
  const SymbolicShape &argument(size_t position) const {
    return shapes[node().arguments[position]];
  }

  Inferred infer();
  Inferred broadcast(Shape left, Shape right);
  Inferred broadcastAll(llvm::ArrayRef<unsigned> arrays);
  Inferred multiply(Shape left, Shape right);
  Inferred dequantize(Shape weights, Shape scales, Shape zeros);
  llvm::Error checkGroups(const Extent &rows, const Extent &groups);
  void shareGroups();
  Inferred reduce();
  Inferred normalize();
  Inferred attend();
  Inferred matchHeads(SymbolicShape shape);

  Inferred convolve();
  Inferred pool();
  llvm::Error planWindow(WindowPlan &plan);
  llvm::Expected<Axes> readSetting(const Setting &setting);
  /// An image with a pixel for each place of the window on the first argument.
  Inferred slide(const layers::Window &window, Shape size,
                 const Extent &channels);
  /// The result of a transposed convolution.
  Inferred spread(const layers::Window &window, Shape weights);

  Inferred transpose();
  Inferred permute();
  Inferred concat();
  Inferred reshape();
  Inferred broadcastTo();
  Inferred arange();
  llvm::Expected<Extent> evaluateWhole();
  /// The sizes that the node is given. `wildcard` allows one of them to be -1.
  Inferred listSizes(std::optional<size_t> *wildcard = nullptr);

  Inferred index();
  Extent clampBound(const Subscript &slice, unsigned bound,
                    const Extent &length);
  IndexPlan::Cut cutSlice(const Subscript &slice, int64_t axis,
                          const Extent &length);
  llvm::Expected<IndexPlan::Cut>
  cutPosition(const Subscript &position, int64_t axis, const Extent &length);

  /// The node's axes as positions in `shape`, in the order written; all for
  /// None.
  llvm::Expected<Axes> findAxes(Shape shape);
  llvm::Error error(const llvm::Twine &message) const {
    return errorAt(program.source, node().token, message);
  }
  llvm::Error disagreement(const Extent &left, const Extent &right,
                           llvm::StringRef rule);

  const Program &program;
  llvm::ArrayRef<Node> nodes;
};

llvm::Expected<ShapeChecker> checkShapes(const Program &program,
                                         const Syntax &syntax);

} // namespace epifuse

#endif // EPIFUSE_FRONTEND_EXPRESSION_SHAPES_H
