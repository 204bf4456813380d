package shop;

import static org.assertj.core.api.Assertions.assertThat;

import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import mootlog.junit.Mootlog;
import mootlog.junit.MootlogCluster;
import mootlog.junit.Verdict;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.StringSerializer;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.MethodOrderer;
import org.junit.jupiter.api.RepeatedTest;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.TestMethodOrder;
import org.junit.platform.engine.TestExecutionResult;
import org.junit.platform.engine.discovery.DiscoverySelectors;
import org.junit.platform.testkit.engine.EngineTestKit;

/** Runs the classes within it, which Maven leaves alone, and looks at how their tests end. */
class VerdictTest {
    @Mootlog(shared = true)
    @TestMethodOrder(MethodOrderer.MethodName.class)
    static class Shared {
        @BeforeAll
        static void prepare(MootlogCluster kafka) {
            kafka.createTopic("kept");
        }

        @Test
        void first(MootlogCluster kafka) throws Exception {
            loseAWrite(kafka);
        }

        @Test
        void second(MootlogCluster kafka) {
            assertThat(kafka.verdict().outcome()).isEqualTo(Verdict.Outcome.UNTESTED);
            kafka.ctl("wait isr kept-0 1,2,3");
        }
    }

    @Mootlog(shared = true)
    static class Late {
        private static MootlogCluster kafka;

        @Test
        void passes() {}

        @AfterAll
        static void closeCarelessly() throws Exception {
            loseAWrite(kafka);
        }
    }

    @Mootlog(topics = "orders")
    static class Fresh {
        @RepeatedTest(4)
        void own(MootlogCluster kafka) {
            kafka.seed("orders", "tea");
            assertThat(kafka.values("orders")).containsExactly("tea");
        }

        @Test
        @Mootlog(settings = "num.partitons=1")
        void misspelt() {}
    }

    static void loseAWrite(MootlogCluster kafka) throws Exception {
        kafka.ctl("create-topic orders replicas=1,2");
        kafka.ctl("hold-replication 2");
        Map<String, Object> settings = Map.of("bootstrap.servers", kafka.bootstrap(), "acks", "1");
        try (var producer = new KafkaProducer<>(settings, new StringSerializer(), new StringSerializer())) {
            producer.send(new ProducerRecord<>("orders", "tea")).get();
        }
        kafka.kill(1);
    }

    static List<String> endings(Class<?> tests, boolean inParallel) {
        return EngineTestKit.engine("junit-jupiter").selectors(DiscoverySelectors.selectClass(tests))
                .configurationParameter("junit.jupiter.execution.parallel.enabled", String.valueOf(inParallel))
                .configurationParameter("junit.jupiter.execution.parallel.mode.default",
                        inParallel ? "concurrent" : "same_thread")
                .execute().testEvents().finished()
                .map(event -> event.getRequiredPayload(TestExecutionResult.class).getThrowable())
                .map(failure -> failure.map(Throwable::getMessage).orElse("passed")).toList();
    }

    @Test
    void aLostWriteFailsOnlyItsOwnTest() {
        List<String> endings = endings(Shared.class, false);
        assertThat(endings.get(0)).contains("acknowledged and then lost");
        assertThat(Path.of(endings.get(0).split("timeline: ")[1])).exists();
        assertThat(endings.get(1)).isEqualTo("passed");
    }

    @Test
    void aWriteThatIsLostAfterTheLastTestFailsTheClass() {
        var failed = EngineTestKit.engine("junit-jupiter").selectors(DiscoverySelectors.selectClass(Late.class))
                .execute().allEvents().failed().list();
        assertThat(failed).singleElement().asString().contains("failed the verdict after the test");
    }

    @Test
    void freshClustersRunSideBySide() {
        assertThat(endings(Fresh.class, true)).hasSize(5).filteredOn(it -> !it.equals("passed"))
                .singleElement().asString().contains("did you mean num.partitions");
    }

    @Test
    @Mootlog(allow = "lost")
    void anAllowedFindingDoesNotCount(MootlogCluster kafka) throws Exception {
        loseAWrite(kafka);
        kafka.settle();
        assertThat(kafka.ctl("report")).contains("\"lost\"");
        assertThat(kafka.verdict().findings()).isEmpty();
    }
}
