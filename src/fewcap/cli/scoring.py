"""What `fewcap score` reads and prints."""

import json
from collections import defaultdict
from dataclasses import asdict, dataclass
from pathlib import Path

from fewcap.data.authorship.authors import Author
from fewcap.data.checks.boilerplate import is_boilerplate
from fewcap.data.checks.problems import warn_of
from fewcap.data.collection.names import NameIndex
from fewcap.data.formats import read_captions
from fewcap.data.formats.entries import Entry
from fewcap.data.formats.tables.columns import USUAL, Columns
from fewcap.metrics import resampling, spice
from fewcap.metrics.graph_f import Parser
from fewcap.metrics.scores import check, measure, warn_of_images
from fewcap.runtime.errors import FewcapError, naming
from fewcap.runtime.progress import log, some


@dataclass(frozen=True)
class Report:
    images: int
    scores: dict[str, float]
    intervals: dict[str, tuple[float, float]]
    against: dict[str, resampling.Comparison]

    def print(self, as_json: bool) -> None:
        scale = f"Scores on {self.images} images, times 100 as in papers: CIDEr-D is out of 1000, the others of 100"
        if as_json:
            log.info("%s", scale)
            extras = {key: value for key in ("intervals", "against") if (value := asdict(self)[key])}
            return print(json.dumps(self.scores | extras))
        print(scale)
        if self.intervals or self.against:
            against = f"{'other':>9}{'difference':>12}{'95% interval':>20}{'p':>9}" if self.against else ""
            print(f"{'score':>16}{'95% interval'.rjust(20) if self.intervals else ''}{against}")
        for name, value in self.scores.items():
            line = f"{name:8} {value:7.2f}{_span(self.intervals[name]) if self.intervals else ''}"
            if other := self.against.get(name):
                line += f"{other.score:9.2f}{other.difference:+12.2f}{_span(other.interval)}{other.p:9.4f}"
            print(line)
        if "Graph-F" in self.scores:
            print("Graph-F is not SPICE, and shares its parser with fewcap's training; judge by the other scores.")


def score_files(
    candidates: Path,
    references: Path,
    against: Path | None,
    columns: Columns,
    *,
    with_meteor: bool,
    with_spice: bool,
    parser: Parser | None,
    intervals: bool,
    seed: int,
) -> Report:
    """`columns` names those of the references."""
    wanted = _References(references, _entries(references, columns))
    ours = wanted.pair(candidates)
    sets = [ours]
    if against:
        theirs = wanted.pair(against)
        if unpaired := sorted(ours.keys() ^ theirs.keys()):
            raise FewcapError(f"{candidates} and {against} must caption the same images; one lacks {some(unpaired)}")
        sets.append({name: theirs[name] for name in ours})
    if with_spice:
        spice.requirements()  # before METEOR's slow work
    warn_of_images(ours, wanted.captions)
    tallies = [measure(found, wanted.captions, meteor=with_meteor, spice=with_spice, parser=parser) for found in sets]
    return Report(
        len(ours),
        {name: tally.score for name, tally in tallies[0].items()},
        resampling.intervals(tallies[0], seed) if intervals else {},
        resampling.compare(tallies[0], tallies[1], seed) if against else {},
    )


class _References:
    def __init__(self, path: Path, entries: list[Entry]) -> None:
        """Only people's own captions judge. An image that has just a model's is left out, with its candidate."""
        self.captions: dict[str, list[str]] = defaultdict(list)
        self._by_id = {}
        for entry in entries:
            if texts := [text for text in entry.captions if not is_boilerplate(text)]:
                self.captions[entry.image] += texts if entry.author == Author.WRITTEN else []
                if entry.id is not None:
                    self._by_id[str(entry.id)] = entry.image
        self._index, self._known = NameIndex(self.captions), set(self.captions)
        self.captions = {name: texts for name, texts in self.captions.items() if texts}
        if not self.captions:
            raise FewcapError(f"{path}: it has no caption that a person wrote, and fewcap's own cannot be references")
        if drafted := sorted(self._known - self.captions.keys()):
            log.warning(
                "%s: %d images have only fewcap's own captions, and are left out: %s", path, len(drafted), some(drafted)
            )

    def pair(self, path: Path) -> dict[str, list[str]]:
        """A file's candidates under the references' names. A candidate may give a COCO id in place of a name."""
        entries = _entries(path)
        found: dict[str, list[str]] = defaultdict(list)
        with naming(path):
            for entry in entries:
                name = entry.image if entry.image in self._known else self._by_id.get(entry.image)
                name = name or self._index.find(entry.image)
                if not name and entry.id is not None:
                    name = str(entry.id) if str(entry.id) in self._known else self._by_id.get(str(entry.id))
                if name in self.captions or (entry.captions and not name):
                    found[name or entry.image] += entry.captions or [""]
            if not found:
                raise FewcapError("none of its images has a reference that a person wrote")
            check(found, self.captions)
        if empty := [name for name, captions in found.items() if captions == [""]]:
            log.warning("%s: %d candidates are empty, and are scored so: %s", path, len(empty), some(empty))
        return found


def _entries(path: Path, columns: Columns = USUAL) -> list[Entry]:
    found = read_captions(path, columns)
    if not any(entry.captions for entry in found.entries):
        raise FewcapError(f"{path}: no usable row; each needs an image's name and a caption")
    warn_of(found.problems)
    return found.entries


def _span(interval: tuple[float, float]) -> str:
    return f"{interval[0]:.2f} to {interval[1]:.2f}".rjust(20)
