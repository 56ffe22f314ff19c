#include "Buffer.h"

#include "FilePages.h"

#include "ggml-backend-impl.h"

#include <cstring>
#include <deque>
#include <sys/mman.h>

namespace epifuse::ggml {

/// So much of a mapped file is repacked before its pages are given back.
static constexpr size_t kSlabBytes = size_t{1} << 21;

namespace {
struct Memory {
  void *base = nullptr;
  std::deque<PackedMatrix> matrices;
};
} // namespace

static Memory &memoryOf(ggml_backend_buffer_t buffer) {
  return *static_cast<Memory *>(buffer->context);
}

static const char *nameOfType(ggml_backend_buffer_type_t) { return "EPIFUSE"; }

bool isOurs(ggml_backend_buffer_type_t type) {
  return type->iface.get_name == nameOfType;
}

PackedMatrix *packedMatrixOf(const ggml_tensor &tensor) {
  const ggml_tensor &whole = tensor.view_src ? *tensor.view_src : tensor;
  return whole.buffer && isOurs(whole.buffer->buft)
             ? static_cast<PackedMatrix *>(whole.extra)
             : nullptr;
}

static ggml_status initTensor(ggml_backend_buffer_t buffer,
                              ggml_tensor *tensor) {
  tensor->extra = nullptr;
  if (!PackedMatrix::canHold(*tensor))
    return GGML_STATUS_SUCCESS;
  Memory &memory = memoryOf(buffer);
  // Each token reads all weights once, which is more pages than a TLB holds.
  if (memory.matrices.empty())
    madvise(memory.base, buffer->size, MADV_HUGEPAGE);
  tensor->extra = &memory.matrices.emplace_back(*tensor, tensor->data);
  return GGML_STATUS_SUCCESS;
}

static void setTensor(ggml_backend_buffer_t, ggml_tensor *tensor,
                      const void *data, size_t offset, size_t size) {
  PackedMatrix *matrix = packedMatrixOf(*tensor);
  if (!matrix) {
    std::memcpy(static_cast<std::byte *>(tensor->data) + offset, data, size);
    return;
  }
  std::span bytes(static_cast<const std::byte *>(data), size);
  bool isMapped = isInSharedMapping(bytes);
  for (size_t done = 0; done < size; done += kSlabBytes) {
    std::span slab = bytes.subspan(done, std::min(kSlabBytes, size - done));
    matrix->write(slab.data(), tensor->view_offs + offset + done, slab.size());
    if (isMapped)
      releasePages(slab);
  }
}

static void getTensor(ggml_backend_buffer_t, const ggml_tensor *tensor,
                      void *data, size_t offset, size_t size) {
  if (const PackedMatrix *matrix = packedMatrixOf(*tensor))
    matrix->read(static_cast<std::byte *>(data), tensor->view_offs + offset,
                 size);
  else
    std::memcpy(data, static_cast<const std::byte *>(tensor->data) + offset,
                size);
}

static void fillTensor(ggml_backend_buffer_t buffer, ggml_tensor *tensor,
                       uint8_t value, size_t offset, size_t size) {
  setTensor(buffer, tensor, std::vector(size, value).data(), offset, size);
}

static void clearBuffer(ggml_backend_buffer_t buffer, uint8_t value) {
  std::memset(memoryOf(buffer).base, value, buffer->size);
  for (PackedMatrix &matrix : memoryOf(buffer).matrices)
    matrix.fill(value);
}

static ggml_backend_buffer_t allocate(ggml_backend_buffer_type_t type,
                                      size_t size) {
  void *base = mmap(nullptr, size, PROT_READ | PROT_WRITE,
                    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (base == MAP_FAILED)
    return nullptr;
  // By name, since ggml adds to its interfaces in their middle.
  ggml_backend_buffer_i functions = {};
  functions.free_buffer = [](ggml_backend_buffer_t buffer) {
    munmap(memoryOf(buffer).base, buffer->size);
    delete &memoryOf(buffer);
  };
  functions.get_base = [](ggml_backend_buffer_t buffer) {
    return memoryOf(buffer).base;
  };
  functions.init_tensor = initTensor;
  functions.memset_tensor = fillTensor;
  functions.set_tensor = setTensor;
  functions.get_tensor = getTensor;
  functions.clear = clearBuffer;
  functions.reset = [](ggml_backend_buffer_t buffer) {
    memoryOf(buffer).matrices.clear();
  };
  return ggml_backend_buffer_init(type, functions, new Memory{base, {}}, size);
}

ggml_backend_buffer_type_t bufferTypeOf(ggml_backend_dev_t device) {
  static ggml_backend_buffer_type type = [&] {
    ggml_backend_buffer_type_i functions = {};
    functions.get_name = nameOfType;
    functions.alloc_buffer = allocate;
    functions.get_alignment = [](ggml_backend_buffer_type_t) -> size_t {
      return 64;
    };
    functions.get_alloc_size = [](ggml_backend_buffer_type_t,
                                  const ggml_tensor *tensor) {
      return PackedMatrix::canHold(*tensor) ? PackedMatrix::bytesFor(*tensor)
                                            : ggml_nbytes(tensor);
    };
    return ggml_backend_buffer_type{functions, device, nullptr};
  }();
  return &type;
}

} // namespace epifuse::ggml
