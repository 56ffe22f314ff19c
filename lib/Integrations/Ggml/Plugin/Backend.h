// Runs the nodes that the scheduler hands over. They become a graph for ggml's
// CPU back end, in which each stretch of our steps is one custom op.

#ifndef EPIFUSE_LIB_INTEGRATIONS_GGML_PLUGIN_BACKEND_H
#define EPIFUSE_LIB_INTEGRATIONS_GGML_PLUGIN_BACKEND_H

#include "CpuBackend.h"
#include "StepRunner.h"

namespace epifuse::ggml {

struct Backend {
  /// Throws if a step fails.
  ggml_status compute(const ggml_cgraph &graph);

  CpuBackend cpu;
  StepRunner runner;
};

} // namespace epifuse::ggml

#endif // EPIFUSE_LIB_INTEGRATIONS_GGML_PLUGIN_BACKEND_H
