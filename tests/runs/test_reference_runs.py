"""Seeded runs against stored loss curves and captions, so that moving code is seen to change nothing.

`python tests/test_reference_runs.py` stores them anew. Say in the commit why they changed.
"""

import json
import os
from difflib import SequenceMatcher
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from conftest import FIXTURES, quick_train

from fewcap.demo.scenes import write_scenes

STORED = FIXTURES / "reference_runs.json"
CAPTIONERS = ["guided", "aoanet"]


def reference_run(captioner, folder):
    write_scenes(folder / "images", folder / "captions.jsonl", 30, 30, 10)
    config = {"refit": False, "fallback": False}
    quick_train(folder / "images", folder / "captions.jsonl", folder / "run", captioner=captioner, config=config)
    history = json.loads((folder / "run/metrics.json").read_text())["history"]
    return {
        "losses": {f"{r['stage']} {r['round']}, {name}": value for r in history for name, value in r["losses"].items()},
        "captions": [json.loads(line)["caption"] for line in (folder / "run/captions.jsonl").read_text().splitlines()],
    }


@pytest.mark.parametrize("captioner", CAPTIONERS)
def test_a_seeded_run_gives_the_stored_losses_and_captions(captioner, tmp_path):
    """Processors round differently, so a near tie may fall the other way."""
    found, stored = reference_run(captioner, tmp_path), json.loads(STORED.read_text())[captioner]
    assert found["losses"] == pytest.approx(stored["losses"], rel=0.02, abs=0.01)
    assert SequenceMatcher(None, found["captions"], stored["captions"]).ratio() >= 0.8


if __name__ == "__main__":
    runs = {}
    for name in CAPTIONERS:
        with TemporaryDirectory() as temporary:
            os.environ["FEWCAP_CACHE"] = temporary
            runs[name] = reference_run(name, Path(temporary))
    STORED.write_text(json.dumps(runs, indent=1) + "\n")
