"""The benchmarks run with no network and no outside data, and their two sides agree. No time is judged here."""

import os
import subprocess
import sys

import pytest
from conftest import BACKBONE, FIXTURES


@pytest.mark.parametrize(
    ("stages", "rows"),
    [
        ("transport scores reward features review tower candidates folder fine_tuning", 13),
        pytest.param("commands", 10, marks=pytest.mark.slow),
    ],
)
def test_the_benchmarks_agree_with_their_peers(stages, rows, pretrained):
    command = [sys.executable, "-m", "benchmarks", "--backbone", BACKBONE, "--scale", "0.05", "--preset", "debug"]
    command += ["--base", pretrained, "--only", *stages.split()]
    alone = os.environ | {"OMP_NUM_THREADS": "1"}  # or its threads would spin against the other tests
    done = subprocess.run(command, env=alone, cwd=FIXTURES.parents[1], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.count("\n| ") == 1 + rows
