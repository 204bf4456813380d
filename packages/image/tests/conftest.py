"""Stands in for a container engine with `chroot`. packages/run starts the tests in network namespaces of their own."""

import json
import os
import shutil
import socket
import subprocess
from pathlib import Path

import pytest


class Container:
    """The image's root, with its user, variables and command. Every host name leads to the loopback address."""

    def __init__(self, root, process):
        self.root, self.process, self.running = root, process, []

    def start(self, command=None, environment=None):
        variables = dict(pair.split("=", 1) for pair in self.process["env"]) | {"HOSTNAME": "broker"}
        user = "--userspec={uid}:{gid}".format(**self.process["user"])
        # As in a container, the command is process 1, and all that it started ends with it.
        alone = [shutil.which("unshare"), "--pid", "--fork", "--kill-child", shutil.which("chroot"), user, self.root]
        inside = ["sh", "-c", 'cd "$0" && exec "$@"', self.process["cwd"], *(command or self.process["args"])]
        output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        self.running.append(subprocess.Popen([*alone, *inside], env=variables | (environment or {}), **output))
        return self.running[-1]

    def run(self, *command, environment=None):
        process = self.start(command, environment)
        output = process.communicate(timeout=90)[0]
        return process.returncode, output

    def stop(self, process, signal):
        (first,) = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
        os.kill(int(first), signal)
        return process.wait(30)


@pytest.fixture
def container(tmp_path):
    bundle, root = Path(os.environ["MOOTLOG_BUNDLE"]), tmp_path / "root"
    subprocess.run(["cp", "-a", bundle / "rootfs", root], check=True)
    (root / "etc/hosts").write_text("127.0.0.1 localhost\n127.0.0.2 broker\n")
    (root / "dev/null").touch()
    subprocess.run(["mount", "--bind", "/dev/null", root / "dev/null"], check=True)
    socket.sethostname("broker")
    container = Container(root, json.loads((bundle / "config.json").read_text())["process"])
    yield container
    for process in container.running:
        if process.poll() is None:
            container.stop(process, 9)
    subprocess.run(["umount", root / "dev/null"], check=True)
    shutil.rmtree(root)
