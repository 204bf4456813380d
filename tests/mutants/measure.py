"""Builds a sample of cargo-mutants' mutants into one program, and runs the simulator's seeds on each."""

import argparse
import fnmatch
import hashlib
import json
import os
import re
import resource
import subprocess
import sys
from pathlib import Path

from switch import Mutant, Rewriter

HERE = Path(__file__).parent
PACKAGES = ["mootlog-storage", "mootlog-metadata", "mootlog-replica", "mootlog-coordinator"]

# The files that hold the protocol's decisions. The rest read and write formats, or serve tools and commands.
DECISIONS = [
    "replica/src/manager/*",
    "replica/src/partition/*",
    "replica/src/context.rs",
    "replica/src/fetcher.rs",
    "replica/src/session.rs",
    "replica/src/waits.rs",
    "metadata/src/alter_partition.rs",
    "metadata/src/change.rs",
    "metadata/src/loader.rs",
    "metadata/src/image/*",
    "metadata/src/controller/[abeijmr]*",
    "metadata/src/quorum/active.rs",
    "metadata/src/quorum/calls.rs",
    "metadata/src/quorum/client.rs",
    "metadata/src/quorum/link.rs",
    "metadata/src/quorum/node.rs",
    "storage/src/cleaner.rs",
    "storage/src/checkpoints.rs",
    "storage/src/epochs.rs",
    "storage/src/log/*",
    "storage/src/producer/*",
    "coordinator/src/transaction/[ls]*",
    "coordinator/src/transaction/markers.rs",
    "coordinator/src/transaction/requests.rs",
    "coordinator/src/group/classic/*",
    "coordinator/src/group/consumer/*",
    "coordinator/src/group/api/commit.rs",
    "coordinator/src/group/api/fetch.rs",
    "coordinator/src/group/offsets.rs",
    "coordinator/src/group/waits.rs",
]

MANIFEST = """
[package]
name = "driver"
version = "0.0.0"
edition = "2024"
[[bin]]
name = "driver"
path = "{here}/driver.rs"
[workspace]
[dependencies]
mootlog-base = {{ path = "../tree/base" }}
mootlog-simulation = {{ path = "../tree/simulation" }}
mimalloc = {{ version = "0.1", features = ["no_thp"] }}
[patch.crates-io]
protobuf-build = {{ path = "{root}/build-support/protobuf-build" }}
[profile.release]
opt-level = 2
codegen-units = 4
lto = "off"
[profile.release.package]
mootlog-protocol.opt-level = 1
mootlog-report.opt-level = 1
kafka-protocol.opt-level = 1
regex-automata.opt-level = 0
regex-syntax.opt-level = 0
"""


def digest(mutant: Mutant) -> bytes:
    """It leaves out the line number, so that an edit elsewhere in the file moves no mutant to the other half."""
    entry, start = mutant.entry, mutant.entry["span"]["start"]
    line = Path(entry["file"]).read_text().split("\n")[start["line"] - 1]
    return hashlib.sha256(f"{entry['file']}{mutant.name.split(' ', 1)[1]}{line}{start['column']}".encode()).digest()


def half_of(mutant: Mutant) -> str:
    return ["working", "held-out"][digest(mutant)[0] % 2]


def sample(work: Path, one_in: int, part: int) -> list[Mutant]:
    listing = work / "list.json"
    if not listing.exists():
        packages = [f"--package={package}" for package in PACKAGES]
        listing.write_bytes(subprocess.check_output(["cargo", "mutants", "--list", "--json", *packages]))
    mutants = [Mutant(number, entry) for number, entry in enumerate(json.loads(listing.read_text()))]
    deciding = [it for it in mutants if any(fnmatch.fnmatch(it.entry["file"], glob) for glob in DECISIONS)]
    print(f"{len(mutants)} mutants, {len(deciding)} of them in the files that decide", file=sys.stderr)
    return [it for it in deciding if int.from_bytes(digest(it)[1:5]) % one_in == part]


def write(path: Path, content: bytes) -> None:
    """Leaves an unchanged file alone, so that cargo does too."""
    if not path.exists() or path.read_bytes() != content:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)


def copy_tree(tree: Path, mutants: list[Mutant]) -> set[int]:
    """Returns the mutants that the copy holds."""
    placed: set[int] = set()
    for name in subprocess.check_output(["git", "ls-files", "-co", "--exclude-standard"], text=True).splitlines():
        if not Path(name).is_file() or not name.endswith((".rs", ".toml", ".md")):
            continue
        text = Path(name).read_text()
        if own := [it for it in mutants if it.entry["file"] == name]:
            rewriter = Rewriter(text, own)
            text, placed = rewriter.text(), placed | rewriter.placed
        write(tree / name, (text + ("pub mod mutant;\n" if name == "base/src/lib.rs" else "")).encode())
    write(tree / "base/src/mutant.rs", (HERE / "mutant.rs").read_bytes())
    return placed


def blamed(message: dict[str, object], directory: Path) -> int | None:
    """The innermost mutant around any place that an error names."""
    spans = message["spans"]
    assert isinstance(spans, list)
    for span in sorted(spans, key=lambda span: not span["is_primary"]):
        while span["expansion"]:
            span = span["expansion"]["span"]
        text = (directory / span["file_name"]).read_bytes()
        # The error of a match that has lost an arm points at what is matched, before the arm.
        arm = re.search(rb"/\*<(\d+)\*/if !", text[span["byte_end"] :])
        if arm and str(message["message"]).startswith("non-exhaustive patterns"):
            return int(arm[1])
        for opening in reversed(list(re.finditer(rb"/\*<(\d+)\*/", text[: span["byte_end"]]))):
            if text.find(b"/*" + opening[1] + b">*/", opening.end()) >= span["byte_start"]:
                return int(opening[1])
    return None


def build(work: Path, mutants: list[Mutant]) -> tuple[list[Mutant], str]:
    """Drops the mutants that do not compile, until the rest do. Returns those, and the program."""
    directory, record = work / "driver", work / "unviable.json"
    unviable = set(json.loads(record.read_text()) if record.exists() else [])
    write(directory / "Cargo.toml", MANIFEST.format(here=HERE.resolve(), root=Path.cwd()).encode())
    if not (directory / "Cargo.lock").exists():
        write(directory / "Cargo.lock", Path("Cargo.lock").read_bytes())
    while True:
        placed = copy_tree(work / "tree", [it for it in mutants if it.name not in unviable])
        command = ["cargo", "build", "--release", "--keep-going", "--message-format=json"]
        output = subprocess.run(command, cwd=directory, stdout=subprocess.PIPE, text=True, check=False).stdout
        reports = [json.loads(line) for line in output.splitlines()]
        if reports[-1]["success"]:
            program = next(it["executable"] for it in reversed(reports) if it.get("executable"))
            return [it for it in mutants if it.number in placed], program
        errors = [it["message"] for it in reports if it.get("message", {}).get("level") == "error"]
        guilty = {blamed(error, directory) for error in errors} - {None}
        if not guilty:
            sys.exit("".join(error["rendered"] for error in errors))
        unviable |= {it.name for it in mutants if it.number in guilty}
        record.write_text(json.dumps(sorted(unviable)))


def try_mutant(program: str, mutant: Mutant, seeds: list[int]) -> str:
    def limit() -> None:
        resource.setrlimit(resource.RLIMIT_CPU, (20 + len(seeds) // 2,) * 2)
        resource.setrlimit(resource.RLIMIT_DATA, (2 << 30,) * 2)

    command = [program, str(mutant.number), *map(str, seeds)]
    run = subprocess.run(command, capture_output=True, text=True, preexec_fn=limit, check=False)
    if run.returncode != 0:
        return "caught\tit hangs or aborts"
    if run.stdout:
        return "caught\tseed {} {}".format(*run.stdout.split())
    return f"survived\tit may change {len(seeds)} seeds"


def main() -> None:
    parser = argparse.ArgumentParser(prog="tests/mutants/run", description=__doc__)
    parser.add_argument("work", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("half", choices=["working", "held-out"])
    parser.add_argument("--seeds", type=int, default=500, help="how many seeds each mutant gets")
    parser.add_argument("--one-in", type=int, default=1, help="take a sample of the list")
    parser.add_argument("--part", type=int, default=0, help="which of those samples, from 0")
    parser.add_argument("--only", default="", help="try the mutants whose names match this regular expression")
    arguments = parser.parse_args()

    drawn = sample(arguments.work, arguments.one_in, arguments.part)
    mutants, program = build(arguments.work, drawn)
    print(f"{len(drawn)} drawn, {len(mutants)} of them compile", file=sys.stderr)
    baseline = subprocess.check_output([program, "none", *map(str, range(arguments.seeds))], text=True)
    reached = [set(json.loads(line)) for line in baseline.splitlines()]
    if len(reached) < arguments.seeds:
        sys.exit(1)
    # In the order of their hashes, so that a run which is cut short is still a fair sample.
    for mutant in sorted(mutants, key=lambda it: digest(it)[5:]):
        if half_of(mutant) == arguments.half and re.search(arguments.only, mutant.name):
            seeds = [seed for seed, numbers in enumerate(reached) if mutant.number in numbers]
            print(f"{try_mutant(program, mutant, seeds)}\t{mutant.name}", flush=True)


if __name__ == "__main__":
    os.chdir(HERE.parent.parent)
    main()
