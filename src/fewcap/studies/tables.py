"""A study's results: Markdown and CSV with means and spreads, a CSV of every run, and a plot."""

import csv
import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

from fewcap.data.outputs.caption_output import spreadsheet_text
from fewcap.runs.stored.folder import read_metrics
from fewcap.runtime.storage import write_atomically
from fewcap.studies.markdown import table
from fewcap.studies.plan import Trial
from fewcap.studies.stage_tables import sample_tables, stage_tables

SCORES = ("CIDEr-D", "BLEU-4", "ROUGE-L")
HELD_OUT = "held-out CIDEr-D"
Figures = dict[str, float]


def write_results(name: str, trials: Sequence[Trial], runs: Path, out: Path) -> str:
    """Write the files for these finished trials, and give the Markdown."""
    metrics = [read_metrics(runs / trial.folder) for trial in trials]
    part = "test" if all("test" in found for found in metrics) else "held_out"
    figures = [_figures(found, part) for found in metrics]
    rows: dict[str, list[Figures]] = {}
    for trial, found in zip(trials, figures, strict=True):
        rows.setdefault(trial.row, []).append(found)
    summary = {row: {key: _spread([run[key] for run in found]) for key in found[0]} for row, found in rows.items()}

    each = [
        {"row": trial.row, "seed": trial.settings.seed, "run": f"{runs.name}/{trial.folder}", **found}
        for trial, found in zip(trials, figures, strict=True)
    ]
    means = [
        {"row": row, "seeds": len(rows[row])}
        | {f"{key} {what}": pair[n] for key, pair in cells.items() for n, what in enumerate(("mean", "sd"))}
        for row, cells in summary.items()
    ]
    write_csv(out / f"{name}-runs.csv", each)
    write_csv(out / f"{name}.csv", means)
    _plot(out / f"{name}.png", rows, part)

    lines = []
    for row, cells in summary.items():
        shown = [
            f"{m:.1f}" + ("" if sd is None or key not in (SCORES[0], HELD_OUT) else f" ± {sd:.1f}")
            for key, (m, sd) in cells.items()
        ]
        lines.append([row, str(len(rows[row])), *shown])
    text = f"On the {part.replace('_', '-')} images: means over seeds, ± their standard deviation.\n\n"
    text += table(["Row", "Seeds", *figures[0]], lines)
    if all(reports := [found.get("report", {}) for found in metrics]):
        text += "\n" + stage_tables(trials, reports)
        write_atomically(out / f"{name}-samples.md", sample_tables(trials, reports).encode(errors="backslashreplace"))
    write_atomically(out / f"{name}.md", text.encode())
    return text


def _figures(metrics: Mapping[str, Any], part: str) -> Figures:
    scores = {key: metrics[part][key] for key in SCORES}
    return {**scores, HELD_OUT: metrics["held_out"][SCORES[0]], **metrics[f"{part}_quality"]}


def _spread(values: Sequence[float]) -> tuple[float, float | None]:
    return fmean(values), stdev(values) if len(values) > 1 else None


def write_csv(path: Path, records: Sequence[Mapping[str, Any]]) -> None:
    text = io.StringIO()
    writer = csv.DictWriter(text, list(records[0]))
    writer.writeheader()
    writer.writerows({**record, "row": spreadsheet_text(record["row"])} for record in records)
    write_atomically(path, text.getvalue().encode("utf-8-sig"))


def _plot(path: Path, rows: Mapping[str, list[Figures]], part: str) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 1 + 0.32 * len(rows)), layout="constrained")
    axes = figure.subplots()
    for place, found in enumerate(rows.values()):
        scores = [run[SCORES[0]] for run in found]
        mean, spread = _spread(scores)
        axes.plot(scores, [place] * len(scores), "|", color="grey")
        axes.errorbar(mean, place, xerr=spread, fmt="o", color="C0", capsize=3)
    axes.set_yticks(range(len(rows)), list(rows), parse_math=False)
    axes.set_ylim(len(rows) - 0.5, -0.5)
    axes.set_xlabel(f"{part.replace('_', '-')} CIDEr-D: each seed, their mean and standard deviation")
    axes.grid(axis="x", alpha=0.3)
    picture = io.BytesIO()
    figure.savefig(picture, format="png", dpi=120)
    write_atomically(path, picture.getvalue())
