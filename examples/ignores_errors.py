"""A test that passes, of a producer with a bug: it never looks at how a delivery ended. `mootlog hunt` finds that."""

import os

from confluent_kafka import Consumer, Producer, TopicPartition

settings = {"bootstrap.servers": os.environ["KAFKA_BOOTSTRAP_SERVERS"], "log_level": "0"}

producer = Producer({**settings, "client.id": "shop", "delivery.timeout.ms": 3000})
for order in range(10):
    producer.produce("orders", f"order-{order}")
producer.flush()

consumer = Consumer({**settings, "client.id": "test", "group.id": "test"})
consumer.assign([TopicPartition("orders", 0, 0)])
orders = {message.value() for message in consumer.consume(10, timeout=10)}
assert len(orders) == 10, f"{len(orders)} of 10 orders arrived"
