"""All that one server holds: the collection, the run whose drafts it shows, and any work that is going on."""

import hashlib
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import fewcap
from fewcap.data.authorship.audit_files import MARKS
from fewcap.data.authorship.authors import Author
from fewcap.data.authorship.draft_files import CAPTIONS, read_drafts
from fewcap.data.checks.problems import warn_of
from fewcap.data.collection.reading import Item, is_same
from fewcap.data.collection.source import Source
from fewcap.data.formats.columns import Columns
from fewcap.data.images.digests import Stamp, stamp_of
from fewcap.data.outputs.catalogue import Catalogue
from fewcap.report.publishing import Publishing
from fewcap.review.edit_session import EditSession
from fewcap.review.likeness import Likeness
from fewcap.review.queries import Finder
from fewcap.review.refitting import Refitting
from fewcap.review.rows import WAITING, Row
from fewcap.review.runs import Runs
from fewcap.review.training import Kind, LargeModelOffer, Training, inputs_digest, settings_for
from fewcap.runs.auditing.audit import Audit
from fewcap.runs.auditing.finding import Finding
from fewcap.runs.auditing.report_section import publishing, update_report
from fewcap.runs.draft_store import find_source
from fewcap.runs.run_json import record_of
from fewcap.runs.updating import RunCollection
from fewcap.runtime.errors import FewcapError
from fewcap.runtime.progress import counted, log, watching

if TYPE_CHECKING:
    from fewcap.report.explanation import Explanation

SUGGESTIONS, NO_MODEL = 200, "there is no model yet; train one first"


def open_bench(
    folder: Path,
    images: Path | None,
    captions: Path | None,
    columns: Columns,
    edits: Path | None,
    backbone: str | None,
    large: LargeModelOffer | None = None,
) -> "Workbench":
    """A run or a folder of images opens with the latest run that the page trained from it, and that run's files."""
    source, asked = (
        find_source(folder, images, captions, columns, edits),
        folder if (folder / "run.json").is_file() else None,
    )
    if not os.access(home := source.edits.parent, os.W_OK):
        raise FewcapError(f"{home}: cannot save edits here; give --edits FILE, and the same to train")
    run = Runs(source).latest_after(asked) if asked else Runs(source).latest()
    if not run or run == asked:
        return Workbench(source, run, backbone, large)
    bench = Workbench(find_source(run, source.folder, captions, columns, source.edits), run, backbone, large)
    since = f" after {asked.resolve().name}" if asked else ""
    bench.notices["run"] = f"These are the drafts of {run.name}, the last model trained on this page{since}."
    return bench


class Workbench:
    def __init__(
        self, source: Source, run: Path | None, backbone: str | None, large: LargeModelOffer | None = None
    ) -> None:
        self.source, self.backbone, self.runs, self._large = source, backbone, Runs(source), large
        self._lock, self._model_lock = threading.RLock(), threading.Lock()
        self.training: Training | None = None
        self.notices: dict[str, str] = {}  # for the page, by subject
        self._model: tuple[Path, fewcap.Model] | None = None  # with its run
        self.session: EditSession
        self.finder: Finder
        self.refitting: Refitting | None
        self._marks: Stamp | None = None  # that of the audit's table, when it was last read
        self._suggested, self._names = dict[str, None](), list[str]()
        warn_of(self._load(run).listed.problems)
        self.downloads = TemporaryDirectory()

    @contextmanager
    def editing(self) -> Iterator[EditSession]:
        """With whatever other programs have changed in the edits, the caption file, the drafts and the audit."""
        with self._lock:
            asking = self.training.out if self.training and self.training.large else None
            if asking and asking != self.run and (asking / CAPTIONS).exists():
                self._adopt(asking)  # a large model's drafts are shown as they arrive
            elif self._file_stamps(self.run) != self._stamps:
                self._reload()
            elif (marks := stamp_of(self.run / MARKS) if self.run else None) != self._marks:
                self._marks = marks
                self.session.read_audits()
            self.session.refresh()
            if self.refitting and self.refitting.follow(self.session, self._marks):
                self.finder.reorder()
            yield self.session

    def agree_with(self, catalogue: Catalogue) -> None:
        """An export has just read the folder, where images and sidecars may have come, gone or changed."""
        with self.editing() as session:
            shown = {
                name: set(filter(None, row.texts)) for name, row in session.rows.items() if row.source not in WAITING
            }
            read = {name: set(one.texts) for name, one in catalogue.captions.items() if one.author != Author.MODEL}
            if shown != read or session.rows.keys() != catalogue.images.keys():
                self._reload()

    def update(self) -> None:
        """Caption the new and replaced images. It takes long, so it has a thread of its own."""
        try:
            RunCollection(self._trained(), self.source, self.backbone).update()
            self.notices.pop("update", None)
        except (FewcapError, OSError) as error:
            self.notices["update"] = f"The new images could not be captioned: {error}"
            log.warning("%s", self.notices["update"])
        with self._lock:
            self._reload()

    def state(self) -> dict[str, Any]:
        with self.editing() as session:
            last = session.last_change()
            return {
                "collection": hashlib.sha256(os.fsencode(self.source.folder.resolve())).hexdigest()[:16],
                "title": self.source.folder.resolve().name,
                "version": session.version,
                "total": len(session.rows),
                "counts": dict(session.counts),
                "note": self._note,
                "calibrated": bool(self.refitting and (chances := self.refitting.chances) and chances.is_calibrated),
                "large": self._large
                and {"model": self._large.model, "host": self._large.host, "requests": self._large.requests},
                "notices": list(self.notices.values()),
                "undo": last and {"id": last.id, "label": last.label},
                "run": self._summary,
                "training": self.training and self.training.state(),
            }

    def audit(self) -> Audit:
        with self.editing():
            if not self.refitting:
                raise FewcapError(NO_MODEL)
            return self.refitting.audit

    def findings(self) -> Callable[[float], Finding]:
        """What the marks allow now, by error rate."""
        with self.editing() as session:
            audit = self.audit()
            settled = audit.drafts.keys() - {name for name, row in session.rows.items() if row.source == "draft"}
            return cache(partial(audit.finding, settled=settled))

    def update_report(self, findings: Callable[[float], Finding]) -> Publishing:
        """Give its first section, as the marks now have it."""
        with self.editing():
            chances = self.refitting.chances if self.refitting else None
            update_report(self.audit(), section := publishing(self.audit(), findings, self.source, chances))
        if self._large:
            return section
        return replace(section, steps=[replace(s, screen="") if "large" in s.screen else s for s in section.steps])

    def explain(self, row: Row, caption: str) -> "Explanation":
        with self._model_lock:
            if not self._model or self._model[0] != self.run:
                self._model = self._trained(), fewcap.load(self._trained(), backbone=self.backbone)
            model = self._model[1]
            context = {name: value for name, value in row.context.items() if name in model.context_columns}
            return model.explain(self.source.folder / row.name, caption or None, context)

    def train(self, kind: Kind) -> None:
        asked = self.runs.asked(self.run)
        asked = asked | ({"backbone": self.backbone} if self.backbone else {})
        if kind == "large" and not self._large:
            raise FewcapError("this page was started with no large model")
        large = self._large if kind == "large" else None
        asked |= {"instruction": large.instruction} if large and large.instruction else {}
        with self._lock:
            if self.training and self.training.status == "running":
                raise FewcapError("a model is being trained already")
            settings, failed = settings_for(kind, asked), self.training and self.training.status == "failed"
            if self.training:
                with suppress(OSError):  # only if that run wrote nothing
                    self.training.out.rmdir()
            self.source.edits.open("ab").close()  # train takes only a file that is there, and records which
            out = self.runs.begin(
                self.run,
                asked,
                inputs_digest(self.source, settings | ({"large": large.model} if large else {})),
                resume=not failed,
            )
            log.info("Training into %s", out)
            self.training = Training(self.source, out, self.run, settings, self._adopt, large)

    def suggest(self) -> None:
        """Put first the images that are most worth describing. It takes long, so it has a thread of its own."""
        self._note = waiting = "In random order, while suggestions are being chosen"

        def tell(_label: str, done: int, total: int) -> None:
            self._note = self._note if self.run else f"{waiting} ({done:,} of {total:,})"

        from fewcap.vision.suggestions import suggest_images

        rows, bands = self.session.rows, self.source.columns.bands
        described = {name: list(row.texts) for name, row in rows.items() if row.source not in WAITING}
        items = [Item(item.name, described.get(item.name, []), item.split) for item in self._items]
        try:
            with watching(tell):
                names = suggest_images(self.source.folder, items, SUGGESTIONS, self.backbone, bands)
        except (FewcapError, OSError) as error:
            names = []
            log.warning("No images can be suggested: %s", error)
        with self._lock:
            if not self.run:
                self.finder.suggested = self._suggested = dict.fromkeys(n for n in names if n in self.session.rows)
                self.finder.reorder()
                self._note = "Suggested images first" if names else "In random order"

    def close(self) -> None:
        if self.training and self.training.status == "running":
            self.training.cancel()
            log.info("Training is stopped. Train on the page goes on with it, if no caption has changed")
        self.downloads.cleanup()

    def _trained(self) -> Path:
        if not self.run:
            raise FewcapError(NO_MODEL)
        return self.run

    def _adopt(self, run: Path) -> None:
        with self._lock:
            self._load(run)
            self.notices.pop("run", None)

    def _reload(self) -> None:
        """The page goes on with what it has if a file cannot be read, as while another program is saving it."""
        try:
            self._load(self.run)
            self.notices.pop("reading", None)
        except (FewcapError, OSError) as error:
            self.notices["reading"] = f"A file has changed and cannot be read, so the page shows it as it was: {error}"
            self._stamps = self._file_stamps(self.run)

    def _file_stamps(self, run: Path | None) -> list[Stamp | None]:
        captions = None if is_same(self.source.captions, self.source.edits) else self.source.captions
        return [stamp_of(path) for path in (captions, run and run / CAPTIONS) if path]

    def _load(self, run: Path | None) -> Catalogue:
        stamps, marks = self._file_stamps(run), stamp_of(run / MARKS) if run else None
        found = RunCollection(run, self.source) if run else None
        catalogue, self.outdated = (
            (found.catalogue, set(found.outdated())) if found else (Catalogue(self.source), set())
        )
        drafts = {name: draft for name, draft in found.drafts.items() if name not in self.outdated} if found else {}
        before = self.runs.before(run) if run else None
        earlier, is_first = read_drafts(before / CAPTIONS) if before else {}, not self._names
        self.session = EditSession(catalogue, drafts, earlier, 1 if is_first else self.session.version + 1)
        self.run, self._items, self._stamps, self._marks = run, catalogue.listed.items, stamps, marks
        self.refitting = Refitting(Audit(found.run, found.drafts)) if found else None
        self.finder = Finder(self.session, {} if run else {n: None for n in self._suggested if n in self.session.rows})
        if self._names != list(self.session.rows):
            known = self.backbone or record_of(run, "run.json").get("backbone", {}).get("name")
            self._names = list(self.session.rows)
            self.likeness = Likeness(self.source, self._names, known)
        if is_first or run:
            self._note = "Least confident first" if drafts else "In random order"
        if is_first and self.outdated:
            self.notices["update"] = f"Captioning {counted(len(self.outdated), 'new or changed image')}."
        self._summary = run and _summary(run) | {
            "drafts": sum(row.draft is not None for row in self.session.rows.values()),
            "changed": sum(row.earlier is not None for row in self.session.rows.values()) if earlier else 0,
            "before": before and _summary(before),
        }
        return catalogue


def _summary(run: Path) -> dict[str, Any]:
    metrics, saved = record_of(run, "metrics.json"), record_of(run, "run.json")
    settings = saved.get("settings", {})
    return {
        "name": run.resolve().name,
        "score": None if metrics.get("suggested") else metrics.get("held_out", {}).get("CIDEr-D"),
        "scored": metrics.get("after", {}).get("run"),  # where its score is another run's
        "held_out": metrics.get("images", {}).get("held_out"),
        "described": metrics.get("final_described"),
        "report": (run / "report.html").is_file(),
        "captioner": settings.get("captioner", "guided"),
        "pooled": bool(settings.get("pool", {}).get("captioner")),
    }
