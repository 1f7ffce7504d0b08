"""Finding a field's values in a text, whatever their case, hyphens and plural endings."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from fewcap.languages.names.words import Word, words_of
from fewcap.model.fields.field import leaf_of


class Mention(NamedTuple):
    start: int
    end: int
    values: list[int]  # the numbers of those that are worded so, as "Men > Shoes" and "Women > Shoes" both are


class Mentions:
    def __init__(self, values: Sequence[str]) -> None:
        self._values: dict[tuple[str, ...], list[int]] = {}
        for number, value in enumerate(values):
            self._values.setdefault(_keys(words_of(leaf_of(value))), []).append(number)
        self._longest = max(map(len, self._values), default=0)

    def find(self, text: str) -> list[Mention]:
        """The longest wins, so "Navy Blue" does not mention "Blue" if both are values."""
        keys, found, place = _keys(words := words_of(text)), [], 0
        while place < len(keys):
            runs = (keys[place : place + size] for size in range(self._longest, 0, -1))
            if run := next((run for run in runs if run in self._values), ()):
                found.append(Mention(words[place].start, words[place + len(run) - 1].end, self._values[run]))
            place += len(run) or 1
        return found

    def stated(self, text: str) -> list[int]:
        return list(dict.fromkeys(number for mention in self.find(text) for number in mention.values))


def _keys(words: Sequence[Word]) -> tuple[str, ...]:
    return tuple(re.sub(r"-|(?<=\w{3})e?s?$", "", word.key) for word in words)
