// Reads pictures of digits from the serial port, and answers each with a line:
// the digit, the bits of its ten scores, and what the network took.

#include "board.h"
#include "digits.h"

enum { Side = 8, Pixels = Side * Side, Classes = 10, NoMorePictures = 255 };

static _Alignas(16) char workspace[DIGITS_WORKSPACE_MAX];
static float picture[Pixels];
static float scores[Classes];

/// From board.ld.
extern volatile uint32_t stackStart[];
enum { Untouched = 0x5aa55aa5 };

struct Cost {
  uint32_t instructions;
  uint32_t stackBytes;
};

static uint32_t countInstructions(void) {
  uint32_t count = 0;
  __asm__ volatile("csrr %0, minstret" : "=r"(count)::"memory");
  return count;
}

/// Marks the free stack first, to see how much of it the call overwrites.
static int runNetwork(struct Cost *cost) {
  volatile uint32_t *top = NULL;
  __asm__ volatile("mv %0, sp" : "=r"(top));
  volatile uint32_t *word = top;
  while (word != stackStart)
    *--word = Untouched;

  uint32_t before = countInstructions();
  int status = digits(picture, Pixels, Pixels, Side, scores, Classes, workspace,
                      sizeof workspace, NULL);
  cost->instructions = countInstructions() - before;

  while (word != top && *word == Untouched)
    ++word;
  cost->stackBytes = (top - word) * sizeof *word;
  return status;
}

static void answer(struct Cost cost) {
  int best = 0;
  for (int i = 1; i < Classes; ++i)
    if (scores[i] > scores[best])
      best = i;
  print((char[]){(char)('0' + best), 0});
  for (int i = 0; i < Classes; ++i) {
    uint32_t bits = 0;
    memcpy(&bits, &scores[i], sizeof bits);
    printHex(bits);
  }
  printHex(cost.instructions);
  printHex(cost.stackBytes);
  print("\n");
}

int main(void) {
  for (;;) {
    for (int i = 0; i < Pixels; ++i) {
      uint8_t darkness = readByte();
      if (darkness == NoMorePictures)
        return 0;
      picture[i] = darkness;
    }
    struct Cost cost;
    int status = runNetwork(&cost);
    if (status != EPIFUSE_OK)
      return status;
    answer(cost);
  }
}
