// A matrix of weights as the kernels read it: one packed buffer for each plane
// of its format, in the memory that ggml has allocated for the tensor.

#ifndef EPIFUSE_LIB_INTEGRATIONS_GGML_PLUGIN_PACKEDMATRIX_H
#define EPIFUSE_LIB_INTEGRATIONS_GGML_PLUGIN_PACKEDMATRIX_H

#include "Kernels.h"
#include "PlaneLayout.h"

#include "ggml.h"

#include <mutex>

namespace epifuse::ggml {

/// Null unless `type` is one of kFormats.
const Format *findFormat(ggml_type type);

class PackedMatrix {
public:
  /// Whether `tensor` is a matrix of its own, in one of kFormats.
  static bool canHold(const ggml_tensor &tensor);
  static size_t bytesFor(const ggml_tensor &tensor);

  /// Touches none of `memory` yet.
  PackedMatrix(const ggml_tensor &tensor, void *memory);

  /// These take any range of the bytes that the tensor has in ggml's layout.
  void write(const std::byte *bytes, size_t offset, size_t size);
  void read(std::byte *bytes, size_t offset, size_t size) const;
  /// Makes each of those bytes `value`, whatever has happened to the memory.
  void fill(uint8_t value);

  /// Appends the operands of a kernel.
  void appendPlanes(std::vector<Array> &arrays) const;

  const Format &format;

private:
  struct Plane {
    const PlaneLayout *layout;
    std::byte *buffer;
  };

  size_t rowBytes() const { return all.blocksInRow * format.blockBytes; }
  void writeHeaders() const;
  void writeRows(const std::byte *blocks, int64_t first, int64_t count);
  void readRows(std::byte *blocks, int64_t first, int64_t count) const;

  RowRange all;
  std::vector<Plane> planes;
  mutable std::once_flag hasHeaders;
};

} // namespace epifuse::ggml

#endif // EPIFUSE_LIB_INTEGRATIONS_GGML_PLUGIN_PACKEDMATRIX_H
