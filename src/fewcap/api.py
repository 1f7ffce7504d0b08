"""`train`, `load` and `suggest`."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, get_args

from fewcap.data.authorship.edits import edits_file
from fewcap.data.checks.problems import warn_of
from fewcap.data.collection.in_memory import store_images
from fewcap.data.collection.source import Source
from fewcap.data.formats.tables.columns import Columns, plain
from fewcap.data.images.bands import checked_bands
from fewcap.model.asking import Asker, prompter_of
from fewcap.model.fields.asking import row_prompter
from fewcap.model.fields.parts import RowParts, load_parts
from fewcap.model.fields.schema import has_fields
from fewcap.model.model import Model
from fewcap.model.parts import ModelParts
from fewcap.report.run_page import run_page
from fewcap.runs.fields.options import EVERY, kinds_asked, rules_asked
from fewcap.runs.fields.reading import read_one_kind
from fewcap.runs.fields.training import train_fields
from fewcap.runs.inputs import RunOptions
from fewcap.runs.starting import start
from fewcap.runs.stored import folder as run
from fewcap.runs.stored.draft_store import source_of
from fewcap.runs.trial.reuse import check_finished
from fewcap.runtime import processes
from fewcap.runtime.config import flatten
from fewcap.runtime.errors import FewcapError, choose
from fewcap.runtime.progress import log
from fewcap.selection.checks.checker import Policy
from fewcap.settings.request import Request
from fewcap.sources.large_model import LargeModel, open_large_model
from fewcap.sources.pretrained.loaded import loading_once
from fewcap.training.curves import check_tracker
from fewcap.vision.suggestions import suggest_images

PathLike = str | os.PathLike[str]


@loading_once()
def train(
    images: PathLike | Iterable[Any],
    captions: PathLike | Iterable[str | Sequence[str] | None] | None = None,
    out: PathLike | None = None,
    *,
    image_column: str | None = None,
    caption_column: str | Sequence[str] = (),
    field: str | Sequence[str] | Mapping[str, str | None] = (),
    split_column: str | None = None,
    context_column: str | Sequence[str] = (),
    encoding: str | None = None,
    exclude: str | Sequence[str] = (),
    bands: str | Sequence[int] | None = None,
    instruction: str | None = None,
    names: str | None = None,
    forbid: Iterable[str] | None = None,
    max_characters: int | Mapping[str, int] | None = None,
    max_words: int | Mapping[str, int] | None = None,
    prefix: str | Mapping[str, str] | None = None,
    suffix: str | Mapping[str, str] | None = None,
    method: str | None = None,
    captioner: str | None = None,
    preset: str | None = None,
    seed: int | None = None,
    described: int | float | None = None,
    validation: str | None = None,
    backbone: PathLike | None = None,
    words: Iterable[str] | None = None,
    corpus: PathLike | None = None,
    regions: PathLike | None = None,
    config: PathLike | Mapping[str, Any] | None = None,
    edits: PathLike | None = None,
    after: PathLike | None = None,
    teacher: PathLike | None = None,
    track: str | None = None,
    endpoint: str | LargeModel | None = None,
    endpoint_model: str | None = None,
    drafts: PathLike | None = None,
    requests: int | None = None,
) -> Model:
    """Learn to caption the folder `images` from the file `captions`, and write the run into the folder `out`.

    `images` may also be a list of PIL images or paths, with a list of captions, or a `datasets` object.
    The arguments are the flags of `fewcap train`; `config` may also be a nested dict of settings. `field` may be a dict
    of the fields' kinds, and `max_characters`, `max_words`, `prefix` and `suffix` may be dicts by field. Called again
    with the same arguments, it resumes an unfinished run, or returns a finished run's model. Under `torchrun` or
    `accelerate launch`, every process must call it, and they share the work.
    """
    if out is None:
        raise FewcapError("give out=, the folder for the run")
    out = Path(out)
    check_tracker(track)
    kinds = kinds_asked(field, caption_column)
    rules = rules_asked(kinds, max_characters=max_characters, max_words=max_words, prefix=prefix, suffix=suffix)
    if not kinds and has_fields(out):
        raise FewcapError(f"{out}: holds a run of several fields; give its --field flags, or choose another --out")
    if after is not None and not kinds and not (out / run.METRICS).exists():
        check_finished(Path(after))
    large = open_large_model(endpoint, endpoint_model, _path(drafts), requests)
    flags = {
        "large_model": large and large.model,
        "preset": preset,
        "backbone": backbone and os.fspath(backbone),
        "method": method,
        "captioner": captioner,
        "seed": seed,
        "described": described,
        "validation": validation,
        "corpus": corpus and os.fspath(corpus),
        "regions": regions and os.fspath(regions),
        "words": words if words is None or isinstance(words, str) else " ".join(words),
        "context": ([context_column] if isinstance(context_column, str) else list(context_column)) or None,
        "instruction": instruction,
        "names": names,
        "forbid": _phrases(forbid) or None,
        "bands": checked_bands(bands) or None,
        **rules.get(EVERY, {}),
    }
    with processes.together():
        request = Request.of(config if config is None or isinstance(config, Mapping) else Path(config), **flags)
        if not (out / run.RUN).exists():
            request.settings()  # so that a mistake is named before the images are read
        context = request.resolve().context
        columns = Columns.of(image_column, caption_column, split_column, encoding, exclude, request.asked.get("bands"))
        columns = replace(columns, context=context)
        if isinstance(images, str | os.PathLike):
            if not isinstance(captions, str | os.PathLike | None):
                raise FewcapError("with a folder of images, captions must be a file")
            source = Source.of(Path(images), _path(captions), columns, _path(edits), kinds)
        else:  # edits must not be in the cache, which may be deleted
            if kinds and captions is not None:
                raise FewcapError("with field=, give a folder and a table, or a data set that has those columns")
            # Fields are stored as known ones are. One also goes under "caption", so a field of that name must be it.
            first = tuple(sorted(kinds, key=lambda name: plain(name) != "caption"))[:1]
            read = replace(columns, captions=first, context=(*context, *kinds)) if kinds else columns
            stored = store_images(images, captions, read)  # type: ignore[arg-type]
            source = Source.of(
                stored, None, Columns(context=context, exclude=columns.exclude, bands=columns.bands), _path(edits)
            )
            source = replace(source, edits=edits_file(out, _path(edits)))
        extras = RunOptions(source, (), track, [], run_page, _path(after), _path(teacher), large)
        if kinds:
            train_fields(out, kinds, request, {name: rules.get(name, {}) for name in kinds}, extras)
        else:
            extras = replace(extras, asked=list(flatten(request.asked)))
            start(out, source, request, extras, partial(read_one_kind, source, True))
    return load(out)


def load(
    model: PathLike,
    *,
    backbone: PathLike | None = None,
    regions: PathLike | None = None,
    base: PathLike | None = None,
    bands: str | Sequence[int] | None = None,
    names: str | None = None,
    forbid: Iterable[str] | None = None,
    warm_up: bool = False,
    endpoint: str | LargeModel | None = None,
    endpoint_model: str | None = None,
    drafts: PathLike | None = None,
    requests: int | None = None,
) -> Model:
    """The model in a run's folder or on the Hugging Face Hub.

    `backbone` says where its backbone has moved, and `regions` where its detector has, or other bottom-up features.
    `base` says where its pretrained captioner's base has.
    `bands` is for rasters whose bands are in another order than those that it was trained on.
    `names` replaces the choice that it was trained with, and `forbid` adds to the words that it may not use.
    `warm_up` loads and compiles now all that the first caption would.
    With `endpoint` and `endpoint_model`, or with `drafts`, it asks a large model too, in at most `requests` requests.
    """
    large = open_large_model(endpoint, endpoint_model, _path(drafts), requests)
    places = (None if place is None else os.fspath(place) for place in (backbone, regions))
    parts, banned = load_parts(os.fspath(model), os.fspath(base) if base else None), _phrases(forbid)

    def reworded(parts: ModelParts) -> ModelParts:
        policy = choose("--names", names or parts.checker.policy, {policy: policy for policy in get_args(Policy)})
        if names == "supported" and not parts.checker.names:
            raise FewcapError(f"{model}: this model has learned nothing of names, so it can only guess; train it again")
        return replace(
            parts, checker=replace(parts.checker, policy=policy, forbidden=[*parts.checker.forbidden, *banned])
        )

    if isinstance(parts, RowParts):
        fields = tuple(replace(field, forbidden=(*field.forbidden, *banned)) for field in parts.schema.fields)
        texts = {name: reworded(one) for name, one in parts.texts.items()}
        parts = replace(parts, schema=replace(parts.schema, fields=fields), texts=texts)
    else:
        parts = reworded(parts)
    if bands:
        parts = replace(parts, backbone=replace(parts.backbone, bands=checked_bands(bands)))
    loaded = Model(parts, *places)
    loaded._wording = names, banned
    if large:
        folder = trained_on.folder if (trained_on := source_of(Path(model))) else None
        loaded._asker = Asker(
            large,
            row_prompter(parts.schema, parts.vectors, folder, loaded.bands)
            if isinstance(parts, RowParts)
            else prompter_of(parts, folder),
        )
    if warm_up:
        loaded.warm_up()
    return loaded


def _phrases(given: Iterable[str] | None) -> list[str]:
    lines = given.splitlines() if isinstance(given, str) else given or ()
    return [phrase.strip() for line in lines for phrase in re.split(r"(?<!\d),|,(?!\d)", line) if phrase.strip()]


def suggest(
    images: PathLike,
    captions: PathLike | None = None,
    count: int = 30,
    *,
    image_column: str | None = None,
    caption_column: str | Sequence[str] = (),
    split_column: str | None = None,
    encoding: str | None = None,
    exclude: str | Sequence[str] = (),
    bands: str | Sequence[int] | None = None,
    edits: PathLike | None = None,
    backbone: PathLike | None = None,
) -> list[str]:
    """The names of the undescribed images that are most worth describing, best first."""
    if count < 1:
        raise FewcapError(f"the count must be at least 1, not {count}")
    columns = Columns.of(image_column, caption_column, split_column, encoding, exclude, bands)
    source = Source.of(Path(images), _path(captions), columns, _path(edits))
    found = source.read()
    warn_of(found.problems)
    names = suggest_images(source.folder, found.items, count, os.fspath(backbone) if backbone else None, columns.bands)
    if len(names) < count:
        log.warning("Only %d undescribed images are left to suggest", len(names))
    return names


def _path(given: PathLike | None) -> Path | None:
    return None if given is None else Path(given)
