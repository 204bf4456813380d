package shop;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertSame;

import java.time.Duration;
import java.util.List;
import mootlog.junit.Mootlog;
import mootlog.junit.MootlogCluster;
import org.junit.jupiter.api.RepeatedTest;
import org.springframework.beans.factory.annotation.Autowired;
import org.springframework.beans.factory.annotation.Value;
import org.springframework.boot.test.context.SpringBootTest;

/** The listener has no settings of its own, so it reads only if it is given those for TLS and its login. */
@Mootlog(topics = "orders", users = "alice:a \"b\"", tls = true, acls = "alice read topic=orders group=billing")
@SpringBootTest(properties = "own.brokers=${spring.embedded.kafka.brokers}")
class SpringTest {
    private final MootlogCluster bean;
    @Value("${own.brokers}")
    private String brokers;

    @Autowired
    SpringTest(MootlogCluster bean) {
        this.bean = bean;
    }

    @RepeatedTest(2)
    void eachTestsApplicationHasAFreshCluster(MootlogCluster kafka, @Autowired OrderListener listener) {
        assertSame(bean, kafka);
        assertEquals(kafka.bootstrap(), brokers);
        assertEquals("SASL_SSL", kafka.clientSettings().get("security.protocol"));
        kafka.seed("orders", "tea");
        kafka.waitMembers("billing", 1, Duration.ofSeconds(30));
        kafka.waitCaughtUp("billing", "orders", Duration.ofSeconds(30));
        assertEquals(List.of("tea"), List.copyOf(listener.orders));
        assertEquals(List.of("tea"), kafka.values("orders"));
    }
}
