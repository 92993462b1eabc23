/* Starts an export's main.c on a bare Cortex-M4F, and then says how deep its stack went. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define UNTOUCHED 0xA5

extern unsigned char data_source[], data_start[], data_end[], bss_start[], end[], stack_top[];
void initialise_monitor_handles(void);
int main(void);

static void start(void) {
    *(volatile uint32_t *)0xE000ED88 |= 0xF << 20; /* turns the floating-point unit on */
    memcpy(data_start, data_source, data_end - data_start);
    memset(bss_start, 0, end - bss_start);
    memset(end, UNTOUCHED, stack_top - end - 256);
    initialise_monitor_handles(); /* printf goes to the debugger, or to QEMU */

    const int status = main();
    const unsigned char *heap_end = sbrk(0), *deepest = heap_end;
    while (*deepest == UNTOUCHED) deepest++;
    printf("# %d bytes of stack\n", (int)(stack_top - deepest));
    fflush(stdout);
    _exit(status || deepest == heap_end);
}

static void fault(void) { _exit(EXIT_FAILURE); }

__attribute__((section(".vectors"), used)) static const struct {
    void *stack;
    void (*handlers[3])(void);
} vectors = {stack_top, {start, fault, fault}};
