"""Billing keeps up with a trickle of orders. The bug: a backlog makes a batch outlast max.poll.interval.ms, for ever."""

import threading
import time

from confluent_kafka import TopicPartition

from support import (
    FAULTY,
    commit_surely,
    expect_all,
    has_committed,
    is_record,
    new_consumer,
    new_producer,
    numbered,
    position_after,
    run,
    send,
    text,
)

ORDERS = numbered(30)
SECONDS_EACH = 0.08


def shop(opened: threading.Event, ends: list[TopicPartition]) -> None:
    producer = new_producer("shop")
    opened.wait()
    for order in ORDERS:
        (stored,) = send(producer, "orders", [order])
        time.sleep(SECONDS_EACH)
    ends.append(position_after(stored))


def test() -> None:
    assigned = threading.Event()
    ends: list[TopicPartition] = []
    threading.Thread(target=shop, args=(assigned, ends), daemon=True).start()

    consumer = new_consumer("billing", {"session.timeout.ms": 1200, "max.poll.interval.ms": 1200})
    consumer.subscribe(["orders"], on_assign=lambda *_: assigned.set())
    processed: list[str] = []
    while True:
        batch = [order for order in consumer.consume(500 if FAULTY else 1, 0.1) if is_record(consumer, order)]
        if not batch and ends and has_committed(consumer, ends):
            break
        for order in batch:
            time.sleep(SECONDS_EACH)
            processed.append(text(order))
        assert len(processed) < 4 * len(ORDERS), "the same orders are processed again and again"
        if batch:
            commit_surely(consumer, batch[-1])
    consumer.close()
    expect_all(ORDERS, processed)


run(test)
