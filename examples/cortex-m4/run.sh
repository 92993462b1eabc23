#!/bin/sh
# Builds an export's check for a Cortex-M4F, and runs it in QEMU: run.sh runs/STUDY/export/c [kB of flash]
set -eu
here=$(dirname "$0")
built=$(mktemp -d)
trap 'rm -r "$built"' EXIT

arm-none-eabi-gcc -mcpu=cortex-m4 -mfpu=fpv4-sp-d16 -mfloat-abi=hard -Os -Wall -Wextra -Werror \
    -nostartfiles --specs=nano.specs --specs=rdimon.specs -u _printf_float -Wl,--gc-sections \
    -Wl,--defsym=flash_size="${2:-128}K" \
    -T "$here/board.ld" "$here/board.c" "$1/main.c" "$1/policy.c" -lm -o "$built/check.elf"
arm-none-eabi-size "$built/check.elf" | awk 'NR == 2 { print "#", $1 + $2, "bytes of flash" }'
qemu-system-arm -machine mps2-an386 -nodefaults -display none -semihosting -kernel "$built/check.elf"
