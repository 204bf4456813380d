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
    """A test's marker outranks its class's, and that its module's, for each option and each setting."""
    options: dict[str, Any] = {}
    for marker in reversed(list(test.iter_markers("mootlog"))):
        if marker.args:
            raise MootlogError('the marker takes only keywords, as in mootlog(topics=["orders"])')
        settings = {**options.get("settings", {}), **(marker.kwargs.get("settings") or {})}
        options |= {**marker.kwargs, "settings": settings}
    return options
