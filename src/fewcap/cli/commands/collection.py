"""The commands that look at a collection, add to it and give it back."""

from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import fewcap
from fewcap.cli import inspection, output
from fewcap.cli.options import (
    AsJson,
    Backbone,
    Bands,
    CaptionColumns,
    CaptionFile,
    ContextColumns,
    Drafts,
    Edits,
    Encoding,
    Endpoint,
    EndpointModel,
    Exclude,
    Fields,
    ImageColumn,
    ImageFolder,
    MaxError,
    MovedBackbone,
    MovedBase,
    MovedCaptions,
    MovedImages,
    Requests,
    SplitColumn,
    share,
)
from fewcap.data.collection.source import Source
from fewcap.data.formats.tables.columns import Columns
from fewcap.runs.fields.options import kinds_asked
from fewcap.runtime.errors import CannotKeep, FewcapError
from fewcap.runtime.progress import counted
from fewcap.sources.large_model import open_large_model


def inspect(
    images: ImageFolder,
    captions: CaptionFile = None,
    image_column: ImageColumn = None,
    caption_column: CaptionColumns = None,
    field: Fields = None,
    split_column: SplitColumn = None,
    context_column: ContextColumns = None,
    encoding: Encoding = None,
    exclude: Exclude = None,
    bands: Bands = None,
    edits: Edits = None,
    as_json: AsJson = False,
) -> None:
    """Show what train would read, and what it would skip, without loading a model."""
    columns = Columns.of(image_column, caption_column, split_column, encoding, exclude, bands)
    columns, kinds = replace(columns, context=tuple(context_column or ())), kinds_asked(field, caption_column)
    inspection.inspect(Source.of(images, captions, columns, edits, kinds), kinds, as_json)


def suggest(
    images: ImageFolder,
    captions: CaptionFile = None,
    count: Annotated[int, Option(min=1, help="How many.")] = 30,
    image_column: ImageColumn = None,
    caption_column: CaptionColumns = None,
    split_column: SplitColumn = None,
    encoding: Encoding = None,
    exclude: Exclude = None,
    bands: Bands = None,
    edits: Edits = None,
    backbone: Backbone = None,
) -> None:
    """Print the images that are most worth describing next, best first."""
    names = fewcap.suggest(
        images,
        captions,
        count,
        image_column=image_column,
        caption_column=caption_column or (),
        split_column=split_column,
        encoding=encoding,
        exclude=exclude or (),
        bands=bands,
        edits=edits,
        backbone=backbone,
    )
    print("".join(output.printable(name) + "\n" for name in names), end="")


def review(
    folder: Annotated[Path, Argument(metavar="DIR", help="A run's folder, or a folder of images.")],
    images: MovedImages = None,
    captions: CaptionFile = None,
    image_column: ImageColumn = None,
    caption_column: CaptionColumns = None,
    field: Fields = None,
    split_column: SplitColumn = None,
    context_column: ContextColumns = None,
    encoding: Encoding = None,
    exclude: Exclude = None,
    bands: Bands = None,
    edits: Edits = None,
    port: Annotated[int, Option(min=0, max=65535, help="0 takes any free one.")] = 8765,
    browser: Annotated[bool, Option(help="Open the page, if this is a terminal.")] = True,
    backbone: Backbone = None,
    endpoint: Endpoint = None,
    endpoint_model: EndpointModel = None,
    requests: Requests = None,
    instruction: Annotated[
        str | None, Option(metavar="TEXT", help="A house style, for the large model's prompt.")
    ] = None,
) -> None:
    """Browse, write, correct, train, audit and export on a local page. Train reads what you save."""
    from fewcap.review.opening import open_bench
    from fewcap.review.server import serve
    from fewcap.review.training import LargeModelOffer

    columns = Columns.of(image_column, caption_column, split_column, encoding, exclude, bands)
    columns = replace(columns, context=tuple(context_column or ()))
    offer = LargeModelOffer.of(endpoint, endpoint_model, requests, instruction)
    kinds = kinds_asked(field, caption_column)
    serve(partial(open_bench, folder, images, captions, columns, edits, backbone, offer, kinds), port, browser)


def export(
    run: Annotated[Path, Argument(metavar="RUN", help="A finished run's folder.")],
    out: Annotated[
        Path | None,
        Option(metavar="FILE", help="A new .csv, .tsv, .xlsx, .jsonl or .json (COCO) file, or a folder for sidecars."),
    ] = None,
    xmp: Annotated[bool, Option("--xmp", help="Make the folder's sidecars .xmp files, and not .txt.")] = False,
    embed: Annotated[bool, Option("--embed", help="Write each description into its image's file.")] = False,
    plain: Annotated[bool, Option("--plain", help="Write a workbook with only the tables' values.")] = False,
    max_error: MaxError = None,
    images: MovedImages = None,
    captions: MovedCaptions = None,
    image_column: ImageColumn = None,
    caption_column: CaptionColumns = None,
    split_column: SplitColumn = None,
    encoding: Encoding = None,
    exclude: Exclude = None,
    edits: Edits = None,
    backbone: MovedBackbone = None,
    base: MovedBase = None,
) -> None:
    """Write out the whole collection, with a person's caption wherever there is one and the model's elsewhere."""
    from fewcap.data.outputs.export import check_export, write_export
    from fewcap.runs.stored.opening import open_run

    columns = Columns.of(image_column, caption_column, split_column, encoding, exclude)
    found = open_run(run, images, captions, columns, edits, backbone, base)
    check_export(found.source, out, xmp, embed)
    catalogues = found.catalogues(None if max_error is None else share(max_error))
    with found.embedding() if embed else nullcontext():
        try:
            exported = write_export(catalogues, out, xmp, embed, plain=plain)
        except CannotKeep as error:
            raise FewcapError(f"{error} (give --plain)") from None
    output.print_export(exported.images, exported.authors, len(catalogues))


def update(
    run: Annotated[Path, Argument(metavar="RUN", help="A finished run's folder.")],
    images: MovedImages = None,
    captions: MovedCaptions = None,
    image_column: ImageColumn = None,
    caption_column: CaptionColumns = None,
    split_column: SplitColumn = None,
    encoding: Encoding = None,
    exclude: Exclude = None,
    edits: Edits = None,
    backbone: MovedBackbone = None,
    base: MovedBase = None,
    endpoint: Endpoint = None,
    endpoint_model: EndpointModel = None,
    drafts: Drafts = None,
    requests: Requests = None,
) -> None:
    """Caption the collection's new and replaced images, and keep those drafts in the run."""
    from fewcap.runs.stored.opening import open_run

    columns = Columns.of(image_column, caption_column, split_column, encoding, exclude)
    large = open_large_model(endpoint, endpoint_model, drafts, requests)
    done = open_run(run, images, captions, columns, edits, backbone, base, large).update()
    print(f"Captioned {counted(len(done.new), 'new image')} and {counted(len(done.replaced), 'replaced image')}")
