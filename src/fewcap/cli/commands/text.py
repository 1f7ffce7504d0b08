"""The commands that read only text."""

import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import fewcap
from fewcap.cli import output, scoring
from fewcap.cli.options import AsJson, CaptionColumns, Encoding, ImageColumn
from fewcap.data.checks.limits import MAX_CAPTION_CHARACTERS, check_limit
from fewcap.data.formats.tables.columns import Columns
from fewcap.runtime.storage import json_line


def score(
    candidates: Annotated[Path, Argument(metavar="CANDIDATES", help="A caption file, one caption an image.")],
    references: Annotated[Path, Argument(metavar="REFERENCES", help="A caption file of people's captions.")],
    meteor: Annotated[bool, Option("--meteor", help="Add METEOR 1.5, which needs Java and the meteor extra.")] = False,
    spice: Annotated[bool, Option("--spice", help="Add SPICE, which needs CoreNLP 3.6.0 and Java 8 or 11.")] = False,
    graph_f: Annotated[bool, Option("--graph-f", help="Add Graph-F, an F-score of scene graphs.")] = False,
    intervals: Annotated[bool, Option("--intervals", help="Add 95% bootstrap intervals.")] = False,
    against: Annotated[Path | None, Option(metavar="FILE", help="Other candidates, for a paired test.")] = None,
    seed: Annotated[int, Option(min=0, help="Decides the draws of --intervals and --against.")] = 0,
    image_column: ImageColumn = None,
    caption_column: CaptionColumns = None,
    encoding: Encoding = None,
    as_json: AsJson = False,
) -> None:
    """Score captions against references: BLEU-1 to 4, ROUGE-L and CIDEr-D, times 100.

    The column flags and --encoding describe REFERENCES.
    """
    scoring.score_files(
        candidates,
        references,
        against,
        Columns.of(image_column, caption_column, encoding=encoding),
        with_meteor=meteor,
        with_spice=spice,
        parser=fewcap.parse if graph_f else None,
        intervals=intervals,
        seed=seed,
    ).print(as_json)


def parse(
    texts: Annotated[
        list[str] | None, Argument(metavar="[TEXT...]", help="By default, standard input's lines.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Print the scene graphs of English sentences."""
    texts = texts or [line.decode(errors="replace").strip() for line in sys.stdin.buffer]
    for number, text in enumerate(texts, start=1):
        check_limit(len(text), MAX_CAPTION_CHARACTERS, "characters", f"text {number}")
    for graph in fewcap.parse(texts):
        print(json_line(asdict(graph)) if as_json or not sys.stdout.isatty() else output.graph_text(graph))
