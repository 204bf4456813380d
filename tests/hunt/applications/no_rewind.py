"""Billing invoices each order in a transaction. The bug: after a failed one it reads on, and does not go back."""

import sys

from confluent_kafka import Consumer, KafkaException, TopicPartition

from support import (
    FAULTY,
    contents,
    has_committed,
    new_consumer,
    new_producer,
    new_transactional_producer,
    numbered,
    poll,
    position_after,
    run,
    send,
)


def join() -> Consumer:
    consumer = new_consumer("billing")
    consumer.subscribe(["orders"])
    return consumer


def bill(end: TopicPartition) -> None:
    producer = new_transactional_producer("billing")
    consumer = join()
    while True:
        order = poll(consumer)
        if order is None:
            if has_committed(consumer, [end]):
                break
            continue
        try:
            producer.begin_transaction()
            producer.produce("invoices", order.value(), order.key())
            producer.send_offsets_to_transaction([position_after(order)], consumer.consumer_group_metadata(), 10)
            producer.commit_transaction(10)
        except KafkaException as error:
            print(error, file=sys.stderr)
            # The new producer ends the transaction, and a new consumer starts where that leaves the group.
            producer = new_transactional_producer("billing")
            if not FAULTY:
                consumer.close()
                consumer = join()
    consumer.close()


def test() -> None:
    orders = numbered(6)
    bill(position_after(send(new_producer("shop"), "orders", orders)[-1]))
    invoices = contents("invoices")
    assert sorted(invoices) == sorted(contents("orders")), invoices


run(test)
