"""The handle through which a test owns a cluster."""

import sys
import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path
from types import TracebackType
from typing import Any

from ._process import Process
from ._types import MootlogError, Record, Verdict, VerdictError, VerdictWarning, read_record, read_verdict

Node = int | str
"""An id, `"controller"`, `"leader:TOPIC-P"` or `"coordinator:GROUP"`."""
Settings = Mapping[str, str | int | float | bool]

_MAX_RECORDS = 100_000


class Cluster:
    """A running cluster on free ports. Close it, or use it in a `with` block. Times are in seconds."""

    bootstrap: str
    """The brokers' addresses, for a client's `bootstrap.servers`."""
    client_settings: dict[str, Any]
    """What confluent-kafka needs to reach the cluster, as its first user. The names are librdkafka's."""
    security_dir: Path | None
    """With users or TLS, the folder that holds `ca.pem` and each user's settings."""
    control: str
    """The URL of the control endpoint, which shows the live timeline in a browser."""

    def __init__(
        self,
        *,
        topics: str | Iterable[str] = (),
        brokers: int = 3,
        kafka_version: str | None = None,
        settings: Settings | None = None,
        chaos: int | None = None,
        users: Mapping[str, str] | None = None,
        tls: bool = False,
        acls: str | Iterable[str] = (),
        strict: bool = False,
        allow: str | Iterable[str] = (),
        flags: str | Iterable[str] = (),
    ) -> None:
        """Starts a cluster, and returns when clients can connect.

        Args:
            topics: Each is like `orders` or `orders:PARTITIONS:REPLICAS`.
            brokers: How many. Their ids count from 1.
            kafka_version: The release of Kafka to behave as, such as `3.9`. The default is 4.1.
            settings: Kafka's broker settings.
            chaos: The seed of faults that heal, and that Kafka promises to survive.
            users: Each name with its password. Clients must then log in.
            tls: Whether clients must use TLS.
            acls: Each is like `alice read,write topic=orders`. With any, all else is refused.
            strict: Whether any verdict but a clean one fails the test.
            allow: The findings that do not count, each like `lost` or `lost:CLIENT`.
            flags: Further flags of `mootlog serve`.
        """
        words = [f"--brokers={brokers}", *_repeated("--topic", topics), *_repeated("--allow", allow)]
        words += [] if kafka_version is None else [f"--kafka-version={kafka_version}"]
        words += [f"-c{pair}" for pair in _pairs(settings)]
        words += [] if chaos is None else [f"--chaos={chaos}"]
        words += [f"--user={name}:{password}" for name, password in (users or {}).items()]
        words += [*_repeated("--acl", acls), *(["--tls"] if tls else [])]
        words += ["--strict"] if strict else []
        self._process = Process([*words, *_listed(flags)])
        self._final: Verdict | None = None
        ready = self._process.ready
        self.bootstrap, self.control, self.client_settings = ready["bootstrap"], ready["control"], ready["client"]
        self.security_dir = ready["security_dir"] and Path(ready["security_dir"])

    def ctl(self, *words: str | int) -> Any:
        """Carries out any command of `mootlog ctl`, given as one line or as its words, and returns its JSON."""
        return self._process.command(str(words[0]) if len(words) == 1 else [str(word) for word in words])

    def kill(self, node: Node) -> None:
        """Crashes a node."""
        self.ctl("kill", node)

    def kill_leader(self, topic: str, partition: int = 0) -> int:
        """Crashes a partition's leader, and returns its id."""
        leader = self.leader(topic, partition)
        self.kill(leader)
        return leader

    def stop(self, node: Node) -> None:
        """Shuts a node down in a controlled way."""
        self.ctl("stop", node)

    def start(self, node: Node) -> None:
        """Starts a node that is down."""
        self.ctl("start", node)

    def pause(self, node: Node) -> None:
        """Freezes a node."""
        self.ctl("pause", node)

    def resume(self, node: Node) -> None:
        """Lets a paused node carry on."""
        self.ctl("resume", node)

    def isolate(self, node: Node) -> None:
        """Cuts a node off from the others. Clients still reach it."""
        self.ctl("isolate", node)

    def heal(self) -> None:
        """Ends every cut, isolation and delay."""
        self.ctl("heal")

    def rule(self, rule: str) -> int:
        """Mistreats requests, as in `"lose-reply api=Produce times=1"`, and returns the rule's id."""
        return int(self.ctl(f"rule {rule}")["id"])

    def settle(self) -> None:
        """Moves the cluster's clock on until elections and ISR changes have finished."""
        self.ctl("settle")

    def advance(self, seconds: float) -> None:
        """Moves the cluster's clock on, firing every timer on the way."""
        self.ctl("advance", _time(seconds))

    def wait_records(self, topic: str, count: int, *, timeout: float = 30) -> None:
        """Waits until the topic has at least this many records."""
        self.ctl("wait", "records", topic, count, f"within={_time(timeout)}")

    def wait_caught_up(self, group: str, topic: str, *, timeout: float = 30) -> None:
        """Waits until the group has committed past every record of the topic."""
        self.ctl("wait", "caught-up", group, topic, f"within={_time(timeout)}")

    def wait_members(self, group: str, count: int, *, timeout: float = 30) -> None:
        """Waits until the group has exactly this many members, and is not rebalancing."""
        self.ctl("wait", "members", group, count, f"within={_time(timeout)}")

    def create_topic(self, topic: str, settings: Settings | None = None) -> None:
        """Creates a topic, which is like `orders` or `orders:PARTITIONS:REPLICAS`."""
        self.ctl("create-topic", topic, *_pairs(settings))

    def leader(self, topic: str, partition: int = 0) -> int:
        """The id of a partition's leader, or -1 if it has none."""
        return int(self.ctl("partition", f"{topic}-{partition}")["leader"])

    def seed(self, topic: str, *values: str | bytes | None, key: str | bytes | None = None) -> None:
        """Writes a record for each value, to the partition of the key or else to partition 0."""
        words = []
        for value in values:
            words += [] if key is None else [f"key-hex={_hex(key)}"]
            words.append("null" if value is None else f"value-hex={_hex(value)}")
        self.ctl("seed", topic, "partition=key", *words)

    def records(self, topic: str) -> list[Record]:
        """The topic's records, by partition and offset. Every partition needs a leader that is up."""
        reply = self.ctl("records", topic, f"limit={_MAX_RECORDS}")
        if reply["more"]:
            raise MootlogError(f"{topic} has more records than one reply holds; read it with a consumer")
        return [read_record(record) for record in reply["records"]]

    def values(self, topic: str) -> list[str | None]:
        """The values of the records that were not aborted, as text."""
        values = [record.value for record in self.records(topic) if not record.aborted]
        return [None if value is None else value.decode(errors="replace") for value in values]

    def verdict(self) -> Verdict:
        """What the clients have lost, doubled or skipped so far. After a fault, `settle` first."""
        return self._final or read_verdict(self._process.ask({"do": "verdict"}))

    def close(self, *, test: str = "test", failed: bool = False) -> None:
        """Judges the test and stops the cluster. If the test has `failed` already, it only prints the verdict.

        Raises:
            VerdictError: The verdict fails the test.
        """
        if self._final:
            return
        try:
            reply = self._process.ask({"do": "judge", "test": test, "failed": failed})
        finally:
            self._process.end()
        self._final = read_verdict(reply)
        if failed:
            print(reply["message"], file=sys.stderr)
        elif reply["fails"]:
            raise VerdictError(reply["message"])
        elif reply["message"]:
            warnings.warn(reply["message"], VerdictWarning, stacklevel=2)

    def __enter__(self) -> "Cluster":  # noqa: PYI034 (`Self` needs Python 3.11)
        return self

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None) -> None:
        self.close(failed=error is not None)

    def __repr__(self) -> str:
        return f"<mootlog.Cluster {self.bootstrap}>"


def _repeated(flag: str, values: str | Iterable[str]) -> list[str]:
    return [f"{flag}={value}" for value in _listed(values)]


def _listed(values: str | Iterable[str]) -> Iterable[str]:
    return [values] if isinstance(values, str) else values


def _pairs(settings: Settings | None) -> list[str]:
    return [f"{name}={str(it).lower() if isinstance(it, bool) else it}" for name, it in (settings or {}).items()]


def _time(seconds: float) -> str:
    return f"{round(seconds * 1000)}ms"


def _hex(data: str | bytes) -> str:
    return (data.encode() if isinstance(data, str) else data).hex()
