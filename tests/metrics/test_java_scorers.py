import json
import shutil
import sys

import pytest
from pycocoevalcap.meteor.meteor import Meteor

import fewcap
from fewcap.metrics import java, meteor, spice
from fewcap.metrics.scores import measure

needs_java = pytest.mark.skipif(not shutil.which("java"), reason="METEOR's jar needs Java")


@needs_java
def test_meteor_on_coco(shared, cli):
    result = cli(
        "score", *(shared / f"coco_scores/{n}.json" for n in ("candidates", "references")), "--meteor", "--json"
    )
    assert json.loads(result.out)["METEOR"] == pytest.approx(19.525, abs=0.0005)


@needs_java
@pytest.mark.slow
def test_meteor_is_pycocoevalcaps_in_any_locale_and_folder(tmp_path, monkeypatch):
    candidates = {
        0: "a dog runs",
        1: "two automobiles driving near the café",
        2: "zebra",
        3: "",
        4: "a lot of it is ice",
    }
    references = {
        0: ["a dog runs", "a cat"],
        1: ["a café and cars that drive"],
        2: ["a cow"],
        3: ["a"],
        4: ["much ice"],
    }
    corpus, each = Meteor().compute_score(references, {key: [text] for key, text in candidates.items()})

    installed = shutil.copytree(java.scorer_folder("meteor"), tmp_path / "my café 100%" / "meteor")
    before = sorted(tmp_path.rglob("*"))
    monkeypatch.setattr(java, "scorer_folder", lambda name: installed)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LC_ALL", "C")
    monkeypatch.setenv("_JAVA_OPTIONS", "-Duser.language=tr -Duser.country=TR")
    tally = measure(candidates, references, meteor=True)["METEOR"]
    assert tally.score == pytest.approx(100 * corpus)
    assert tally.formula(tally.counts) == pytest.approx(each)
    assert sorted(tmp_path.rglob("*")) == before  # so the install may be read-only


@pytest.fixture
def fake_java(tmp_path, monkeypatch):
    """Puts a Python script where Java is looked for."""

    def install(body, version="1.8.0_392"):
        (tmp_path / "bin").mkdir(exist_ok=True)
        answer = f"if '-version' in sys.argv: print('openjdk version \"{version}\"', file=sys.stderr); sys.exit()"
        (tmp_path / "bin/java").write_text(f"#!{sys.executable}\nimport json, sys, time\n{answer}\n{body}")
        (tmp_path / "bin/java").chmod(0o755)
        monkeypatch.setenv("JAVA_HOME", str(tmp_path))

    return install


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("time.sleep(600)", "did not finish"),
        ("sys.exit('noise\\n' * 100_000 + 'java.lang.OutOfMemoryError: heap')", "failed: java.lang.OutOfMemoryError"),
        ("print('Error: specify SCORE')", "did not give counts"),
    ],
)
def test_a_java_that_hangs_or_fails_gives_a_message(fake_java, monkeypatch, body, message):
    fake_java(body)
    if "sleep" in body:
        monkeypatch.setattr(meteor, "STARTING_SECONDS", 0.1)
    with pytest.raises(fewcap.FewcapError, match=message):
        fewcap.score({1: "a dog"}, {1: ["a dog"]}, meteor=True)


@pytest.mark.parametrize("scorer", ["meteor", "spice"])
def test_what_is_lacking_is_named(monkeypatch, tmp_path, scorer):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("JAVA_HOME", raising=False)
    monkeypatch.setattr(java, "find_spec", lambda name: None)
    with pytest.raises(fewcap.FewcapError, match=rf"{scorer.upper()} needs Java 8 .*pycocoevalcap"):
        fewcap.score({1: "a dog"}, {1: ["a dog"]}, **{scorer: True})


SPICE = """
images = json.load(open(sys.argv[sys.argv.index("edu.anu.spice.SpiceScorer") + 1]))
assert "stanford-corenlp-3.6.0-models.jar" in sys.argv[sys.argv.index("-cp") + 1]
scores = {image["image_id"]: 0.5 if image["test"] in image["refs"] else None for image in images}
results = [{"image_id": key, "scores": {"All": {"f": score}}} for key, score in scores.items()]
json.dump(results[::-1], open(sys.argv[sys.argv.index("-out") + 1], "w"))
"""


def test_spice_is_given_tokens_and_its_results_are_read_by_id(fake_java, monkeypatch, tmp_path):
    captions = {"x": "A dog.", "y": "A cat."}, {"x": ["a cow", "A DOG"], "y": ["a cow"]}
    monkeypatch.setenv("FEWCAP_CORENLP", str(tmp_path))
    fake_java(SPICE, "17.0.1")
    with pytest.raises(fewcap.FewcapError, match=r"this is Java 17.*3\.6\.0-models\.jar"):
        measure(*captions, spice=True)
    fake_java(SPICE)
    for jar in spice.CORENLP:
        (tmp_path / jar).touch()
    tally = measure(*captions, spice=True)["SPICE"]
    assert tally.points(tally.counts).tolist() == [50, 0] and tally.score == 25
