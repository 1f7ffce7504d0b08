"""From a collection's files and the user's settings to a finished run."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from fewcap.data.authorship.draft_files import CAPTIONS, read_drafts
from fewcap.data.checks.problems import Kind, Problem, warn_of
from fewcap.data.collection.deleted_images import with_deleted_images
from fewcap.data.collection.items import Item
from fewcap.data.collection.reading import Collection, usable
from fewcap.data.collection.source import Source
from fewcap.data.images.digests import allowing_deleted
from fewcap.languages.table import detect_language
from fewcap.model.prompting import announce
from fewcap.runs.distillation import students_request
from fewcap.runs.inputs import RunOptions
from fewcap.runs.run import train_into
from fewcap.runs.stored import folder as run
from fewcap.runs.stored.draft_store import source_of
from fewcap.runs.stored.updating import RunCollection
from fewcap.runtime import processes
from fewcap.runtime.errors import FewcapError
from fewcap.runtime.progress import log
from fewcap.settings.request import Request
from fewcap.settings.run_settings import AUTO
from fewcap.sources.endpoint.prompts import Question, Style
from fewcap.sources.large_model import LargeModel, tell_names

LANGUAGE_SAMPLE = 8  # images


def start(out: Path, source: Source, request: Request, extras: RunOptions, read: Callable[[], Collection]) -> None:
    """Begin or resume the run, on the collection that `read` gives."""
    for earlier in filter(None, (extras.after, extras.teacher)):
        processes.on_first(_put_on_record, earlier, source)
    if extras.teacher:
        request = processes.on_first(students_request, request, extras.teacher, out)
    while not _attempt(out, source, request, extras, processes.on_first(read)):
        log.warning("An undescribed image was deleted while the run was using it, so the run goes on without it")


def _put_on_record(earlier: Path, source: Source) -> None:
    """So that the new run heeds the audit of an earlier run on the same images, wherever that has been moved."""
    if (trained_on := source_of(earlier)) and trained_on.folder.resolve() == source.folder.resolve():
        source.open_record().add_drafts(read_drafts(earlier / CAPTIONS), earlier)


def _attempt(out: Path, source: Source, request: Request, extras: RunOptions, found: Collection) -> bool:
    """Begin or resume the run. False if it stopped for want of an undescribed image, which it can do without."""
    if large := extras.large_model:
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
