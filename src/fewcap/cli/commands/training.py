"""The commands that train."""

import os
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import fewcap
from fewcap.cli import output
from fewcap.cli.options import (
    Backbone,
    Bands,
    CaptionColumns,
    CaptionFile,
    Config,
    ContextColumns,
    Corpus,
    Described,
    Drafts,
    Edits,
    Encoding,
    Endpoint,
    EndpointModel,
    Exclude,
    Fields,
    Forbid,
    ImageColumn,
    ImageFolder,
    Names,
    Preset,
    Regions,
    Requests,
    SplitColumn,
    count_or_share,
    limits,
)
from fewcap.data.formats.tables.columns import Columns
from fewcap.data.formats.text import read_text
from fewcap.runs.fields.options import by_field, kinds_asked


def demo(
    out: Annotated[Path, Option(help="The folder for the scenes and the run.")] = Path("fewcap-demo"),
    preset: Preset = None,
    backbone: Backbone = None,
) -> None:
    """Train on synthetic scenes, beside a captioner that sees only the described ones."""
    from fewcap.demo.run import run_demo

    output.print_demo(out, *run_demo(out, preset, backbone))


def train(
    images: ImageFolder,
    out: Annotated[Path, Option(help="The folder for the model, its captions and its scores.")],
    captions: CaptionFile = None,
    image_column: ImageColumn = None,
    caption_column: CaptionColumns = None,
    field: Fields = None,
    split_column: SplitColumn = None,
    context_column: ContextColumns = None,
    encoding: Encoding = None,
    exclude: Exclude = None,
    bands: Bands = None,
    instruction: Annotated[
        str | None, Option(metavar="TEXT", help="A house style, for the prompt of a pretrained or large model.")
    ] = None,
    names: Names = None,
    forbid: Forbid = None,
    max_characters: Annotated[
        list[str] | None, Option(metavar="[FIELD=]N", help="The most in a draft, with any prefix and suffix.")
    ] = None,
    max_words: Annotated[list[str] | None, Option(metavar="[FIELD=]N", help="Likewise, of words.")] = None,
    prefix: Annotated[list[str] | None, Option(metavar="[FIELD=]TEXT", help="What every draft starts with.")] = None,
    suffix: Annotated[list[str] | None, Option(metavar="[FIELD=]TEXT", help="What every draft ends with.")] = None,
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
    after: Annotated[
        Path | None,
        Option(
            metavar="RUN", help="The run before a few edits. Its validation is reused, which saves most of the time."
        ),
    ] = None,
    teacher: Annotated[
        Path | None,
        Option(metavar="RUN", help="A run on these images, whose drafts teach a quicker model."),
    ] = None,
    track: Annotated[str | None, Option(help="Send the curves to tensorboard or wandb.")] = None,
    endpoint: Endpoint = None,
    endpoint_model: EndpointModel = None,
    drafts: Drafts = None,
    requests: Requests = None,
    show_request: Annotated[bool, Option("--show-request", help="Print the first request, and send nothing.")] = False,
) -> None:
    """Learn from the described images, and caption the rest. Run it again to resume."""
    count, fields = None if described is None else count_or_share(described), kinds_asked(field)
    start = partial(
        fewcap.train,
        images,
        captions,
        image_column=image_column,
        caption_column=caption_column or (),
        field=fields,
        split_column=split_column,
        context_column=context_column or (),
        encoding=encoding,
        exclude=exclude or (),
        bands=bands,
        instruction=instruction,
        names=names,
        forbid=read_text(forbid, encoding) if forbid else None,
        max_characters=limits("--max-characters", by_field(max_characters, fields)),
        max_words=limits("--max-words", by_field(max_words, fields)),
        prefix=by_field(prefix, fields),
        suffix=by_field(suffix, fields),
        method=method,
        captioner=captioner,
        preset=preset,
        seed=seed,
        described=count,
        validation=validation,
        backbone=backbone,
        words=None if words is None else read_text(words, encoding).split(),
        corpus=corpus,
        regions=regions,
        config=config,
        edits=edits,
        after=after,
        teacher=teacher,
        track=track,
    )
    if show_request:
        from fewcap.cli.preview import first_request

        return print(first_request(start, endpoint, endpoint_model))
    start(out, endpoint=endpoint, endpoint_model=endpoint_model, drafts=drafts, requests=requests)
    if os.environ.get("RANK", "0") == "0":  # of a launcher's processes
        output.print_run(out)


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
    encoding: Encoding = None,
    exclude: Exclude = None,
    bands: Bands = None,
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
    from fewcap.settings.run_settings import read_settings
    from fewcap.studies.study import run_study

    columns = Columns.of(image_column, caption_column, split_column, encoding, exclude, bands)
    flags: dict[str, object] = {
        "bands": columns.bands or None,
        "described": None if described is None else count_or_share(described),
        "backbone": backbone,
    }
    flags |= {"corpus": corpus and str(corpus), "regions": regions, "context": context_column or None}
    changes = (read_settings(config) if config else {}) | {key: v for key, v in flags.items() if v is not None}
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
