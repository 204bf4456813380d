"""Puts the program in the wheel: the one that MOOTLOG_BINARY names, or else one that Cargo builds."""

import json
import os
import shutil
import subprocess
import sysconfig
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from packaging.tags import platform_tags

ROOT = Path(__file__).resolve().parents[2]


def compiled() -> Path:
    if not shutil.which("cargo"):
        raise RuntimeError("building mootlog from its source needs Rust; or name a built one in MOOTLOG_BINARY")
    cargo = ["cargo", "build", "--release", "--locked", "-p", "mootlog", "--message-format=json-render-diagnostics"]
    messages = map(json.loads, subprocess.check_output(cargo, cwd=ROOT).splitlines())
    return Path([it["executable"] for it in messages if it.get("executable")][-1])


def host_tag() -> str:
    """A tag that promises no more than this machine: its glibc or its macOS may be newer than Python's."""
    if sysconfig.get_platform().startswith("linux"):
        return sysconfig.get_platform().replace("-", "_")
    return next(iter(platform_tags()))


class BinaryHook(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if self.target_name != "wheel":
            raise RuntimeError("mootlog has no source distribution, since it needs the whole repository; build a wheel")
        named = os.environ.get("MOOTLOG_BINARY")
        binary = Path(named) if named else compiled()
        if not (binary.is_absolute() and binary.is_file()):
            raise RuntimeError(f"MOOTLOG_BINARY must be the absolute path of a file, and {binary} is not")
        tag = os.environ.get("MOOTLOG_WHEEL_PLATFORM") or host_tag()
        build_data["tag"] = f"py3-none-{tag}"
        build_data["pure_python"] = False
        build_data["shared_scripts"] = {str(binary): "mootlog.exe" if tag.startswith("win") else "mootlog"}
        build_data["extra_metadata"] = {str(file): f"licenses/{file.name}" for file in ROOT.glob("LICENSE-*")}
