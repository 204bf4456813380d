"""The fixture `kafka_cluster` and the marker `mootlog`. pytest finds them by itself."""

from collections.abc import Generator, Iterator
from typing import Any

import pytest

from . import Cluster, MootlogError, VerdictError

_HAS_FAILED = pytest.StashKey[bool]()


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers", "mootlog(topics, settings, chaos, ...): what kafka_cluster starts with; see mootlog.Cluster"
    )


def pytest_runtest_call(item: pytest.Item) -> None:
    if any(marker.name == "mootlog" for marker in item.own_markers) and _HAS_FAILED not in item.stash:
        pytest.fail(
            "the marker mootlog is for the fixture kafka_cluster, which this test does not ask for", pytrace=False
        )


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, Any, None]:
    if (yield).get_result().failed:
        item.stash[_HAS_FAILED] = True


@pytest.fixture
def kafka_cluster(request: pytest.FixtureRequest) -> Iterator[Cluster]:
    """A Kafka cluster of this test's own. It is judged after the fixtures that use it have closed their clients."""
    test = request.node
    # A plugin that reruns a test uses the same item again.
    test.stash[_HAS_FAILED] = False
    try:
        cluster = Cluster(**_options(test))
    except MootlogError as error:
        raise pytest.fail.Exception(f"mootlog: {error}", pytrace=False) from None
    yield cluster
    try:
        cluster.close(test=test.name, failed=test.stash[_HAS_FAILED])
    except VerdictError as error:
        raise pytest.fail.Exception(str(error), pytrace=False) from None


def _options(test: pytest.Item) -> dict[str, Any]:
    """Lists and mappings add up. Otherwise a test's marker outranks its class's, and that its module's."""
    options: dict[str, Any] = {}
    for marker in reversed(list(test.iter_markers("mootlog"))):
        if marker.args:
            raise MootlogError('the marker takes only keywords, as in mootlog(topics=["orders"])')
        for name, value in marker.kwargs.items():
            if name in ("topics", "acls", "allow", "flags"):
                value = [*options.get(name, []), *([value] if isinstance(value, str) else value)]
            elif name in ("settings", "users"):
                value = {**options.get(name, {}), **(value or {})}
            options[name] = value
    # A topic that is named again takes its new shape.
    topics = {topic.split(":")[0]: topic for topic in options.get("topics", [])}
    return options | {"topics": topics.values()}
