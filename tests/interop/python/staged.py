"""Tests that start their own clusters with `mootlog run`. The first argument names one."""

import os
import subprocess
import sys
import tempfile


def mootlog(*args: str) -> subprocess.CompletedProcess[str]:
    done = subprocess.run([os.environ["MOOTLOG"], *args], capture_output=True, text=True, check=False)
    print(f"mootlog {' '.join(args)}: status {done.returncode}\n{done.stdout}{done.stderr}", flush=True)
    return done


def truncation() -> None:
    staged = ["run", "--script", "truncation.scenario", "--"]
    assert mootlog(*staged, sys.executable, "python/confluent_truncation.py").returncode == 0
    ignorant = mootlog(*staged, "node", "node/truncation.mjs")
    assert ignorant.returncode == 1
    assert "never read: new-3, new-4\n" in ignorant.stderr


def recording(seeds: str) -> None:
    for seed in range(int(seeds)):
        with tempfile.NamedTemporaryFile() as file:
            client = [sys.executable, "python/confluent_careless.py"]
            live = mootlog("run", "--chaos", str(seed), "--topic", "orders:2", "--record", file.name, "--", *client)
            played = mootlog("play", file.name)
        assert (live.returncode, played.returncode, played.stderr) == (0, 0, "")
        summary, verdict = played.stdout.split("\n", 1)
        assert summary.endswith("replies are the same")
        assert verdict and verdict in live.stderr


if sys.argv[1] == "truncation":
    truncation()
else:
    recording(sys.argv[2])
