// Computes and sleeps on a coroutine's stack, with a large buffer that it never touches, and prints how many of the pages
// beyond that stack have come into memory.
#include <stdio.h>
#include <sys/mman.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

enum { STACK = 1 << 18, BEYOND = 32 };

__attribute__((noipa)) void spin(volatile char *buffer) {
    for (int i = 0; i < 2000000; i++) __asm__ volatile("");
}

__attribute__((noipa)) void with_buffer(void) {
    char buffer[30000];
    while (clock() < CLOCKS_PER_SEC) spin(buffer);
}

__attribute__((noipa)) void coroutine(void) {
    usleep(100000);
    with_buffer();
    usleep(100000);
}

int main(void) {
    long page = sysconf(_SC_PAGESIZE);
    char *arena = mmap(NULL, STACK + BEYOND * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    ucontext_t caller, callee;
    madvise(arena, STACK + BEYOND * page, MADV_NOHUGEPAGE);
    getcontext(&callee);
    callee.uc_stack.ss_sp = arena;
    callee.uc_stack.ss_size = STACK;
    callee.uc_link = &caller;
    makecontext(&callee, coroutine, 0);
    swapcontext(&caller, &callee);

    unsigned char states[BEYOND];
    int present = 0;
    if (mincore(arena + STACK, BEYOND * page, states)) return 1;
    for (int i = 0; i < BEYOND; i++) present += states[i] & 1;
    printf("%d\n", present);
}
