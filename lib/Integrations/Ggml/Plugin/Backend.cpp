#include "Backend.h"

#include "Buffer.h"
#include "Team.h"

#include "ggml-impl.h"

#include <exception>
#include <list>
#include <stdexcept>
#include <string>

namespace epifuse::ggml {

namespace {
/// A custom op that runs some steps.
struct Stretch {
  Stretch(StepRunner &runner, std::span<const Step> steps)
      : runner(runner), steps(steps) {
    node.op = GGML_OP_CUSTOM;
    node.flags = steps[0].node->flags;
    std::ranges::fill(node.ne, 1);
    ggml_custom_op_params parameters = {enter, GGML_N_TASKS_MAX, this};
    ggml_set_op_params(&node, &parameters, sizeof parameters);
  }

  static void enter(ggml_tensor *, int thread, int threads, void *self) {
    Stretch &stretch = *static_cast<Stretch *>(self);
    if (thread != 0)
      return stretch.team.serve();
    // No exception may pass through ggml's threads.
    try {
      for (const Step &step : stretch.steps)
        stretch.runner.run(step, stretch.team.asThreads(threads));
    } catch (...) {
      stretch.failure = std::current_exception();
    }
    stretch.team.dismiss();
  }

  StepRunner &runner;
  std::span<const Step> steps;
  ggml_tensor node = {};
  Team team;
  std::exception_ptr failure;
};
} // namespace

static bool isForeign(const Step &step) {
  return step.kind == Step::Kind::Foreign;
}

/// The scheduler hands over no such node, but a program can ask for one.
static void checkLayouts(const Step &step) {
  auto isPacked = [](const ggml_tensor *tensor) {
    return tensor && packedMatrixOf(*tensor);
  };
  if (isPacked(step.result) ||
      (isForeign(step) && std::ranges::any_of(step.node->src, isPacked)))
    throw std::invalid_argument(std::string(ggml_op_desc(step.result)) +
                                " is not supported on repacked weights");
}

ggml_status Backend::compute(const ggml_cgraph &graph) {
  std::vector<Step> steps = fuse(graph);
  std::ranges::for_each(steps, checkLayouts);
  std::list<Stretch> stretches;
  std::vector<ggml_tensor *> nodes;
  for (auto step = steps.begin(); step != steps.end();) {
    if (isForeign(*step)) {
      nodes.push_back(step++->node);
      continue;
    }
    auto end = std::find_if(step, steps.end(), isForeign);
    nodes.push_back(&stretches.emplace_back(runner, std::span(step, end)).node);
    step = end;
  }
  if (nodes.empty())
    return GGML_STATUS_SUCCESS;
  ggml_cgraph rewritten = graph;
  rewritten.nodes = nodes.data();
  rewritten.n_nodes = static_cast<int>(nodes.size());
  ggml_status status = cpu.compute(rewritten);
  for (const Stretch &stretch : stretches)
    if (stretch.failure)
      std::rethrow_exception(stretch.failure);
  return status;
}

} // namespace epifuse::ggml
