// Runs `spin` of the library in its first argument, which it deletes at once. With more arguments, that file is an
// archive, and they give the offsets of a library in it and of the function in the library.
#include <dlfcn.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#ifdef LIBRARY
void spin(void) {
    for (long i = 0; i < 1000000000; i++) __asm__ volatile("");
}
#else
int main(int argc, char **argv) {
    char *function;
    if (argc > 2) {
        char *library = mmap(0, 1 << 17, PROT_READ | PROT_EXEC, MAP_PRIVATE, open(argv[1], O_RDONLY), atol(argv[2]));
        function = library + strtol(argv[3], 0, 16);
    } else {
        function = dlsym(dlopen(argv[1], RTLD_NOW), "spin");
        unlink(argv[1]);
    }
    ((void (*)(void))function)();
    return 0;
}
#endif
