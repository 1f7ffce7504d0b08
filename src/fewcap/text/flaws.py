"""Faults of wording that a reader winces at, and that need no image to be seen."""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise, takewhile

from fewcap.text.function_words import FUNCTION_WORDS, PREPOSITIONS
from fewcap.text.inflection import singular, verb_base

# Prepositions that can end a sentence, as in "jumps up" and "a road beside", are not among these.
UNFINISHED = frozenset(
    """a an the and or but is are has while as that which his her its their some very of with to from into onto at
    for in toward towards ,""".split()
)
CLAUSE_BREAKS = frozenset("and but while as that which who where when ,".split())
SEVERAL = frozenset("two three four five six seven eight several many".split())
GROUPS = frozenset("group crowd herd flock pair".split())
UNCHANGED = frozenset("sheep deer fish cattle aircraft police".split())  # in the plural


def dangles(words: Sequence[str]) -> bool:
    """Whether it stops short, as in "a man with a"."""
    return not words or words[-1] in UNFINISHED


def repeats(words: Sequence[str]) -> bool:
    """Whether a content word comes twice."""
    content = [word for word in words if word not in FUNCTION_WORDS and word not in UNFINISHED]
    return len(set(content)) < len(content)


def stutters(words: Sequence[str]) -> bool:
    """Whether a word follows itself, or a phrase of three words comes twice."""
    triples = list(zip(words, words[1:], words[2:], strict=False))
    return any(a == b for a, b in pairwise(words)) or len(set(triples)) < len(triples)


def echoes(words: Sequence[str]) -> bool:
    """Whether a doer is said to do what its name says, as in "a surfer is surfing"."""
    doers, deeds = zip(*map(_doer_and_deed, words), strict=True) if words else ((), ())
    return not {*doers}.isdisjoint(filter(None, deeds))


@lru_cache(maxsize=1 << 16)
def _doer_and_deed(word: str) -> tuple[str | None, str | None]:
    """The verb whose doer the word may name, and the verb that it may be."""
    doer = verb_base(re.sub("ers?$", "ing", word)) if re.search("...ers?$", word) else None
    return doer, None if singular(word).endswith("er") else verb_base(word)


def runs_on(words: Sequence[str]) -> bool:
    """Whether one clause has "is" or "are" twice, as in "a man is in a group of people are sitting"."""
    marks = [word in ("is", "are") for word in words if word in ("is", "are") or word in CLAUSE_BREAKS]
    return any(a and b for a, b in pairwise(marks))


def miscounts(words: Sequence[str]) -> bool:
    """Whether number is at odds, as in "two brown dog is" or "a group of a woman"."""
    for place, word in enumerate(words):
        if word in SEVERAL or (word == "of" and words[place - 1] in GROUPS):
            rest = list(words[place + 1 :])
            phrase = takewhile(lambda later: later not in PREPOSITIONS | {"is", "are", "wearing"}, rest)
            if rest[:1] != ["of"] and not any(singular(later) != later or later in UNCHANGED for later in phrase):
                return True
    return False


def count_flaws(words: Sequence[str]) -> int:
    """Of lower-case words. A repeated word alone is none: "a black dog chases a white dog"."""
    return dangles(words) + stutters(words) + echoes(words) + runs_on(words) + miscounts(words)
