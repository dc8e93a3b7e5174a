// A JIT for x86-64 that runs `first` and then `second` at one address, and then moves `second` elsewhere. Each of the
// three runs takes as long. The code is in a memfd and keeps no frame pointer.
// With the argument "map" it writes a perf map, and otherwise a jitdump.
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

// push rbp; xor ebp,ebp; again: dec rdi; jnz again; pop rbp; ret
static const uint8_t code[] = {0x55, 0x31, 0xed, 0x48, 0xff, 0xcf, 0x75, 0xfb, 0x5d, 0xc3};
// A common entry, and one for the code as if that lay 16 bytes before this table.
static const uint8_t eh_frame[] = {
    20, 0, 0, 0, 0,  0, 0, 0, 1,    'z',  'R',  0,    1,  0x78, 16, 1, 0x1b, 0x0c, 7,    8,  0x90, 1, 0, 0,
    20, 0, 0, 0, 28, 0, 0, 0, 0xd0, 0xff, 0xff, 0xff, 10, 0,    0,  0, 0,    0x41, 0x0e, 16, 0x86, 2, 0, 0,
};

static FILE *out;
static int is_map;

#define PUT(type, ...) fwrite((type[]){__VA_ARGS__}, sizeof((type[]){__VA_ARGS__}), 1, out)

static uint64_t now(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * 1000000000ull + time.tv_nsec;
}

static void begin(uint32_t kind, uint32_t size) {
    PUT(uint32_t, kind, 16 + size);
    PUT(uint64_t, now(CLOCK_MONOTONIC));
}

static void load(uint64_t at, const char *name, uint32_t line) {
    if (is_map) {
        fprintf(out, "%lx %zx %s\n", at, sizeof code, name);
        return;
    }
    begin(2, 32 + sizeof "script.tiny");
    PUT(uint64_t, at, 1, at, line);
    fwrite("script.tiny", sizeof "script.tiny", 1, out);
    begin(4, 24 + sizeof eh_frame);
    PUT(uint64_t, sizeof eh_frame, 0, 0);
    fwrite(eh_frame, sizeof eh_frame, 1, out);
    begin(0, 40 + strlen(name) + 1 + sizeof code);
    PUT(uint32_t, getpid(), getpid());
    PUT(uint64_t, at, at, sizeof code, line);
    fwrite(name, strlen(name) + 1, 1, out);
    fwrite(code, sizeof code, 1, out);
}

__attribute__((noinline)) static void run(uint8_t *at) {
    for (uint64_t end = now(CLOCK_THREAD_CPUTIME_ID) + 100000000; now(CLOCK_THREAD_CPUTIME_ID) < end;)
        ((void (*)(long))at)(1000000);
}

int main(int argc, char **argv) {
    char path[64];
    is_map = argc > 1 && !strcmp(argv[1], "map");
    sprintf(path, is_map ? "/tmp/perf-%d.map" : "jit-%d.dump", getpid());
    out = fopen(path, "w+");
    puts(path);
    if (!is_map) {
        mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, fileno(out), 0);
        // Like Python 3.13.0, it names no machine.
        PUT(uint32_t, 0x4a695444, 1, 40, 0, 0, getpid());
        PUT(uint64_t, now(CLOCK_MONOTONIC), 0);
    }

    int memory = memfd_create("code", 0);
    if (pwrite(memory, code, sizeof code, 0) < 0 || pwrite(memory, code, sizeof code, 64) < 0) return 1;
    uint8_t *page = mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_SHARED, memory, 0);
    uint64_t start = (uint64_t)page;
    load(start, "first", 11);
    run(page);
    load(start, "second", 22);
    // The kernel reports the region anew, and the function in it stays.
    mprotect(page, 4096, PROT_READ | PROT_WRITE | PROT_EXEC);
    run(page);
    if (is_map) {
        load(start + 64, "second", 22);
    } else {
        begin(1, 48);
        PUT(uint32_t, getpid(), getpid());
        PUT(uint64_t, start + 64, start, start + 64, sizeof code, 22);
    }
    run(page + 64);
}
