"""A consumer follows a partition while orders are written. It must see each."""

import time

from confluent_kafka import OFFSET_BEGINNING, TopicPartition

from support import messages, new_consumer, new_producer, numbered, run, send, text


def test() -> None:
    producer = new_producer("shop")
    consumer = new_consumer("billing")
    consumer.assign([TopicPartition("orders", 0, OFFSET_BEGINNING)])
    for order in numbered(10):
        send(producer, "orders", [order])
        next(message for message in messages(consumer) if text(message) == order)
        time.sleep(0.05)
    consumer.close()


run(test)
