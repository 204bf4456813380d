"""A consumer resumes in the middle of a topic, where its group has committed. It must start just there."""

import os
import signal
import time
from collections.abc import Callable
from typing import TypeVar

from kafka import KafkaConsumer, KafkaProducer, OffsetAndMetadata, TopicPartition
from kafka.errors import KafkaError

BOOTSTRAP = os.environ["KAFKA_BOOTSTRAP_SERVERS"].split(",")
ORDERS = TopicPartition("orders", 0)
MIDDLE = 5

T = TypeVar("T")


def retry(call: Callable[[], T]) -> T:
    while True:
        try:
            return call()
        except KafkaError as error:
            print(repr(error))
            time.sleep(0.25)


def new_consumer() -> KafkaConsumer:
    consumer = KafkaConsumer(
        bootstrap_servers=BOOTSTRAP,
        group_id="billing",
        auto_offset_reset="earliest",
        enable_auto_commit=False,
        fetch_max_wait_ms=100,
    )
    consumer.assign([ORDERS])
    return consumer


signal.alarm(120)
producer = retry(lambda: KafkaProducer(bootstrap_servers=BOOTSTRAP, enable_idempotence=True, acks="all"))
for _ in range(2 * MIDDLE):
    retry(lambda: producer.send("orders", b"tea").get())
producer.close()

first = retry(new_consumer)
read = 0
while read < MIDDLE:
    read += len(retry(lambda: first.poll(1000, max_records=1)).get(ORDERS, []))
retry(lambda: first.commit({ORDERS: OffsetAndMetadata(MIDDLE, "", -1)}))
first.close()

second = retry(new_consumer)
while not (fetched := retry(lambda: second.poll(1000))):
    pass
second.close()
assert fetched[ORDERS][0].offset == MIDDLE, f"resumed at {fetched[ORDERS][0].offset}"
