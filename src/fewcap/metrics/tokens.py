"""The tokens that scores compare: pycocoevalcap's, except that a script without spaces is counted by character."""

import re
from collections.abc import Iterable, Sequence

import regex

from fewcap.languages.english.tokens import SPLIT_WORDS
from fewcap.languages.pieces import CHARACTER
from fewcap.metrics.treebank import lex

_SIMPLE = re.compile("[A-Za-z ]*")
_DROPPED = re.compile(r"""['"`?!,:;]|''|``|\.+|-+""")
_CHARACTERS = regex.compile(f"({CHARACTER.pattern})", regex.V1)
_WIDE_MARKS = regex.compile(r"[\p{P}--[\x00-\x7f]]", regex.V1)


def tokenize(text: str) -> list[str]:
    """In lower case, with no punctuation, except brackets under their Treebank names."""
    if _SIMPLE.fullmatch(text) and SPLIT_WORDS.isdisjoint(tokens := text.lower().split()):
        return tokens
    if not text.isascii() and CHARACTER.search(text):
        parts = _CHARACTERS.split(_WIDE_MARKS.sub(" ", text))
        return [token for n, part in enumerate(parts) for token in ([part] if n % 2 else tokenize(part))]
    return [token for token in lex(text) if token.isalpha() or not _DROPPED.fullmatch(token)]


def tokenize_all(texts: Sequence[str]) -> list[list[str]]:
    """Tokenise the captions of a file, unless it has been done: a second pass would change a few tokens.

    It has been done if no caption has a capital, and tokenising changes at most one in a thousand.
    """
    tokenized, spaced = [tokenize(text) for text in texts], [text.split() for text in texts]
    changed = sum(first != second for first, second in zip(tokenized, spaced, strict=True))
    return spaced if 1000 * changed <= len(texts) and all(text == text.lower() for text in texts) else tokenized


def by_character(texts: Iterable[str]) -> bool:
    """Whether any of these is in a script without spaces."""
    return any(not text.isascii() and CHARACTER.search(text) for text in texts)
