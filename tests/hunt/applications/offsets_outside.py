"""A service that invoices each order exactly once. The bug: it commits its offsets outside the transaction."""

import sys
import uuid

from confluent_kafka import KafkaException

from support import FAULTY, commit_surely, messages, new_consumer, new_transactional_producer, position_after

name = f"billing-{uuid.uuid4()}"
while True:
    producer = new_transactional_producer(name)
    consumer = new_consumer("billing")
    consumer.subscribe(["orders"])
    try:
        for order in messages(consumer):
            producer.begin_transaction()
            producer.produce("invoices", order.value(), order.key())
            if not FAULTY:
                producer.send_offsets_to_transaction([position_after(order)], consumer.consumer_group_metadata(), 10)
            producer.commit_transaction(10)
            if FAULTY:
                commit_surely(consumer, order)
    except KafkaException as error:
        # A new producer ends the transaction one way or the other, and a new consumer starts where that leaves it.
        print(error, file=sys.stderr)
        consumer.close()
