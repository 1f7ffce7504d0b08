"""Mending "a" and "an", which a captioner chooses before it knows the noun."""

import re
from collections.abc import Sequence
from itertools import dropwhile

from fewcap.text.function_words import PREPOSITIONS
from fewcap.text.inflection import singular

VOWEL_SOUND = re.compile("(?!eu|ewe|once|one)[aeio][a-z]|u[glmnpr][b-df-hj-np-t].|un[aeou](?!nim)")
CONSONANT_SOUND = re.compile("[bcdfgjklmnpqrstvwyz][a-z]*[aeiouy]")
UNCOUNTED = frozenset(
    """air clothing dirt dust equipment foliage furniture grass gravel hay ice jewelry luggage mud rain sand scenery
    seaweed smoke snow sunlight traffic vegetation water""".split()
)
SINGULAR_IN_S = re.compile(".*([ao]s|lens|means|series|species|crossroads|barracks|headquarters|works)")
# A noun among a phrase's first words could be the subject of its last, as in "a man sits". These are seldom nouns.
ADJECTIVES = frozenset(
    """beige black blue brown colorful colourful dark gray green grey pink purple red white yellow big huge large
    little long narrow short small tall tiny wide old young dense empty grassy muddy rocky sandy snowy wet
    wooden""".split()
)
AFTER_A_NOUN = PREPOSITIONS - {"side", "up"} | {"is", "are", "while", ""}  # but "a thumbs up"


def fix_articles(words: Sequence[str]) -> list[str]:
    """With "a" or "an" as the next word's first letters need, and "the" before a noun that takes neither."""
    fixed = list(words)
    for place, article in enumerate(words[:-1]):
        if article in ("a", "an"):
            word = words[place + 1]
            if _begins_with_not_one(words[place + 1 :]):
                fixed[place] = "the"
            elif VOWEL_SOUND.match(word):
                fixed[place] = "an"
            elif CONSONANT_SOUND.match(word):
                fixed[place] = "a"
    return fixed


def _begins_with_not_one(words: Sequence[str]) -> bool:
    """Whether they begin with any adjectives and then a lone plural or uncounted noun. "A little snow" is right."""
    noun, after, *_ = *dropwhile(lambda word: word in ADJECTIVES or word == "and", words), "", ""
    return after in AFTER_A_NOUN and _is_not_one(noun) and not (words[0] == "little" and noun in UNCOUNTED)


def _is_not_one(noun: str) -> bool:
    """A name such as "Mercedes" is left alone."""
    return noun in UNCOUNTED or (noun.islower() and singular(noun) != noun and not SINGULAR_IN_S.fullmatch(noun))
