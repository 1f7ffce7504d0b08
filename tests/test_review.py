"""The review page's routes and file, and what training makes of what was saved."""

import io
import json
import shutil
from pathlib import Path

import pytest
from conftest import BACKBONE, FIXTURES, quick_train
from pictures import write_pictures
from PIL import Image

import fewcap
from fewcap.data.collection import Item, list_collection, read_collection
from fewcap.data.drafts import Draft
from fewcap.data.edits import NAME, Edit, read_edits, save_edit
from fewcap.data.formats.columns import USUAL
from fewcap.data.splits import make_split
from fewcap.review.app import make_app
from fewcap.review.desk import Desk
from fewcap.training.captions import find_source
from fewcap.vision.backbone import Backbone

DRAFTS = {"a.jpg": Draft("A dog.", 0.9, ("A pup.",)), "b.tif": Draft("A cat.", 0.1), "c.jpg": Draft("A cow.", 0.5)}


def open_page(folder, drafts=None, **flags):
    source, found = find_source(folder, flags.get("images"), flags.get("captions"), USUAL, flags.get("edits"))
    items = list_collection(source.folder, source.captions, source.columns).items
    return make_app(Desk(source, items, drafts or found)).test_client()


def waiting(page, seen=()):
    return {card["name"]: card for card in page.post("/waiting", json={"seen": list(seen)}).json["cards"]}


@pytest.fixture
def page(tmp_path):
    write_pictures(tmp_path, *DRAFTS, "mine.jpg")
    (tmp_path / "mine.txt").write_text("Mine.")
    return open_page(tmp_path, DRAFTS)


def test_the_least_confident_come_first_and_described_seen_or_saved_ones_do_not(page):
    cards = waiting(page)
    assert list(cards) == ["b.tif", "c.jpg", "a.jpg"] and cards["a.jpg"]["drafts"] == ["A dog.", "A pup."]
    page.put(f"/captions/{cards['c.jpg']['id']}", json={"caption": "A calf."})
    assert list(waiting(page, [cards["b.tif"]["id"]])) == ["a.jpg"]
    assert [card["name"] for card in page.get("/recent").json["cards"]] == ["c.jpg"]


def test_images_with_one_draft_do_not_come_in_a_run(tmp_path):
    drafts = {
        f"{n}.jpg": Draft(text, n / 10) for n, text in enumerate(["A dog.", "A dog.", "A dog.", "A cat.", "A cow."])
    }
    write_pictures(tmp_path, *drafts)
    assert list(waiting(open_page(tmp_path, drafts))) == ["0.jpg", "3.jpg", "4.jpg", "1.jpg", "2.jpg"]


@pytest.mark.parametrize(
    ("text", "saved"),
    [
        ("A dog.", Edit("A dog.", True)),
        (" a  pup", Edit("a pup", True)),
        ("Another run's draft.", Edit("Another run's draft.", True)),
        ("A café's\ndog.", Edit("A café's dog.")),
        ("", None),
    ],
)
def test_a_save_is_on_disk_and_tells_drafts_from_a_persons_words(page, tmp_path, text, saved):
    address = f"/captions/{waiting(page)['a.jpg']['id']}"
    for caption in ("First try.", text):
        assert page.put(address, json={"caption": caption, "drafts": ["Another run's draft."]}).status_code == 200
    assert read_edits(tmp_path / NAME) == ({"a.jpg": saved} if saved else {})


@pytest.mark.parametrize("body", [{"caption": 3}, [], {"caption": "..."}, {"caption": "a " * 99_999}, {"drafts": 1}])
def test_a_bad_caption_is_refused_with_a_reason(page, tmp_path, body):
    answer = page.put(f"/captions/{waiting(page)['a.jpg']['id']}", json=body)
    assert answer.status_code in (400, 422) and answer.json["error"] and not (tmp_path / NAME).exists()


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "example.test"},
        {"Host": "localhost.example.test"},
        {"Origin": "http://example.test"},
        {"Origin": "http://localhost:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
    ],
)
def test_other_hosts_and_origins_are_refused_on_every_route(page, tmp_path, headers):
    id = waiting(page)["a.jpg"]["id"]
    calls = [("GET", path) for path in ("/", "/page/review.js", "/recent", f"/images/{id}")]
    for method, path in [*calls, ("POST", "/waiting"), ("PUT", f"/captions/{id}")]:
        with page.open(path, method=method, json={"caption": "Theirs."}, headers=headers) as answer:
            assert answer.status_code in (400, 403)
    assert not (tmp_path / NAME).exists()


def test_only_the_collections_images_are_served_and_as_jpeg(page):
    assert Image.open(io.BytesIO(page.get(f"/images/{waiting(page)['b.tif']['id']}").data)).format == "JPEG"
    for path in ("/images/mine.txt", "/images/a.jpg", "/images/..%2Fmine.txt", "/page/../app.py", "/page/..%2Fapp.py"):
        assert page.get(path).status_code == 404


def test_a_damaged_file_of_edits_is_never_overwritten(page, tmp_path):
    id = waiting(page)["a.jpg"]["id"]
    (tmp_path / NAME).write_text(text := '{"image": "b.tif", "caption": "Mine, edited by hand}\n')
    assert "line 1" in page.put(f"/captions/{id}", json={"caption": "A dog."}).json["error"]
    assert (tmp_path / NAME).read_text() == text


def test_an_accepted_draft_trains_but_never_judges():
    items = [Item(f"{n}.jpg", ["A dog."], accepted=n >= 4) for n in range(30)] + [
        Item("copy.jpg", ["A."], accepted=True)
    ]
    items[-1].copy_of = "0.jpg"
    for seed in range(20):
        split = make_split(items, None, True, seed)
        assert len(split.held_out) == 2 and not any(item.accepted for item in split.held_out)
        assert sum(item.accepted for item in split.described) >= 26
    with pytest.raises(fewcap.FewcapError, match="accepted drafts cannot judge"):
        make_split(items[3:], None, True, 0)


def test_an_accepted_draft_is_no_reference_by_any_way_in(cli, tmp_path):
    folder = write_pictures(tmp_path / "images", "a.jpg", "b.jpg", "c.jpg")
    (tmp_path / "splits.csv").write_text("image,caption,split\na.jpg,,test\nb.jpg,Mine.,train\n")
    for name in ("a.jpg", "b.jpg", "c.jpg"):
        save_edit(folder / NAME, name, Edit("A draft.", True))
    items = read_collection(folder, tmp_path / "splits.csv", edits=folder / NAME).items
    assert [(item.captions, item.accepted) for item in items] == [([], False), (["Mine."], False), (["A draft."], True)]
    assert all(item.accepted for item in read_collection(folder, folder / NAME, edits=folder / NAME).items)
    assert cli("score", folder / NAME, folder / NAME).code == 2


def test_training_again_learns_from_a_runs_review_with_no_image_read_again(scenes, tmp_path, monkeypatch):
    images = shutil.copytree(scenes.images, tmp_path / "images")
    quick_train(images, scenes.captions, tmp_path / "first")
    page = open_page(tmp_path / "first")
    worst, second, *_ = waiting(page).values()
    written = map(json.loads, (tmp_path / "first/captions.jsonl").read_text().splitlines())
    assert worst["confidence"] == min(record["confidence"] for record in written) and len(worst["drafts"]) > 1
    page.put(f"/captions/{worst['id']}", json={"caption": "A red star on a black background, and a red star."})
    page.put(f"/captions/{second['id']}", json={"caption": second["drafts"][0]})

    monkeypatch.delattr(Backbone, "embed_pixels")
    quick_train(images, scenes.captions, tmp_path / "second")
    assert json.loads((tmp_path / "second/metrics.json").read_text())["final_described"] == 32
    assert second["name"] not in (tmp_path / "second/held_out_captions.jsonl").read_text()
    assert worst["name"] not in (tmp_path / "second/captions.jsonl").read_text()


def test_a_run_with_no_review_file_is_reviewed_once_its_images_are_named(cli, tmp_path):
    run, images = shutil.copytree(FIXTURES / "released/regions", tmp_path / "run"), FIXTURES / "released/images"
    (run / "review.json").unlink()
    assert "give --images" in cli("review", run).err
    cards = waiting(
        open_page(run, images=images, captions=FIXTURES / "released/captions.jsonl", edits=tmp_path / "e.jsonl")
    )
    assert cards and cards["007.png"]["drafts"]


def test_suggestions_leave_out_what_was_saved(cli, tmp_path):
    write_pictures(tmp_path, "a.jpg", "b.jpg")
    save_edit(tmp_path / NAME, "a.jpg", Edit("A dog."))
    assert cli("suggest", tmp_path, "--backbone", BACKBONE).out == "b.jpg\n"


def test_caption_gives_what_was_saved_in_place_of_the_models_own(cli, run, tmp_path):
    folder = write_pictures(tmp_path / "images", "a.jpg", "b.jpg", "c.jpg")
    for name, edit in {"c.jpg": Edit("Mine."), "a.jpg": Edit("A draft.", True), "gone.jpg": Edit("Gone.")}.items():
        save_edit(folder / NAME, name, edit)
    own = [json.loads(line) for line in cli("caption", run, folder).out.splitlines()]
    a, b, c = map(json.loads, cli("caption", run, folder, "--edits", folder / NAME).out.splitlines())
    assert (a["caption"], c) == ("A draft.", {"image": "c.jpg", "caption": "Mine.", "confidence": 1})
    assert b["caption"] == own[1]["caption"] and own[2]["caption"] != "Mine."
    assert (
        "names none of these images"
        in cli("caption", run, write_pictures(tmp_path / "other", "c.png"), "--edits", folder / NAME).err
    )
    assert "no such file" in cli("caption", run, folder, "--edits", tmp_path / NAME).err


def test_a_review_with_nothing_to_describe_says_why(cli, tmp_path):
    write_pictures(tmp_path, "a.jpg")
    (tmp_path / "a.txt").write_text("Mine.")
    assert "every image has a caption" in cli("review", tmp_path, "--port", 0).err


@pytest.mark.parametrize("link", [Path.symlink_to, Path.hardlink_to])
def test_a_save_keeps_the_files_mode_its_link_and_its_other_lines(tmp_path, link):
    others = '\ufeff{ "caption":"A caf\\u00e9.",  "image":"a.jpg", "by": "Ann" }\r\n\r\n'
    (real := tmp_path / "master.jsonl").write_bytes((others + '{"image": "b.jpg", "caption": "Old."}').encode())
    real.chmod(0o600)
    link(tmp_path / NAME, real)
    save_edit(tmp_path / NAME, "b.jpg", Edit("New."))
    assert real.read_bytes() == (others + '{"image": "b.jpg", "caption": "New.", "format_version": 1}\r\n').encode()
    assert real.stat().st_mode & 0o777 == 0o600 and real.samefile(tmp_path / NAME)


def test_edits_that_are_not_utf8_are_refused_by_line_and_left(tmp_path):
    (tmp_path / NAME).write_bytes(data := b'{"image": "a", "caption": "a"}\n{"image": "b", "caption": "na\xefve"}\n')
    with pytest.raises(fewcap.FewcapError, match="line 2 is not UTF-8"):
        save_edit(tmp_path / NAME, "c", Edit("New."))
    assert (tmp_path / NAME).read_bytes() == data


@pytest.mark.parametrize(
    ("folder", "wanted"),
    [
        ("photos/sub", {"1.png": "Below."}),
        (".", {"photos/1.png": "Above.", "photos/sub/1.png": "Below."}),
        ("other", {}),
        ("copy", {"1.png": "Above."}),
    ],
)
def test_edits_reach_the_images_that_were_reviewed_and_no_namesake(tmp_path, folder, wanted):
    edits = write_pictures(tmp_path, "photos/1.png", "photos/sub/1.png", "other/1.png", "copy/2.png") / "photos" / NAME
    shutil.copy(tmp_path / "photos/1.png", tmp_path / "copy")
    save_edit(edits, "1.png", Edit("Above."))
    save_edit(edits, "sub/1.png", Edit("Below."))
    items = read_collection(tmp_path / folder, edits=edits).items
    assert {item.name: item.captions[0] for item in items if item.captions} == wanted


def test_a_subfolders_review_saves_under_the_names_that_the_file_uses(tmp_path):
    write_pictures(tmp_path, "1.png", "sub/1.png")
    save_edit(tmp_path / NAME, "1.png", Edit("Above."))
    page = open_page(tmp_path / "sub", edits=tmp_path / NAME)
    page.put(f"/captions/{waiting(page)['1.png']['id']}", json={"caption": "Below."})
    assert read_edits(tmp_path / NAME) == {"1.png": Edit("Above."), "sub/1.png": Edit("Below.")}


def test_caption_with_edits_gives_peoples_captions_from_every_file_and_keeps_them_theirs(cli, run, scenes, tmp_path):
    folder = write_pictures(tmp_path / "images", "a.jpg", "b.jpg", "c.jpg", "d.jpg")
    (folder / "metadata.csv").write_text("image,caption\na.jpg,In the table.\n")
    save_edit(folder / NAME, "b.jpg", Edit("Typed."))
    save_edit(folder / NAME, "c.jpg", Edit("Accepted.", True))
    wanted = [(["In the table."], False), (["Typed."], False), (["Accepted."], True), ([], False)]
    for out in (tmp_path / "out.csv", tmp_path / "out.jsonl", folder):
        assert cli("caption", run, folder, "--edits", folder / NAME, "--out", out).code == 0
        assert out != folder or cli("caption", run, folder, "--out", folder).code == 0
        assert [(item.captions, item.accepted) for item in read_collection(folder, out).items] == wanted
    save_edit(tmp_path / "e.jsonl", "040.png", Edit("Typed."))
    given = cli("caption", run, scenes.images / "000.png", scenes.images / "040.png", "--edits", tmp_path / "e.jsonl")
    assert [json.loads(line)["confidence"] for line in given.out.splitlines()] == [1, 1]


def test_the_script_is_served_as_one_whatever_the_system_calls_it(page, monkeypatch):
    monkeypatch.setattr("mimetypes.guess_type", lambda *_, **__: ("text/plain", None))
    for path, kind in (("/", "text/html"), ("/page/review.js", "text/javascript"), ("/page/review.css", "text/css")):
        with page.get(path) as answer:
            assert answer.mimetype == kind
