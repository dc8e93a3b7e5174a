/* Writes the variable at 0x20000000 exactly 1000 times: once or, with an argument, for each byte of input. */
#define _GNU_SOURCE
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>

int main(int argc, char **argv)
{
    volatile int *watched = mmap((void *)0x20000000, 4096, PROT_READ | PROT_WRITE,
                                 MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);

    prctl(PR_SET_NAME, "a,b\n\"c");
    do {
        if (argc > 1 && (puts("ready") < 0 || fflush(stdout) || getchar() == EOF))
            break;
        for (int i = 0; i < 1000; i++)
            *watched = i;
    } while (argc > 1);
}
