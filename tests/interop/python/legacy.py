"""kafka-python as a client of Kafka 0.9 and 0.10, which have message formats 0 and 1.

`served` needs a release before 4.0, and `refused` a later one.
"""

import json
import os
import subprocess
import sys
from contextlib import closing

from kafka import KafkaConsumer, KafkaProducer, TopicPartition
from kafka.errors import KafkaError

from cluster import BOOTSTRAP, PATIENCE_SECONDS, ctl, until

Version = tuple[int, ...] | None

# Each with the version of Produce and Fetch that it must use. None lets the client choose.
CLIENTS: dict[Version, int | None] = {(0, 9): 1, (0, 10): 2, None: None}
CODECS = [None, "gzip", "snappy", "lz4"]
RECORDS = 50


def write(version: Version, codec: str | None, topic: str, values: list[bytes], seconds: int) -> None:
    producer = KafkaProducer(
        bootstrap_servers=BOOTSTRAP.split(","),
        client_id=f"writer-{version}",
        api_version=version,
        compression_type=codec,
        enable_idempotence=False,
        acks="all",
        linger_ms=20,
    )
    try:
        for send in [producer.send(topic, value, key=b"key", partition=0) for value in values]:
            send.get(seconds)
    finally:
        producer.close(timeout=0)


def reader(version: Version, topic: str) -> KafkaConsumer:
    consumer = KafkaConsumer(
        bootstrap_servers=BOOTSTRAP.split(","),
        client_id=f"reader-{version}",
        api_version=version,
        group_id=f"readers-{version}",
        enable_auto_commit=False,
        auto_offset_reset="earliest",
        fetch_max_wait_ms=20,
    )
    consumer.assign([TopicPartition(topic, 0)])
    return consumer


def read(version: Version, topic: str, values: list[bytes]) -> None:
    seen: list[tuple[int, bytes, bytes]] = []
    with closing(reader(version, topic)) as consumer:

        def poll() -> None:
            for records in consumer.poll(timeout_ms=200).values():
                seen.extend((record.offset, record.key, record.value) for record in records)

        until("the records", lambda: len(seen) >= len(values), poll)
        consumer.commit()
        assert consumer.committed(TopicPartition(topic, 0)) == len(values)
    assert seen == [(offset, b"key", value) for offset, value in enumerate(values)], seen


def versions_used(client: str, api: str) -> set[int]:
    listing = json.loads(subprocess.check_output([os.environ["MOOTLOG"], "ctl", "--json", "requests"]))
    return {request["version"] for request in listing if (request["client_id"], request["api"]) == (client, api)}


def served() -> None:
    ctl("create-topic", "old:1:3")
    values: list[bytes] = []
    for version, wire in CLIENTS.items():
        for codec in CODECS:
            batch = [f"{version} {codec} {number}".encode() * 5 for number in range(RECORDS)]
            write(version, codec, "old", batch, PATIENCE_SECONDS)
            values += batch
        assert wire is None or versions_used(f"writer-{version}", "Produce") == {wire}
    for version, wire in CLIENTS.items():
        read(version, "old", values)
        assert wire is None or versions_used(f"reader-{version}", "Fetch") == {wire}


def refused() -> None:
    ctl("create-topic", "old:1:3")
    write(None, None, "old", [b"new"], PATIENCE_SECONDS)
    for version in (0, 9), (0, 10):
        try:
            write(version, None, "old", [b"old"], 1)
        except KafkaError:
            pass
        else:
            raise AssertionError(f"the write of {version} was taken")
        with closing(reader(version, "old")) as consumer:
            consumer.seek(TopicPartition("old", 0), 0)
            assert not consumer.poll(timeout_ms=1000)
    read(None, "old", [b"new"])


if __name__ == "__main__":
    {"served": served, "refused": refused}[sys.argv[1]]()
