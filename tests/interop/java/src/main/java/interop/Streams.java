package interop;

import static interop.Cluster.ctl;

import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.stream.IntStream;
import org.apache.kafka.clients.consumer.Consumer;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.producer.Producer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.StreamsConfig;

/**
 * Counts words with Kafka Streams, through a repartition topic and a changelog, while each broker in turn is killed.
 * Every update is published, so each word's counts must read 1, 2, 3 and so on, with none missing or repeated.
 */
public final class Streams {
    private static final int WORDS = 10;
    private static final int PER_ROUND = 3000;

    private final List<ConsumerRecord<String, String>> counts = new ArrayList<>();
    private int written;

    private Streams() {}

    public static void main(String[] args) throws Exception {
        Cluster.createTopic("words", 3);
        Cluster.createTopic("counts", 3);
        try (KafkaStreams streams = application();
                Producer<String, String> producer = Cluster.producer(Map.of());
                Consumer<String, String> consumer = Cluster.consumer(Map.of("group.id", "auditor"))) {
            streams.cleanUp();
            streams.start();
            consumer.subscribe(List.of("counts"));
            new Streams().run(producer, consumer);
        }
    }

    private static KafkaStreams application() {
        StreamsBuilder builder = new StreamsBuilder();
        builder.<String, String>stream("words")
                .groupBy((key, word) -> word)
                .count()
                .toStream()
                .mapValues(count -> count.toString())
                .to("counts");
        return new KafkaStreams(builder.build(), new StreamsConfig(Cluster.config(Map.of(
                "application.id", "word-count",
                "processing.guarantee", "exactly_once_v2",
                "replication.factor", 3,
                "statestore.cache.max.bytes", 0,
                "state.dir", "java/target/streams",
                "default.key.serde", Serdes.StringSerde.class,
                "default.value.serde", Serdes.StringSerde.class))));
    }

    private void run(Producer<String, String> producer, Consumer<String, String> consumer) throws Exception {
        write(producer);
        audit(consumer);
        for (int broker = 1; broker <= 3; broker++) {
            // The application is still working on these when the broker dies.
            write(producer);
            ctl("kill", broker);
            write(producer);
            audit(consumer);
            ctl("start", broker);
            ctl("settle");
        }
        Cluster.expect("the number of further counts", 0, consumer.poll(Duration.ofSeconds(1)).count());
    }

    private void write(Producer<String, String> producer) {
        for (int end = written + PER_ROUND; written < end; written++) {
            producer.send(new ProducerRecord<>("words", "" + written, "word " + written % WORDS));
        }
        producer.flush();
    }

    private void audit(Consumer<String, String> consumer) {
        Cluster.until(
                written + " counts",
                () -> counts.size() >= written,
                () -> consumer.poll(Cluster.POLL).forEach(counts::add));
        List<String> expected = IntStream.rangeClosed(1, written / WORDS).mapToObj(String::valueOf).toList();
        IntStream.range(0, WORDS).mapToObj(number -> "word " + number).forEach(word -> Cluster.expect(
                "the history of " + word,
                expected,
                counts.stream().filter(count -> count.key().equals(word)).map(ConsumerRecord::value).toList()));
    }
}
