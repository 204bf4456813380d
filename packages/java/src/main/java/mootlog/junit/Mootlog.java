package mootlog.junit;

import java.lang.annotation.Documented;
import java.lang.annotation.ElementType;
import java.lang.annotation.Inherited;
import java.lang.annotation.Retention;
import java.lang.annotation.RetentionPolicy;
import java.lang.annotation.Target;
import org.junit.jupiter.api.extension.ExtendWith;

/**
 * Gives each test a Kafka cluster of its own, in any parameter or field of type {@link MootlogCluster}, and judges the
 * test's clients afterwards. On a method it replaces that of the class.
 *
 * <p>In a Spring test the cluster is a bean, and {@code spring.kafka.bootstrap-servers} points at it.
 */
@Documented
@Inherited
@Retention(RetentionPolicy.RUNTIME)
@Target({ElementType.TYPE, ElementType.METHOD})
@ExtendWith(MootlogExtension.class)
public @interface Mootlog {
    /** The value of {@link #chaos} that leaves it off. */
    long NO_CHAOS = -1;

    /** Each is like {@code orders} or {@code orders:PARTITIONS:REPLICAS}. */
    String[] topics() default {};

    /** How many brokers. Their ids count from 1. */
    int brokers() default 3;

    /** The release of Kafka to behave as, such as {@code 3.9}. The default is 4.1. */
    String kafkaVersion() default "";

    /** Kafka's broker settings, each like {@code KEY=VALUE}. */
    String[] settings() default {};

    /** The seed of faults that heal, and that Kafka promises to survive. */
    long chaos() default NO_CHAOS;

    /** Each is like {@code NAME:PASSWORD}. Clients must then log in. */
    String[] users() default {};

    /** Whether clients must use TLS. */
    boolean tls() default false;

    /** Each is like {@code alice read,write topic=orders}. With any, all else is refused. */
    String[] acls() default {};

    /** Whether any verdict but a clean one fails the test. */
    boolean strict() default false;

    /** The findings that do not count, each like {@code lost} or {@code lost:CLIENT}. */
    String[] allow() default {};

    /** Further flags of {@code mootlog serve}. */
    String[] flags() default {};

    /**
     * Whether the class's tests share one cluster and, with Spring, one context. Each is still judged alone, and its
     * brokers and links are repaired after it. Records and rules stay.
     */
    boolean shared() default false;
}
