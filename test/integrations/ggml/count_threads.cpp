// Runs products on three threads as llama.cpp does, and prints how many threads
// were started in all. With an argument, it makes a pool for them.

#include "ggml-cpp.h"
#include "ggml-cpu.h"

#include <cstdio>
#include <dlfcn.h>
#include <pthread.h>

static int started = 0;

// NOLINTNEXTLINE(readability-*)
extern "C" int pthread_create(pthread_t *thread, const pthread_attr_t *how,
                              void *(*body)(void *), void *argument) noexcept {
  ++started;
  return reinterpret_cast<decltype(&pthread_create)>(
      dlsym(RTLD_NEXT, "pthread_create"))(thread, how, body, argument);
}

template <typename Function>
static Function lookUp(ggml_backend_t backend, const char *name) {
  return reinterpret_cast<Function>(ggml_backend_reg_get_proc_address(
      ggml_backend_dev_backend_reg(ggml_backend_get_device(backend)), name));
}

int main(int argc, char **) {
  constexpr int kThreads = 3;
  ggml_backend_load_all();
  ggml_backend_ptr ours(ggml_backend_init_by_name("EPIFUSE", nullptr));
  ggml_backend_ptr cpu(ggml_backend_init_by_name("CPU", nullptr));
  ggml_threadpool_params parameters = ggml_threadpool_params_default(kThreads);
  ggml_threadpool_t pool =
      argc > 1 ? lookUp<decltype(&ggml_threadpool_new)>(
                     cpu.get(), "ggml_threadpool_new")(&parameters)
               : nullptr;

  ggml_context_ptr owner(ggml_init({1 << 20, nullptr, true}));
  ggml_context *context = owner.get();
  ggml_tensor *weights = ggml_new_tensor_2d(context, GGML_TYPE_Q4_0, 256, 512);
  ggml_tensor *x = ggml_new_tensor_2d(context, GGML_TYPE_F32, 256, 4);
  ggml_cgraph *graph = ggml_new_graph(context);
  ggml_build_forward_expand(graph, ggml_mul_mat(context, weights, x));
  ggml_backend_buffer_ptr buffer(
      ggml_backend_alloc_ctx_tensors(context, ours.get()));
  ggml_backend_buffer_clear(buffer.get(), 0);

  for (int round = 0; round < 3; ++round) {
    lookUp<decltype(&ggml_backend_cpu_set_threadpool)>(
        cpu.get(), "ggml_backend_cpu_set_threadpool")(cpu.get(), pool);
    for (ggml_backend_t backend : {ours.get(), cpu.get()})
      lookUp<ggml_backend_set_n_threads_t>(
          backend, "ggml_backend_set_n_threads")(backend, kThreads);
    for (ggml_backend_t backend : {ours.get(), cpu.get()})
      if (ggml_backend_graph_compute(backend, graph) != GGML_STATUS_SUCCESS)
        return 1;
  }
  std::printf("%d\n", started);
}
