"""Runs the two example programs under chaos, and holds each verdict against the program's own count.

The arguments are how many seeds the careless and the careful program get.
"""

import json
import os
import re
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

EXAMPLES = Path(__file__).resolve().parents[3] / "examples"
HEADLINE = re.compile(r'^client "(\w+)": (\d+) records? (.+)$', re.MULTILINE)
KINDS = {"acknowledged and then lost": "lost", "doubled by a retry": "doubled", "reordered by a retry": "reordered"}
CONVICTED = 3


def is_convicted(program: str, seed: int) -> bool:
    flags = ["--chaos", str(seed), "--strict", "--topic", "orders"]
    command = [os.environ["MOOTLOG"], "run", *flags, "--", sys.executable, "-B", str(EXAMPLES / f"{program}.py")]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    context = f"{program}, seed {seed}:\n{done.stdout}{done.stderr}"
    assert done.returncode in (0, CONVICTED), context
    found: Counter[str] = Counter()
    for client, count, headline in HEADLINE.findall(done.stderr):
        assert client == program and headline in KINDS, context
        found[KINDS[headline]] += int(count)
    own = json.loads(done.stdout)
    assert all(found[kind] == own[kind] for kind in KINDS.values()), context
    assert (done.returncode == CONVICTED) == bool(found.total()), context
    print(program, seed, done.stdout, end="", flush=True)
    return done.returncode == CONVICTED


def convictions(program: str, seeds: int) -> int:
    with ThreadPoolExecutor(5) as pool:
        return sum(pool.map(lambda seed: is_convicted(program, seed), range(seeds)))


if __name__ == "__main__":
    careless, careful = map(int, sys.argv[1:])
    assert convictions("careless", careless) >= 0.9 * careless
    assert convictions("careful", careful) == 0
