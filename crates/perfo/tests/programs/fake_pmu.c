/*
 * A library to preload that stands in for counters that the machine lacks.
 * Every hardware event counts page faults, so the ratio of any two is 1.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <linux/perf_event.h>
#include <stdarg.h>
#include <string.h>
#include <sys/syscall.h>

long syscall(long number, ...)
{
    long (*real)(long, ...) = dlsym(RTLD_NEXT, "syscall");
    union { char room[256]; struct perf_event_attr attr; } copy = {0};
    long args[6];
    va_list list;

    va_start(list, number);
    for (int i = 0; i < 6; i++)
        args[i] = va_arg(list, long);
    va_end(list);
    if (number == SYS_perf_event_open) {
        struct perf_event_attr *given = (void *)args[0];

        memcpy(&copy, given, given->size);
        if (given->type != PERF_TYPE_SOFTWARE) {
            copy.attr.type = PERF_TYPE_SOFTWARE;
            copy.attr.config = PERF_COUNT_SW_PAGE_FAULTS;
            copy.attr.config1 = copy.attr.config2 = copy.attr.precise_ip = 0;
        }
        args[0] = (long)&copy;
    }
    return real(number, args[0], args[1], args[2], args[3], args[4], args[5]);
}
