import json
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPTS = Path(__file__).parents[2] / "scripts"


@pytest.mark.parametrize(("file", "flags"), [("bench.json", []), ("dataset.json", ["--whole"])])
def test_the_public_flickr8k_files_give_the_benchmarks_images_and_captions(shared, file, flags):
    def listed(document):
        images = json.loads(document)["images"]
        return [(image["filename"], image["split"], [s["raw"].strip() for s in image["sentences"]]) for image in images]

    made = subprocess.check_output([sys.executable, SCRIPTS / "flickr8k_bench.py", shared / "flickr8k", *flags])
    assert listed(made) == listed((shared / "flickr8k" / file).read_bytes())


def test_a_corpus_holds_only_training_captions_each_on_one_line(tmp_path):
    splits = {"train": "A café\non a hill.", "restval": "A dog.", "val": "No.", "test": "Nor this."}
    images = [
        {"filename": f"{split}.jpg", "split": split, "sentences": [{"raw": raw}]} for split, raw in splits.items()
    ]
    (file := tmp_path / "dataset.json").write_text(json.dumps({"images": images}))
    printed = subprocess.check_output([sys.executable, SCRIPTS / "karpathy_corpus.py", file])
    assert printed.decode() == "A café on a hill.\nA dog.\n"


@pytest.mark.parametrize(
    ("arguments", "lines"),
    [
        ("names records.csv colour", 3),
        ("audit captions.jsonl", 3),
        ("confidence marks.jsonl images", None),
        ("unfamiliar captions.jsonl", 1),
        ("match ExpertAnnotations.txt", 1),
    ],
)
def test_each_evaluation_runs_on_a_finished_run(arguments, lines, run, scenes, tmp_path, capsys):
    shutil.copytree(scenes.images, tmp_path / "images")
    shutil.copy(scenes.captions, tmp_path)
    names = list(scenes.truth)[:6]
    files = {
        "records.csv": ["image,title,colour,split", *(f'{name},"{scenes.truth[name]}",red,test' for name in names)],
        "captions.csv": ["image,caption", *(f"{name}," for name in names)],
        "marks.jsonl": [
            json.dumps({"image": name, "caption": text, "by": "guided", "mark": mark})
            for name in names
            for text, mark in ((scenes.truth[name], "ok"), ("A on background a red with on a with blue.", "broken"))
        ],
        "Flickr8k.token.txt": [f"{name}#0\t{scenes.truth[name]}" for name in names],
        "ExpertAnnotations.txt": [f"{names[0]} {name}#0 1 2 {n % 4 + 1}" for n, name in enumerate(names)],
    }
    for name, rows in files.items():
        (tmp_path / name).write_text("\n".join(rows))
    measurement, file, *rest = arguments.split()
    rest = [str(tmp_path / "images") if word == "images" else word for word in rest]
    runpy.run_path(str(SCRIPTS / "evaluate.py"))["main"]([measurement, str(run), str(tmp_path / file), *rest])
    printed = capsys.readouterr().out.splitlines()
    assert len(printed) == lines if lines else printed[0].startswith("6 of 12 are ok. The AUROC")
