"""A Kafka cluster that fits in a test. Under pytest, ask for the fixture `kafka_cluster`."""

from ._cluster import Cluster
from ._process import find_binary
from ._types import Finding, MootlogError, Record, Verdict, VerdictError, VerdictWarning

__all__ = ["Cluster", "Finding", "MootlogError", "Record", "Verdict", "VerdictError", "VerdictWarning", "find_binary"]
