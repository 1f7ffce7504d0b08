import csv
import json
import re
import shlex
import shutil
from dataclasses import asdict
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import pytest
import typer
from conftest import BACKBONE, resolve
from stand_in_endpoint import stand_in, text_of

import fewcap
from fewcap import FewcapError
from fewcap.cli.main import app
from fewcap.settings import registry
from fewcap.settings.registry import METHODS

PROJECT = Path(__file__).parents[2]
FLAGS = {"preset", "method", "captioner", "backbone", "seed", "described", "validation", "words", "corpus", "regions"}
FLAGS |= {"bands", "context", "instruction", "names", "forbid", "large_model"}
FLAGS |= {"max_characters", "max_words", "prefix", "suffix"}


@pytest.mark.parametrize("captioner", ["guided", "aoanet"])
def test_the_settings_page_gives_every_setting_and_its_default(captioner):
    page = (PROJECT / "docs/settings.md").read_text("utf-8")
    rows = re.findall(r"^\| `([\w.]+)` \| `(.+?)` \| (?:`(.+?)` )?\|", page, re.MULTILINE)
    wanted = {}
    for name, value in asdict(resolve("cpu", None, {"captioner": captioner})).items():
        wanted |= {f"{name}.{key}": inner for key, inner in value.items()} if isinstance(value, dict) else {name: value}
    found = {name: json.loads((captioner == "aoanet" and other) or guided) for name, guided, other in rows}
    assert found == {name: value for name, value in wanted.items() if name not in FLAGS}


def test_each_experiment_file_changes_the_defaults():
    changed = [
        resolve("cpu", path, {}) != resolve("cpu", None, {}) for path in (PROJECT / "experiments").glob("*.toml")
    ]
    assert changed and all(changed)


def test_the_example_captioner_trains_under_wgm_and_loads_only_where_it_is_known(scenes, tmp_path, monkeypatch, capsys):
    code, entry = re.findall(r"```\w+\n(.+?)```", (PROJECT / "docs/own-captioner.md").read_text("utf-8"), re.DOTALL)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(registry, "_registered", {})
    monkeypatch.setattr(fewcap, "train", partial(fewcap.train, preset="debug", backbone=BACKBONE), raising=False)
    (tmp_path / "photos").symlink_to(scenes.images)
    exec(code.replace('"captions.csv"', repr(str(scenes.captions))), {})
    printed = capsys.readouterr().out
    assert "background" in printed and "best of n" in (tmp_path / "run/metrics.json").read_text()

    registry._registered.clear()
    with pytest.raises(FewcapError, match="unknown captioner 'plain'"):
        fewcap.load("run")
    (tmp_path / "my_package.py").write_text(code.partition("fewcap.register_captioner")[0])
    (installed := tmp_path / "my_package-1.dist-info").mkdir()
    (installed / "METADATA").write_text("Name: my_package\nVersion: 1\n")
    (installed / "entry_points.txt").write_text(entry.replace("project.entry-points.", "").replace('"', ""))
    monkeypatch.syspath_prepend(tmp_path)
    assert f"{fewcap.load('run').caption(['photos/000.png'])}\n" == printed


def test_the_systems_page_has_a_row_for_each_of_the_papers_systems():
    rows = re.findall(r"^\| `([a-z][\w-]+)` \|", (PROJECT / "docs/comparison.md").read_text("utf-8"), re.MULTILINE)
    ours = {"guided", "wgm", "wgm-plus", "supervised", "self-training", "nearest"}
    assert set(rows) == {*registry.CAPTIONERS, *METHODS} - ours and len(rows) == 16


def blocks(page, language):
    return re.findall(rf"```{language}\n(.+?)```", (PROJECT / page).read_text("utf-8"), re.DOTALL)


def commands(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", "").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("fewcap ")]


@pytest.fixture
def follow(cli, scenes, tmp_path, monkeypatch):
    """Runs a page's commands on the scenes, at the debug size. At each review, eight images get their captions.

    A command with `--endpoint` is run only if `endpoint` gives a stand-in's address. `after` has what the reader does
    by hand after a command, by the command's name.
    """

    def review(served, **_):
        page, start = served.test_client(), next(served.url_map.iter_rules("page")).rule
        waiting = {"query": {"source": "waiting", "sort": "queue"}, "limit": 8}
        for card in page.post(f"{start}list", json=waiting).json["cards"]:
            saving = {"texts": [scenes.truth[card["name"]]], "stamp": card["stamp"]}
            assert page.put(f"{start}cards/{card['id']}", json=saving).status_code == 200
        return SimpleNamespace(run=lambda: None)

    def run(page, reviews=True, endpoint=None, after=None):
        quick = {"train": ["--preset", "debug", "--backbone", BACKBONE], "suggest": ["--backbone", BACKBONE]}
        for command in (command for command in commands(page) if endpoint or "--endpoint" not in command):
            if "--endpoint" in command:
                command[command.index("--endpoint") + 1] = endpoint
            if command[0] == "review" and not reviews:
                continue
            result = cli(*command, *(quick | {"review": ["--port", 0]}).get(command[0], []))
            assert result.code == 0, result.err
            if after and command[0] in after:
                after[command[0]]()

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("fewcap.review.server.create_server", review)
    monkeypatch.setattr("fewcap.review.workbench.Workbench.suggest", lambda *_: None)
    shutil.copytree(scenes.images, "photos")
    return run


def test_the_tutorial_goes_from_a_bare_folder_to_captions(follow, tmp_path):
    follow("docs/tutorial.md")
    described = [json.loads((tmp_path / f"run-{n}/metrics.json").read_text())["final_described"] for n in (1, 2)]
    assert described == [8, 16] and (tmp_path / "why.html").exists()
    assert len((tmp_path / "captions.csv").read_text().splitlines()) == 71


def test_the_shop_guide_goes_from_an_export_to_a_filled_one(follow, scenes, tmp_path):
    header, whole, empty = csv.reader(blocks("docs/guides/shop.md", "csv")[0].splitlines())
    rows = [header]
    for number, (name, text) in enumerate(list(scenes.truth.items())[:28]):
        _, colour, shape, _, _, ground, _ = text.split()
        row = dict(zip(header, whole if number < 24 else empty, strict=True))
        row["Images"] = row["Images"].rpartition("/")[0] + f"/{name}"
        cells = {"Name": f"Acme {colour} {shape} print", "Categories": f"Prints > {shape.title()}s"}
        cells |= {"Tags": f"{shape}, {ground}, wall art", "Attribute 1 value(s)": colour.title()}
        rows.append(list((row | (cells if number < 24 else {})).values()))
    with Path("products.csv").open("w", newline="", encoding="utf-8-sig") as file:
        csv.writer(file).writerows(rows)
    for name in list(scenes.truth)[28:]:
        Path("photos", name).rename(f"photos/{name[:3]}-300x300.png")
    follow("docs/guides/shop.md", reviews=False)
    filled = list(csv.reader((tmp_path / "filled.csv").read_text("utf-8-sig").splitlines()))
    assert [row[: len(header)] for row in filled[:25]] == rows[:25] and len(filled) == 29
    for row in (dict(zip(filled[0], row, strict=True)) for row in filled[25:]):
        assert row["Name"].startswith(f"Acme {row['Attribute 1 value(s)'].lower()}") and row["Tags"].count(", ") == 2
        assert row["Categories"] in {one[5] for one in rows[1:25]}


def read_table(name):
    with Path(name).open(newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def write_table(name, rows):
    with Path(name).open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)


def keep_photos(scenes, count):
    """Leaves the first scenes in photos/, and returns their true captions."""
    for name in list(scenes.truth)[count:]:
        Path("photos", name).unlink()
    return dict(list(scenes.truth.items())[:count])


def mark_audit():
    """Marks the sample's first draft wrong, and the others right."""
    rows = read_table("run/audit.csv")
    write_table("run/audit.csv", [row | {"mark": "right" if n else "wrong"} for n, row in enumerate(rows)])


def test_the_archive_guide_fills_titles_with_their_own_places_as_the_collection_grows(follow, scenes):
    header = next(csv.reader(blocks("docs/guides/archive.md", "csv")[0].splitlines()))
    places, rows = ["Port Elm, Maine", "Oxley, Ohio", "Dunmore, Iowa", "Ashby, Texas"], []
    for n, (name, text) in enumerate(list(scenes.truth.items())[:27]):
        place = places[n % 4] if n < 23 else "Kelso, Utah"
        rows.append(dict(zip(header, [f"1939.{n}", name, f"{text} {place}" * (n < 18), place], strict=True)))
    keep_photos(scenes, 24)
    write_table("records.csv", rows[:24])

    def add_photos():
        if not Path("february.csv").exists():
            write_table("january.csv", read_table("january.csv") + rows[24:])
            for row in rows[24:]:
                shutil.copy(scenes.images / row["Image"], "photos")

    follow("docs/guides/archive.md", after={"audit": mark_audit, "export": add_photos})
    filled, wrong = read_table("february.csv"), read_table("run/audit.csv")[0]["image"]
    assert [row | {"Title": ""} for row in rows] == [
        {key: row[key] for key in header} | {"Title": ""} for row in filled
    ]
    assert [row["Title"] for row in filled[:18]] == [row["Title"] for row in rows[:18]]
    assert [row["Image"] for row in filled if not row["Title"]] == [wrong]
    for row in (row for row in filled[18:] if row["Title"]):
        others = {word for place in places if place != row["Place"] for word in re.findall(r"\w+", place)}
        assert row["source"] == "model" and row["Place"] in row["Title"]
        assert not others & set(re.findall(r"\w+", row["Title"]))


@pytest.mark.parametrize("examples", [0, 4])
def test_the_alt_text_guide_fills_a_sites_table_with_short_answers(follow, scenes, examples):
    first = next(csv.DictReader(blocks("docs/guides/alt-text.md", "csv")[0].splitlines()))
    truth, site = keep_photos(scenes, 25), first["url"].rpartition("/")[0]
    Path("photos/024.png").rename("photos/icon-line.png")
    rows = [{"url": f"{site}/{name}", "alt": truth[name] * (n < examples)} for n, name in enumerate(list(truth)[:24])]
    write_table("site.csv", rows := [*rows, {"url": f"{site}/icon-line.png", "alt": ""}])
    short = "A flat shape on a plain background."
    reply = f"Caption: {short[:-1]}, with sharp edges and one even colour, drawn a little way from the middle, "
    reply += f"and with nothing else around it.\nAlternative: {short}"
    with stand_in(lambda body: reply) as server:
        follow("docs/guides/alt-text.md", endpoint=server.url, after={"audit": mark_audit})
    assert len(server.requests) == 24 - examples
    assert all("screen reader" in text and "125 characters" in text for text in map(text_of, server.requests))
    filled = read_table("alt.csv")
    assert [row["url"] for row in filled] == [row["url"] for row in rows] and not filled[-1]["alt"]
    alts = {row["url"].rpartition("/")[2]: row["alt"] for row in filled[:-1]}
    written = {name for name, alt in alts.items() if alt == truth[name]}
    wrong = read_table("run/audit.csv")[0]["image"]
    assert len(written) == examples + 8  # the table's own, and those corrected in the review
    assert all(alts[name] == ("" if name == wrong else short) for name in alts.keys() - written)


def test_the_training_set_guide_gives_each_image_a_sidecar_with_the_trigger_word(follow, cli, scenes):
    truth = keep_photos(scenes, 25)
    ours = {Path("photos", name).with_suffix(".txt"): f"ohwx, {truth[name].lower()[:-1]}" for name in list(truth)[:18]}
    for file, text in ours.items():
        file.write_text(text)
    Path("forbidden.txt").write_text("black\ngray\n")
    follow("docs/guides/training-set.md", reviews=False)
    shutil.copy(scenes.images / "030.png", "photos")
    assert cli(*commands("docs/guides/training-set.md")[-1]).code == 0
    texts = {file: file.read_text() for file in (image.with_suffix(".txt") for image in Path("photos").glob("*.png"))}
    assert len(texts) == 26 and {file: texts.pop(file) for file in ours} == ours
    for text in texts.values():
        assert re.fullmatch(r"ohwx, \w.*\n", text) and not re.search("ohwx|black|gray", text[4:]), text
    assert len(json.loads(cli("inspect", "photos", "--json").out)["described"]) == len(ours)


def test_the_readmes_commands_and_python_run(follow, scenes, tmp_path, monkeypatch):
    rows = [f"{name},{text}\n" for name, text in scenes.truth.items()]
    for name, some in (("captions.csv", rows[:10]), ("references.csv", rows), ("theirs.csv", rows)):
        (tmp_path / name).write_text("image,caption\n" + "".join(some))
    for folder in ("new-photos", "checked"):
        shutil.copytree(scenes.images, folder)
    follow("README.md")
    shutil.copy("photos/000.png", "new-photos/a.jpg")
    shutil.move("run", "first")
    monkeypatch.setattr(fewcap, "train", partial(fewcap.train, preset="debug", backbone=BACKBONE), raising=False)
    exec(blocks("README.md", "python")[0], {})
    assert (tmp_path / "run/captions.jsonl").read_text() == (tmp_path / "first/captions.jsonl").read_text()


def test_every_command_in_the_docs_has_real_flags_and_every_flag_is_described():
    real = {
        name: {flag for option in command.params for flag in option.opts + option.secondary_opts if flag[0] == "-"}
        for name, command in typer.main.get_command(app).commands.items()
    }
    for page in [PROJECT / "README.md", *PROJECT.glob("docs/**/*.md")]:
        for name, *words in commands(page):
            assert {word for word in words if word.startswith("--")} <= real[name], page
    reference = (PROJECT / "docs/commands.md").read_text("utf-8") + (PROJECT / "docs/inputs.md").read_text("utf-8")
    assert {flag for flags in real.values() for flag in flags if flag not in reference} == {"--browser"}


def test_the_docs_links_lead_somewhere():
    for page in [PROJECT / "README.md", *PROJECT.glob("docs/**/*.md")]:
        for file, anchor in re.findall(r"\]\((?!http)([\w./-]*)#?([\w-]*)\)", page.read_text("utf-8")):
            target = page.parent / file if file else page
            assert target.exists(), (page.name, file)
            if anchor:
                heads = re.findall(r"^#+ (.+)", target.read_text("utf-8").lower(), re.MULTILINE)
                assert anchor in [re.sub(r"[^\w -]", "", head).replace(" ", "-") for head in heads], (page.name, anchor)
