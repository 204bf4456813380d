"""A shop writes an order's states in turn. The bug: it retries with several requests in flight and no idempotence."""

from support import FAULTY, contents, new_producer, run

STATES = ["placed", "paid", "packed", "shipped", "delivered"]


def test() -> None:
    producer = new_producer(
        "shop", {"enable.idempotence": False, "max.in.flight": 5, "batch.num.messages": 1} if FAULTY else {}
    )
    for state in STATES:
        producer.produce("orders", state.encode(), b"order-0")
    producer.flush()
    history = list(dict.fromkeys(contents("orders")))
    assert history == STATES, history


run(test)
