"""A job exports orders and ends. The bug: it gives the producer a while to send them, and does not flush it."""

import time

from support import FAULTY, contents, expect_all, new_producer, numbered, run, send


def export(orders: list[str]) -> None:
    producer = new_producer("export")
    if FAULTY:
        for order in orders:
            producer.produce("orders", order.encode(), order.encode())
        time.sleep(2)
    else:
        send(producer, "orders", orders)


def test() -> None:
    orders = numbered(10)
    export(orders)
    expect_all(orders, contents("orders"))


run(test)
