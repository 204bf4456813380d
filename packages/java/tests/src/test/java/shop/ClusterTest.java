package shop;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import java.time.Duration;
import mootlog.junit.KafkaRecord;
import mootlog.junit.Mootlog;
import mootlog.junit.MootlogCluster;
import mootlog.junit.MootlogException;
import org.junit.jupiter.api.Nested;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

@Mootlog(topics = "orders")
class ClusterTest {
    private MootlogCluster kafka;

    @Test
    void recordsKeepTheirBytes() {
        kafka.seed("orders", "say \"té\"\n", "", "null", null);
        assertThat(kafka.values("orders")).containsExactly("say \"té\"\n", "", "null", null);
        kafka.createTopic("events-2024:1", "cleanup.policy=compact");
        kafka.seedKeyed("events-2024", "a b", new byte[] {-1});
        kafka.ctl("seed", "events-2024-0", "key=k", "header=trace:4 1", "tea");
        KafkaRecord first = kafka.records("events-2024").get(0);
        assertThat(first.keyText()).isEqualTo("a b");
        assertThat(first.value()).containsExactly(-1);
        assertThat(kafka.records("events-2024").get(1).headers().get(0).value()).asString().isEqualTo("4 1");
    }

    @ParameterizedTest
    @ValueSource(strings = {"kill", "stop", "pause", "isolate"})
    void aFaultMovesTheLeaderAndCanBeCured(String fault) throws Exception {
        int first = kafka.leader("orders", 0);
        MootlogCluster.class.getMethod(fault, int.class).invoke(kafka, first);
        kafka.advance(Duration.ofSeconds(5));
        assertThat(kafka.leader("orders", 0)).isNotEqualTo(first);
        switch (fault) {
            case "pause" -> kafka.resume(first);
            case "isolate" -> kafka.heal();
            default -> kafka.start(first);
        }
        kafka.settle();
        kafka.ctl("wait isr orders-0 1,2,3");
    }

    @Test
    void errorsCarryTheServersSentence() {
        assertThat(kafka.rule("drop api=Produce")).isEqualTo(1);
        assertThatThrownBy(() -> kafka.waitRecords("orders", 1, Duration.ofMillis(10)))
                .isInstanceOf(MootlogException.class).hasMessageContaining("orders has 0 of 1 records");
    }

    @Test
    @Mootlog(brokers = 1)
    void aMethodsAnnotationReplacesThatOfTheClass() {
        assertThat(kafka.bootstrap()).doesNotContain(",");
    }

    @Nested
    class Inner {
        @Test
        void sharesItsClusterWithTheOuterInstance(MootlogCluster own) {
            assertThat(own).isSameAs(kafka);
            assertThat(own.values("orders")).isEmpty();
        }
    }
}
