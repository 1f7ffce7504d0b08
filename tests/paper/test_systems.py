"""Whole runs of each of the paper's systems, on drawn scenes."""

import json
import shutil

import pytest
from conftest import quick_train, resolve
from runs.test_training import lines, metrics, same_files

import fewcap
from fewcap import FewcapError
from fewcap.settings.registry import CAPTIONERS, METHODS
from fewcap.training.loop import Trainer

SYSTEMS = ["a3vse", "self-dis", "per-pre", "graph-align", "uic", "r2m", "rsa", "sme", "scs"]
SHORT = {
    "refit": False,
    "decoding": {"max_length": 12},
    "schedule": {"max_steps": 3, "side_steps": 3, "warm_up_rounds": 2},
}


def options(method, corpus):
    return {"method": method, "corpus": corpus if METHODS[method].uses_corpus else None, "config": SHORT}


def assert_it_loads(out, scenes):
    written = lines(out / "test_captions.jsonl")
    assert fewcap.load(out).caption([scenes.images / line["image"] for line in written]) == [
        w["caption"] for w in written
    ]


@pytest.mark.parametrize("captioner", [name for name in CAPTIONERS if name not in ("guided", "aoanet")])
def test_each_captioner_trains_under_wgm_with_xe_and_rl(scenes, tmp_path, captioner):
    quick_train(scenes.images, scenes.captions, tmp_path, captioner=captioner, method="wgm", config=SHORT)
    history = metrics(tmp_path)["history"]
    assert {r["stage"]: list(r["losses"]) for r in history} == {
        "warm-up": ["caption"],
        "XE": ["caption", "best of n"],
        "RL": ["caption", "best of n"],
    }
    assert history[1]["losses"]["caption"] < history[0]["losses"]["caption"]
    assert_it_loads(tmp_path, scenes)


@pytest.mark.parametrize("method", SYSTEMS)
def test_each_method_saves_a_model_resumes_and_sees_no_hidden_caption(scenes, corpus, tmp_path, monkeypatch, method):
    """The second run is stopped in its last round, and has nonsense for every caption that the method may not see."""
    quick_train(scenes.images, scenes.captions, first := tmp_path / "first", described=20, **options(method, corpus))
    assert_it_loads(first, scenes)
    held_out = {line["image"] for line in lines(first / "held_out_captions.jsonl")}
    hidden = {line["image"] for line in lines(first / "captions.jsonl")}
    assert len(hidden) == (40 if METHODS[method].paired else 56)
    rows = [
        {**r, "captions": ["zebras juggle lava"]} if r["image"] in hidden - held_out else r
        for r in lines(scenes.captions)
    ]
    (changed := tmp_path / "nonsense.jsonl").write_text("\n".join(map(json.dumps, rows)))

    left, run_round = iter(metrics(first)["history"][1:]), Trainer.run_round
    with monkeypatch.context() as patch, pytest.raises(StopIteration):
        patch.setattr(Trainer, "run_round", lambda *arguments: next(left) and run_round(*arguments))
        quick_train(scenes.images, changed, tmp_path / "second", described=20, **options(method, corpus))
    quick_train(scenes.images, changed, tmp_path / "second", described=20, **options(method, corpus))
    assert all(same_files(first, tmp_path / "second"))
    assert metrics(first)["history"][-1]["losses"] == metrics(tmp_path / "second")["history"][-1]["losses"]


def test_a_corpus_as_windows_saves_it_is_the_same_corpus_and_another_is_not(scenes, corpus, tmp_path):
    file = shutil.copy(corpus, tmp_path / "corpus.txt")
    model = quick_train(scenes.images, scenes.captions, tmp_path / "run", **options("rsa", file))
    with pytest.raises(FewcapError, match="no image-caption pairs"):
        model.match([scenes.images / "000.png"], ["a circle"])
    file.write_bytes(b"\xef\xbb\xbf" + corpus.read_bytes().replace(b"\n", b" \r\n\r\n"))
    quick_train(scenes.images, scenes.captions, tmp_path / "run", **options("rsa", file))
    for text, message in (("a red circle", "other images or captions"), (" \n.\n", "has no sentence")):
        file.write_text(text)
        with pytest.raises(FewcapError, match=message):
            quick_train(scenes.images, scenes.captions, tmp_path / "run", **options("rsa", file))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"method": "uic"}, "needs --corpus"),
        ({"corpus": "c.txt"}, "reads no corpus; these do: self-dis"),
        ({"method": "uic", "corpus": "c.txt", "captioner": "ort"}, "has its own captioner"),
        ({"captioner": "uic"}, "give it as --method"),
        ({"captioner": "guided", "regions": "r.tsv"}, "reads no regions"),
        ({"model": {"regions": 5}}, "give both or neither"),
        ({"method": "sme", "corpus": "c.txt", "decoding": {"candidates": 4}}, "sees no pairs"),
    ],
)
def test_settings_that_do_not_go_together_are_named(flags, message):
    with pytest.raises(FewcapError, match=message):
        resolve("cpu", None, flags)
