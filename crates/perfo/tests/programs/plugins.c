// Built with -DNAME=function it is a plugin. Otherwise: `plugins swap` runs two plugins in turn at one address,
// `plugins signal` works in a signal handler, `plugins deep` under more stack than is copied, `plugins clock` in the vDSO.
#include <dlfcn.h>
#include <signal.h>
#include <string.h>
#include <time.h>

#define KEEP __attribute__((noipa))
#define FOR_A_WHILE for (clock_t end = clock() + CLOCKS_PER_SEC / 6; clock() < end;)
#define SPIN FOR_A_WHILE for (int i = 0; i < 1000000; i++) __asm__ volatile("")

#ifdef NAME
KEEP void NAME(void) {
    volatile char room[ROOM];
    SPIN;
    room[0] = 0;
}
#else
KEEP void run(const char *file, const char *name) {
    void *plugin = dlopen(file, RTLD_NOW);
    ((void (*)(void))dlsym(plugin, name))();
    dlclose(plugin);
}

KEEP void handler(int signal) { SPIN; }

KEEP void dive(int depth) {
    volatile char room[4000];
    memset((char *)room, 0, sizeof room);
    if (depth) dive(depth - 1);
    else SPIN;
    room[0] = 0;
}

KEEP void read_clock(void) {
    FOR_A_WHILE for (int i = 0; i < 20000; i++) clock_gettime(CLOCK_MONOTONIC_COARSE, &(struct timespec){0});
}

int main(int argc, char **argv) {
    if (!strcmp(argv[1], "swap")) run("./first.so", "first"), run("./other.so", "other");
    if (!strcmp(argv[1], "signal")) signal(SIGUSR1, handler), raise(SIGUSR1);
    if (!strcmp(argv[1], "deep")) dive(40);
    if (!strcmp(argv[1], "clock")) read_clock();
    return 0;
}
#endif
