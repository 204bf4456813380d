"""A shop requests payments, which their reader tells apart by id. The bug: a second attempt gets a new id."""

import uuid

from support import FAULTY, attempt, contents, new_producer, numbered, run


def request_payments(orders: list[str]) -> None:
    producer = new_producer("shop", {"delivery.timeout.ms": 3000})
    for order in orders:
        payment = uuid.uuid4()
        while True:
            stored, _ = attempt(producer, "orders", [f"{order} {payment}"])
            if stored:
                break
            if FAULTY:
                payment = uuid.uuid4()


def test() -> None:
    orders = numbered(10)
    request_payments(orders)
    charged = sorted(request.split()[0] for request in set(contents("orders")))
    assert charged == orders, charged


run(test)
