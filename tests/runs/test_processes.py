"""One run, shared by two processes under each launcher."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from conftest import BACKBONE
from torch.testing import assert_close

from fewcap.demo.scenes import write_scenes

DESCRIBED, UNDESCRIBED, TEST = 20, 15, 4
ALONE = []
TORCHRUN = ["-m", "torch.distributed.run", "--nproc-per-node", "2", "--master-addr", "127.0.0.1", "--master-port"]
ACCELERATE = ["-m", "accelerate.commands.launch", "--multi_gpu", "--num_processes", "2", "--main_process_port"]
RESULTS = ["captions.jsonl", "test_captions.jsonl", "model.safetensors", "graphs.safetensors", "model.json"]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return str(server.getsockname()[1])


@pytest.fixture(scope="module")
def launch(tmp_path_factory):
    folder = tmp_path_factory.mktemp("processes")
    write_scenes(folder / "images", folder / "captions.jsonl", DESCRIBED, UNDESCRIBED, TEST)

    def run(launcher, name, rounds=99, **config):
        notes, out = tmp_path_factory.mktemp("notes"), folder / name
        # An odd batch gives the processes unequal shares.
        config = {
            "refit": False,
            "fallback": False,
            **config,
            "schedule": {"batch_size": 7, **config.get("schedule", {})},
        }
        (notes / "config.json").write_text(json.dumps(config))
        command = [sys.executable, *launcher, *[free_port()] * bool(launcher)]
        command += [Path(__file__).parent.with_name("watched_run.py"), notes, str(rounds), "train", folder / "images"]
        command += ["--captions", folder / "captions.jsonl", "--preset", "debug", "--backbone", BACKBONE]
        command += ["--method", "wgm", "--config", notes / "config.json", "--out", out]
        environment = {**os.environ, "FEWCAP_CACHE": str(folder / f"{name}-cache"), "OMP_NUM_THREADS": "1"}
        done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
        noted = [list(map(json.loads, file.read_text().splitlines())) for file in sorted(notes.glob("*.jsonl"))]
        return SimpleNamespace(
            code=done.returncode,
            printed=done.stdout + done.stderr,
            out=out,
            did=lambda wanted: [[value for kind, value in lines if kind == wanted] for lines in noted],
            gradients=[torch.load(file) for file in sorted(notes.glob("*.pt"))],
        )

    return run


@pytest.fixture(scope="module")
def pair(launch):
    done = launch(TORCHRUN, "pair")
    assert done.code == 0, done.printed
    return done


def test_each_image_is_handled_once_and_the_work_is_shared(pair):
    for kind, total in (("read", DESCRIBED + UNDESCRIBED + TEST), ("judged", UNDESCRIBED)):
        first, second = pair.did(kind)
        assert len({*first, *second}) == len(first + second) == total and min(len(first), len(second)) > total / 3
    written = [json.loads(line)["image"] for line in (pair.out / "captions.jsonl").read_text().splitlines()]
    assert len(set(written)) == len(written) == UNDESCRIBED
    assert pair.printed.count("Learning from the undescribed images: the score") == 1


def test_the_process_group_is_freed_before_the_interpreter_ends(pair):
    """Its threads would otherwise, now and then, abort a process whose work is done."""
    assert pair.did("groups") == [[1, 0], [1, 0]]


def test_the_gradients_are_those_of_one_process(launch, pair):
    """Taken after the warm-up, so its steps and the choice of targets must agree too."""
    alone = launch(ALONE, "alone")
    assert alone.code == 0, alone.printed
    assert sum(gradient.abs().sum() for gradient in alone.gradients[0].values()) > 1
    assert_close(pair.gradients[0], pair.gradients[1], atol=0, rtol=0)
    assert_close(pair.gradients[0], alone.gradients[0], atol=1e-6, rtol=1e-4)


@pytest.mark.slow
def test_a_run_that_loses_a_process_resumes_under_either_launcher(launch, pair):
    killed = launch(TORCHRUN, "resumed", rounds=1)
    assert killed.code != 0 and not (killed.out / "metrics.json").exists()
    resumed = launch(ACCELERATE, "resumed")
    assert resumed.code == 0, resumed.printed
    assert resumed.did("round") == [["XE"], ["XE"]]
    for file in RESULTS:
        assert (resumed.out / file).read_bytes() == (pair.out / file).read_bytes(), file


@pytest.mark.slow
def test_views_rewards_and_the_refit_are_shared_too(launch):
    schedule = {"warm_up_rounds": 1, "xe_rounds": 1, "rl_rounds": 1, "max_steps": 3}
    done = launch(TORCHRUN, "rl", captioner="aoanet", refit=True, schedule=schedule, wgm={"estimator": "reinforce"})
    assert done.code == 0, done.printed
    assert done.did("round")[0][:3] == ["warm-up", "XE", "RL"] and len(done.did("round")[1]) > 3
    assert_close(*done.gradients, atol=0, rtol=0)
    assert done.did("groups") == [[1, 0], [1, 0]]


@pytest.mark.slow
@pytest.mark.parametrize("pooled", [True, False])
def test_two_processes_train_a_pretrained_captioner(launch, pretrained, pooled):
    pool = {"pool": {"captioner": str(pretrained), "judged": 8, "candidates": 2, "passes": 1}}
    done = launch(TORCHRUN, f"pretrained-{pooled}", **(pool if pooled else {"captioner": str(pretrained)}))
    assert done.code == 0, done.printed
    assert len((done.out / "captions.jsonl").read_text().splitlines()) == UNDESCRIBED
    assert str(pretrained) in (done.out / "model.json").read_text()
