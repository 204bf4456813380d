package interop;

import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.FeatureUpdate;
import org.apache.kafka.clients.admin.UpdateFeaturesOptions;
import org.apache.kafka.clients.consumer.Consumer;
import org.apache.kafka.clients.producer.Producer;
import org.apache.kafka.clients.producer.ProducerRecord;

/** A transactional producer and a group outlive a rolling upgrade from 3.9, and each step meets an open transaction. */
public final class Upgrade {
    private static final String TOPIC = "kept";
    private static final int PARTITIONS = 3;

    private Upgrade() {}

    private interface Step {
        void take() throws Exception;
    }

    public static void main(String[] args) throws Exception {
        Cluster.createTopic(TOPIC, PARTITIONS);
        List<Step> steps = List.of(
                () -> Cluster.ctl("upgrade 1 to=4.1"),
                () -> Cluster.ctl("upgrade 2 to=4.1"),
                () -> Cluster.ctl("upgrade 3 to=4.1"),
                Upgrade::raiseTransactionVersion,
                () -> Cluster.ctl("finalize-upgrade"),
                // A producer learns the levels when it connects.
                () -> Cluster.ctl("disconnect"),
                () -> Cluster.ctl("settle"));
        List<String> committed = new ArrayList<>();
        List<String> seen = new ArrayList<>();
        try (Producer<String, String> producer = Cluster.producer(Map.of("transactional.id", "upgraded"));
                Consumer<String, String> consumer = Cluster.consumer(Map.of("group.id", "readers"))) {
            consumer.subscribe(List.of(TOPIC));
            producer.initTransactions();
            for (int turn = 0; turn < steps.size(); turn++) {
                producer.beginTransaction();
                write(producer, "aborted " + turn);
                producer.abortTransaction();
                producer.beginTransaction();
                committed.addAll(write(producer, "before " + turn));
                steps.get(turn).take();
                committed.addAll(write(producer, "after " + turn));
                producer.commitTransaction();
                Cluster.until(
                        "the records of turn " + turn,
                        () -> seen.size() >= committed.size(),
                        () -> consumer.poll(Cluster.POLL).forEach(record -> seen.add(record.value())));
            }
            consumer.commitSync();
        }
        Cluster.expect("what was read", committed.stream().sorted().toList(), seen.stream().sorted().toList());
    }

    private static List<String> write(Producer<String, String> producer, String label) throws Exception {
        List<String> values = new ArrayList<>();
        for (int partition = 0; partition < PARTITIONS; partition++) {
            values.add(label + " " + partition);
            producer.send(new ProducerRecord<>(TOPIC, partition, null, values.get(partition))).get();
        }
        return values;
    }

    /** As {@code kafka-features} does it. */
    private static void raiseTransactionVersion() throws Exception {
        String name = "transaction.version";
        try (Admin admin = Admin.create(Cluster.config(Map.of()))) {
            FeatureUpdate update = new FeatureUpdate((short) 2, FeatureUpdate.UpgradeType.UPGRADE);
            admin.updateFeatures(Map.of(name, update), new UpdateFeaturesOptions()).all().get();
            short level = admin.describeFeatures().featureMetadata().get().finalizedFeatures().get(name).maxVersionLevel();
            Cluster.expect(name, (short) 2, level);
        }
    }
}
