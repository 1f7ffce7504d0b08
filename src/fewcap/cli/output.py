"""What the commands print for people."""

import logging
import re
import sys
from collections import Counter
from pathlib import Path
from typing import Any

from fewcap.data.authorship.authors import Author
from fewcap.data.authorship.draft_files import CAPTIONS
from fewcap.languages.english.scene_graph import SceneGraph
from fewcap.metrics.scores import BY_CHARACTER
from fewcap.runtime.progress import counted

FEW_HELD_OUT = 100


class Notices(logging.Handler):
    """One line each on standard error, with any control characters in users' names shown as escapes."""

    def emit(self, record: logging.LogRecord) -> None:
        prefix = f"{record.levelname.lower()}: " if record.levelno > logging.INFO else ""
        print(prefix + printable(record.getMessage()), file=sys.stderr, flush=True)


def printable(line: str) -> str:
    """With escapes for the characters that would steer a terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]", lambda found: ascii(found[0])[1:-1], line)


def print_explanation(caption: str, distance: float, unsupported: list[str], left_out: list[str]) -> None:
    rows = {"caption": [caption], "distance": [f"{distance:.2f}"], "unsupported": unsupported, "left out": left_out}
    for label, items in rows.items():
        print(printable(f"{label:13}{', '.join(items) or '(none)'}"))


def graph_text(graph: SceneGraph) -> str:
    rows = {
        "objects": graph.objects,
        "attributes": [f"{owner}: {quality}" for owner, quality in graph.attributes],
        "relations": [" → ".join(relation) for relation in graph.relations],
    }
    return "".join(f"{label:11}{', '.join(items) or '(none)'}\n" for label, items in rows.items())


def print_export(images: int, authors: Counter[Author], fields: int = 1) -> None:
    written, accepted, drafts = (authors[author] for author in Author)
    blank = f", and {images - authors.total()} with no caption" if images > authors.total() else ""
    counts = f"{written} written by a person, {accepted} accepted and {drafts} the model's"
    print(f"{counted(images, 'image' if fields == 1 else 'cell')}: {counts}{blank}")


def print_run(folder: Path) -> None:
    from fewcap.runs.stored.folder import REPORT, read_metrics

    metrics = read_metrics(folder)
    for name, field in metrics.get("fields", {}).items():
        parts = ((field[part], label) for part, label in (("held_out", "held-out"), ("test", "test")) if part in field)
        scores = [f"{one['score']:.1f} on {one['images']} {label} images" for one, label in parts]
        print(printable(f"{name} ({field['holds']}), {field['measure']}: {', '.join(scores) or 'not scored'}"))
    if "fields" not in metrics:
        _print_scores(metrics)
    if (folder / CAPTIONS).exists():
        print(f"Captions for the undescribed images: {folder / CAPTIONS}")
    if (folder / REPORT).exists():
        print(f"Report: {folder / REPORT}")
    print(f"Model: {folder}")


def _print_scores(metrics: dict[str, Any]) -> None:
    from fewcap.runs.distillation import tell

    counts = metrics["images"]
    for part, label in (("held_out", "Held-out"), ("test", "Test")):
        if part == "held_out" and metrics.get("suggested"):
            print("No held-out score is shown: the described images look suggested, and such a score runs high.")
        elif part in metrics:
            scores = ", ".join(f"{name} {metrics[part][name]:.1f}" for name in ("CIDEr-D", "BLEU-4", "ROUGE-L"))
            print(f"{label} score, on {counts[part]} images: {scores}")
    if metrics.get("by_character"):
        print(f"{BY_CHARACTER}.")
    if after := metrics.get("after"):
        print(printable(f"The held-out score is that of {after['run']}, with {after['described']} described images."))
    elif metrics["final_described"] > counts["described"]:
        print("The held-out score is a trial model's. The saved one learned from those images too.")
    if taught := metrics.get("teacher"):
        print(printable(f"{tell(taught)}."))
    for note in metrics.get("notes", ()):
        print(note)
    if metrics["fell_back"]:
        print("Training on the undescribed images lowered the held-out score, so the model is without it.")
    print("The held-out images helped to choose the model, so their score is a little optimistic.")
    if counts["held_out"] < FEW_HELD_OUT:
        print(
            f"On only {counts['held_out']} images CIDEr-D is rough, and can be far above what a large set would give."
        )


def print_demo(folder: Path, supervised: dict[str, Any], default: dict[str, Any], examples: list[str]) -> None:
    counts = default["images"]
    print("These scenes are synthetic: the scores show the method at work, and say nothing of your images.\n")
    print("\n".join(examples))
    print(f"\nCIDEr-D on {counts['test']} test scenes, with {default['final_described']} described:")
    rows = {
        "AoANet, on those alone (supervised)": supervised,
        f"fewcap train, with {counts['undescribed']} undescribed too (wgm)": default,
    }
    for label, metrics in rows.items():
        print(f"  {label:48}{metrics['test']['CIDEr-D']:6.1f}")
    print(f"\nThe model, its captions and the scenes are in {folder}; open {folder / 'report.html'} to see them")
