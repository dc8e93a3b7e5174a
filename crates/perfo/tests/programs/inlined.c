// Calls that are inlined several deep, with blocks that the compiler moves apart.
#include <stdio.h>
#include <stdlib.h>

static inline unsigned mix(unsigned x) { return x * 2654435761u ^ x >> 13; }

static inline unsigned checked(unsigned x) {
    if (__builtin_expect(x == 12345, 0)) {
        fprintf(stderr, "unlucky %u\n", mix(x));
        abort();
    }
    return mix(x) + mix(x + 1);
}

static inline unsigned rounds(unsigned x, int count) {
    for (int i = 0; i < count; i++) x = checked(x + i);
    return x;
}

static __attribute__((noinline)) unsigned digest(const char *text) {
    unsigned sum = 0;
    while (*text) sum += rounds(*text++, sum % 7);
    return sum;
}

int main(int argc, char **argv) { return digest(argv[0]) + rounds(argc, atoi(argv[0])); }
