// Spends most of its time in `mix`, which is inlined in `churnNumbers`. It waits for a line of input if asked to.
public class Churn {
    static long sink;

    static long mix(long x, int i) {
        while (--i > 0) x = x * x * x + i;
        return x;
    }

    static long churnNumbers(int count) {
        long x = 1;
        for (int i = 0; i < count; i++) x += mix(x, i);
        return x;
    }

    public static void main(String[] args) throws Exception {
        for (int round = 0; round < 100_000; round++) sink += churnNumbers(64);
        if (args.length > 0) {
            System.out.println("ready");
            System.in.read();
            for (int round = 0; round < 100_000; round++) sink += churnNumbers(64);
        }
    }
}
