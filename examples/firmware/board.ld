/* The addresses are those of qemu's `virt` board, and the sizes those of a small microcontroller.
   The link fails if the firmware outgrows them. */
MEMORY {
  FLASH (rx) : ORIGIN = 0x20000000, LENGTH = 64K
  RAM (rw) : ORIGIN = 0x80000000, LENGTH = 16K
}
ENTRY(start)

SECTIONS {
  .text : { KEEP(*(.text.start)) *(.text .text.*) } > FLASH
  /* The kernel reads its weights where they are. */
  .rodata : { *(.rodata .rodata.* .srodata .srodata.*) } > FLASH

  /* Nothing lies below the stack, so an overflow traps. */
  .stack (NOLOAD) : { stackStart = .; . += 4K; stackEnd = .; } > RAM
  .data : { dataStart = .; *(.data .data.* .sdata .sdata.*) dataEnd = .; } > RAM AT > FLASH
  dataInFlash = LOADADDR(.data);
  .bss (NOLOAD) : { zeroedStart = .; *(.bss .bss.* .sbss .sbss.*) zeroedEnd = .; } > RAM

  /DISCARD/ : { *(.eh_frame) }
}
