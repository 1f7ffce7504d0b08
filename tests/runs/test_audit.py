"""The audit's bound, against SciPy's own interval and by simulation, and its files."""

import csv
import json
import random
import re

import pytest
from scipy.stats import binomtest

from fewcap import FewcapError
from fewcap.data.authorship.draft_files import write_drafts
from fewcap.data.authorship.drafts import Draft
from fewcap.runs.auditing.audit import Audit
from fewcap.runs.auditing.bound import cuts, most_wrong


@pytest.mark.parametrize(("marked", "wrong"), [(50, 0), (100, 3), (40, 39)])
def test_in_a_large_collection_the_bound_is_clopper_and_pearsons(marked, wrong):
    theirs = binomtest(wrong, marked, alternative="less").proportion_ci(0.99).high
    assert most_wrong(20_000, marked, wrong, 0.01) / 20_000 == pytest.approx(theirs, abs=1e-3)
    assert most_wrong(marked, marked, wrong, 0.01) == wrong


def test_the_bound_holds_for_the_cut_that_the_same_marks_choose():
    draw, names = random.Random(0), [str(n) for n in range(300)]
    right, broken, published = {name: draw.random() > 0.1 + 0.3 * n / 300 for n, name in enumerate(names)}, 0, 0
    for _ in range(60):
        found = cuts(names, {name: right[name] for name in draw.sample(names, 120)}, 1)
        published += any(cut.bound <= 0.35 for cut in found)
        broken += any(
            sum(not right[name] for name in cut.unchecked) > cut.bound * len(cut.unchecked) + 1e-9 for cut in found
        )
    assert broken <= 3 and published > 30


@pytest.fixture
def audit(tmp_path):
    """Of 400 drafts, of which the 200 most confident are right."""
    write_drafts(tmp_path / "captions.jsonl", {f"{n:03}.png": Draft(f"=caption {n}", 1 - n / 400) for n in range(400)})
    return Audit(tmp_path)


def fill(audit, mark, separator=","):
    """As a spreadsheet saves it, after sorting."""
    rows = sorted(list(csv.reader(audit.file.read_text("utf-8-sig").splitlines()))[1:])
    lines = [["image", "caption", "mark"], *([name, text, old or mark(int(name[:3]))] for name, text, old in rows)]
    audit.file.write_text("".join(separator.join(line) + "\r\n" for line in lines), "cp1252")


def test_marks_allow_the_confident_drafts_and_no_others(audit):
    assert "no sample has been drawn" in str(audit.finding(0.1))
    audit.draw(150)
    assert "'=caption" in audit.file.read_text("utf-8-sig") and "150 drafts of the sample are still" in str(
        audit.finding(0.1)
    )
    fill(audit, lambda n: "Right" if n < 200 else "wrong", ";")
    found = audit.finding(0.1)
    assert (
        set(found.unchecked) == {f"{n:03}.png" for n in range(180)} - set(audit.sample())
        and found.groups[0].cut.bound <= 0.1
    )
    assert f"{len(found.unchecked)} of the 400 drafts can be published unchecked" in str(found)
    assert audit.finding(0.2, found.unchecked[:30]).groups[0].cut.bound > found.groups[0].cut.bound


def test_it_says_when_more_marks_are_needed_and_when_none_would_do(audit):
    audit.draw(20)
    fill(audit, lambda _: "right")
    found, first = audit.finding(0.1), audit.sample()
    assert not found.unchecked and f"draw about {found.more} more" in str(found)
    audit.draw(20 + found.more)
    assert audit.sample()[:20] == first and len(audit.marks()) == 20 and audit.finding(0.1).marked == 20
    fill(audit, lambda _: "right")
    assert audit.finding(0.1).unchecked
    for name in audit.sample():
        audit.mark(name, False)
    assert "No draft can be published unchecked" in str(audit.finding(0.1))


@pytest.mark.parametrize(
    ("row", "cause"), [("{},x,maybe", "write right or wrong"), ("other.png,x,right", "not in the sample")]
)
def test_a_bad_mark_is_named(audit, row, cause):
    audit.draw(5)
    audit.file.write_text(f"image,caption,mark\n{row.format(audit.sample()[0])}\n")
    with pytest.raises(FewcapError, match=cause):
        audit.finding(0.1)


def test_export_leaves_blank_what_the_audit_does_not_allow(own_run, tmp_path, cli):
    run = own_run
    assert "fewcap audit" in cli("export", run, "--out", tmp_path / "none.jsonl", "--max-error", "10%").err
    assert "audit.csv" in cli("audit", run, "--count", 12).out
    audit = Audit(run)
    for number, name in enumerate(audit.sample()):
        audit.mark(name, number > 0)
    assert "can be published unchecked" in cli("audit", run, "--max-error", "80%").out
    for share in ("1%", "80%"):
        said = cli("export", run, "--out", tmp_path / f"{share}.jsonl", "--max-error", share).err
        rows = [json.loads(line) for line in (tmp_path / f"{share}.jsonl").read_text().splitlines()]
        kept = {row["image"] for row in rows if row["caption"] and row["image"] in audit.drafts}
        assert kept == {*audit.sample()[1:], *audit.finding(float(share[:-1]) / 100).unchecked}
        assert re.search(rf" {len(audit.drafts) - len(kept)} (drafts are|draft is) left blank", said)


def test_it_asks_for_as_many_marks_as_will_do_and_gives_the_share_that_is_right(audit):
    count = int(re.search(r"(\d+) marks can show 10%", str(audit.finding(0.1)))[1])
    audit.draw(count)
    fill(audit, lambda _: "good")
    assert len(audit.finding(0.1).unchecked) == 400 - count
    for name in audit.sample()[:10]:
        audit.mark(name, False)
    audit.mark(audit.sample()[20], None)
    assert "About 50% of the drafts are right (30 to 70%), going by 20 marks" in str(audit.finding(0.1))
