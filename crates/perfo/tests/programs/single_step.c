// Writes its registers and stack to `steps` after every instruction of `subject`, then its maps to `maps`. x86-64.
#define _GNU_SOURCE
#include <alloca.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <ucontext.h>
#include <unistd.h>

#define KEEP __attribute__((noinline))
extern char *__libc_stack_end;
static int steps;

// ax, bx, cx, dx, si, di, bp, sp, ip, r8 to r15: the order of a sample.
static void on_step(int signal, siginfo_t *info, void *context) {
    greg_t *g = ((ucontext_t *)context)->uc_mcontext.gregs;
    long size = __libc_stack_end - (char *)g[REG_RSP];
    long words[] = {g[REG_RAX], g[REG_RBX], g[REG_RCX], g[REG_RDX], g[REG_RSI], g[REG_RDI], g[REG_RBP], g[REG_RSP], g[REG_RIP],
                    g[REG_R8], g[REG_R9], g[REG_R10], g[REG_R11], g[REG_R12], g[REG_R13], g[REG_R14], g[REG_R15], size};
    if (write(steps, words, sizeof words) < 0 || write(steps, (void *)g[REG_RSP], size) < 0) _exit(1);
}

// As in OpenSSL: the stack is realigned, and the table finds the old pointer with an expression, at last
// from below the stack pointer.
void realigned(void (*callee)(void));
__asm__(".text; .type realigned, @function; realigned: .cfi_startproc\n"
        "mov %rsp, %rax; .cfi_def_cfa_register %rax\n"
        "push %rbx; .cfi_offset %rbx, -16\n"
        "sub $128, %rsp; and $-64, %rsp; mov %rax, 40(%rsp)\n"
        ".cfi_escape 0x0f, 5, 0x77, 40, 0x06, 0x23, 8\n"
        "call *%rdi; mov 40(%rsp), %rbx; mov %rbx, -8(%rsp)\n"
        ".cfi_escape 0x0f, 5, 0x77, 0x78, 0x06, 0x23, 8\n"
        "mov 40(%rsp), %rsi; .cfi_def_cfa %rsi, 8\n"
        "mov -8(%rsi), %rbx; .cfi_restore %rbx\n"
        "mov %rsi, %rsp; .cfi_def_cfa_register %rsp\n"
        "ret; .cfi_endproc; .size realigned, . - realigned");

// Assembly without a table: one with a frame record, one without.
void framed(void (*callee)(void)), frameless(void);
__asm__(".text; .type framed, @function; framed: push %rbp; mov %rsp, %rbp; call *%rdi; pop %rbp; ret\n"
        ".size framed, . - framed; .type frameless, @function\n"
        "frameless: push %rbx; push %rbp; mov $8, %ebp; pop %rbp; pop %rbx; ret; .size frameless, . - frameless");

static int compare(const void *a, const void *b) { return *(const int *)a - *(const int *)b; }

KEEP static void sort(void) {
    int numbers[] = {3, 1, 2};
    qsort(numbers, 3, sizeof *numbers, compare);
    frameless();
    __asm__ volatile("" : : "r"(numbers) : "memory");
}

KEEP static void variable_frame(volatile int size) {
    __asm__ volatile("" : : "r"(alloca(size)) : "memory");
    framed(sort);
    realigned(sort);
    __asm__ volatile("");
}

KEEP static void subject(void) {
    variable_frame(100);
    __asm__ volatile("");
}

#ifdef __GCC_HAVE_DWARF2_CFI_ASM
#define CFI(directive) directive
#else
#define CFI(directive)
#endif

KEEP static void toggle_stepping(void) {
    __asm__ volatile(CFI(".cfi_remember_state;") "pushf;" CFI(".cfi_adjust_cfa_offset 8;")
                     "xorq $0x100, (%%rsp); popf;" CFI(".cfi_restore_state") ::: "cc");
}

int main(void) {
    static char handler_stack[1 << 16], maps[1 << 16];
    sigaltstack(&(stack_t){.ss_sp = handler_stack, .ss_size = sizeof handler_stack}, 0);
    sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = on_step, .sa_flags = SA_SIGINFO | SA_ONSTACK}, 0);
    steps = creat("steps", 0600);
    toggle_stepping();
    subject();
    toggle_stepping();
    size_t length = fread(maps, 1, sizeof maps, fopen("/proc/self/maps", "r"));
    return write(creat("maps", 0600), maps, length) < 0;
}
