"""Faults of English wording that can be found without looking at the image."""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise, starmap, takewhile

from fewcap.languages.english import tokens
from fewcap.languages.english.articles import ADJECTIVES
from fewcap.languages.english.function_words import FUNCTION_WORDS, PREPOSITIONS
from fewcap.languages.english.inflection import singular, verb_base

# Prepositions that can end a sentence, as in "jumps up" and "a road beside", are not among these.
UNFINISHED = frozenset(
    """a an the and or but is are has while as that which his its their some very of with to from into onto at
    for in toward towards ,""".split()
)
RELATIVES = frozenset("that which who".split())
CLAUSE_BREAKS = RELATIVES | set("and but or so if while whilst as because whose what where when ,".split())
SEVERAL = frozenset("two three four five six seven eight several many".split())
GROUPS = frozenset("group crowd herd flock pair".split())
UNCHANGED = frozenset("sheep deer fish cattle aircraft police".split())  # in the plural
BEFORE_A_LABEL = frozenset("a an another number no size age aged level".split())  # "a two door car", "number five"
MEASURES = frozenset("story storey lane year way tone piece wheel point star foot inch hundred thousand dozen".split())
PHRASE_ENDS = PREPOSITIONS | {"is", "are", "wearing"}
LETTER_A = re.compile(r"(?<=\w )A(?=\W*$)")  # as in "Building A", which is no article
SENTENCE_ENDS = frozenset(".!?;:")


def dangles(text: str) -> bool:
    """Whether the text ends in mid-phrase, as in "a man with a"."""
    words = sentences(text)[-1]
    return not words or words[-1] in UNFINISHED


def stutters(words: Sequence[str]) -> bool:
    """Whether a word is doubled, or a three-word phrase that ends in a noun is repeated."""
    triples = [
        triple
        for triple in zip(words, words[1:], words[2:], strict=False)
        if triple[2] not in FUNCTION_WORDS and triple[2] not in ADJECTIVES and triple[2] != "front"
    ]
    return any(a == b != "," for a, b in pairwise(words)) or len(set(triples)) < len(triples)


def echoes(words: Sequence[str]) -> bool:
    """Whether a noun is followed by the verb that it comes from, as in "a surfer is surfing"."""
    return any(starmap(_does_its_name, pairwise(word for word in words if word not in ("is", "are"))))


@lru_cache(maxsize=1 << 16)
def _does_its_name(doer: str, verb: str) -> bool:
    return bool(re.search("...ers?$", doer)) and verb_base(re.sub("ers?$", "ing", doer)) == verb_base(verb)


def runs_on(words: Sequence[str]) -> bool:
    """Whether one clause has "is" or "are" twice, as in "a man is in a group of people are sitting"."""
    marks = [
        word in ("is", "are") and before not in RELATIVES
        for before, word in pairwise(["", *words])
        if word in ("is", "are") or word in CLAUSE_BREAKS
    ]
    return any(a and b for a, b in pairwise(marks))


def miscounts(words: Sequence[str]) -> bool:
    """Whether singular and plural disagree, as in "two brown dog is" or "a group of a woman".

    A number that only measures a noun, as in "six lane highway", is not a fault.
    """
    for before, word, place in zip(["", *words], words, range(1, len(words)), strict=False):
        phrase = list(takewhile(lambda later: later not in PHRASE_ENDS, words[place:]))
        if any(singular(later) != later or later in UNCHANGED or later in MEASURES for later in phrase):
            continue
        if word == "of" and before in GROUPS and phrase[:1] in (["a"], ["an"]):
            return True
        if (word in SEVERAL and before not in BEFORE_A_LABEL) or (word == "of" and before in GROUPS):
            nouns = list(takewhile(lambda later: not later.endswith(("ing", "ed")), phrase))
            if sum(noun not in ADJECTIVES and noun != "and" for noun in nouns) == 1:
                return True
    return False


@lru_cache(maxsize=1 << 16)
def sentences(text: str) -> list[list[str]]:
    """Each sentence's lower-case words and commas. There is always at least one sentence."""
    found: list[list[str]] = [[]]
    for token in tokens.split(LETTER_A.sub("x", text)):
        if token[0] in SENTENCE_ENDS:
            found.append([])
        elif token == "," or token.isalnum() or any(map(str.isalnum, token)):
            found[-1].append(token)
    return [words for words in found if words] or [[]]


@lru_cache(maxsize=1 << 16)
def count_flaws(text: str) -> int:
    """Each sentence is judged alone. A repeated word is no flaw by itself: "a black dog chases a white dog"."""
    return sum(check(words) for words in sentences(text) for check in (stutters, echoes, runs_on, miscounts))
