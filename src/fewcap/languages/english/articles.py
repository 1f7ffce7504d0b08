"""Correcting "a" and "an", which a captioner chooses before it knows the noun."""

import re
from collections.abc import Sequence
from itertools import dropwhile

from fewcap.languages.english.function_words import PREPOSITIONS
from fewcap.languages.english.inflection import singular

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
AFTER_A_LETTER = frozenset("and or is are in on of at as".split())  # as in "row a of the hall"
_ARTICLE = re.compile(r"(?:(?<![\w'\u2019/.-])an?|(?:^|(?<=[.!?] ))An?)(?= [^\W\d_])")  # not "Vitamin A"
_PHRASE = re.compile(r"[\w' \u2019-]*")  # up to any punctuation


def mend_articles(text: str) -> str:
    """Choose "a" or "an" to suit the next word, and "the" before a noun that takes neither."""

    def mend(found: re.Match[str]) -> str:
        words, article = _PHRASE.findall(text, found.end())[0].split(), found[0].lower()
        if words[0] in AFTER_A_LETTER:
            return found[0]
        if _begins_with_not_one(words):
            article = "the"
        elif VOWEL_SOUND.match(words[0]):
            article = "an"
        elif CONSONANT_SOUND.match(words[0]):
            article = "a"
        return article.capitalize() if found[0][0] == "A" else article

    return _ARTICLE.sub(mend, text)


def _begins_with_not_one(words: Sequence[str]) -> bool:
    """Whether the words begin with a plural or uncounted noun, after any adjectives. "A little snow" is correct."""
    noun, after, *_ = *dropwhile(lambda word: word in ADJECTIVES or word == "and", words), "", ""
    return after in AFTER_A_NOUN and _is_not_one(noun) and not (words[0] == "little" and noun in UNCOUNTED)


def _is_not_one(noun: str) -> bool:
    """A name such as "Mercedes" is left alone."""
    return noun in UNCOUNTED or (noun.islower() and singular(noun) != noun and not SINGULAR_IN_S.fullmatch(noun))
