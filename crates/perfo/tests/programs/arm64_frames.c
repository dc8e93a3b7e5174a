// Writes its registers and stack once, from a signal handler under frames of several kinds. arm64, without libc.
#define KEEP __attribute__((noinline))
#define NO_TAIL_CALL __asm__ volatile("")

static char *top;
static long words[34];

static inline __attribute__((always_inline)) long system_call(long number, long a, long b, long c, long d) {
    register long x8 __asm__("x8") = number, x0 __asm__("x0") = a, x1 __asm__("x1") = b, x2 __asm__("x2") = c, x3 __asm__("x3") = d;
    __asm__ volatile("svc 0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2), "r"(x3) : "memory");
    return x0;
}

KEEP void capture(void) {
    __asm__ volatile("stp x29, x30, [%0, 232]; mov x9, sp; adr x10, .; stp x9, x10, [%0, 248]" : : "r"(words) : "x9", "x10", "memory");
    words[33] = top - (char *)words[31];
    system_call(64, 1, (long)words, sizeof words, 0);
    system_call(64, 1, words[31], words[33], 0);
}

KEEP void handler(int signal) { capture(); NO_TAIL_CALL; }

void restorer(void), without_table(void (*)(void));
__asm__(".text; nop; .type restorer, %function; restorer: mov x8, 139; svc 0; .size restorer, . - restorer\n"
        ".type without_table, %function; without_table: stp x29, x30, [sp, -64]!; mov x29, sp; blr x0\n"
        "ldp x29, x30, [sp], 64; ret; .size without_table, . - without_table\n"
        ".globl _start; .type _start, %function; _start: .cfi_startproc; .cfi_undefined x30; mov x0, sp; bl outer\n"
        "mov x0, 0; mov x8, 93; svc 0; .cfi_endproc; .size _start, . - _start");

KEEP void interrupted(void) { system_call(129, system_call(172, 0, 0, 0, 0), 10, 0, 0); }
KEEP void inner(void) { volatile char room[300]; room[0] = 0; interrupted(); room[1] = 0; }
KEEP void middle(void) { volatile char room[40]; room[0] = 0; without_table(inner); room[1] = 0; }

KEEP void outer(char *stack) {
    long action[] = {(long)handler, 0x04000000 /* SA_RESTORER */, (long)restorer, 0};
    top = stack;
    system_call(134, 10, (long)action, 0, 8);
    middle();
    NO_TAIL_CALL;
}
