"""What a release stored must open in every later one. The release wrote the fixtures; never change them."""

import json
import shutil
from pathlib import Path

import pytest
import torch
from conftest import BACKBONE, FIXTURES
from safetensors.torch import load_file

import fewcap
from fewcap.data.collection.reading import load_collection
from fewcap.data.collection.unpacking import image_folder
from fewcap.runs.stored.draft_store import read_for_review
from fewcap.settings.registry import open_regions
from fewcap.training.loop import Trainer
from fewcap.vision.backbone import Backbone
from fewcap.vision.cache import FeatureCache


def unpack(tmp_path, monkeypatch):
    """A copy of the fixtures as the working folder, with their cache in use."""
    folder = shutil.copytree(FIXTURES / "released", tmp_path / "released")
    shutil.copytree(BACKBONE, folder / "backbone")
    monkeypatch.chdir(folder)
    monkeypatch.setenv("FEWCAP_CACHE", str(folder / "cache"))
    return folder


@pytest.fixture
def stored(tmp_path, monkeypatch):
    return unpack(tmp_path, monkeypatch)


def assert_as_released(model, name, stored):
    wanted, images = json.loads((stored / "expected.json").read_text())[name], sorted(stored.glob("images/*.png"))
    drafts = model.draft(images)
    assert [draft.caption for draft in drafts] == wanted["captions"]
    assert model.match(images, ["a red star"] * len(images)) == pytest.approx(wanted["distances"], abs=0.003)


@pytest.mark.parametrize("name", ["formulas", "regions"])
def test_a_model_gives_the_drafts_that_it_gave_and_again_once_saved_anew(stored, name):
    """The first has a learned likeness, and the second labels and a detector's regions."""
    assert_as_released(model := fewcap.load(name), name, stored)
    model.save_pretrained("anew")
    assert json.loads((stored / "anew/model.json").read_text())["format_version"] == 11
    assert_as_released(fewcap.load("anew"), name, stored)
    assert {key.partition(".")[2] for key in load_file("anew/model.safetensors")} >= load_file(
        f"{name}/model.safetensors"
    ).keys() - {"learned_likeness"}


def test_a_finished_run_is_recognised_and_told_from_another(stored, monkeypatch, caplog):
    monkeypatch.delattr(Trainer, "fit")
    fewcap.train("images", "captions.jsonl", "formulas", preset="cpu", config="formulas.json")
    fewcap.train("images", "captions.jsonl", "regions", config="regions.json", edits="edits.jsonl")
    with pytest.raises(fewcap.FewcapError, match=r"other settings \(captioner"):
        fewcap.train("images", "captions.jsonl", "regions", edits="edits.jsonl")


@pytest.mark.parametrize("config", ["interrupted.json", None])
def test_an_unfinished_run_finishes_with_the_same_command(stored, config):
    model = fewcap.train("images", "punctuated.jsonl", "interrupted", config=config)
    assert all(model.caption(sorted(stored.glob("images/*.png")))) and (stored / "interrupted/metrics.json").exists()


def test_a_studys_finished_runs_are_not_done_again(cli, stored):
    result = cli("study", "study.toml", "images", "--captions", "captions.jsonl", "--preset", "debug", "--out", "study")
    assert result.code == 0 and "Supervised" in result.out and len(list(stored.glob("study/runs/*"))) == 1


def test_a_review_its_edits_sidecars_and_unpacked_images_open(stored, monkeypatch):
    source, drafts = read_for_review(stored / "regions")
    items = source.read().items
    assert drafts["007.png"].caption == "A black background with a brown hexagon." and drafts["007.png"].confidence > 0
    assert items[6].accepted and items[0].captions[-1] == "A café-brown shape."
    assert [item.captions for item in load_collection(stored / "sidecars", None)] == [[], ["A person wrote this."]]
    [unpacked] = filter(Path.is_dir, (stored / "cache/unpacked-v1").iterdir())  # which a stored review may name
    for folder in (unpacked, image_folder(stored / "set.parquet")):
        assert [(item.name, item.captions) for item in load_collection(folder, None)] == [("a.png", ["A shape."])]


def test_cached_features_and_regions_are_used_and_are_what_would_be_found_now(stored, monkeypatch):
    backbone, regions = Backbone("backbone"), open_regions("regions.tsv", 4)
    images = sorted(stored.glob("images/*.png"))
    features = backbone.embed_pixels([backbone.pixels(image) for image in images]).float()
    found = torch.stack(list(regions.find(images)))
    monkeypatch.setattr(regions, "find", None)
    monkeypatch.setattr(backbone, "embed_pixels", None)
    kept = FeatureCache(backbone, source=regions).images(images)
    torch.testing.assert_close(kept.regions(range(len(images)), 7), features, atol=0.01, rtol=0)
    assert torch.equal(torch.tensor(kept.detections.array[kept.detections.rows]), found)


def test_a_damaged_newer_or_unreleased_model_is_refused_by_name(stored):
    (stored / "formulas/model.safetensors").write_bytes(b"cut short")
    with pytest.raises(fewcap.FewcapError, match="formulas: the model is damaged"):
        fewcap.load("formulas")
    for version, message in ((99, "newer fewcap"), (8, "no release wrote")):
        (stored / "formulas/model.json").write_text(json.dumps({"format_version": version}))
        with pytest.raises(fewcap.FewcapError, match=message):
            fewcap.load("formulas")


def test_a_model_refuses_another_backbone(stored):
    (stored / "backbone/preprocessor_config.json").write_text('{"size": {"height": 56, "width": 56}}')
    with pytest.raises(fewcap.FewcapError, match="not the backbone"):
        fewcap.load("formulas", backbone="backbone").caption(["images/000.png"])
