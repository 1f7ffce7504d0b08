"""`train --teacher`."""

import json
import shutil
from types import SimpleNamespace
from unittest.mock import MagicMock

import pytest
import torch
from conftest import BACKBONE, quick_train
from PIL import Image
from torch.nn import functional as F

import fewcap
from fewcap import FewcapError
from fewcap.data.authorship.draft_files import read_drafts, write_drafts
from fewcap.data.authorship.drafts import Draft
from fewcap.runs.distillation import students_request
from fewcap.settings.request import Request
from fewcap.sources.pretrained.bridge import PENALTY, Bridge
from fewcap.sources.pretrained.tower import Tower

LESSON = "A quagga grazes"


@pytest.fixture
def teacher(run, tmp_path):
    """One whose every draft is a sentence that no described image has."""
    copy = shutil.copytree(run, tmp_path / "teacher")
    write_drafts(copy / "captions.jsonl", dict.fromkeys(read_drafts(run / "captions.jsonl"), Draft(LESSON, 0.5)))
    return copy


def metrics_of(run):
    return json.loads((run / "metrics.json").read_text())


def test_the_student_learns_the_drafts_and_the_trial_does_not(scenes, run, teacher, tmp_path, cli):
    command = ["train", scenes.images, "--captions", scenes.captions, "--out", out := tmp_path / "student"]
    command += ["--preset", "debug", "--backbone", BACKBONE]
    said = cli(*command, "--teacher", teacher).out
    drafts, metrics = read_drafts(out / "captions.jsonl"), metrics_of(out)
    assert drafts.keys() == read_drafts(run / "captions.jsonl").keys()
    learned = [draft for draft in drafts.values() if draft.caption == LESSON]
    assert learned and not any(draft.copied_from for draft in learned)
    assert metrics["held_out"] == metrics_of(run)["held_out"]
    assert metrics["final_described"] == metrics_of(run)["final_described"]
    notice = f"{metrics['images']['undescribed']} drafts of teacher"
    assert notice in said and notice in (out / "report.html").read_text()
    assert "choose another --out" in cli(*command).err


def test_another_picture_of_the_same_name_takes_no_draft(scenes, teacher, tmp_path):
    images = shutil.copytree(scenes.images, tmp_path / "images")
    for number, name in enumerate(read_drafts(teacher / "captions.jsonl")):
        Image.effect_mandelbrot((32, 32), (-2, -1, 1 + number, 1), 20).save(images / name)
    with pytest.raises(FewcapError, match="captioned some of these undescribed images"):
        quick_train(images, scenes.captions, tmp_path / "student", teacher=teacher)


def test_a_teacher_must_be_a_run_and_its_student_one_captioner(scenes, teacher, pretrained, tmp_path):
    with pytest.raises(FewcapError, match="--teacher needs a run"):
        quick_train(scenes.images, scenes.captions, tmp_path / "a", teacher=tmp_path / "nothing")
    with pytest.raises(FewcapError, match="no pool"):
        config = {"pool": {"captioner": str(pretrained)}}
        quick_train(scenes.images, scenes.captions, tmp_path / "b", teacher=teacher, config=config)


@pytest.fixture(scope="module")
def pretrained_teacher(scenes, pretrained, tmp_path_factory):
    """A run whose pretrained captioner wrote better than its guided one, as far as its metrics say."""
    out, pool = tmp_path_factory.mktemp("teacher"), {"captioner": str(pretrained), "optional": False, "passes": 1}
    quick_train(scenes.images, scenes.captions, out, config={"pool": pool})
    set_scores(out, pretrained=60.0, own=40.0)
    return out


def set_scores(run, **scores):
    metrics = metrics_of(run)
    metrics["pool"]["CIDEr-D"] |= scores
    (run / "metrics.json").write_text(json.dumps(metrics))


def test_a_pretrained_student_never_runs_the_tower(scenes, pretrained_teacher, tmp_path, monkeypatch):
    quick_train(scenes.images, scenes.captions, out := tmp_path / "student", teacher=pretrained_teacher)
    [source] = json.loads((out / "model.json").read_text())["sources"]
    assert source["name"] == "pretrained" and metrics_of(out)["teacher"]["drafts"]
    monkeypatch.delattr(Tower, "tokens")
    drafts = read_drafts(out / "captions.jsonl")
    uploads = [(scenes.images / name).read_bytes() for name in drafts]
    assert fewcap.load(out).caption(uploads) == [draft.caption for draft in drafts.values()]


def test_the_student_is_the_teachers_better_captioner_unless_another_is_chosen(pretrained_teacher, run, tmp_path):
    def student(teacher, out=tmp_path / "new", **asked):
        settings = students_request(Request(asked), teacher, out).settings()
        return settings.captioner == "guided", settings.pretrained.grid, settings.pool.captioner

    guided, quick = (True, 0, ""), (False, 4, "")
    assert student(pretrained_teacher) == quick and student(run) == guided
    assert student(pretrained_teacher, captioner="guided") == student(pretrained_teacher, words="quagga") == guided
    assert student(pretrained_teacher, pretrained={"grid": 7}) == (False, 7, "")
    assert student(pretrained_teacher, out=run) == guided  # as that run began
    set_scores(worse := shutil.copytree(pretrained_teacher, tmp_path / "worse"), own=61.0)
    assert student(worse) == guided


def test_a_student_retrieves_captions_only_if_its_teacher_did(pretrained_teacher, tmp_path):
    saved = json.loads(((teacher := shutil.copytree(pretrained_teacher, tmp_path / "t")) / "model.json").read_text())
    for retrieved in (0, 2):
        saved["sources"][0]["requests"]["retrieved"] = retrieved
        (teacher / "model.json").write_text(json.dumps(saved))
        settings = students_request(Request({}), teacher, tmp_path / "new").settings()
        assert bool(settings.decoding.precedent) == bool(retrieved)


def test_the_bridge_is_a_ridge_regression_onto_the_towers_averaged_tokens():
    cells, tokens = torch.randn(40, 5, 3) * torch.tensor([1.0, 5, 0.2]) + 2, torch.randn(40, 16, 6)

    def batch(rows):
        some = SimpleNamespace(rows=list(rows), originals=[], views=[], cells=lambda grid: cells[list(rows)])
        some.chunks = lambda size: [batch(rows[:size]), batch(rows[size:])]
        return some

    images = MagicMock(batch=batch, __len__=lambda _: 40)
    tower = SimpleNamespace(prefetch=lambda _: None, tokens=lambda some: tokens[some.rows])
    found = Bridge.fit(tower, [images], 2).tokens(batch(range(40)))
    x = torch.cat([cells[:, 1:], cells[:, :1].expand(-1, 4, -1)], 2)
    y = tokens.view(40, 2, 2, 2, 2, 6).mean((2, 4)).view(40, 4, 6)
    x = (x - x.mean(0)).view(160, 6)
    x = x / x.square().mean(0).sqrt()
    # Ridge regression is least squares with a row added for each weight.
    padded = torch.cat([x, (PENALTY * 160) ** 0.5 * torch.eye(6)]), F.pad((y - y.mean(0)).view(160, 6), (0, 0, 0, 6))
    assert torch.allclose(found, (x @ torch.linalg.lstsq(*padded).solution).view(40, 4, 6) + y.mean(0), atol=1e-4)
