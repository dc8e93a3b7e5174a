// busy MILLISECONDS [unlink|threads|holes]: spends that much processor time in inner, below outer, with $SECRET on its stack.
// It creates the file "ready" after the first 100 ms.
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define KEEP __attribute__((noipa))

static int leaves_holes;

KEEP void inner(char *text) {
    for (int i = 0; i < 2000000; i++) __asm__ volatile("" : : "r"(text));
}

KEEP void outer(long milliseconds) {
    char text[20000];
    if (!leaves_holes) memset(text, 1, sizeof text);
    strcpy(text, getenv("SECRET") ? getenv("SECRET") : "");
    while (clock() < milliseconds * (CLOCKS_PER_SEC / 1000)) inner(text);
}

KEEP void *late_thread(void *unused) {
    for (int i = 0; i < 20; i++) inner(unused);
    return unused;
}

KEEP void *thread_with_holes(void *milliseconds) {
    outer((long)milliseconds);
    return milliseconds;
}

int main(int argc, char **argv) {
    long milliseconds = atol(argv[1]);
    const char *mode = argc > 2 ? argv[2] : "";
    leaves_holes = !strcmp(mode, "holes");
    if (leaves_holes) {
        // The recorder fills the first thread's stack in advance, and has to find the holes in any other.
        pthread_t thread;
        pthread_create(&thread, NULL, thread_with_holes, (void *)milliseconds);
        return pthread_join(thread, NULL);
    }
    if (!strcmp(mode, "unlink")) unlink(argv[0]);
    outer(milliseconds < 100 ? milliseconds : 100);
    close(open("ready", O_CREAT | O_WRONLY, 0600));
    while (!strcmp(mode, "threads") && clock() < milliseconds * (CLOCKS_PER_SEC / 1000)) {
        pthread_t thread;
        pthread_create(&thread, NULL, late_thread, NULL);
        pthread_join(thread, NULL);
    }
    outer(milliseconds);
    return 0;
}
