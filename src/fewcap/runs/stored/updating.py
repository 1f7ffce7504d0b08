"""A finished run with its collection as that is now, which may have new and replaced images."""

import os
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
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
from fewcap.data.images.validation import look_at
from fewcap.data.outputs.catalogue import Catalogue
from fewcap.runs.auditing.audit import Audit, Finding
from fewcap.runs.stored.draft_store import FIRST_DRAFTS, read_for_review, write_for_review
from fewcap.runs.stored.pictures import Pictures
from fewcap.runtime.batching import chunks
from fewcap.runtime.errors import FewcapError
from fewcap.runtime.progress import counted, log, progress, some, watching
from fewcap.sources.large_model import LargeModel, tell_names

BLOCK = 512  # images between saves, which is the most that a kill costs
SAME_CONFIDENCE = 0.01  # a changed file whose draft comes out the same, to within this, shows the same picture

PathLike = str | os.PathLike[str]
Writer = Callable[[list[str]], list[Draft]]  # from images' names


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
        done = Update({}, {})
        if (self.run / FIRST_DRAFTS).exists():
            log.warning("%s has not finished, so its drafts are provisional, and it will replace them", self.run)
            return done
        with self._changing() as can_save:
            names = self.outdated()
            sound, problems = look_at({name: self.catalogue.images[name] for name in names}, self.source.columns.bands)
            warn_of(problems)
            if sound:
                log.info("Captioning %s that the run has no draft for", counted(len(sound), "new or changed image"))
            write = self._writer(len(sound)) if sound else lambda _: []
            with progress("Captioning", len(names)) as advance:
                for block in chunks(names, BLOCK):
                    files, wanted = {n: self.pictures.look_at(n) for n in block}, [n for n in block if n in sound]
                    with watching(lambda *_: None):
                        drafts = write(wanted)
                    self._take(block, dict(zip(wanted, drafts, strict=True)), done, can_save)
                    for name in block:
                        self.pictures.set(name, files[name])
                    advance(len(block))
            self.pictures.save()
        if self._large and sound:
            log.info("%s", self._large.usage())
        return done

    def catalogues(self, max_error: float | None = None) -> list[Catalogue]:
        """What an export holds. With `max_error`, that is only the drafts that the audit allows."""
        return [self.whole() if max_error is None else self.audited(max_error)]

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

    @contextmanager
    def _changing(self) -> Iterator[bool]:
        """With the drafts as they are now, and no other process changing them. Yield whether they can be saved."""
        can_save = os.access(self.run, os.W_OK)
        with FileLock(self.run / ".update.lock") if can_save else nullcontext():
            if self._stamp != (self.run / CAPTIONS).stat().st_mtime_ns:
                self._read()
            yield can_save

    def revise(self, drafts: Mapping[str, Draft]) -> None:
        """Put these in the place of the same images' drafts."""
        with self._changing() as can_save:
            reworded = [name for name, draft in drafts.items() if draft.caption != self.drafts.get(name, draft).caption]
            self.drafts |= drafts
            self.catalogue.record.add_drafts(drafts, self.run)
            if can_save and drafts:
                self._save(reworded)

    def _writer(self, count: int) -> Writer:
        """What captions this many images, in several calls."""
        model, context = self.load(self.run, count), {item.name: item.context for item in self.catalogue.listed.items}
        return lambda names: model.draft([self.catalogue.images[n] for n in names], [context[n] for n in names])

    def load(self, folder: Path, count: int) -> "fewcap.Model":
        model = fewcap.load(folder, **self._places, endpoint=self._large)  # type: ignore[arg-type]
        if model._asker:
            tell_names(self._large, self.catalogue.images, model.fields)
            model._asker.expect(count)
        return model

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
            self._save(gone)

    def _save(self, replaced: Collection[str]) -> None:
        Audit(self.run).retire(replaced)
        write_for_review(self.run, self._trained_on or self.source, self.drafts)
        write_drafts(self.run / CAPTIONS, self.drafts)
        self._stamp = (self.run / CAPTIONS).stat().st_mtime_ns


def _is_same(old: Draft, new: Draft) -> bool:
    return (old.caption, old.unanswered) == (new.caption, new.unanswered) and abs(
        old.confidence - new.confidence
    ) <= SAME_CONFIDENCE
