"""Reading each field of a collection, and refusing caption columns that should be fields."""

import shlex
from dataclasses import dataclass, replace
from itertools import combinations
from statistics import fmean, median

from fewcap.data.authorship.authors import Author
from fewcap.data.checks.problems import Kind, Problem
from fewcap.data.collection.items import Item
from fewcap.data.collection.reading import Collection, Listed, list_collection
from fewcap.data.collection.source import Source
from fewcap.data.formats.marks import SOURCE, mark_column
from fewcap.data.formats.tables.columns import plain
from fewcap.data.formats.text import silenced
from fewcap.languages.names.words import keys_of
from fewcap.model.fields.field import SEPARATOR, Cells, Field, kind_of
from fewcap.runs.fields.options import Kinds
from fewcap.runtime.errors import FewcapError
from fewcap.selection.checks.rules import Rules

FEWEST = 5  # cells in each of two columns, to tell whether they are alike
LONGER = 2.75  # times, in bytes or in phrases
SHARED = 0.25  # of the vocabulary that one column's own two halves share


@dataclass(frozen=True)
class Table:
    columns: dict[str, list[Item]]  # by field. Each has the same images, with that field's texts as their captions
    problems: list[Problem]

    def rows(self) -> list[Item]:
        """Each image, with all its fields' texts as its captions."""
        filled = ((row[0], [cell for cell in row if cell.captions]) for row in zip(*self.columns.values(), strict=True))
        return [
            replace(
                item,
                captions=[t for one in cells for t in one.captions],
                accepted={one.accepted for one in cells} == {True},
            )
            for item, cells in filled
        ]

    def cells(self, name: str) -> Cells:
        """Those that a model may learn from."""
        return [item.captions for item in self.columns[name] if item.captions and item.split == "train"]

    def field(self, name: str, kinds: Kinds, rules: Rules = Rules(), forbidden: tuple[str, ...] = ()) -> Field:  # noqa: B008
        return Field.fit(name, kinds[name] or kind_of(name, self.cells(name)), self.cells(name), rules, forbidden)


def read_table(source: Source, kinds: Kinds, keep: bool = False) -> Table:
    """The images are checked only once. `keep` is as for `Source.read`."""
    if both := [name for name in kinds if plain(name) in map(plain, source.columns.context)]:
        raise FewcapError(
            f"{both[0]} is both a --field and a --context-column; a field is context for the others anyway"
        )
    sources = [source.for_field(name) for name in kinds]
    listed = [listed_field(one) for one in sources]
    first, columns = sources[0].read(), {}
    for one, found in zip(sources, listed, strict=True):
        if keep:
            found.changes.keep()
        own = {item.name: item for item in found.items if not (item.accepted and item.split != "train")}
        cells = ((item, own.get(item.name, Item(item.name))) for item in first.items)
        columns[one.field] = [replace(item, captions=cell.captions, accepted=cell.accepted) for item, cell in cells]
    ours = tuple(one.edits.name for one in sources)
    problems = dict.fromkeys([*first.problems, *(problem for found in listed for problem in found.problems)])
    return Table(columns, [one for one in problems if one.kind != Kind.SAME and not one.path.endswith(ours)])


def listed_field(source: Source) -> Listed:
    found = list_collection(source.folder, source.captions, source.columns, source.edits)
    for table in found.captions.tables:
        has_drafts = any(entry and entry.author != Author.WRITTEN for entry in table.entries)
        if has_drafts and not mark_column(tuple(table.names), source.field, SOURCE):
            advice = "put that column's name before source, confidence and flags, as in title_source"
            raise FewcapError(f"{table.path}: has a model's drafts, and does not say in which column; {advice}")
    return found


def read_one_kind(source: Source, keep: bool = False) -> Collection:
    """The collection, whose caption columns must hold captions of one kind."""
    found, columns = source.read(keep), source.columns
    if len({plain(name) for name in columns.captions}) > 1:
        listed = {
            name: _cells(replace(source, columns=replace(columns, captions=(name,)))) for name in columns.captions
        }
        for (name, cells), (other, others) in combinations(listed.items(), 2):
            if min(len(cells), len(others)) >= FEWEST and (way := _difference(cells, others)):
                flags = shlex.join(["--field", name, "--field", other])
                raise FewcapError(
                    f"the columns {name!r} and {other!r} differ in {way}, but repeated --caption-column means several "
                    f"captions of one kind; to fill each column, give {flags}"
                )
    return found


def _cells(source: Source) -> Cells:
    with silenced():
        return [i.captions for i in list_collection(source.folder, source.captions, source.columns).items if i.captions]


def _difference(first: Cells, second: Cells) -> str:
    """How two columns plainly differ, if they do. Two in one language share about as many words as one's halves do."""
    texts = [[cell[0] for cell in cells] for cells in (first, second)]
    sizes = [median(len(text.encode(errors="replace")) for text in some) for some in texts]
    phrases = [fmean(len(SEPARATOR.split(text)) for text in some) for some in texts]
    if kind_of("", first) != kind_of("", second) and max(max(one) / min(one) for one in (sizes, phrases)) >= LONGER:
        return "kind"
    words = [[{key for text in some[half::2] for key in keys_of(text)} for half in (0, 1)] for some in texts]
    within = min(len(one & other) for one, other in words)
    if within >= FEWEST and max(len(words[0][half] & words[1][1 - half]) for half in (0, 1)) < SHARED * within:
        return "language or wording"
    return "length" * (max(sizes) > LONGER * min(sizes))
