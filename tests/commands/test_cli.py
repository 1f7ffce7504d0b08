import io
import json
import shutil
import subprocess
import sys

import pyarrow.parquet
import pytest
from conftest import BACKBONE
from pictures import write_pictures

QUICK = ["--preset", "debug", "--backbone", BACKBONE]


def records(text):
    return [json.loads(line) for line in text.splitlines()]


def test_train_again_says_that_it_has_finished(cli, run, scenes):
    written = (run / "model.safetensors").stat().st_mtime_ns
    result = cli("train", scenes.images, "--captions", scenes.captions, "--out", run, *QUICK)
    assert result.code == 0 and "already finished" in result.err
    assert "Held-out score, on 6 images" in result.out and "only 6 images" in result.out
    assert (run / "model.safetensors").stat().st_mtime_ns == written


def test_the_demo_compares_two_runs_and_says_that_it_is_synthetic(cli, tmp_path):
    result = cli("demo", "--out", tmp_path / "demo", *QUICK)
    assert result.code == 0 and "synthetic" in result.out
    for folder, label in (("demo", "(wgm)"), ("demo/supervised", "(supervised)")):
        score = json.loads((tmp_path / folder / "metrics.json").read_text())["test"]["CIDEr-D"]
        assert any(label in line and line.endswith(f" {score:.1f}") for line in result.out.splitlines())


def test_captions_of_a_folder_score_as_the_run_scored_them(cli, run, scenes, tmp_path):
    (tmp_path / "new" / "é").mkdir(parents=True)
    for name in list(scenes.truth)[60:]:
        shutil.copy(scenes.images / name, tmp_path / "new" / "é")
    assert cli("caption", run, tmp_path / "new", "--out", tmp_path / "out.jsonl").code == 0
    assert records((tmp_path / "out.jsonl").read_text())[0]["image"] == "é/060.png"
    scores = json.loads(cli("score", tmp_path / "out.jsonl", scenes.captions, "--json").out)
    assert scores == pytest.approx(json.loads((run / "metrics.json").read_text())["test"])


def test_score_pairs_coco_results_with_coco_annotations(cli, tmp_path):
    texts = {1: "a dog runs on grass", 2: "two cats sleep in boxes"}
    results = [{"image_id": key, "id": 9, "caption": text} for key, text in texts.items()]
    coco = {"images": [{"id": key, "file_name": f"{3 - key}.jpg"} for key in texts], "annotations": results}
    for name, content in (("results.json", results), ("coco.json", coco)):
        (tmp_path / name).write_text(json.dumps(content))
    scores = json.loads(cli("score", tmp_path / "results.json", tmp_path / "coco.json", "--json").out)
    assert scores["CIDEr-D"] == pytest.approx(1000)


def test_parse_gives_a_line_for_each_line_read(cli, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"a brown dog on a sofa\r\n\n")))
    assert records(cli("parse", "--json").out) == [
        {"objects": ["dog", "sofa"], "attributes": [["dog", "brown"]], "relations": [["dog", "on", "sofa"]]},
        {"objects": [], "attributes": [], "relations": []},
    ]


def test_match_adds_a_distance_to_each_line(cli, run, scenes, tmp_path):
    texts = [scenes.truth["040.png"], "a zebra under a volcano", ""]
    pairs = [{"image": "040.png", "caption": text, "note": n} for n, text in enumerate(texts)]
    (tmp_path / "pairs.jsonl").write_text("\n".join(map(json.dumps, pairs)))
    found = records(cli("match", run, scenes.images, tmp_path / "pairs.jsonl").out)
    scores = [record.pop("score") for record in found]
    assert scores[0] > scores[2] and found == records(
        cli("match", run, scenes.images, tmp_path / "pairs.jsonl", "--plain").out
    )
    distances = [record.pop("distance") for record in found]
    assert found == pairs and distances[0] < distances[1] < distances[2] == 4


MISTAKES = {
    "train {tmp}/gone --captions {captions} --out {tmp}/run": "gone",
    "train {images} --captions {tmp}/gone.csv --out {tmp}/run": "gone.csv",
    "train {images} --captions {tmp}/empty.csv --out {tmp}/run": "empty.csv",
    "train {images} --out {tmp}/run": "--captions",
    "train {images} --captions {captions} --out {tmp}/empty.csv": "empty.csv",
    "train {images} --captions {captions} --out {tmp}/run --method magic": "magic",
    "train {images} --captions {captions} --out {tmp}/run --described many": "many",
    "train {images} --captions {captions} --out {tmp}/run --config {tmp}/empty.csv": "empty.csv",
    "train {images} --captions {captions} --out {tmp}/run --backbone {tmp}/broken": "config.json",
    "caption {tmp}/gone {images}": "gone",
    "caption {tmp}/broken {images}": "model.json",
    "caption {run} {tmp}/gone.jpg": "gone.jpg",
    "caption {run} {tmp}/broken/bad.jpg": "bad.jpg",
    "caption {run} {images} --out {tmp}/out.txt": "sidecars",
    "inspect {tmp}/gone": "gone",
    "inspect {images} --captions {captions} --caption-column title": "title",
    "caption {run} {images} --out {captions}": "captions.jsonl",
    "score {captions} {tmp}/gone.json": "gone.json",
    "score {captions} {captions}": "exactly one candidate",
    "match {run} {images} {captions}": "line 1",
    "demo --out {tmp}": "not empty",
}


@pytest.mark.parametrize("command", MISTAKES)
def test_a_mistake_gets_one_error_line_that_names_it(cli, run, scenes, tmp_path, command):
    (tmp_path / "empty.csv").write_text("image,caption\n")
    (shutil.copytree(scenes.images, tmp_path / "broken") / "bad.jpg").write_text("not an image")
    places = {"tmp": tmp_path, "run": run, "images": scenes.images, "captions": scenes.captions}
    result = cli(*(word.format(**places) for word in command.split()))
    (error,) = [line for line in result.err.splitlines() if not line.startswith(("24 described", "Captions will come"))]
    assert (result.code, result.out) == (2, "") and error.startswith("error: ") and MISTAKES[command] in error


def test_help_score_and_inspect_do_not_import_torch(scenes):
    code = f"""
import sys, fewcap.cli.main
fewcap.score({{1: 'a'}}, {{1: ['a']}})
fewcap.cli.main.app(['inspect', {str(scenes.images)!r}, '--captions', {str(scenes.captions)!r}], standalone_mode=False)
sys.exit('torch' in sys.modules)"""
    assert "40 described images" in subprocess.check_output([sys.executable, "-c", code], text=True)


def test_inspect_shows_what_train_would_read(cli, tmp_path):
    write_pictures(tmp_path, "a.jpg", "b\x1b[2J.png")
    shutil.copy(tmp_path / "a.jpg", tmp_path / "c.jpg")
    (tmp_path / "bad.jpg").write_text("not an image")
    (tmp_path / "c.csv").write_text("Foto,Titel\na.jpg,A Dog.\nbad.jpg,A cat\ngone.jpg,A cow\ngone.jpg,A calf\n")
    command = ["inspect", tmp_path, "--captions", tmp_path / "c.csv", "--image-column=foto", "--caption-column=titel"]
    result = cli(*command, "--json")
    assert json.loads(result.out) == {
        "described": {"a.jpg": ["A Dog."]},
        "undescribed": ["b\x1b[2J.png", "c.jpg"],
        "problems": [
            {"path": "bad.jpg", "reason": "unknown format"},
            {"path": "gone.jpg", "reason": f"no such image in {tmp_path}"},
            {"path": "c.jpg", "reason": "a copy of a.jpg"},
        ],
    }
    assert result.code == 0 and "would stop: training needs at least" in result.err
    (tmp_path / "b\x1b[2J.png").write_text("now this is broken")
    shown = cli(*command).out
    assert "Images that cannot be read, skipped (2)" in shown and "b\\x1b[2J.png" in shown


def test_inspect_says_what_few_captions_in_french_will_give(cli, tmp_path):
    for n in range(5):
        write_pictures(tmp_path, f"{n}.png").joinpath(f"{n}.txt").write_text("Un chien noir court sur la plage")
    result = cli("inspect", tmp_path, "--json")
    assert all(part in result.err for part in ("Only 3 described", "Every image is described", "English"))


def test_caption_skips_a_broken_image_and_a_persons_sidecar(cli, run, tmp_path):
    write_pictures(tmp_path, "a.jpg", "b.jpg")
    (tmp_path / "bad.jpg").write_bytes((tmp_path / "a.jpg").read_bytes()[:-40])
    (tmp_path / "a.txt").write_text("My own words")
    printed = cli("caption", run, tmp_path)
    assert [record["image"] for record in records(printed.out)] == ["a.jpg", "b.jpg"] and "bad.jpg" in printed.err
    for _ in range(2):
        assert cli("caption", run, tmp_path, "--out", tmp_path).code == 0
        sidecars = {path.name: path.read_text() for path in tmp_path.glob("*.txt")}
        assert sidecars == {"a.txt": "My own words", "b.txt": records(printed.out)[1]["caption"] + "\n"}


def test_train_takes_parquet_with_its_own_columns_and_a_broken_image(cli, scenes, tmp_path):
    rows = [
        {"bild": {"bytes": (scenes.images / name).read_bytes(), "path": name}, "titel": text if n < 6 else None}
        for n, (name, text) in enumerate(list(scenes.truth.items())[:9])
    ]
    rows[-1]["bild"]["bytes"] = b"broken"
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), tmp_path / "set.parquet")
    result = cli("train", tmp_path / "set.parquet", "--caption-column", "titel", "--out", tmp_path / "run", *QUICK)
    assert result.code == 0 and "008.png (unknown format)" in result.err and "Only 4 described" in result.err
    assert [line["image"] for line in records((tmp_path / "run/captions.jsonl").read_text())] == ["006.png", "007.png"]


def test_score_states_its_scale_and_compares_two_files(cli, tmp_path):
    references = {f"{n}.jpg": f"dog {n} runs to {n}" for n in range(12)}
    files = {"wanted": references, "poor": dict.fromkeys(reversed(references), "a cat"), "short": {"1.jpg": "a dog"}}
    for name, content in files.items():
        (tmp_path / f"{name}.json").write_text(json.dumps(content))
    command = ["score", tmp_path / "wanted.json", tmp_path / "wanted.json", "--intervals", "--against"]
    found = json.loads(cli(*command, tmp_path / "poor.json", "--json").out)
    assert found["intervals"]["ROUGE-L"] == [100, 100]
    assert found["against"]["ROUGE-L"] == {
        "score": 0,
        "difference": 100,
        "interval": [100, 100],
        "p": pytest.approx(2 / 2**12, abs=0.001),
    }
    table = cli(*command, tmp_path / "poor.json").out
    assert "12 images, times 100" in table and "+100.00" in table
    assert "must caption the same images; one lacks 0.jpg" in cli(*command, tmp_path / "short.json").err
