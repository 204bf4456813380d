"""What careless.py and careful.py share: write numbered orders, read them back, and count what went wrong."""

import json
import os
import time
from collections import Counter

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, KafkaException, Message, Producer, TopicPartition

BOOTSTRAP = os.environ["KAFKA_BOOTSTRAP_SERVERS"]
TOPIC = "orders"
ORDERS = 200
PER_BATCH = 5
END = b"end"
PATIENCE_SECONDS = 60

Settings = dict[str, str | int | bool]
# Only to keep the example quick: librdkafka's pauses before it tries again are made for production.
PROMPT: Settings = {"bootstrap.servers": BOOTSTRAP, "reconnect.backoff.max.ms": 200, "log_level": 0}


def write(settings: Settings, values: list[bytes]) -> list[bytes]:
    """Returns the values that Kafka acknowledged."""
    acknowledged: list[bytes] = []

    def delivered(error: KafkaError | None, message: Message) -> None:
        if error is None:
            acknowledged.append(message.value() or b"")

    producer = Producer(PROMPT | settings)
    for start in range(0, len(values), PER_BATCH):
        for value in values[start : start + PER_BATCH]:
            producer.produce(TOPIC, value, partition=0, on_delivery=delivered)
        if producer.flush(PATIENCE_SECONDS) > 0:
            raise TimeoutError("a write got no answer")
    return acknowledged


def read_to_end() -> list[bytes]:
    consumer = Consumer(PROMPT | {"client.id": "auditor", "group.id": "audit", "enable.auto.commit": False})
    consumer.assign([TopicPartition(TOPIC, 0, OFFSET_BEGINNING)])
    values: list[bytes] = []
    deadline = time.monotonic() + PATIENCE_SECONDS
    while END not in values:
        if time.monotonic() > deadline:
            raise TimeoutError("the last record never came")
        for message in consumer.consume(ORDERS, timeout=0.05):
            if error := message.error():
                raise KafkaException(error)
            values.append(message.value() or b"")
    consumer.close()
    return [value for value in values if value != END]


def run(settings: Settings) -> None:
    """Prints the program's own count as one line of JSON."""
    acknowledged = write(settings, [b"%06d" % number for number in range(ORDERS)])
    # Once this has reached every replica, no order before it can still be lost.
    write({"client.id": "auditor", "enable.idempotence": True}, [END])
    stored = Counter(read_to_end())
    order = list(stored)
    count = {
        "acknowledged": len(acknowledged),
        "lost": sum(value not in stored for value in acknowledged),
        "doubled": stored.total() - len(stored),
        "reordered": sum(value < max(order[:place], default=b"") for place, value in enumerate(order)),
    }
    print(json.dumps(count))
