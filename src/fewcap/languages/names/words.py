"""Splitting a caption into words with their positions. "N[ew]", "B-25" and "Whinery's" are one word each."""

from typing import NamedTuple

import regex

from fewcap.languages.pieces import CHARACTER

_LETTER = rf"(?:(?!{CHARACTER.pattern})[\p{{L}}\p{{N}}]\p{{M}}*)"
_OWNS = r"(?:(?<=s)['\u2019](?= ))"  # as in "Spears' farm"
_WORD = regex.compile(
    rf"{_LETTER}(?:{_LETTER}|[-/.&'\u2019_:](?={_LETTER})|\[\p{{Ll}}+[\])])*{_OWNS}?|&|{CHARACTER.pattern}",
    regex.V1,
)
_MARKUP = regex.compile(r"</?[A-Za-z][^<>]*>|&#?\w+;")  # tags and entities, as a shop's descriptions have
_CODE = regex.compile(r"\d{4}|\d[-/.:]\d+[-/.:]\d|\p{Lu}[-_]?\d|\p{L}[-_]?\d\d|\d\p{Lu}{2}")
_SENTENCE_END = regex.compile(r"[.!?\u3002][\"')\]]*(?:\s|[<&])|\n|</?(?:p|li|h\d|div|br|td|dd|dt)\b")
TITLES = frozenset("mr mrs ms dr st ft mt lt gen capt col rev prof sgt hr fr mme mlle sr sra i.e e.g".split())
OPENERS = frozenset("A An The This These It He She They There In".split())


class Word(NamedTuple):
    text: str
    start: int
    end: int
    gap: str  # what stands between it and the last word
    opens: bool  # whether it is the first of a sentence

    @property
    def key(self) -> str:
        return regex.sub(r"['\u2019]s?$|[\[\])]", "", self.text.casefold())

    @property
    def is_capital(self) -> bool:
        return self.text[0].isupper() and not regex.fullmatch(r"I|\p{Lu}-\p{Ll}+", self.text)  # as "T-shirt"

    @property
    def owns(self) -> bool:
        return self.text.endswith(("'s", "\u2019s", "'", "\u2019"))

    @property
    def is_code(self) -> bool:
        """Whether it is a code or a date. A count or a measure, such as "25" or "40th", is neither."""
        return bool(_CODE.search(self.text))


def words_of(text: str) -> list[Word]:
    words: list[Word] = []
    for found in _WORD.finditer(_MARKUP.sub(lambda markup: " " * len(markup[0]), text)):
        gap = text[words[-1].end if words else 0 : found.start()]
        opens = not words or bool(_SENTENCE_END.search(gap) and not _goes_on(words, gap, found[0]))
        words.append(Word(found[0], found.start(), found.end(), gap, opens))
    return words


def _goes_on(words: list[Word], gap: str, text: str) -> bool:
    """Whether a sentence goes on after the full stop of a short form, or after a cataloguer's question mark."""
    last = words[-1]
    if text[0].islower() and words[0].is_capital and (gap in ("? ", "?) ") or (gap == ". " and last.is_capital)):
        return True
    begins_name = last.opens or (last.gap == " " and not words[-2].is_capital and text not in OPENERS)
    is_initials = begins_name and bool(regex.fullmatch(r"\p{Lu}(?:\.\p{Lu})+", last.text))  # as in "the U.S. Army"
    return gap in (". ", ". [") and (last.key in TITLES or len(last.text) == 1 or is_initials)


def keys_of(text: str) -> tuple[str, ...]:
    return tuple(word.key for word in words_of(text))


def parts_of(key: str) -> tuple[str, ...]:
    """The parts of a joined word, as in "dark-red" or "1939-03-04"."""
    return tuple(regex.split(r"[-/.:_]", key))


def find_run(run: tuple[str, ...], keys: tuple[str, ...]) -> int | None:
    """The position at which `run` first occurs in `keys`, or None."""
    return next((n for n in range(len(keys) - len(run) + 1) if run and keys[n : n + len(run)] == run), None)
