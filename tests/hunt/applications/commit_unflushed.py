"""A service that invoices each order. The bug: it commits while the invoice is still in the producer's buffer."""

from support import FAULTY, commit_surely, messages, new_consumer, new_producer, send, text

producer = new_producer("billing", {"linger.ms": 200})
consumer = new_consumer("billing")
consumer.subscribe(["orders"])
for order in messages(consumer):
    if FAULTY:
        producer.produce("invoices", order.value(), order.key())
        producer.poll(0)
    else:
        send(producer, "invoices", [text(order)])
    commit_surely(consumer, order)
