"""The review page's routes and file, and what training makes of what was saved."""

import io
import json
import shutil
from pathlib import Path

import pytest
from conftest import BACKBONE, FIXTURES, quick_train
from pictures import write_pictures
from PIL import Image
from reviewing import Client, save_edit, write_run

import fewcap
from fewcap.data.authorship.drafts import Draft
from fewcap.data.authorship.edits import NAME, Edit, companion, read_edits
from fewcap.data.collection.reading import Item, read_collection
from fewcap.data.collection.splits import make_split
from fewcap.review.rows import id_of
from fewcap.review.runs import Runs
from fewcap.review.training import Training, settings_for
from fewcap.runs.auditing.steps import source_arguments
from fewcap.settings.request import Request
from fewcap.vision.backbone import Backbone

DRAFTS = {"a.jpg": Draft("A dog.", 0.9, ("A pup.",)), "b.tif": Draft("A cat.", 0.1), "c.jpg": Draft("A cow.", 0.5)}


@pytest.fixture
def page(tmp_path):
    write_pictures(tmp_path, "mine.jpg")
    (tmp_path / "mine.txt").write_text("Mine.")
    return Client(write_run(tmp_path / ".run", tmp_path, DRAFTS))


def test_the_least_confident_come_first_and_described_seen_or_saved_ones_do_not(page):
    cards = page.waiting()
    assert list(cards) == ["b.tif", "c.jpg", "a.jpg"] and cards["a.jpg"]["drafts"] == ["A dog.", "A pup."]
    page.save("c.jpg", "A calf.")
    assert list(page.waiting(without=[id_of("b.tif")])) == ["a.jpg"]
    assert page.get("recent").json == [id_of("c.jpg")]


def test_corrections_reorder_the_drafts_and_accepting_a_batch_does_not(tmp_path):
    drafts = {f"{n}.jpg": Draft(f"Dog {n + 10}.", 0.5 - n % 2 / 100, written_by="ab"[n % 2]) for n in range(60)}
    page = Client(write_run(tmp_path / ".run", tmp_path, drafts))
    page.post("accept", json={"stamps": {c["id"]: c["stamp"] for n, c in page.cards().items() if int(n[:-4]) >= 40}})
    assert page.cards()["39.jpg"]["confidence"] == 0.49
    for n in range(36):
        page.save(f"{n}.jpg", drafts[f"{n}.jpg"].caption if n % 2 else "A cat.", basis=drafts[f"{n}.jpg"].caption)
    assert [card["written_by"] for card in page.waiting().values()] == list("aabb")
    assert not page.get("state").json["calibrated"]


def test_images_with_one_draft_do_not_come_in_a_run(tmp_path):
    drafts = {
        f"{n}.jpg": Draft(text, n / 10) for n, text in enumerate(["A dog.", "A dog.", "A dog.", "A cat.", "A cow."])
    }
    page = Client(write_run(tmp_path / ".run", tmp_path, drafts))
    assert list(page.waiting()) == ["0.jpg", "3.jpg", "4.jpg", "1.jpg", "2.jpg"]


@pytest.mark.parametrize(
    ("text", "basis", "saved"),
    [
        ("A dog.", "A dog.", Edit("A dog.", True)),
        (" a pup", "A pup.", Edit("a pup", True)),
        ("A dog.", None, Edit("A dog.")),
        ("First try.", "First try.", Edit("First try.")),
        ("A café's\r\ndog.", "A dog.", Edit("A café's\ndog.")),
        ("", None, None),
    ],
)
def test_a_save_is_on_disk_and_tells_drafts_from_a_persons_words(page, tmp_path, text, basis, saved):
    page.save("a.jpg", "First try.")
    assert page.save("a.jpg", text, basis=basis).status_code == 200
    assert read_edits(tmp_path / NAME) == ({"a.jpg": saved} if saved else {})


@pytest.mark.parametrize("texts", [[3], None, ["..."], ["a " * 99_999], "A dog."])
def test_a_bad_caption_is_refused_with_a_reason(page, tmp_path, texts):
    answer = page.put(f"cards/{id_of('a.jpg')}", json={"texts": texts, "stamp": 0})
    assert answer.status_code == 422 and answer.json["error"] and not (tmp_path / NAME).exists()


def test_a_second_server_never_writes_over_what_it_has_not_seen(page, tmp_path):
    other = Client(tmp_path / ".run")
    stale = other.waiting()["a.jpg"]["stamp"]
    page.save("a.jpg", "Written with care.")
    for text in ("A dog.", ""):
        answer = other.save("a.jpg", text, basis=text, stamp=stale)
        assert answer.status_code == 409 and answer.json["theirs"]["texts"] == ["Written with care."]
    assert other.post("accept", json={"stamps": {id_of("a.jpg"): stale}}).json == {"changed": 0}
    assert read_edits(tmp_path / NAME) == {"a.jpg": Edit("Written with care.")}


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
    for method, path in page.every_route("a.jpg"):
        with page.open(path, method=method, json={"texts": ["Theirs."], "stamp": 0}, headers=headers) as answer:
            assert answer.status_code in (400, 403)
    assert not (tmp_path / NAME).exists()


@pytest.mark.parametrize("start", ["/", "/secre/", "/secrets/", "/é/"])
def test_no_route_answers_without_the_secret_or_gives_it_away(page, tmp_path, start):
    for method, path in page.every_route("a.jpg"):
        answer = page.open(start + path, method=method, json={"texts": ["Theirs."], "stamp": 0})
        assert answer.status_code == 403 and "secret" not in answer.text + str(answer.headers)
    assert not (tmp_path / NAME).exists()


def test_only_the_collections_images_are_served_and_as_jpeg(page, tmp_path):
    Image.new("RGB", (3000, 1500)).save(tmp_path / "b.tif")
    for size, width in {"small": 360, "large": 1400, "full": 3000}.items():
        sent = Image.open(io.BytesIO(page.get(f"images/{id_of('b.tif')}/{size}").data))
        assert (sent.format, sent.width) == ("JPEG", width)
    names = "mine.txt", "../a.jpg", str(tmp_path / "a.jpg")
    for path in (*(f"images/{id_of(name)}/full" for name in names), "images/a.jpg/full", "page/..%2Fapp.py"):
        assert page.get(path).status_code in (404, 422)


def test_a_damaged_file_of_edits_is_never_overwritten(page, tmp_path):
    (tmp_path / NAME).write_text(text := '{"image": "b.tif", "caption": "Mine, edited by hand}\n')
    assert "line 1" in page.save("a.jpg", "A dog.", stamp=0).json["error"]
    assert (tmp_path / NAME).read_text() == text


def test_undo_goes_back_through_restarts_and_leaves_what_has_changed_since(page, tmp_path):
    page.save("a.jpg", "First.")
    page.save("a.jpg", "Second.")
    page.post("accept", json={"stamps": page.post("stamps", json={}).json})
    save_edit(tmp_path / NAME, "c.jpg", Edit("From an editor."))
    with companion(tmp_path / NAME, "history").open("a") as file:
        file.write('{"format_version": 1, "id": "cut short')
    for left, text in [(1, "Second."), (0, "First."), (0, None)]:
        assert Client(tmp_path / ".run").undo()["left"] == left
        assert read_edits(tmp_path / NAME) == {"c.jpg": Edit("From an editor.")} | (
            {"a.jpg": Edit(text)} if text else {}
        )
    assert page.get("state").json["undo"] is None
    page.post(f"undo/{page.get('history').json[0]['id']}")
    assert read_edits(tmp_path / NAME)["a.jpg"] == Edit("First.") and page.undo()["label"] == "Wrote a.jpg"


def test_the_history_is_as_private_as_the_edits_and_has_no_change_that_failed(page, tmp_path, monkeypatch):
    page.save("a.jpg", "First.")
    (tmp_path / NAME).chmod(0o600)
    page.save("a.jpg", "Second.")
    assert companion(tmp_path / NAME, "history").stat().st_mode & 0o777 == 0o600
    monkeypatch.setattr("fewcap.data.authorship.edits.rewrite", lambda *_: Path("/").write_text(""))
    assert page.save("a.jpg", "Third.").status_code == 422 and len(page.get("history").json) == 2


@pytest.mark.parametrize(
    ("text", "replacement", "wanted"),
    [
        ("Snow on a snowman, and snow.", {"find": "snow", "to": "sand"}, "Sand on a snowman, and sand."),
        (
            "Snow on a snowman.",
            {"find": "snow", "to": "sand", "match_case": True, "whole_words": False},
            "Snow on a sandman.",
        ),
        ("A big dog, big.", {"find": "big", "to": ""}, "A dog,."),
        ("A (b) c.", {"find": "(b)", "to": r"\1 {}"}, r"A \1 {} c."),
        ("狗在雪地里。", {"find": "雪", "to": "沙"}, "狗在沙地里。"),
        ("Snow.", {"find": "snow", "to": ""}, "Snow."),
    ],
)
def test_a_replacement_takes_its_text_as_it_is_and_leaves_no_caption_empty(page, text, replacement, wanted):
    page.save("a.jpg", text)
    page.replace(**replacement)
    assert page.cards()["a.jpg"]["texts"] == [wanted]


def test_a_replacement_is_made_only_as_it_was_previewed(page, tmp_path):
    asked = {"replacement": {"find": "A", "to": "One"}, "query": {}}
    digest = page.post("replace/preview", json=asked).json["digest"]
    page.save("a.jpg", "A fox.")
    assert page.post("replace", json=asked | {"digest": digest}).status_code == 409
    assert list(read_edits(tmp_path / NAME)) == ["a.jpg"]


@pytest.mark.parametrize(
    ("name", "table", "wanted"),
    [
        ("t.csv", "image,caption\na.jpg,A dog.\na.jpg,Snow.\n", "a.jpg,A dog.,written,,\na.jpg,'=Sand.,written,,\n"),
        ("t.csv", "image,caption 1,caption 2\na.jpg,A dog.,Snow.\n", "a.jpg,A dog.,'=Sand.,written,,\n"),
        (
            "t.jsonl",
            '{"image": "a.jpg", "captions": ["A dog.", "Snow."]}',
            'a.jpg,"[""A dog."", ""=Sand.""]",written,,\n',
        ),
    ],
)
def test_a_correction_replaces_the_users_caption_in_training_and_export_and_leaves_the_file(
    tmp_path, name, table, wanted
):
    images = write_pictures(tmp_path / "images", "a.jpg")
    (file := tmp_path / name).write_text(table)
    page = Client(images, captions=file)
    page.save("a.jpg", "A dog.", "=Sand.")
    assert [item.captions for item in read_collection(images, file, edits=images / NAME).items] == [
        ["A dog.", "=Sand."]
    ]
    assert page.export("csv").decode().replace("\r", "").partition("\n")[2] == wanted
    assert b"Snow" not in page.export("json") and file.read_text() == table
    page.save("a.jpg", "", "")
    assert page.cards()["a.jpg"]["texts"] == ["A dog.", "Snow."] and not read_edits(images / NAME)


def test_a_correction_outlasts_an_export_to_sidecars_and_gives_way_to_later_words(page, tmp_path):
    def captions():
        return {item.name: item.captions for item in read_collection(tmp_path, edits=tmp_path / NAME).items}

    page.save("mine.jpg", "Corrected.")
    page.save("a.jpg", "First.")
    page.post("export", json={"format": "txt", "beside": True})
    assert (tmp_path / "mine.txt").read_text() == "Mine." and (tmp_path / "a.txt").read_text() == "First.\n"
    (page := Client(tmp_path / ".run")).save("a.jpg", "Second.")
    assert captions() == {"a.jpg": ["Second."], "b.tif": [], "c.jpg": [], "mine.jpg": ["Corrected."]}
    (tmp_path / "mine.txt").write_text("Mine, anew.")
    assert captions()["mine.jpg"] == Client(tmp_path).cards()["mine.jpg"]["texts"] == ["Mine, anew."]


def test_each_choice_of_training_keeps_the_settings_that_it_can():
    asked = {"captioner": "vlm", "instruction": "Be brief.", "described": 60, "seed": 3}
    assert settings_for("quick", asked) == {"captioner": "guided", "seed": 3}
    assert settings_for("thorough", asked) == {"instruction": "Be brief.", "seed": 3}
    assert settings_for("same", asked) == {"captioner": "vlm", "instruction": "Be brief.", "seed": 3}


def test_training_goes_on_in_an_unfinished_run_only_with_the_same_inputs(tmp_path):
    runs = Runs(Client(write_pictures(tmp_path / "photos", "a.jpg")).bench.source)
    (tmp_path / "photos-run-2").touch()
    names = [runs.begin(None, {}, inputs, resume=True).name for inputs in ("a", "a", "b")]
    assert names == ["photos-run-1", "photos-run-1", "photos-run-3"] and runs.latest() is None
    asked = runs.asked(FIXTURES / "released/regions")
    assert Request.of(settings_for("same", asked)).settings().regions == "regions.tsv"


def test_a_training_tells_of_its_progress_and_of_why_it_failed(page, tmp_path, monkeypatch):
    lines = (
        "Part 1 of 3: reading the images",
        "Reading: 3 of 9, 0:01:05 left",
    )
    (program := tmp_path / ".python").write_text(
        "#!/bin/sh\n" + "".join(f"echo {x} >&2\n" for x in lines) + "kill -9 $$"
    )
    program.chmod(0o700)
    monkeypatch.setattr("sys.executable", str(program))
    training = Training(page.bench.source, tmp_path / ".out", None, {}, pytest.fail)
    training._reader.join()
    state = training.state()
    assert state["part"] == lines[0] and state["step"] == {"label": "Reading", "done": 3, "total": 9, "left": 65}
    assert state["status"] == "failed" and "signal 9" in state["lines"][-1]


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


def test_training_again_learns_from_a_runs_review_with_no_image_read_again(run, scenes, tmp_path, monkeypatch):
    images = shutil.copytree(scenes.images, tmp_path / "images")
    page = Client(run, images)
    worst, second, *_ = page.waiting().values()
    written = map(json.loads, (run / "captions.jsonl").read_text().splitlines())
    assert worst["confidence"] == min(record["confidence"] for record in written) and len(worst["drafts"]) > 1
    page.save(worst["name"], "A red star on a black background,\nand a red star.")
    page.save(second["name"], second["drafts"][0], basis=second["drafts"][0])

    monkeypatch.delattr(Backbone, "embed_pixels")
    quick_train(images, scenes.captions, tmp_path / "second")
    assert json.loads((tmp_path / "second/metrics.json").read_text())["final_described"] == 32
    assert second["name"] not in (tmp_path / "second/held_out_captions.jsonl").read_text()
    assert worst["name"] not in (tmp_path / "second/captions.jsonl").read_text()


def test_a_run_with_no_review_file_is_reviewed_once_its_images_are_named(cli, tmp_path):
    run, images = shutil.copytree(FIXTURES / "released/regions", tmp_path / "run"), FIXTURES / "released/images"
    (run / "review.json").unlink()
    assert "give --images" in cli("review", run).err
    cards = Client(run, images, FIXTURES / "released/captions.jsonl", tmp_path / "e.jsonl").waiting()
    assert cards and cards["007.png"]["drafts"]


def test_a_folder_is_reviewed_and_trained_with_its_known_fields(cli, tmp_path, monkeypatch):
    write_pictures(tmp_path, "a.jpg", "b.jpg")
    (table := tmp_path / "records.csv").write_text("image,caption,place\na.jpg,A dog.,Elm\nb.jpg,,Oslo\n")
    sources = []
    monkeypatch.setattr("fewcap.review.server.serve", lambda find, *_: sources.append(find().source))
    assert cli("review", tmp_path, "--captions", table, "--context-column", "place").code == 0
    assert [item.context for item in sources[0].read().items] == [{"place": "Elm"}, {"place": "Oslo"}]
    assert "--context-column=place" in source_arguments(sources[0])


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
    assert (a["caption"], c) == ("A draft.", {"image": "c.jpg", "caption": "Mine.", "confidence": 1, "flags": []})
    assert b["caption"] == own[1]["caption"] and own[2]["caption"] != "Mine."
    assert (
        "names none of these images"
        in cli("caption", run, write_pictures(tmp_path / "other", "c.png"), "--edits", folder / NAME).err
    )
    assert "no such file" in cli("caption", run, folder, "--edits", tmp_path / NAME).err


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
    page = Client(tmp_path / "sub", edits=tmp_path / NAME)
    page.save("1.png", "Below.")
    assert read_edits(tmp_path / NAME) == {"1.png": Edit("Above."), "sub/1.png": Edit("Below.")}
    Client(tmp_path).undo()
    assert read_edits(tmp_path / NAME) == {"1.png": Edit("Above.")}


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
    for path, kind in (("", "text/html"), ("page/main.js", "text/javascript"), ("page/review.css", "text/css")):
        with page.get(path) as answer:
            assert answer.mimetype == kind
