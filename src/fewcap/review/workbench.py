"""All that one server holds: the collection, the run whose drafts it shows, and any work that is going on."""

import hashlib
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import fewcap
from fewcap.data.collection import Item, is_same, list_collection
from fewcap.data.drafts import Draft
from fewcap.data.problems import warn_of
from fewcap.data.source import Source
from fewcap.errors import FewcapError
from fewcap.progress import log, watching
from fewcap.review.desk import Desk
from fewcap.review.likeness import Likeness
from fewcap.review.queries import Finder
from fewcap.review.rows import WAITING, Row
from fewcap.review.runs import Runs, record_of
from fewcap.review.training import Kind, Training, inputs_digest, settings_for
from fewcap.training.captions import CAPTIONS, read_drafts, read_for_review

if TYPE_CHECKING:
    from fewcap.auditing.audit import Audit
    from fewcap.report.explanation import Explanation

SUGGESTIONS = 200


class Workbench:
    def __init__(self, source: Source, drafts: dict[str, Draft], run: Path | None, backbone: str | None) -> None:
        """A folder of images opens with the latest run that the page trained on it."""
        self.source, self.backbone, self.runs = source, backbone, Runs(source)
        if not run and (run := self.runs.latest()):
            drafts = read_for_review(run)[1]
        captions = None if is_same(source.captions, source.edits) else source.captions
        found = list_collection(source.folder, captions, source.columns, source.edits, drafts, edited=False)
        warn_of(found.problems)
        self._items, self._lock, self._model_lock = found.items, threading.RLock(), threading.Lock()
        self.desk = Desk(source, found.items)
        self.training: Training | None = None
        self._model: tuple[Path, fewcap.Model] | None = None  # with its run
        self._show(run, drafts)
        self.finder = Finder(self.desk)
        known = backbone or record_of(run, "run.json").get("backbone", {}).get("name")
        self.likeness = Likeness(source, list(self.desk.rows), known)
        self.downloads = TemporaryDirectory()

    @contextmanager
    def at_desk(self) -> Iterator[Desk]:
        with self._lock:
            self.desk.refresh()
            yield self.desk

    def state(self) -> dict[str, Any]:
        with self.at_desk() as desk:
            last = desk.history.last()
            return {
                "collection": hashlib.sha256(os.fsencode(self.source.folder.resolve())).hexdigest()[:16],
                "title": self.source.folder.resolve().name,
                "version": desk.version,
                "total": len(desk.rows),
                "counts": dict(desk.counts),
                "note": self._note,
                "undo": last and {"id": last.id, "label": last.label},
                "run": self._summary,
                "training": self.training and self.training.state(),
            }

    def audit(self) -> "Audit":
        from fewcap.auditing.audit import Audit  # on use, since SciPy is slow to import

        with self._lock:
            self._audit: Audit | None = self._audit or Audit(self._trained())
            return self._audit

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
        with self._lock:
            if self.training and self.training.status == "running":
                raise FewcapError("a model is being trained already")
            settings, failed = settings_for(kind, asked), self.training and self.training.status == "failed"
            if self.training:
                with suppress(OSError):  # only if that run wrote nothing
                    self.training.out.rmdir()
            self.source.edits.open("ab").close()  # train takes only a file that is there, and records which
            out = self.runs.begin(self.run, asked, inputs_digest(self.source, settings), resume=not failed)
            log.info("Training into %s", out)
            self.training = Training(self.source, out, self.run, settings, self._adopt)

    def suggest(self) -> None:
        """Put first the images that are most worth describing. It takes long, so it has a thread of its own."""
        self._note = waiting = "In random order, while suggestions are being chosen"

        def tell(_label: str, done: int, total: int) -> None:
            self._note = self._note if self.run else f"{waiting} ({done:,} of {total:,})"

        from fewcap.vision.suggestions import suggest_images

        rows, bands = self.desk.rows, self.source.columns.bands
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
                self.finder.suggested = dict.fromkeys(names)
                self.finder.reorder()
                self._note = "Suggested images first" if names else "In random order"

    def close(self) -> None:
        if self.training and self.training.status == "running":
            self.training.cancel()
            log.info("Training is stopped. Train on the page goes on with it, if no caption has changed")
        self.downloads.cleanup()

    def _trained(self) -> Path:
        if not self.run:
            raise FewcapError("there is no model yet; train one first")
        return self.run

    def _adopt(self, run: Path) -> None:
        drafts = read_for_review(run)[1]
        with self._lock:
            self._show(run, drafts)
            self.finder.suggested = {}
            self.finder.reorder()

    def _show(self, run: Path | None, drafts: dict[str, Draft]) -> None:
        self.run, self.drafts, self._audit = run, drafts, None
        self._note = "Least confident first" if drafts else "In random order"
        before, marks = self.runs.before(run) if run else None, {}
        try:
            marks = self.audit().marks() if run and (run / "audit.csv").exists() else {}
        except FewcapError as error:
            log.warning("%s", error)
        earlier = read_drafts(before / CAPTIONS) if before else {}
        self.desk.show(drafts, earlier, {name for name, right in marks.items() if not right})
        self._summary = run and _summary(run) | {
            "drafts": len(drafts),
            "changed": sum(row.earlier is not None for row in self.desk.rows.values()) if earlier else 0,
            "before": before and _summary(before),
        }


def _summary(run: Path) -> dict[str, Any]:
    metrics, saved = record_of(run, "metrics.json"), record_of(run, "run.json")
    settings = saved.get("settings", {})
    return {
        "name": run.resolve().name,
        "score": metrics.get("held_out", {}).get("CIDEr-D"),
        "scored": metrics.get("after", {}).get("run"),  # where its score is another run's
        "held_out": metrics.get("images", {}).get("held_out"),
        "described": metrics.get("final_described"),
        "report": (run / "report.html").is_file(),
        "captioner": settings.get("captioner", "guided"),
        "pooled": bool(settings.get("pool", {}).get("captioner")),
    }
