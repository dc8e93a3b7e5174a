// Waits in four ways, and prints how many nanoseconds each function really spent off the processor.
#include <pthread.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#define KEEP __attribute__((noipa))
#define AFTER __asm__ volatile("")

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int ends[2];

static long long now(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * 1000000000LL + time.tv_nsec;
}

KEEP void in_sleep(void) { usleep(200000); AFTER; }
KEEP void in_lock(void) { pthread_mutex_lock(&lock); AFTER; }
KEEP void in_pipe(void) { char byte; if (read(ends[0], &byte, 1) != 1) _exit(1); AFTER; }
KEEP void in_naps(void) { for (int i = 0; i < 300; i++) usleep(700); AFTER; }
KEEP void compute(void) {
    for (long long end = now(CLOCK_THREAD_CPUTIME_ID) + 100000000; now(CLOCK_THREAD_CPUTIME_ID) < end;)
        for (int i = 0; i < 200000; i++) AFTER;
}

static void *other(void *unused) {
    pthread_mutex_lock(&lock);
    if (write(ends[1], "", 1) != 1) _exit(1);
    usleep(300000);
    pthread_mutex_unlock(&lock);
    usleep(150000);
    return write(ends[1], "", 1) == 1 ? unused : NULL;
}

#define TIME(call) do { \
    long long wall = now(CLOCK_MONOTONIC), cpu = now(CLOCK_THREAD_CPUTIME_ID); \
    call(); \
    printf(#call " %lld\n", now(CLOCK_MONOTONIC) - wall - (now(CLOCK_THREAD_CPUTIME_ID) - cpu)); \
} while (0)

int main(void) {
    pthread_t thread;
    char byte;
    TIME(in_sleep);
    compute();
    if (pipe(ends) || pthread_create(&thread, NULL, other, NULL) || read(ends[0], &byte, 1) != 1) return 1;
    TIME(in_lock);
    TIME(in_pipe);
    TIME(in_naps);
    return 0;
}
