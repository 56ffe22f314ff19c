// The plug-in has no threads beside ggml's. Its steps run inside a custom op of
// ggml's CPU back end, which all of ggml's threads enter. The first one leads:
// it calls the kernels. The others serve: they take the tasks that those hand
// out.

#ifndef EPIFUSE_LIB_INTEGRATIONS_GGML_PLUGIN_TEAM_H
#define EPIFUSE_LIB_INTEGRATIONS_GGML_PLUGIN_TEAM_H

#include "../../../Runtime/Shim.h"

#include <atomic>

namespace epifuse::ggml {

class Team {
public:
  /// For the leader to give to kernels.
  ShimThreads asThreads(int count);
  /// Returns once the leader has dismissed the team, even if that was before.
  void serve();
  void dismiss() { isDismissed.store(true, std::memory_order_release); }

private:
  /// False if no task was left.
  bool runTask();

  void (*task)(void *, size_t) = nullptr;
  void *argument = nullptr;
  std::atomic<size_t> unclaimed = 0;
  std::atomic<size_t> unfinished = 0;
  std::atomic<bool> isDismissed = false;
};

} // namespace epifuse::ggml

#endif // EPIFUSE_LIB_INTEGRATIONS_GGML_PLUGIN_TEAM_H
