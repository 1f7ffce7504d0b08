"""The commands that use a trained model."""

from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import fewcap
from fewcap.cli import files, output
from fewcap.cli.human_captions import human_captions
from fewcap.cli.options import (
    Bands,
    CaptionColumns,
    Drafts,
    Encoding,
    Endpoint,
    EndpointModel,
    Exclude,
    Forbid,
    ImageColumn,
    ImageFolder,
    ModelName,
    MovedBackbone,
    MovedBase,
    Names,
    Requests,
)
from fewcap.data.authorship.drafts import Draft
from fewcap.data.authorship.records import Records
from fewcap.data.formats.tables.columns import Columns
from fewcap.data.formats.text import read_text
from fewcap.data.outputs.caption_output import SidecarOutput, open_output
from fewcap.runtime.errors import FewcapError
from fewcap.runtime.progress import log
from fewcap.runtime.storage import json_line, write_atomically
from fewcap.sources.large_model import open_large_model, tell_names


def caption(
    model: ModelName,
    paths: Annotated[list[Path], Argument(metavar="PATH...", help="Images, or folders of them.")],
    out: Annotated[
        Path | None,
        Option(help="A new .jsonl, .csv or .json (COCO results) file, or a folder for a .txt file an image."),
    ] = None,
    captions: Annotated[
        Path | None,
        Option(metavar="FILE", help="The images' records: for their context, and with --edits for their captions."),
    ] = None,
    image_column: ImageColumn = None,
    caption_column: CaptionColumns = None,
    encoding: Encoding = None,
    exclude: Exclude = None,
    bands: Bands = None,
    names: Names = None,
    forbid: Forbid = None,
    ids: Annotated[Path | None, Option(help="The COCO or Karpathy file whose ids the COCO results should use.")] = None,
    backbone: MovedBackbone = None,
    base: MovedBase = None,
    regions: Annotated[
        str | None, Option(help="The model's detector, if it has moved, or other bottom-up features.")
    ] = None,
    edits: Annotated[
        Path | None,
        Option(metavar="FILE", help="What review saved. People's captions are then given in place of the model's."),
    ] = None,
    endpoint: Endpoint = None,
    endpoint_model: EndpointModel = None,
    drafts: Drafts = None,
    requests: Requests = None,
) -> None:
    """Caption images with a trained model, a JSON line for each."""
    from fewcap.cli.captioning import Captioning
    from fewcap.runtime import processes

    columns = Columns.of(image_column, caption_column, None, encoding, exclude, bands)
    large = open_large_model(endpoint, endpoint_model, drafts, requests)
    with processes.together():
        if large and requests is not None and processes.count > 1:
            raise FewcapError("several processes cannot share one limit on requests; use one process")
        images, folders = processes.on_first(files.named_images, paths, columns)
        known = Records(images, folders, edits)
        writer = processes.on_first(open_output, out, images, known, ids)
        banned = read_text(forbid, encoding) if forbid else None
        loaded = fewcap.load(
            model,
            backbone=backbone,
            base=base,
            regions=regions,
            bands=bands,
            names=names,
            forbid=banned,
            endpoint=large,
        )
        tell_names(large, images, loaded.fields)
        if loaded.fields and isinstance(writer, SidecarOutput):
            raise FewcapError("a .txt sidecar holds one text, and this model fills fields; give a file as --out")
        peoples = human_captions(Path(model), folders, images, captions, columns, edits, loaded.fields)
        wanted = tuple(name for name in loaded.context_columns if name not in loaded.fields)
        records = captions if wanted or not (edits or loaded.fields) else None
        context = files.known_fields(records, image_column, wanted, images, encoding)
        given = {name: Draft(found.texts[0], 1.0) for (name, field), found in peoples.items() if not field}
        for (name, field), found in peoples.items():
            context.setdefault(name, {}).update({field: loaded._cell(field, found.texts)} if field else {})
        Captioning(loaded, images, context, given, writer, known).finish(
            {key: one.author for key, one in peoples.items()}
        )


def serve(
    model: ModelName,
    host: Annotated[
        str, Option(help="The address to listen on. Anyone who can reach it can use the model.")
    ] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="0 picks a free one.")] = 8000,
    max_megabytes: Annotated[int, Option(min=1, help="The largest request.")] = 32,
    bands: Bands = None,
    names: Names = None,
    forbid: Forbid = None,
    backbone: MovedBackbone = None,
    base: MovedBase = None,
    endpoint: Endpoint = None,
    endpoint_model: EndpointModel = None,
    requests: Requests = None,
) -> None:
    """Caption the images that are uploaded to POST /caption."""
    from fewcap.service import server

    banned = read_text(forbid) if forbid else None
    if large := open_large_model(endpoint, endpoint_model, None, requests):
        log.info("Each uploaded image is sent to %s", large.host)
    load = partial(
        fewcap.load, model, backbone=backbone, base=base, bands=bands, names=names, forbid=banned, endpoint=large
    )
    server.serve(load, host, port, max_megabytes * 1_000_000)


def explain(
    model: ModelName,
    image: Annotated[Path, Argument(metavar="IMAGE", help="An image file.")],
    out: Annotated[Path, Option(metavar="FILE", help="An .html or .svg file.")],
    caption: Annotated[str | None, Option(metavar="TEXT", help="By default, the model's own.")] = None,
    captions: Annotated[Path | None, Option(metavar="FILE", help="The image's record, for its known fields.")] = None,
    image_column: ImageColumn = None,
    backbone: MovedBackbone = None,
    base: MovedBase = None,
) -> None:
    """Draw an image's graph, a caption's, and the transport between them."""
    files.check_drawing(out)
    loaded = fewcap.load(model, backbone=backbone, base=base)
    wanted = tuple(name for name in loaded.context_columns if name not in loaded.fields)
    context = files.known_fields(captions, image_column, wanted, {str(image): image}, None)
    found = loaded.explain(image, caption, context.get(str(image)))
    write_atomically(out, (found.svg() if out.suffix.lower() == ".svg" else found.html()).encode())
    output.print_explanation(found.caption, found.distance, found.unsupported, found.left_out)


def match(
    model: ModelName,
    images: ImageFolder,
    pairs: Annotated[Path, Argument(metavar="PAIRS", help='JSON Lines, each with an "image" and a "caption".')],
    plain: Annotated[bool, Option("--plain", help="Give only the distance, which is quicker.")] = False,
    backbone: MovedBackbone = None,
    base: MovedBase = None,
) -> None:
    """Add to each image-caption pair a score of how well they fit, and its graph distance, from 0 (alike) to 4."""
    records, paths = files.read_pairs(pairs, images)
    loaded, texts = fewcap.load(model, backbone=backbone, base=base), [record["caption"] for record in records]
    found = (
        [{"distance": w} for w in loaded.match(paths, texts)]
        if plain
        else [one._asdict() for one in loaded.judge(paths, texts)]
    )
    for record, figures in zip(records, found, strict=True):
        print(json_line(record | {name: round(value, 6) for name, value in figures.items()}))
