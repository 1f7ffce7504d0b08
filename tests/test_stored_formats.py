"""What a release stored must open in every later one. `fixtures/v1` is never rewritten."""

import json
import shutil

import pytest
import torch
from conftest import BACKBONE, FIXTURES

import fewcap
from fewcap.training.loop import Trainer
from fewcap.vision.backbone import Backbone
from fewcap.vision.cache import FeatureCache


@pytest.fixture
def v1(tmp_path, monkeypatch):
    """A copy of the fixture as the working folder, with its cache in use."""
    folder = shutil.copytree(FIXTURES / "v1", tmp_path / "v1")
    shutil.copytree(BACKBONE, folder / "backbone")
    monkeypatch.chdir(folder)
    monkeypatch.setenv("FEWCAP_CACHE", str(folder / "cache"))
    return folder


def train(out):
    return fewcap.train("images", "captions.jsonl", out, preset="cpu", config="settings.json")


def test_a_model_gives_the_captions_and_distances_that_it_gave(v1):
    wanted = json.loads((v1 / "expected.json").read_text())
    model, images = fewcap.load("finished", backbone="backbone"), sorted((v1 / "images").iterdir())
    assert model.caption(images) == wanted["captions"]
    assert model.match(images, ["a red star"] * len(images)) == pytest.approx(wanted["distances"], abs=0.01)


def test_a_finished_run_is_recognised(v1, monkeypatch):
    monkeypatch.delattr(Trainer, "fit")
    assert isinstance(train("finished"), fewcap.Model)


def test_a_checkpoint_resumes_from_the_cache_alone(v1, monkeypatch):
    monkeypatch.delattr(Backbone, "_load")
    train("interrupted")
    ours, theirs = (json.loads((v1 / run / "metrics.json").read_text()) for run in ("interrupted", "finished"))
    assert [r["stage"] for r in ours["history"]] == [r["stage"] for r in theirs["history"]]
    assert ours["history"][-2]["losses"]["caption"] == pytest.approx(
        theirs["history"][-2]["losses"]["caption"], rel=0.1
    )


def test_cached_features_are_what_the_backbone_gives_now(v1, monkeypatch):
    def features():
        return FeatureCache(Backbone("backbone")).images([v1 / "images/000.png"], 1).regions([0, 0], 7, [0, 1])

    stored = features()
    monkeypatch.setenv("FEWCAP_CACHE", str(v1 / "empty"))
    torch.testing.assert_close(features(), stored, atol=0.01, rtol=0)


def test_a_newer_or_damaged_model_is_refused_by_name(v1):
    (v1 / "finished/model.safetensors").write_bytes(b"cut short")
    with pytest.raises(fewcap.FewcapError, match="finished: the model is damaged"):
        fewcap.load("finished")
    (v1 / "finished/model.json").write_text('{"format_version": 99}')
    with pytest.raises(fewcap.FewcapError, match="newer fewcap"):
        fewcap.load("finished")


def test_a_model_refuses_another_backbone(v1):
    (v1 / "backbone/preprocessor_config.json").write_text('{"size": {"height": 56, "width": 56}}')
    with pytest.raises(fewcap.FewcapError, match="not the backbone"):
        fewcap.load("finished", backbone="backbone").caption(["images/000.png"])
