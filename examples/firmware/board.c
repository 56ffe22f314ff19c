// The devices of qemu's `virt` board.

#include "board.h"

// NOLINTBEGIN(performance-no-int-to-ptr)
/// A 16550 serial port.
static volatile uint8_t *const serial = (volatile uint8_t *)0x10000000;
/// A write to this ends the emulation.
static volatile uint32_t *const finisher = (volatile uint32_t *)0x100000;
// NOLINTEND(performance-no-int-to-ptr)

enum { Data = 0, LineStatus = 5, HasReceived = 0x01, CanSend = 0x20 };

uint8_t readByte(void) {
  while (!(serial[LineStatus] & HasReceived)) {
  }
  return serial[Data];
}

static void writeByte(char byte) {
  while (!(serial[LineStatus] & CanSend)) {
  }
  serial[Data] = byte;
}

void print(const char *text) {
  while (*text)
    writeByte(*text++);
}

void printHex(uint32_t number) {
  writeByte(' ');
  for (int shift = 28; shift >= 0; shift -= 4)
    writeByte("0123456789abcdef"[number >> shift & 15]);
}

_Noreturn void powerOff(int status) {
  enum { Pass = 0x5555, Fail = 0x3333 };
  for (;;)
    *finisher = status ? status << 16 | Fail : Pass;
}

_Noreturn void reportTrap(uint32_t cause) {
  print("trap");
  printHex(cause);
  print("\n");
  powerOff(100);
}

void *memcpy(void *to, const void *from, size_t bytes) {
  for (size_t i = 0; i < bytes; ++i)
    ((char *)to)[i] = ((const char *)from)[i];
  return to;
}

void *memset(void *to, int value, size_t bytes) {
  for (size_t i = 0; i < bytes; ++i)
    ((char *)to)[i] = (char)value;
  return to;
}
