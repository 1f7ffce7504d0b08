"""English words for the parser and the rules of wording: the Penn Treebank's, with symbols kept as written."""

import re
import unicodedata
from collections.abc import Sequence

SPLIT_WORDS = frozenset(("cannot", "gonna", "wanna", "gotta", "lemme", "gimme"))
_ABBREVIATIONS = "mr|mrs|ms|dr|prof|st|mt|jr|sr|vs|etc|inc|corp|co|ltd|ave|blvd|rd|ft|bros"
_CLITIC = r"'(?:s|re|ve|ll|d|m)\b"
_WORD = r"(?:[^\W_]|[\u0300-\u036f])+"
_TOKEN = re.compile(
    rf"""
      (?:[a-z]\.){{2,}}(?!\w)                       # u.s.a.
    | (?:{_ABBREVIATIONS})\.(?!\w)
    | {_WORD}\.(?=[,;:])                            # a full stop that cannot end the sentence
    | [a-z]\.(?=\s+\S)                              # an initial
    | \d+(?:[.,:]\d+)+(?:-{_WORD})*                 # 3.5, 1,000, 10:30
    | can(?=not\b) | gon(?=na\b) | wan(?=na\b) | got(?=ta\b)
    | [a-z]+(?=n't\b) | n't\b | {_CLITIC} | 'n\b'? | '\d0s\b
    | (?:ma'am|y'all|c'mon)\b
    | [a-z]&[a-z]\b | at&t\b
    | (?:[odl]'(?=[a-z]{{2}}))?{_WORD}(?:[-/_]{_WORD}|\.(?=[a-z]){_WORD})*
    | \.{{2,}} | -+ | [?!]+ | \S
    """,
    re.VERBOSE,
)
_PLAIN = str.maketrans(
    {
        "\u2018": "'",
        "\u2019": "'",
        "\u201c": '"',
        "\u201d": '"',
        **dict.fromkeys([*map(chr, range(32)), "\x7f", "\u200b", "\ufeff"], " "),
        "\xad": "",
        "«": '"',
        "»": '"',
        "\u2013": " -- ",
        "\u2014": " -- ",
        "…": "...",
    }
)
_SIMPLE = re.compile("[A-Za-z ]*")
_BRACKETS = frozenset("(){}[]")
_DROPPED = re.compile(r"""['"`?!,:;]|''|``|\.+|-+""")


def split(text: str) -> list[str]:
    """Lower-case tokens, punctuation included."""
    if _SIMPLE.fullmatch(plain := text.removesuffix(" .")) and SPLIT_WORDS.isdisjoint(tokens := plain.lower().split()):
        return tokens if plain == text else [*tokens, "."]
    return _TOKEN.findall(unicodedata.normalize("NFC", text.lower()).translate(_PLAIN))


def words(text: str) -> list[str]:
    """Lower-case tokens, with no punctuation."""
    return [token for token in split(text) if token not in _BRACKETS and not _DROPPED.fullmatch(token)]


def join(tokens: Sequence[str]) -> str:
    """A sentence from tokens, with clitics back on their words."""
    return re.sub(rf" (?=n't\b|{_CLITIC})", "", " ".join(tokens))
