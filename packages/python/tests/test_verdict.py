"""How the verdict decides a test, alone and under a run."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
from mootlog import find_binary

TESTS = """
import os, pytest
from confluent_kafka import Producer

os.environ.pop("MOOTLOG_RUN", None)

def send(cluster, **settings):
    producer = Producer({"bootstrap.servers": cluster.bootstrap, "client.id": "shop", "log_level": 0, **settings})
    producer.produce("orders", b"tea")
    assert producer.flush(30) == 0

def lose(cluster):
    cluster.ctl("create-topic orders replicas=1,2")
    cluster.ctl("hold-replication 2")
    send(cluster, acks=1)
    cluster.kill(1)

def test_loses(kafka_cluster):
    lose(kafka_cluster)

@pytest.mark.mootlog(allow="lost:shop")
def test_allowed(kafka_cluster):
    lose(kafka_cluster)

@pytest.mark.mootlog(allow="lost:other")
def test_another_is_excused(kafka_cluster):
    lose(kafka_cluster)

@pytest.mark.parametrize("_", [0, pytest.param(1, marks=pytest.mark.mootlog(strict=True))])
def test_unavoidable(kafka_cluster, _):
    kafka_cluster.rule("lose-reply api=Produce times=1")
    send(kafka_cluster)

def test_fails_itself(kafka_cluster):
    assert False

@pytest.mark.mootlog(strict=True)
def test_idle(kafka_cluster):
    pass

@pytest.mark.mootlog(chaos=7)
def test_without_the_fixture():
    pass

def test_careful(kafka_cluster):
    send(kafka_cluster, **{"enable.idempotence": True})
"""


@pytest.fixture
def tests(pytester):
    return pytester.makepyfile(TESTS)


def test_only_what_a_client_could_avoid_fails_a_test(pytester, tests):
    output = pytester.runpytest_subprocess("-rA").stdout.str()
    assert re.findall(r"^(?:ERROR|FAILED) \S+::(\S+)", output, re.MULTILINE) == [
        "test_loses",
        "test_another_is_excused",
        "test_unavoidable[1]",
        "test_idle",
        "test_fails_itself",
        "test_without_the_fixture",
    ]
    assert "1 record acknowledged and then lost" in output and 'allow "lost"' in output
    assert "VerdictWarning: mootlog: verdict: 1 finding" in output
    for name in ["test-loses", "test-fails-itself"]:
        assert "<html" in Path(re.search(rf"timeline: (\S+{name}\S+)", output)[1]).read_text()


@pytest.mark.parametrize(
    ("flags", "test", "status"),
    [
        (["--strict"], "test_loses", 3),
        (["--strict"], "test_allowed", 0),
        ([], "test_loses", 1),
        (["--allow", "lost"], "test_loses", 0),
    ],
)
def test_only_a_strict_run_takes_the_fixtures_place(tests, flags, test, status):
    run = [find_binary(), "run", *flags, "--", sys.executable, "-m", "pytest", f"{tests}::{test}"]
    assert subprocess.run(run, check=False).returncode == status


def test_a_scripts_fault_reaches_the_fixture(pytester, tests):
    script = pytester.makefile(".scenario", "mootlog-scenario 2\n> cluster\n> on Produce nth=1 cluster=1 lose-reply\n")
    run = [find_binary(), "run", "--script", script, "--", sys.executable, "-m", "pytest", f"{tests}::test_careful"]
    done = subprocess.run(run, capture_output=True, text=True, check=True)
    assert "1 record written" in done.stderr and "never fired" not in done.stderr


def test_a_hunt_does_not_excuse_a_test_that_fails_alone(tests):
    hunt = [find_binary(), "hunt", "--jobs", "1", "--", sys.executable, "-m", "pytest", f"{tests}::test_loses"]
    assert subprocess.run(hunt, check=False).returncode == 4
