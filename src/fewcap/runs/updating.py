"""A finished run with its collection as that is now, which may have new and replaced images."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

import fewcap
from fewcap.data.authorship.authors import Author
from fewcap.data.authorship.draft_files import CAPTIONS, write_drafts
from fewcap.data.authorship.drafts import Draft
from fewcap.data.checks.problems import warn_of
from fewcap.data.collection.source import Source
from fewcap.data.formats.columns import Columns
from fewcap.data.images.validation import look_at
from fewcap.data.outputs.catalogue import Catalogue
from fewcap.runs.auditing.audit import Audit, Finding
from fewcap.runs.draft_store import FIRST_DRAFTS, find_source, read_for_review, write_for_review
from fewcap.runs.pictures import Pictures
from fewcap.runtime.batching import chunks
from fewcap.runtime.errors import FewcapError
from fewcap.runtime.progress import counted, log, progress, some, watching
from fewcap.sources.large_model import LargeModel, open_large_model, tell_names

BLOCK = 512  # images between saves, which is the most that a kill costs
SAME_CONFIDENCE = 0.01  # a changed file whose draft comes out the same, to within this, shows the same picture

PathLike = str | os.PathLike[str]


@dataclass(frozen=True)
class Update:
    """The drafts that an update wrote, by image."""

    new: dict[str, Draft]
    replaced: dict[str, Draft]


class RunCollection:
    def __init__(
        self,
        run: Path,
        source: Source,
        backbone: str | None = None,
        base: str | None = None,
        large: LargeModel | None = None,
    ) -> None:
        """It tells the collection's record of the run, and keeps there what people have changed in their files."""
        self.run, self.source, self._places = run, source, {"backbone": backbone, "base": base}
        self._large = large
        self._read()
        (record := source.open_record()).add_drafts(self.drafts, run)
        # An untouched image holds no description that is new: the run read it, or only an export's could count.
        was_read = source.captions or (self._trained_on and not self._trained_on.captions)
        is_needed = was_read and (record.beside or not source.captions)
        unopened = set(filter(self.pictures.is_untouched, self.drafts)) if is_needed else set()
        self.catalogue = Catalogue(source, record, unopened)

    def outdated(self) -> list[str]:
        """The images that need a draft: those with no caption at all, those whose file has changed, and
        any that the large model failed on, if there is one to ask.
        """
        authors = {name: caption.author for name, caption in self.catalogue.captions.items()}
        names = (name for name in self.catalogue.images if authors.get(name) != Author.WRITTEN)
        found = [n for n in names if (self.pictures.has_changed(n) if n in self.drafts else n not in authors)]
        self.pictures.save()
        waiting = (
            n
            for n, draft in self.drafts.items()
            if draft.unanswered and n in self.catalogue.images and n not in authors
        )
        return list(dict.fromkeys([*found, *waiting])) if self._large else found

    def update(self) -> Update:
        """Caption the outdated images, and keep their drafts in the run. The model is loaded only if there are any."""
        done, can_save = Update({}, {}), os.access(self.run, os.W_OK)
        if (self.run / FIRST_DRAFTS).exists():
            log.warning("%s has not finished, so its drafts are provisional, and it will replace them", self.run)
            return done
        with FileLock(self.run / ".update.lock") if can_save else nullcontext():
            if self._stamp != (self.run / CAPTIONS).stat().st_mtime_ns:
                self._read()
            names = self.outdated()
            sound, problems = look_at({name: self.catalogue.images[name] for name in names}, self.source.columns.bands)
            warn_of(problems)
            if sound:
                log.info("Captioning %s that the run has no draft for", counted(len(sound), "new or changed image"))
            tell_names(self._large, self.catalogue.images)
            model = fewcap.load(self.run, **self._places, endpoint=self._large) if sound else None  # type: ignore[arg-type]
            if model and model._asker:
                model._asker.expect(len(sound))
            context = {item.name: item.context for item in self.catalogue.listed.items}
            with progress("Captioning", len(names)) as advance:
                for block in chunks(names, BLOCK):
                    files, wanted = {n: self.pictures.look_at(n) for n in block}, [n for n in block if n in sound]
                    with watching(lambda *_: None):
                        paths = [self.catalogue.images[name] for name in wanted]
                        drafts = model.draft(paths, [context[name] for name in wanted]) if model else []
                    self._take(block, dict(zip(wanted, drafts, strict=True)), done, can_save)
                    for name in block:
                        self.pictures.set(name, files[name])
                    advance(len(block))
            self.pictures.save()
        if self._large and sound:
            log.info("%s", self._large.usage())
        return done

    def whole(self) -> Catalogue:
        """With every draft that no one has rejected."""
        Audit(self.run).marks()  # a mark that cannot be read may mean "wrong"
        self.update()
        warn_of(self.catalogue.listed.problems)
        self.catalogue.add(self.drafts)
        blank = [name for name in self.drafts if name in self.catalogue.images and name not in self.catalogue.captions]
        if rejected := [name for name in blank if self.drafts[name].caption]:
            log.info("Left blank %s that a person rejected: %s", counted(len(rejected), "draft"), some(rejected))
        return self.catalogue

    def audited(self, max_error: float) -> Catalogue:
        """With only the drafts that the audit allows, or marks right."""
        if not (finding := self.finding(max_error)).marked:
            raise FewcapError(
                f"{self.run}: needs a marked sample, which `fewcap audit` or the review page draws. {finding}"
            )
        self.update()
        warn_of(self.catalogue.listed.problems)
        finding, right = self.finding(max_error), [name for name, right in Audit(self.run).marks().items() if right]
        self.catalogue.add({name: self.drafts[name] for name in [*finding.unchecked, *right] if name in self.drafts})
        blank = sum(name in self.catalogue.images and name not in self.catalogue.captions for name in self.drafts)
        log.info("%s %s left blank", finding, counted(blank, "draft") + (" is" if blank == 1 else " are"))
        return self.catalogue

    def finding(self, max_error: float) -> Finding:
        settled = [name for name, draft in self.drafts.items() if not self.catalogue.would_take(name, draft)]
        return Audit(self.run).finding(max_error, settled)

    @contextmanager
    def embedding(self) -> Iterator[None]:
        """Writing captions into the images meanwhile changes their files, but not their pictures."""
        untouched = list(filter(self.pictures.is_untouched, self.drafts))
        try:
            yield
        finally:
            self.pictures.note([name for name in untouched if not self.pictures.is_untouched(name)])
            self.pictures.save()

    def _read(self) -> None:
        self._stamp = (self.run / CAPTIONS).stat().st_mtime_ns
        self._trained_on, self.drafts = read_for_review(self.run)
        self.pictures = Pictures(self.run, self.source.folder)

    def _take(self, names: Sequence[str], drafts: Mapping[str, Draft], done: Update, can_save: bool) -> None:
        """An image with no new draft cannot be read any more, and loses its old one."""
        record, gone, new = self.catalogue.record, dict[str, Draft](), dict[str, Draft]()
        for name in names:
            old, draft = self.drafts.get(name), drafts.get(name)
            if old and draft and any(_is_same(old, one) for one in (draft, record.allowed(name, draft))):
                continue
            if old:
                gone[name] = self.drafts.pop(name)
            if draft:
                new[name] = (done.replaced if old else done.new)[name] = record.allowed(name, draft)
        self.drafts |= new
        self.catalogue.withdraw_accepted([n for n in gone if n not in new or new[n].caption != gone[n].caption])
        record.add_drafts(new, self.run)
        if can_save and (gone or new):
            Audit(self.run).retire(gone)
            write_for_review(self.run, self._trained_on or self.source, self.drafts)
            write_drafts(self.run / CAPTIONS, self.drafts)
            self._stamp = (self.run / CAPTIONS).stat().st_mtime_ns


def _is_same(old: Draft, new: Draft) -> bool:
    return (old.caption, old.unanswered) == (new.caption, new.unanswered) and abs(
        old.confidence - new.confidence
    ) <= SAME_CONFIDENCE


def open_run(
    run: Path,
    images: Path | None,
    captions: Path | None,
    columns: Columns,
    edits: Path | None,
    backbone: str | None = None,
    base: str | None = None,
    large: LargeModel | None = None,
) -> RunCollection:
    """From a command's arguments, which change what the run knows of its collection."""
    if not (run / "run.json").is_file():
        raise FewcapError(f"{run}: is not a run's folder, as `fewcap train --out` makes")
    if edits and not edits.is_file():
        raise FewcapError(f"{edits}: no such file")
    return RunCollection(run, find_source(run, images, captions, columns, edits), backbone, base, large)


def update(
    run: PathLike,
    *,
    images: PathLike | None = None,
    captions: PathLike | None = None,
    edits: PathLike | None = None,
    backbone: PathLike | None = None,
    base: PathLike | None = None,
    endpoint: str | None = None,
    endpoint_model: str | None = None,
    drafts: PathLike | None = None,
    requests: int | None = None,
) -> Update:
    """Caption the new and replaced images of a run's collection, and keep those drafts in the run.

    The last four arguments are those of `train`. The others say where something has moved since it was trained.
    """
    folder, file, saved = (None if path is None else Path(path) for path in (images, captions, edits))
    places = (None if place is None else os.fspath(place) for place in (backbone, base))
    large = open_large_model(endpoint, endpoint_model, None if drafts is None else Path(drafts), requests)
    moved_backbone, moved_base = places
    return open_run(Path(run), folder, file, Columns(), saved, moved_backbone, moved_base, large).update()
