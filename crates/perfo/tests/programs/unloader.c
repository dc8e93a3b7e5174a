// unloader LIBRARY COMMAND: loads the library for a moment, unloads it, and runs the command.
#include <dlfcn.h>
#include <stdlib.h>
#include <unistd.h>

int main(int argc, char **argv) {
    void *library = dlopen(argv[1], RTLD_NOW);
    usleep(300000);
    return !library || dlclose(library) || system(argv[2]);
}
