#include "Rewriter.h"

#include "Partition.h"
#include "Work.h"
#include "epifuse/Support/Error.h"

#include "llvm/ADT/Sequence.h"

using namespace llvm;

namespace epifuse::accel {
namespace {

/// What all graphs of a model share.
struct Rewriting {
  const OnnxModel &model;
  OpCompiler &compiler;
  Library &library;
  Acceleration &report;
  Sizes sizes;
  std::vector<Node *> customNodes;
};

struct Replacement {
  CustomOp op;
  Nodes members;
};

class GraphRewriter {
public:
  GraphRewriter(Rewriting &all, Graph &graph, const Values *outer)
      : all(all), graph(graph), values(graph, all.sizes, outer) {}

  /// With `keepsAll`, it only reports the nodes.
  Error run(bool keepsAll);

private:
  Nodes findSurvivors(const DenseSet<const Node *> &members,
                      StringSet<> &needed) const;
  void take(const Subgraph &subgraph, ArrayRef<const Node *> members);
  void reportLeft(const Node &node);
  void addNode(Replacement &replacement);
  void eraseAllBut(const Nodes &survivors, const StringSet<> &needed);

  Rewriting &all;
  Graph &graph;
  Values values;
  Reasons reasons;
  /// The last comes first.
  std::vector<Replacement> replacements;
  DenseSet<const Node *> replaced;
};

} // namespace

/// The nodes that ONNX Runtime has to run once `members` are replaced too.
/// `needed` gets all that they, the ops so far and the outputs read.
Nodes GraphRewriter::findSurvivors(const DenseSet<const Node *> &members,
                                   StringSet<> &needed) const {
  std::vector<std::string> roots;
  for (const onnx::ValueInfoProto &output : graph.proto.output())
    roots.push_back(output.name());
  for (const Replacement &replacement : replacements)
    append_range(roots, replacement.op.inputs);
  Nodes survivors = graph.coneOf(roots, [&](const Node *node) {
    return !members.contains(node) && !replaced.contains(node);
  });
  needed.insert_range(roots);
  for (const Node *node : survivors)
    needed.insert_range(readsOf(*node));
  return survivors;
}

/// All that comes after `members` must have been taken or left, for that tells
/// which of their results are needed.
void GraphRewriter::take(const Subgraph &subgraph,
                         ArrayRef<const Node *> members) {
  DenseSet<const Node *> isMember(from_range, members);
  StringSet<> needed;
  findSurvivors(isMember, needed);
  SubModel sub{graph};
  for (const Node *node : members)
    copy_if(node->output(), std::back_inserter(sub.outputs),
            [&](StringRef name) { return needed.contains(name); });
  sub.nodes = graph.coneOf(sub.outputs, [&](const Node *node) {
    return isMember.contains(node) || subgraph.repeated.contains(node);
  });
  if (sub.nodes.empty())
    return;

  Expected<CustomOp> op = all.compiler.compile(sub, subgraph.types, values);
  if (!op && members.size() == 1) {
    reasons[members.front()] =
        "the compiler refuses it: " + summarize(toString(op.takeError()));
  } else if (!op) {
    consumeError(op.takeError());
    take(subgraph, members.drop_front(members.size() / 2));
    take(subgraph, members.take_front(members.size() / 2));
  } else if (op->kernels.empty()) {
    for (const Node *node : members)
      reasons[node] = "its subgraph has no product";
  } else {
    replacements.push_back({std::move(*op), members.vec()});
    replaced.insert_range(members);
  }
}

void GraphRewriter::reportLeft(const Node &node) {
  if (isOp(&node, "Constant") || graph.constant(node.output(0)))
    return;
  std::string reason = reasons.lookup(&node);
  if (reason.empty())
    reason = "it gives ONNX Runtime a constant or a size";
  std::vector<LeftNodes> &rows = all.report.left;
  auto row = find_if(rows, [&](const LeftNodes &each) {
    return each.opType == node.op_type() && each.reason == reason;
  });
  if (row == rows.end())
    row = rows.insert(
        row,
        {.opType = node.op_type(), .reason = reason, .example = labelOf(node)});
  std::optional<double> work = countMultiplyAdds(node, graph, values);
  ++row->count;
  row->multiplyAdds += work.value_or(0);
  row->isCounted &= work.has_value();
}

void GraphRewriter::addNode(Replacement &replacement) {
  CustomOp &op = replacement.op;
  op.name = "Fused" + std::to_string(all.report.fused.size() + 1);
  all.report.fused.push_back({.op = op.name,
                              .nodes = replacement.members.size(),
                              .products = op.products,
                              .kernels = op.kernels.size(),
                              .multiplyAdds = op.multiplyAdds,
                              .first = labelOf(*replacement.members.front()),
                              .last = labelOf(*replacement.members.back())});
  Node &node = *all.customNodes.emplace_back(graph.proto.add_node());
  node.set_name(replacement.members.front()->name());
  node.set_op_type(op.name);
  node.mutable_input()->Assign(op.inputs.begin(), op.inputs.end());
  node.mutable_output()->Assign(op.outputs.begin(), op.outputs.end());
  all.library.add(std::move(op));
}

/// Of the nodes, only pointers move, so they stay where they are in memory.
void GraphRewriter::eraseAllBut(const Nodes &survivors,
                                const StringSet<> &needed) {
  DenseSet<const Node *> stays(from_range, survivors);
  stays.insert_range(all.customNodes);
  auto &list = *graph.proto.mutable_node();
  int kept = 0;
  for (int position : seq(list.size()))
    if (stays.contains(&list.Get(position)))
      list.SwapElements(kept++, position);
  list.DeleteSubrange(kept, list.size() - kept);

  StringSet<> named = needed;
  for (const onnx::ValueInfoProto &input : graph.proto.input())
    named.insert(input.name());
  auto isGone = [&](const auto &each) { return !named.contains(each.name()); };
  erase_if(*graph.proto.mutable_initializer(), isGone);
  erase_if(*graph.proto.mutable_value_info(), isGone);
}

/// ONNX Runtime cannot infer a shape through a custom op, and needs one for
/// each output that a Scan or a Loop stacks.
static bool stacksUnknownShapes(Node &node) {
  for (onnx::GraphProto *body : subgraphsOf(node)) {
    // A Loop's body first gives the condition and the values that it carries.
    int stacked = isOp(&node, "Scan")   ? 0
                  : isOp(&node, "Loop") ? std::max(body->input_size() - 1, 0)
                                        : body->output_size();
    for (int index = stacked; index < body->output_size(); ++index)
      if (!body->output(index).type().tensor_type().has_shape())
        return true;
    if (any_of(*body->mutable_node(), stacksUnknownShapes))
      return true;
  }
  return false;
}

Error GraphRewriter::run(bool keepsAll) {
  std::vector<std::string> inferred;
  for (Node &node : *graph.proto.mutable_node()) {
    if (StringRef(node.domain()).starts_with(kDomainPrefix))
      return inputError("'" + all.model.path() +
                        "' is already accelerated; give the original model");
    // The importer would unroll a loop, and give tensors for maps and strings.
    if (isOp(&node, "Loop") || isOp(&node, "Scan"))
      reasons[&node] = "only its body is compiled";
    else if (node.op_type() == "ZipMap" ||
             findAttribute(node, "classlabels_strings"))
      reasons[&node] = "no kernel gives maps or strings";
    if (keepsAll)
      append_range(inferred, node.output());
    else if (stacksUnknownShapes(node))
      append_range(inferred, readsOf(node));
  }
  for (const Node *node : graph.coneOf(inferred, [](auto) { return true; }))
    reasons[node] =
        "a Loop or a Scan needs the shape that ONNX Runtime infers "
        "through it; run onnx.shape_inference.infer_shapes on the model";

  std::vector<Subgraph> subgraphs = partition(graph, values, reasons);
  for (const Subgraph &subgraph : reverse(subgraphs))
    take(subgraph, subgraph.members);

  size_t earlierNodes = all.customNodes.size();
  StringSet<> needed;
  for (const Node *survivor : findSurvivors({}, needed)) {
    reportLeft(*survivor);
    Node &node = const_cast<Node &>(*survivor);
    for (onnx::GraphProto *proto : subgraphsOf(node)) {
      Graph inner(all.model, *proto, &graph);
      if (Error error = inner.update())
        return error;
      if (Error error = GraphRewriter(all, inner, &values)
                            .run(keepsAll || stacksUnknownShapes(node)))
        return error;
    }
  }
  if (replacements.empty() && all.customNodes.size() == earlierNodes)
    return Error::success();

  // The inner graphs may now capture less.
  needed.clear();
  Nodes survivors = findSurvivors({}, needed);
  for (Replacement &replacement : reverse(replacements))
    addNode(replacement);
  eraseAllBut(survivors, needed);
  return graph.update();
}

Expected<std::vector<Node *>> rewriteModel(const OnnxModel &model,
                                           OpCompiler &compiler,
                                           Library &library,
                                           Acceleration &report) {
  Graph graph(model, *model.proto().mutable_graph(), nullptr);
  if (Error error = graph.update())
    return error;
  Rewriting all{model, compiler, library, report};
  if (Error error = GraphRewriter(all, graph, nullptr).run(/*keepsAll=*/false))
    return error;
  return all.customNodes;
}

} // namespace epifuse::accel
