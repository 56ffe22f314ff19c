#include "PackedMatrix.h"

#include <cstring>

namespace epifuse::ggml {

/// A tile may load this far behind the last plane.
static constexpr size_t kTrailerBytes = 256;

const Format *findFormat(ggml_type type) {
  static const auto kByType = [] {
    std::array<const Format *, GGML_TYPE_COUNT> formats = {};
    for (int each = 0; each < GGML_TYPE_COUNT; ++each)
      for (const Format &format : kFormats)
        if (const char *name = ggml_type_name(static_cast<ggml_type>(each));
            name && name == format.name)
          formats[each] = &format;
    return formats;
  }();
  return kByType[type];
}

static const std::vector<PlaneLayout> &layoutsOf(const Format &format) {
  static const auto kLayouts = [] {
    std::vector<std::vector<PlaneLayout>> all;
    for (const Format &each : kFormats) {
      std::vector<PlaneLayout> &layouts = all.emplace_back();
      size_t operand = each.isQuantized() ? 2 : 1;
      for (const Numbers *plane : each.planes())
        layouts.emplace_back(
            each, *plane,
            packNothing(productNumber(each, Epilogue::Add), operand++));
    }
    return all;
  }();
  return kLayouts[&format - kFormats.data()];
}

static RowRange rowsOf(const ggml_tensor &tensor) {
  return {0, tensor.ne[1], tensor.ne[0] / ggml_blck_size(tensor.type)};
}

bool PackedMatrix::canHold(const ggml_tensor &tensor) {
  return tensor.op == GGML_OP_NONE && !tensor.view_src && tensor.ne[2] == 1 &&
         tensor.ne[3] == 1 && !ggml_is_empty(&tensor) &&
         ggml_is_contiguous(&tensor) && findFormat(tensor.type);
}

size_t PackedMatrix::bytesFor(const ggml_tensor &tensor) {
  size_t bytes = kTrailerBytes;
  for (const PlaneLayout &layout : layoutsOf(*findFormat(tensor.type)))
    bytes += layout.bytesOf(rowsOf(tensor));
  return bytes;
}

PackedMatrix::PackedMatrix(const ggml_tensor &tensor, void *memory)
    : format(*findFormat(tensor.type)), all(rowsOf(tensor)) {
  auto *next = static_cast<std::byte *>(memory);
  for (const PlaneLayout &layout : layoutsOf(format)) {
    planes.push_back({&layout, next});
    next += layout.bytesOf(all);
  }
}

void PackedMatrix::writeHeaders() const {
  for (Plane plane : planes)
    plane.layout->writeHeader(plane.buffer, all);
}

void PackedMatrix::appendPlanes(std::vector<Array> &arrays) const {
  std::call_once(hasHeaders, [&] { writeHeaders(); });
  for (Plane plane : planes)
    arrays.push_back(
        {plane.buffer, {plane.layout->depthOf(all.blocksInRow), all.count}});
}

void PackedMatrix::writeRows(const std::byte *blocks, int64_t first,
                             int64_t count) {
  for (Plane plane : planes)
    plane.layout->pack(blocks, {first, count, all.blocksInRow}, plane.buffer);
}

void PackedMatrix::readRows(std::byte *blocks, int64_t first,
                            int64_t count) const {
  std::memset(blocks, 0, count * rowBytes());
  for (Plane plane : planes)
    plane.layout->unpack(plane.buffer, {first, count, all.blocksInRow}, blocks);
}

/// Cuts a range of bytes into whole rows and the parts of single ones. Each
/// callback gets the bytes that come before its piece in the range.
template <typename Whole, typename Part>
static void cutIntoRows(size_t offset, size_t size, size_t rowBytes,
                        Whole whole, Part part) {
  for (size_t done = 0, length = 0; done < size; done += length) {
    size_t row = (offset + done) / rowBytes;
    size_t start = (offset + done) % rowBytes;
    size_t rows = start == 0 ? (size - done) / rowBytes : 0;
    length = rows ? rows * rowBytes : std::min(size - done, rowBytes - start);
    if (rows)
      whole(done, row, rows);
    else
      part(done, row, start, length);
  }
}

void PackedMatrix::write(const std::byte *bytes, size_t offset, size_t size) {
  cutIntoRows(
      offset, size, rowBytes(),
      [&](size_t done, size_t row, size_t rows) {
        writeRows(bytes + done, row, rows);
      },
      [&](size_t done, size_t row, size_t start, size_t length) {
        std::vector<std::byte> blocks(rowBytes());
        readRows(blocks.data(), row, 1);
        std::memcpy(&blocks[start], bytes + done, length);
        writeRows(blocks.data(), row, 1);
      });
}

void PackedMatrix::read(std::byte *bytes, size_t offset, size_t size) const {
  cutIntoRows(
      offset, size, rowBytes(),
      [&](size_t done, size_t row, size_t rows) {
        readRows(bytes + done, row, rows);
      },
      [&](size_t done, size_t row, size_t start, size_t length) {
        std::vector<std::byte> blocks(rowBytes());
        readRows(blocks.data(), row, 1);
        std::memcpy(bytes + done, &blocks[start], length);
      });
}

void PackedMatrix::fill(uint8_t value) {
  writeHeaders();
  std::vector blocks(rowBytes(), std::byte{value});
  for (int64_t row = 0; row < all.count; ++row)
    writeRows(blocks.data(), row, 1);
}

} // namespace epifuse::ggml
