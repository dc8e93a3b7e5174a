// Spends three quarters of its time under `Left` and one under `Right`, which do the same work.
// Usage: Truth MODE SECONDS. It prints a line once it is busy.
using System;
using System.Runtime.CompilerServices;

class Truth {
    static long sink;

    [MethodImpl(MethodImplOptions.NoInlining)]
    static long Spin(int count) {
        long total = sink;
        for (int step = 0; step < count; step++) total = total * total + step;
        return total;
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void LeftInner() => sink += Spin(900);

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void RightInner() => sink += Spin(900);

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Left() {
        LeftInner();
        sink++;
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Right() {
        RightInner();
        sink++;
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Run() {
        Left();
        Left();
        Left();
        Right();
        sink++;
    }

    static void Main(string[] args) {
        Console.WriteLine();
        for (long end = Environment.TickCount64 + (long)(1000 * double.Parse(args[1])); Environment.TickCount64 < end;) Run();
    }
}
