"""The cluster under test."""

import os
import subprocess
import time
from collections.abc import Callable

BOOTSTRAP = os.environ["KAFKA_BOOTSTRAP_SERVERS"]
PATIENCE_SECONDS = 60


def ctl(*words: object) -> None:
    subprocess.run([os.environ["MOOTLOG"], "ctl", *map(str, words)], check=True)


def until(what: str, done: Callable[[], bool], step: Callable[[], object]) -> None:
    """Repeats `step` until `done`."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not done():
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting for {what}")
        step()
