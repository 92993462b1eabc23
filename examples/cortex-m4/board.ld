/* A Cortex-M4F with `flash_size` of flash and 16 kB of RAM, at the addresses of QEMU's mps2-an386. */
MEMORY {
    FLASH (rx) : ORIGIN = 0x00000000, LENGTH = flash_size
    RAM (rw) : ORIGIN = 0x20000000, LENGTH = 16K
}

SECTIONS {
    .text : { KEEP(*(.vectors)) *(.text*) *(.rodata*) } > FLASH
    .ARM.exidx : { *(.ARM.exidx*) } > FLASH
    .data : { data_start = .; *(.data*) data_end = .; } > RAM AT > FLASH
    .bss : { bss_start = .; *(.bss*) *(COMMON) . = ALIGN(8); } > RAM
    end = .;
    data_source = LOADADDR(.data);
    stack_top = ORIGIN(RAM) + LENGTH(RAM);
}
