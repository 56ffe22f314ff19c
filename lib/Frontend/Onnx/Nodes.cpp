#include "Nodes.h"

#include "Ops.h"
#include "epifuse/Support/Error.h"
#include "epifuse/Support/Messages.h"
#include "epifuse/Support/Text.h"

#include "llvm/ADT/DenseSet.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Path.h"

#include <map>

using namespace llvm;
using onnx::NodeProto;

namespace epifuse::onnx_import {

bool isControlFlow(const NodeProto &node) {
  return is_contained({"If", "Loop", "Scan"}, qualifiedNameOf(node));
}

/// Its inputs, and the names that its branches take from outside.
static SmallVector<StringRef> readsOf(const NodeProto &node) {
  auto reads = to_vector_of<StringRef>(node.input());
  // The values are then ready before the scores, whose steps stay together.
  if (node.op_type() == "MatMul")
    std::ranges::reverse(reads);
  for (const onnx::AttributeProto &attribute : node.attribute()) {
    const onnx::GraphProto &graph = attribute.g();
    SmallVector<StringRef> inner;
    DenseSet<StringRef> own;
    for (const onnx::TensorProto &tensor : graph.initializer())
      own.insert(tensor.name());
    for (const onnx::ValueInfoProto &input : graph.input())
      own.insert(input.name());
    for (const NodeProto &each : graph.node()) {
      inner.append(readsOf(each));
      own.insert_range(each.output());
    }
    for (const onnx::ValueInfoProto &output : graph.output())
      inner.push_back(output.name());
    copy_if(inner, std::back_inserter(reads),
            [&](StringRef name) { return !own.contains(name); });
  }
  return reads;
}

static void findScores(Nodes &nodes) {
  for (const NodeProto *node : reverse(nodes.sorted)) {
    StringRef op = node->op_type();
    if (op == "Softmax" ||
        (nodes.scores.contains(node->output(0)) &&
         is_contained({"Add", "Cast", "CastLike", "Clip", "Div", "Identity",
                       "Max", "Mul", "Reshape", "Sub", "Tanh", "Where"},
                      op)))
      nodes.scores.insert_range(node->input());
  }
}

static bool takesAsShape(StringRef op, size_t input) {
  return is_contained({"ConstantOfShape", "Range"}, op) ||
         (input > 0 &&
          is_contained(
              {"Expand", "Reshape", "Resize", "Slice", "Split", "Tile"}, op)) ||
         (input == 1 && op == "Pad");
}

static void findShapes(Nodes &nodes) {
  for (const NodeProto *node : reverse(nodes.sorted)) {
    StringRef op = node->op_type();
    bool passesOn =
        nodes.shapes.contains(node->output(0)) && op != "Shape" && op != "Size";
    for (auto [index, name] : enumerate(node->input()))
      if (passesOn || takesAsShape(op, index))
        nodes.shapes.insert(name);
  }
}

/// Files need not list their nodes in order: ONNX Runtime sorts them too.
Expected<Nodes> findNodes(const OnnxModel &model, const NodeList &nodes,
                          std::vector<StringRef> outputs) {
  auto damaged = [&](const Twine &problem) {
    return inputError("'" + model.path() + "' is damaged: " + problem);
  };
  StringMap<const NodeProto *> producers;
  for (const NodeProto &node : nodes)
    for (const std::string &name : node.output())
      if (!name.empty() && !producers.try_emplace(name, &node).second)
        return damaged("two nodes give '" + name + "'");

  Nodes found{.outputs = std::move(outputs)};
  DenseMap<const NodeProto *, bool> isDone;
  // The nodes that are being visited, each with what it has yet to read.
  std::vector<std::pair<const NodeProto *, SmallVector<StringRef>>> path;
  auto enter = [&](StringRef name) {
    found.needed.insert(name);
    const NodeProto *node = producers.lookup(name);
    if (!node)
      return true;
    auto [entry, isNew] = isDone.try_emplace(node, false);
    if (isNew)
      path.emplace_back(node, to_vector(reverse(readsOf(*node))));
    return isNew || entry->second;
  };
  for (StringRef output : found.outputs)
    for (enter(output); !path.empty();) {
      auto &[node, reads] = path.back();
      if (reads.empty()) {
        isDone[node] = true;
        found.sorted.push_back(node);
        path.pop_back();
      } else if (StringRef name = reads.pop_back_val(); !enter(name)) {
        return damaged("'" + name + "' depends on itself");
      }
    }
  findScores(found);
  findShapes(found);
  return found;
}

Expected<Nodes> findNodes(const OnnxModel &model, const onnx::GraphProto &graph,
                          ArrayRef<std::string> chosen) {
  std::vector<StringRef> outputs;
  for (const onnx::ValueInfoProto &output : graph.output())
    outputs.emplace_back(output.name());
  for (StringRef name : chosen)
    if (!is_contained(outputs, name))
      return inputError("'" + model.path() + "' has no output '" + name +
                        "'; it gives " +
                        (outputs.empty() ? "none" : listNames(outputs)));
  if (!chosen.empty())
    outputs.assign(chosen.begin(), chosen.end());
  return findNodes(model, graph.node(), std::move(outputs));
}

Error checkSupported(const OnnxModel &model, const Nodes &nodes,
                     const LocalFunctions &functions) {
  std::map<std::string, std::vector<const NodeProto *>> obstacles;
  std::vector<const NodeProto *> all = nodes.sorted;
  DenseSet<const LocalFunction *> called;
  for (size_t next = 0; next < all.size();) {
    const NodeProto *node = all[next++];
    const LocalFunction *function = functions.find(*node);
    if (!function) {
      std::string name = qualifiedNameOf(*node);
      if (!findOp(name) && !isControlFlow(*node))
        obstacles[name].push_back(node);
    } else if (called.insert(function).second) {
      const auto &outputs = function->proto->output();
      Expected<Nodes> body = findNodes(model, function->proto->node(),
                                       {outputs.begin(), outputs.end()});
      if (!body)
        return body.takeError();
      append_range(all, body->sorted);
    }
  }
  if (obstacles.empty())
    return Error::success();
  std::string list;
  for (const auto &[name, found] : obstacles) {
    const NodeProto &first = *found.front();
    list += "\n  " + name + " (" + utostr(found.size()) + "): " +
            (first.name().empty() ? "the node that gives '" + first.output(0)
                                  : "'" + first.name()) +
            (found.size() > 1 ? "' and others" : "'");
  }
  return inputError(
      "'" + model.path() +
      "' has ops that cannot be part of one C function:" + list +
      "\nIf only some outputs need them, choose the others with "
      "--output. To run "
      "it under ONNX Runtime with epifuse's kernels, use:\n"
      "  epifuse accelerate " +
      quotePath(model.path()) + " -o " +
      quotePath((sys::path::stem(model.path()) + "-fast.onnx").str()));
}

} // namespace epifuse::onnx_import
