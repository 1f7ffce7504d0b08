import io
import json
import shutil
import subprocess
import sys

import pytest
from conftest import BACKBONE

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
    distances = [record.pop("distance") for record in found]
    assert found == pairs and distances[0] < distances[1] < distances[2] == 4


MISTAKES = {
    "train {tmp}/gone --captions {captions} --out {tmp}/run": "gone",
    "train {images} --captions {tmp}/gone.csv --out {tmp}/run": "gone.csv",
    "train {images} --captions {tmp}/empty.csv --out {tmp}/run": "empty.csv",
    "train {tmp}/broken --captions {captions} --out {tmp}/run": "bad.jpg",
    "train {images} --captions {captions} --out {tmp}/empty.csv": "empty.csv",
    "train {images} --captions {captions} --out {tmp}/run --method magic": "magic",
    "train {images} --captions {captions} --out {tmp}/run --described many": "many",
    "train {images} --captions {captions} --out {tmp}/run --config {tmp}/empty.csv": "empty.csv",
    "train {images} --captions {captions} --out {tmp}/run --backbone {tmp}/broken": "config.json",
    "caption {tmp}/gone {images}": "gone",
    "caption {tmp}/broken {images}": "model.json",
    "caption {run} {tmp}/gone.jpg": "gone.jpg",
    "caption {run} {tmp}/broken": "bad.jpg",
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
    (error,) = [line for line in result.err.splitlines() if not line.startswith("24 described")]
    assert (result.code, result.out) == (2, "") and error.startswith("error: ") and MISTAKES[command] in error


def test_help_and_score_do_not_import_torch():
    code = "import sys, fewcap.cli.main; fewcap.score({1: 'a'}, {1: ['a']}); sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True).returncode == 0
