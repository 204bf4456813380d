"""Billing charges for each order and then commits. The bug: an order that is read again is charged again."""

import time

from support import FAULTY, commit, messages, new_consumer, new_producer, numbered, run, send, text


def bill(count: int) -> list[str]:
    charges: list[str] = []
    consumer = new_consumer("billing")
    consumer.subscribe(["orders"])
    for order in messages(consumer):
        if FAULTY or text(order) not in charges:
            time.sleep(0.05)
            charges.append(text(order))
        commit(consumer, order)
        if len(set(charges)) == count:
            break
    consumer.close()
    return charges


def test() -> None:
    orders = numbered(10)
    send(new_producer("shop"), "orders", orders)
    charges = bill(len(orders))
    assert sorted(charges) == orders, charges


run(test)
