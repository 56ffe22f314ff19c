// Where the bits of one list of numbers go, from a format's blocks into a
// packed buffer as docs/c-interface.md specifies it. Every bit has one place on
// each side, so the way back loses nothing.

#ifndef EPIFUSE_LIB_INTEGRATIONS_GGML_PLUGIN_PLANELAYOUT_H
#define EPIFUSE_LIB_INTEGRATIONS_GGML_PLUGIN_PLANELAYOUT_H

#include "../Formats.h"

#include <cstddef>
#include <cstdint>

namespace epifuse::ggml {

/// Some rows of a ggml matrix. They are columns of the kernel's.
struct RowRange {
  int64_t first = 0;
  int64_t count = 0;
  int64_t blocksInRow = 0;
};

class PlaneLayout {
public:
  /// `header` is that of any buffer that the kernel has packed for this plane.
  PlaneLayout(const Format &format, const Numbers &numbers,
              std::vector<uint8_t> header);

  /// The plane's extent along K, as the kernel counts it.
  int64_t depthOf(int64_t blocksInRow) const {
    return blocksInRow * elementsInBlock * elementDepth;
  }
  /// Of the buffer of a whole matrix, in whole cache lines. It lacks the bytes
  /// that must be readable behind it.
  size_t bytesOf(RowRange all) const;
  void writeHeader(std::byte *buffer, RowRange all) const;

  void pack(const std::byte *blocks, RowRange rows, std::byte *buffer) const;
  /// Sets this plane's bits in `blocks`, where they must be 0.
  void unpack(const std::byte *buffer, RowRange rows, std::byte *blocks) const;

private:
  /// The bits of an element that lie equally far from their place in the word
  /// which starts at `byte` of the block.
  struct Move {
    int element = 0;
    int byte = 0;
    int shift = 0;
    uint64_t mask = 0;
    bool isFirstOfElement = false;
  };

  void addBit(int source, int element, int place);
  template <typename Visit>
  void forEachMove(RowRange rows, Visit visit) const;

  std::vector<uint8_t> header;
  int blockBytes;
  int64_t width = 0;
  int elementDepth = 1;
  int elementBytes = 0;
  int elementsInBlock = 0;
  uint64_t signFlip = 0;
  std::vector<Move> moves;
};

} // namespace epifuse::ggml

#endif // EPIFUSE_LIB_INTEGRATIONS_GGML_PLUGIN_PLANELAYOUT_H
