"""The benchmarks run with no network and no outside data, and their two sides agree. No time is judged here."""

import subprocess
import sys

from conftest import BACKBONE, FIXTURES


def test_the_benchmarks_agree_with_their_peers():
    stages = ["transport", "scores", "reward", "features", "texts", "rounds", "captioning", "review"]
    command = [sys.executable, "-m", "benchmarks", "--backbone", BACKBONE, "--scale", "0.05", "--preset", "debug"]
    done = subprocess.run([*command, "--only", *stages], cwd=FIXTURES.parents[1], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.count("\n| ") == 15
