package interop;

import java.io.IOException;
import java.io.InputStream;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.time.Instant;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import java.util.function.BooleanSupplier;
import java.util.stream.Stream;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.consumer.Consumer;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.Producer;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/** The cluster under test. */
final class Cluster {
    static final Duration POLL = Duration.ofMillis(50);
    private static final Duration PATIENCE = Duration.ofSeconds(90);

    private Cluster() {}

    static Map<String, Object> config(Map<String, ?> settings) {
        Map<String, Object> config = new HashMap<>(settings);
        config.put("bootstrap.servers", System.getenv("KAFKA_BOOTSTRAP_SERVERS"));
        String folder = System.getenv().getOrDefault("MOOTLOG_SECURITY_DIR", "");
        if (!folder.isEmpty()) {
            Properties security = new Properties();
            try (InputStream file = Files.newInputStream(Path.of(folder, "java.properties"))) {
                security.load(file);
            } catch (IOException error) {
                throw new UncheckedIOException(error);
            }
            security.stringPropertyNames().forEach(name -> config.put(name, security.get(name)));
        }
        return config;
    }

    static void createTopic(String name, int partitions) throws Exception {
        try (Admin admin = Admin.create(config(Map.of()))) {
            admin.createTopics(List.of(new NewTopic(name, partitions, (short) 3))).all().get();
        }
    }

    static Producer<String, String> producer(Map<String, ?> settings) {
        return new KafkaProducer<>(config(settings), new StringSerializer(), new StringSerializer());
    }

    static Consumer<String, String> consumer(Map<String, ?> settings) {
        Map<String, Object> config = config(settings);
        config.put("auto.offset.reset", "earliest");
        config.put("enable.auto.commit", false);
        config.put("isolation.level", "read_committed");
        return new KafkaConsumer<>(config, new StringDeserializer(), new StringDeserializer());
    }

    static void ctl(Object... words) {
        expect("the success of " + List.of(words), true, succeeds(words));
    }

    /** Whether {@code mootlog ctl} carries out a command. */
    static boolean succeeds(Object... words) {
        Stream<String> program = Stream.of(System.getenv("MOOTLOG"), "ctl");
        List<String> command = Stream.concat(program, Stream.of(words).map(String::valueOf)).toList();
        try {
            return new ProcessBuilder(command).inheritIO().start().waitFor() == 0;
        } catch (IOException | InterruptedException error) {
            throw new IllegalStateException(error);
        }
    }

    /** Repeats {@code step} until {@code done}. */
    static void until(String what, BooleanSupplier done, Runnable step) {
        Instant deadline = Instant.now().plus(PATIENCE);
        while (!done.getAsBoolean()) {
            if (Instant.now().isAfter(deadline)) {
                throw new AssertionError("gave up waiting for " + what);
            }
            step.run();
        }
    }

    /** Says that something went wrong which Kafka allows. The tour's own faults must cause nothing of the kind. */
    static void recovered(Object setback) {
        System.out.println("recovered: " + setback);
    }

    static void expect(String what, Object expected, Object actual) {
        if (!expected.equals(actual)) {
            throw new AssertionError(what + " is " + actual + ", not " + expected);
        }
    }
}
