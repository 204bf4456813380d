"""Writes with acks=1 and reads in a group, whatever befalls the cluster. It gives a recording something to hold."""

from confluent_kafka import Consumer, Producer

from cluster import BOOTSTRAP, PATIENCE_SECONDS

producer = Producer({"bootstrap.servers": BOOTSTRAP, "acks": 1, "linger.ms": 0})
consumer = Consumer({"bootstrap.servers": BOOTSTRAP, "group.id": "app", "auto.offset.reset": "earliest"})
consumer.subscribe(["orders"])
for number in range(300):
    producer.produce("orders", str(number), partition=number % 2)
    assert producer.flush(PATIENCE_SECONDS) == 0
    consumer.consume(10, timeout=0.002)
consumer.close()
