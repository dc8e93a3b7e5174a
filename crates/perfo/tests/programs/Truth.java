import java.lang.reflect.Method;
import java.net.URL;
import java.net.URLClassLoader;

/**
 * Spends three quarters of its time under `left` and one under `right`, which do the same work.
 * Usage: Truth MODE SECONDS. It prints a line once it is busy.
 */
public class Truth {
    static final Object[] kept = new Object[1 << 16];
    static volatile long sink;
    static int steps;
    static boolean makesGarbage;

    static long spin(long count) {
        long total = sink;
        for (long step = 0; step < count; step++) total = total * total + step; // hot
        for (int step = 0; makesGarbage && step < 100; step++) kept[(int) (total + step) & 65535] = new long[16];
        return total;
    }

    static void leftInner() {
        sink = spin(steps);
    }

    static void rightInner() {
        sink = spin(steps);
    }

    static void left() {
        leftInner();
    }

    static void right() {
        rightInner();
    }

    public static void run(String mode, long end) {
        steps = mode.equals("fast") ? 300 : 5000;
        makesGarbage = mode.equals("garbage");
        while (System.nanoTime() < end) {
            for (int round = 0; round < 20; round++) {
                left();
                left();
                left();
                right();
            }
        }
    }

    public static void main(String[] args) throws Exception {
        long end = System.nanoTime() + (long) (1e9 * Double.parseDouble(args[1]));
        System.out.println();
        for (int count = 0; args[0].equals("threads") && count < 2; count++) new Thread(() -> run(args[0], end)).start();
        // Each copy of the class is compiled anew, and the one before it is unloaded.
        while (args[0].equals("recompile") && System.nanoTime() < end) {
            URL[] folder = {Truth.class.getProtectionDomain().getCodeSource().getLocation()};
            try (URLClassLoader loader = new URLClassLoader(folder, null)) {
                Method copy = loader.loadClass("Truth").getMethod("run", String.class, long.class);
                copy.invoke(null, args[0], System.nanoTime() + 150_000_000);
            }
            System.gc();
        }
        run(args[0], end);
    }
}
