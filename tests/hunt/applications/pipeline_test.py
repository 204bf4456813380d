"""Places orders and waits until the billing service is done with them. It leaves the judging to its caller."""

import time

from confluent_kafka import OFFSET_BEGINNING, TopicPartition

from support import has_committed, new_consumer, new_producer, numbered, poll, position_after, run, send, text

GRACE_SECONDS = 10


def test() -> None:
    orders = numbered(10)
    ends = [position_after(message) for message in send(new_producer("shop"), "orders", orders)]
    ends = list({end.partition: end for end in ends}.values())

    # This consumer never subscribes, so it sees the group's offsets without being a member.
    observer = new_consumer("billing", {"client.id": "test"})
    while not has_committed(observer, ends):
        time.sleep(0.2)
    observer.close()

    reader = new_consumer("test")
    reader.assign([TopicPartition("invoices", 0, OFFSET_BEGINNING)])
    waiting = set(orders)
    deadline = time.monotonic() + GRACE_SECONDS
    while waiting and time.monotonic() < deadline:
        if (invoice := poll(reader)) is not None:
            waiting.discard(text(invoice))
    reader.close()


run(test)
