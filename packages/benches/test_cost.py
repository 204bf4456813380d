import time

import pytest


@pytest.fixture
def timed():
    began = time.perf_counter()
    yield
    print(f"took {(time.perf_counter() - began) * 1000}")


@pytest.mark.mootlog(topics=["orders"])
@pytest.mark.parametrize("_", range(100))
def test_cost(timed, kafka_cluster, _):
    assert kafka_cluster.bootstrap
