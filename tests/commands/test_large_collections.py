"""`fewcap caption` streams, resumes and is shared among processes; and the model is a stage in Ray Data."""

import json
import os
import shutil
import subprocess
import sys

import pytest
from project.test_docs import blocks
from runs.test_processes import ACCELERATE, TORCHRUN, free_port

import fewcap
from fewcap.cli import captioning
from fewcap.model.model import Model
from fewcap.sources.protocol import Source


@pytest.fixture
def folder(scenes, tmp_path):
    (folder := tmp_path / "photos").mkdir()
    for path in sorted(scenes.images.glob("*.png"))[:10]:
        shutil.copy(path, folder)
    (folder / "004-cut.png").write_bytes(b"words")
    return folder


@pytest.fixture
def seen(monkeypatch):
    """The images that reach the model, in blocks of three. It is stopped once `seen.most` have."""

    class Seen(list):
        most = 1000

    def draft(model, images, context, real=Model.draft):
        if len(seen) >= seen.most:
            raise OSError("stopped")
        seen.extend(path.name for path in images)
        return real(model, images, context)

    monkeypatch.setattr(captioning, "BATCHES", 1)
    monkeypatch.setattr(Source, "chunk", 3)
    monkeypatch.setattr(Model, "draft", draft)
    return (seen := Seen())


def written(out):
    return {file.name: file.read_bytes() for file in out.iterdir()} if out.is_dir() else out.read_bytes()


@pytest.mark.parametrize("name", ["out.jsonl", "out.csv", "out.json", "sidecars"])
def test_a_stopped_command_goes_on_and_ends_as_an_unbroken_one(run, folder, cli, seen, tmp_path, name):
    assert cli("caption", run, folder, "--out", whole := tmp_path / f"whole-{name}").code == 0
    seen.clear()
    seen.most, command = 5, ["caption", run, folder, "--out", tmp_path / name]
    assert cli(*command).code == 2 and len(seen) == 5 and not (tmp_path / name).is_file()
    seen.most = 1000
    assert "004-cut.png" in cli(*command).err and len(seen) == len(set(seen)) == 10
    assert written(tmp_path / name) == written(whole) and not list(tmp_path.rglob("*unfinished"))


@pytest.mark.parametrize("change", ["image", "forbid"])
def test_nothing_is_kept_that_would_now_differ(run, folder, cli, seen, tmp_path, change):
    seen.most, command = 3, ["caption", run, folder, "--out", tmp_path / "out.jsonl"]
    assert cli(*command).code == 2
    if change == "image":
        shutil.copy(folder / "009.png", folder / "000.png")
    else:
        (tmp_path / "words.txt").write_text("red")
        command += ["--forbid", tmp_path / "words.txt"]
    seen.most = 1000
    assert cli(*command).code == 0 and seen.count("000.png") == 2


def test_lines_are_printed_as_they_come(run, folder, cli, seen):
    seen.most = 3
    assert [json.loads(line)["image"] for line in cli("caption", run, folder).out.splitlines()] == seen and seen


SHARING = """
import os, sys
from fewcap.cli import captioning, main
from fewcap.model.model import Model
from fewcap.sources.protocol import Source
captioning.BATCHES, Source.chunk, real = 1, 4, Model.draft
def draft(model, images, context):
    sys.stderr.write(f"rank {os.environ['RANK']} {len(images)}\\n")  # in one write, or the processes' lines can mix
    return real(model, images, context)
Model.draft = draft
main.main()
"""


@pytest.mark.parametrize("launcher", [TORCHRUN, pytest.param(ACCELERATE, marks=pytest.mark.slow)])
def test_processes_divide_the_images_and_write_what_one_does(run, folder, cli, tmp_path, launcher):
    (script := tmp_path / "sharing.py").write_text(SHARING)
    command = [sys.executable, *launcher, free_port(), script, "caption", run, folder, "--out", tmp_path / "out.jsonl"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    shares = sorted(line for line in done.stderr.splitlines() if line.startswith("rank "))
    assert shares == ["rank 0 3", "rank 0 4", "rank 1 3"], done.stderr
    assert (tmp_path / "out.jsonl").read_text() == cli("caption", run, folder).out


@pytest.mark.slow
def test_the_ray_data_example_captions_as_the_model_does(run, folder, tmp_path):
    (tmp_path / "run").symlink_to(run)
    start = "import ray; ray.init('local', num_cpus=3, include_dashboard=False, _node_ip_address='127.0.0.1')\n"
    script = start + next(code for code in blocks("docs/service.md", "python") if "ray" in code)
    environment = os.environ | {"RAY_USAGE_STATS_ENABLED": "0"}
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, env=environment, capture_output=True, timeout=300
    )
    assert done.returncode == 0, done.stderr.decode()
    rows = [json.loads(line) for file in (tmp_path / "captions").iterdir() for line in file.read_text().splitlines()]
    rows.sort(key=lambda row: row["path"])
    wanted = fewcap.load(run).caption(sorted(folder.iterdir()), errors="return")
    assert [row["caption"] or row["error"] for row in rows] == [getattr(one, "reason", one) for one in wanted]
