"""Telling whether text sidecars hold a caption on each line, or one caption of several lines."""

import io
import re
from collections.abc import Iterable

import regex

from fewcap.data.formats.tables.columns import Columns, plain
from fewcap.runtime.progress import log

LINES, WHOLE = "lines", "whole"  # as caption columns, these choose how a sidecar is read
FEWEST_TAGS, MOST_TAG_WORDS = 3, 2.5  # lines in a file, and their mean length
SHORTEST_WRAPPED = 55  # characters in a line that an editor has broken
_UNSPACED = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Khmer}\p{Lao}\p{Myanmar}]")
_SENTENCE_END = regex.compile(r"\p{Sentence_Terminal}\W*$")


def tidied(text: str) -> str:
    """With plain line ends, no space around a line, and at most one blank line in a row."""
    lines = map(str.strip, io.StringIO(text.replace("\r\r\n", "\n"), newline=None))
    return re.sub(r"\n{3,}", "\n\n", "\n".join(lines)).strip()


def lines_of(text: str) -> list[str]:
    return list(filter(None, tidied(text).split("\n")))


def count_words(text: str) -> float:
    """In a script with no spaces, two characters count as a word."""
    return len(_UNSPACED.sub(" ", text).split()) + len(_UNSPACED.findall(text)) / 2


def are_whole(texts: Iterable[str], columns: Columns, place: object) -> bool:
    """Whether each of these `tidied` texts is one caption. Most of those with several lines decide for all."""
    if chosen := {LINES, WHOLE}.intersection(map(plain, columns.captions)):
        return WHOLE in chosen
    votes = [vote for text in texts if "\n" in text and (vote := is_one_caption(text)) is not None]
    if is_whole := 2 * sum(votes) > len(votes):
        advice = f"for a caption on each line, give --caption-column {LINES}"
        log.info("%s: each sidecar is read as one caption, of paragraphs or tags; %s", place, advice)
    return is_whole


def is_one_caption(text: str) -> bool | None:
    """True for paragraphs, a wrapped text, or a tag on each line. None for two tags, which may be two captions."""
    *first, last = lines = lines_of(text)
    are_open = not any(map(_SENTENCE_END.search, first))
    is_wrapped = are_open and min(map(len, first)) >= SHORTEST_WRAPPED and not any(x[0].isupper() for x in lines[1:])
    if "\n\n" in text or (is_wrapped and _SENTENCE_END.search(last)):
        return True
    are_tags = are_open and count_words(text) <= MOST_TAG_WORDS * len(lines)
    return None if are_tags and len(lines) < FEWEST_TAGS else are_tags
