"""Cutting text in any script into pieces that join up again exactly.

A piece is a word, one character of a script that is written without spaces, a clitic such as "'s", or a mark with the
spaces around it. The single space between two words is no piece: joining puts it back.
"""

from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise

import regex

UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\u30fc\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}]"
_LETTER = rf"[[\p{{L}}\p{{N}}]--{UNSPACED}]"
_RUN = rf"{_LETTER}[{_LETTER}\p{{M}}\u200c\u200d\xad]*"
_WORD = rf"{_RUN}(?:(?:[\-_/.&\u2010\u2011]|(?<=\d)[,:](?=\d)){_RUN})*"  # t-shirt, f/2.8, U.S, 1,000
_CLITIC = rf" ?['\u2019]{_LETTER}{{1,2}}(?![{_LETTER}\p{{M}}])"
_CHARACTER = rf"[[\p{{L}}\p{{N}}]&&{UNSPACED}]\p{{M}}*"

CHARACTER = regex.compile(_CHARACTER, regex.V1)  # of a script without spaces
_WORDS = regex.compile(f"{_WORD}|{_CHARACTER}", regex.V1)
_PIECES = regex.compile(rf"{_WORD}|{_CHARACTER}|(?<={_LETTER}){_CLITIC}|\s*(?![\s\p{{L}}\p{{N}}])\X\s*|\s+", regex.V1)
_SPACED = regex.compile(f"({_WORD})|{_CLITIC}", regex.V1)


def split(text: str) -> list[str]:
    found = _PIECES.findall(text)
    return [
        piece
        for before, piece, after in zip(["", *found], found, [*found[1:], ""], strict=False)
        if piece != " " or not _takes_space(before, after)
    ]


def join(pieces: Sequence[str]) -> str:
    return "".join(with_spaces(pieces))


def with_spaces(pieces: Sequence[str]) -> list[str]:
    """Each piece, after any space that separates it from the last."""
    return [" " + piece if _takes_space(before, piece) else piece for before, piece in pairwise(["", *pieces])]


def words(text: str) -> list[str]:
    """The words and characters, as they are written."""
    return _WORDS.findall(text)


def _takes_space(before: str, after: str) -> bool:
    return _spacing(before)[1] and _spacing(after)[0]


@lru_cache(maxsize=1 << 16)
def _spacing(piece: str) -> tuple[bool, bool]:
    """Whether the piece needs a space from a word before it, and from a word after it."""
    found = _SPACED.fullmatch(piece)
    return bool(found and found[1]), bool(found)
