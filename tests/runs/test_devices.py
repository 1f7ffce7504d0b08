"""The path that a GPU takes, on a device that stands in for one. It has CUDA's rules, but not its kernels or speed."""

import json
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from paper.test_systems import SHORT, assert_it_loads
from tiny_pool import ONE_FOLD

from fewcap.demo.scenes import write_scenes
from fewcap.settings.registry import CAPTIONERS, METHODS

HERE = Path(__file__).parents[1]
REINFORCE = {"wgm": {"estimator": "reinforce"}, "graphs": {"embedding": "eq3"}}


def train_there(scenes, folder, runs):
    """Gives each run's counts of waits."""
    given = {"images": scenes.images, "captions": scenes.captions, "config": SHORT}
    listed = [{**given, "out": folder / name, **options} for name, options in runs.items()]
    subprocess.run([sys.executable, HERE / "device_runs.py", json.dumps(listed, default=str)], check=True)
    return {name: json.loads((folder / name / "waits.json").read_text()) for name in runs}


@pytest.fixture(scope="module")
def few(tmp_path_factory):
    """A small collection, since every operation on the stand-in goes through Python."""
    folder = tmp_path_factory.mktemp("few")
    write_scenes(folder / "images", folder / "captions.jsonl", 10, 3, 2)
    return SimpleNamespace(images=folder / "images", captions=folder / "captions.jsonl")


@pytest.fixture(scope="module")
def trained(few, tmp_path_factory):
    runs = {
        "pooled": {"config": ONE_FOLD | {"schedule": SHORT["schedule"] | {"rl_rounds": 1}}},
        "aoanet": {"captioner": "aoanet"},
        "reinforce": {"captioner": "aoanet", "config": SHORT | REINFORCE},
    }
    return (folder := tmp_path_factory.mktemp("devices")), train_there(few, folder, runs)


@pytest.mark.parametrize("name", ["pooled", "aoanet", "reinforce"])
def test_a_run_resumes_there_and_its_model_captions_alike_on_the_cpu(trained, few, name):
    assert_it_loads(trained[0] / name, few)


@pytest.mark.parametrize("name", ["pooled", "aoanet"])
def test_xe_steps_never_wait_for_the_device_and_a_search_waits_once_for_each_word(trained, name):
    waits = trained[1][name]
    assert set(waits["warm-up"]) == set(waits["XE"]) == {0}
    assert set(waits["search"]) == {2}  # for the captions and their scores


@pytest.mark.slow
def test_every_other_system_runs_there(scenes, corpus, tmp_path):
    runs = {name: {"captioner": name} for name in CAPTIONERS if name not in ("guided", "aoanet")}
    for name in sorted(METHODS.keys() - {"wgm"}):
        runs[name] = {"method": name, "corpus": corpus if METHODS[name].uses_corpus else None}
    train_there(scenes, tmp_path, runs)
    for name in runs:
        assert_it_loads(tmp_path / name, scenes)


def test_the_stand_in_refuses_what_cuda_or_mps_would_and_any_grid_is_pooled_there():
    script = """
import copy, pytest, torch
from concurrent.futures import ThreadPoolExecutor
from fewcap.vision.backbone import pool_cells
from stand_in_device import DEVICE, waits
here = torch.arange(3)
there = here.to(DEVICE, non_blocking=True)
assert (there + torch.tensor(1))[there].device == DEVICE and not waits
for mix in ("there + here", "here[there]", "torch.cat([there, here])", "there.gather(0, here)", "there.numpy()"):
    with pytest.raises((RuntimeError, TypeError)):
        eval(mix)
for slow in ("here.to(DEVICE)", "there[here]", "there[there > 0]", "there.new_tensor([1])", "int(there[0])"):
    waits.clear()
    eval(slow)
    assert waits, slow
layer, steps = torch.nn.GRU(2, 2).to(DEVICE), torch.ones(3, 2).to(DEVICE)
assert layer(steps)[0].requires_grad
with pytest.raises(RuntimeError, match="scattered"):
    copy.deepcopy(layer)(steps)
with pytest.raises(RuntimeError, match="training mode"):
    layer.eval()(steps)
with pytest.raises(RuntimeError, match="another thread"):
    ThreadPoolExecutor().submit(here.to, DEVICE).result()
for side in (14, 16, 24, 27):
    features = torch.randn(2, 1 + side**2, 3)
    torch.testing.assert_close(pool_cells(features.to(DEVICE), 7).cpu(), pool_cells(features, 7))
with pytest.raises(RuntimeError, match="divides"):
    torch.nn.functional.adaptive_avg_pool2d(torch.ones(1, 1, 16, 16).to(DEVICE), 7)
"""
    subprocess.run([sys.executable, "-c", script], cwd=HERE, check=True)
