"""Find and replace, over many captions."""

import hashlib
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import regex

from fewcap.data.collection.items import has_words
from fewcap.review.rows import Row

# Scripts without spaces have no edge to a word that a pattern could see.
LETTER = r"[\w--[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}]]"


@dataclass(frozen=True)
class Replacement:
    find: str
    to: str
    match_case: bool = False
    whole_words: bool = True

    def plan(self, rows: Iterable[Row]) -> dict[Row, list[str]]:
        """The new texts of the rows that would change. No caption is left without a word."""
        found = (row for row in rows if self.find and any(map(self._pattern.search, row.texts)))
        changed = {row: [self._replaced(text) for text in row.texts] for row in found}
        return {row: texts for row, texts in changed.items() if texts != row.texts}

    def pieces(self, text: str) -> list[str]:
        """Cut so that every second piece is a match."""
        return list(self._pattern.split(text))

    @cached_property
    def _pattern(self) -> regex.Pattern:
        """An accent may be part of its letter or follow it, and either way the letter is not the bare one."""
        forms = dict.fromkeys([self.find, *(unicodedata.normalize(form, self.find) for form in ("NFC", "NFD"))])
        core = rf"({'|'.join(map(regex.escape, forms))})(?!\P{{ccc=0}})"  # no accent follows
        edge = f"(?:(?<!{LETTER})|(?!{LETTER}))" * self.whole_words
        case = "" if self.match_case else "(?i-f)"  # full case folding would take "Maße" for "Masse"
        return regex.compile(case + edge + core + edge, regex.V1)

    def _replaced(self, text: str) -> str:
        new = self._pattern.sub(lambda found: self._in_case_of(found[0]), text)
        if not self.to and new != text:
            new = regex.sub(r" +(?=[ ,.]|$)", "", new)
        return str(new.strip()) if has_words(new) else text

    def _in_case_of(self, old: str) -> str:
        """A match keeps its capital, if what was sought has none."""
        return self.to[:1].upper() + self.to[1:] if old[0].isupper() and self.find[0].islower() else self.to


def digest(plan: dict[Row, list[str]]) -> str:
    """Tells whether a plan is still the one that was previewed."""
    return hashlib.sha256(ascii([(row.name, row.stamp, texts) for row, texts in plan.items()]).encode()).hexdigest()
