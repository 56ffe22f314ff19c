// What runs between a reset and main, on a 32-bit or a 64-bit core.

  .section .text.start, "ax"
  .globl start
start:
  la t0, trap
  csrw mtvec, t0
  la sp, stackEnd

  // The float unit is off after a reset. A kernel needs it on, and rounding to
  // nearest even.
  li t0, 1 << 13
  csrs mstatus, t0
  csrw fcsr, zero

  // Variables get their first values from flash, or zero.
  la a0, dataStart
  la a1, dataInFlash
  la a2, dataEnd
  sub a2, a2, a0
  call memcpy
  la a0, zeroedStart
  li a1, 0
  la a2, zeroedEnd
  sub a2, a2, a0
  call memset

  call main
  tail powerOff

  .balign 4
trap:
  la sp, stackEnd
  csrr a0, mcause
  tail reportTrap
