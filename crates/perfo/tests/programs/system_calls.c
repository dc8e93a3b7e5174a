/* Makes system calls whose arguments and results are known. */
#include <fcntl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static void __attribute__((noipa)) nap(void)
{
	syscall(SYS_nanosleep, &(struct timespec){ 0, 200000000 }, 0L);
	asm volatile("");
}

int main(void)
{
	int fd = open("a\"b", O_WRONLY | O_CREAT | O_CLOEXEC, 0600);

	dup2(fd, 20);
	close(fd);
	if (fork() == 0) {
		for (int i = 0; i < 100; i++)
			lseek(20, 5, SEEK_SET);
		_exit(0);
	}
	wait(0);
	close(20);
	lseek(20, 0, SEEK_END);
	syscall(SYS_renameat2, AT_FDCWD, "absent", AT_FDCWD, "other", 1L);
	nap();
	return 0;
}
