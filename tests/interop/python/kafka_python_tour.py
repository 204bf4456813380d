"""The tour, with kafka-python."""

import logging
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, OffsetAndMetadata, TopicPartition
from kafka.errors import KafkaConnectionError, KafkaError

from cluster import BOOTSTRAP, PATIENCE_SECONDS, Seen, ctl, last_broker_asked, persist, recovered, until

TOPIC = "tour"
PARTITIONS = 4

seen = Seen(PARTITIONS)


def consumer(group: str, *topics: str) -> KafkaConsumer:
    member = KafkaConsumer(
        *topics,
        bootstrap_servers=BOOTSTRAP.split(","),
        group_id=group,
        auto_offset_reset="earliest",
        enable_auto_commit=False,
        isolation_level="read_committed",
    )
    # kafka-python 3.0.13 has been seen to stay without an assignment after joining before it knew its topic.
    for topic in topics:
        member.partitions_for_topic(topic)
    return member


def write(producer: KafkaProducer, numbers: range) -> None:
    sends = [producer.send(TOPIC, str(number).encode(), partition=number % PARTITIONS) for number in numbers]
    for send in sends:
        send.get(PATIENCE_SECONDS)


def poll(members: list[KafkaConsumer]) -> None:
    """kafka-python 3.0.13 drops a join that ends between two polls, so those that may join poll long, and together."""
    joining = any(len(member.assignment()) * len(members) != PARTITIONS for member in members)
    with ThreadPoolExecutor() as threads:
        for fetched in threads.map(lambda member: member.poll(timeout_ms=5000 if joining else 200), members):
            for partition, records in fetched.items():
                for record in records:
                    seen.add(partition.partition, record.offset, int(record.value))


def read(members: list[KafkaConsumer], total: int) -> None:
    until(f"{total} records", lambda: len(seen) >= total, lambda: poll(members))
    seen.expect(total)
    for member in members:
        until("a commit", partial(commit, member), lambda: None)


def commit(member: KafkaConsumer) -> bool:
    """kafka-python raises if the broker that it asks for the coordinator is down, and leaves the retry to us."""
    try:
        member.commit()
    except KafkaConnectionError:
        return False
    except KafkaError as error:
        recovered(repr(error))
    return True


def transact(ledger: KafkaConsumer) -> None:
    first = TopicPartition(TOPIC, 0)
    with closing(KafkaProducer(bootstrap_servers=BOOTSTRAP.split(","), transactional_id="tour")) as transactor:
        transactor.init_transactions()
        # An earlier attempt may have committed without hearing of it.
        if ledger.committed(first) == 42:
            return
        transactor.begin_transaction()
        write(transactor, range(900, 950))
        transactor.abort_transaction()
        transactor.begin_transaction()
        write(transactor, range(400, 450))
        # kafka-python 3.0.13 forgets a transactional request if its coordinator refuses the connection, and then hangs.
        ctl("kill", last_broker_asked("EndTxn") % 3 + 1)
        write(transactor, range(450, 500))
        transactor.send_offsets_to_transaction({first: OffsetAndMetadata(42, "", -1)}, ledger.group_metadata())
        transactor.commit_transaction()
    assert ledger.committed(first) == 42


def main() -> None:
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(name)s %(message)s")
    admin = KafkaAdminClient(bootstrap_servers=BOOTSTRAP.split(","))
    admin.create_topics({TOPIC: {"num_partitions": PARTITIONS, "replication_factor": 3}})
    admin.close()
    producer = KafkaProducer(bootstrap_servers=BOOTSTRAP.split(","), enable_idempotence=True)
    write(producer, range(100))
    members = [consumer("tourists", TOPIC)]
    read(members, 100)

    members.append(consumer("tourists", TOPIC))
    until("the rebalance", lambda: all(len(member.assignment()) == 2 for member in members), lambda: poll(members))

    for broker in (1, 2, 3):
        ctl("kill", broker)
        write(producer, range(100 * broker, 100 * broker + 100))
        read(members, 100 * broker + 100)
        ctl("start", broker)
        ctl("settle")

    ledger = consumer("ledger")
    persist(lambda: transact(ledger), KafkaError)
    read(members, 500)

    for client in [ledger, *members]:
        client.close()
    write(producer, range(500, 600))
    successor = consumer("tourists", TOPIC)
    read([successor], 600)
    successor.close()
    producer.close()


if __name__ == "__main__":
    main()
