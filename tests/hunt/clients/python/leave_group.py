"""A group's member reads the orders, commits and closes. The process must end well."""

from support import commit, messages, new_consumer, new_producer, numbered, run, send, text


def test() -> None:
    orders = numbered(10)
    send(new_producer("shop"), "orders", orders)
    consumer = new_consumer("billing")
    consumer.subscribe(["orders"])
    waiting = set(orders)
    for order in messages(consumer):
        waiting.discard(text(order))
        commit(consumer, order)
        if not waiting:
            break
    consumer.close()


run(test)
