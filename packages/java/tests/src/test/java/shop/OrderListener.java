package shop;

import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.kafka.annotation.KafkaListener;

/** The application under test. */
@SpringBootApplication
class OrderListener {
    final BlockingQueue<String> orders = new LinkedBlockingQueue<>();

    @KafkaListener(topics = "orders", groupId = "billing")
    void receive(String order) {
        orders.add(order);
    }
}
