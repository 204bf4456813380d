import re
import shlex
import signal
import subprocess
from pathlib import Path

import pytest
import yaml

TOPICS = ["kafka-topics", "--bootstrap-server", "localhost:9092"]


def kcat(*flags, port=9092, text=None):
    command = ["kcat", "-b", f"127.0.0.1:{port}", *flags]
    return subprocess.run(command, input=text, capture_output=True, text=True, check=True, timeout=60).stdout


def await_line(process, pattern="Kafka Server started"):
    seen = ""
    while not re.search(pattern, seen):
        line = process.stdout.readline()
        assert line, seen
        seen += line


def start_service(container, service):
    def words(value):
        return shlex.split(value) if isinstance(value, str) else value

    environment = service.get("environment", {})
    pairs = environment.items() if isinstance(environment, dict) else (it.split("=", 1) for it in environment)
    command = words(service.get("entrypoint", [])) + words(service.get("command", []))
    return container.start(command, {name: str(value) for name, value in pairs})


@pytest.mark.parametrize("shape", ["apache", "confluent", "two-listeners"])
def test_a_compose_file_needs_only_the_images_name(container, shape):
    services = yaml.safe_load((Path(__file__).parent / f"compose/{shape}.yaml").read_text())["services"]
    broker = start_service(container, services["broker"])
    await_line(broker)
    check = services["broker"]["healthcheck"]["test"]
    kind, *check = ["CMD-SHELL", check] if isinstance(check, str) else check
    assert container.run(*(check if kind == "CMD" else ["/bin/sh", "-c", *check]))[0] == 0
    topics = start_service(container, services["topics"])
    assert (topics.communicate(timeout=90)[0], topics.returncode) == ("Created topic orders.\n", 0)
    assert re.search(r'at localhost:9092.*"orders" with 3 partitions', kcat("-L"), re.DOTALL)
    kcat("-P", "-t", "orders", text="tea")

    assert container.stop(broker, signal.SIGTERM) == 0
    await_line(start_service(container, services["broker"]))
    assert kcat("-C", "-t", "orders", "-e", "-q") == "tea\n"


ADVERTISE = (
    "export KAFKA_ADVERTISED_LISTENERS=PLAINTEXT://localhost:9093,BROKER://$(hostname -i | cut -d' ' -f1):9092\n"
)
CONFLUENT = "/etc/confluent/docker"
STEPS = f". {CONFLUENT}/bash-config\n{CONFLUENT}/configure\n{CONFLUENT}/launch"
KRAFT = f"""sed -i /ZOOKEEPER/d {CONFLUENT}/configure; echo > {CONFLUENT}/ensure
    echo 'kafka-storage format --ignore-formatted -t "$(kafka-storage random-uuid)" -c kafka.properties' >> {CONFLUENT}/configure
"""
ZOOKEEPER = """echo clientPort=2181 > zookeeper.properties; zookeeper-server-start zookeeper.properties &
    until nc -z localhost 2181; do sleep 0.1; done
"""


@pytest.mark.parametrize(
    ("script", "line"),
    [
        ("/etc/kafka/docker/run", "Transitioning from RECOVERY to RUNNING"),
        (f"{CONFLUENT}/run", "Transitioning from RECOVERY to RUNNING"),
        (KRAFT + STEPS, "Kafka Server started"),
        (ZOOKEEPER + STEPS, r"\[KafkaServer id=\d+\] started"),
    ],
    ids=["apache", "confluent", "kraft-steps", "zookeeper-steps"],
)
def test_the_start_scripts_of_testcontainers_work(container, script, line):
    variables = {"KAFKA_LISTENERS": "PLAINTEXT://0.0.0.0:9093,BROKER://0.0.0.0:9092,CONTROLLER://0.0.0.0:9094"}
    variables |= {
        "KAFKA_LISTENER_SECURITY_PROTOCOL_MAP": "BROKER:PLAINTEXT,PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT",
        "KAFKA_INTER_BROKER_LISTENER_NAME": "BROKER",
        "KAFKA_BROKER_ID": "1",
        "KAFKA_OFFSETS_TOPIC_NUM_PARTITIONS": "1",
        "KAFKA_LOG_FLUSH_INTERVAL_MESSAGES": str(2**63 - 1),
        "KAFKA_CONFLUENT_SUPPORT_METRICS_ENABLE": "false",
    }
    broker = container.start(["sh", "-c", "until [ -f /tmp/go ]; do sleep 0.1; done; sh /tmp/go"], variables)
    (container.root / "tmp/written").write_text(ADVERTISE + script)
    (container.root / "tmp/written").rename(container.root / "tmp/go")
    await_line(broker, line)
    assert "at localhost:9093" in kcat("-L", port=9093) and "at 127.0.0.2:9092" in kcat("-L")


def test_the_tools_change_topics_and_ctl_finds_the_cluster(container):
    variables = {"MOOTLOG_FLAGS": "--brokers 3 --topic 'orders:2'", "CLUSTER_ID": "5L6g3nShT-eMCtK--X86sw"}
    await_line(container.start(environment=variables))
    assert (
        container.run("kafka-cluster", "cluster-id", "-b", "localhost:9093")[1].split()[-1] == variables["CLUSTER_ID"]
    )
    assert container.run(*TOPICS, "--create", "--topic", "orders")[0] == 1
    assert container.run(*TOPICS, "--create", "--topic", "orders", "--if-not-exists") == (0, "")
    assert (
        container.run(*TOPICS, "--create", "--topic", "a", "--replica-assignment", "2:3", "--config", "flush.ms=7")[0]
        == 0
    )
    assert container.run(*TOPICS, "--alter", "--topic", "orders", "--partitions", "4") == (0, "")
    assert container.run("mootlog", "ctl", "stop", "2")[0] == 0
    described = container.run(*TOPICS, "--describe")[1]
    assert re.search(r"flush.ms=7.*Leader: 3\tReplicas: 2,3\tIsr: 3\n.*PartitionCount: 4", described, re.DOTALL)
    assert container.run(*TOPICS, "--delete", "--topic", "ord.*") == (0, "")
    assert container.run(*TOPICS, "--list") == (0, "a\n")
    assert container.run(*TOPICS, "--describe", "--topic", "orders")[0] == 1
    assert container.run("cub", "kafka-ready", "-b", "localhost:9092", "3", "0")[0] == 1


def test_a_health_check_fails_without_a_broker(container):
    assert container.run("cub", "kafka-ready", "-b", "localhost:9092", "1", "0")[0] == 1
    assert container.run("nc", "-z", "localhost", "9092")[0] == 1


@pytest.mark.parametrize(
    ("name", "value", "complaint"),
    [
        ("KAFKA_CONTROLLER_QUORUM_VOTERS", "1@a:1,2@b:1,3@c:1", "each container is a whole cluster"),
        ("KAFKA_NUM_PARTITIONS", "many", "num.partitions must be"),
        ("MOOTLOG_FLAGS", "--port=19092", "KAFKA_LISTENERS"),
        ("MOOTLOG_FLAGS", "--broker 3", "MOOTLOG_FLAGS"),
    ],
)
def test_what_cannot_work_is_refused(container, name, value, complaint):
    status, output = container.run("/etc/kafka/docker/run", environment={name: value})
    assert status == 2 and complaint in output, output


def test_only_the_entry_point_reads_the_variables(container):
    serve = container.start(["mootlog", "serve"], {"KAFKA_NUM_PARTITIONS": "many", "KAFKA_LISTENERS": "A://:1"})
    await_line(serve, "ready bootstrap=127.0.0.1:9092")
