/* Calls work() five times, with known arguments, and passes one marker. */
struct item {
	int id;
	char name[8];
	const char *label;
	unsigned low : 2, flags : 3;
	struct item *next;
	long values[4];
};

int inlined_calls = 100;

static inline int twice(int x)
{
	inlined_calls++;
	return x * 2;
}

__attribute__((noipa)) int work(int n, const char *text, struct item *item)
{
	int total = n + 1;

	for (int i = 0; i < n; i++)
		total += twice(i) + item->id;
	return total + text[0];
}

/* The note of a marker demo:start with one argument, laid out as SystemTap documents it. */
#define MARKER(value)                                                                          \
	asm volatile("0: nop\n .pushsection .note.stapsdt, \"\", \"note\"\n .balign 4\n"       \
		     ".4byte 8, 2f - 1f, 3\n .asciz \"stapsdt\"\n 1: .8byte 0b, 0, 0\n"        \
		     ".asciz \"demo\", \"start\", \"-4@%0\"\n 2: .balign 4\n .popsection" ::"r"(value))

int main(void)
{
	char text[] = "hello", label[] = "second";
	struct item last = { .label = label }, first = { 7, "first", 0, 1, 5, &last, { 10, 20, 30, 40 } };

	MARKER(-42);
	for (int n = 0; n < 5; n++)
		work(n, text, &first);
	return 0;
}
