"""One column to fill, with what people's cells show of it."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from statistics import fmean, median
from typing import Literal

from fewcap.data.authorship.edits import file_name_of
from fewcap.data.authorship.present import one_line
from fewcap.data.formats.tables.columns import plain
from fewcap.languages.names.words import find_run, keys_of
from fewcap.selection.checks.rules import Rules

Kind = Literal["choice", "tags", "text"]  # in the order in which they are filled
Cells = Sequence[Sequence[str]]  # for each described image, its texts in one column

SEPARATOR = re.compile(r" ?[,;|\n\u3001\uff0c\uff1b] ?| (?=#)")
SENTENCE = re.compile(r"[.!?\u3002]$")
SHORT = 40  # bytes of UTF-8, which a usual choice or tag does not exceed in any script
MOST_TAGS = 2000


@dataclass(frozen=True)
class Field:
    name: str
    kind: Kind
    values: tuple[str, ...] = ()  # the choices with the most used first, or the tags in the order that people put them
    separator: str = ", "
    count: int = 1  # the usual number of tags
    is_alphabetical: bool = False
    rules: Rules = field(default_factory=Rules)
    forbidden: tuple[str, ...] = ()

    @classmethod
    def fit(cls, name: str, kind: Kind, cells: Cells, rules: Rules, forbidden: tuple[str, ...] = ()) -> "Field":
        found = cls(name, kind, separator=_separator(cells), rules=rules, forbidden=forbidden)
        if kind == "text" or not (rows := [parts for texts in cells if (parts := found.parts(found.cell(texts)))]):
            return found
        places, spellings = defaultdict[str, list[float]](list), defaultdict[str, Counter[str]](Counter)
        for parts in rows:
            for number, part in enumerate(parts):
                places[key_of(part)].append((number + 0.5) / len(parts))
                spellings[key_of(part)][part] += 1
        keys = sorted(places, key=lambda key: (-len(places[key]), key))
        keys = keys if kind == "choice" else sorted(keys[:MOST_TAGS], key=lambda key: fmean(places[key]))
        in_order = [parts == sorted(parts, key=key_of) for parts in rows if len(parts) > 1]
        return replace(
            found,
            values=tuple(spellings[key].most_common(1)[0][0] for key in keys),
            count=round(median(map(len, rows))),
            is_alphabetical=sum(in_order) > 0.9 * len(in_order),
        )

    @property
    def folder(self) -> str:
        """Its own, in the run's."""
        return file_name_of(self.name)

    def cell(self, texts: Sequence[str]) -> str:
        """An image's one value, where its files give several."""
        return self.separator.join(texts) if self.kind == "tags" else texts[0]

    def parts(self, cell: str) -> list[str]:
        """The choice, or the tags, with no repeats."""
        text = self.rules.without_affixes(cell)
        mark = re.escape(self.separator.strip(" ") or " ")  # which a tag may hold if it is quoted, as "Paris, France"
        parts = re.findall(rf' *(?:"[^"]*")+ *(?={mark}|$)|[^{mark}]+', text) if self.kind == "tags" else [text]
        return list({key_of(part): part.strip() for part in parts if part.strip()}.values())

    def numbers(self, cell: str) -> list[int]:
        """Of those of its parts that are among the values."""
        return [self._numbers[key] for key in map(key_of, self.parts(cell)) if key in self._numbers]

    def written(self, parts: Iterable[str]) -> str:
        """The cell, in the user's spelling and order. Tags come best first, and one that breaks a rule is left out."""
        kept: dict[str, str] = {}
        for part in parts:
            part = self.values[self._numbers[key]] if (key := key_of(part)) in self._numbers else part
            if not self.is_forbidden(part) and self.rules.allows(self.separator.join((kept | {key: part}).values())):
                kept[key] = part
        order = sorted(kept, key=lambda key: key if self.is_alphabetical else self._numbers.get(key, len(self.values)))
        return self.rules.with_affixes(self.separator.join(kept[key] for key in order))

    def is_forbidden(self, text: str) -> bool:
        return any(find_run(keys_of(phrase), keys_of(text)) is not None for phrase in self.forbidden)

    def describe(self) -> str:
        if self.kind == "choice":
            return f"one of {len(self.values)} choices"
        if self.kind == "tags":
            return f"about {self.count} of {len(self.values)} tags, separated by {self.separator!r}"
        return "free text"

    @cached_property
    def _numbers(self) -> dict[str, int]:
        return {key_of(value): number for number, value in enumerate(self.values)}


def key_of(value: str) -> str:
    return one_line(value).casefold()


def kind_of(name: str, cells: Cells) -> Kind:
    """Tags are lists of short phrases that recur, and choices are short values that do."""
    if plain(name) in ("keywords", "tags"):
        return "tags"
    if not cells or _share(SENTENCE.search(texts[0]) for texts in cells) > 0.5:
        return "text"
    rows = [[key_of(part) for text in texts for part in SEPARATOR.split(text) if part.strip()] for texts in cells]
    parts, wholes = [part for row in rows for part in row], [key_of(texts[0]) for texts in cells]
    is_list = _share(len(row) > 1 for row in rows) >= 0.3
    if is_list and _words(parts) <= 2.5 and (_new(parts) <= 0.8 or _words(parts) < 1.5) and _is_short(parts):
        return "tags"
    recurs = _new(wholes) <= (0.7 if _words(wholes) <= 2 else 0.35) or (len(cells) < 20 and _words(wholes) < 1.5)
    return "choice" if recurs and _is_short(wholes) else "text"


def _separator(cells: Cells) -> str:
    """The most used mark, with its usual spaces. Single words with no mark between them are separated by spaces."""
    marks = Counter(mark for texts in cells for text in texts for mark in SEPARATOR.findall(text))
    are_words = all(len(texts) == 1 for texts in cells) and _share(len(texts[0].split()) > 2 for texts in cells) > 0.5
    return marks.most_common(1)[0][0] if marks else " " if are_words else ", "


def _share(findings: Iterable[object]) -> float:
    return fmean([bool(one) for one in findings] or [0])


def _new(values: list[str]) -> float:
    """The share that occur once, which is Good and Turing's chance that the next is new."""
    return sum(count == 1 for count in Counter(values).values()) / len(values)


def _words(values: list[str]) -> float:
    """The mean count. Text without spaces counts by its size, and the steps of a path, as "Home > Lamps", as one."""
    return fmean(max(len(leaf.split()), len(leaf.encode(errors="replace")) // 12) for leaf in map(leaf_of, values))


def _is_short(values: list[str]) -> bool:
    return median(len(leaf_of(value).encode(errors="replace")) for value in values) <= SHORT


def leaf_of(value: str) -> str:
    return value.rpartition(" > ")[2]
