/* Runs two thousand million instructions, three calls below main. */

__attribute__((noinline)) static void leaf(void)
{
    long turns = 1000000000;

    __asm__ volatile("1: subs %0, %0, 1\n b.ne 1b" : "+r"(turns) : : "cc");
}

/* The empty statement after each call keeps it from becoming a jump. */
__attribute__((noinline)) static void middle(void)
{
    leaf();
    __asm__ volatile("");
}

__attribute__((noinline)) static void outer(void)
{
    middle();
    __asm__ volatile("");
}

int main(void)
{
    outer();
    __asm__ volatile("");
}
