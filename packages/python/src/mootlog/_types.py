"""What a cluster answers, and what it raises."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal


class MootlogError(Exception):
    """A cluster did not start, or refused a command. The message is the server's."""


class VerdictError(AssertionError):
    """The verdict on a test's clients fails that test."""


class VerdictWarning(UserWarning):
    """The verdict has something to tell, but does not fail the test."""


@dataclass(frozen=True)
class Record:
    """A record that its partition has committed."""

    partition: int
    offset: int
    timestamp: int
    """In milliseconds since 1970."""
    key: bytes | None
    value: bytes | None
    headers: list[tuple[str, bytes | None]]
    aborted: bool
    """Whether its transaction was aborted."""


@dataclass(frozen=True)
class Finding:
    """Something that a client lost, doubled or skipped."""

    kind: str
    client_id: str
    count: int
    evidence: str
    prevention: str


@dataclass(frozen=True)
class Verdict:
    """What the brokers' evidence proves about the clients."""

    outcome: Literal["clean", "findings", "unknown", "untested"]
    findings: list[Finding]
    text: str
    timeline: Path | None
    """The page that shows what happened. Only a test that has ended in failure has one."""

    def __str__(self) -> str:
        return self.text


def read_record(it: dict[str, Any]) -> Record:
    headers = [((_bytes(name) or b"").decode(errors="replace"), _bytes(value)) for name, value in it["headers"]]
    key, value = _bytes(it["key"]), _bytes(it["value"])
    return Record(it["partition"], it["offset"], it["timestamp"], key, value, headers, it["aborted"])


def read_verdict(it: dict[str, Any]) -> Verdict:
    findings = [Finding(f["kind"], f["client_id"], f["count"], f["evidence"], f["prevention"]) for f in it["findings"]]
    return Verdict(it["outcome"], findings, it["text"], it["timeline"] and Path(it["timeline"]))


def _bytes(data: str | dict[str, str] | None) -> bytes | None:
    if data is None:
        return None
    return data.encode() if isinstance(data, str) else bytes.fromhex(data["hex"])
