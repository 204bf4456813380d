"""A shop writes orders with a short delivery time-out. The bug: it never looks at the delivery reports."""

from support import FAULTY, contents, expect_all, new_producer, numbered, run, send


def place(orders: list[str]) -> None:
    producer = new_producer("shop", {"delivery.timeout.ms": 3000})
    for order in orders:
        if FAULTY:
            producer.produce("orders", order.encode(), order.encode())
            producer.flush()
        else:
            send(producer, "orders", [order])


def test() -> None:
    orders = numbered(10)
    place(orders)
    expect_all(orders, contents("orders"))


run(test)
