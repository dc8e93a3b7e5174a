/*
 * A library to preload that stands in for counters that the machine lacks. It refuses what the drivers named in
 * PMU_DRIVERS would refuse, with their error numbers, and opens a software event in the place of the rest.
 *
 * That event counts page faults, so the ratio of any two is 1, or with "clock" among the drivers, nanoseconds.
 * A machine with two kinds of core has the PMU of type 4 or 8 on CPU 0, and the other on CPU 1.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <linux/perf_event.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>

#define ANY_CPU (-1)

/* What is known of an open event. */
struct event {
    struct perf_event_attr attr;
    int home;    /* The CPU of its PMU, on a machine with two kinds. */
    int counters; /* The general counters that its group takes. */
};

static struct event opened[1 << 16];

static bool has(const char *driver)
{
    const char *drivers = getenv("PMU_DRIVERS");

    return drivers && strstr(drivers, driver);
}

static bool is_generic(const struct perf_event_attr *attr)
{
    return attr->type == PERF_TYPE_HARDWARE || attr->type == PERF_TYPE_HW_CACHE;
}

static bool is_of_core(const struct perf_event_attr *attr)
{
    return is_generic(attr) || attr->type == PERF_TYPE_RAW || (attr->type >= 8 && attr->type <= 10);
}

static bool is_slots(const struct perf_event_attr *attr)
{
    return has("intel") && attr->type == PERF_TYPE_RAW && attr->config == 0x400;
}

static bool is_share_of_slots(const struct perf_event_attr *attr)
{
    return has("intel") && attr->type == PERF_TYPE_RAW && attr->config >= 0x8000 && attr->config <= 0x8700 &&
           !(attr->config & 0xff);
}

static int home_of(const struct perf_event_attr *attr, int cpu)
{
    unsigned type = is_generic(attr) ? attr->config >> 32 : attr->type;

    if (!has("two-kinds") || !is_of_core(attr))
        return ANY_CPU;
    /* Without a type, the first PMU that takes the event gets it. */
    return type == 0 ? cpu == 1 : type != 4 && type != 8;
}

static int old_kernel(const struct perf_event_attr *attr)
{
    bool is_newer = attr->build_id || attr->cgroup || attr->text_poke || attr->read_format >= PERF_FORMAT_GROUP << 1 ||
                    attr->sample_type >= PERF_SAMPLE_PHYS_ADDR << 1 ||
                    (attr->sample_type & PERF_SAMPLE_BRANCH_STACK && attr->branch_sample_type >= PERF_SAMPLE_BRANCH_HW_INDEX);

    return is_newer ? EINVAL : 0;
}

static int intel(const struct perf_event_attr *attr, const struct event *leader)
{
    if (attr->precise_ip && !attr->sample_period)
        return EINVAL;
    if (is_share_of_slots(attr) && (attr->sample_period || !leader || !is_slots(&leader->attr) || leader->attr.sample_period))
        return EINVAL;
    return 0;
}

/* A precise event goes to IBS, which has no filters. */
static int amd(const struct perf_event_attr *attr)
{
    if (attr->precise_ip > 2 || attr->sample_type & PERF_SAMPLE_BRANCH_STACK)
        return EOPNOTSUPP;
    return attr->precise_ip && (attr->exclude_kernel || attr->exclude_user || attr->exclude_guest) ? EINVAL : 0;
}

static int arm(const struct perf_event_attr *attr)
{
    if (has("no-extended-types") && is_generic(attr) && attr->config >> 32)
        return ENOENT;
    return attr->sample_type & PERF_SAMPLE_BRANCH_STACK || (has("apple") && !attr->exclude_guest) ? EOPNOTSUPP : 0;
}

static int refusal(const struct event *event, int cpu, const struct event *leader)
{
    const struct perf_event_attr *attr = &event->attr;
    int error = has("linux-5.4") ? old_kernel(attr) : 0;

    if (error || !is_of_core(attr))
        return error;
    if (has("no-counters") || (event->home != ANY_CPU && cpu != ANY_CPU && cpu != event->home))
        return ENOENT;
    error = has("intel") ? intel(attr, leader) : has("amd") ? amd(attr) : has("arm") ? arm(attr) : 0;
    if (!error && leader && ((leader->home != ANY_CPU && leader->home != event->home) || leader->counters + event->counters > 8))
        return EINVAL;
    return error;
}

static long open_event(long (*real)(long, ...), long *args)
{
    union { char room[256]; struct perf_event_attr attr; } copy = {0};
    struct event *leader = (int)args[3] >= 0 ? &opened[(unsigned short)args[3]] : NULL, event;
    int cpu = args[2];
    long fd;

    memcpy(&copy, (void *)args[0], ((struct perf_event_attr *)args[0])->size);
    event = (struct event){copy.attr, home_of(&copy.attr, cpu)};
    event.counters = is_of_core(&copy.attr) && !is_slots(&copy.attr) && !is_share_of_slots(&copy.attr);
    if ((errno = refusal(&event, cpu, leader)))
        return -1;

    if (copy.attr.type != PERF_TYPE_SOFTWARE) {
        copy.attr.type = PERF_TYPE_SOFTWARE;
        copy.attr.config = has("clock") ? PERF_COUNT_SW_CPU_CLOCK : PERF_COUNT_SW_PAGE_FAULTS;
        copy.attr.config1 = copy.attr.config2 = copy.attr.precise_ip = copy.attr.branch_sample_type = 0;
        copy.attr.sample_type &= ~PERF_SAMPLE_BRANCH_STACK;
    }
    /* An event that follows a task counts only while that is on its kind of core. */
    if (cpu == ANY_CPU)
        cpu = leader ? leader->home : event.home;
    fd = real(SYS_perf_event_open, &copy, args[1], cpu, args[3], args[4]);
    if (fd >= 0) {
        opened[(unsigned short)fd] = event;
        if (leader)
            leader->counters += event.counters;
    }
    return fd;
}

long syscall(long number, ...)
{
    long (*real)(long, ...) = dlsym(RTLD_NEXT, "syscall");
    long args[6];
    va_list list;

    va_start(list, number);
    for (int i = 0; i < 6; i++)
        args[i] = va_arg(list, long);
    va_end(list);
    if (number == SYS_perf_event_open)
        return open_event(real, args);
    return real(number, args[0], args[1], args[2], args[3], args[4], args[5]);
}
