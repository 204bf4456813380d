"""Writes 100,000 records, loses their leader midway, and reads each back once and in order."""

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, Message, Producer, TopicPartition
from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewTopic

from cluster import BOOTSTRAP, PATIENCE_SECONDS, ctl, until

TOPIC = "bulk"
RECORDS = 100_000


def write(leader: int) -> None:
    offsets: list[int | None] = []

    def delivered(error: KafkaError | None, message: Message) -> None:
        assert error is None, error
        offsets.append(message.offset())

    producer = Producer(
        {"bootstrap.servers": BOOTSTRAP, "acks": "all", "enable.idempotence": True, "batch.num.messages": 100}
    )
    for number in range(RECORDS):
        producer.produce(TOPIC, str(number), on_delivery=delivered)
        if number == RECORDS * 4 // 10:
            assert producer.flush(PATIENCE_SECONDS) == 0
        if number == RECORDS * 6 // 10:
            ctl("kill", leader)
    assert producer.flush(PATIENCE_SECONDS) == 0
    assert offsets == list(range(RECORDS))


def read() -> None:
    consumer = Consumer({"bootstrap.servers": BOOTSTRAP, "group.id": "bulk", "enable.auto.commit": False})
    consumer.assign([TopicPartition(TOPIC, 0, OFFSET_BEGINNING)])
    values: list[bytes | None] = []
    until(
        "the records",
        lambda: len(values) >= RECORDS,
        lambda: values.extend(message.value() for message in consumer.consume(10_000, timeout=0.1)),
    )
    assert values == [str(number).encode() for number in range(RECORDS)]
    assert consumer.get_watermark_offsets(TopicPartition(TOPIC, 0)) == (0, RECORDS)
    consumer.close()


def main() -> None:
    admin = AdminClient({"bootstrap.servers": BOOTSTRAP})
    admin.create_topics([NewTopic(TOPIC, 1, replica_assignment=[[2, 3, 1]])])[TOPIC].result()
    write(leader=2)
    read()


if __name__ == "__main__":
    main()
