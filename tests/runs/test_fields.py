"""Several fields in one run, from a shop's table to every way out."""

import csv
import json
import re
import shutil
import subprocess
import sys
import time
from contextlib import closing
from types import SimpleNamespace

import openpyxl
import pytest
from conftest import BACKBONE, quick_train
from data.test_folders import exiftool, needs_exiftool
from PIL import Image
from reviewing import Client
from stand_in_endpoint import images_of, stand_in, text_of

import fewcap
from fewcap import Draft, FewcapError
from fewcap.data.authorship.draft_files import read_drafts
from fewcap.data.collection.source import Source
from fewcap.data.formats.tables.columns import Columns
from fewcap.model.fields.schema import Schema
from fewcap.review.rows import id_of
from fewcap.service.app import make_app
from fewcap.service.batcher import Batcher

FIELDS = ["Name", "Colour", "Tags"]
FLAGS = [f"--field={name}" for name in FIELDS]
QUICK = ["--preset", "debug", "--backbone", BACKBONE]
NAMED, COLOURED, EMPTY = "024.png", "025.png", "026.png"


def read(path):
    with path.open(newline="", encoding="utf-8-sig") as file:
        return {row["Images"]: row for row in csv.DictReader(file)}


def write(path, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        (writer := csv.DictWriter(file, list(next(iter(rows.values()))))).writeheader()
        writer.writerows(rows.values())
    return path


def make_shop(folder, scenes):
    """24 whole rows, one with only a name, one with only a colour, and six empty ones."""
    (images := folder / "images").mkdir()
    rows = {}
    for number, name in enumerate(list(scenes.truth)[:32]):
        shutil.copy(scenes.images / name, images)
        _, colour, shape, _, _, ground, _ = scenes.truth[name].split()
        cells = {"Name": f"{colour} {shape} print on {ground} paper".capitalize(), "Colour": colour.title()}
        cells["Tags"] = "; ".join(sorted([shape, ground, "print"]))
        kept = FIELDS if number < 24 else {NAMED: ["Name"], COLOURED: ["Colour"]}.get(name, [])
        rows[name] = {"SKU": f"P-{number}", **{key: cells[key] * (key in kept) for key in cells}, "Images": name}
    return SimpleNamespace(images=images, table=write(folder / "products.csv", rows), rows=rows, run=folder / "run")


@pytest.fixture(scope="session")
def trained_shop(scenes, tmp_path_factory):
    shop = make_shop(tmp_path_factory.mktemp("shop"), scenes)
    quick_train(shop.images, shop.table, shop.run, field=FIELDS, max_characters={"name": 40}, suffix={"Tags": "; sale"})
    return shop


@pytest.fixture
def shop(trained_shop, tmp_path):
    """A copy, which a test may change."""
    folder = shutil.copytree(old := trained_shop.run.parent, tmp_path / "shop")
    for file in folder.rglob("review.json"):
        file.write_text(file.read_text().replace(str(old), str(folder)))
    return SimpleNamespace(
        images=folder / "images", table=folder / "products.csv", rows=trained_shop.rows, run=folder / "run"
    )


def colours_in(text, shop):
    return {row["Colour"].lower() for row in shop.rows.values()} & set(text.lower().split())


def test_each_column_is_filled_in_its_own_way_and_people_keep_their_cells(shop, cli, tmp_path):
    result = cli("export", shop.run, "--out", tmp_path / "filled.csv")
    assert result.out.startswith("96 cells: 74 written by a person, 0 accepted and 22 the model's")
    rows = read(tmp_path / "filled.csv")
    choices = {row["Colour"] for row in shop.rows.values()} - {""}
    tags = {tag for row in shop.rows.values() for tag in row["Tags"].split("; ")}
    for name, row in rows.items():
        for column, cell in shop.rows[name].items():
            assert row[column] == cell or not cell
            if column in FIELDS:
                assert row[f"{column}_source"] == ("written" if cell else "model")
                assert bool(row[f"{column}_confidence"]) != bool(cell) and f"{column}_flags" in row
        assert row["Colour"] in choices and colours_in(row["Name"], shop) <= {row["Colour"].lower()}
        if row["Tags_source"] == "model":
            *drafted, last = row["Tags"].split("; ")
            assert last == "sale" and len(set(drafted)) == 3 and drafted == sorted(drafted) and tags >= set(drafted)
        assert len(row["Name"]) <= 40 or row["Name_source"] == "written"
    assert rows[NAMED]["Name"].startswith(rows[NAMED]["Colour"])
    report = (shop.run / "report.html").read_text()
    assert all(measure in report for measure in ("% right", "F1", "CIDEr-D")) and 'href="name/report.html"' in report


@pytest.mark.parametrize("suffix", [".csv", ".xlsx", ".jsonl", ".json"])
def test_an_export_is_read_again_without_its_drafts(shop, cli, tmp_path, suffix):
    cli("export", shop.run, "--out", out := tmp_path / f"filled{suffix}")
    first, again = (cli("inspect", shop.images, "--captions", file, *FLAGS, "--json") for file in (shop.table, out))
    assert json.loads(first.out)["fields"] == json.loads(again.out)["fields"]
    alone = cli("inspect", shop.images, "--captions", out, "--caption-column", "Name", "--json")
    assert len(json.loads(alone.out)["described"]) == 25


def test_a_corrected_choice_is_the_persons_and_the_title_follows_it(shop, cli, tmp_path):
    cli("export", shop.run, "--out", first := tmp_path / "first.csv")
    rows = read(first)
    name = next(name for name, row in rows.items() if row["Name_source"] == "model" and colours_in(row["Name"], shop))
    rows[name]["Colour"] = "Teal"
    rows[EMPTY if name != EMPTY else "027.png"]["Tags"] = ""
    cli("export", shop.run, "--captions", write(first, rows), "--out", second := tmp_path / "second.csv")
    again = read(second)
    assert list(again[name]) == list(rows[name]) and again[name]["Colour_source"] == "written"
    assert "teal" in again[name]["Name"].lower() and not colours_in(again[name]["Name"], shop)
    assert again[name]["Name_source"] == "model" and sum(not row["Tags"] for row in again.values()) == 1
    cli("export", shop.run, "--out", third := tmp_path / "third.csv")
    assert read(third)[name]["Colour"] == "Teal"


def test_a_correction_to_an_earlier_draft_is_kept(shop, cli, tmp_path):
    Source.of(shop.images, None, Columns(), None).for_field("Colour").open_record().add_drafts(
        {EMPTY: Draft("Teal", 1e-4)}
    )
    cli("export", shop.run, "--out", first := tmp_path / "first.csv")
    (rows := read(first))[EMPTY]["Colour"] = "Teal"
    cli("export", shop.run, "--captions", write(first, rows), "--out", second := tmp_path / "second.csv")
    assert (read(second)[EMPTY]["Colour"], read(second)[EMPTY]["Colour_source"]) == ("Teal", "accepted")


def test_a_workbook_and_new_images_get_one_row_each(shop, scenes, cli, tmp_path):
    book = openpyxl.Workbook()
    for row in [["Images", *FIELDS], *([row[key] for key in ("Images", *FIELDS)] for row in shop.rows.values())]:
        book.active.append(row)
    book.save(table := tmp_path / "products.xlsx")
    shutil.copy(scenes.images / "040.png", shop.images)
    [new] = fewcap.update(shop.run).new.values()
    assert list(new.fields) == FIELDS and '"040.png"' in (shop.run / "captions.jsonl").read_text()
    assert cli("export", shop.run, "--captions", table, "--out", tmp_path / "filled.xlsx").code == 0
    header, *rows = openpyxl.load_workbook(tmp_path / "filled.xlsx").active.values
    assert (
        len(rows) == 33 and len(header) == 13 and rows[-1][:4] == ("040.png", *(d.caption for d in new.fields.values()))
    )


def test_only_the_first_row_of_a_shopify_product_is_filled(shop, cli, tmp_path):
    rows = {name: {"Handle": row["SKU"], **row} for name, row in shop.rows.items()}
    rows["027.png"]["Handle"] = rows[EMPTY]["Handle"]
    cli("export", shop.run, "--captions", write(tmp_path / "shopify.csv", rows), "--out", out := tmp_path / "out.csv")
    assert [bool(row["Name"]) for row in read(out).values()] == [name != "027.png" for name in rows]


def test_sidecars_take_one_field(shop, cli, tmp_path):
    assert "one field's folder" in cli("export", shop.run, "--out", tmp_path / "texts").err
    assert cli("export", shop.run / "colour", "--out", tmp_path / "texts").code == 0
    assert (tmp_path / "texts/000.txt").read_text().strip() == shop.rows["000.png"]["Colour"]


def test_a_loaded_model_gives_the_runs_drafts_and_keeps_a_given_cell(trained_shop, cli, tmp_path):
    shop = trained_shop
    fewcap.load(shop.run).save_pretrained(tmp_path / "saved")
    model, image = fewcap.Model.from_pretrained(tmp_path / "saved"), shop.images / EMPTY
    draft, teal = model.draft([image, image], [{}, {"colour": "Teal"}])
    stored = {name: read_drafts(shop.run / name.lower() / "captions.jsonl")[EMPTY].caption for name in FIELDS}
    assert {name: one.caption for name, one in draft.fields.items()} == stored and draft.caption == stored["Name"]
    assert teal.fields["Colour"].caption == "Teal" and not colours_in(teal.caption, shop)
    assert model.explain(image).caption == draft.caption
    assert fewcap.load(shop.run, forbid=["print"]).draft([image])[0].fields["Tags"].caption.count("print") == 0
    with closing(Batcher(model)) as batcher:
        client = make_app(batcher, model.context_columns, 10**6, None).test_client()
        served = client.post("/caption?Colour=Teal", data=image.read_bytes()).json["fields"]
    assert (served["Name"]["caption"], served["Colour"]["written_by"]) == (teal.caption, "given")
    assert cli("caption", shop.run, shop.images, "--captions", shop.table, "--out", tmp_path / "out.csv").code == 0
    with (tmp_path / "out.csv").open(encoding="utf-8-sig") as file:
        rows = {row["image"]: row for row in csv.DictReader(file)}
    assert {name: rows[EMPTY][name] for name in FIELDS} == stored
    assert [rows[COLOURED][f"{name}_source"] for name in FIELDS] == ["model", "written", "model"]


def test_a_large_model_fills_a_row_in_one_request(scenes, tmp_path, monkeypatch):
    def decide(body):
        colour = "Mauve" if len(server.requests) == 1 else "green"
        return f"```json\n{json.dumps(record | {'Colour': colour})}\n```"

    shop, record = make_shop(tmp_path, scenes), {"name": "Red lighthouse print", "Tags": ["Print", "coast"]}
    monkeypatch.setenv("FEWCAP_CONCURRENCY", "1")
    with stand_in(decide) as server:
        asking = {"endpoint": server.url, "endpoint_model": "big"}
        quick_train(shop.images, shop.table, shop.run, field=FIELDS, max_words={"Name": 6}, **asking)
        assert len(server.requests) == 8 and len(images_of(server.requests[0])) == 13
        assert re.search(r"at most 6 words.\n.*exactly one of .*\n.*about 3 tags", text_of(server.requests[0]))
        assert (
            sum(
                shop.rows[NAMED]["Name"] in text_of(body).partition("This image's record: ")[2]
                for body in server.requests
            )
            == 1
        )
        [new] = fewcap.load(shop.run, **asking).draft([scenes.images / "040.png"])
        assert len(server.requests) == 9
    assert [one.caption for one in new.fields.values()] == ["Green lighthouse print", "Green", "coast; print"]
    assert {one.written_by for one in new.fields.values()} == {"large model"}
    colours = read_drafts(shop.run / "colour/captions.jsonl")
    assert [one.written_by for one in colours.values() if one.unanswered] == ["classifier"]
    assert shop.rows[NAMED]["Name"].startswith(colours[NAMED].caption)


def test_hidden_and_test_cells_reach_nothing(scenes, tmp_path):
    shop, drafts = make_shop(tmp_path, scenes), []
    for out, secret in ((tmp_path / "first", "Red"), (tmp_path / "second", "Blue")):
        rows = {name: row | {"split": "train"} for name, row in shop.rows.items()}
        rows[EMPTY] |= {"Colour": secret, "Tags": secret.lower(), "split": "test"}
        if drafts:
            seen = json.loads((tmp_path / "first/fields.json").read_text())["rows"]
            rows |= {n: row | {"Colour": "Blue"} for n, row in rows.items() if row["Colour"] and n not in seen}
        quick_train(shop.images, write(shop.table, rows), out, field=FIELDS[1:], described=12)
        drafts.append([file.read_text() for file in sorted(out.rglob("*captions.jsonl"))])
    assert drafts[0] == drafts[1] and len(drafts[0]) == 7


def test_a_stopped_run_goes_on_and_a_changed_one_is_refused(shop, cli):
    command = ["train", shop.images, "--captions", shop.table, "--out", shop.run, *QUICK, *FLAGS]
    command += ["--max-characters", "Name=40", "--suffix", "Tags=; sale"]
    before = (shop.run / "captions.jsonl").read_text()
    for name in ("metrics.json", "captions.jsonl", "tags/metrics.json"):
        (shop.run / name).unlink()
    result = cli(*command)
    assert "Field 2 of 3: Tags" in result.err and "Field 3" not in result.err and "% right" in result.out
    assert (shop.run / "captions.jsonl").read_text() == before
    assert "other fields, settings or cells" in cli(*command, "--seed", 1).err
    assert "several fields" in cli("train", shop.images, "--captions", shop.table, "--out", shop.run).err


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--caption-column", "Name", "--caption-column", "Tags"], "give --field Name --field Tags"),
        (["--caption-column", "Name", "--caption-column", "Colour"], "differ in kind"),
        (["--field", "Name", "--caption-column", "Tags"], "not both"),
        (["--field", "Name", "--field", "name"], "another column"),
        (["--field", "Colour=list"], "unknown kind of field 'list'"),
        (["--field", "Size"], "Size"),
        (["--field", "Colour", "--context-column", "colour"], "both a --field and"),
        (["--field", "Colour", "--prefix", "Colour=Dark"], "no --prefix"),
        (["--field", "Name", "--max-words", "Title=3"], "'Title=3'"),
    ],
)
def test_a_mistake_is_named_before_any_work(trained_shop, cli, tmp_path, flags, cause):
    result = cli(
        "train", trained_shop.images, "--captions", trained_shop.table, "--out", tmp_path / "run", *QUICK, *flags
    )
    assert result.code == 2 and cause in result.err and not (tmp_path / "run/fields.json").exists()


def test_drafts_of_an_unnamed_column_are_refused(trained_shop, tmp_path):
    rows = {name: row | {"source": "model", "confidence": 0.5} for name, row in trained_shop.rows.items()}
    with pytest.raises(FewcapError, match="does not say in which column"):
        quick_train(trained_shop.images, write(tmp_path / "old.csv", rows), tmp_path / "run", field=FIELDS)


def test_inspect_shows_the_kinds_and_the_context(trained_shop, cli):
    flags = ["--field", "Name", "--field", "Colour=tags", "--field", "Tags", "--context-column", "SKU"]
    lines = cli("inspect", trained_shop.images, "--captions", trained_shop.table, *flags).out.splitlines()
    assert lines[0] == "Name: free text. 25 filled, 7 empty" and lines[4].startswith("Colour: about 1 of 8 tags")
    assert "separated by '; '" in lines[8] and "Context from SKU, for 32 images: P-0, P-1, P-2 and 29 more" in lines


@needs_exiftool
@pytest.mark.parametrize("flags", [["--embed"], ["--xmp", "--out"]])
def test_a_photos_own_fields_are_read_and_filled(trained_shop, cli, tmp_path, flags):
    (photos := tmp_path / "photos").mkdir()
    for name in list(trained_shop.rows)[18:27]:
        Image.open(trained_shop.images / name).save(photos / f"{name[:3]}.jpg")
    exiftool(
        "-overwrite_original",
        "-XMP:Headline=Prints",
        "-XMP:Subject=Paris, France",
        "-XMP:Subject=art",
        *sorted(photos.iterdir())[:6],
    )
    fields = ["--field", "headline=choice", "--field", "keywords"]
    result = cli("train", photos, "--out", tmp_path / "run", *QUICK, *fields)
    assert result.code == 0 and "warning" not in result.err
    assert cli("export", tmp_path / "run", *flags, *[photos][: len(flags) - 1]).code == 0
    [found] = json.loads(exiftool("-json", "-XMP:all", photos / ("026.jpg" if len(flags) == 1 else "026.xmp")))
    assert (found["Headline"], sorted(found["Subject"])) == (
        "Prints",
        ["Paris, France", "art"],
    ) and "Description" not in found
    assert "6 filled, 3 empty" in cli("inspect", photos, *fields).out.splitlines()[4]


def test_each_field_has_its_own_audit(shop, cli, tmp_path):
    result = cli("audit", shop.run, "--count", 4)
    assert result.code == 0 and [line for line in result.out.splitlines() if line.endswith(":")] == [
        f"{n}:" for n in FIELDS
    ]
    with (file := shop.run / "tags/audit.csv").open(encoding="utf-8-sig") as lines:
        marked = {row["image"]: row | {"mark": "wrong"} for row in csv.DictReader(lines)}
    write(file, marked)
    cli("export", shop.run, "--out", tmp_path / "filled.csv")
    rows = read(tmp_path / "filled.csv")
    assert {name for name, row in rows.items() if not row["Tags"]} == marked.keys() and len(marked) == 4
    assert all(row["Name"] and row["Colour"] for row in rows.values())
    assert (
        "name: needs a marked sample" in cli("export", shop.run, "--out", tmp_path / "b.csv", "--max-error", "20%").err
    )
    assert "--field=Colour=choice" in (shop.run / "name/report.html").read_text()


def test_on_the_page_a_title_follows_a_new_colour_and_training_keeps_the_fields(shop, cli, monkeypatch):
    def train_here(command, **options):
        assert cli(*command[command.index("train") :]).code == 0
        return popen([sys.executable, "-c", ""], **options)

    page, popen = Client(shop.run / "colour"), subprocess.Popen
    state = page.get("state").json
    assert (state["field"]["kind"], len(state["field"]["values"]), state["run"]["measure"]) == ("choice", 8, "% right")
    page.save(EMPTY, "Teal")
    assert "Teal" in page.get("state").json["field"]["values"] and page.get("report").status_code == 200
    page.get("../field-1/").close()
    card = page.get(f"../field-1/cards/{id_of(EMPTY)}").json
    assert card["texts"][0].startswith("Teal") and ["Colour", "Teal"] in card["context"] and card["source"] == "draft"
    assert page.get("../field-1/state").json["rules"]["max_characters"] == 40
    assert len(page.post("audit", json={"run": "run", "draw": 3}).json["sample"]) == 3
    assert b"Name_source" in (table := page.export("csv")) and b"Teal" in table and b"Tags_flags" in table

    monkeypatch.setattr(
        "fewcap.review.training.subprocess", SimpleNamespace(**vars(subprocess) | {"Popen": train_here})
    )
    assert page.post("train", json={"kind": "quick"}).status_code == 200
    while page.get("state").json["training"]["status"] == "running":
        time.sleep(0.02)
    assert [page.get(f"../field-{n}/state").json["run"]["name"] for n in (1, 2, 3)] == ["run-2"] * 3
    before, after = (Schema.load(shop.run.with_name(name)).fields for name in ("run", "run-2"))
    assert [one.rules for one in before] == [one.rules for one in after] and "Teal" in after[1].values
    assert "after" in json.loads((shop.run.with_name("run-2") / "name/metrics.json").read_text())


def test_the_rules_flags_reach_a_run_of_one_column_and_its_requests(trained_shop, cli, tmp_path):
    command = ["train", trained_shop.images, "--captions", trained_shop.table, "--caption-column", "Name", *QUICK]
    rules = ["--max-characters", 50, "--max-words", 9, "--prefix", "a=b", "--suffix", "!"]
    with stand_in() as server:
        result = cli(
            *command, *rules, "--out", tmp_path, "--show-request", "--endpoint", server.url, "--endpoint-model", "big"
        )
    assert "Write at most 45 characters and 7 words." in result.out and not server.requests
