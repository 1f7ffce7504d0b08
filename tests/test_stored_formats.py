"""What a release stored must open in every later one. The fixtures are never rewritten."""

import json
import shutil
from dataclasses import asdict

import pytest
import torch
from conftest import BACKBONE, FIXTURES

import fewcap
from fewcap.captioners.sources import open_regions
from fewcap.data.collection import load_collection
from fewcap.data.unpacking import image_folder
from fewcap.studies.plan import Trial
from fewcap.training.captions import read_for_review
from fewcap.training.loop import Trainer
from fewcap.training.settings import Settings, resolve
from fewcap.vision.backbone import Backbone
from fewcap.vision.cache import FeatureCache


def unpack(version, tmp_path, monkeypatch):
    """A copy of a fixture as the working folder, with its cache in use. All share the first one's collection."""
    folder = shutil.copytree(FIXTURES / version, tmp_path / version)
    shutil.copytree(BACKBONE, folder / "backbone")
    shutil.copytree(FIXTURES / "v1/images", folder / "images", dirs_exist_ok=True)
    shutil.copy(FIXTURES / "v1/captions.jsonl", folder)
    monkeypatch.chdir(folder)
    monkeypatch.setenv("FEWCAP_CACHE", str(folder / "cache"))
    return folder


@pytest.fixture(params=["v1", "v2"])
def stored(request, tmp_path, monkeypatch):
    return unpack(request.param, tmp_path, monkeypatch)


def train(out):
    return fewcap.train("images", "captions.jsonl", out, preset="cpu", config="settings.json")


def test_a_model_gives_the_captions_and_distances_that_it_gave(stored):
    wanted = json.loads((stored / "expected.json").read_text())
    model, images = fewcap.load("finished", backbone="backbone"), sorted((stored / "images").iterdir())
    assert model.caption(images) == wanted["captions"]
    assert model.match(images, ["a red star"] * len(images)) == pytest.approx(wanted["distances"], abs=0.01)


@pytest.mark.parametrize("version", ["v1", "v2", "v5", "v6", "v7", "v8", "v9", "v10"])
def test_a_finished_run_is_recognised(tmp_path, monkeypatch, version):
    unpack(version, tmp_path, monkeypatch)
    monkeypatch.delattr(Trainer, "fit")
    assert isinstance(train("finished"), fewcap.Model)


def test_a_checkpoint_resumes_from_the_cache_alone(stored, monkeypatch):
    monkeypatch.delattr(Backbone, "_load")
    train("interrupted")
    ours, theirs = (json.loads((stored / run / "metrics.json").read_text()) for run in ("interrupted", "finished"))
    assert ours["final_described"] == theirs.get("final_described", theirs["images"]["described"])
    assert [r["stage"] for r in ours["history"]] == [r["stage"] for r in theirs["history"]]
    assert ours["history"][-2]["losses"]["caption"] == pytest.approx(
        theirs["history"][-2]["losses"]["caption"], rel=0.1
    )


def test_a_version_1_run_is_resumed_with_the_defaults_that_it_began_with(tmp_path, monkeypatch):
    folder = unpack("v1", tmp_path, monkeypatch)
    settings = json.loads((folder / "settings.json").read_text())
    del settings["captioner"], settings["graphs"], settings["decoding"]
    assert fewcap.train("images", "captions.jsonl", "interrupted", config=settings)._parts.architecture == "aoanet"


def test_a_version_2_run_is_resumed_with_the_defaults_that_it_began_with(tmp_path, monkeypatch):
    settings = json.loads((unpack("v2", tmp_path, monkeypatch) / "settings.json").read_text())
    del settings["graphs"]["parser"]
    writer = fewcap.train("images", "captions.jsonl", "interrupted", config=settings)._parts.writer
    assert (writer.matcher.config.parser, writer.decoding.synonym_cost) == ("full", 0)


@pytest.mark.parametrize(
    ("earlier", "wanted"),
    [
        (None, ("smooth", 0.4, 3, 0.7)),
        ("v2", ("full", 0, 0, 0)),
        ("v5", ("smooth", 0, 0, 0)),
        ("v6", ("smooth", 0.4, 0, 0)),
        ("v7", ("smooth", 0.4, 3, 0)),
        ("v8", ("smooth", 0.4, 3, 0.7)),
        ("v9", ("smooth", 0.4, 3, 0.7)),
        ("v10", ("smooth", 0.4, 3, 0.7)),
    ],
)
def test_a_study_goes_on_with_the_defaults_that_it_began_with(cli, tmp_path, monkeypatch, earlier, wanted):
    unpack("v2", tmp_path, monkeypatch)
    if earlier:
        shutil.copytree(FIXTURES / earlier / "finished", "study/runs/earlier")
    planned = []
    monkeypatch.setattr("fewcap.studies.study.run_trials", lambda trials, *_: planned.extend(trials) or [])
    cli("study", "benchmark", "images", "--captions", "captions.jsonl", "--out", "study")
    guided = [trial.settings for trial in planned if trial.settings.captioner == "guided"]
    assert {(settings.graphs.parser, settings.model.phrasing) for settings in guided} == {wanted[:2]}
    assert {settings.wgm.shortlist for settings in guided if settings.method == "wgm"} == {wanted[2]}
    assert {(s.graphs.caption_match, s.rare_formula_words) for s in guided} == {(wanted[3], bool(wanted[3]))}
    assert {settings.decoding.consensus for settings in guided} == {earlier in (None, "v9", "v10")}
    for settings in guided:
        settles = settings.method == "wgm" and earlier in (None, "v10")
        assert (settings.wgm.settle, settings.decoding.learned_likeness) == (settles, 0.7 * settles)


def test_a_studys_runs_sidecars_and_unpacked_images_are_recognised(tmp_path, monkeypatch):
    folder = unpack("v2", tmp_path, monkeypatch)
    trial = Trial("any row", resolve("cpu", folder / "settings.json", {}, version=2))
    assert trial.folder == json.loads((folder / "expected.json").read_text())["study_folder"]
    assert [item.captions for item in load_collection(folder / "sidecars", None)] == [[], ["A person wrote this."]]
    monkeypatch.delattr("fewcap.data.unpacking._unpack")
    assert load_collection(image_folder(folder / "set.parquet"), None)[0].captions == ["A shape."]


def test_cached_features_are_what_the_backbone_gives_now(stored, monkeypatch):
    def features():
        return (
            FeatureCache(Backbone("backbone", precision="float32"))
            .images([stored / "images/000.png"], 1)
            .regions([0, 0], 7, [0, 1])
        )

    kept = features()
    monkeypatch.setenv("FEWCAP_CACHE", str(stored / "empty"))
    torch.testing.assert_close(features(), kept, atol=0.01, rtol=0)


def test_a_newer_or_damaged_model_is_refused_by_name(stored):
    (stored / "finished/model.safetensors").write_bytes(b"cut short")
    with pytest.raises(fewcap.FewcapError, match="finished: the model is damaged"):
        fewcap.load("finished")
    (stored / "finished/model.json").write_text('{"format_version": 99}')
    with pytest.raises(fewcap.FewcapError, match="newer fewcap"):
        fewcap.load("finished")


def test_a_model_refuses_another_backbone(stored):
    (stored / "backbone/preprocessor_config.json").write_text('{"size": {"height": 56, "width": 56}}')
    with pytest.raises(fewcap.FewcapError, match="not the backbone"):
        fewcap.load("finished", backbone="backbone").caption(["images/000.png"])


def test_a_version_3_model_its_regions_and_its_review_open(tmp_path, monkeypatch):
    folder = unpack("v3", tmp_path, monkeypatch)
    wanted, images = json.loads((folder / "expected.json").read_text()), sorted(folder.glob("images/*.png"))
    model = fewcap.load("finished")
    assert model.caption(images) == wanted["captions"]
    assert model.match(images, ["a red star"] * len(images)) == pytest.approx(wanted["distances"], abs=0.01)

    source, drafts = read_for_review(folder / "finished")
    items = source.read().items
    assert drafts["007.png"].caption == wanted["captions"][7] and drafts["007.png"].confidence > 0
    assert items[6].accepted and items[0].captions[-1] == "A café-brown shape."
    monkeypatch.delattr(Trainer, "fit")
    assert isinstance(train("finished"), fewcap.Model)

    regions = open_regions("regions.tsv", 4)
    fresh = torch.stack(list(regions.find(images)))
    monkeypatch.setattr(regions, "find", None)
    kept = FeatureCache(Backbone("backbone"), source=regions).images(images).detections
    assert torch.equal(torch.tensor(kept.array[kept.rows]), fresh)


@pytest.mark.parametrize("version", ["v4", "v5", "v6", "v7", "v8", "v9", "v10"])
def test_a_model_gives_the_drafts_that_it_gave(tmp_path, monkeypatch, version):
    folder = unpack(version, tmp_path, monkeypatch)
    wanted = json.loads((folder / "expected.json").read_text())
    monkeypatch.delattr("fewcap.captioners.phrasing.PHRASING")  # a later release may ship another
    drafts = fewcap.load("finished").draft(sorted(folder.glob("images/*.png")))
    assert [draft.caption for draft in drafts] == wanted["captions"]
    assert [draft.confidence for draft in drafts] == pytest.approx(wanted["confidences"], abs=0.003)


@pytest.mark.parametrize("preset", ["debug", "cpu", "gpu", "paper"])
def test_no_preset_gives_a_version_1_run_a_setting_that_it_could_not_have_stored(preset):
    stored = json.loads((FIXTURES / "v1/finished/run.json").read_text())["settings"]
    usual, ours = asdict(Settings()), asdict(resolve(preset, None, {}, version=1))
    for name, value in ours.items():
        if isinstance(value, dict):
            assert all(value[key] == usual[name][key] for key in value.keys() - stored[name].keys())
        else:
            assert name in stored or value == usual[name]
