// Which nodes of a graph, a branch or a function are to be built, and whether
// they can be.

#ifndef EPIFUSE_FRONTEND_ONNX_NODES_H
#define EPIFUSE_FRONTEND_ONNX_NODES_H

#include "LocalFunctions.h"

#include "llvm/ADT/StringSet.h"

namespace epifuse::onnx_import {

using NodeList = google::protobuf::RepeatedPtrField<onnx::NodeProto>;

struct Nodes {
  std::vector<llvm::StringRef> outputs;
  /// Those that the outputs need, each after those that it reads.
  std::vector<const onnx::NodeProto *> sorted;
  /// The values that they read, with the outputs.
  llvm::StringSet<> needed;
  /// The values that reach a softmax through nothing but masks and factors.
  llvm::StringSet<> scores;
  /// The values whose elements some shape is computed from.
  llvm::StringSet<> shapes;
};

llvm::Expected<Nodes> findNodes(const OnnxModel &model, const NodeList &nodes,
                                std::vector<llvm::StringRef> outputs);
/// For the `chosen` outputs of `graph`, or with none for all.
llvm::Expected<Nodes> findNodes(const OnnxModel &model,
                                const onnx::GraphProto &graph,
                                llvm::ArrayRef<std::string> chosen = {});

/// Refuses with a list of all unsupported ops, those in functions too. Only the
/// branch of an If that is taken counts, so it is checked then.
llvm::Error checkSupported(const OnnxModel &model, const Nodes &nodes,
                           const LocalFunctions &functions);

/// If, Loop or Scan.
bool isControlFlow(const onnx::NodeProto &node);

} // namespace epifuse::onnx_import

#endif // EPIFUSE_FRONTEND_ONNX_NODES_H
