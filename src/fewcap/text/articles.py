"""Mending "a" and "an", which a captioner chooses before it knows the noun."""

import re
from collections.abc import Sequence

from fewcap.text.function_words import PREPOSITIONS
from fewcap.text.inflection import singular

VOWEL_SOUND = re.compile("(?!eu|ewe|once|one)[aeio][a-z]|u[glmnpr][b-df-hj-np-t].|un[aeou](?!nim)")
CONSONANT_SOUND = re.compile("[bcdfgjklmnpqrstvwyz][a-z]*[aeiouy]")
UNCOUNTED = frozenset(
    """air clothing dirt dust equipment foliage furniture grass gravel hay ice jewelry luggage mud rain sand scenery
    seaweed smoke snow sunlight traffic vegetation water""".split()
)
SINGULAR_IN_S = re.compile(".*([ao]s|lens|means|series|species|crossroads|barracks|headquarters|works)")
AFTER_A_NOUN = PREPOSITIONS - {"side", "up"} | {"is", "are", "while", ""}  # but "a thumbs up"


def fix_articles(words: Sequence[str]) -> list[str]:
    """With "a" or "an" as the next word's first letters need, and "the" before a noun that takes neither."""
    fixed = list(words)
    for place, article in enumerate(words[:-1]):
        if article in ("a", "an"):
            word, after, *_ = *words[place + 1 : place + 3], ""
            if after in AFTER_A_NOUN and _is_not_one(word):
                fixed[place] = "the"
            elif VOWEL_SOUND.match(word):
                fixed[place] = "an"
            elif CONSONANT_SOUND.match(word):
                fixed[place] = "a"
    return fixed


def _is_not_one(noun: str) -> bool:
    """A name such as "Mercedes" is left alone."""
    return noun in UNCOUNTED or (noun.islower() and singular(noun) != noun and not SINGULAR_IN_S.fullmatch(noun))
