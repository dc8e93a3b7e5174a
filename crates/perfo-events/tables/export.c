/*
 * Prints events that libpfm4 knows, as entries of a JSON table, one on each line.
 *
 *   export PMU[=UNIT]...
 *
 * PMU is libpfm4's name for it, and UNIT is the kernel's, for any PMU but a lone core.
 */
#include <ctype.h>
#include <inttypes.h>
#include <perfmon/pfmlib.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void print_text(const char *text)
{
    for (; *text; text++) {
        if (*text == '"' || *text == '\\')
            putchar('\\');
        putchar(isprint((unsigned char)*text) ? *text : ' ');
    }
}

/* The bits of a control register that the kernel sets itself: privilege levels, interrupt, enable. */
static uint64_t kernel_bits(const char *pmu)
{
    if (!strncmp(pmu, "arm", 3))
        return ~UINT64_C(0xffff);
    if (strstr(pmu, "_unc_") || strstr(pmu, "_l3"))
        return 0x400000;
    return !strncmp(pmu, "amd", 3) ? UINT64_C(0x30000530000) : 0x530000;
}

static void print_event(const char *pmu, const char *unit, const char *event, const char *umask, const char *about)
{
    char name[512];
    pfm_pmu_encode_arg_t encoded = {.size = sizeof encoded};

    snprintf(name, sizeof name, "%s::%s%s%s", pmu, event, *umask ? ":" : "", umask);
    if (pfm_get_os_event_encoding(name, PFM_PLM0 | PFM_PLM3, PFM_OS_NONE, &encoded) != PFM_SUCCESS)
        return;
    uint64_t extra = encoded.count > 1 ? encoded.codes[1] : 0;
    /* Uncore filters lie differently in each PMU's config1, so those events are left out. */
    if (!strstr(pmu, "_unc_") || (extra == 0 && (encoded.count < 3 || encoded.codes[2] == 0))) {
        printf("{\"EventName\":\"%s%s%s\"", event, *umask ? "." : "", umask);
        printf(",\"ConfigCode\":\"%#" PRIx64 "\"", encoded.codes[0] & ~kernel_bits(pmu));
        if (extra)
            printf(",\"Filter\":\"config1=%#" PRIx64 "\"", extra);
        if (unit)
            printf(",\"Unit\":\"%s\"", unit);
        printf(",\"BriefDescription\":\"");
        print_text(about ? about : "");
        printf("\"}\n");
    }
    free(encoded.codes);
}

static void print_pmu(const pfm_pmu_info_t *pmu, const char *unit)
{
    for (int index = pmu->first_event; index != -1; index = pfm_get_event_next(index)) {
        pfm_event_info_t event = {.size = sizeof event};
        int umasks = 0;

        if (pfm_get_event_info(index, PFM_OS_NONE, &event) != PFM_SUCCESS)
            continue;
        for (int i = 0; i < event.nattrs; i++) {
            pfm_event_attr_info_t umask = {.size = sizeof umask};

            if (pfm_get_event_attr_info(index, i, PFM_OS_NONE, &umask) == PFM_SUCCESS && umask.type == PFM_ATTR_UMASK) {
                print_event(pmu->name, unit, event.name, umask.name, umask.desc);
                umasks++;
            }
        }
        if (umasks == 0)
            print_event(pmu->name, unit, event.name, "", event.desc);
    }
}

int main(int argc, char **argv)
{
    for (int i = 1; i < argc; i++) {
        const char *name = strtok(argv[i], "="), *unit = strtok(NULL, "");
        pfm_pmu_info_t pmu = {.size = sizeof pmu};
        int id = PFM_PMU_NONE;

        setenv("LIBPFM_FORCE_PMU", name, 1);
        setenv("LIBPFM_ENCODE_INACTIVE", "1", 1);
        pfm_initialize();
        while (id < PFM_PMU_MAX && (pfm_get_pmu_info(id, &pmu) != PFM_SUCCESS || strcmp(pmu.name, name)))
            id++;
        if (id == PFM_PMU_MAX) {
            fprintf(stderr, "libpfm4 has no PMU %s\n", name);
            return 1;
        }
        print_pmu(&pmu, unit);
        pfm_terminate();
    }
}
