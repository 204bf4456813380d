"""Producers and groups of two clients outlive every broker, and every address, that they began with."""

from confluent_kafka import Consumer, KafkaError, Message, Producer
from kafka import KafkaConsumer, KafkaProducer

from cluster import BOOTSTRAP, PATIENCE_SECONDS, Seen, ctl, until

TOPIC = "kept"
PARTITIONS = 4
ROUND = 200
CHANGES = [
    *[change for old in (1, 2, 3) for change in ("add-broker", f"remove-broker {old}")],
    *[f"move-broker {new}" for new in (4, 5, 6)],
]


class Confluent:
    def __init__(self) -> None:
        self.seen = Seen(PARTITIONS)
        self.errors: list[KafkaError] = []
        self.producer = Producer({"bootstrap.servers": BOOTSTRAP, "enable.idempotence": True})
        self.consumer = Consumer(
            {"bootstrap.servers": BOOTSTRAP, "group.id": "confluent", "auto.offset.reset": "earliest"}
        )
        self.consumer.subscribe([TOPIC])

    def delivered(self, error: KafkaError | None, _: Message) -> None:
        self.errors += [error] if error else []

    def send(self, numbers: range) -> None:
        for number in numbers:
            self.producer.produce(TOPIC, str(number), partition=number % PARTITIONS, on_delivery=self.delivered)

    def flush(self) -> None:
        assert self.producer.flush(PATIENCE_SECONDS) == 0 and not self.errors, self.errors

    def poll(self) -> None:
        for message in self.consumer.consume(ROUND, timeout=0.05):
            assert not message.error(), message.error()
            self.seen.add(message.partition() or 0, message.offset() or 0, int(message.value() or b""))


class KafkaPython:
    def __init__(self) -> None:
        self.seen = Seen(PARTITIONS)
        self.producer = KafkaProducer(bootstrap_servers=BOOTSTRAP.split(","), enable_idempotence=True)
        self.consumer = KafkaConsumer(
            TOPIC, bootstrap_servers=BOOTSTRAP.split(","), group_id="kafka-python", auto_offset_reset="earliest"
        )
        self.consumer.partitions_for_topic(TOPIC)

    def send(self, numbers: range) -> None:
        self.sends = [self.producer.send(TOPIC, b"%d" % number, partition=number % PARTITIONS) for number in numbers]

    def flush(self) -> None:
        for send in self.sends:
            send.get(PATIENCE_SECONDS)

    def poll(self) -> None:
        for partition, records in self.consumer.poll(timeout_ms=50 if self.consumer.assignment() else 5000).items():
            for record in records:
                self.seen.add(partition.partition, record.offset, int(record.value))


def read(reader: Confluent | KafkaPython, total: int) -> None:
    until(f"{total} records", lambda: len(reader.seen) >= total, reader.poll)
    reader.seen.expect(total)


def outlive(changes: list[str]) -> None:
    ctl("create-topic", f"{TOPIC}:{PARTITIONS}:3", "min.insync.replicas=2")
    clients: list[Confluent | KafkaPython] = [Confluent(), KafkaPython()]
    total = 0
    # Each change comes while one client's writes are on their way, and the other's follow it.
    for turn, change in enumerate(["settle", *changes]):
        for place, writer in enumerate(clients if turn % 2 else clients[::-1]):
            writer.send(range(total, total + ROUND))
            if place == 0:
                ctl(change)
            writer.flush()
            total += ROUND
        for reader in clients:
            read(reader, total)
    for client in clients:
        client.consumer.close()


if __name__ == "__main__":
    outlive(CHANGES)
