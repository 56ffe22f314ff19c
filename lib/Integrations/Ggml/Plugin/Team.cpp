#include "Team.h"

#include <thread>

namespace epifuse::ggml {

/// Most waits are shorter than a system call. In a longer one, the thread that
/// is waited for may need this core.
template <typename Condition>
static void waitUntil(Condition holds) {
  constexpr int kSpins = 4096;
  for (int spins = 0; !holds();)
    if (spins < kSpins)
      ++spins;
    else
      std::this_thread::yield();
}

bool Team::runTask() {
  size_t left = unclaimed.load(std::memory_order_relaxed);
  while (left > 0)
    if (unclaimed.compare_exchange_weak(left, left - 1,
                                        std::memory_order_acquire)) {
      // The leader changes neither of these while a task is unfinished.
      task(argument, left - 1);
      unfinished.fetch_sub(1, std::memory_order_release);
      return true;
    }
  return false;
}

void Team::serve() {
  while (!isDismissed.load(std::memory_order_acquire))
    waitUntil([&] {
      return runTask() || isDismissed.load(std::memory_order_relaxed);
    });
}

ShimThreads Team::asThreads(int count) {
  return {
      count, this,
      [](void *pool, void (*task)(void *, size_t), void *argument, size_t n) {
        Team &team = *static_cast<Team *>(pool);
        team.task = task;
        team.argument = argument;
        team.unfinished.store(n, std::memory_order_relaxed);
        team.unclaimed.store(n, std::memory_order_release);
        while (team.runTask()) {
        }
        waitUntil([&] {
          return team.unfinished.load(std::memory_order_acquire) == 0;
        });
      }};
}

} // namespace epifuse::ggml
