"""The benchmarks run with no network and no outside data, and their two sides agree. No time is judged here."""

import subprocess
import sys

from conftest import BACKBONE, FIXTURES


def test_the_benchmarks_agree_with_their_peers(pretrained):
    stages = "transport scores reward features texts rounds captioning review tower candidates folder fine_tuning"
    command = [sys.executable, "-m", "benchmarks", "--backbone", BACKBONE, "--scale", "0.05", "--preset", "debug"]
    command += ["--base", pretrained, "--only", *stages.split()]
    done = subprocess.run(command, cwd=FIXTURES.parents[1], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.count("\n| ") == 19
