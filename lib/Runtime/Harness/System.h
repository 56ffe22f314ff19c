// The little of Linux and of a C library that the harness needs. Nothing in the
// harness may need a support library either: no double and no 64-bit division.

#ifndef EPIFUSE_LIB_RUNTIME_HARNESS_SYSTEM_H
#define EPIFUSE_LIB_RUNTIME_HARNESS_SYSTEM_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { StandardInput = 0, StandardOutput = 1, StandardError = 2 };

/// Defined by the harness. Returns the exit status.
int main(int argumentCount, char **arguments);

void *memcpy(void *restrict to, const void *restrict from, size_t bytes);
void *memset(void *to, int value, size_t bytes);

// The kernel's name may be any identifier, but it has no dot.
#define INTERNAL(name) __asm__("epifuse." name)

_Noreturn void quit(int status) INTERNAL("quit");

void readBytes(int file, void *bytes, size_t count) INTERNAL("read");
void writeBytes(int file, const void *bytes, size_t count) INTERNAL("write");

/// Knows %s, %u (size_t), %x (the 8 digits of a uint32_t) and %f (a pointer to
/// a float that is not negative).
void print(int file, const char *format, ...) INTERNAL("print");

/// Zeroed memory between two unmapped pages, touching the first or the last.
void *allocate(size_t bytes, size_t alignment, bool guardsStart)
    INTERNAL("allocate");
/// Makes what `allocate` has just returned read-only.
void protectLatest(void) INTERNAL("protect");
/// Likewise for the whole pages, of `pageBytes`, in a part of an allocation.
void protectPages(void *start, size_t bytes, size_t pageBytes)
    INTERNAL("protect_pages");
void releaseAll(void) INTERNAL("release");

/// `handler` is called on a bad access or instruction, and must not return.
void catchFaults(void (*handler)(int signal)) INTERNAL("catch");

struct Time {
  int64_t seconds;
  int64_t nanoseconds;
};
struct Time now(void) INTERNAL("now");
float secondsBetween(struct Time start, struct Time end) INTERNAL("between");

#endif // EPIFUSE_LIB_RUNTIME_HARNESS_SYSTEM_H
