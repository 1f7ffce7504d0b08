"""Penn Treebank tokenising, as the COCO caption scorers apply it, without Java."""

import re

_ABBREVIATIONS = "mr|mrs|ms|dr|prof|st|mt|jr|sr|vs|etc|inc|corp|co|ltd|ave|blvd|rd|ft|bros"
_CLITIC = r"'(?:s|re|ve|ll|d|m)\b"
_WORD = r"(?:[^\W_]|[\u0300-\u036f])+"
_TOKEN = re.compile(
    rf"""
      (?:[a-z]\.){{2,}}(?!\w)                       # u.s.a.
    | (?:{_ABBREVIATIONS})\.(?!\w)
    | [a-z]\.(?=\s+\S)                              # an initial
    | \d+(?:[.,:]\d+)+(?:-{_WORD})*                 # 3.5, 1,000, 10:30
    | can(?=not\b) | gon(?=na\b) | wan(?=na\b) | got(?=ta\b)
    | [a-z]+(?=n't\b) | n't\b | {_CLITIC} | 'n\b'? | '\d0s\b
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
        "\u2013": " -- ",
        "\u2014": " -- ",
        "…": "...",
    }
)
_BRACKETS = {"(": "-lrb-", ")": "-rrb-", "{": "-lcb-", "}": "-rcb-", "[": "-lsb-", "]": "-rsb-"}
_DROPPED = re.compile(r"""['"`?!,:;]|\.+|-+""")


def split(text: str) -> list[str]:
    """Lower-case tokens, punctuation included."""
    return _TOKEN.findall(text.lower().translate(_PLAIN))


def tokenize(text: str) -> list[str]:
    """The tokens that the scorers compare: no punctuation, except brackets under their Treebank names."""
    return [_BRACKETS.get(token, token) for token in split(text) if not _DROPPED.fullmatch(token)]


def words(text: str) -> list[str]:
    """The tokens that a captioner learns: the scorers', less the brackets."""
    return [token for token in split(text) if token not in _BRACKETS and not _DROPPED.fullmatch(token)]


def join(tokens: list[str]) -> str:
    """A sentence from tokens, with clitics back on their words."""
    return re.sub(rf" (?=n't\b|{_CLITIC})", "", " ".join(tokens))
