"""The benchmarks run with no network and no outside data, and their two sides agree. No time is judged here."""

import os
import subprocess
import sys

from conftest import BACKBONE, FIXTURES


def test_the_benchmarks_agree_with_their_peers(pretrained):
    stages = "transport scores reward features review tower candidates folder fine_tuning"
    command = [sys.executable, "-m", "benchmarks", "--backbone", BACKBONE, "--scale", "0.05", "--preset", "debug"]
    command += ["--base", pretrained, "--only", *stages.split()]
    alone = os.environ | {"OMP_NUM_THREADS": "1"}  # or its threads would spin against the other tests
    done = subprocess.run(command, env=alone, cwd=FIXTURES.parents[1], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.count("\n| ") == 14
