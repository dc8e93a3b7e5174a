// Spends its time all over the C library, on two threads.
#include <pthread.h>
#include <regex.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static int compare(const void *a, const void *b) { return strcmp(a, b); }

__attribute__((noipa)) void use_libc(void) {
    char words[200][32];
    regex_t pattern;
    for (int i = 0; i < 200; i++) snprintf(words[i], sizeof *words, "%g-%x", rand() / 7.0, i);
    qsort(words, 200, sizeof *words, compare);
    regcomp(&pattern, "[0-9]+e.0(8|7)-[a-f]", REG_EXTENDED);
    for (int i = 0; i < 200; i++) {
        char *copy = strdup(words[i]);
        if (regexec(&pattern, copy, 0, NULL, 0) == 0 && strtod(copy, NULL) < 0) abort();
        free(copy);
    }
    regfree(&pattern);
}

void *work(void *unused) {
    while (clock() < CLOCKS_PER_SEC) use_libc();
    return NULL;
}

int main(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, work, NULL);
    work(NULL);
    return pthread_join(thread, NULL);
}
