"""report.html, `explain`, and the drawings for notebooks."""

import json
import re
import shutil
from pathlib import Path
from statistics import fmean
from xml.etree import ElementTree

import numpy as np
import pytest
from bs4 import BeautifulSoup
from conftest import BACKBONE, FIXTURES, quick_train
from reviewing import Client
from scipy.stats import bootstrap

import fewcap
from fewcap.data.authorship.drafts import Draft
from fewcap.data.collection.items import Item
from fewcap.report.summary import RunSummary
from fewcap.report.verdict import interval_of, verdict
from fewcap.review.rows import id_of
from fewcap.runs.auditing.audit import Audit
from fewcap.runs.messages.reporting import omitted_fields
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
    answer, found = page.select_one(".verdict").text, page.select_one("#findings").text
    assert "not known yet" in answer and f"fewcap audit {run} --count 20" in answer
    assert f"Flagged: {sum(bool(draft['flags']) for draft in drafts)}" in found
    assert f"image scores {wanted[1]:.0f}" in found and "another person's" in found
    assert len(page.select(".gallery")[0].select(".own")) == metrics["images"]["held_out"]
    assert len(page.select(".chart polyline")) >= 3 and "fewcap review" in page.text
    assert_self_contained(page)


def test_marks_bring_the_report_up_to_date_and_on_the_page_its_steps_are_buttons(own_run, cli):
    def report():
        return BeautifulSoup((own_run / "report.html").read_bytes(), "html.parser")

    pictures = len(report().select("img"))
    cli("audit", own_run, "--count", 20)
    *names, last = Audit(own_run).sample()
    (own_run / "audit.csv").write_text(
        "image,mark\n" + "".join(f"{n},{'x' if n in names[5:] else 'good'}\n" for n in names)
    )
    cli("audit", own_run)
    assert "About 26% of the drafts are right (12 to 49%)" in report().select_one(".verdict").text
    assert "not known" not in report().text and [td.text for td in report().select("td + td")] == ["None"] * 3
    page = Client(own_run)
    page.post("audit", json={"run": own_run.name, "mark": [id_of(last), True]})
    assert "About 30% of" in report().text and len(report().select("img")) == pictures
    assert_self_contained(report())
    served = BeautifulSoup(page.get("report").data, "html.parser")
    assert (served.select_one("#next a").text, served.select_one("#next a")["href"]) == (
        "Correct them by hand",
        "./#caption",
    )
    assert len(served.select("#publishing")) == 1 and "--endpoint URL" in served.text
    chances = [card["confidence"] for card in page.cards(source="draft").values()]
    assert page.get("state").json["calibrated"] and 0.15 < fmean(chances) < 0.55


def test_a_released_report_gains_the_answer(tmp_path, cli):
    run = shutil.copytree(FIXTURES / "released-b3a93a7/images-run-1", tmp_path / "run")
    before = (run / "report.html").read_text("utf-8")
    cli("audit", run)
    head, tail = re.split(r"(?s)<section.*</section>\n", after := (run / "report.html").read_text("utf-8"))
    assert head + tail == before and "of the drafts are right" in after


@pytest.mark.parametrize(("nearest", "claim"), [(5, "ahead"), (60, "do not show which"), (300, "behind")])
def test_the_report_counts_broken_rules_and_claims_no_lead_inside_the_interval(nearest, claim):
    titles = {"Acme": "Acme red shoe", "Bolt": "Bolt blue canvas bag"}
    described = [Item(brand, [title], context={"brand": brand, "year": "1990"}) for brand, title in titles.items()]
    texts = ["Zed red bag", "Red bag", "ZED bag in a very long title"]
    omitted = omitted_fields(described, [({"brand": "Zed", "year": "2001"}, text) for text in texts] + [({}, "A bag")])
    metrics = {"held_out": {"CIDEr-D": 100}, "images": {"held_out": 5}, "nearest": nearest}
    references, drafts = {i.name: i.captions for i in described}, {text: Draft(text, 0.5) for text in texts}
    run = RunSummary(Path(), Path(), metrics, [], {}, references, drafts, omitted, "", [], [])
    said = " ".join(verdict(run, interval_of(np.array([50, 60, 100, 140, 150]))))
    assert omitted == {"brand": 1} and "known brand, which your captions state: 1." in said and claim in said
    assert "your captions: 1 of the 3 new drafts. Shorter: 1." in said


def test_a_score_held_out_from_suggested_images_is_not_shown(scenes, tmp_path):
    images = shutil.copytree(scenes.images, tmp_path / "images", ignore=shutil.ignore_patterns(".*"))
    names = fewcap.suggest(images, count=10, backbone=BACKBONE)
    (tmp_path / "c.jsonl").write_text("\n".join(json.dumps({"image": n, "caption": scenes.truth[n]}) for n in names))
    quick_train(images, tmp_path / "c.jsonl", out := tmp_path / "run", method="supervised")
    page = BeautifulSoup((out / "report.html").read_bytes(), "html.parser")
    assert "No held-out score is shown" in page.text and not page.select(".score") and " scores " not in page.text
    assert Client(out).get("state").json["run"]["score"] is None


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
