// two_cores CPU: spends 60 ms in prepare on the other of CPUs 0 and 1, and then 240 ms in solve on that one.
#define _GNU_SOURCE
#include <sched.h>
#include <stdlib.h>
#include <time.h>

static inline __attribute__((always_inline)) void work(int cpu, long milliseconds) {
    cpu_set_t only = {0};
    CPU_SET(cpu, &only);
    if (sched_setaffinity(0, sizeof only, &only)) exit(1);
    for (clock_t end = clock() + milliseconds * (CLOCKS_PER_SEC / 1000); clock() < end;)
        for (int i = 0; i < 500000; i++) __asm__ volatile("");
}

__attribute__((noipa)) void prepare(int cpu) { work(cpu, 60); }
__attribute__((noipa)) void solve(int cpu) { work(cpu, 240); }

int main(int argc, char **argv) {
    prepare(!atoi(argv[1]));
    solve(atoi(argv[1]));
    return 0;
}
