"""The path that a GPU takes, on a device that stands in for one. It has CUDA's rules, but not its kernels or speed."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from paper.test_systems import SHORT, assert_it_loads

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
def trained(scenes, tmp_path_factory):
    runs = {
        "guided": {"config": SHORT | {"schedule": SHORT["schedule"] | {"rl_rounds": 1}}},
        "aoanet": {"captioner": "aoanet"},
        "reinforce": {"captioner": "aoanet", "config": SHORT | REINFORCE},
    }
    return (folder := tmp_path_factory.mktemp("devices")), train_there(scenes, folder, runs)


@pytest.mark.parametrize("name", ["guided", "aoanet", "reinforce"])
def test_a_run_resumes_there_and_its_model_captions_alike_on_the_cpu(trained, scenes, name):
    assert_it_loads(trained[0] / name, scenes)


@pytest.mark.parametrize("name", ["guided", "aoanet"])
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


def test_the_stand_in_refuses_and_waits_as_cuda_does():
    script = """
import copy, pytest, torch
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
"""
    subprocess.run([sys.executable, "-c", script], cwd=HERE, check=True)
