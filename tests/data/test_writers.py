import csv
import json
import os
from pathlib import Path

import pytest
from pictures import write_pictures
from pycocotools.coco import COCO

from fewcap import FewcapError
from fewcap.data.authorship.drafts import Draft
from fewcap.data.authorship.records import Records
from fewcap.data.collection.names import NameIndex
from fewcap.data.collection.reading import read_collection
from fewcap.data.formats import read_captions
from fewcap.data.outputs.caption_output import open_output

CAPTIONS = {"-1.jpg": "A café.", "a.jpg": 'A "dog", here; there.', "a.png": "A cat", "sub/=b.png": "007"}


def write(out, folder, captions, ids=None):
    images = {name: folder / name for name in captions}
    writer = open_output(out, images, Records(images, [folder], None), ids)
    writer.write({name: Draft(text, 0.25) for name, text in captions.items() if writer.wants(name)}.items, {})


def described(folder, captions=None):
    return {item.name: item.captions for item in read_collection(folder, captions).items if item.captions}


@pytest.mark.parametrize("name", ["out.jsonl", "out.csv", "out.json", "sidecars"])
def test_what_is_written_is_read_back(tmp_path, name):
    folder = write_pictures(tmp_path / "images", *CAPTIONS)
    write(tmp_path / name, folder, CAPTIONS)
    entries = read_captions(tmp_path / name).entries
    assert {NameIndex(CAPTIONS).find(e.image): e.captions for e in entries} == {i: [t] for i, t in CAPTIONS.items()}
    found = read_collection(folder, tmp_path / name)
    assert not found.problems and not any(item.captions for item in found.items)  # no person wrote them


def test_drafts_stay_the_models_after_a_trip_through_a_spreadsheet(tmp_path):
    (tmp_path / "c.csv").write_text(
        "Image;Caption;Confidence;Note\na.jpg;A dog.;0,25;\nb.jpg;A cat.;2.5E-1;\nc.jpg;Mine.;1;ok\n"
    )
    assert described(write_pictures(tmp_path, "a.jpg", "b.jpg", "c.jpg"), tmp_path / "c.csv") == {"c.jpg": ["Mine."]}


def test_no_cell_of_a_csv_file_is_a_formula(tmp_path):
    write(tmp_path / "out.csv", tmp_path, {"=1.jpg": "=1+1", "@é.jpg": " +1", "a.jpg": "-1", "b.jpg": "a=1"})
    text = (tmp_path / "out.csv").read_text("utf-8")
    assert text.startswith("\ufeffimage,caption")
    rows = list(csv.reader(text.splitlines()[1:]))
    assert {(row.pop(), row.pop()) for row in rows} == {("", "0.25")}
    assert rows == [["./=1.jpg", "'=1+1"], ["./@é.jpg", "' +1"], ["a.jpg", "'-1"], ["b.jpg", "a=1"]]


@pytest.mark.parametrize(("name", "with_ids"), [("COCO_val2014_000000000042.jpg", False), ("dog.jpg", True)])
def test_coco_results_load_in_cocos_own_tools(tmp_path, name, with_ids):
    coco = tmp_path / "coco.json"
    coco.write_text(json.dumps({"info": {}, "images": [{"id": 42, "file_name": name}], "annotations": []}))
    write(tmp_path / "out.json", tmp_path, {f"val/{name}": "A dog"}, coco if with_ids else None)
    assert COCO(coco).loadRes(str(tmp_path / "out.json")).imgToAnns[42][0]["caption"] == "A dog"
    with pytest.raises(FewcapError, match=r"no id for cat\.jpg"):
        write(tmp_path / "other.json", tmp_path, {"cat.jpg": "A cat"}, coco)


def test_a_file_that_appears_during_the_work_is_kept(tmp_path):
    writer = open_output(tmp_path / "out.csv", {"a.jpg": tmp_path / "a.jpg"}, None)
    (tmp_path / "out.csv").write_text("mine")
    with pytest.raises(FewcapError, match="already exists"):
        writer.write({"a.jpg": Draft("A dog", 0.25)}.items, {})
    assert (tmp_path / "out.csv").read_text() == "mine"


def test_sidecars_are_replaced_only_while_no_person_has_touched_them(tmp_path):
    names = ["mine.jpg", "long.jpg", "edited.jpg", "new.jpg", "blank.jpg"]
    write_pictures(tmp_path, *names)
    for name, text in (("mine.txt", "Mine"), ("long.jpg.TXT", "Also mine"), ("blank.txt", "\n")):
        (tmp_path / name).write_text(text)
    write(tmp_path, tmp_path, dict.fromkeys(names, "First"))
    (tmp_path / "edited.txt").write_text("First, corrected")
    write(tmp_path, tmp_path, dict.fromkeys(names, "Second"))
    people = {"mine.jpg": ["Mine"], "long.jpg": ["Also mine"], "edited.jpg": ["First, corrected"]}
    everything = {entry.image: entry.captions for entry in read_captions(tmp_path).entries}
    assert everything == {**people, "new.jpg": ["Second"], "blank.jpg": ["Second"]}
    assert described(tmp_path) == people


def test_a_sidecar_stays_inside_its_folder(tmp_path, monkeypatch):
    write_pictures(tmp_path, "a.jpg", "here/photos/b.jpg")
    monkeypatch.chdir(tmp_path / "here")
    write(Path("photos"), Path(), {"../a.jpg": "A", "photos/b.jpg": "B"})
    assert sorted(tmp_path.rglob("*.txt")) == [tmp_path / "here/photos/a.txt", tmp_path / "here/photos/b.txt"]


def test_a_caption_of_two_lines_stays_one_caption_in_a_sidecar(tmp_path):
    write_pictures(tmp_path, "a.jpg")
    write(tmp_path, tmp_path, {"a.jpg": "A church.\r\nBuilt in 1923."})
    assert (tmp_path / "a.txt").read_text().splitlines() == ["A church. Built in 1923."]


def test_the_longest_name_gets_a_sidecar_and_one_that_is_not_utf8_is_found_again(tmp_path):
    captions = {"L" * 251 + ".png": "Long.", os.fsdecode(b"bad\xff.png"): "Odd."}
    folder = write_pictures(tmp_path / "images", *captions)
    for out in (folder, tmp_path / "out.csv"):
        write(out, folder, captions)
        assert {NameIndex(captions).find(e.image): e.captions[0] for e in read_captions(out).entries} == captions
