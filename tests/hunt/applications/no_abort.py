"""A shop writes each order's lines in a transaction. The bug: after an error it begins again without aborting."""

import sys

from confluent_kafka import KafkaException, Producer

from support import FAULTY, contents, expect_all, new_transactional_producer, numbered, run


def recover(producer: Producer, error: KafkaException) -> Producer:
    if error.args[0].txn_requires_abort():
        if FAULTY:
            return producer
        try:
            producer.abort_transaction(10)
            return producer
        except KafkaException as second:
            print(second, file=sys.stderr)
    return new_transactional_producer("shop")


def place(orders: list[list[str]]) -> None:
    producer = new_transactional_producer("shop")
    while orders:
        producer.begin_transaction()
        try:
            for line in orders[0]:
                producer.produce("orders", line.encode())
            producer.commit_transaction(10)
            orders = orders[1:]
        except KafkaException as error:
            print(error, file=sys.stderr)
            producer = recover(producer, error)


def test() -> None:
    orders = [[f"{order} tea", f"{order} toast"] for order in numbered(5)]
    place(orders)
    expect_all([line for order in orders for line in order], contents("orders"))


run(test)
