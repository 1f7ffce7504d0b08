"""Starting the page's runs, one at a time. Several fields share one."""

import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from fewcap.data.collection.source import Source
from fewcap.review.runs import Runs
from fewcap.review.training import Kind, LargeModelOffer, Training, inputs_digest, settings_for
from fewcap.runs.fields.options import Kinds
from fewcap.runs.stored.run_json import record_of
from fewcap.runtime.errors import FewcapError
from fewcap.runtime.progress import log


class Trainings:
    def __init__(self, source: Source, kinds: Kinds, backbone: str | None, large: LargeModelOffer | None) -> None:
        self.source, self.kinds, self.backbone, self.large = source, kinds, backbone, large
        self.runs, self._lock = Runs(source), threading.Lock()
        self.latest: Training | None = None

    @property
    def is_running(self) -> bool:
        return bool(self.latest and self.latest.status == "running")

    def start(self, kind: Kind, after: Path | None, then: Callable[[Path], None]) -> None:
        """`after` is the run that the page shows, and `then` is given the finished one."""
        asked = self.runs.asked(after) | ({"backbone": self.backbone} if self.backbone else {})
        if kind == "large" and not self.large:
            raise FewcapError("this page was started with no large model")
        large = self.large if kind == "large" else None
        asked |= {"instruction": large.instruction} if large and large.instruction else {}
        named = [f"--field={name}{f'={given}' if given else ''}" for name, given in self.kinds.items()]
        fields = record_of(after, "run.json").get("fields", named)
        with self._lock:
            if self.is_running:
                raise FewcapError("a model is being trained already")
            settings, failed = settings_for(kind, asked), self.latest and self.latest.status == "failed"
            if self.latest:
                with suppress(OSError):  # only if that run wrote nothing
                    self.latest.out.rmdir()
            self.source.edits.open("ab").close()  # train takes only a file that is there, and records which
            facts = settings | ({"large": large.model} if large else {})
            facts |= (
                {"fields": [fields, *(inputs_digest(self.source.for_field(name), {}) for name in self.kinds)]}
                if fields
                else {}
            )
            out = self.runs.begin(after, asked, inputs_digest(self.source, facts), resume=not failed)
            log.info("Training into %s", out)
            self.latest = Training(self.source, out, after, settings, then, large, fields)

    def stop(self) -> None:
        if self.latest and self.is_running:
            self.latest.cancel()
            log.info("Training is stopped. Train on the page goes on with it, if no caption has changed")
