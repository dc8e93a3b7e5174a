// Spends processor time in known amounts: argv[1] ms in `parse`, then 100 ms in a function with a hostile name,
// then 100 ms in `helper` on a thread named "worker". Each calls `burn`.
#define _GNU_SOURCE
#include <pthread.h>
#include <stdlib.h>
#include <time.h>

#define KEEP __attribute__((noinline))

static long now_us(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

KEEP void burn(long ms) {
    for (long end = now_us() + ms * 1000; now_us() < end;)
        for (int i = 0; i < 500000; i++) __asm__ volatile(""); // </script><b>hot line</b>
}

KEEP void parse(long ms) { burn(ms); }

KEEP void hostile(void) { burn(100); }

KEEP void *helper(void *unused) {
    pthread_setname_np(pthread_self(), "worker");
    burn(100);
    return unused;
}

int main(int argc, char **argv) {
    pthread_t worker;
    parse(atol(argv[1]));
    hostile();
    pthread_create(&worker, NULL, helper, NULL);
    return pthread_join(worker, NULL);
}
