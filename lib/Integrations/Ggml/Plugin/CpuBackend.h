// An instance of ggml's CPU back end that runs on llama.cpp's own threads.
//
// With OpenMP, all instances share one pool anyway. Without it, llama.cpp has a
// pool whose threads spin long after each graph, and would starve any second
// pool. It tells only its CPU back end of that pool, through a function that it
// looks up by name before each graph. So the plug-in puts itself into that
// look-up, passes the call on, and notes the pool.
//
// A program may name no pool. ggml would then start threads for each of the
// many parts that the scheduler cuts a graph into, so one pool is made for
// both.

#ifndef EPIFUSE_LIB_INTEGRATIONS_GGML_PLUGIN_CPUBACKEND_H
#define EPIFUSE_LIB_INTEGRATIONS_GGML_PLUGIN_CPUBACKEND_H

#include "ggml-cpp.h"

#include <memory>

namespace epifuse::ggml {

class CpuBackend {
public:
  /// Throws if ggml has no CPU back end.
  CpuBackend();

  /// Also takes over the pool that the calling thread has just named, if any.
  void setThreads(int count);
  void setAbortCallback(ggml_abort_callback callback, void *data);
  ggml_status compute(ggml_cgraph &graph) {
    return ggml_backend_graph_compute(backend.get(), &graph);
  }

private:
  struct PoolDeleter {
    void operator()(ggml_threadpool_t pool) const;
  };

  std::unique_ptr<ggml_threadpool, PoolDeleter> ownPool;
  int ownThreads = 0;
  ggml_backend_ptr backend;
};

} // namespace epifuse::ggml

#endif // EPIFUSE_LIB_INTEGRATIONS_GGML_PLUGIN_CPUBACKEND_H
