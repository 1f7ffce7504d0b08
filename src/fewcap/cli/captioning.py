"""Captioning a collection of any size: a block at a time, shared among processes, and kept as it goes."""

import hashlib
import json
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

from fewcap.data.authorship.drafts import Draft
from fewcap.data.authorship.records import Records
from fewcap.data.checks.problems import Kind, Problem, warn_of
from fewcap.data.images.decoding import BadImage
from fewcap.data.images.validation import look_at
from fewcap.data.outputs.caption_output import Authors, Output
from fewcap.model.model import Model
from fewcap.runtime import processes
from fewcap.runtime.progress import log, progress, watching
from fewcap.runtime.storage import parse_versioned, write_json

FORMAT_VERSION = 1
BATCHES = 4  # in a block, which is the most that a kill costs a process

Block = dict[str, Any]  # its images' drafts and problems, as they are stored


@dataclass
class Captioning:
    model: Model
    images: Mapping[str, Path]
    context: Mapping[str, Mapping[str, str]]  # of those that have any
    given: Mapping[str, Draft]  # people's captions
    output: Output
    records: Records
    problems: list[Problem] = field(default_factory=list)

    def finish(self, authors: Authors) -> None:
        """Every process must call this, and the first writes."""
        if asker := self.model._asker:
            asker.expect(len(self._wanted(list(self.images))))
        with progress("Captioning", len(self.images)) as advance:
            if self.output.work or processes.rank:
                if self.output.work and self.output.work.is_dir():
                    log.info("Going on from the captions kept in %s", self.output.work)
                for _ in self._drafts(advance):
                    pass
            else:
                self.output.write(lambda: self._drafts(advance), authors)
        if (work := self.output.work) and not processes.rank:
            with processes.alone():
                self.output.write(self._drafts, authors)
            shutil.rmtree(work, ignore_errors=True)
        warn_of(self.problems)
        if asker:
            log.info("%s", asker.large.usage())

    def _drafts(self, advance: Callable[[int], None] = lambda _: None) -> Iterator[tuple[str, Draft]]:
        """In order. In each round every process takes a block, unless that was kept."""
        names, size, self.problems = iter(self.images), BATCHES * self.model._chunk, []
        written = False
        while round_ := [block for _ in range(processes.count) if (block := list(islice(names, size)))]:
            kept, rank = processes.on_first(self._look_up, round_), processes.rank
            mine = self._caption(round_[rank]) if rank < len(round_) and not kept[rank][1] else None
            for block, (file, old), new in zip(round_, kept, processes.gather(mine), strict=False):
                if new and file and not rank:
                    file.parent.mkdir(parents=True, exist_ok=True)
                    write_json(file, new)
                found = old or new or {}
                self.problems += [Problem(Kind[kind], *rest) for kind, *rest in found["problems"]]
                written |= bool(drafts := {name: Draft.restore(one) for name, one in found["drafts"].items()})
                if new and not rank:
                    self.records.add_drafts(drafts)
                yield from ((name, one) for name in block if (one := self.given.get(name) or drafts.get(name)))
                advance(len(block))
        if self.problems and not written:
            if self.output.work and not processes.rank:
                shutil.rmtree(self.output.work, ignore_errors=True)
            raise BadImage(self.images[self.problems[0].path], self.problems[0].reason)

    def _caption(self, block: Sequence[str]) -> Block:
        with processes.alone(), watching(lambda *_: None):
            sound, problems = look_at({name: self.images[name] for name in self._wanted(block)}, self.model.bands)
            paths, context = [self.images[name] for name in sound], [self.context.get(name, {}) for name in sound]
            drafts = self.model.draft(paths, context) if sound else []
        return {
            "format_version": FORMAT_VERSION,
            "drafts": {
                name: self.records.allowed(name, draft).record() for name, draft in zip(sound, drafts, strict=True)
            },
            "problems": [(problem.kind.name, problem.path, problem.reason) for problem in problems],
        }

    def _look_up(self, blocks: Sequence[Sequence[str]]) -> list[tuple[Path | None, Block | None]]:
        """Each one's file, and what that holds."""
        files = [self.output.work / f"{self._key(block)}.json" if self.output.work else None for block in blocks]
        return [
            (file, parse_versioned(file.read_bytes(), file, FORMAT_VERSION) if file and file.exists() else None)
            for file in files
        ]

    def _key(self, block: Sequence[str]) -> str:
        """Of all that decides its captions, so that none is kept from another model, record or file."""
        model, records = self.model, [self.records.for_field(name) for name in self.model.fields] or [self.records]
        images = [(name, _stamp(self.images[name]), self.context.get(name)) for name in self._wanted(block)]
        rejected = [(name, texts) for name in self._wanted(block) for one in records if (texts := one.rejected(name))]
        large = [self.model._asker.large.model] if self.model._asker else []
        facts = model._whole.digest, model._wording, self.model.bands, images, *rejected, *large
        return hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:32]

    def _wanted(self, block: Sequence[str]) -> list[str]:
        return [name for name in block if name not in self.given and self.output.wants(name)]


def _stamp(path: Path) -> tuple[int, int, int] | None:
    """What every machine that mounts the file sees alike."""
    try:
        return (status := path.stat()).st_size, status.st_mtime_ns, status.st_mode
    except OSError:
        return None
