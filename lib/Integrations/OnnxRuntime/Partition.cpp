#include "Partition.h"

#include "SubModel.h"

using namespace llvm;

namespace epifuse::accel {
namespace {

struct Round {
  Nodes accepted;
  /// With the repeated nodes of earlier rounds that they rest on.
  Nodes built;
  /// The refused nodes that depend on no other refused one.
  Nodes frontier;
  Reasons refusals;
  OnnxTrace trace;
  bool hasGuesses = false;
};

class Partitioner {
public:
  Partitioner(const Graph &graph, Values &values, Reasons &reasons);

  std::vector<Subgraph> run();

private:
  std::string checkInputs(const Node &node);
  void withdrawRefused(Round &round);
  Round offer(Guess guess);
  Subgraph conclude(const Round &round);

  const Graph &graph;
  Values &values;
  Reasons &reasons;
  Nodes pending;
  DenseSet<const Node *> isPending;
  DenseSet<const Node *> repeated;
  /// Whether the importer takes an input, by its element type and rank.
  DenseMap<std::pair<int32_t, size_t>, bool> takesInput;
};

} // namespace

static std::vector<std::string> outputsOf(const Nodes &nodes) {
  std::vector<std::string> names;
  for (const Node *node : nodes)
    append_range(names, node->output());
  std::erase(names, "");
  return names;
}

Partitioner::Partitioner(const Graph &graph, Values &values, Reasons &reasons)
    : graph(graph), values(values), reasons(reasons) {
  std::vector<std::string> outputs;
  for (const onnx::ValueInfoProto &output : graph.proto.output())
    outputs.push_back(output.name());
  pending = graph.coneOf(outputs, [&](const Node *node) {
    return node->output().empty() || !graph.constant(node->output(0));
  });
  isPending.insert_range(pending);
}

/// An input that the importer does not take would fail a whole offer, and name
/// no node. Empty if there is none.
std::string Partitioner::checkInputs(const Node &node) {
  for (const std::string &name : readsOf(node)) {
    if (graph.constant(name) || isPending.contains(graph.producer(name)) ||
        repeated.contains(graph.producer(name)))
      continue;
    ValueType type = values.typeOf(name);
    if (!type.dataType)
      return "the type of an input is not known; run "
             "onnx.shape_inference.infer_shapes on "
             "the model";
    auto [entry, isNew] =
        takesInput.try_emplace({type.dataType, type.shape.size()});
    if (isNew) {
      ValueType least{type.dataType,
                      std::vector(type.shape.size(), Dimension{.size = 1})};
      entry->second =
          SubModel{graph, {}, {{name, least}}}.trace().values.contains(name);
    }
    if (!entry->second)
      return "no kernel takes a tensor of " + nameOfOnnxType(type.dataType) +
             " with " + std::to_string(type.shape.size()) + " axes";
  }
  return "";
}

void Partitioner::withdrawRefused(Round &round) {
  round.accepted.clear();
  round.frontier.clear();
  StringSet<> withdrawn;
  for (const Node *node : pending) {
    if (none_of(readsOf(*node),
                [&](StringRef name) { return withdrawn.contains(name); })) {
      if (!round.refusals.contains(node))
        if (std::string problem = checkInputs(*node); !problem.empty())
          round.refusals[node] = problem;
      if (!round.refusals.contains(node)) {
        round.accepted.push_back(node);
        continue;
      }
      round.frontier.push_back(node);
    }
    withdrawn.insert_range(node->output());
  }
  round.built = graph.coneOf(outputsOf(round.accepted), [&](const Node *node) {
    return (isPending.contains(node) || repeated.contains(node)) &&
           !round.refusals.contains(node);
  });
}

Round Partitioner::offer(Guess guess) {
  Round round{.refusals = reasons};
  while (true) {
    withdrawRefused(round);
    SubModel sub{graph, round.built};
    for (const std::string &name : sub.outerValues())
      if (!graph.constant(name)) {
        ValueType type = values.reguess(name, values.typeOf(name), guess);
        round.hasGuesses |= type.isGuess;
        sub.inputs.push_back({name, type});
      }
    round.trace = sub.nodes.empty() ? OnnxTrace() : sub.trace();
    const Node *refused = sub.firstRefused(round.trace);
    if (!refused)
      return round;
    round.refusals[refused] = round.trace.problem.empty()
                                  ? "one of its results is not supported"
                                  : summarize(round.trace.problem);
  }
}

/// Nodes that neither an output nor a refused node needs yet wait for a later
/// round, where they can join their readers.
Subgraph Partitioner::conclude(const Round &round) {
  Subgraph subgraph{.types = values.typesIn(round.trace, round.built)};
  auto isKnownEarly = [&](StringRef name) {
    return name.empty() || graph.isFolded(name) ||
           round.trace.values.lookup(name).isKnown;
  };
  std::vector<std::string> needed = outputsOf(round.accepted);
  std::erase_if(needed, [&](StringRef name) { return !graph.isOutput(name); });
  for (const Node *node : round.frontier)
    append_range(needed, readsOf(*node));

  DenseSet<const Node *> built(from_range, round.built);
  for (const Node *node : graph.coneOf(
           needed, [&](const Node *node) { return built.contains(node); })) {
    if (isPending.erase(node)) {
      values.addResults(*node, subgraph.types);
      if (all_of(node->output(), isKnownEarly))
        repeated.insert(node);
    }
    if (repeated.contains(node))
      subgraph.repeated.insert(node);
    else
      subgraph.members.push_back(node);
  }
  for (const Node *node : round.frontier) {
    reasons[node] = round.refusals.at(node);
    values.addResults(*node);
    isPending.erase(node);
  }
  std::erase_if(pending,
                [&](const Node *node) { return !isPending.contains(node); });
  return subgraph;
}

std::vector<Subgraph> Partitioner::run() {
  std::vector<Subgraph> subgraphs;
  while (!pending.empty()) {
    Round best = offer(Guess::Alike);
    for (Guess guess : drop_begin(kGuesses))
      if (best.hasGuesses && best.accepted.size() < pending.size())
        if (Round round = offer(guess);
            round.accepted.size() > best.accepted.size())
          best = std::move(round);
    if (Subgraph subgraph = conclude(best); !subgraph.members.empty())
      subgraphs.push_back(std::move(subgraph));
  }
  return subgraphs;
}

std::vector<Subgraph> partition(const Graph &graph, Values &values,
                                Reasons &reasons) {
  return Partitioner(graph, values, reasons).run();
}

} // namespace epifuse::accel
