/* Passes a byte to each of 24 children in turn, and sleeps between rounds, so that tracepoints fire at a low rate. */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum { CHILDREN = 24 };

int main(int count, char **words) {
    int to[CHILDREN][2], back[2];
    char byte = 0;
    struct stat about;
    if (count != 3 || pipe(back)) return 2;
    for (int child = 0; child < CHILDREN; child++) {
        if (pipe(to[child])) return 1;
        if (fork()) continue;
        for (int other = 0; other <= child; other++) close(to[other][1]);
        while (read(to[child][0], &byte, 1) == 1 && write(back[1], &byte, 1) == 1) {
            if (child % 2) close(open("/etc/passwd", O_RDONLY));
            else stat("/no/such/file", &about);
        }
        return 0;
    }
    for (long round = 0; round < atol(words[1]); round++) {
        if (write(to[rand() % CHILDREN][1], &byte, 1) != 1 || read(back[0], &byte, 1) != 1) return 1;
        usleep(atol(words[2]));
    }
}
