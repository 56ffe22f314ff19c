// Builds the nodes of an expression, by the rules for types: arithmetic is done
// in i32, or in i64 if it meets one, where the operation has an integer form
// and meets only integers, and otherwise in f32. Only operands, casts and views
// and maximum pools of them have any other type. ArrayNodes.cpp has the
// functions of whole arrays, and WindowNodes.cpp those of windows.

#ifndef EPIFUSE_LIB_FRONTEND_EXPRESSION_NODEBUILDER_H
#define EPIFUSE_LIB_FRONTEND_EXPRESSION_NODEBUILDER_H

#include "../ArrayBuilder.h"
#include "Shapes.h"

namespace epifuse {

struct TypedArray {
  mlir::Value value;
  ElementType type = ElementType::F32;
};

class NodeBuilder {
public:
  NodeBuilder(const Program &program, const Syntax &syntax,
              const ShapeChecker &checked, llvm::ArrayRef<mlir::Value> operands,
              ArrayBuilder &arrays)
      : program(program), nodes(syntax.nodes), checked(checked),
        operands(operands), arrays(arrays) {}

  /// Has the kernel refuse sizes for which `assumption` is false.
  void check(const Assumption &assumption);
  /// Nodes are built in order.
  llvm::Error add(const Node &node);
  /// A node's value, as an array of its own.
  llvm::Expected<TypedArray> result(unsigned node) const;

private:
  unsigned current() const { return values.size(); }
  /// Refuses `quantize` and `dequant`, which have no value of their own.
  llvm::Error checkIsArray(unsigned node) const;
  llvm::Expected<TypedArray> build(const Node &node);
  llvm::Expected<TypedArray> buildElementwise(const Node &node);
  llvm::Expected<TypedArray> buildQuantizedProduct(const Node &node);
  TypedArray buildCast(const Node &node);

  TypedArray buildReduction(const Node &node);
  TypedArray buildLayer(const Node &node);
  llvm::Expected<TypedArray> buildConvolution(const Node &node);
  TypedArray buildPool(const Node &node);
  TypedArray buildView(const Node &node);
  TypedArray buildConcat(const Node &node);
  TypedArray buildArange();
  llvm::Expected<TypedArray> buildIndex(const Node &node);

  /// I32, I64 or F32: what these nodes are computed in when they meet.
  ElementType commonType(llvm::ArrayRef<unsigned> meeting) const;
  /// A node's value for use in arithmetic of `type`, which a whole number
  /// takes.
  llvm::Expected<TypedArray> argumentFor(unsigned node, ElementType type);
  mlir::Value convert(TypedArray array, ElementType type);
  /// A node's value as f32, and null for None.
  mlir::Value asFloat(unsigned node);
  mlir::OpFoldResult sizeOf(const Extent &extent);
  ArrayBuilder::Sizes sizesOf(llvm::ArrayRef<Extent> shape);
  mlir::Value indexOf(const Extent &extent);
  /// `extent` as a scalar of I32, I64 or F32.
  TypedArray numberOf(const Extent &extent, ElementType type);

  const Program &program;
  llvm::ArrayRef<Node> nodes;
  const ShapeChecker &checked;
  llvm::ArrayRef<mlir::Value> operands;
  ArrayBuilder &arrays;
  llvm::SmallVector<TypedArray> values;
};

} // namespace epifuse

#endif // EPIFUSE_LIB_FRONTEND_EXPRESSION_NODEBUILDER_H
