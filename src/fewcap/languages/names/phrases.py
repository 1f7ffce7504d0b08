"""The phrase that goes with a name, so that its loss leaves a sound sentence.

| The name is | Then |
|---|---|
| Before a noun: "at Oxley yard" | It goes alone: "at the yard" |
| A landmark that ends in its kind: "of the Elm Valley" | The kind stays: "of the valley" |
| After a preposition: "a farm near Oxley" | The preposition goes too: "a farm" |
| A subject or an object: "Ann Oxley holds a fish" | A word stands in for it: "Someone holds a fish" |

In a language with no list of prepositions, any short word before a name is taken for one.
"""

from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple

from fewcap.languages.generic import Language
from fewcap.languages.names.words import TITLES, Word

SHORT = 4  # letters
SOMEONE, SOMETHING = "someone", "something"
STAND_INS = frozenset({SOMEONE, SOMETHING})
ARTICLES = frozenset("a an the".split())
DETERMINERS = ARTICLES | set("his her its their our my this these those another we he she they it".split())
ADVERBS = frozenset("now then here there today also just still".split())
NO_PREPOSITIONS = frozenset("and or probably possibly".split())  # among the words that lead to a name
AUXILIARIES = frozenset("is are was were has have had will can".split())
# Nouns that mean nothing without the "of" and the name after them.
POSITIONS = frozenset("front top back foot mouth edge part north south east west outskirts".split())
# Nouns that mean nothing without the name before them.
ENDINGS = frozenset("vicinity county state area region district morning afternoon evening night".split())
NOUNS_IN_ING = frozenset("building painting crossing clearing meeting wedding".split())
LANDMARKS = frozenset(
    """bridge building canal canyon castle cathedral church dam desert fair harbor harbour hotel lake market memorial
    mine monument mountain mountains museum palace park river road school station street temple tower trail
    valley""".split()
)


class Cut(NamedTuple):
    words: range
    stand_in: str = ""


def cut_for(words: Sequence[Word], span: range, language: Language) -> Cut:
    """What to remove with a name or a forbidden word, and what to put in its place."""
    if not language.linking_words:
        return Cut(range(_lead(words, span, language), span.stop))
    is_name = not words[span.start].text.islower()
    last = _next(words, span.stop, (" ", " #")) if is_name else None
    if last and (last.text in ENDINGS or (last.text.isdecimal() and not _next(words, span.stop + 1))):
        span = range(span.start, span.stop + 1)  # as in "Oxley vicinity" or "Route 74"
    before = words[span.start - 1].key if span.start and words[span.start].gap == " " else ""
    if is_name and before in ("named", "called"):
        return Cut(range(span.start - 1, span.stop))
    if _is_noun(words, span.stop, language):
        needs_article = any(words[n].owns for n in span) or (is_name and _is_bare(words, span, language))
        return Cut(span, "the" if needs_article and before not in ARTICLES else "")
    kind = words[span[-1]].key if len(span) > 1 and words[span[-1]].key in LANDMARKS else ""
    if kind and before and _is_definite(words, span.start):
        return Cut(span, kind)
    whole = range(_lead(words, span, language), span.stop)
    return _with_stand_in(words, span, whole, kind, language) if is_name else Cut(whole)


def _with_stand_in(words: Sequence[Word], span: range, whole: range, kind: str, language: Language) -> Cut:
    """`whole` is the name with what leads to it. It can go only if the rest of the sentence does not need it."""
    lead = [word.key for word in words[whole.start : span.start] if word.key not in ARTICLES]
    name = range(span.start - (span.start > whole.start and words[span.start - 1].key in ARTICLES), span.stop)
    following, comment = _next(words, span.stop), _next(words, span.stop, (", ", "., "))
    landmark, first = kind and f"the {kind}", words[whole.start]
    if lead:
        if comment and comment.text == "who":
            return Cut(name, SOMEONE)
        if comment and comment.text in ("a", "an") and lead[-1] in ("of", "by"):
            return Cut(range(name.start, span.stop + 1), comment.text)  # what it is takes its place
        if lead == ["with"] and [word.key for word in words[span.stop : span.stop + 2]] == ["in", "the"]:
            return Cut(name, landmark or SOMETHING)  # as in "with Oxley in the background"
    elif first.opens or first.gap.strip():
        is_thing = words[span[-1]].text.isupper() or words[span[-1]].is_code  # as "Elm Valley R.R."
        is_person = not is_thing and (len(span) > 1 or first.key in TITLES)
        is_subject = first.opens or words[whole.start - 1].text.islower()  # and not the state after a town
        goes_on = following and following.text.islower()
        acts = goes_on and _is_verb(words, span.stop, language)
        is_described = comment and (comment.text in ("who", "age", "aged") or _is_age(words, span.stop))
        if (is_subject and acts) or (first.opens and is_person and (goes_on or is_described)):
            return Cut(whole, landmark or (SOMETHING if is_thing else SOMEONE))
    elif (verb := words[whole.start - 1]).text.islower() and language.is_content(verb.key):
        is_object = whole.start < span.start or verb.key.endswith("s") or not language.may_be_noun(verb.key)
        if is_object:  # and not what a noun is called, as in "the steamer Oxley"
            return Cut(whole, landmark or SOMETHING)
    return Cut(whole)


def _lead(words: Sequence[Word], span: range, language: Language) -> int:
    """The first of the words that only lead to the span."""
    start = span.start
    if start > 1 and words[start].gap == words[start - 1].gap == " " and words[start - 2].key == "the":
        start -= 1  # an adjective, as in "the upper Delaware"
    if start and words[start].gap == words[start - 1].gap == ", " and words[start - 1].text in ENDINGS:
        start -= 1  # as in ", vicinity, Oxley"
    while start and words[start].gap in (" ", "", " [") and _leads(words[start - 1], words[start], language):
        start -= 1
    if start > 1 and words[start].key in ("by", "to") and _is_participle(words[start - 2], words[start - 1], language):
        start -= 1  # as in "a tower manned by"
    if start == span.start > 0 and words[start].is_code and words[start].gap == " " and "," in words[start - 1].gap:
        start -= 1  # its label, as in ", item 1481"
    return start


def _leads(word: Word, following: Word, language: Language) -> bool:
    if language.linking_words:
        return word.key in language.linking_words or (word.key in POSITIONS and following.key == "of")
    return word.text.islower() and len(word.text) <= SHORT and not word.opens


def _next(words: Sequence[Word], n: int, gaps: Sequence[str] = (" ", ". ")) -> Word | None:
    """Word `n`, if it goes on with the same phrase."""
    return words[n] if n < len(words) and words[n].gap in gaps and not words[n].opens else None


def _is_noun(words: Sequence[Word], n: int, language: Language) -> bool:
    word = _next(words, n)
    if not word or word.key in DETERMINERS | ADVERBS or _is_verb(words, n, language):
        return False
    is_time = word.text.isdecimal() and any(later.key == "ago" for later in words[n : n + 3])
    return word.key in NOUNS_IN_ING or (language.may_be_noun(word.key) and not is_time)


def _is_bare(words: Sequence[Word], span: range, language: Language) -> bool:
    """Whether a preposition would be left before a singular noun, as in "at yard". "A field of tobacco" is sound."""
    *_, earlier, before = "", "", *(word.key for word in words[: span.start])
    is_placed = before in language.linking_words - NO_PREPOSITIONS and (before != "of" or earlier in POSITIONS)
    phrase = list(takewhile(lambda word: word.gap == " " and language.is_content(word.key), words[span.stop :]))
    is_singular = bool(phrase) and phrase[0].text.islower() and not any(word.key.endswith("s") for word in phrase)
    return is_placed and words[span.start].gap == " " and is_singular


def _is_definite(words: Sequence[Word], n: int) -> bool:
    """Whether "the" or an owner stands before word `n`, with at most an adjective between."""
    return any(word.key == "the" or word.owns for word in words[max(n - 2, 0) : n])


def _is_verb(words: Sequence[Word], n: int, language: Language) -> bool:
    """Whether it is clearly a sentence's verb, as the first word of "holds a fish" is."""
    following = _next(words, n + 1)
    has_object = bool(following and following.text in DETERMINERS and words[n].text.islower())
    return words[n].key in AUXILIARIES or (
        has_object and not words[n].key.endswith("ing") and language.is_content(words[n].key)
    )


def _is_age(words: Sequence[Word], n: int) -> bool:
    return words[n].text.isdecimal() and not words[n].is_code and bool(_next(words, n + 1, (", ",)))


def _is_participle(noun: Word, verb: Word, language: Language) -> bool:
    return verb.key.endswith(("ed", "ing")) and language.may_be_noun(noun.key) and not language.may_be_noun(verb.key)
