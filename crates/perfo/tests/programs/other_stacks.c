// Computes on a signal handler's own stack, or with an argument on a coroutine's.
#include <signal.h>
#include <stdlib.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

enum { STACK = 1 << 16 };
static volatile sig_atomic_t is_done;

__attribute__((noipa)) void spin(void) {
    while (clock() < CLOCKS_PER_SEC / 3)
        for (int i = 0; i < 2000000; i++) __asm__ volatile("");
}

__attribute__((noipa)) void handler(int signal) { spin(), is_done = 1; }
__attribute__((noipa)) void coroutine(void) { spin(), is_done = 1; }

__attribute__((noipa)) void interrupted(void) {
    ualarm(5000, 0);
    while (!is_done) {}
}

int main(int argc, char **argv) {
    stack_t stack = {.ss_sp = malloc(STACK), .ss_size = STACK};
    if (argc > 1) {
        ucontext_t caller, callee;
        getcontext(&callee);
        callee.uc_stack = stack;
        callee.uc_link = &caller;
        makecontext(&callee, coroutine, 0);
        return swapcontext(&caller, &callee);
    }
    sigaltstack(&stack, 0);
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = handler, .sa_flags = SA_ONSTACK}, 0);
    interrupted();
    return 0;
}
