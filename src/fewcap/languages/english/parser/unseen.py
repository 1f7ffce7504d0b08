"""Finding nouns that the parser misread because it was never trained on them.

It reads such a word by its ending, so it can take "heron" for a colour like "maroon". The words around it tell better.
"""

from collections.abc import Sequence

from fewcap.languages.english.function_words import PREPOSITIONS
from fewcap.languages.english.inflection import singular
from fewcap.languages.english.parser.lexicon import Lexicon
from fewcap.languages.english.parser.network import Tag

ARTICLES = frozenset("a an the".split())
AUXILIARIES = frozenset("is are was were has have does do".split())
NO_NOUNS = AUXILIARIES | PREPOSITIONS | {"amidst", "amongst", "whilst"}
STAND_INS = "bird", "birds"  # known nouns, which the network is shown in their place


def misread_nouns(
    clauses: Sequence[Sequence[str]], tags: Sequence[Sequence[int]], lexicon: Lexicon
) -> list[tuple[int, int, str]]:
    """Each misread noun's clause and position, with a known noun to stand in for it."""
    return [
        (row, place, STAND_INS[singular(word) != word])
        for row, clause in enumerate(clauses)
        for place, word in enumerate(clause)
        if word not in lexicon.word_ids
        and word.isalpha()
        and word not in NO_NOUNS
        and _is_misread(clause, tags[row], place, lexicon)
    ]


def _is_misread(clause: Sequence[str], tags: Sequence[int], place: int, lexicon: Lexicon) -> bool:
    before, (word, after, third, *_) = clause[place - 1] if place else "", [*clause[place:], "", ""]
    if word.endswith(("ly", "ing", "ed")) and before not in ARTICLES:
        return False
    if not after or before in AUXILIARIES or (place and tags[place - 1] == Tag.OBJECT):
        return False
    is_verb = after in AUXILIARIES or (lexicon.verb(after) in lexicon.known_verbs and not word.endswith("ly"))
    if is_verb and tags[place + 1] in (Tag.OBJECT, Tag.INSIDE):  # "an ornate painting", unless an object follows
        return third in ARTICLES
    if is_verb and tags[place + 1] == Tag.ATTRIBUTE and Tag.OBJECT in tags[place + 2 : place + 3]:
        return False  # "an ornate carved box"
    return tags[place] != Tag.OBJECT and (is_verb or (before in ARTICLES and after in PREPOSITIONS))
