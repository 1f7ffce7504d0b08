"""A study in the form of the paper's tables, from runs with `full_report`: XE beside RL, and sample captions."""

from collections.abc import Mapping, Sequence
from statistics import fmean, variance
from typing import Any

import numpy as np

from fewcap.methods.schedule import RL, XE
from fewcap.settings.registry import METHODS
from fewcap.studies.markdown import table
from fewcap.studies.plan import Trial

SCORE = "CIDEr-D"
NOISE = 2.0  # standard errors
CORPUS, UNPAIRED = " †", " ‡"
KEY = (
    f"Means over seeds. Δ is CIDEr-D less the baseline row's, and ≈ marks one within noise: under {NOISE:g} standard "
    f"errors, {{noise}}.{CORPUS} used a corpus.{UNPAIRED} used a corpus and no pair.\n"
)
SEVERAL_SEEDS = "of the images and the seeds together"
ONE_SEED = "of the images alone. Every row has one seed, so an unmarked difference may still be training's noise"

Report = Mapping[str, Any]


def stage_tables(trials: Sequence[Trial], reports: Sequence[Report]) -> str:
    rows: dict[str, list[Report]] = {}
    for trial, report in zip(trials, reports, strict=True):
        rows.setdefault(trial.row, []).append(report["stages"])
    first = {trial.row: trial for trial in reversed(trials)}
    text = KEY.format(noise=SEVERAL_SEEDS if len(trials) > len(rows) else ONE_SEED)
    for stage in (XE, RL):
        runs = {row: [run[stage] for run in found] for row, found in rows.items() if stage in found[0]}
        if not runs:
            continue
        every = [run["scores"] for found in runs.values() for run in found]
        names = [name for name in every[0] if all(name in scores for scores in every)]
        spreads = [variance(run["scores"][SCORE] for run in found) for found in runs.values() if len(found) > 1]
        lines = []
        for row, found in runs.items():
            means = {name: fmean(run["scores"][name] for run in found) for name in names}
            baseline = runs.get(first[row].baseline, found)
            line = [_label(first[row]), str(len(found)), *(f"{value:.1f}" for value in means.values())]
            line.append("" if baseline is found else difference(found, baseline, fmean(spreads or [0])))
            lines.append(line + [difference(found, [run[XE] for run in rows[row]], 0)] * (stage == RL))
        text += f"\nAfter {stage}:\n\n" + table(["Row", "Seeds", *names, "Δ", *["Over XE"] * (stage == RL)], lines)
    return text


def difference(runs: Sequence[Report], others: Sequence[Report], seed_variance: float) -> str:
    """`seed_variance` is of one run's score, as the rows with several seeds show it."""
    gains = np.mean([run["each"] for run in runs], 0) - np.mean([run["each"] for run in others], 0)
    error = (gains.var(ddof=1) / len(gains) + seed_variance * (1 / len(runs) + 1 / len(others))) ** 0.5
    return f"{gains.mean():+z.1f}" + " ≈" * bool(abs(gains.mean()) <= NOISE * error)


def sample_tables(trials: Sequence[Trial], reports: Sequence[Report]) -> str:
    """Each row's first seed's captions of a few images, and of their views."""
    rows = {trial.row: (trial, report["samples"]) for trial, report in reversed([*zip(trials, reports, strict=True)])}
    parts = []
    for image in reports[0]["samples"]:
        found = [rows[row] for row in dict.fromkeys(trial.row for trial in trials) if image in rows[row][1]]
        lines, most = (
            [[_label(trial), *samples[image]] for trial, samples in found],
            max(len(s[image]) for _, s in found),
        )
        heads = ["Row", image, *(f"View {view}" for view in range(1, most))]
        parts.append(table(heads, [line + [""] * (len(heads) - len(line)) for line in lines]))
    return "\n".join(parts)


def _label(trial: Trial) -> str:
    method = METHODS[trial.settings.method]
    return trial.row + (CORPUS * method.uses_corpus if method.paired else UNPAIRED)
