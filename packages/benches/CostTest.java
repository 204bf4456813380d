package shop;

import mootlog.junit.Mootlog;
import org.junit.jupiter.api.RepeatedTest;

/** It prints the time from one test to the next, which includes JUnit's own work. */
@Mootlog(topics = "orders")
class CostTest {
    private static long last;

    @RepeatedTest(101)
    void cost() {
        long now = System.nanoTime();
        if (last != 0) {
            System.out.println("took " + (now - last) / 1e6);
        }
        last = now;
    }
}
