import os
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import pytest
from confluent_kafka import Consumer, Producer
from mootlog import Cluster, MootlogError

pytestmark = pytest.mark.mootlog(topics=["orders"], settings={"num.partitions": 2})


def test_records_keep_their_bytes(kafka_cluster):
    kafka_cluster.seed("orders", 'say "tea"\n', b"\xff", "", "null", None)
    assert [it.value for it in kafka_cluster.records("orders")] == [b'say "tea"\n', b"\xff", b"", b"null", None]
    kafka_cluster.create_topic("events-2024:1", {"cleanup.policy": "compact"})
    kafka_cluster.seed("events-2024", "é", key="a b")
    kafka_cluster.ctl("seed", "events-2024-0", "key=k", "header=trace:4 1", "two words")
    assert kafka_cluster.values("events-2024") == ["é", "two words"]
    assert [(it.key, it.headers) for it in kafka_cluster.records("events-2024")] == [
        (b"a b", []),
        (b"k", [("trace", b"4 1")]),
    ]


@pytest.mark.mootlog(topics="invoices:1", brokers=2, settings={"auto.create.topics.enable": False})
def test_markers_add_up(kafka_cluster):
    state = kafka_cluster.ctl("state")
    assert (len(state["brokers"]), len(state["partitions"])) == (2, 3)


@pytest.mark.mootlog(kafka_version="3.9")
def test_a_cluster_behaves_as_the_release_that_is_named(kafka_cluster):
    kafka_cluster.ctl("upgrade 1 to=4.1")
    assert [broker["kafka_version"] for broker in kafka_cluster.ctl("state")["brokers"]] == ["4.1", "3.9", "3.9"]


@pytest.mark.parametrize("fault", ["kill", "stop", "pause", "isolate"])
def test_a_fault_moves_the_leader_and_can_be_cured(kafka_cluster, fault):
    first = kafka_cluster.leader("orders")
    getattr(kafka_cluster, fault)(first)
    kafka_cluster.advance(5)
    assert kafka_cluster.leader("orders") not in (first, -1)
    cures = {"pause": kafka_cluster.resume, "isolate": lambda _: kafka_cluster.heal()}
    cures.get(fault, kafka_cluster.start)(first)
    kafka_cluster.settle()
    assert first in kafka_cluster.ctl("partition orders-0")["isr"]


def test_waits_follow_a_consumer(kafka_cluster):
    kafka_cluster.seed("orders", "tea")
    settings = {"bootstrap.servers": kafka_cluster.bootstrap, "group.id": "a b", "auto.offset.reset": "earliest"}
    consumer = Consumer(settings)
    consumer.subscribe(["orders"])
    with ThreadPoolExecutor() as pool:
        caught_up = pool.submit(kafka_cluster.wait_caught_up, "a b", "orders")
        message = consumer.poll(30)
        kafka_cluster.wait_members("a b", 1)
        consumer.commit(message, asynchronous=False)
        caught_up.result()
    consumer.close()
    assert kafka_cluster.verdict().outcome == "clean"


@pytest.mark.mootlog(topics=["orders", "secrets"], users={"alice": "a:b c"}, tls=True, acls="alice write topic=orders")
@pytest.mark.mootlog(allow="denied")
def test_a_client_logs_in_and_has_only_its_rights(kafka_cluster):
    assert kafka_cluster.client_settings["security.protocol"] == "SASL_SSL"
    assert (kafka_cluster.security_dir / "ca.pem").exists()
    producer, errors = Producer(kafka_cluster.client_settings), {}
    for topic in ["orders", "secrets"]:
        producer.produce(topic, on_delivery=lambda error, sent: errors.update({sent.topic(): error and error.name()}))
    producer.flush(30)
    assert errors == {"orders": None, "secrets": "TOPIC_AUTHORIZATION_FAILED"}


def test_errors_carry_the_servers_sentence(kafka_cluster):
    with pytest.raises(MootlogError, match="orders has 0 of 1 records"):
        kafka_cluster.wait_records("orders", 1, timeout=0.01)
    with pytest.raises(MootlogError, match="did you mean num.partitions"):
        Cluster(settings={"num.partitons": 1})
    with pytest.raises(MootlogError, match="--brokers"):
        Cluster(flags=["--broker=1"])
    kafka_cluster.close()
    with pytest.raises(MootlogError, match="did not answer"):
        kafka_cluster.settle()


def test_a_token_and_a_proxy_in_the_environment_change_nothing():
    with mock.patch.dict(os.environ, MOOTLOG_TOKEN="secret", http_proxy="http://127.0.0.1:1"), Cluster() as cluster:
        assert cluster.rule("drop api=Produce") == 1


def test_clusters_run_side_by_side():
    def own_values(number):
        with Cluster(topics="orders") as cluster:
            cluster.seed("orders", str(number))
            return cluster.values("orders")

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(own_values, range(8))) == [[str(number)] for number in range(8)]


def test_a_cluster_dies_with_its_parent_although_a_fork_holds_its_input():
    program = "import mootlog, os; c = mootlog.Cluster(); os.fork() and print(c.control, flush=True); os.read(0, 1)"
    with subprocess.Popen([sys.executable, "-c", program], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as parent:
        address = ("127.0.0.1", int(parent.stdout.readline().rsplit(b":")[-1]))
        parent.send_signal(signal.SIGKILL)
        deadline = time.monotonic() + 30
        with pytest.raises(ConnectionError):
            while time.monotonic() < deadline:
                socket.create_connection(address).close()
                time.sleep(0.02)
