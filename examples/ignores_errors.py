"""A test that passes, of a producer with a bug: it never looks at how a delivery ended. `mootlog hunt` finds that."""

import os

from confluent_kafka import Producer

producer = Producer(
    {"bootstrap.servers": os.environ["KAFKA_BOOTSTRAP_SERVERS"], "client.id": "shop", "delivery.timeout.ms": 3000}
)
for order in range(10):
    producer.produce("orders", f"order-{order}")
assert producer.flush() == 0
