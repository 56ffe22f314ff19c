#include "CpuBackend.h"

#include "ggml-backend-impl.h"

#include <mutex>
#include <stdexcept>
#include <string_view>
#include <utility>

namespace epifuse::ggml {

static constexpr const char *kSetPool = "ggml_backend_cpu_set_threadpool";

static ggml_backend_reg_t cpuRegistry;
static void *(*lookUpInGgml)(ggml_backend_reg_t, const char *);

namespace {
struct Naming {
  ggml_backend_t backend = nullptr;
  ggml_threadpool_t pool = nullptr;
};
} // namespace

static thread_local Naming latestNaming;

template <typename Result = void, typename... Arguments>
static Result callGgml(const char *name, Arguments... arguments) {
  void *function = lookUpInGgml(cpuRegistry, name);
  return reinterpret_cast<Result (*)(Arguments...)>(function)(arguments...);
}

static void setAndNotePool(ggml_backend_t backend, ggml_threadpool_t pool) {
  callGgml(kSetPool, backend, pool);
  latestNaming = {backend, pool};
}

static void *lookUp(ggml_backend_reg_t registry, const char *name) {
  return std::string_view(name) == kSetPool
             ? reinterpret_cast<void *>(setAndNotePool)
             : lookUpInGgml(registry, name);
}

CpuBackend::CpuBackend()
    : backend(
          ggml_backend_init_by_type(GGML_BACKEND_DEVICE_TYPE_CPU, nullptr)) {
  if (!backend)
    throw std::runtime_error("ggml's CPU back end is not loaded");
  static std::once_flag isListening;
  std::call_once(isListening, [&] {
    cpuRegistry =
        ggml_backend_dev_backend_reg(ggml_backend_get_device(backend.get()));
    lookUpInGgml = std::exchange(cpuRegistry->iface.get_proc_address, lookUp);
  });
}

void CpuBackend::PoolDeleter::operator()(ggml_threadpool_t pool) const {
  callGgml("ggml_threadpool_free", pool);
}

void CpuBackend::setThreads(int count) {
  auto [theirs, pool] = std::exchange(latestNaming, {});
  if (theirs && !pool) {
    if (count > ownThreads) {
      callGgml(kSetPool, backend.get(), pool);
      ggml_threadpool_params parameters = ggml_threadpool_params_default(count);
      ownPool.reset(
          callGgml<ggml_threadpool_t>("ggml_threadpool_new", &parameters));
      ownThreads = count;
    }
    pool = ownPool.get();
    callGgml(kSetPool, theirs, pool);
  }
  callGgml(kSetPool, backend.get(), pool);
  callGgml("ggml_backend_set_n_threads", backend.get(), count);
}

void CpuBackend::setAbortCallback(ggml_abort_callback callback, void *data) {
  callGgml("ggml_backend_set_abort_callback", backend.get(), callback, data);
}

} // namespace epifuse::ggml
