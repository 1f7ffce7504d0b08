"""The commands. Each is a thin layer over the library, which it imports only when it runs."""

import io
import json
import logging
import os
import sys
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import fewcap
from fewcap.cli import files, output
from fewcap.errors import FewcapError, naming
from fewcap.progress import log
from fewcap.storage import json_line, write_json_lines

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)

ModelName = Annotated[str, Argument(metavar="MODEL", help="A run's folder, or a model's name on the Hub.")]
ImageFolder = Annotated[Path, Argument(metavar="IMAGES", help="The folder of images.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
Preset = Annotated[str | None, Option(help="debug, cpu, gpu or paper. By default it follows the device.")]
Backbone = Annotated[str | None, Option(help="A SigLIP or CLIP model: its name on the Hub, or its folder.")]
MovedBackbone = Annotated[str | None, Option(help="Where the model's backbone is, if it has moved.")]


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
    captions: Annotated[Path, Option(help="Captions of some images: CSV, JSON Lines, COCO or Karpathy JSON.")],
    out: Annotated[Path, Option(help="The folder for the model, its captions and its scores.")],
    method: Annotated[str | None, Option(help="wgm (the default), supervised or self-training.")] = None,
    captioner: Annotated[str | None, Option(help="The architecture: aoanet.")] = None,
    preset: Preset = None,
    seed: Annotated[int | None, Option(help="Decides every random choice. 0 by default.")] = None,
    described: Annotated[
        str | None,
        Option(metavar="N|SHARE", help="Hide the captions of all training images but this many: 300, 0.01 or 1%."),
    ] = None,
    validation: Annotated[
        str | None,
        Option(help="split (the default) uses the file's validation split; described holds out described images."),
    ] = None,
    backbone: Backbone = None,
    config: Annotated[Path | None, Option(help="A TOML or JSON file of settings.")] = None,
) -> None:
    """Learn from the described images, and caption the rest. Run it again to resume."""
    count = None if described is None else _count_or_share(described)
    fewcap.train(
        images,
        captions,
        out,
        method=method,
        captioner=captioner,
        preset=preset,
        seed=seed,
        described=count,
        validation=validation,
        backbone=backbone,
        config=config,
    )
    output.print_run(out)


@app.command()
def caption(
    model: ModelName,
    paths: Annotated[list[Path], Argument(metavar="PATH...", help="Images, or folders of them.")],
    out: Annotated[Path | None, Option(help="A new .jsonl file to write, in place of standard output.")] = None,
    backbone: MovedBackbone = None,
) -> None:
    """Caption images with a trained model, a JSON line for each."""
    images = files.named_images(paths)
    if out:
        files.check_output(out)
    captions = fewcap.load(model, backbone=backbone).caption(images.values())
    records = [{"image": name, "caption": text} for name, text in zip(images, captions, strict=True)]
    if out:
        write_json_lines(out, records)
    else:
        print("\n".join(map(json_line, records)))


@app.command()
def score(
    candidates: Annotated[Path, Argument(metavar="CANDIDATES", help="A caption file, one caption an image.")],
    references: Annotated[Path, Argument(metavar="REFERENCES", help="A caption file of people's captions.")],
    as_json: AsJson = False,
) -> None:
    """Score captions against references: BLEU-1 to 4, ROUGE-L and CIDEr-D, times 100."""
    paired = files.paired_captions(candidates, references)
    with naming(candidates):
        scores = fewcap.score(*paired)
    print(json.dumps(scores) if as_json else "\n".join(f"{name:8} {value:7.2f}" for name, value in scores.items()))


@app.command()
def parse(
    texts: Annotated[
        list[str] | None, Argument(metavar="[TEXT...]", help="By default, standard input's lines.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Print the scene graphs of English sentences."""
    texts = texts or [line.decode(errors="replace").strip() for line in sys.stdin.buffer]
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


def _count_or_share(text: str) -> int | float:
    try:
        if text.endswith("%"):
            return float(text[:-1]) / 100
        return int(text) if text.isdecimal() else float(text)
    except ValueError:
        raise FewcapError(f"--described takes a count or a share, as 300, 0.01 or 1%, not {text!r}") from None


def main() -> None:
    log.addHandler(output.Notices())
    log.setLevel(logging.INFO)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")  # JSON is UTF-8 in any locale
    if not sys.stderr.isatty():
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    try:
        app()
    except (FewcapError, OSError) as error:
        log.error("%s", error)
        sys.exit(2)
