"""Whatever stops or disturbs a run, the same command ends with what an unbroken run gives."""

import json
import os
import random
import resource
import shutil
import subprocess
import sys
from collections import Counter
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import pyarrow.parquet
import pytest
from conftest import BACKBONE
from filelock import FileLock
from huggingface_hub import HfApi, constants
from tiny_pool import ONE_FOLD, POOL

import fewcap
from fewcap.data.collection.unpacking import image_folder
from fewcap.demo.scenes import write_scenes
from fewcap.training.loop import Trainer

RESULTS = ["captions.jsonl", "test_captions.jsonl", "model.safetensors", "graphs.safetensors", "model.json"]
AOANET = {"captioner": "aoanet", "method": "wgm", "schedule": {"warm_up_rounds": 1, "xe_rounds": 1, "max_steps": 4}}
ONE_THREAD = {"OMP_NUM_THREADS": "1"}


@pytest.fixture
def job(tmp_path, cli, monkeypatch):
    """A small collection, and its command for any folder. Each folder has a cache of its own."""
    write_scenes(tmp_path / "images", tmp_path / "captions.jsonl", 10, 6, 3)
    (tmp_path / "config.json").write_text("{}")

    def command(name, backbone=BACKBONE):
        monkeypatch.setenv("FEWCAP_CACHE", str(tmp_path / f"{name}-cache"))
        data = [tmp_path / "images", "--captions", tmp_path / "captions.jsonl", "--config", tmp_path / "config.json"]
        return [*map(str, ["train", *data, "--preset", "debug", "--backbone", backbone, "--out", tmp_path / name])]

    def results(name):
        return [(tmp_path / name / file).read_bytes() for file in RESULTS]

    def unbroken():
        assert cli(*command("unbroken")).code == 0
        return results("unbroken")

    return SimpleNamespace(command=command, results=results, unbroken=unbroken)


@contextmanager
def room_for(size):
    """No file can grow past this many bytes."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@contextmanager
def stopped_before_the_refit(monkeypatch):
    def stop(*_):
        raise fewcap.FewcapError("stopped")

    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "repeat", stop)
        yield


@pytest.mark.parametrize(
    ("config", "stride"),
    [(ONE_FOLD, 11), *(pytest.param(config, 1, marks=pytest.mark.slow) for config in (POOL, {}, AOANET))],
    ids=["some writes", "every write", "every write of guided alone", "every write of aoanet"],
)
def test_a_run_killed_in_its_writes_ends_as_an_unbroken_one(job, tmp_path, config, stride):
    (tmp_path / "config.json").write_text(json.dumps(config))
    wanted, script = job.unbroken(), Path(__file__).parent.with_name("killed_runs.py")
    command = [sys.executable, script, tmp_path / "log", str(stride), *job.command("killed")]
    subprocess.run(command, env=os.environ | ONE_THREAD, check=True, timeout=600)
    assert job.results("killed") == wanted
    left = [{path.name for path in (tmp_path / name).iterdir()} for name in ("killed", "unbroken")]
    assert left[0] == left[1]

    done = Counter((tmp_path / "log").read_text().split())
    rounds = 2 * len(json.loads((tmp_path / "killed/metrics.json").read_text())["history"])
    if "pool" in config:
        rounds += rounds // 2 + 3  # A second fold repeats the trial's rounds, and each adapter takes one.
    assert done["kill"] > 15 / stride
    assert done["round"] <= 3 * rounds  # A round is done again only if a kill cut its save short.


def test_a_finished_step_is_never_done_again(job, cli, tmp_path, monkeypatch):
    wanted = job.unbroken()
    with stopped_before_the_refit(monkeypatch):
        assert cli(*job.command("run")).code == 2
    monkeypatch.delattr(Trainer, "fit")
    (tmp_path / "run/test_captions.jsonl").mkdir()
    assert "test_captions.jsonl: cannot write" in cli(*job.command("run")).err
    (tmp_path / "run/test_captions.jsonl").rmdir()
    written = (tmp_path / "run/captions.jsonl").stat().st_mtime_ns
    monkeypatch.delattr("fewcap.runs.fitting.prepare")
    monkeypatch.delattr("fewcap.vision.backbone.Backbone.embed_pixels")
    assert cli(*job.command("run")).code == 0 and job.results("run") == wanted
    assert (tmp_path / "run/captions.jsonl").stat().st_mtime_ns == written


def test_a_full_disk_is_named_and_costs_nothing(job, cli):
    wanted = job.unbroken()
    for size, place in ((30_000, "feature cache"), (200_000, "checkpoint.safetensors")):
        with room_for(size):
            result = cli(*job.command("run"))
        assert result.code == 2 and place in result.err.splitlines()[-1] and "File too large" in result.err
    assert cli(*job.command("run")).code == 0 and job.results("run") == wanted


@pytest.mark.slow
def test_two_runs_fill_one_cache_at_once(job, tmp_path):
    wanted, environment = job.unbroken(), os.environ | ONE_THREAD | {"FEWCAP_CACHE": str(tmp_path / "both")}
    start = [sys.executable, "-c", "from fewcap.cli.main import main; main()"]
    runs = [subprocess.Popen([*start, *job.command(name)], env=environment) for name in "ab"]
    assert [run.wait(300) for run in runs] == [0, 0]
    assert job.results("a") == job.results("b") == wanted


def test_a_second_run_in_one_folder_is_turned_away(job, cli, tmp_path):
    (tmp_path / "run").mkdir()
    with FileLock(tmp_path / "run/.lock"):
        assert "another run is writing here" in cli(*job.command("run")).err


@pytest.mark.parametrize("damage", ["flipped", "cut", pytest.param("deleted", marks=pytest.mark.slow)])
@pytest.mark.parametrize("file", ["rows.bin", "index.bin"])
def test_a_damaged_cache_changes_nothing(job, cli, tmp_path, file, damage):
    wanted, draw = job.unbroken(), random.Random(0)
    for path in shutil.copytree(tmp_path / "unbroken-cache", tmp_path / "run-cache").rglob(file):
        data = bytearray(path.read_bytes())
        for place in draw.sample(range(len(data)), 5):
            data[place] ^= 0xFF
        path.write_bytes(data if damage == "flipped" else data[: len(data) // 2])
        if damage == "deleted":
            path.unlink()
    assert cli(*job.command("run")).code == 0 and job.results("run") == wanted


def test_damaged_images_from_parquet_are_unpacked_again(tmp_path):
    rows = [{"image": {"bytes": b"picture %d" % n, "path": f"{n}.png"}, "text": "A dog."} for n in range(2)]
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), tmp_path / "set.parquet")
    folder = image_folder(tmp_path / "set.parquet")
    (folder / "0.png").write_bytes(b"picture 9")
    (folder / "1.png").unlink()
    assert image_folder(tmp_path / "set.parquet") == folder
    assert [path.read_bytes() for path in sorted(folder.glob("*.png"))] == [b"picture 0", b"picture 1"]


def test_a_changed_image_or_backbone_is_noticed_on_resuming(job, cli, tmp_path, monkeypatch):
    command = job.command("run", shutil.copytree(BACKBONE, tmp_path / "backbone"))
    with stopped_before_the_refit(monkeypatch):
        cli(*command)
    with (tmp_path / "backbone/preprocessor_config.json").open("a") as file:
        file.write("\n")
    assert "has changed since this run began" in cli(*command).err
    shutil.copy(tmp_path / "images/018.png", tmp_path / "images/012.png")
    assert "other images or captions" in cli(*command).err


def test_a_run_and_its_model_keep_their_backbones_revision_with_no_network(job, cli, tmp_path, monkeypatch):
    def offline(*_, **__):
        raise OSError("no network")

    def publish(commit):
        shutil.copytree(BACKBONE, repository / "snapshots" / commit)
        (repository / "refs/main").write_text(commit)
        return repository / "snapshots" / commit

    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(HfApi, "repo_info", offline)
    monkeypatch.setattr(HfApi, "list_repo_tree", offline)
    (repository := tmp_path / "hub/models--owner--tiny").joinpath("refs").mkdir(parents=True)
    publish("a" * 40)
    with stopped_before_the_refit(monkeypatch):
        cli(*job.command("run", "owner/tiny"))
    (publish("b" * 40) / "model.safetensors").write_bytes(b"other weights")
    assert cli(*job.command("run", "owner/tiny")).code == 0

    for loader in ("pickle.load", "pickle.loads", "torch.load"):
        monkeypatch.setattr(loader, None)
    model, first = fewcap.load(shutil.move(tmp_path / "run", tmp_path / "moved")), tmp_path / "images/010.png"
    assert json.dumps(model.caption([first])[0]) in (tmp_path / "moved/captions.jsonl").read_text().splitlines()[0]


def test_a_run_goes_on_without_an_undescribed_image_that_is_deleted(job, cli, tmp_path, monkeypatch):
    captions, *wanted = job.unbroken()
    repeat = Trainer.repeat

    def delete_and_repeat(*given):
        (tmp_path / "images/012.png").unlink(missing_ok=True)
        repeat(*given)

    with stopped_before_the_refit(monkeypatch):
        assert cli(*job.command("run")).code == 2
    (tmp_path / "images/011.png").unlink()
    monkeypatch.setattr(Trainer, "repeat", delete_and_repeat)
    result = cli(*job.command("run"))
    assert result.code == 0 and "011.png (it was deleted)" in result.err
    kept = [line for line in captions.splitlines(True) if json.loads(line)["image"] not in ("011.png", "012.png")]
    assert job.results("run") == [b"".join(kept), *wanted]
    assert "already finished" in cli(*job.command("run")).err
