"""report.html, `explain`, and the drawings for notebooks."""

import json
import re
import shutil
from xml.etree import ElementTree

import pytest
from bs4 import BeautifulSoup
from conftest import quick_train
from scipy.stats import bootstrap

import fewcap
from fewcap.training import history

HOSTILE = '<script>alert(1)</script> "]]> & \x01 a red star'


def texts_of(svg):
    return ["".join(text.itertext()).strip() for text in ElementTree.fromstring(svg).iterfind(".//{*}text")]


def assert_self_contained(page):
    assert not page.find_all(["script", "link", "iframe"])
    assert all(tag.get(key, "data:").startswith("data:") for tag in page.find_all() for key in ("src", "href"))


def test_the_report_shows_the_runs_own_figures_and_captions(run):
    page, metrics = BeautifulSoup((run / "report.html").read_bytes(), "html.parser"), (run / "metrics.json").read_text()
    metrics = json.loads(metrics)
    wanted = [metrics["held_out"]["CIDEr-D"], metrics["nearest"], metrics["test"]["CIDEr-D"]]
    assert [tag.text for tag in page.select(".score b")] == [f"{score:.1f}" for score in wanted]
    gain = metrics["undescribed_gain"]
    assert wanted[0] == pytest.approx(gain["without" if metrics["fell_back"] else "with"], abs=0.1)
    assert f"from {gain['without']:.1f} to {gain['with']:.1f}" in page.text
    drafts = [json.loads(line) for line in (run / "captions.jsonl").read_text().splitlines()]
    weakest = page.find("h3", string="The least confident").find_next("figcaption").text
    assert f"{min(draft['confidence'] for draft in drafts):.2f}" in weakest
    verdict, flagged = page.select_one(".verdict").text, sum(bool(draft["flags"]) for draft in drafts)
    assert f"{flagged} of the {len(drafts)} new captions are flagged" in verdict and f"fewcap audit {run}" in verdict
    assert f"that caption scores {wanted[1]:.0f}" in verdict and "another person's" in verdict
    assert page.find("h3").text == "A random sample"
    assert len(page.select(".chart polyline")) >= 3 and "fewcap review" in page.text
    assert_self_contained(page)


def test_the_reports_intervals_are_scipys():
    before, after = [float(n * 37 % 101) for n in range(60)], [float(n * 37 % 101 + n % 7) for n in range(60)]
    rounds = [
        {"stage": stage, "undescribed": stage == "XE", "CIDEr-D": sum(each) / 60, "CIDEr-D of each image": each}
        for stage, each in (("warm-up", before), ("XE", after))
    ]
    gain = history.undescribed_gain(rounds)
    for key, values, gap in (("with_interval", after, 0.4), ("interval", [n % 7 for n in range(60)], 0.05)):
        theirs = bootstrap([values], lambda x, axis: x.mean(axis), method="percentile", random_state=0)
        assert gain[key] == pytest.approx(tuple(theirs.confidence_interval), abs=gap)
    assert history.undescribed_gain(rounds[:1]) is None


def test_users_text_stays_text_in_the_report_and_its_commands(scenes, tmp_path):
    images = shutil.copytree(scenes.images, tmp_path / "images")
    (images / "<script>.png").write_text("broken")
    lines = [json.dumps({"image": name, "caption": HOSTILE}) for name in list(scenes.truth)[:8]]
    (tmp_path / "c.jsonl").write_text("\n".join(lines))
    quick_train(images, tmp_path / "c.jsonl", out := tmp_path / "my $(run)", method="supervised")
    page = BeautifulSoup((out / "report.html").read_bytes(), "html.parser")
    assert "<script>alert(1)</script>" in page.text and "<script>.png: unknown format" in page.text
    assert f"fewcap review '{out}'" in page.text and "no training on undescribed" in page.text
    assert_self_contained(page)


def test_an_explanation_marks_wrong_words_and_missed_things(run, scenes):
    model, name = fewcap.load(run), "000.png"
    image, truth = scenes.images / name, scenes.truth[name]
    right, wrong = model.explain(image, truth), model.explain(image, "Two ZEBRAS, grazing.")
    assert [right.distance, wrong.distance] == pytest.approx(model.match([image] * 2, [truth, wrong.caption]), abs=1e-3)
    assert "zebra" in wrong.unsupported and "background" not in right.unsupported
    assert "background" in wrong.left_out and "background" not in right.left_out
    assert "ZEBRAS" in re.findall("<tspan[^>]*>([^<]*)", wrong.svg()) and wrong._repr_svg_() == wrong.svg()
    assert model.explain(image).caption == model.caption([image])[0]


@pytest.mark.parametrize("caption", [HOSTILE, "", "the of"])
def test_explain_draws_any_text_and_replaces_only_its_own_files(cli, run, scenes, tmp_path, caption):
    command = ["explain", run, scenes.images / "040.png", "--caption", caption, "--out"]
    for name in ("why.svg", "why.html", "why.html"):
        assert cli(*command, tmp_path / name).code == 0
    assert "The image's graph" in texts_of((tmp_path / "why.svg").read_bytes())
    assert_self_contained(BeautifulSoup((tmp_path / "why.html").read_bytes(), "html.parser"))
    (tmp_path / "mine.html").write_text("Mine")
    assert "already exists" in cli(*command, tmp_path / "mine.html").err
    assert ".html or .svg" in cli(*command, tmp_path / "why.png").err


def test_a_scene_graph_draws_each_node_and_edge():
    graph = fewcap.SceneGraph(("dog", "<sofa>"), (("dog", "brown"),), (("dog", "on", "<sofa>"),))
    assert texts_of(graph._repr_svg_()) == ["brown", "dog", "<sofa>", "on"]
    assert graph._repr_svg_().count("marker-end") == 3 and texts_of(fewcap.SceneGraph()._repr_svg_()) == []
