"""A service that invoices each order. The bug: it commits an order before it has processed it."""

import time

from support import FAULTY, commit_surely, messages, new_consumer, new_producer, send, text

producer = new_producer("billing")
consumer = new_consumer("billing")
consumer.subscribe(["orders"])
for order in messages(consumer):
    if FAULTY:
        commit_surely(consumer, order)
    time.sleep(0.05)
    send(producer, "invoices", [text(order)])
    if not FAULTY:
        commit_surely(consumer, order)
