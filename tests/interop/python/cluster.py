"""The cluster under test."""

import json
import os
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

BOOTSTRAP = os.environ["KAFKA_BOOTSTRAP_SERVERS"]
# What librdkafka needs to reach it.
REACH: dict[str, Any] = {"bootstrap.servers": BOOTSTRAP}
if folder := os.environ.get("MOOTLOG_SECURITY_DIR"):
    REACH = json.loads(Path(folder, "librdkafka.json").read_text())
PATIENCE_SECONDS = 60


def ctl(*words: object) -> None:
    subprocess.run([os.environ["MOOTLOG"], "ctl", *map(str, words)], check=True)


def last_broker_asked(api: str) -> int:
    listing = subprocess.check_output([os.environ["MOOTLOG"], "ctl", "--json", "requests"])
    return [int(request["broker"]) for request in json.loads(listing) if request["api"] == api][-1]


def until(what: str, done: Callable[[], bool], step: Callable[[], object]) -> None:
    """Repeats `step` until `done`."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not done():
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting for {what}")
        step()


def recovered(setback: object) -> None:
    """Says that something went wrong which Kafka allows. The tour's own faults must cause nothing of the kind."""
    print(f"recovered: {setback}", flush=True)


def persist(attempt: Callable[[], object], errors: type[Exception]) -> None:
    """Repeats `attempt` until it raises none of `errors`."""

    def succeeds() -> bool:
        try:
            attempt()
        except errors as error:
            recovered(repr(error))
            return False
        return True

    until("an attempt to succeed", succeeds, lambda: time.sleep(0.25))


class Seen:
    """The numbers that a group has read from each partition."""

    def __init__(self, partitions: int) -> None:
        self.numbers: list[list[int]] = [[] for _ in range(partitions)]
        self.last_offsets = [-1] * partitions

    def __len__(self) -> int:
        return sum(map(len, self.numbers))

    def add(self, partition: int, offset: int, number: int) -> None:
        if offset <= self.last_offsets[partition]:
            recovered(f"offset {offset} of partition {partition} came again")
        else:
            self.last_offsets[partition] = offset
            self.numbers[partition].append(number)

    def expect(self, total: int) -> None:
        partitions = len(self.numbers)
        assert self.numbers == [list(range(first, total, partitions)) for first in range(partitions)], self.numbers
