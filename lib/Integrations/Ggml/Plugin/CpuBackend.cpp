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
static thread_local ggml_threadpool_t namedPool;

template <typename... Arguments>
static void callGgml(const char *name, Arguments... arguments) {
  if (void *function = lookUpInGgml(cpuRegistry, name))
    reinterpret_cast<void (*)(Arguments...)>(function)(arguments...);
}

static void setAndNotePool(ggml_backend_t backend, ggml_threadpool_t pool) {
  callGgml(kSetPool, backend, pool);
  namedPool = pool;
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

void CpuBackend::setThreads(int count) {
  callGgml(kSetPool, backend.get(), std::exchange(namedPool, nullptr));
  callGgml("ggml_backend_set_n_threads", backend.get(), count);
}

void CpuBackend::setAbortCallback(ggml_abort_callback callback, void *data) {
  callGgml("ggml_backend_set_abort_callback", backend.get(), callback, data);
}

} // namespace epifuse::ggml
