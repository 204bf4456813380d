"""Billing commits after each order. The bug: a refused commit is an exception that nothing catches."""

import time

from support import FAULTY, commit, messages, new_consumer, new_producer, numbered, run, send, text


def test() -> None:
    orders = numbered(10)
    send(new_producer("shop"), "orders", orders)

    consumer = new_consumer("billing")
    consumer.subscribe(["orders"])
    waiting = set(orders)
    for order in messages(consumer):
        time.sleep(0.05)
        waiting.discard(text(order))
        if FAULTY:
            consumer.commit(message=order, asynchronous=False)
        else:
            commit(consumer, order)
        if not waiting:
            break
    consumer.close()


run(test)
