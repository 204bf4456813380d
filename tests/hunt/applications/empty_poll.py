"""A cache loads a topic as it starts. The bug: it takes an empty poll for the end of the topic."""

from confluent_kafka import OFFSET_BEGINNING, TopicPartition

from support import FAULTY, expect_all, new_consumer, new_producer, numbered, position_after, run, send, text


def load(end: int) -> list[str]:
    consumer = new_consumer("cache")
    consumer.assign([TopicPartition("orders", 0, OFFSET_BEGINNING)])
    cache = []
    position = 0
    while position < end:
        order = consumer.poll(3)
        if order is None and FAULTY:
            break
        if order is not None and not order.error():
            cache.append(text(order))
            position = position_after(order).offset
    consumer.close()
    return cache


def test() -> None:
    orders = numbered(10)
    stored = send(new_producer("shop"), "orders", orders)
    expect_all(orders, load(max(position_after(order).offset for order in stored)))


run(test)
