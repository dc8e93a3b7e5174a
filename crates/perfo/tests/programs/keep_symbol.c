// A filter for `script --dlfilter`: it keeps the samples in the function that --dlarg names, and says what it saw.
#include <stdint.h>
#include <stdio.h>
#include <string.h>

// Only the leading members of each structure.
struct sample { uint32_t size, weights; uint64_t ip; int32_t pid, tid; };
struct location { uint32_t size, offset; const char *symbol; };
struct {
    const struct location *(*resolve_ip)(void *);
    void *resolve_addr;
    char **(*args)(void *, int *);
    int32_t (*resolve_address)(void *, uint64_t, struct location *);
    void *others[124];
} perf_dlfilter_fns;

int start(void **data, void *context) {
    int count;
    char **arguments = perf_dlfilter_fns.args(context, &count);
    *data = count == 1 ? arguments[0] : NULL;
    return *data ? 0 : -22;
}

int filter_event(void *data, const struct sample *sample, void *context) {
    struct { struct location found; long guard; } again = {{sizeof(struct location)}, 1234};
    if (perf_dlfilter_fns.resolve_address(context, sample->ip, &again.found) || again.guard != 1234)
        return -1;
    const char *symbol = perf_dlfilter_fns.resolve_ip(context)->symbol;
    if (!symbol || strcmp(symbol, data))
        return 1;
    printf("%d %s+%u ", sample->tid, again.found.symbol, again.found.offset);
    return 0;
}

int stop(void *data, void *context) {
    puts("stopped");
    return 0;
}
