// What ggml sees of the plug-in: a registry with one device, which makes back
// ends. Their functions are set by name, since ggml adds to its interfaces in
// their middle.

#include "Backend.h"
#include "Buffer.h"
#include "Claims.h"
#include "Version.h"

#include "ggml-backend-impl.h"
#include "ggml-impl.h"

#include <cstdio>
#include <string>

namespace epifuse::ggml {

static constexpr const char *kName = "EPIFUSE";

static const char *description() {
  static const std::string kText =
      std::string("epifuse's kernels for ") + kernelsOfThisCpu()->name;
  return kText.c_str();
}

static Backend &backendOf(ggml_backend_t backend) {
  return *static_cast<Backend *>(backend->context);
}

static ggml_status compute(ggml_backend_t backend, ggml_cgraph *graph) {
  try {
    return backendOf(backend).compute(*graph);
  } catch (const std::bad_alloc &) {
    return GGML_STATUS_ALLOC_FAILED;
  } catch (const std::exception &failure) {
    GGML_LOG_ERROR("epifuse: %s\n", failure.what());
    return GGML_STATUS_FAILED;
  }
}

/// llama.cpp asks the registered device where weights go, and a back end's own
/// device where results do. The second is a twin that answers with the CPU's
/// buffers. So no result is copied between the two back ends, and the scheduler
/// feels free to give us the norms, which llama.cpp has put on the CPU.
static ggml_backend_dev_t twinOf(ggml_backend_dev_t device) {
  static ggml_backend_device twin = [&] {
    ggml_backend_device copy = *device;
    copy.iface.get_buffer_type = [](ggml_backend_dev_t) {
      return ggml_backend_cpu_buffer_type();
    };
    return copy;
  }();
  return &twin;
}

static ggml_backend_t createBackend(ggml_backend_dev_t device, const char *) {
  static ggml_guid guid = "epifuse kernels";
  ggml_backend_i functions = {};
  functions.get_name = [](ggml_backend_t) { return kName; };
  functions.free = [](ggml_backend_t backend) {
    delete &backendOf(backend);
    delete backend;
  };
  functions.graph_compute = compute;
  try {
    return new ggml_backend{&guid, functions, twinOf(device), new Backend};
  } catch (const std::exception &failure) {
    GGML_LOG_ERROR("epifuse: %s\n", failure.what());
    return nullptr;
  }
}

static ggml_backend_dev_t deviceOf(ggml_backend_reg_t registry, size_t) {
  static ggml_backend_device device = [&] {
    ggml_backend_device_i functions = {};
    functions.get_name = [](ggml_backend_dev_t) { return kName; };
    functions.get_description = [](ggml_backend_dev_t) {
      return description();
    };
    // It has no memory but the CPU's.
    functions.get_memory = [](ggml_backend_dev_t, size_t *free, size_t *total) {
      *free = *total = 0;
    };
    functions.get_type = [](ggml_backend_dev_t) {
      return GGML_BACKEND_DEVICE_TYPE_ACCEL;
    };
    functions.get_props = [](ggml_backend_dev_t,
                             ggml_backend_dev_props *properties) {
      *properties = {};
      properties->name = kName;
      properties->description = description();
      properties->type = GGML_BACKEND_DEVICE_TYPE_ACCEL;
    };
    functions.init_backend = createBackend;
    functions.get_buffer_type = bufferTypeOf;
    functions.supports_op = [](ggml_backend_dev_t, const ggml_tensor *node) {
      return claims(*node);
    };
    functions.supports_buft = [](ggml_backend_dev_t,
                                 ggml_backend_buffer_type_t type) {
      return isOurs(type) || ggml_backend_buft_is_host(type);
    };
    return ggml_backend_device{functions, registry, nullptr};
  }();
  return &device;
}

static void setThreads(ggml_backend_t backend, int count) {
  backendOf(backend).cpu.setThreads(count);
}

static void setAbortCallback(ggml_backend_t backend,
                             ggml_abort_callback callback, void *data) {
  backendOf(backend).cpu.setAbortCallback(callback, data);
}

static void *findFunction(ggml_backend_reg_t, const char *name) {
  if (std::string_view(name) == "ggml_backend_set_n_threads")
    return reinterpret_cast<void *>(setThreads);
  if (std::string_view(name) == "ggml_backend_set_abort_callback")
    return reinterpret_cast<void *>(setAbortCallback);
  return nullptr;
}

static ggml_backend_reg_t createRegistry() {
  std::string obstacle = describeOtherVersion();
  if (obstacle.empty() && !kernelsOfThisCpu())
    obstacle =
        std::string("this CPU lacks ") + generatedKernelSets().back().name;
  if (!obstacle.empty()) {
    // Not through ggml's log, which may be another or switched off.
    std::fprintf(stderr, "epifuse: the plug-in is not used: %s\n",
                 obstacle.c_str());
    return nullptr;
  }
  static ggml_backend_reg registry = [] {
    ggml_backend_reg_i functions = {};
    functions.get_name = [](ggml_backend_reg_t) { return kName; };
    functions.get_device_count = [](ggml_backend_reg_t) -> size_t { return 1; };
    functions.get_device = deviceOf;
    functions.get_proc_address = findFunction;
    return ggml_backend_reg{GGML_BACKEND_API_VERSION, functions, nullptr};
  }();
  return &registry;
}

} // namespace epifuse::ggml

// NOLINTBEGIN(readability-identifier-naming)
extern "C" [[gnu::visibility("default")]] ggml_backend_reg_t
ggml_backend_init() {
  return epifuse::ggml::createRegistry();
}
// NOLINTEND(readability-identifier-naming)
