package mootlog.junit;

import com.grack.nanojson.JsonObject;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;

/** A cluster and those who hold it: a test, its class or a Spring context. It stops when the last lets go. */
final class Fixture {
    final MootlogCluster cluster;
    private final FixtureProcess process;
    private final boolean isShared;
    private int holders = 1;
    private boolean hasFailedLate;
    private boolean isJudged;

    /** Starts a cluster, which the caller holds. */
    Fixture(Mootlog options) {
        List<String> flags = new ArrayList<>(List.of("--brokers=" + options.brokers()));
        Stream.of(options.topics()).forEach(topic -> flags.add("--topic=" + topic));
        Stream.of(options.settings()).forEach(setting -> flags.add("-c" + setting));
        Stream.of(options.allow()).forEach(kind -> flags.add("--allow=" + kind));
        Stream.of(options.users()).forEach(user -> flags.add("--user=" + user));
        Stream.of(options.acls()).forEach(rights -> flags.add("--acl=" + rights));
        if (!options.kafkaVersion().isEmpty()) {
            flags.add("--kafka-version=" + options.kafkaVersion());
        }
        if (options.tls()) {
            flags.add("--tls");
        }
        if (options.chaos() != Mootlog.NO_CHAOS) {
            flags.add("--chaos=" + options.chaos());
        }
        if (options.strict()) {
            flags.add("--strict");
        }
        flags.addAll(List.of(options.flags()));
        isShared = options.shared();
        process = new FixtureProcess(flags);
        cluster = new MootlogCluster(process);
    }

    /** Holds it for one more test, which does not answer for what came before it. */
    synchronized Fixture holdForTest() {
        if (isJudged) {
            cluster.ctl("reset-report");
            isJudged = false;
        }
        holders++;
        return this;
    }

    synchronized JsonObject judge(String test, boolean hasFailed) {
        isJudged = true;
        return process.ask(Map.of("do", "judge", "test", test, "failed", hasFailed, "shared", isShared));
    }

    synchronized void release() {
        if (--holders == 0) {
            // A cluster that no test used, as when its context did not load, has nothing to answer for.
            hasFailedLate = process.end() && isJudged;
        }
    }

    /** Fails for what clients did after the last test, as when they closed. */
    synchronized void checkEnd() {
        if (hasFailedLate) {
            hasFailedLate = false;
            throw new AssertionError("mootlog: clients failed the verdict after the test; see standard error");
        }
    }
}
