#include "PlaneLayout.h"

#include <bit>
#include <cstring>

namespace epifuse::ggml {

// Offsets in the header.
static constexpr size_t kLayoutByte = 7;
static constexpr size_t kDataOffset = 8;
static constexpr size_t kWidth = 12;
static constexpr size_t kExtents = 16;
static constexpr uint32_t kCacheLine = 64;

template <typename T>
static T load(const void *from) {
  T value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

template <typename T>
static void store(void *to, T value) {
  std::memcpy(to, &value, sizeof value);
}

PlaneLayout::PlaneLayout(const Format &format, const Numbers &numbers,
                         std::vector<uint8_t> given)
    : header(std::move(given)), blockBytes(format.blockBytes),
      width(load<uint32_t>(&header[kWidth])),
      signFlip(numbers.areNegated ? 0x8000 : 0) {
  int layout = header[kLayoutByte];
  elementDepth = 1 << ((layout >> 1 & 3) | (layout >> 5 & 1) << 2);
  bool splitsNibbles = (layout & 16) != 0;
  bool areHighBits = &numbers == &format.high;
  int bits = static_cast<int>(std::bit_ceil<unsigned>(numbers.bits()));
  int inElement = areHighBits ? 32 / bits : elementDepth;
  elementBytes = inElement * bits / 8;
  elementsInBlock = numbers.count() / inElement;

  auto placeOf = [&](int i) {
    if (areHighBits)
      return i % 4 * 8 + i / 4 * bits;
    int half = inElement / 2;
    return (splitsNibbles ? i % half * 2 + i / half : i) * bits;
  };
  for (const Field &field : numbers.fields)
    for (int i = 0; i < field.count(); ++i)
      for (int bit = 0, number = field.first + i; bit < field.bits; ++bit)
        addBit(field.positionOf(i) + bit, number / inElement,
               placeOf(number % inElement) + field.place + bit);
}

void PlaneLayout::addBit(int source, int element, int place) {
  auto move = std::ranges::find_if(moves, [&](const Move &other) {
    int inWord = source - 8 * other.byte;
    return other.element == element && inWord >= 0 &&
           inWord < 8 * elementBytes && place - inWord == other.shift;
  });
  if (move == moves.end()) {
    int byte = std::min(source / 8, blockBytes - elementBytes);
    bool isFirst = std::ranges::count(moves, element, &Move::element) == 0;
    move = moves.insert(
        move, {element, byte, place - (source - 8 * byte), 0, isFirst});
  }
  move->mask |= uint64_t{1} << place;
}

size_t PlaneLayout::bytesOf(RowRange all) const {
  int64_t columns = (all.count + width - 1) / width * width;
  int64_t data = columns * all.blocksInRow * elementsInBlock * elementBytes;
  return (data + 2 * kCacheLine - 1) / kCacheLine * kCacheLine;
}

void PlaneLayout::writeHeader(std::byte *buffer, RowRange all) const {
  std::memcpy(buffer, header.data(), kExtents);
  store(buffer + kDataOffset, kCacheLine);
  store(buffer + kExtents,
        std::array<int64_t, 3>{1, depthOf(all.blocksInRow), all.count});
}

/// Calls `visit` with a zero of the elements' type, a move, and the offsets of
/// its word in the blocks and of its element in the buffer.
template <typename Visit>
void PlaneLayout::forEachMove(RowRange rows, Visit visit) const {
  int64_t rowBytes = rows.blocksInRow * blockBytes;
  auto run = [&, width = width](auto zero) {
    for (int64_t row = 0, count = 0; row < rows.count; row += count) {
      int64_t panel = (rows.first + row) / width;
      int64_t lane = (rows.first + row) % width;
      count = std::min(rows.count - row, width - lane);
      for (int64_t block = 0; block < rows.blocksInRow; ++block)
        for (Move move : moves) {
          int64_t word = row * rowBytes + block * blockBytes + move.byte;
          int64_t line = (panel * rows.blocksInRow + block) * elementsInBlock +
                         move.element;
          for (int64_t i = 0; i < count; ++i)
            visit(zero, move, word + i * rowBytes,
                  kCacheLine + (line * width + lane + i) * sizeof zero);
        }
    }
  };
  switch (elementBytes) {
  case 1:
    return run(uint8_t{});
  case 2:
    return run(uint16_t{});
  case 4:
    return run(uint32_t{});
  default:
    return run(uint64_t{});
  }
}

void PlaneLayout::pack(const std::byte *blocks, RowRange rows,
                       std::byte *buffer) const {
  forEachMove(rows, [=, flip = signFlip]<typename T>(
                        T, const Move &move, size_t word, size_t element) {
    T before = move.isFirstOfElement ? flip : load<T>(buffer + element);
    store<T>(buffer + element,
             before ^
                 (std::rotl(load<T>(blocks + word), move.shift) & move.mask));
  });
}

void PlaneLayout::unpack(const std::byte *buffer, RowRange rows,
                         std::byte *blocks) const {
  forEachMove(rows, [=, flip = signFlip]<typename T>(
                        T, const Move &move, size_t word, size_t element) {
    T bits = (load<T>(buffer + element) ^ flip) & move.mask;
    store<T>(blocks + word,
             load<T>(blocks + word) | std::rotr(bits, move.shift));
  });
}

} // namespace epifuse::ggml
