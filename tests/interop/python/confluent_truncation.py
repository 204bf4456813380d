"""The consumer of truncation.scenario, with a client that honours leader epochs."""

from confluent_kafka import Consumer, KafkaException

from cluster import BOOTSTRAP, until

seen: dict[int | None, str] = {}


def poll(consumer: Consumer) -> None:
    if message := consumer.poll(0.1):
        if error := message.error():
            raise KafkaException(error)
        seen[message.offset()] = (message.value() or b"").decode()
        consumer.commit(message=message, asynchronous=False)


def main() -> None:
    settings = {"group.id": "app", "auto.offset.reset": "earliest", "enable.auto.commit": False}
    consumer = Consumer({"bootstrap.servers": BOOTSTRAP, **settings})
    consumer.subscribe(["orders"])
    until("the last record", lambda: "last" in seen.values(), lambda: poll(consumer))
    consumer.close()
    assert list(seen.values()) == ["kept-0", "kept-1", "kept-2", "new-3", "new-4", "new-5", "last"], seen


main()
