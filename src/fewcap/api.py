"""`train`, `load` and `suggest`."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

from fewcap.data.authorship.draft_files import CAPTIONS, read_drafts
from fewcap.data.authorship.edits import edits_file
from fewcap.data.checks.problems import Kind, Problem, warn_of
from fewcap.data.collection.deleted_images import with_deleted_images
from fewcap.data.collection.in_memory import store_images
from fewcap.data.collection.items import Item
from fewcap.data.collection.reading import usable
from fewcap.data.collection.source import Source
from fewcap.data.formats.columns import Columns
from fewcap.data.images.bands import checked_bands
from fewcap.data.images.digests import allowing_deleted
from fewcap.languages.table import detect_language
from fewcap.model.asking import Asker, prompter_of
from fewcap.model.model import Model
from fewcap.model.parts import ModelParts
from fewcap.model.prompting import announce
from fewcap.report.run_page import run_page
from fewcap.runs import folder as run
from fewcap.runs.draft_store import source_of
from fewcap.runs.inputs import RunOptions
from fewcap.runs.reuse_trial import check_finished
from fewcap.runs.run import train_into
from fewcap.runs.updating import RunCollection
from fewcap.runtime import processes
from fewcap.runtime.config import flatten
from fewcap.runtime.errors import FewcapError, choose
from fewcap.runtime.progress import log
from fewcap.selection.checks.checker import Policy
from fewcap.settings.request import Request
from fewcap.settings.run_settings import AUTO
from fewcap.sources.endpoint.prompts import Question, Style
from fewcap.sources.large_model import LargeModel, open_large_model, tell_names
from fewcap.training.curves import check_tracker
from fewcap.vision.suggestions import suggest_images

PathLike = str | os.PathLike[str]
LANGUAGE_SAMPLE = 8  # images


def train(
    images: PathLike | Iterable[Any],
    captions: PathLike | Iterable[str | Sequence[str] | None] | None = None,
    out: PathLike | None = None,
    *,
    image_column: str | None = None,
    caption_column: str | Sequence[str] = (),
    split_column: str | None = None,
    context_column: str | Sequence[str] = (),
    encoding: str | None = None,
    exclude: str | Sequence[str] = (),
    bands: str | Sequence[int] | None = None,
    instruction: str | None = None,
    names: str | None = None,
    forbid: Iterable[str] | None = None,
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
    The arguments are the flags of `fewcap train`; `config` may also be a nested dict of settings. Called again
    with the same arguments, it resumes an unfinished run, or returns a finished run's model. Under `torchrun` or
    `accelerate launch`, every process must call it, and they share the work.
    """
    if out is None:
        raise FewcapError("give out=, the folder for the run")
    out = Path(out)
    check_tracker(track)
    if after is not None and not (out / run.METRICS).exists():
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
    }
    with processes.together():
        request = Request.of(config if config is None or isinstance(config, Mapping) else Path(config), **flags)
        if teacher:
            request = Request({"captioner": "guided", **request.asked})
        if not (out / run.RUN).exists():
            request.settings()  # so that a mistake is named before the images are read
        context = request.resolve().context
        columns = Columns.of(image_column, caption_column, split_column, encoding, exclude, request.asked.get("bands"))
        columns = replace(columns, context=context)
        if isinstance(images, str | os.PathLike):
            if not isinstance(captions, str | os.PathLike | None):
                raise FewcapError("with a folder of images, captions must be a file")
            source = Source.of(Path(images), _path(captions), columns, _path(edits))
        else:  # edits must not be in the cache, which may be deleted
            stored = store_images(images, captions, columns)  # type: ignore[arg-type]
            source = Source.of(
                stored, None, Columns(context=context, exclude=columns.exclude, bands=columns.bands), _path(edits)
            )
            source = replace(source, edits=edits_file(out, _path(edits)))
        extras = RunOptions(
            source, (), track, list(flatten(request.asked)), run_page, _path(after), _path(teacher), large
        )
        for earlier in filter(None, (extras.after, extras.teacher)):
            processes.on_first(_put_on_record, earlier, source)
        while not _attempt(out, source, request, extras):
            log.warning("An undescribed image was deleted while the run was using it, so the run goes on without it")
    return load(out)


def _put_on_record(earlier: Path, source: Source) -> None:
    """So that the new run heeds the audit of an earlier run on the same images, wherever that has been moved."""
    if (trained_on := source_of(earlier)) and trained_on.folder.resolve() == source.folder.resolve():
        source.open_record().add_drafts(read_drafts(earlier / CAPTIONS), earlier)


def _attempt(out: Path, source: Source, request: Request, extras: RunOptions) -> bool:
    """Begin or resume the run. False if it stopped for want of an undescribed image, which it can do without."""
    large, found = extras.large_model, processes.on_first(source.read, True)
    if large:
        warn_of(found.problems)
        tell_names(large, {item.name: source.folder / item.name for item in found.items})
    else:
        processes.on_first(usable, found, source.folder, source.captions)
    if large and not (out / run.RUN).exists() and not any(item.captions for item in found.items):
        request = processes.on_first(_in_the_answers_language, request, large, source, found.items)
    settings = processes.on_first(run.settings_for, out, request, found.items)
    split, manifest = settings.split(found.items), processes.on_first(run.manifest_in, out)
    items, deleted = (
        with_deleted_images(manifest, source.folder, found.items, split) if split.held_out else (found.items, {})
    )
    problems = [Problem(Kind.BAD_IMAGE, str(path.relative_to(source.folder)), "it was deleted") for path in deleted]
    warn_of(problems)
    extras = replace(extras, problems=found.problems + problems)
    try:
        with allowing_deleted(deleted):
            if not train_into(out, source.folder, items, settings, extras):
                log.info("The run in %s has already finished", out)
                if large and settings.write_captions and not processes.rank:
                    with processes.alone():
                        RunCollection(out, source, large=large).update()  # which asks again where it failed
    except FewcapError:
        gone = [item for item in found.items if not (source.folder / item.name).exists()]
        if processes.count > 1 or not gone or any(item.captions for item in gone):
            raise
        return False
    return True


def _in_the_answers_language(request: Request, large: LargeModel, source: Source, items: list[Item]) -> Request:
    """With no caption to tell the language by, the first few answers tell it. They are cached for the run."""
    if (settings := request.resolve()).language != AUTO:
        return request
    questions = [Question(source.folder / item.name, item.context) for item in items[:LANGUAGE_SAMPLE]]
    announce(large, len(questions))
    answers = large.ask(Style(settings.instruction, [], settings.bands, settings.rules.instruction), questions)
    return Request({**request.asked, "language": detect_language([t for _, one in answers for t in one.captions]).name})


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
    parts = ModelParts.load(os.fspath(model), os.fspath(base) if base else None)
    if bands:
        parts = replace(parts, backbone=replace(parts.backbone, bands=checked_bands(bands)))
    policy = choose("--names", names or parts.checker.policy, {policy: policy for policy in get_args(Policy)})
    if names == "supported" and not parts.checker.names:
        raise FewcapError(f"{model}: this model has learned nothing of names, so it can only guess; train it again")
    checker = replace(parts.checker, policy=policy, forbidden=[*parts.checker.forbidden, *_phrases(forbid)])
    loaded = Model(replace(parts, checker=checker), *places)
    if large:
        trained_on = source_of(Path(model))
        loaded._asker = Asker(large, prompter_of(loaded._parts, trained_on.folder if trained_on else None))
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
