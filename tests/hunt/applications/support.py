"""What the programs share. All of it is meant to be correct, whatever Kafka does."""

import contextlib
import os
import signal
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, KafkaException, Message, Producer, TopicPartition

FAULTY = sys.argv[1:] == ["faulty"]
PATIENCE_SECONDS = 120
COMMON = {"bootstrap.servers": os.environ["KAFKA_BOOTSTRAP_SERVERS"], "socket.timeout.ms": 10_000}

Settings = dict[str, Any]
T = TypeVar("T")


def run(test: Callable[[], None]) -> None:
    """Runs a test, which SIGALRM ends if it takes too long, even inside a call to the client."""
    signal.alarm(PATIENCE_SECONDS)
    test()


def numbered(count: int) -> list[str]:
    return [f"order-{number}" for number in range(count)]


def new_producer(name: str, settings: Settings | None = None) -> Producer:
    # A broker takes any sequence number from a producer that is new to it, so one request could overtake another.
    defaults = {"client.id": name, "enable.idempotence": True, "max.in.flight": 1}
    return Producer({**COMMON, **defaults, **(settings or {})})


def new_consumer(group: str, settings: Settings | None = None) -> Consumer:
    defaults = {
        "client.id": group,
        "group.id": group,
        "auto.offset.reset": "earliest",
        "enable.auto.commit": False,
        "heartbeat.interval.ms": 300,
        "session.timeout.ms": 6000,
        "max.poll.interval.ms": 20_000,
        "fetch.wait.max.ms": 100,
    }
    return Consumer({**COMMON, **defaults, **(settings or {})})


def text(message: Message) -> str:
    return (message.value() or b"").decode()


def position_after(message: Message) -> TopicPartition:
    topic, partition, offset = message.topic(), message.partition(), message.offset()
    assert topic is not None and partition is not None and offset is not None
    return TopicPartition(topic, partition, offset + 1)


def attempt(producer: Producer, topic: str, values: Iterable[str]) -> tuple[list[Message], list[str]]:
    """Writes each value, as its own key, and returns the records that were stored and the values that failed."""
    stored: list[Message] = []
    failed: list[str] = []

    def report(error: KafkaError | None, message: Message) -> None:
        if error:
            failed.append(text(message))
        else:
            stored.append(message)

    for value in values:
        producer.produce(topic, value.encode(), value.encode(), on_delivery=report)
    producer.flush()
    return stored, failed


def send(producer: Producer, topic: str, values: list[str]) -> list[Message]:
    """Writes each value at least once."""
    everything = []
    while values:
        stored, values = attempt(producer, topic, values)
        everything += stored
    return everything


def is_record(consumer: Consumer, message: Message) -> bool:
    """Deals with the errors that the client hands out as messages."""
    error = message.error()
    if error is None:
        return True
    print(error, file=sys.stderr)
    # After a few failed requests for the committed offsets, librdkafka stays in the group but never fetches.
    # From the other errors it recovers by itself.
    if "Failed to fetch committed offsets" in error.str():
        consumer.assign(consumer.assignment())
    return False


def poll(consumer: Consumer) -> Message | None:
    message = consumer.poll(0.1)
    return message if message is not None and is_record(consumer, message) else None


def messages(consumer: Consumer) -> Iterator[Message]:
    while True:
        if (message := poll(consumer)) is not None:
            yield message


def commit(consumer: Consumer, message: Message) -> bool:
    """A failed commit means only that the record may come again."""
    try:
        return not any(result.error for result in consumer.commit(message=message, asynchronous=False))
    except KafkaException as error:
        print(error, file=sys.stderr)
        return False


def commit_surely(consumer: Consumer, message: Message) -> None:
    """If the commit fails, goes back to the record, since no later one may come to carry its offset."""
    if not commit(consumer, message):
        position = position_after(message)
        # The seek fails if the partition is gone, and then its next owner reads the record.
        with contextlib.suppress(KafkaException):
            consumer.seek(TopicPartition(position.topic, position.partition, position.offset - 1))


def has_committed(consumer: Consumer, ends: list[TopicPartition]) -> bool:
    try:
        found = consumer.committed([TopicPartition(end.topic, end.partition) for end in ends], 5)
    except KafkaException:
        return False
    offsets = {position.partition: position.offset for position in found}
    return all(offsets[end.partition] >= end.offset for end in ends)


def contents(topic: str) -> list[str]:
    """The committed values in a topic of one partition.

    A broker's idea of the end can be stale, so this writes a last record and reads up to that.
    """
    send(new_producer("test"), topic, ["end"])
    consumer = new_consumer("test")
    consumer.assign([TopicPartition(topic, 0, OFFSET_BEGINNING)])
    values = []
    for message in messages(consumer):
        if text(message) == "end":
            break
        values.append(text(message))
    consumer.close()
    return values


def retry(call: Callable[[], T]) -> T:
    while True:
        try:
            return call()
        except KafkaException as error:
            print(error, file=sys.stderr)


def new_transactional_producer(name: str) -> Producer:
    """Returns once any earlier transaction under this name has ended."""

    def start() -> Producer:
        settings = {"transactional.id": name, "transaction.timeout.ms": 5000, "socket.timeout.ms": 4000}
        producer = new_producer("transactions", settings)
        producer.init_transactions(15)
        return producer

    return retry(start)


def expect_all(expected: Iterable[str], found: Iterable[str]) -> None:
    missing = sorted(set(expected) - set(found))
    assert not missing, f"missing: {missing}"
