"""`fewcap export`, read back by other programs: csv, openpyxl, COCO's tools and exiftool."""

import csv
import io
import json
import shutil
import sys
import zipfile
from types import SimpleNamespace

import numpy as np
import openpyxl
import pytest
import tifffile
from data.test_data import parquet, workbook
from data.test_folders import exiftool, needs_exiftool
from hypothesis import given
from hypothesis import strategies as st
from pictures import picture, write_pictures
from PIL import Image
from pycocotools.coco import COCO
from reviewing import save_edit

from fewcap.data.authorship.authors import Author
from fewcap.data.authorship.draft_files import write_drafts
from fewcap.data.authorship.drafts import Draft
from fewcap.data.authorship.edits import NAME, Edit
from fewcap.data.collection.reading import read_collection
from fewcap.data.collection.source import Source
from fewcap.data.formats.photos.xmp import read_xmp, with_description
from fewcap.data.formats.tables.columns import USUAL, Columns
from fewcap.runs.stored.draft_store import write_for_review

SIGNATURE = b"http://schemas.openxmlformats.org/package/2006/relationships/digital-signature/origin"
DRAFTS = {name: Draft(f"=Draft; of {name}", 0.25) for name in ("b.jpg", "c.png", "d.webp", "sub/e.tif")}
TABLE = [("id", "file", "caption", "note"), ("007", "d.webp", "#N/A", "x, y"), ("8", "a.jpg", "Mine, café.", "")]
TABLE += [("9", "gone.jpg", "Lost.", ""), ("10", "b.jpg", "", " z"), ("11", "c.png", "", "")]
WANTED = {
    "a.jpg": ("Mine, café.", "written"),
    "b.jpg": ("-5 °C, typed.", "written"),
    "c.png": ("Accepted.", "accepted"),
    "d.webp": ("=Draft; of d.webp", "model"),
    "sub/e.tif": ("=Draft; of sub/e.tif", "model"),
}
PEOPLES = {name: ([text], source == "accepted") for name, (text, source) in WANTED.items() if source != "model"}


def as_csv(rows, delimiter=","):
    csv.writer(file := io.StringIO(), delimiter=delimiter).writerows(rows)
    return file.getvalue().encode()


@pytest.fixture
def job(tmp_path, cli):
    """The part of a run that an export reads, with edits that were made since."""
    folder, run = write_pictures(tmp_path / "images", *WANTED), tmp_path / "run"
    run.mkdir()
    (run / "run.json").touch()
    write_drafts(run / "captions.jsonl", DRAFTS)
    save_edit(folder / NAME, "b.jpg", Edit("-5 °C, typed."))
    save_edit(folder / NAME, "c.png", Edit("Accepted.", True))

    def start(name="mine.csv", data=None, columns=USUAL):
        if name:
            (tmp_path / name).write_bytes(data or as_csv(TABLE))
        write_for_review(run, Source.of(folder, name and tmp_path / name, columns, None), DRAFTS)

    def export(name, *flags):
        result = cli("export", run, *(["--out", tmp_path / name] if name else []), *flags)
        assert result.code == 0, result.err
        return tmp_path / name

    def trained_on(captions=None):
        return {i.name: (i.captions, i.accepted) for i in read_collection(folder, captions).items if i.captions}

    start()
    return SimpleNamespace(folder=folder, run=run, start=start, export=export, trained_on=trained_on)


def rows_of(path, delimiter=","):
    return list(csv.reader(io.StringIO(path.read_bytes().decode("utf-8-sig"), newline=""), delimiter=delimiter))


@pytest.mark.parametrize(("delimiter", "encoding"), [(",", "utf-8"), (";", "cp1252"), ("\t", "utf-16")])
def test_a_csv_file_comes_back_with_its_rows_filled(job, delimiter, encoding):
    job.start("mine.csv", data := ('Our "photos"\r\n' + as_csv(TABLE, delimiter).decode()).encode(encoding))
    assert rows_of(job.export("out.csv"), delimiter) == [
        ['Our "photos"'],
        [*TABLE[0], "source", "confidence", "flags"],
        ["007", "d.webp", "'=Draft; of d.webp", "x, y", "model", "0.25", ""],
        [*TABLE[2], "written", "", ""],
        [*TABLE[3], "written", "", ""],
        ["10", "b.jpg", "'-5 °C, typed.", " z", "written", "", ""],
        ["11", "c.png", "Accepted.", "", "accepted", "", ""],
        ["", "sub/e.tif", "'=Draft; of sub/e.tif", "", "model", "0.25", ""],
    ]
    assert (job.folder.parent / "mine.csv").read_bytes() == data


SOURCES = {
    "mine.csv": as_csv(TABLE),
    "headless.csv": as_csv(row[1:3] for row in TABLE[1:]),
    "prefixed.csv": as_csv([TABLE[0], *((row[0], f"scans/{row[1]}", *row[2:]) for row in TABLE[1:])]),
    "own source.csv": as_csv([(*TABLE[0][:3], "Source"), *TABLE[1:]]),
    "mine.xlsx": workbook(TABLE),
    "headless.xlsx": workbook([row[1:3] for row in TABLE[1:]]),
    "sheets.xlsx": workbook(TABLE[:3], [("Text", "Image"), *(row[2:0:-1] for row in TABLE[3:])]),
    "mine.parquet": parquet([dict(zip(TABLE[0], row, strict=True)) for row in TABLE[1:]]),
    "mapping.json": json.dumps({"a.jpg": "Mine, café."}).encode(),
}


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "jsonl", "json"])
@pytest.mark.parametrize("source", SOURCES)
def test_training_on_an_export_takes_only_peoples_captions_and_a_second_export_is_the_same(job, source, suffix):
    job.start(source, SOURCES[source])
    first = job.export(f"first.{suffix}")
    (job.folder / NAME).unlink()
    assert job.trained_on(first) == PEOPLES
    job.start(first.name, first.read_bytes())
    records = map(json.loads, job.export("all.jsonl").read_text().splitlines())
    assert {record["image"]: (record["caption"], record["source"]) for record in records} == WANTED
    if suffix == "csv":
        assert job.export("second.csv").read_bytes() == first.read_bytes()


def test_a_folders_own_table_comes_back_as_it_was_spelt_and_is_never_replaced(job, cli):
    job.start(None)
    (table := job.folder / "metadata.csv").write_text("file;text;price\na.jpg;Mine;1,50\n")
    save_edit(job.folder / NAME, "b.jpg", Edit("A sign,=1+1"))
    wanted = b'file;text;price;source;confidence;flags\na.jpg;Mine;1,50;written;;\nb.jpg;"A sign,=1+1";;written;;\n'
    assert job.export("out.csv").read_bytes().startswith(wanted)
    assert "never written over" in cli("export", job.run, "--out", table).err


def test_a_column_of_the_users_called_source_is_left_alone(job):
    job.start("mine.csv", SOURCES["own source.csv"])
    header, first, *_ = rows_of(job.export("out.csv"))
    assert header[3:] == ["Source", "fewcap_source", "fewcap_confidence", "fewcap_flags"]
    assert first[3:] == ["x, y", "model", "0.25", ""]


def test_a_workbook_keeps_its_other_sheets_formulas_and_styles_and_runs_none_of_our_text(job):
    def change(sheet):
        sheet["A3"], sheet["D3"], sheet["D5"], sheet["A1"].font = (
            8,
            "=A3*2",
            "tile_x1024_y",
            openpyxl.styles.Font(b=True),
        )
        sheet.merge_cells("C5:C6")

    job.start("mine.xlsx", workbook([["Notes"]], TABLE, change=change))
    *_, notes, sheet = openpyxl.load_workbook(job.export("out.xlsx")).worksheets
    assert notes["A1"].value == "Notes" and sheet["A1"].font.b and (sheet["A2"].value, sheet["A3"].value) == ("007", 8)
    assert [cell.coordinate for row in sheet.iter_rows() for cell in row if cell.data_type == "f"] == ["D3"]
    assert [cell.value for cell in sheet["C"][4:]] == ["-5 °C, typed.", "Accepted.", "=Draft; of sub/e.tif"]
    assert [cell.value for cell in sheet[2][4:]] == ["model", 0.25, None] and sheet["D5"].value == "tile_x1024_y"


def test_a_workbooks_text_stays_text_in_a_csv_file(job):
    job.start("mine.xlsx", workbook([(*TABLE[0], "n"), ("1", "a.jpg", "+ a dog", "@me", -5)]))
    assert rows_of(job.export("out.csv"))[1][:5] == ["1", "a.jpg", "'+ a dog", "'@me", "-5"]


def test_coco_keeps_its_ids_and_loads_in_cocos_own_tools(job):
    images = [{"id": 2, "file_name": "a.jpg", "place": "Ohio"}, {"id": 1, "file_name": "gone.jpg"}]
    document = {"images": images, "annotations": [{"image_id": 2, "caption": "Mine, café."}]}
    job.start("coco.json", json.dumps(document).encode(), Columns(context=("place",)))
    coco = COCO(job.export("out.json"))
    assert (
        coco.imgs[2] == {"id": 2, "file_name": "a.jpg", "place": "Ohio", "width": 48, "height": 32}
        and 1 not in coco.imgs
    )
    assert {coco.imgs[a["image_id"]]["file_name"]: (a["caption"], a["source"]) for a in coco.anns.values()} == WANTED


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--out mine.csv", "never written over"),
        ("--out link.csv", "never written over"),
        ("--out a.pdf", "must end in"),
        ("", "give --out"),
        ("--out a.xmp", "--xmp with a folder"),
        ("--out a.csv --edits none", "no such file"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_lost(job, cli, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "link.csv").symlink_to("mine.csv")
    result = cli("export", job.run, *arguments.split())
    assert result.code == 2 and message in result.err and (tmp_path / "mine.csv").read_bytes() == as_csv(TABLE)


@pytest.mark.parametrize("flags", [["--out", "images"], ["--out", "images", "--xmp"], ["--embed"]], ids=str)
def test_what_is_written_beside_or_into_images_keeps_its_author_and_follows_corrections(
    job, tmp_path, monkeypatch, flags
):
    monkeypatch.chdir(tmp_path)
    job.export("", *flags)
    job.start(None)
    save_edit(job.folder / NAME, "b.jpg", Edit("Corrected."))
    job.export("", *flags)
    (job.folder / NAME).unlink()
    job.export("", *flags)
    assert job.trained_on() == PEOPLES | {"b.jpg": (["Corrected."], False)}


def test_a_persons_sidecars_are_kept_and_only_their_lines_count(job, cli):
    (job.folder / "d.caption").write_text("Theirs.")
    job.export("images")
    with (job.folder / "sub/e.txt").open("a") as file:
        file.write("My line.\n")
    job.export("images")
    assert (
        not (job.folder / "d.txt").exists()
        and (job.folder / "sub/e.txt").read_text() == "=Draft; of sub/e.tif\nMy line.\n"
    )
    assert job.trained_on() == PEOPLES | {"d.webp": (["Theirs."], False), "sub/e.tif": (["My line."], False)}


@pytest.mark.parametrize("references", ["images", "out.csv", "out.json"])
def test_score_takes_only_peoples_captions_as_references(job, cli, tmp_path, references):
    candidates = {name: text if source == "written" else "Quite other words" for name, (text, source) in WANTED.items()}
    (tmp_path / "c.json").write_text(json.dumps(candidates))
    result = cli("score", tmp_path / "c.json", job.export(references), "--json")
    assert json.loads(result.out)["ROUGE-L"] == 100 and "3 images have only fewcap's own" in result.err
    assert "no caption that a person wrote" in cli("score", tmp_path / "c.json", job.run / "captions.jsonl").err


def tags(*paths):
    found = json.loads(
        exiftool("-j", "-r", "-Description", "-Rating", "-ImageDescription", "-Caption-Abstract", *paths)
    )
    return {record.pop("SourceFile").rpartition("/")[2]: record for record in found}


@needs_exiftool
def test_exiftool_reads_the_xmp_sidecars_with_what_they_held(job):
    exiftool("-XMP:Rating=4", job.folder / "d.webp.xmp")
    exiftool("-XMP:Description=Theirs.", job.folder / "sub/e.xmp")
    assert tags("-ext", "xmp", job.export("images", "--xmp")) == {
        **{f"{name[0]}.xmp": {"Description": WANTED[name][0]} for name in PEOPLES},
        "d.webp.xmp": {"Description": WANTED["d.webp"][0], "Rating": 4},
        "e.xmp": {"Description": "Theirs."},
    }


@needs_exiftool
def test_exiftool_reads_what_is_embedded_and_no_pixel_or_persons_description_changes(job):
    exiftool("-overwrite_original", "-XMP:Rating=4", "-ImageDescription=SONY DSC", job.folder / "b.jpg")
    exiftool("-overwrite_original", "-IPTC:Caption-Abstract=Theirs.", job.folder / "a.jpg")
    (job.folder / "c.png").chmod(0o600)
    before = shutil.copytree(job.folder, job.folder.parent / "before")
    job.export("", "--embed")
    found = tags(job.folder)
    assert found.pop("b.jpg") == {"Description": WANTED["b.jpg"][0], "Rating": 4, "ImageDescription": ""}
    assert [found[name.rpartition("/")[2]] for name in list(WANTED)[2:]] == [
        {"Description": t} for t, _ in list(WANTED.values())[2:]
    ]
    assert (job.folder / "a.jpg").read_bytes() == (before / "a.jpg").read_bytes()
    assert (job.folder / "b.jpg").read_bytes().endswith((before / "b.jpg").read_bytes().partition(b"\xff\xda")[2])
    assert all(Image.open(job.folder / name).tobytes() == Image.open(before / name).tobytes() for name in WANTED)
    assert (job.folder / "c.png").stat().st_mode & 0o777 == 0o600

    exiftool("-overwrite_original", "-Description=Corrected in a catalogue.", job.folder / "d.webp")
    job.export("", "--embed")
    assert job.trained_on()["d.webp"] == (["Corrected in a catalogue."], False)
    assert ["d.webp", "Corrected in a catalogue."] in [row[1:3] for row in rows_of(job.export("after.csv"))]


def test_a_file_that_cannot_take_a_description_is_named_and_left(job, cli, monkeypatch):
    tifffile.imwrite(job.folder / "sub/e.tif", np.asarray(picture(0)).transpose(2, 0, 1), photometric="minisblack")
    picture(0).save(job.folder / "d.webp", "BMP")
    before = [(job.folder / name).read_bytes() for name in ("d.webp", "sub/e.tif")]
    assert cli("export", job.run, "--embed").err.count("Left 1 image unchanged") == 2
    assert [(job.folder / name).read_bytes() for name in ("d.webp", "sub/e.tif")] == before
    monkeypatch.setitem(sys.modules, "pyexiv2", None)
    assert "fewcap[embed]" in cli("export", job.run, "--embed").err


@given(st.text("a <>&\"']é😀\n", max_size=10).map(lambda text: f"x{text}x"), st.sampled_from(Author))
def test_any_text_comes_back_from_xmp_however_often_it_is_replaced(text, author):
    first = with_description(None, text, author, 0.5)
    again = with_description(with_description(first, "Other.", Author.MODEL, None), text, author, 0.5)
    assert again == first and (read_xmp(again).texts, read_xmp(again).author_of(text)) == ([text], author)


def test_a_real_runs_export_has_its_drafts_and_captions_images_that_came_since(cli, own_run, tmp_path):
    run, folder = own_run, (tmp_path / "images").rename(tmp_path / "moved")
    shutil.copy(folder / "040.png", folder / "new.png")
    result = cli("export", run, "--images", folder, "--out", tmp_path / "all.jsonl")
    assert result.out == "71 images: 40 written by a person, 0 accepted and 31 the model's\n"
    found = {record["image"]: record for record in map(json.loads, (tmp_path / "all.jsonl").read_text().splitlines())}
    for draft in map(json.loads, (run / "captions.jsonl").read_text().splitlines()):
        assert draft.items() <= found[draft["image"]].items()
    assert found["new.png"]["caption"] == found["040.png"]["caption"] and found["069.png"]["split"] == "test"


def test_a_workbook_that_cannot_be_kept_is_refused_and_plain_gives_its_values(job, cli, tmp_path):
    link = b'<Relationship Id="s" Target="origin.sigs" Type="%s"/></Relationships>' % SIGNATURE
    with zipfile.ZipFile(io.BytesIO(workbook(TABLE))) as old, zipfile.ZipFile(data := io.BytesIO(), "w") as new:
        new.writestr("origin.sigs", "")
        for name in old.namelist():
            new.writestr(
                name, old.read(name).replace(b"</Relationships>", link) if name == "_rels/.rels" else old.read(name)
            )
    job.start("mine.xlsx", data.getvalue())
    assert "--plain" in cli("export", job.run, "--out", tmp_path / "out.xlsx").err
    rows = list(openpyxl.load_workbook(job.export("out.xlsx", "--plain")).active.values)
    assert rows[1][:3] == ("007", "d.webp", "=Draft; of d.webp")
