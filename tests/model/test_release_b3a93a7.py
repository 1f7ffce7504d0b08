"""What release b3a93a7 stored must open whole. That release wrote the fixtures; never change them.

`pooled` is a finished run of the default on `archive`, and `unfinished` is the same run, stopped after its first fold.
The review page trained `images-run-1` on `images`, whose edits, history and sidecars are in that folder. expected.json
has what the release itself read from them. The only change since is that `PLACEHOLDER` stands for the folder's path.
"""

import json
import shutil
from pathlib import Path

import pytest
import torch
from conftest import BACKBONE, FIXTURES
from reviewing import Client
from safetensors.torch import load_file

import fewcap
from fewcap.data.authorship.draft_files import read_drafts
from fewcap.data.collection.reading import load_collection
from fewcap.runs.auditing.audit import Audit
from fewcap.runtime.storage import section

RELEASED, PLACEHOLDER = FIXTURES / "released-b3a93a7", "@FOLDER@"
EXPECTED = json.loads((RELEASED / "expected.json").read_bytes())
TRAIN = ["train", "archive", "--captions", "archive.csv", "--context-column", "place", "--config", "pooled.json"]
GUIDED = Path("images-run-1")


@pytest.fixture(autouse=True)
def _in_a_copy(tmp_path, monkeypatch):
    folder = shutil.copytree(RELEASED, tmp_path / "released").resolve()
    shutil.copytree(BACKBONE, folder / "backbone")
    for file in folder.rglob("*.json"):
        file.write_bytes(file.read_bytes().replace(PLACEHOLDER.encode(), folder.as_posix().encode()))
    monkeypatch.chdir(folder)


def assert_drafts_as_released(model):
    """Confidence and flags are found by today's better rules, for any model."""
    paths, places = sorted(Path("archive").glob("*.png"))[12:], [{"place": p} for p in ("Ohio", "Utah", "") * 2]
    for draft, wanted in zip(model.draft(paths, places), EXPECTED["pooled"], strict=True):
        wanted = {
            name: value for name, value in wanted.items() if name not in ("confidence", "unsure_words", "copied_from")
        }
        assert json.loads(json.dumps({name: getattr(draft, name) for name in wanted})) == wanted


def captions_in(run):
    return {name: draft.caption for name, draft in read_drafts(Path(run, "captions.jsonl")).items()}


def test_a_pooled_model_gives_the_drafts_that_it_gave_and_again_once_saved_anew():
    assert_drafts_as_released(model := fewcap.load("pooled"))
    model.save_pretrained("anew")
    assert_drafts_as_released(fewcap.load("anew"))


def test_a_guided_model_gives_the_captions_that_it_gave():
    wanted = captions_in(GUIDED)
    assert fewcap.load(GUIDED).caption([Path("images", name) for name in wanted]) == list(wanted.values())


def test_a_finished_pooled_run_is_recognised(cli):
    result = cli(*TRAIN, "--out", "pooled")
    assert result.code == 0 and "already finished" in result.err


def test_a_run_after_it_goes_on_from_its_adapter(cli):
    table = Path("archive.csv")
    table.write_text(table.read_text().replace("12.png,,Ohio", "12.png,A quagga in Ohio.,Ohio"))
    assert cli(*TRAIN, "--out", "next", "--after", "pooled").code == 0
    old, new = (json.loads(Path(run, "metrics.json").read_text()) for run in ("pooled", "next"))
    assert new["carried"] and new["after"]["run"] == "pooled" and new["held_out"] == old["held_out"]
    before = section(load_file("pooled/model.safetensors"), "pool")
    after = section(load_file("next/model.safetensors"), "pretrained")
    assert before.keys() == after.keys()
    # One gentle step moves a weight far less than the earlier training did.
    moved = torch.cat([(after[name] - before[name]).flatten() for name in before if "lora_B" in name])
    assert 0 < moved.norm() < 0.2 * torch.cat([before[name].flatten() for name in before if "lora_B" in name]).norm()


def test_a_run_stopped_in_cross_validation_finishes_with_the_same_command(cli):
    assert cli(*TRAIN, "--out", "unfinished").code == 0
    assert json.loads(Path("unfinished/metrics.json").read_text())["pool"]["used"]
    assert captions_in("unfinished").keys() == captions_in("pooled").keys() and all(captions_in("unfinished").values())
    assert not Path("unfinished/pool-work").exists()


def test_an_audit_has_the_same_marks_and_bound_and_keeps_them_when_it_grows():
    audit, wanted = Audit(GUIDED), EXPECTED["audit"]
    [group] = audit.finding(0.8).groups
    assert {"marks": audit.marks(), "bound": group.cut.bound, "unchecked": group.cut.unchecked} == wanted
    audit.draw(len(wanted["marks"]) + 1)
    assert audit.sample()[:-1] == list(wanted["marks"]) and Audit(GUIDED).marks() == wanted["marks"]


def test_the_page_opens_on_its_run_with_the_same_captions_and_history_and_can_undo():
    page = Client(Path("images"), captions=Path("images.csv"))
    assert page.get("state").json["run"]["name"] == GUIDED.name
    # The release still showed a draft that the audit had marked wrong. Such a draft now counts as rejected.
    wanted = EXPECTED["cards"] | {name: ["none", []] for name, right in EXPECTED["audit"]["marks"].items() if not right}
    assert {name: [card["source"], card["texts"]] for name, card in page.cards().items()} == wanted
    assert [[change["label"], change["stands"]] for change in page.get("history").json] == EXPECTED["history"]
    assert page.undo()["label"] == "Wrote 11.png" and page.cards()["11.png"]["source"] == "draft"


@pytest.mark.parametrize(("name", "table"), [("sidecars", None), ("table", Path("exported.csv"))])
def test_exported_drafts_are_not_taken_for_a_persons_captions(name, table):
    items = load_collection(Path("images"), table)
    assert {item.name: item.captions for item in items if item.captions} == EXPECTED["read"][name]


def test_exporting_again_gives_the_same_table_and_sidecars(cli):
    sidecars = {path: path.read_bytes() for path in Path("images").glob("*.txt")}
    assert cli("export", GUIDED, "--out", "again.csv", "--max-error", "80%").code == 0
    assert Path("again.csv").read_bytes() == Path("exported.csv").read_bytes()
    assert cli("export", GUIDED, "--out", "images").code == 0
    assert {path: path.read_bytes() for path in Path("images").glob("*.txt")} == sidecars
