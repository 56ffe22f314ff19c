// All that the firmware needs of its board. For another, change board.c and
// the addresses in board.ld.

#ifndef BOARD_H
#define BOARD_H

#include <stddef.h>
#include <stdint.h>

/// These use the serial port, and wait for it.
uint8_t readByte(void);
void print(const char *text);
void printHex(uint32_t number);

_Noreturn void powerOff(int status);
_Noreturn void reportTrap(uint32_t cause);

/// These two are all that a kernel may call.
void *memcpy(void *to, const void *from, size_t bytes);
void *memset(void *to, int value, size_t bytes);

#endif // BOARD_H
