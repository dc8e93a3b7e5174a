/* Looks like a Python of a version that does not exist yet. Build it with -rdynamic. */
#include <stdint.h>
#include <time.h>

struct { char cookie[8]; uint64_t version, rest[200]; } _PyRuntime = {"xdebugpy", 0x036300f0, {0}};

const char *Py_GetVersion(void) { return "3.99.0"; }

int main(void) {
    while (clock() < CLOCKS_PER_SEC / 5) {}
    return 0;
}
