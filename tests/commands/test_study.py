import csv
import json
import subprocess
import sys
from statistics import fmean, stdev

import numpy as np
import pytest
from conftest import BACKBONE, quick_train
from PIL import Image
from scipy.stats import ttest_rel

from fewcap import FewcapError
from fewcap.studies.plan import NAMED, read_plan
from fewcap.studies.stage_tables import difference, stage_tables

PLAN = """
seeds = [0, 1]
settings.refit = false
[rows]
"=Supervised | plain" = { method = "supervised" }
"Ours" = {}
"""


def plan(tmp_path, text, **options):
    (tmp_path / "plan.toml").write_text(text)
    return read_plan(tmp_path / "plan.toml", "debug", **{"changes": {}, "seeds": (), "only": (), **options})


def table(path):
    return list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))


def test_a_study_tabulates_the_runs_that_train_would_give_and_never_repeats_one(cli, scenes, tmp_path):
    (tmp_path / "mine.toml").write_text(PLAN)
    out = tmp_path / "out"
    command = ["study", tmp_path / "mine.toml", scenes.images, "--captions", scenes.captions, "--out", out]
    command += ["--preset", "debug", "--backbone", BACKBONE, "--jobs", 2]
    assert "2 runs to do, 2 at a time" in cli(*command, "--only", "Ours").err
    result = cli(*command)
    assert result.code == 0 and "2 runs to do" in result.err

    runs, means = table(out / "mine-runs.csv"), table(out / "mine.csv")
    quick_train(scenes.images, scenes.captions, tmp_path / "alone", method="wgm", seed=1, config={"refit": False})
    alone = json.loads((tmp_path / "alone/metrics.json").read_text())["test"]["CIDEr-D"]
    ours = [run for run in runs if run["row"] == "Ours"]
    weights = [(out / run["run"] / "model.safetensors").read_bytes() for run in ours]
    assert weights[1] == (tmp_path / "alone/model.safetensors").read_bytes() != weights[0]
    assert float(ours[1]["CIDEr-D"]) == alone
    assert len({run["CIDEr-D"] for run in runs}) > 1  # models this small can tie, but not all four
    for mean, name in zip(means, ("plain", "Ours"), strict=True):
        scores = [float(run["CIDEr-D"]) for run in runs if run["row"] == mean["row"]]
        assert float(mean["CIDEr-D mean"]) == pytest.approx(fmean(scores))
        assert f" {name} | 2 | {fmean(scores):.1f} ± {stdev(scores):.1f} |" in result.out
    assert result.out == (out / "mine.md").read_text("utf-8")
    assert means[0]["row"].startswith("'=") and r"Supervised \| plain" in result.out
    assert Image.open(out / "mine.png").format == "PNG"

    again = cli(*command)
    assert again.out == result.out and "to do" not in again.err
    (tmp_path / "other.jsonl").write_text(scenes.captions.read_text().replace("red", "scarlet"))
    assert "other images or captions" in cli(*command, "--captions", tmp_path / "other.jsonl").err


@pytest.mark.slow
def test_a_killed_study_leaves_no_worker_behind(scenes, tmp_path):
    (tmp_path / "mine.toml").write_text(PLAN)
    command = [sys.executable, "-m", "fewcap", "study", tmp_path / "mine.toml", scenes.images, "--out", tmp_path]
    command += ["--captions", scenes.captions, "--preset", "debug", "--backbone", BACKBONE, "--jobs", "1"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as study:
        assert any("1 of 4" in line for line in study.stderr)
        study.kill()
        study.communicate(timeout=120)  # returns once every process that holds the pipe has ended
    assert len(list(tmp_path.rglob("metrics.json"))) < 4


def test_a_grid_crosses_each_row_with_each_value_and_seed(tmp_path):
    trials = plan(tmp_path, PLAN + "[grid]\ndescribed = [10, 20]\nwgm.inter = [0, 2]", seeds=[5], only=["Ours"])
    found = [(t.settings.described, t.settings.wgm.inter, t.settings.seed) for t in trials]
    assert found == [(10, 0, 5), (10, 2, 5), (20, 0, 5), (20, 2, 5)]
    assert trials[1].row == "Ours, described = 10, wgm.inter = 2" and len({t.folder for t in trials}) == 4


@pytest.mark.parametrize("name", NAMED)
def test_a_named_studys_runs_all_differ_and_none_falls_back(name):
    trials = read_plan(NAMED[name], "cpu", {"corpus": "corpus.txt"}, (), ())
    assert len({trial.folder for trial in trials}) == len(trials) > 1
    assert not any(trial.settings.fallback for trial in trials)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("seed = 1", "unknown section 'seed'"),
        ("seeds = 1", "seeds must be a list"),
        ("settings.seed = 1", "as a list"),
        ("grid.views = 1", "views in the grid"),
        ("rows.a = 1", "row 'a'"),
        ("rows.a.wgm.lambda = 1", "lambda"),
        ("[rows", "plan.toml"),
    ],
)
def test_a_mistake_in_a_study_is_named_before_any_run(tmp_path, text, message):
    with pytest.raises(FewcapError, match=message):
        plan(tmp_path, text)


@pytest.mark.parametrize("seed", range(8))
def test_a_difference_is_within_noise_where_a_paired_t_test_or_the_seeds_spread_says_so(seed):
    draw = np.random.default_rng(seed)
    first, second = draw.normal(50, 20, 200) + draw.normal([[1.5], [0]], 7, (2, 200))
    runs = [{"each": first}], [{"each": second}]
    assert difference(*runs, 0) == f"{np.mean(first - second):+.1f}" + " ≈" * int(
        abs(ttest_rel(first, second).statistic) <= 2
    )
    assert difference(*runs, 9).endswith("≈")


def test_a_difference_that_rounds_to_nothing_has_no_minus_sign():
    assert difference([{"each": [1, 2]}], [{"each": [2, 1.02]}], 0) == "+0.0 ≈"


@pytest.mark.parametrize(
    ("seeds", "noise", "cell"), [([0], "images alone", "+3.0"), ([0, 1], "seeds together", "+3.0 ≈")]
)
def test_the_tables_say_which_noise_their_marks_allow_for(tmp_path, seeds, noise, cell):
    """The second row gains 3 on every image, and the second seed 10."""
    trials = plan(tmp_path, PLAN, seeds=seeds)
    scores = [40 + 3 * (trial.row == "Ours") + 10 * trial.settings.seed for trial in trials]
    reports = [{"stages": {"XE": {"scores": {"CIDEr-D": score}, "each": [score - 5, score + 5]}}} for score in scores]
    text = stage_tables(trials, reports)
    assert noise in text and text.endswith(f"| {cell} |\n")


@pytest.mark.parametrize(
    ("recipe", "rows"),
    [("coco", ["AoANet", "RSA"]), pytest.param("flickr30k", ["AoANet", "SSIC-WGM"], marks=pytest.mark.slow)],
)
def test_a_recipe_runs_on_small_files_in_its_layout(cli, scenes, corpus, tmp_path, recipe, rows, monkeypatch):
    """At the debug sizes, with the recipe's other settings, and with no Java, which is slow to start."""
    monkeypatch.setenv("PATH", "")
    monkeypatch.delenv("JAVA_HOME", raising=False)
    records = []
    for number, (name, text) in enumerate(list(scenes.truth.items())[:40]):
        split = ["train", "restval" if recipe == "coco" else "train", "train", "val", "test"][number % 5]
        record = {"filename": f"{1000092795 + number}.jpg", "imgid": number}
        if recipe == "coco":
            folder = "train2014" if split == "train" else "val2014"
            record |= {"filepath": folder, "filename": f"COCO_{folder}_{number:012}.jpg", "cocoid": number}
        (file := tmp_path / "images" / record.get("filepath", "") / record["filename"]).parent.mkdir(
            parents=True, exist_ok=True
        )
        Image.open(scenes.images / name).save(file)
        records.append({**record, "split": split, "sentences": [{"raw": text, "tokens": text.lower().split()}]})
    (tmp_path / "dataset.json").write_text(json.dumps({"images": records, "dataset": recipe}))
    rounds = {"warm_up_rounds": 2, "xe_rounds": 1, "rl_rounds": 1, "max_steps": 3, "rate": 0.01}
    (tmp_path / "small.json").write_text(json.dumps({"model": {"width": 32, "layers": 1}, "schedule": rounds}))
    command = ["study", recipe, tmp_path / "images", "--captions", tmp_path / "dataset.json", "--out", tmp_path / "out"]
    command += ["--backbone", BACKBONE, "--corpus", corpus, "--config", tmp_path / "small.json", "--described", "50%"]
    result = cli(*command, "--jobs", 1, *(part for row in rows for part in ("--only", row)))
    assert result.code == 0, result.err

    runs = table(tmp_path / f"out/{recipe}-runs.csv")
    found = json.loads((tmp_path / "out" / runs[0]["run"] / "metrics.json").read_text())
    assert found["images"] == {"described": 12, "undescribed": 12, "held_out": 8, "test": 8}
    best = max(found["history"], key=lambda record: record["CIDEr-D"])["stage"].replace("warm-up", "XE")
    scores = found["report"]["stages"][best]["scores"]
    assert {name: scores[name] for name in found["test"]} == found["test"] and "Graph-F" in scores
    assert "After XE" in result.out and "After RL" in result.out and ("RSA ‡" in result.out) == (recipe == "coco")
    assert (tmp_path / f"out/{recipe}-samples.md").read_text("utf-8").count("| View 2 |") == 4
