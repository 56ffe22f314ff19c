// Builds the nodes of a graph into a function, with the bodies of local
// functions, the taken branch of each If and the rounds of each loop in their
// place.

#ifndef EPIFUSE_FRONTEND_ONNX_GRAPHBUILDER_H
#define EPIFUSE_FRONTEND_ONNX_GRAPHBUILDER_H

#include "Inputs.h"
#include "Nodes.h"
#include "Ops.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace epifuse::onnx_import {

class GraphBuilder {
public:
  GraphBuilder(const OnnxModel &model, const LocalFunctions &functions,
               const Inputs &inputs, InputShapes &sizes,
               mlir::func::FuncOp function);

  /// Stops at the first that fails.
  llvm::Error addNodes(const Nodes &nodes) { return addNodes(nodes, graph); }
  llvm::Error addResults(llvm::ArrayRef<llvm::StringRef> names);
  /// The graph's values so far, by name.
  const llvm::StringMap<Tensor> &values() const { return graph.tensors; }
  /// What an op has refused, without the place.
  const std::optional<std::string> &problem() const { return build.problem(); }

private:
  /// The names that one graph, branch or call of a function has.
  struct Scope {
    /// What a branch is in.
    Scope *outer = nullptr;
    /// Those of the call.
    Attributes attributes;
    int64_t opset = 0;
    unsigned depth = 0;
    /// How often the loops around it will build it, as far as that is known.
    size_t repeats = 1;
    llvm::StringMap<Tensor> tensors;
    llvm::StringMap<const onnx::TensorProto *> initializers;

    void addInitializers(const onnx::GraphProto &graph);
  };
  using Tensors = llvm::SmallVector<Tensor, 0>;

  void requireNaturalDividend(const onnx::NodeProto &division, Scope &scope);
  llvm::Error addNodes(const Nodes &nodes, Scope &scope);
  llvm::Expected<Tensors> addNode(const onnx::NodeProto &node, Scope &scope,
                                  bool feedsSoftmax);
  size_t countInlined(const onnx::NodeProto &node, unsigned depth);
  llvm::Expected<Tensors> addBody(llvm::Expected<Nodes> nodes, Scope &scope);
  llvm::Expected<Tensors> callFunction(const Call &call,
                                       const LocalFunction &callee,
                                       const Scope &caller);
  /// The graph in the attribute `name`.
  llvm::Expected<Tensors> addSubgraph(const Call &call, llvm::StringRef name,
                                      llvm::ArrayRef<Tensor> inputs,
                                      Scope &outer, size_t rounds = 1);
  llvm::Expected<Tensors> takeBranch(const Call &call, Scope &outer);
  /// These are in Loops.cpp.
  llvm::Expected<Tensors> unrollScan(const Call &call, Scope &outer);
  llvm::Expected<Tensors> unrollLoop(const Call &call, Scope &outer);
  Tensor lookUp(llvm::StringRef name, Scope &scope);
  llvm::Error takeProblem(const llvm::Twine &place) const;

  const OnnxModel &model;
  const LocalFunctions &functions;
  InputShapes &sizes;
  mlir::func::FuncOp function;
  mlir::ImplicitLocOpBuilder builder;
  TensorBuilder build;
  Scope graph;
  size_t inlinedNodes = 0;
  llvm::DenseMap<const LocalFunction *, size_t> functionSizes;
};

} // namespace epifuse::onnx_import

#endif // EPIFUSE_FRONTEND_ONNX_GRAPHBUILDER_H
