"""`train --teacher`."""

import json
import shutil

import pytest
from conftest import BACKBONE, quick_train
from PIL import Image

from fewcap import FewcapError
from fewcap.data.authorship.draft_files import read_drafts, write_drafts
from fewcap.data.authorship.drafts import Draft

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
