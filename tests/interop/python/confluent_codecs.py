"""confluent-kafka's part in the codec matrix, which go/codecs explains."""

import sys

from confluent_kafka import OFFSET_BEGINNING, Consumer, Producer, TopicPartition

from cluster import BOOTSTRAP, PATIENCE_SECONDS, until

CODECS = ["none", "gzip", "snappy", "lz4", "zstd"]
WRITERS = ["franz-go", "confluent-kafka", "java"]


def values(writer: str) -> list[bytes]:
    return [f"{writer} {number} {'moot' * 250}".encode() for number in range(200)]


def write() -> None:
    for codec, other in zip(CODECS, CODECS[1:] + CODECS[:1], strict=True):
        producer = Producer({"bootstrap.servers": BOOTSTRAP, "enable.idempotence": True, "compression.type": codec})
        for value in values("confluent-kafka"):
            producer.produce(f"sent-{codec}", value)
            producer.produce(f"recompressed-{other}", value)
        assert producer.flush(PATIENCE_SECONDS) == 0


def read() -> None:
    expected = [value for writer in WRITERS for value in values(writer)]
    seen: dict[str, list[bytes | None]] = {
        f"{kind}-{codec}": [] for kind in ("sent", "recompressed") for codec in CODECS
    }
    consumer = Consumer({"bootstrap.servers": BOOTSTRAP, "group.id": "codecs", "check.crcs": True})
    consumer.assign([TopicPartition(topic, 0, OFFSET_BEGINNING) for topic in seen])

    def poll() -> None:
        for message in consumer.consume(1000, timeout=0.1):
            assert message.error() is None, message.error()
            seen[message.topic() or ""].append(message.value())

    until("the records", lambda: all(len(found) >= len(expected) for found in seen.values()), poll)
    for topic, found in seen.items():
        assert found == expected, topic
    consumer.close()


if __name__ == "__main__":
    {"write": write, "read": read}[sys.argv[1]]()
