"""All that one server holds: the collection, the run whose drafts it shows, and any work that is going on."""

import hashlib
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, replace
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import fewcap
from fewcap.data.authorship.audit_files import MARKS
from fewcap.data.authorship.authors import Author
from fewcap.data.authorship.draft_files import CAPTIONS, read_drafts
from fewcap.data.authorship.edits import file_name_of
from fewcap.data.checks.problems import warn_of
from fewcap.data.collection.reading import Item, is_same
from fewcap.data.collection.source import Source
from fewcap.data.images.digests import Stamp, stamp_of
from fewcap.data.outputs.catalogue import Catalogue
from fewcap.model.fields.field import Field, key_of, kind_of
from fewcap.model.fields.schema import Schema
from fewcap.report.publishing import Publishing
from fewcap.review.edit_session import EditSession
from fewcap.review.likeness import Likeness
from fewcap.review.queries import Finder
from fewcap.review.refitting import Refitting
from fewcap.review.rows import WAITING, Row
from fewcap.review.runs import is_finished
from fewcap.review.training import Kind, Training
from fewcap.review.trainings import Trainings
from fewcap.runs.auditing.audit import Audit
from fewcap.runs.auditing.finding import Finding
from fewcap.runs.auditing.report_section import publishing, update_report
from fewcap.runs.fields.collection import FieldsCollection
from fewcap.runs.stored.run_json import record_of
from fewcap.runs.stored.updating import RunCollection
from fewcap.runtime.errors import FewcapError
from fewcap.runtime.progress import counted, log, watching
from fewcap.selection.checks.rules import Rules

if TYPE_CHECKING:
    from fewcap.report.explanation import Explanation

SUGGESTIONS, NO_MODEL = 200, "there is no model yet; train one first"
PROVISIONAL = "These drafts are provisional. Training has not finished, and will replace those that you do not save."


class Workbench:
    """There is one for each field, if there are several. Its `run` is then that field's folder in the `whole` run."""

    def __init__(self, source: Source, run: Path | None, trainings: Trainings) -> None:
        self.source, self.trainings, self.tabs = source, trainings, [self]
        self.backbone, self.runs, self._large = trainings.backbone, trainings.runs, trainings.large
        self._lock, self._model_lock = threading.RLock(), threading.Lock()
        self.notices: dict[str, str] = {}  # for the page, by subject
        self._model: tuple[Path, fewcap.Model] | None = None  # with its run
        self.session: EditSession
        self.whole: Path | None
        self.finder: Finder
        self.refitting: Refitting | None
        self._marks: Stamp | None = None  # that of the audit's table, when it was last read
        self._suggested, self._names = dict[str, None](), list[str]()
        self._followed: list[Stamp | None] = []
        self._described: tuple[int, dict[str, Any] | None] = 0, None  # the field, at a version of the session
        warn_of(self._load(run).listed.problems)
        self.downloads = TemporaryDirectory()

    @property
    def training(self) -> Training | None:
        return self.trainings.latest

    @property
    def path(self) -> str:
        """Of its page, below the server's address."""
        return f"field-{self.tabs.index(self) + 1}/" if self.source.field else ""

    @contextmanager
    def editing(self) -> Iterator[EditSession]:
        """With whatever other programs have changed in the edits, the caption file, the drafts and the audit."""
        with self._lock:
            # First drafts are shown as they arrive, but a quick local model's do not displace a finished run's.
            is_wanted = self.training and (self.training.large or not (self.whole and is_finished(self.whole)))
            coming = self.training.out if self.training and is_wanted else None
            if coming and coming != self.whole and (self._part_of(coming) / CAPTIONS).exists():
                self._adopt(coming)
            elif self._file_stamps(self.whole) != self._stamps:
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
        failure = ""
        try:
            self.collection().update()
        except (FewcapError, OSError) as error:
            log.warning("%s", failure := f"The new images could not be captioned: {error}")
        for tab in self.tabs:
            with tab._lock:
                tab.notices.pop("update", None)
                tab.notices |= {"update": failure} if failure else {}
                tab._reload()

    def state(self) -> dict[str, Any]:
        with self.editing() as session:
            last = session.last_change()
            return {
                "collection": hashlib.sha256(os.fsencode(self.source.folder.resolve() / self.source.field)).hexdigest()[
                    :16
                ],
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
                "rules": self._rules,
                "field": self._field(),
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
            if not self._model or self._model[0] != self.whole:
                self._model = self._trained(), fewcap.load(self._trained(), backbone=self.backbone)
            model = self._model[1]
            context = {name: value for name, value in row.context.items() if name in model.context_columns}
            return model.explain(self.source.folder / row.name, caption or None, context)

    def train(self, kind: Kind) -> None:
        def adopt(run: Path) -> None:
            for tab in self.tabs:
                tab._adopt(run)

        self.trainings.start(kind, self.whole, adopt)

    def collection(self) -> RunCollection | FieldsCollection:
        """The run with the collection as that is now, and with every field."""
        run = self._trained()
        if self.source.field:
            return FieldsCollection(run, self.trainings.source, self.backbone)
        return RunCollection(run, self.source, self.backbone)

    def follow_other_fields(self) -> None:
        """Make the drafts agree with what has been saved since this was last called."""
        stamps = [stamp_of(tab.source.edits) for tab in self.tabs]
        if self.source.field and self.whole and is_finished(self.whole) and stamps != self._followed:
            with suppress(FewcapError, OSError):  # the page names a file that cannot be read
                FieldsCollection(self.whole, self.trainings.source).agree()
            for tab in self.tabs:
                tab._followed = stamps

    def context_of(self, name: str) -> list[tuple[str, str]]:
        """The image's known fields, and then what the other fields hold."""
        rows = {tab.source.field: tab.session.rows.get(name) for tab in self.tabs if tab is not self}
        others = [(field, ", ".join(filter(None, row.texts))) for field, row in rows.items() if row]
        return [*(self.session.rows[name].context.items() if name in self.session.rows else ()), *others]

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
        self.trainings.stop()
        for tab in self.tabs:
            tab.downloads.cleanup()

    def _field(self) -> dict[str, Any] | None:
        """With the values that people have used so far."""
        if (name := self.source.field) and self._described[0] != self.session.version:
            cells = [row.texts for row in self.session.rows.values() if row.source not in WAITING]
            cells = [[text for text in texts if text] for texts in cells]
            field = Field.fit(name, self.trainings.kinds[name] or kind_of(name, cells), cells, Rules(**self._rules))
            texts = [other for other, kind in self.trainings.kinds.items() if kind == "text"]
            self._described = (
                self.session.version,
                {
                    "name": name,
                    "kind": field.kind,
                    "values": sorted(field.values, key=key_of),
                    "separator": field.separator,
                    "explained": [name] == texts[:1],
                    "tabs": [(tab.source.field, tab.path) for tab in self.tabs],
                },
            )
        return self._described[1]

    def _part_of(self, run: Path) -> Path:
        return run / file_name_of(self.source.field)

    def _trained(self) -> Path:
        if not self.whole:
            raise FewcapError(NO_MODEL)
        return self.whole

    def _adopt(self, run: Path) -> None:
        with self._lock:
            self._load(run)
            self.notices.pop("run", None)

    def _reload(self) -> None:
        """The page goes on with what it has if a file cannot be read, as while another program is saving it."""
        try:
            self._load(self.whole)
            self.notices.pop("reading", None)
        except (FewcapError, OSError) as error:
            self.notices["reading"] = f"A file has changed and cannot be read, so the page shows it as it was: {error}"
            self._stamps = self._file_stamps(self.whole)

    def _file_stamps(self, run: Path | None) -> list[Stamp | None]:
        captions = None if is_same(self.source.captions, self.source.edits) else self.source.captions
        return [stamp_of(path) for path in (captions, run and self._part_of(run) / CAPTIONS) if path]

    def _load(self, whole: Path | None) -> Catalogue:
        run = self._part_of(whole) if whole and (self._part_of(whole) / CAPTIONS).exists() else None
        stamps, marks = self._file_stamps(whole), stamp_of(run / MARKS) if run else None
        found = RunCollection(run, self.source) if run else None
        catalogue, self.outdated = (
            (found.catalogue, set(found.outdated())) if found else (Catalogue(self.source), set())
        )
        drafts = {name: draft for name, draft in found.drafts.items() if name not in self.outdated} if found else {}
        before = self.runs.before(whole) if whole and run else None
        earlier, is_first = read_drafts(self._part_of(before) / CAPTIONS) if before else {}, not self._names
        self.session = EditSession(catalogue, drafts, earlier, 1 if is_first else self.session.version + 1)
        self.run, self._items, self._stamps, self._marks = run, catalogue.listed.items, stamps, marks
        self.whole, self._rules = whole, _rules(whole, self.source.field)
        self.notices.pop("provisional", None)
        if any(draft.provisional for draft in drafts.values()):
            self.notices["provisional"] = PROVISIONAL
        self.refitting = Refitting(Audit(found.run, found.drafts)) if found else None
        self.finder = Finder(self.session, {} if run else {n: None for n in self._suggested if n in self.session.rows})
        if self._names != list(self.session.rows):
            known = self.backbone or record_of(whole, "run.json").get("backbone", {}).get("name")
            self._names = list(self.session.rows)
            self.likeness = Likeness(self.source, self._names, known)
        if is_first or run:
            self._note = "Least confident first" if drafts else "In random order"
        if is_first and self.outdated:
            self.notices["update"] = f"Captioning {counted(len(self.outdated), 'new or changed image')}."
        self._summary = (
            whole
            and run
            and _summary(whole, self.source.field)
            | {
                "drafts": sum(row.draft is not None for row in self.session.rows.values()),
                "changed": sum(row.earlier is not None for row in self.session.rows.values()) if earlier else 0,
                "before": before and _summary(before, self.source.field),
            }
        )
        return catalogue


def _rules(run: Path | None, name: str) -> dict[str, Any]:
    if run and name:
        return next(asdict(field.rules) for field in Schema.load(run).fields if field.name == name)
    settings = record_of(run, "run.json").get("settings", {})
    return {rule: settings.get(rule, none) for rule, none in asdict(Rules()).items()}


def _summary(run: Path, field: str) -> dict[str, Any]:
    metrics, settings = (
        record_of(run / file_name_of(field), "metrics.json"),
        record_of(run, "run.json").get("settings", {}),
    )
    own = record_of(run, "metrics.json").get("fields", {}).get(field, {})
    scored = own.get(
        "held_out",
        {"score": metrics.get("held_out", {}).get("CIDEr-D"), "images": metrics.get("images", {}).get("held_out")},
    )
    return {
        "name": run.resolve().name,
        "score": None if metrics.get("suggested") else scored["score"],
        "measure": own.get("measure", "CIDEr-D"),
        "scored": metrics.get("after", {}).get("run"),  # where its score is another run's
        "held_out": scored["images"],
        "described": metrics.get("final_described"),
        "report": (run / "report.html").is_file(),
        "captioner": settings.get("captioner", "guided"),
        "pooled": bool(settings.get("pool", {}).get("captioner")),
    }
