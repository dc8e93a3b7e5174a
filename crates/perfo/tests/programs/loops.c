/* Small functions of known shape, to annotate. It spins in `count` if it is run. */
volatile long total;

static inline __attribute__((always_inline)) long square(long n) {
    return n * n; /* inlined */
}

__attribute__((noinline)) void count(long turns) {
    for (long i = 0; i < turns; i++)
        total += square(i); /* hot */
}

__attribute__((noinline)) long descend(long depth) {
    if (depth > 0)
        total += descend(depth - 1);
    return total;
}

__attribute__((noinline)) void 計算(void) { total++; }

int main(void) {
    for (;;)
        count(1000000);
}
