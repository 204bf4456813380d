"""The tour, with confluent-kafka and the group protocol that the argument names."""

import sys

from confluent_kafka import Consumer, KafkaException, Producer, TopicPartition
from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewTopic

from cluster import PATIENCE_SECONDS, REACH, Seen, ctl, persist, recovered, until

TOPIC = "tour"
PARTITIONS = 4

seen = Seen(PARTITIONS)


def consumer(group: str) -> Consumer:
    return Consumer(
        {
            **REACH,
            "group.id": group,
            "group.protocol": sys.argv[1],
            "auto.offset.reset": "earliest",
            "enable.auto.commit": False,
            "isolation.level": "read_committed",
        }
    )


def join() -> Consumer:
    member = consumer("tourists")
    member.subscribe([TOPIC])
    return member


def write(producer: Producer, numbers: range) -> None:
    for number in numbers:
        producer.produce(TOPIC, str(number), partition=number % PARTITIONS)
    assert producer.flush(PATIENCE_SECONDS) == 0


def poll(members: list[Consumer]) -> None:
    for member in members:
        for message in member.consume(500, timeout=0.05):
            if error := message.error():
                recovered(error)
            else:
                seen.add(message.partition() or 0, message.offset() or 0, int(message.value() or b""))


def read(members: list[Consumer], total: int) -> None:
    until(f"{total} records", lambda: len(seen) >= total, lambda: poll(members))
    seen.expect(total)
    for member in members:
        try:
            member.commit(asynchronous=False)
        except KafkaException as error:
            recovered(error)


def transact(ledger: Consumer) -> None:
    def is_committed() -> bool:
        return ledger.committed([TopicPartition(TOPIC, 0)], PATIENCE_SECONDS)[0].offset == 42

    transactor = Producer({**REACH, "transactional.id": "tour"})
    transactor.init_transactions()
    # An earlier attempt may have committed without hearing of it.
    if is_committed():
        return
    transactor.begin_transaction()
    write(transactor, range(900, 950))
    transactor.abort_transaction()
    transactor.begin_transaction()
    write(transactor, range(400, 450))
    ctl("kill", 1)
    write(transactor, range(450, 500))
    transactor.send_offsets_to_transaction([TopicPartition(TOPIC, 0, 42)], ledger.consumer_group_metadata())
    transactor.commit_transaction()
    assert is_committed()


def main() -> None:
    admin = AdminClient(REACH)
    admin.create_topics([NewTopic(TOPIC, PARTITIONS, 3)])[TOPIC].result()
    producer = Producer({**REACH, "enable.idempotence": True})
    write(producer, range(100))
    members = [join()]
    read(members, 100)

    members.append(join())
    until("the rebalance", lambda: all(len(member.assignment()) == 2 for member in members), lambda: poll(members))

    for broker in (1, 2, 3):
        ctl("kill", broker)
        write(producer, range(100 * broker, 100 * broker + 100))
        read(members, 100 * broker + 100)
        ctl("start", broker)
        ctl("settle")

    ledger = consumer("ledger")
    persist(lambda: transact(ledger), KafkaException)
    read(members, 500)

    for member in [ledger, *members]:
        member.close()
    write(producer, range(500, 600))
    successor = join()
    read([successor], 600)
    successor.close()


if __name__ == "__main__":
    main()
