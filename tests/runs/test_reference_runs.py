"""Seeded runs against stored loss curves and captions, so that moving code is seen to change nothing.

`PYTHONPATH=tests python tests/runs/test_reference_runs.py` stores them anew. Say in the commit why they changed.
"""

import json
import os
from difflib import SequenceMatcher
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from conftest import FIXTURES, quick_train
from tiny_pool import POOL

from fewcap.demo.scenes import write_scenes

STORED = FIXTURES / "reference_runs.json"
TRIAL_ONLY = {"refit": False, "fallback": False}
RUNS = {  # the counts of described, undescribed and test scenes, and the settings
    "guided": ((30, 30, 10), TRIAL_ONLY | {"captioner": "guided"}),
    "aoanet": ((30, 30, 10), TRIAL_ONLY | {"captioner": "aoanet"}),
    "pooled": ((15, 10, 0), POOL | {"fallback": False}),
}


def reference_run(name, folder):
    counts, config = RUNS[name]
    write_scenes(folder / "images", folder / "captions.jsonl", *counts)
    quick_train(folder / "images", folder / "captions.jsonl", folder / "run", config=config)
    metrics = json.loads((folder / "run/metrics.json").read_text())
    drafts = [json.loads(line) for line in (folder / "run/captions.jsonl").read_text().splitlines()]
    losses = {f"{r['stage']} {r['round']}, {part}": v for r in metrics["history"] for part, v in r["losses"].items()}
    found = {"losses": losses, "captions": [draft["caption"] for draft in drafts]}
    if pool := metrics.get("pool"):
        found |= {"confidences": [draft["confidence"] for draft in drafts], "scores": pool["CIDEr-D"]}
        found["weights"] = pool["weights"]
    return found


@pytest.mark.parametrize("name", RUNS)
def test_a_seeded_run_gives_the_stored_losses_and_captions(name, tmp_path):
    """Processors round differently, so a near tie may fall the other way."""
    found, stored = reference_run(name, tmp_path), json.loads(STORED.read_text())[name]
    assert found.keys() == stored.keys()
    assert found["losses"] == pytest.approx(stored["losses"], rel=0.02, abs=0.01)
    assert SequenceMatcher(None, found["captions"], stored["captions"]).ratio() >= 0.8
    if name == "pooled":
        assert found["scores"] == pytest.approx(stored["scores"], rel=0.02)
        assert found["weights"] == pytest.approx(stored["weights"], abs=0.02)
        pairs = zip(found["confidences"], stored["confidences"], strict=True)
        assert sum(abs(now - then) > 0.005 for now, then in pairs) <= 2


if __name__ == "__main__":
    runs = {}
    for name in RUNS:
        with TemporaryDirectory() as temporary:
            os.environ["FEWCAP_CACHE"] = temporary
            runs[name] = reference_run(name, Path(temporary))
    STORED.write_text(json.dumps(runs, indent=1) + "\n")
