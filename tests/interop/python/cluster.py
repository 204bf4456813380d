"""The cluster under test."""

import json
import os
import subprocess
import time
from collections.abc import Callable

BOOTSTRAP = os.environ["KAFKA_BOOTSTRAP_SERVERS"]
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
