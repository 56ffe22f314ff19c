// The weight formats of GGUF files, as data.
//
// A row of a matrix is a series of blocks. A block of Q4_0, for one, has 18
// bytes for 32 weights: an f16 scale, and then 16 bytes whose low halves are
// the first 16 values and whose high halves are the others. The table says
// where each bit of each number lies. The generator reads from it which kernel
// a format needs, and the plug-in reads how to move the bits into that kernel's
// panels and back. So a new format is a new row.

#ifndef EPIFUSE_LIB_INTEGRATIONS_GGML_FORMATS_H
#define EPIFUSE_LIB_INTEGRATIONS_GGML_FORMATS_H

#include <algorithm>
#include <array>
#include <string_view>
#include <vector>

namespace epifuse::ggml {

/// A digit of a number's index, and how many bits its next value lies further.
struct Digit {
  int count = 1;
  int stride = 0;
};

/// The same few bits of several numbers.
struct Field {
  int byte = 0;
  int bit = 0;
  int bits = 0;
  /// The least significant first.
  std::array<Digit, 3> digits = {};
  /// The first of the numbers, and the lowest of their bits that this holds.
  int first = 0;
  int place = 0;

  constexpr int count() const {
    return digits[0].count * digits[1].count * digits[2].count;
  }
  /// In bits from the start of the block.
  constexpr int positionOf(int index) const {
    int position = 8 * byte + bit;
    for (Digit digit : digits) {
      position += index % digit.count * digit.stride;
      index /= digit.count;
    }
    return position;
  }
};

/// A list of numbers in a block. It is absent if it has no bits.
struct Numbers {
  std::array<Field, 3> fields = {};
  /// Of floats: whether they stand for their negatives.
  bool areNegated = false;

  constexpr int bits() const {
    int most = 0;
    for (const Field &field : fields)
      most = std::max(most, field.place + field.bits);
    return most;
  }
  constexpr int count() const {
    int most = 0;
    for (const Field &field : fields)
      most = std::max(most, field.bits ? field.first + field.count() : 0);
    return most;
  }
};

/// weight = (values + 16 * high - zeroPoint) * scales * blockScales
///          + offsets * blockOffsets
///
/// Scales and offsets are f16 or else signed integers. Values are too if they
/// have eight bits. Four bits that are not unsigned have 8 added.
struct Format {
  /// ggml's name. Without scales, it is also MLIR's for the values.
  std::string_view name;
  int blockBytes = 0;
  bool isUnsigned = false;
  int zeroPoint = 0;
  Numbers values = {}, scales = {}, high = {};
  Numbers blockScales = {}, offsets = {}, blockOffsets = {};

  constexpr int blockDepth() const { return values.count(); }
  constexpr bool isQuantized() const { return scales.bits() > 0; }
  constexpr int groupDepth() const { return blockDepth() / scales.count(); }
  /// The lists that it has, each of which is an operand of its kernels.
  std::vector<const Numbers *> planes() const {
    std::vector all{&values,      &scales,  &high,
                    &blockScales, &offsets, &blockOffsets};
    std::erase_if(all, [](const Numbers *plane) { return !plane->bits(); });
    return all;
  }
};

constexpr Numbers numbersAt(int byte, int bits, Digit first = {},
                            Digit second = {}, Digit third = {}) {
  return {
      {Field{.byte = byte, .bits = bits, .digits = {first, second, third}}}};
}

constexpr Numbers negated(Numbers floats) { return {floats.fields, true}; }

/// Eight numbers of six bits. Four have a byte each from `byte` on. The others
/// have the tops of those bytes, and a half of each of the block's bytes 12 to
/// 15.
constexpr Numbers sixBitsAt(int byte, int half) {
  std::array<Digit, 3> bytes{Digit{4, 8}};
  return {
      {Field{.byte = byte, .bits = 6, .digits = bytes},
       Field{
           .byte = 12, .bit = 4 * half, .bits = 4, .digits = bytes, .first = 4},
       Field{.byte = byte,
             .bit = 6,
             .bits = 2,
             .digits = bytes,
             .first = 4,
             .place = 4}}};
}

inline constexpr auto kFormats = std::to_array<Format>({
    {.name = "q4_0",
     .blockBytes = 18,
     .values = numbersAt(2, 4, {16, 8}, {2, 4}),
     .scales = numbersAt(0, 16)},
    {.name = "q4_1",
     .blockBytes = 20,
     .isUnsigned = true,
     .values = numbersAt(4, 4, {16, 8}, {2, 4}),
     .scales = numbersAt(0, 16),
     .offsets = numbersAt(2, 16)},
    {.name = "q5_0",
     .blockBytes = 22,
     .isUnsigned = true,
     .zeroPoint = 16,
     .values = numbersAt(6, 4, {16, 8}, {2, 4}),
     .scales = numbersAt(0, 16),
     .high = numbersAt(2, 1, {32, 1})},
    {.name = "q5_1",
     .blockBytes = 24,
     .isUnsigned = true,
     .values = numbersAt(8, 4, {16, 8}, {2, 4}),
     .scales = numbersAt(0, 16),
     .high = numbersAt(4, 1, {32, 1}),
     .offsets = numbersAt(2, 16)},
    {.name = "q8_0",
     .blockBytes = 34,
     .values = numbersAt(2, 8, {32, 8}),
     .scales = numbersAt(0, 16)},
    {.name = "q4_K",
     .blockBytes = 144,
     .isUnsigned = true,
     .values = numbersAt(16, 4, {32, 8}, {2, 4}, {4, 256}),
     .scales = sixBitsAt(4, 0),
     .blockScales = numbersAt(0, 16),
     .offsets = sixBitsAt(8, 1),
     .blockOffsets = negated(numbersAt(2, 16))},
    {.name = "q5_K",
     .blockBytes = 176,
     .isUnsigned = true,
     .values = numbersAt(48, 4, {32, 8}, {2, 4}, {4, 256}),
     .scales = sixBitsAt(4, 0),
     .high = numbersAt(16, 1, {32, 8}, {8, 1}),
     .blockScales = numbersAt(0, 16),
     .offsets = sixBitsAt(8, 1),
     .blockOffsets = negated(numbersAt(2, 16))},
    {.name = "q6_K",
     .blockBytes = 210,
     .isUnsigned = true,
     .zeroPoint = 32,
     .values = numbersAt(0, 4, {64, 8}, {2, 4}, {2, 512}),
     .scales = numbersAt(192, 8, {16, 8}),
     .high = numbersAt(128, 2, {32, 8}, {4, 2}, {2, 256}),
     .blockScales = numbersAt(208, 16)},
    {.name = "f16", .blockBytes = 2, .values = numbersAt(0, 16)},
    {.name = "bf16", .blockBytes = 2, .values = numbersAt(0, 16)},
});

} // namespace epifuse::ggml

#endif // EPIFUSE_LIB_INTEGRATIONS_GGML_FORMATS_H
