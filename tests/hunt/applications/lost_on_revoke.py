"""An archiver buffers orders and saves them in bulk. The bug: on revocation it drops a buffer that is committed."""

import time

from support import FAULTY, expect_all, messages, new_consumer, new_producer, numbered, run, send, text

BULK = 8


def archive(last: str) -> list[str]:
    saved: list[str] = []
    buffer: list[str] = []

    def save() -> None:
        saved.extend(buffer)
        buffer.clear()

    consumer = new_consumer("archive", {"enable.auto.commit": True, "auto.commit.interval.ms": 100})
    consumer.subscribe(["orders"], on_revoke=lambda *_: buffer.clear() if FAULTY else save())
    for order in messages(consumer):
        time.sleep(0.05)
        buffer.append(text(order))
        if len(buffer) == BULK:
            save()
        if text(order) == last:
            break
    save()
    consumer.close()
    return saved


def test() -> None:
    orders = numbered(24)
    producer = new_producer("shop")
    send(producer, "orders", orders)
    send(producer, "orders", ["end"])
    expect_all(orders, archive("end"))


run(test)
