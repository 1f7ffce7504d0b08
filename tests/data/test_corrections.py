"""What people change outside fewcap, what they reject, and a collection that grows. All on a real, small run."""

import csv
import json
import os
import re
import shutil
from types import SimpleNamespace

import pytest
from conftest import quick_train
from data.test_second_round import read_rows, write_rows
from pictures import picture
from reviewing import Client

import fewcap
from fewcap.data.authorship.draft_files import read_drafts
from fewcap.data.authorship.edits import NAME
from fewcap.review.runs import Runs
from fewcap.runs.auditing.audit import Audit

FIRST, SECOND, OWN = "040.png", "041.png", "000.png"


@pytest.fixture
def job(own_run, tmp_path, cli):
    def export(name, *flags):
        result = cli("export", own_run, "--out", tmp_path / name, *flags)
        assert result.code == 0, result.err
        return result

    def captions(name, *flags):
        export(name, *flags)
        found = {}
        for row in csv.DictReader((tmp_path / name).open(encoding="utf-8-sig")):
            found.setdefault(row["image"], []).append((row.get("caption", row.get("captions")), row["source"]))
        return found

    def retype(name, changes):
        header, *rows = read_rows(tmp_path / name)
        for row in rows:
            row[1] = changes.get(row[0], row[1])
        write_rows(tmp_path / name, [header, *reversed(rows)])
        return tmp_path / name

    def described(*flags):
        return json.loads(cli("inspect", tmp_path / "images", "--json", *flags).out)["described"]

    def reject(name):
        cli("audit", own_run)
        Audit(own_run).mark(name, False)
        return drafts[name].caption

    drafts = read_drafts(own_run / "captions.jsonl")
    parts = {"export": export, "captions": captions, "retype": retype, "described": described, "reject": reject}
    return SimpleNamespace(run=own_run, images=tmp_path / "images", drafts=drafts, **parts)


def test_a_retyped_cell_is_a_persons_and_inspect_writes_nothing(job):
    job.export("a.csv")
    table = job.retype("a.csv", {FIRST: "Mine now.", SECOND: job.drafts[SECOND].caption.upper(), "042.png": ""})
    assert job.described("--captions", table)[FIRST] == ["Mine now."] and not (job.images / NAME).exists()
    for found in job.captions("b.csv", "--captions", table), job.captions("c.csv"):
        assert found[FIRST] == [("Mine now.", "written")]
        assert found[SECOND] == [(job.drafts[SECOND].caption.upper(), "accepted")]
        assert found["042.png"] == [("", "")]


def test_drafts_that_are_not_on_record_are_named_and_never_pass_for_a_persons(job, cli, tmp_path):
    job.export("a.csv")
    rows = [[name, "Another model's draft.", "model", "0.999"] for name in job.drafts]
    write_rows(tmp_path / "old.csv", [["image", "caption", "source", "confidence"], *rows])
    result = cli("inspect", job.images, "--captions", tmp_path / "old.csv", "--json")
    assert not json.loads(result.out)["described"] and next(iter(job.drafts)) in result.err


def test_captions_typed_in_two_places_are_both_kept(job):
    job.export("a.csv")
    Client(job.run).save(FIRST, "On the page.")
    table = job.retype("a.csv", {FIRST: "In the table."})
    assert FIRST in job.export("b.csv", "--captions", table).err
    assert sorted(job.captions("c.csv")[FIRST]) == [("In the table.", "written"), ("On the page.", "written")]


def test_a_caption_typed_in_the_users_own_table_later_replaces_the_pages(job, tmp_path):
    write_rows(table := tmp_path / "mine.csv", [["image", "caption"], [OWN, "Mine."], [FIRST, ""]])
    (page := Client(job.run, captions=table)).save(FIRST, "On the page.")
    page.save(OWN, "Mine, corrected.")
    job.retype("mine.csv", {FIRST: "Later.", OWN: "Mine, later."})
    assert [page.cards()[name]["texts"] for name in (FIRST, OWN)] == [["Later."], ["Mine, later."]]
    assert "Took 2 captions from mine.csv" in page.get("history").json[0]["label"]


def test_a_translated_export_does_not_replace_the_first_language(job, tmp_path):
    write_rows(
        table := tmp_path / "mine.csv", [["image", "caption"], *([f"00{n}.png", f"A shape, {n}."] for n in range(8))]
    )
    before = job.captions("a.csv", "--captions", table)
    german = job.retype("a.csv", {name: f"Eine Form, {name}" for name in before})
    assert job.captions("b.csv", "--captions", german)[OWN] == [(f"Eine Form, {OWN}", "written")]
    job.export("again.csv", "--captions", german)
    assert job.captions("c.csv", "--captions", table) == before


def test_sidecars_copied_without_their_hidden_file_are_still_the_models(job, cli, tmp_path):
    job.export("txt")
    (copy := tmp_path / "copy").mkdir()
    for file in [*job.images.glob("*.png"), *(tmp_path / "txt").glob("*.txt")]:
        shutil.copy(file, copy)
    (copy / "040.txt").write_text("Mine now.")
    found = json.loads(cli("inspect", copy, "--json").out)["described"]
    assert found.keys() & job.drafts.keys() == {FIRST} and OWN in found


def test_a_correction_in_the_audit_is_kept_and_is_no_vote(job, cli):
    cli("audit", job.run, "--count", 3)
    header, *rows = read_rows(job.run / "audit.csv")
    rows = [[name, "Mine now." if n == 0 else text, "right", f"note {n}"] for n, (name, text, _) in enumerate(rows)]
    write_rows(job.run / "audit.csv", [[*header, "notes"], *rows])
    assert job.captions("a.csv", "--max-error", "10%")[rows[0][0]] == [("Mine now.", "written")]
    cli("audit", job.run, "--count", 5)
    assert read_rows(job.run / "audit.csv")[1:4] == rows and len(read_rows(job.run / "audit.csv")) == 6
    assert list(Audit(job.run).marks().values()) == [False, True, True]


@pytest.mark.parametrize("accepted", [False, True])
def test_a_rejected_draft_leaves_every_earlier_export(job, tmp_path, accepted):
    if accepted:
        Client(job.run).save(FIRST, job.drafts[FIRST].caption, basis=job.drafts[FIRST].caption)
    exports = [["txt"], ["xmp", "--xmp", "--embed"]]
    for arguments in [["a.csv"], *exports]:
        job.export(*arguments)
    draft, files = job.reject(FIRST), [tmp_path / "txt/040.txt", tmp_path / "xmp/040.xmp", job.images / FIRST]
    assert all(draft.encode() in file.read_bytes() for file in files)
    assert all("and 1 with no caption" in job.export(*arguments).out for arguments in exports)
    assert not any(file.exists() and draft.encode() in file.read_bytes() for file in files)
    assert job.captions("b.csv", "--captions", tmp_path / "a.csv")[FIRST] == [("", "")]
    Audit(job.run).mark(FIRST, None)
    assert job.captions("c.csv")[FIRST] == [(draft, "accepted" if accepted else "model")]


def test_a_rejected_draft_is_not_offered_written_again_or_taught(job, scenes, cli, tmp_path):
    draft = job.reject(FIRST)
    (page := Client(job.run)).replace(find=draft.split()[1], to="other")
    card = page.cards()[FIRST]
    assert (card["source"], card["rejected"], card["flags"]) == ("none", draft, ["wrong"]) and draft not in card[
        "drafts"
    ]
    page.undo()
    lines = map(json.loads, cli("caption", job.run, job.images / FIRST, job.images / SECOND).out.splitlines())
    assert [line["caption"] == job.drafts[name].caption for line, name in zip(lines, (FIRST, SECOND), strict=True)] == [
        False,
        True,
    ]
    quick_train(job.images, scenes.captions, tmp_path / "again", teacher=job.run)
    assert json.loads((tmp_path / "again/metrics.json").read_text())["teacher"]["drafts"] == len(job.drafts) - 1
    assert read_drafts(tmp_path / "again/captions.jsonl")[FIRST].caption != draft


def test_update_captions_new_and_replaced_images_once(job, cli, monkeypatch):
    other = next(name for name, draft in job.drafts.items() if draft.caption != job.drafts[FIRST].caption)
    Client(job.run).save(FIRST, job.drafts[FIRST].caption, basis=job.drafts[FIRST].caption)
    shutil.copy2(job.images / other, job.images / FIRST)
    shutil.copy(job.images / other, job.images / "new.png")
    with (job.images / "045.png").open("ab") as file:
        file.write(b"other bytes, and the same picture")
    assert Client(job.run).bench.outdated == {FIRST, "new.png", "045.png"}
    assert cli("update", job.run).out == "Captioned 1 new image and 1 replaced image\n"
    monkeypatch.setattr(fewcap, "load", None)
    job.export("xmp", "--xmp", "--embed")
    found, done = job.captions("a.csv"), fewcap.update(job.run)
    assert found[FIRST] == found["new.png"] == [(job.drafts[other].caption, "model")] and not (
        done.new or done.replaced
    )


def test_an_earlier_audit_does_not_cover_later_drafts(job, cli):
    cli("audit", job.run, "--count", 20)
    for name in (first := Audit(job.run).sample()):
        Audit(job.run).mark(name, True)
    later = [first[0], *(f"new{n}.png" for n in range(3))]
    for seed, name in enumerate(later):
        picture(seed).save(job.images / name)
    found = job.captions("a.csv", "--max-error", "50%")
    assert {name for name, rows in found.items() if rows == [("", "")]} == set(later)
    assert "For 4 later drafts" in cli("audit", job.run).out
    assert set(Audit(job.run).sample()) - Audit(job.run).marks().keys() == set(later)
    for name in later:
        Audit(job.run).mark(name, True)
    assert [("", "")] not in job.captions("b.csv", "--max-error", "50%").values()


def test_the_page_opens_on_its_latest_run_with_that_runs_captions(job, tmp_path):
    source = Client(job.run).bench.source
    later = Runs(source).begin(job.run, {}, "", resume=False)
    shutil.copytree(job.run, later, dirs_exist_ok=True)
    for folder in job.run, job.images:
        state = Client(folder).get("state").json
        assert state["run"]["name"] == later.name and later.name in state["notices"][0]
        assert state["counts"]["own"] == 40


def test_a_shops_table_gains_no_row(job, tmp_path):
    rows = [["SKU", "image", "caption"], ["A-1", OWN, "Mine."], ["A-2", FIRST, ""]]
    write_rows(tmp_path / "shop.csv", rows)
    result = job.export("a.csv", "--captions", tmp_path / "shop.csv")
    assert [row[:2] for row in read_rows(tmp_path / "a.csv")] == [row[:2] for row in rows]
    assert re.findall(r"\d+", result.out) == ["2", "1", "0", "1"] and "lacks a row for 68 images" in result.err


def test_rejections_outlive_a_run_where_the_images_are_read_only(job, monkeypatch):
    access = os.access
    monkeypatch.setattr(os, "access", lambda path, mode: path != job.images and access(path, mode))
    before = sorted(job.images.iterdir())
    job.reject(FIRST)
    job.export("a.csv")
    (job.run / "audit.csv").unlink()
    assert job.captions("b.csv")[FIRST] == [("", "")]
    assert sorted(job.images.iterdir()) == before
