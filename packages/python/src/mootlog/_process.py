"""The `mootlog fixture` process behind a cluster."""

import contextlib
import functools
import http.client
import json
import os
import subprocess
import threading
from importlib import metadata
from pathlib import Path
from typing import Any

from ._types import MootlogError

# Read at once, so that a test which clears the environment still joins its run, and on Windows still has sockets.
_KEPT = {name: value for name, value in os.environ.items() if name in ("MOOTLOG_RUN", "SYSTEMROOT")}
_PROGRAM = "mootlog.exe" if os.name == "nt" else "mootlog"


def find_binary() -> Path:
    """The program that MOOTLOG_BINARY names, or else the one that came with this package."""
    named = os.environ.get("MOOTLOG_BINARY")
    return Path(named) if named else _installed_binary()


@functools.cache
def _installed_binary() -> Path:
    recorded = [Path(file.locate()) for file in metadata.files("mootlog") or [] if file.name == _PROGRAM]
    # `pip install --target` puts it beside the package, but records another place.
    for path in [*recorded, Path(__file__).parents[1] / "bin" / _PROGRAM]:
        if path.is_file():
            return path.resolve()
    raise MootlogError("this package has lost its program; install it again, or name one in MOOTLOG_BINARY")


class Process:
    """It ends when its standard input does, and so when this process dies."""

    def __init__(self, flags: list[str]) -> None:
        binary, pipe = find_binary(), subprocess.PIPE
        try:
            self._child = subprocess.Popen([binary, "fixture", *flags], stdin=pipe, stdout=pipe, env=os.environ | _KEPT)
        except OSError as error:
            raise MootlogError(f"cannot run {binary}: {error.strerror}") from None
        self._lock = threading.Lock()
        try:
            self.ready = self._read()
        except BaseException:
            self.end()
            raise

    def command(self, command: str | list[str]) -> Any:
        headers = {"Authorization": f"Bearer {self.ready['token']}"} if self.ready["token"] else {}
        connection = http.client.HTTPConnection(self.ready["control"].removeprefix("http://"))
        try:
            connection.request("POST", "/command", json.dumps({"command": command}).encode(), headers)
            response = connection.getresponse()
            reply = json.load(response)
        except (OSError, http.client.HTTPException) as error:
            raise MootlogError(f"the cluster did not answer: {error}") from None
        finally:
            connection.close()
        if response.status != http.HTTPStatus.OK:
            raise MootlogError(reply["error"])
        return reply

    def ask(self, request: dict[str, object]) -> dict[str, Any]:
        with self._lock:
            if self._child.returncode is not None:
                raise MootlogError("the cluster has stopped")
            self._write(request)
            return self._read()

    def end(self) -> None:
        if self._child.returncode is None:
            self._write({"do": "close"})
        # Leaving the block closes the pipes and waits.
        with contextlib.suppress(OSError), self._child:
            pass

    def _write(self, request: dict[str, object]) -> None:
        assert self._child.stdin
        # If the process has ended, its last line says why.
        with contextlib.suppress(OSError):
            self._child.stdin.write(json.dumps(request).encode() + b"\n")
            self._child.stdin.flush()

    def _read(self) -> dict[str, Any]:
        assert self._child.stdout
        line = self._child.stdout.readline()
        if not line:
            raise MootlogError(f"mootlog ended with status {self._child.wait()}; see its standard error")
        reply: dict[str, Any] = json.loads(line)
        if "error" in reply:
            raise MootlogError(reply["error"])
        return reply
