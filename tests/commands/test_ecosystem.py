"""The Hub's mixin, images that are not in a folder, curves, and shell completion."""

import importlib
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import datasets
import pytest
from conftest import BACKBONE, quick_train
from huggingface_hub import HfApi, ModelCard
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import fewcap
from fewcap.data.collection.in_memory import store_images
from fewcap.data.collection.reading import load_collection
from fewcap.data.formats.tables.columns import USUAL, Columns
from fewcap.training.curves import open_curves


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def test_a_model_saved_by_the_mixin_drafts_as_its_run_did(run, scenes, tmp_path):
    fewcap.load(run).save_pretrained(tmp_path)
    model = fewcap.Model.from_pretrained(tmp_path, backbone=BACKBONE)
    written = lines(run / "captions.jsonl")
    drafts = model.draft(scenes.images / record["image"] for record in written)
    assert [draft.caption for draft in drafts] == [record["caption"] for record in written]
    assert [d.confidence for d in drafts] == pytest.approx([record["confidence"] for record in written], abs=0.002)
    assert all(0 < draft.confidence < 1 and draft.caption not in draft.alternatives for draft in drafts)
    card = ModelCard.load(tmp_path / "README.md")
    assert card.data.pipeline_tag == "image-to-text" and "on 6 held-out images" in " ".join(card.text.split())


def test_push_to_hub_says_what_it_reveals_first_and_uploads_the_model_alone(run, monkeypatch, caplog):
    def create(_, repo_id, private, **__):
        assert private and "30 described images, with their captions" in caplog.text
        return SimpleNamespace(repo_id=repo_id)

    monkeypatch.setattr(HfApi, "create_repo", create)
    monkeypatch.setattr(HfApi, "upload_folder", lambda _, folder_path, **__: {p.name for p in folder_path.iterdir()})
    monkeypatch.setattr(HfApi, "repo_info", lambda *_, **__: SimpleNamespace(private=True))
    sent = fewcap.load(run).push_to_hub("owner/name")
    assert sent == {"README.md", "config.json", "model.json", "model.safetensors", "graphs.safetensors"}


@pytest.mark.parametrize("private", [None, False])
def test_a_public_repository_must_be_asked_for_and_gets_no_local_path(run, monkeypatch, private):
    def upload(_, folder_path, **__):
        return b"".join(path.read_bytes() for path in folder_path.iterdir())

    monkeypatch.setattr(HfApi, "create_repo", lambda _, repo_id, **__: SimpleNamespace(repo_id=repo_id))
    monkeypatch.setattr(HfApi, "repo_info", lambda *_, **__: SimpleNamespace(private=False))
    monkeypatch.setattr(HfApi, "upload_folder", upload)
    if private is None:
        with pytest.raises(fewcap.FewcapError, match="owner/name is public"):
            fewcap.load(run).push_to_hub("owner/name")
    else:
        sent = fewcap.load(run).push_to_hub("owner/name", private=False)
        assert b'"name": "backbone"' in sent and bytes(BACKBONE.parent) not in sent


@pytest.mark.parametrize("name", ["config.json", "model.safetensors"])
def test_save_pretrained_replaces_no_other_model(run, tmp_path, name):
    model = fewcap.load(run)
    for _ in range(2):
        model.save_pretrained(tmp_path)
    (tmp_path / name).write_text("another's")
    with pytest.raises(fewcap.FewcapError, match=f"another model's {name}"):
        model.save_pretrained(tmp_path)
    assert (tmp_path / name).read_text() == "another's"


def test_from_pretrained_gives_the_hub_its_revision_and_token(run, tmp_path, monkeypatch):
    asked = []
    fewcap.load(run).save_pretrained(tmp_path)
    found = SimpleNamespace(sha="a" * 40, siblings=[SimpleNamespace(rfilename="model.json")])
    monkeypatch.setattr(HfApi, "repo_info", lambda *_, **options: asked.append(options) or found)
    for call in ("hf_hub_download", "snapshot_download"):
        monkeypatch.setattr(f"huggingface_hub.{call}", lambda *_, **options: asked.append(options) or tmp_path)
    assert isinstance(fewcap.Model.from_pretrained("owner/name", revision="v2", token="mine"), fewcap.Model)
    assert [(options["revision"], options["token"]) for options in asked] == [("v2", "mine")] * 3


def test_a_data_set_trains_the_model_that_its_folder_does(run, scenes, tmp_path):
    items = load_collection(scenes.images, scenes.captions)
    parts = {
        split: datasets.Dataset.from_list(
            [{"picture": str(scenes.images / i.name), "text": i.captions} for i in items if i.split == split]
        ).cast_column("picture", datasets.Image())
        for split in ("train", "test")
    }
    quick_train(datasets.DatasetDict(parts), None, tmp_path)
    for file in ("captions.jsonl", "test_captions.jsonl", "model.safetensors"):
        assert (tmp_path / file).read_bytes() == (run / file).read_bytes()


def test_pil_images_keep_their_pixels_order_and_captions_and_a_damaged_copy_is_replaced(scenes):
    images = [Image.open(scenes.images / name) for name in ("002.png", "000.png", "001.png")]
    captions = [None, "A star.", ("A disc.", "A ball.")]
    folder = store_images(images, captions, USUAL)
    (folder / "000001.png").unlink()
    assert store_images(iter(images), iter(captions), USUAL) == folder
    items = load_collection(folder)
    assert [item.captions for item in items] == [[], ["A star."], ["A disc.", "A ball."]]
    assert [Image.open(folder / item.name).tobytes() for item in items] == [image.tobytes() for image in images]


@pytest.mark.parametrize(
    ("images", "captions", "message"),
    [
        ([Image.new("L", (4, 4))], [], "as many captions"),
        ([Image.new("L", (4, 4))], "captions.csv", "list of captions"),
        ([Image.new("L", (4, 4))], [None], "no image has a caption"),
        ([7], ["A dog."], "neither a PIL image nor a path"),
        (["absent.jpg"], ["A dog."], "absent.jpg: No such file"),
        (datasets.Dataset.from_dict({"image": ["a.jpg"], "label": [1]}), None, "caption-column"),
    ],
)
def test_bad_lists_are_named(images, captions, message):
    with pytest.raises(fewcap.FewcapError, match=message):
        store_images(images, captions, Columns())


def test_tensorboard_gets_the_curves_that_the_file_has(scenes, tmp_path):
    images = [Image.open(scenes.images / name) for name in list(scenes.truth)[:16]]
    quick_train(images, [*list(scenes.truth.values())[:10], *[None] * 6], tmp_path, track="tensorboard")
    points, events = lines(tmp_path / "curves.jsonl"), EventAccumulator(str(tmp_path / "tensorboard")).Reload()
    for name in ("loss/caption", "held-out CIDEr-D"):
        assert {event.step: event.value for event in events.Scalars(name)} == pytest.approx(
            {point["step"]: point[name] for point in points if name in point}
        )
    history = json.loads((tmp_path / "metrics.json").read_text())["history"]
    assert [event.value for event in events.Scalars(name)] == pytest.approx([record["CIDEr-D"] for record in history])


def test_wandb_gets_each_point_once(tmp_path, monkeypatch):
    logged = []
    run = SimpleNamespace(log=lambda values, step: logged.append((step, values)), finish=lambda: logged.append("end"))
    importlib.import_module("accelerate.tracking")
    monkeypatch.setitem(sys.modules, "wandb", SimpleNamespace(init=lambda **_: run))
    record = {"stage": "XE", "round": 1, "CIDEr-D": 5.0, "curve": [{"step": 3, "caption": 2.0}]}
    with open_curves(tmp_path, "wandb") as curves:
        curves.update([record])
        curves.update([record, record])
    assert logged == [(step, {"loss/caption": 2.0, "held-out CIDEr-D": 5.0}) for step in (3, 6)] + ["end"]
    with pytest.raises(fewcap.FewcapError, match="unknown tracker"):
        fewcap.train("images", out=tmp_path, track="other")


def test_the_shell_completes_commands():
    asked = {"_FEWCAP_COMPLETE": "complete_bash", "COMP_WORDS": "fewcap su", "COMP_CWORD": "1"}
    program = shutil.which("fewcap", path=Path(sys.executable).parent)
    assert subprocess.check_output([program], env=os.environ | asked, text=True).split() == ["suggest"]
