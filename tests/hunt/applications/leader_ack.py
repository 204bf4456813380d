"""A shop writes orders that must not be lost. The bug: it takes the leader's word alone, with acks=1."""

import time

from support import FAULTY, contents, expect_all, new_producer, numbered, run, send


def test() -> None:
    orders = numbered(10)
    producer = new_producer("shop", {"acks": 1, "enable.idempotence": False} if FAULTY else {})
    for order in orders:
        send(producer, "orders", [order])
        time.sleep(0.05)
    expect_all(orders, contents("orders"))


run(test)
