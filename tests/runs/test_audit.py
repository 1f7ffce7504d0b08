"""The audit's bound, against SciPy's own interval and by simulation, and its files."""

import csv
import json
import os
import random
import re
from collections import defaultdict
from itertools import takewhile
from statistics import fmean

import pytest
from scipy.stats import binomtest, mannwhitneyu

from fewcap import FewcapError
from fewcap.data.authorship.draft_files import write_drafts
from fewcap.data.authorship.drafts import Draft
from fewcap.runs.auditing.audit import Audit
from fewcap.runs.auditing.bound import cuts, most_wrong, most_wrong_at_any_stop
from fewcap.runs.auditing.chance import Refit
from fewcap.runs.auditing.steps import steps


@pytest.mark.parametrize(("marked", "wrong"), [(50, 0), (100, 3), (40, 39)])
def test_in_a_large_collection_the_bound_is_clopper_and_pearsons(marked, wrong):
    theirs = binomtest(wrong, marked, alternative="less").proportion_ci(0.99).high
    assert most_wrong(20_000, marked, wrong, 0.01) / 20_000 == pytest.approx(theirs, abs=1e-3)
    assert most_wrong(marked, marked, wrong, 0.01) == wrong


@pytest.mark.parametrize(("total", "bad"), [(120, 13), (120, 40), (2000, 201)])
def test_no_rule_of_stopping_breaks_the_bound_more_often_than_its_risk(total, bad):
    """Exactly: the chance of all the orders of marks at some prefix of which the bound is too low."""

    def chance_of_breaking(bound):
        alive, broken = {0: 1.0}, 0.0
        for marked in range(1, 81):
            after = defaultdict(float)
            for wrong, chance in alive.items():
                share = (bad - wrong) / (total - marked + 1)
                after[wrong] += chance * (1 - share)
                after[wrong + 1] += chance * share
            possible = sorted(wrong for wrong, chance in after.items() if chance > 0)
            low = list(takewhile(lambda wrong, marked=marked: bound(total, marked, wrong, 0.05) < bad, possible))
            broken, alive = broken + sum(after[w] for w in low), {w: after[w] for w in possible if w not in low}
        return broken

    assert 0 < chance_of_breaking(most_wrong_at_any_stop) <= 0.05 < chance_of_breaking(most_wrong)


@pytest.mark.parametrize("planned", [0, 40])
def test_the_bound_holds_for_one_who_knows_the_truth_and_stops_at_the_first_cut_that_is_too_low(planned):
    draw, names = random.Random(0), [str(n) for n in range(100)]
    right = {name: draw.random() > 0.15 + 0.3 * n / 100 for n, name in enumerate(names)}
    audits, broken, published = int(os.environ.get("FEWCAP_TEST_AUDITS", 40)), 0, 0
    for _ in range(audits):
        order = draw.sample(names, 60)
        prefixes = ({name: right[name] for name in order[:stop]} for stop in range(1, 61))
        found = [cut for marks in prefixes for cut in cuts(names, marks, planned) if cut.unchecked]
        published += any(cut.bound <= 0.7 for cut in found)
        broken += any(sum(not right[n] for n in cut.unchecked) > cut.bound * len(cut.unchecked) + 1e-9 for cut in found)
    print(f"broken in {broken} of {audits}")
    assert broken <= 0.05 * audits and published > audits / 2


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


def test_a_person_can_stop_partway_but_marks_after_a_gap_do_not_count(audit):
    audit.draw(200)
    first, needed = audit.sample()[0], audit.finding(0.1).more
    rows = "".join(f"{name},,✓\n" for name in audit.sample()[1:needed])
    audit.file.write_text(f"image,caption,mark\n{rows}", "utf-8")
    assert not audit.finding(0.1).unchecked and f"will count once you mark {first}" in str(audit.finding(0.1))
    audit.mark(first, True)
    assert needed < 100 and len(audit.finding(0.1).unchecked) == 400 - needed


def drafts_and_truth(draw, count, odds):
    """Half are by each of two sources. `odds` gives the log odds that a draft is right."""
    drafts = {f"{n}.png": Draft("a" * draw.randint(9, 40), draw.random(), written_by="ab"[n % 2]) for n in range(count)}
    return drafts, {name: draw.random() < 1 / (1 + 2.718 ** -odds(draft)) for name, draft in drafts.items()}


def auroc(values, right):
    good, bad = ([values[name] for name in right if right[name] == side] for side in (True, False))
    return mannwhitneyu(good, bad).statistic / len(good) / len(bad)


@pytest.mark.parametrize(("marks", "source_matters", "gain"), [(10, 0, -0.02), (60, 1, 0.08)])
def test_a_refit_learns_what_the_marks_show_and_a_few_do_no_harm(marks, source_matters, gain):
    draw = random.Random(0)
    drafts, right = drafts_and_truth(
        draw, 800, lambda d: 3 * d.confidence - 2 + 2 * source_matters * (d.written_by == "a")
    )
    refit, before = Refit(drafts), auroc({name: draft.confidence for name, draft in drafts.items()}, right)
    fits = [refit.to({name: right[name] for name in draw.sample(list(right), marks)}, {}).of for _ in range(30)]
    print(f"AUROC {before:.3f}, and refitted {fmean(auroc(fit, right) for fit in fits):.3f}")
    assert fmean(auroc(fit, right) for fit in fits) > before + gain
    assert fmean(fmean(fit.values()) for fit in fits) == pytest.approx(fmean(right.values()), abs=0.05)


def test_corrections_of_mostly_bad_drafts_do_not_drag_the_chances_down():
    draw = random.Random(0)
    drafts, right = drafts_and_truth(draw, 800, lambda d: 3 * d.confidence)
    marks = {name: right[name] for name in draw.sample(list(right), 50)}
    chosen = {name: value for name, value in right.items() if not value or draw.random() < 0.05}
    assert not Refit(drafts).to({}, chosen).is_calibrated and not Refit(drafts).to({}, dict.fromkeys(chosen, False))
    assert fmean(Refit(drafts).to(marks, chosen).of.values()) == pytest.approx(fmean(marks.values()), abs=0.05)


def test_the_audit_ranks_by_earlier_corrections_and_never_by_its_own_marks(tmp_path):
    drafts, right = drafts_and_truth(random.Random(0), 300, lambda d: 30 if d.written_by == "a" else -30)
    write_drafts(tmp_path / "captions.jsonl", drafts)
    audit, judged = Audit(tmp_path), {name: right[name] for name in list(drafts)[:80]}
    audit.draw(100, 0.2, judged=judged)
    [before] = json.loads((tmp_path / "audit.json").read_text())["groups"]
    audit.file.write_text("image,caption,mark\n" + "".join(f"{name},,{right[name]}\n" for name in audit.sample()))
    unchecked = audit.finding(0.2).unchecked
    assert len(unchecked) > 30 and all(map(right.get, unchecked)) and not judged.keys() & {*audit.sample(), *unchecked}
    audit.draw(120, judged={name: not value for name, value in right.items()})
    [after] = json.loads((tmp_path / "audit.json").read_text())["groups"]
    assert list(after["drafts"]) == list(before["drafts"]) and after["fitted_on"] == before["fitted_on"]


GUIDED, POOLED = {"captioner": "guided"}, {"captioner": "guided", "pool": {"captioner": "pretrained"}}


@pytest.mark.parametrize(
    ("marked", "wrong", "settings", "metrics", "best"),
    [
        (0, 0, GUIDED, {}, "Check 20"),
        (20, 0, GUIDED, {}, "Mark about"),
        (60, 0, GUIDED, {}, "Export what"),
        (20, 15, GUIDED, {}, "Train the default"),
        (20, 15, GUIDED | {"language": "generic"}, {}, "Use a large"),
        (20, 15, POOLED, {"final_described": 25}, "Describe more"),
        (20, 15, POOLED, {}, "Use a large"),
        (20, 15, GUIDED, {"large_model": {}}, "Correct them"),
        (360, 300, GUIDED, {}, "Correct them"),
    ],
)
def test_the_best_next_step_follows_the_marks_and_the_run(audit, marked, wrong, settings, metrics, best):
    (audit.run / "run.json").write_text(json.dumps({"settings": settings}))
    audit.draw(marked)
    rows = "".join(f"{name},,{number >= wrong}\n" for number, name in enumerate(audit.sample()))
    audit.file.write_text(f"image,caption,mark\n{rows}")
    assert steps(audit, audit.finding(0.1), None, {"final_described": 100} | metrics)[0].title.startswith(best)
