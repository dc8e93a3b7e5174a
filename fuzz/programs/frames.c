// A small library with inlined calls, a stub, and unwind rules that need DWARF expressions.
extern int elsewhere(int *);

static inline int twice(int x) { return elsewhere(&x) * 2; }

int plain(int x) { return twice(x) + 1; }

// A frame that is both realigned and of variable size.
int realigned(int count) {
    _Alignas(64) int fixed[16];
    int varying[count];
    return elsewhere(fixed) + elsewhere(varying) + twice(count);
}
