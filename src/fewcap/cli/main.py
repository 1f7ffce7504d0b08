"""The commands. Each is a thin layer over the library, which it imports only when it runs."""

import io
import logging
import os
import sys
import warnings
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import fewcap
from fewcap.cli import files, inspection, output, scoring
from fewcap.cli.options import (
    AsJson,
    Backbone,
    CaptionColumns,
    CaptionFile,
    Config,
    ContextColumns,
    Corpus,
    Described,
    Edits,
    ImageColumn,
    ImageFolder,
    ModelName,
    MovedBackbone,
    Preset,
    Regions,
    SplitColumn,
    count_or_share,
)
from fewcap.data.formats.columns import Columns
from fewcap.data.formats.entries import read_text
from fewcap.data.limits import MAX_CAPTION_CHARACTERS, check_limit
from fewcap.data.source import Source
from fewcap.data.writers import open_output
from fewcap.errors import FewcapError
from fewcap.progress import log
from fewcap.storage import json_line, write_atomically

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"fewcap {version('fewcap')}")
        raise typer.Exit


@app.callback()
def root(
    _: Annotated[bool, Option("--version", callback=_show_version, is_eager=True, help="Print the version.")] = False,
) -> None:
    """Caption a whole image collection from a few captioned examples."""


@app.command()
def demo(
    out: Annotated[Path, Option(help="The folder for the scenes and the run.")] = Path("fewcap-demo"),
    preset: Preset = None,
    backbone: Backbone = None,
) -> None:
    """Train on synthetic scenes, with and without the undescribed ones."""
    from fewcap.demo.run import run_demo

    output.print_demo(out, *run_demo(out, preset, backbone))


@app.command()
def train(
    images: ImageFolder,
    out: Annotated[Path, Option(help="The folder for the model, its captions and its scores.")],
    captions: CaptionFile = None,
    image_column: ImageColumn = None,
    caption_column: CaptionColumns = None,
    split_column: SplitColumn = None,
    context_column: ContextColumns = None,
    instruction: Annotated[
        str | None, Option(metavar="TEXT", help="A house style, for the pretrained captioner's prompt.")
    ] = None,
    method: Annotated[
        str | None,
        Option(
            help="wgm (the default), supervised, self-training, nearest or wgm-plus; a3vse, self-dis or per-pre; "
            "or, with no pairs, graph-align, uic, r2m, rsa, sme or scs."
        ),
    ] = None,
    captioner: Annotated[
        str | None,
        Option(
            help="One captioner alone: vlm, another image-text-to-text model's Hub name or folder, guided, aoanet, "
            "att2in, aat, ort, gic, ancaption or rstnet."
        ),
    ] = None,
    preset: Preset = None,
    seed: Annotated[int | None, Option(help="Decides every random choice. 0 by default.")] = None,
    described: Described = None,
    validation: Annotated[
        str | None,
        Option(help="split (the default) uses the file's validation split; described holds out described images."),
    ] = None,
    backbone: Backbone = None,
    words: Annotated[
        Path | None, Option(metavar="FILE", help="Words that captions may use, though none of yours does yet.")
    ] = None,
    corpus: Corpus = None,
    regions: Regions = None,
    config: Config = None,
    edits: Edits = None,
    track: Annotated[str | None, Option(help="Send the curves to tensorboard or wandb.")] = None,
) -> None:
    """Learn from the described images, and caption the rest. Run it again to resume."""
    count = None if described is None else count_or_share(described)
    fewcap.train(
        images,
        captions,
        out,
        image_column=image_column,
        caption_column=caption_column or (),
        split_column=split_column,
        context_column=context_column or (),
        instruction=instruction,
        method=method,
        captioner=captioner,
        preset=preset,
        seed=seed,
        described=count,
        validation=validation,
        backbone=backbone,
        words=None if words is None else read_text(words).split(),
        corpus=corpus,
        regions=regions,
        config=config,
        edits=edits,
        track=track,
    )
    if os.environ.get("RANK", "0") == "0":  # of a launcher's processes
        output.print_run(out)


@app.command()
def suggest(
    images: ImageFolder,
    captions: CaptionFile = None,
    count: Annotated[int, Option(min=1, help="How many.")] = 30,
    image_column: ImageColumn = None,
    caption_column: CaptionColumns = None,
    split_column: SplitColumn = None,
    edits: Edits = None,
    backbone: Backbone = None,
) -> None:
    """Print the images that are most worth describing next, best first."""
    columns = {"image_column": image_column, "caption_column": caption_column or (), "split_column": split_column}
    names = fewcap.suggest(images, captions, count, edits=edits, backbone=backbone, **columns)  # type: ignore[arg-type]
    print("".join(output.printable(name) + "\n" for name in names), end="")


@app.command()
def review(
    folder: Annotated[Path, Argument(metavar="DIR", help="A run's folder, or a folder of images.")],
    images: Annotated[Path | None, Option(help="The run's images, if they have moved.")] = None,
    captions: CaptionFile = None,
    image_column: ImageColumn = None,
    caption_column: CaptionColumns = None,
    split_column: SplitColumn = None,
    edits: Edits = None,
    port: Annotated[int, Option(min=0, max=65535, help="0 takes any free one.")] = 8765,
    browser: Annotated[bool, Option(help="Open the page, if this is a terminal.")] = True,
    backbone: Backbone = None,
) -> None:
    """Write and correct captions on a local page. Train reads what you save."""
    from fewcap.review.server import find_source, serve

    columns = Columns(image_column, tuple(caption_column or ()), split_column)
    serve(*find_source(folder, images, captions, columns, edits), port, backbone, browser)


@app.command()
def explain(
    model: ModelName,
    image: Annotated[Path, Argument(metavar="IMAGE", help="An image file.")],
    out: Annotated[Path, Option(metavar="FILE", help="An .html or .svg file.")],
    caption: Annotated[str | None, Option(metavar="TEXT", help="By default, the model's own.")] = None,
    backbone: MovedBackbone = None,
) -> None:
    """Draw an image's graph, a caption's, and the transport between them."""
    files.check_drawing(out)
    found = fewcap.load(model, backbone=backbone).explain(image, caption)
    write_atomically(out, (found.svg() if out.suffix.lower() == ".svg" else found.html()).encode())
    output.print_explanation(found.caption, found.distance, found.unsupported, found.left_out)


@app.command()
def study(
    name: Annotated[
        str,
        Argument(
            metavar="NAME|FILE",
            help="A TOML file, or a name such as suite, benchmark or systems. An unknown name lists them all.",
        ),
    ],
    images: ImageFolder,
    out: Annotated[Path, Option(help="The folder for the runs, the tables and the plot.")],
    captions: CaptionFile = None,
    image_column: ImageColumn = None,
    caption_column: CaptionColumns = None,
    split_column: SplitColumn = None,
    context_column: ContextColumns = None,
    described: Described = None,
    seed: Annotated[list[int] | None, Option(help="In place of the study's seeds. May be repeated.")] = None,
    only: Annotated[list[str] | None, Option(metavar="ROW", help="Do only this row. May be repeated.")] = None,
    jobs: Annotated[int | None, Option(min=1, help="Runs at a time. By default, one on each core.")] = None,
    preset: Preset = None,
    backbone: Backbone = None,
    corpus: Corpus = None,
    regions: Regions = None,
    config: Config = None,
) -> None:
    """Train with a grid of settings and seeds, and tabulate the scores. Run it again to resume."""
    from fewcap.studies.study import run_study
    from fewcap.training.settings import read_settings

    flags: dict[str, object] = {
        "described": None if described is None else count_or_share(described),
        "backbone": backbone,
    }
    flags |= {"corpus": corpus and str(corpus), "regions": regions, "context": context_column or None}
    changes = (read_settings(config) if config else {}) | {key: v for key, v in flags.items() if v is not None}
    columns = Columns(image_column, tuple(caption_column or ()), split_column)
    table = run_study(
        name,
        images,
        captions,
        columns,
        out,
        preset=preset,
        changes=changes,
        seeds=seed or (),
        only=only or (),
        jobs=jobs,
    )
    print(table, end="")


@app.command()
def caption(
    model: ModelName,
    paths: Annotated[list[Path], Argument(metavar="PATH...", help="Images, or folders of them.")],
    out: Annotated[
        Path | None,
        Option(help="A new .jsonl, .csv or .json (COCO results) file, or a folder for a .txt file an image."),
    ] = None,
    captions: Annotated[
        Path | None, Option(metavar="FILE", help="The images' records, for a model trained with --context-column.")
    ] = None,
    image_column: ImageColumn = None,
    ids: Annotated[Path | None, Option(help="The COCO or Karpathy file whose ids the COCO results should use.")] = None,
    backbone: MovedBackbone = None,
    regions: Annotated[
        str | None, Option(help="The model's detector, if it has moved, or other bottom-up features.")
    ] = None,
    edits: Annotated[
        Path | None, Option(metavar="FILE", help="What review saved, to give in place of the model's captions.")
    ] = None,
) -> None:
    """Caption images with a trained model, a JSON line for each."""
    images = files.named_images(paths)
    writer = open_output(out, images, ids)
    drafts = files.reviewed_captions(edits, images) if edits else {}
    captioner = fewcap.load(model, backbone=backbone, regions=regions)
    context = files.known_fields(captions, image_column, captioner.context_columns, images)
    if others := files.sound_images({name: path for name, path in writer.wanted.items() if name not in drafts}):
        drafts.update(zip(others, captioner.draft(others.values(), [context[name] for name in others]), strict=True))
    writer.write({name: drafts[name] for name in writer.wanted if name in drafts})


@app.command()
def inspect(
    images: ImageFolder,
    captions: CaptionFile = None,
    image_column: ImageColumn = None,
    caption_column: CaptionColumns = None,
    split_column: SplitColumn = None,
    edits: Edits = None,
    as_json: AsJson = False,
) -> None:
    """Show what train would read, and what it would skip, without loading a model."""
    columns = Columns(image_column, tuple(caption_column or ()), split_column)
    inspection.inspect(Source.of(images, captions, columns, edits).read(), as_json)


@app.command()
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
    as_json: AsJson = False,
) -> None:
    """Score captions against references: BLEU-1 to 4, ROUGE-L and CIDEr-D, times 100.

    The column flags describe REFERENCES.
    """
    scoring.score_files(
        candidates,
        references,
        against,
        Columns(image_column, tuple(caption_column or ())),
        with_meteor=meteor,
        with_spice=spice,
        parser=fewcap.parse if graph_f else None,
        intervals=intervals,
        seed=seed,
    ).print(as_json)


@app.command()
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


@app.command()
def match(
    model: ModelName,
    images: ImageFolder,
    pairs: Annotated[Path, Argument(metavar="PAIRS", help='JSON Lines, each with an "image" and a "caption".')],
    backbone: MovedBackbone = None,
) -> None:
    """Add to each image-caption pair its graph distance, from 0 (alike) to 4."""
    records, paths = files.read_pairs(pairs, images)
    distances = fewcap.load(model, backbone=backbone).match(paths, [record["caption"] for record in records])
    for record, distance in zip(records, distances, strict=True):
        print(json_line({**record, "distance": round(distance, 6)}))


def main() -> None:
    log.addHandler(output.Notices())
    log.setLevel(logging.INFO)
    warnings.filterwarnings("ignore", module=r"PIL\.")  # of odd tags; an image that cannot be read is named anyway
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")  # JSON is UTF-8 in any locale
    if not sys.stderr.isatty():
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    try:
        app()
    except (FewcapError, OSError) as error:
        log.error("%s", error)
        sys.exit(2)
