package mootlog.junit;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.grack.nanojson.JsonObject;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Properties;
import java.util.stream.Stream;

/** A running cluster. A method that the cluster refuses throws a {@link MootlogException}. */
public final class MootlogCluster {
    private final FixtureProcess process;

    MootlogCluster(FixtureProcess process) {
        this.process = process;
    }

    /** The brokers' addresses, for a client's {@code bootstrap.servers}. */
    public String bootstrap() {
        return process.ready.getString("bootstrap");
    }

    /** A new map of the settings with which Kafka's Java client reaches the cluster, as its first user. */
    public Map<String, Object> clientSettings() {
        Map<String, Object> settings = new HashMap<>(Map.of("bootstrap.servers", bootstrap()));
        securityDir().ifPresent(folder -> {
            Properties stored = new Properties();
            try (var file = Files.newInputStream(folder.resolve("java.properties"))) {
                stored.load(file);
            } catch (IOException error) {
                throw new MootlogException("cannot read the clients' settings", error);
            }
            stored.forEach((name, value) -> settings.put(name.toString(), value));
        });
        return settings;
    }

    /** With users or TLS, the folder that holds {@code ca.pem} and each user's settings. */
    public Optional<Path> securityDir() {
        return Optional.ofNullable(process.ready.getString("security_dir")).map(Path::of);
    }

    /** The URL of the control endpoint, which shows the live timeline in a browser. */
    public String control() {
        return process.ready.getString("control");
    }

    /** Carries out any command of {@code mootlog ctl}, given as one line or as its words, and returns its JSON. */
    public String ctl(Object... words) {
        List<String> texts = Stream.of(words).map(String::valueOf).toList();
        return process.command(texts.size() == 1 ? texts.get(0) : texts);
    }

    /** Crashes a node. */
    public void kill(int node) {
        ctl("kill", node);
    }

    /** Crashes a partition's leader, and returns its id. */
    public int killLeader(String topic, int partition) {
        int leader = leader(topic, partition);
        kill(leader);
        return leader;
    }

    /** Shuts a node down in a controlled way. */
    public void stop(int node) {
        ctl("stop", node);
    }

    /** Starts a node that is down. */
    public void start(int node) {
        ctl("start", node);
    }

    /** Freezes a node. */
    public void pause(int node) {
        ctl("pause", node);
    }

    /** Lets a paused node carry on. */
    public void resume(int node) {
        ctl("resume", node);
    }

    /** Cuts a node off from the others. Clients still reach it. */
    public void isolate(int node) {
        ctl("isolate", node);
    }

    /** Ends every cut, isolation and delay. */
    public void heal() {
        ctl("heal");
    }

    /** Mistreats requests, as in {@code "lose-reply api=Produce times=1"}, and returns the rule's id. */
    public long rule(String rule) {
        return query("rule " + rule).getLong("id");
    }

    /** Moves the cluster's clock on until elections and ISR changes have finished. */
    public void settle() {
        ctl("settle");
    }

    /** Moves the cluster's clock on, firing every timer on the way. */
    public void advance(Duration by) {
        ctl("advance", millis(by));
    }

    /** Waits until the topic has at least this many records. */
    public void waitRecords(String topic, long count, Duration timeout) {
        ctl("wait", "records", topic, count, "within=" + millis(timeout));
    }

    /** Waits until the group has committed past every record of the topic. */
    public void waitCaughtUp(String group, String topic, Duration timeout) {
        ctl("wait", "caught-up", group, topic, "within=" + millis(timeout));
    }

    /** Waits until the group has exactly this many members, and is not rebalancing. */
    public void waitMembers(String group, int count, Duration timeout) {
        ctl("wait", "members", group, count, "within=" + millis(timeout));
    }

    /** Creates a topic like {@code orders} or {@code orders:PARTITIONS:REPLICAS}, with {@code KEY=VALUE} settings. */
    public void createTopic(String topic, String... settings) {
        ctl(Stream.concat(Stream.of("create-topic", topic), Stream.of(settings)).toArray());
    }

    /** The id of a partition's leader, or -1 if it has none. */
    public int leader(String topic, int partition) {
        return query("partition", topic + "-" + partition).getInt("leader");
    }

    /** Writes a record for each value to partition 0. */
    public void seed(String topic, String... values) {
        List<String> words = new ArrayList<>(List.of("seed", topic, "partition=0"));
        Stream.of(values).map(value -> valueWord(value == null ? null : value.getBytes(UTF_8))).forEach(words::add);
        ctl(words.toArray());
    }

    /** Writes one record to the partition where Kafka's producer sends its key. The value may be null. */
    public void seedKeyed(String topic, String key, byte[] value) {
        String keyWord = "key-hex=" + HexFormat.of().formatHex(key.getBytes(UTF_8));
        ctl("seed", topic, "partition=key", keyWord, valueWord(value));
    }

    /** The topic's records, by partition and offset. Every partition needs a leader that is up. */
    public List<KafkaRecord> records(String topic) {
        JsonObject reply = query("records", topic, "limit=100000");
        if (reply.getBoolean("more")) {
            throw new MootlogException(topic + " has more records than one reply holds; read it with a consumer");
        }
        return reply.getArray("records").stream().map(JsonObject.class::cast).map(KafkaRecord::read).toList();
    }

    /** The values of the records that were not aborted, as text. */
    public List<String> values(String topic) {
        return records(topic).stream().filter(it -> !it.aborted()).map(KafkaRecord::valueText).toList();
    }

    /** What the clients have lost, doubled or skipped so far. After a fault, {@link #settle} first. */
    public Verdict verdict() {
        return Verdict.read(process.ask(Map.of("do", "verdict")));
    }

    @Override
    public String toString() {
        return "mootlog at " + bootstrap();
    }

    private JsonObject query(Object... words) {
        return FixtureProcess.parse(ctl(words));
    }

    private static String valueWord(byte[] value) {
        return value == null ? "null" : "value-hex=" + HexFormat.of().formatHex(value);
    }

    private static String millis(Duration span) {
        return span.toMillis() + "ms";
    }
}
