// Prints a profile: each distinct step's time and share of peak, with a bar.
// `bench` and the self-test print the same table, so this header is C as well
// as C++, and needs no C library, no double and no 64-bit division.

#ifndef EPIFUSE_LIB_RUNTIME_PROFILETABLE_H
#define EPIFUSE_LIB_RUNTIME_PROFILETABLE_H

// NOLINTBEGIN(modernize-*)
#include <stddef.h>
#include <stdint.h>

struct ProfileLine {
  const char *label;
  /// Of all its runs in one call.
  float seconds;
  float flops;
};

typedef void ProfileWriter(const char *text);

/// `value` to the right of `width` columns, or a dash if it is no such number.
static inline void writeFigure(ProfileWriter *write, float value,
                               unsigned decimals, unsigned width) {
  char text[16];
  char *const end = text + sizeof text - 1;
  char *first = end;
  *end = 0;
  for (unsigned i = 0; i < decimals; ++i)
    value *= 10;
  if (value >= 0 && value < 4e9F) {
    // NOLINTNEXTLINE(bugprone-incorrect-roundings)
    uint32_t digits = (uint32_t)(value + 0.5F);
    for (unsigned i = 0; digits > 0 || i <= decimals; ++i, digits /= 10) {
      if (i == decimals && i > 0)
        *--first = '.';
      *--first = (char)('0' + (digits % 10));
    }
  } else {
    *--first = '-';
  }
  while (first > end - width)
    *--first = ' ';
  write(first);
}

static inline void writeProfileLine(ProfileWriter *write,
                                    const struct ProfileLine *line,
                                    float longest, float total, float peak) {
  enum { BarWidth = 24 };
  float seconds = line->seconds;
  writeFigure(write, seconds * (seconds < 1e-3F ? 1e6F : 1e3F), 3, 10);
  write(seconds < 1e-3F ? " us" : " ms");
  writeFigure(write, total > 0 ? 100 * seconds / total : 0, 1, 7);
  write("%");
  if (line->flops > 0 && seconds > 0) {
    writeFigure(write, line->flops / seconds * 1e-9F, 1, 8);
    writeFigure(write, 100 * line->flops / seconds / peak, 0, 5);
    write("%  ");
  } else {
    write("       -     -  ");
  }
  char bar[BarWidth + 1];
  for (unsigned i = 0; i < BarWidth; ++i) {
    float middle = ((float)i + 0.5F) * longest / (float)BarWidth;
    bar[i] = middle >= seconds ? ' ' : middle < line->flops / peak ? '#' : '.';
  }
  bar[BarWidth] = 0;
  write(bar);
  write(line->label);
  write("\n");
}

/// Sorts the lines, the slowest first. `peak` is in FLOPS.
static inline void writeProfile(ProfileWriter *write, const char *heading,
                                struct ProfileLine *lines, size_t count,
                                float peak) {
  float total = 0;
  for (size_t i = 0; i < count; ++i) {
    struct ProfileLine line = lines[i];
    size_t place = i;
    for (; place > 0 && lines[place - 1].seconds < line.seconds; --place)
      lines[place] = lines[place - 1];
    lines[place] = line;
    total += line.seconds;
  }
  write("\n         Time   Share  GFLOPS  Peak                          ");
  write(heading);
  write("\n");
  for (size_t i = 0; i < count; ++i)
    writeProfileLine(write, lines + i, lines[0].seconds, total, peak);
  write("\nA bar is a step's time, and its # are what its multiply-adds would "
        "take at the peak of ");
  writeFigure(write, peak * 1e-9F, 1, 0);
  write(" GFLOPS.\n");
}
// NOLINTEND(modernize-*)

#endif // EPIFUSE_LIB_RUNTIME_PROFILETABLE_H
