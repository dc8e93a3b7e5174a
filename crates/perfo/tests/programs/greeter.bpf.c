/* Programs and maps as perf's own examples declare them, and one program as libbpf's do. */
#define SEC(name) __attribute__((section(name), used))
struct map { unsigned type, key_size, value_size, slots; };
struct map SEC("maps") channel = { 4, 4, 4, __NR_CPUS__ };
struct map SEC("maps") letters = { 2, 4, 1, 4 };
char SEC("license") _license[] = "Dual MIT/GPL";

static void *(*lookup)(void *map, void *key) = (void *)1;
static long (*output)(void *context, void *map, unsigned long flags, void *data, unsigned long size) = (void *)25;

SEC("syscalls:sys_enter_sync") int greet(void *context)
{
	char text[12] = "hello ";

	for (int i = 0; i < 4; i++) {
		int slot = i;
		char *letter = lookup(&letters, &slot);
#ifndef UNCHECKED
		if (letter)
#endif
			text[6 + i] = *letter;
	}
	output(context, &channel, 0xffffffff, text, sizeof(text));
	return 0;
}

SEC("kept=ksys_sync") int keep(void *context) { return 1; }

#ifdef UNDEFINED
extern int elsewhere(void);
SEC("kretprobe/ksys_sync") int drop(void *context) { return elsewhere(); }
#else
SEC("kretprobe/ksys_sync") int drop(void *context) { return 0; }
#endif
