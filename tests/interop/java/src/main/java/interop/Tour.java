package interop;

import static interop.Cluster.ctl;
import static interop.Cluster.expect;
import static interop.Cluster.recovered;
import static interop.Cluster.until;

import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Future;
import java.util.stream.IntStream;
import org.apache.kafka.clients.consumer.Consumer;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.clients.producer.Producer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.KafkaException;
import org.apache.kafka.common.TopicPartition;

/** The tour, with the Java client and the group protocol that the argument names. */
public final class Tour {
    private static final String TOPIC = "tour";
    private static final int PARTITIONS = 4;

    private final String protocol;
    private final List<Consumer<String, String>> members = new ArrayList<>();
    private final List<ConsumerRecord<String, String>> seen = new ArrayList<>();
    private final Map<Integer, Long> lastOffsets = new HashMap<>();

    private Tour(String protocol) {
        this.protocol = protocol;
    }

    public static void main(String[] args) throws Exception {
        Cluster.createTopic(TOPIC, PARTITIONS);
        try (Producer<String, String> producer = Cluster.producer(Map.of())) {
            new Tour(args[0]).run(producer);
        }
    }

    private void run(Producer<String, String> producer) throws Exception {
        write(producer, 0, 100);
        join();
        read(100);

        join();
        until("the rebalance", () -> members.stream().allMatch(member -> member.assignment().size() == 2), this::poll);

        for (int broker = 1; broker <= 3; broker++) {
            ctl("kill", broker);
            write(producer, 100 * broker, 100 * broker + 100);
            read(100 * broker + 100);
            ctl("start", broker);
            ctl("settle");
        }

        while (!transact()) {
            poll();
        }
        read(500);

        leave();
        write(producer, 500, 600);
        join();
        read(600);
        leave();
    }

    private static boolean transact() throws Exception {
        try (Producer<String, String> producer = Cluster.producer(Map.of("transactional.id", "tour"));
                Consumer<String, String> ledger = Cluster.consumer(Map.of("group.id", "ledger"))) {
            producer.initTransactions();
            TopicPartition first = new TopicPartition(TOPIC, 0);
            // An earlier attempt may have committed without hearing of it.
            if (ledger.committed(Set.of(first)).get(first) != null) {
                return true;
            }
            producer.beginTransaction();
            write(producer, 900, 950);
            producer.abortTransaction();
            producer.beginTransaction();
            write(producer, 400, 450);
            ctl("kill", 1);
            write(producer, 450, 500);
            producer.sendOffsetsToTransaction(Map.of(first, new OffsetAndMetadata(42)), ledger.groupMetadata());
            producer.commitTransaction();
            expect("the transaction's offset", 42L, ledger.committed(Set.of(first)).get(first).offset());
            return true;
        } catch (KafkaException | ExecutionException error) {
            recovered(error);
            return false;
        }
    }

    private static void write(Producer<String, String> producer, int from, int to) throws Exception {
        List<Future<?>> sends = new ArrayList<>();
        for (int number = from; number < to; number++) {
            sends.add(producer.send(new ProducerRecord<>(TOPIC, number % PARTITIONS, null, "" + number)));
        }
        for (Future<?> send : sends) {
            send.get();
        }
    }

    private void join() {
        Consumer<String, String> member = Cluster.consumer(Map.of("group.id", "tourists", "group.protocol", protocol));
        member.subscribe(List.of(TOPIC));
        members.add(member);
    }

    private void leave() {
        members.forEach(Consumer::close);
        members.clear();
    }

    private void poll() {
        members.forEach(member -> member.poll(Cluster.POLL).forEach(this::see));
    }

    private void see(ConsumerRecord<String, String> record) {
        if (record.offset() <= lastOffsets.getOrDefault(record.partition(), -1L)) {
            recovered("offset " + record.offset() + " of partition " + record.partition() + " came again");
        } else {
            lastOffsets.put(record.partition(), record.offset());
            seen.add(record);
        }
    }

    private void read(int total) {
        until(total + " records", () -> seen.size() >= total, this::poll);
        IntStream.range(0, PARTITIONS).forEach(partition -> expect(
                "partition " + partition,
                IntStream.iterate(partition, n -> n < total, n -> n + PARTITIONS).mapToObj(String::valueOf).toList(),
                seen.stream().filter(record -> record.partition() == partition).map(ConsumerRecord::value).toList()));
        for (Consumer<String, String> member : members) {
            try {
                member.commitSync();
            } catch (KafkaException error) {
                recovered(error);
            }
        }
    }
}
