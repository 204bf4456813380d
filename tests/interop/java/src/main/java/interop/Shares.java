package interop;

import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.stream.Stream;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.AlterConfigOp;
import org.apache.kafka.clients.admin.ConfigEntry;
import org.apache.kafka.clients.consumer.AcknowledgeType;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.KafkaShareConsumer;
import org.apache.kafka.clients.consumer.ShareConsumer;
import org.apache.kafka.clients.producer.Producer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.config.ConfigResource;
import org.apache.kafka.common.serialization.StringDeserializer;

/** Two members of a share group work through three rounds of records, in each of which a broker is killed. */
public final class Shares {
    private static final String TOPIC = "jobs";
    private static final String GROUP = "workers";
    private static final int PARTITIONS = 3;
    private static final int ROUND = 150;

    /** The records that a member has accepted or rejected, and those of them for which that was confirmed. */
    private final Set<Integer> done = new HashSet<>();
    private final Set<Integer> confirmed = new HashSet<>();

    /**
     * The records that came after their confirmed outcome, and had another one confirmed. Coming late is no fault by
     * itself: in Kafka too a member may poll what it fetched from a leader that has since died, but cannot acknowledge it.
     */
    private final Set<Integer> repeated = new HashSet<>();

    private Shares() {}

    public static void main(String[] args) throws Exception {
        Cluster.createTopic(TOPIC, PARTITIONS);
        configureGroup();
        new Shares().run();
    }

    private static void configureGroup() throws Exception {
        // Each fault may cost a record one delivery.
        Stream<ConfigEntry> settings = Stream.of(
                new ConfigEntry("share.auto.offset.reset", "earliest"), new ConfigEntry("share.delivery.count.limit", "10"));
        List<AlterConfigOp> edits = settings.map(it -> new AlterConfigOp(it, AlterConfigOp.OpType.SET)).toList();
        try (Admin admin = Admin.create(Cluster.config(Map.of()))) {
            admin.incrementalAlterConfigs(Map.of(new ConfigResource(ConfigResource.Type.GROUP, GROUP), edits)).all().get();
        }
    }

    private static ShareConsumer<String, String> member(String name) {
        Map<String, Object> config = Cluster.config(Map.of(
                "group.id", GROUP, "client.id", name, "share.acknowledgement.mode", "explicit",
                "max.poll.records", 20, "fetch.max.wait.ms", 50));
        ShareConsumer<String, String> member = new KafkaShareConsumer<>(config, new StringDeserializer(), new StringDeserializer());
        member.subscribe(List.of(TOPIC));
        return member;
    }

    private void run() throws Exception {
        try (Producer<String, String> producer = Cluster.producer(Map.of("batch.size", 200));
                ShareConsumer<String, String> a = member("a");
                ShareConsumer<String, String> b = member("b")) {
            Runnable step = () -> List.of(a, b).forEach(this::work);
            for (int broker = 1; broker <= 3; broker++) {
                int end = broker * ROUND;
                for (int number = end - ROUND; number < end; number++) {
                    send(producer, number);
                }
                producer.flush();
                Cluster.until("the round to begin", () -> done.size() > end - ROUND, step);
                // Chaos may have got there first.
                Cluster.succeeds("kill", broker);
                Cluster.succeeds("settle");
                Cluster.until("the round's records", () -> done.size() == end, step);
                Cluster.succeeds("start", broker);
                Cluster.succeeds("settle");
            }
            // A second copy of a record looks like a broker that has forgotten an outcome, and must be noticed.
            int copy = confirmed.iterator().next();
            Cluster.until("a copy to be noticed", () -> repeated.contains(copy), () -> {
                send(producer, copy);
                producer.flush();
                step.run();
            });
            Cluster.until("no lag", () -> Cluster.succeeds("wait", "caught-up", GROUP, TOPIC, "within=10ms"), step);
            Cluster.expect("what was delivered after its confirmed outcome", Set.of(copy), repeated);
        }
    }

    private static void send(Producer<String, String> producer, int number) {
        producer.send(new ProducerRecord<>(TOPIC, number % PARTITIONS, null, String.valueOf(number)));
    }

    /** Releases every tenth record at its first delivery, and rejects every fiftieth. */
    private void work(ShareConsumer<String, String> member) {
        List<Integer> finished = new ArrayList<>();
        for (ConsumerRecord<String, String> record : member.poll(Cluster.POLL)) {
            int number = Integer.parseInt(record.value());
            if (number % 10 == 3 && record.deliveryCount().orElseThrow() == 1) {
                member.acknowledge(record, AcknowledgeType.RELEASE);
            } else {
                member.acknowledge(record, number % 50 == 7 ? AcknowledgeType.REJECT : AcknowledgeType.ACCEPT);
                finished.add(number);
            }
        }
        done.addAll(finished);
        // The result leaves out a partition whose leader has changed, for which the client sent nothing.
        member.commitSync().forEach((partition, error) -> {
            if (error.isEmpty()) {
                for (int number : finished) {
                    if (number % PARTITIONS == partition.partition() && !confirmed.add(number)) {
                        repeated.add(number);
                    }
                }
            }
        });
    }
}
