package interop;

import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.apache.kafka.clients.consumer.Consumer;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.producer.Producer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;

/** The Java client's part in the codec matrix, which go/codecs explains. */
public final class Codecs {
    private static final List<String> CODECS = List.of("none", "gzip", "snappy", "lz4", "zstd");

    private Codecs() {}

    public static void main(String[] args) {
        if (args[0].equals("write")) {
            write();
        } else {
            read();
        }
    }

    private static Stream<String> values(String writer) {
        return IntStream.range(0, 200).mapToObj(number -> writer + " " + number + " " + "moot".repeat(250));
    }

    private static void write() {
        for (String codec : CODECS) {
            String other = CODECS.get((CODECS.indexOf(codec) + 1) % CODECS.size());
            try (Producer<String, String> producer = Cluster.producer(Map.of("compression.type", codec))) {
                values("java").forEach(value -> {
                    producer.send(new ProducerRecord<>("sent-" + codec, value));
                    producer.send(new ProducerRecord<>("recompressed-" + other, value));
                });
            }
        }
    }

    private static void read() {
        List<String> expected = Stream.of("franz-go", "confluent-kafka", "java").flatMap(Codecs::values).toList();
        List<String> topics = CODECS.stream().flatMap(codec -> Stream.of("sent-" + codec, "recompressed-" + codec)).toList();
        List<ConsumerRecord<String, String>> seen = new ArrayList<>();
        try (Consumer<String, String> consumer = Cluster.consumer(Map.of())) {
            consumer.assign(topics.stream().map(topic -> new TopicPartition(topic, 0)).toList());
            Cluster.until(
                    "the records",
                    () -> seen.size() >= topics.size() * expected.size(),
                    () -> consumer.poll(Cluster.POLL).forEach(seen::add));
        }
        for (String topic : topics) {
            List<String> found = seen.stream().filter(it -> it.topic().equals(topic)).map(ConsumerRecord::value).toList();
            Cluster.expect("whether " + topic + " holds what was written", true, found.equals(expected));
        }
    }
}
