"""Writing a caption without some of its words, so that it still reads well."""

from collections.abc import Sequence
from itertools import pairwise

import regex

from fewcap.languages.generic import Language
from fewcap.languages.names.words import TITLES, Word, words_of

GONE = "\ue000"  # a placeholder for removed words, until the punctuation around it is tidied
SHORT = 4  # in an unknown language, a word this short before a name is taken to be a preposition
POSITIONS = {("in", "front"), ("on", "top"), ("in", "back")}  # which make no sense without their "of"
_TIDYING = [
    (rf"{GONE}\.(?=[,)\]]| \p{{Ll}}| [(\[])", GONE),  # the name's own full stop
    (rf"{GONE}(?:\s*(?:[?+]|[(\[][^()\[\]]*[)\]]))+", GONE),  # a doubt of it, or a gloss on it
    (rf"(?<=\S\s*)[(\[][^()\[\]]*{GONE}[^()\[\]]*[)\]](?=\s*\S)", GONE),  # an aside that held it
    (rf"{GONE}(?:[\s,]*{GONE})+", GONE),
    (rf"[(\[\"]\s*{GONE}[.,]?\s*[)\]\"]", GONE),
    (
        rf", (?:\p{{Ll}}+ )?{GONE}(?: \p{{Ll}}+)?(?=[,.]|$)|{GONE}, \p{{Ll}}+(?= ?{GONE}|[,.]|$)(?<!ing)",
        GONE,
    ),  # a scrap of a name
    (rf"(?<=^[\[(\"]?|[.!?] )(?:{GONE}[\s,;:.\-\u2013\u2014]*)+", ""),
    (rf"(?:\s*[,;:\-\u2013\u2014\uff0c]*\s*{GONE})+(?=\s*(?:[,;:.!?)\]\u3002\uff0c]|$))", ""),
    (rf"(?<=\s){GONE}\s*|{GONE}", ""),
    (r"(?<=\p{L}\.)\.(?!\.)", ""),  # a second full stop
    (r"\s*[(\[]\s*[.?]*\s*[)\]]", ""),
]


def without(text: str, spans: Sequence[range], language: Language, full_stop: bool = True) -> str:
    """Remove some spans of `words_of(text)`, and tidy up. The result is empty if the caption was only names.

    A later sentence that has a name is removed whole. Without `full_stop`, the result does not end with one.
    """
    if not spans:
        return text
    words, edited = words_of(text), text
    starts = [n for n, word in enumerate(words) if word.opens] + [len(words)]
    told = any(language.is_content(w.key) and not any(n in s for s in spans) for n, w in enumerate(words[: starts[1]]))
    for first, stop in reversed(list(pairwise(starts))):
        inside = [span for span in spans if first <= span.start < stop]
        if inside and first and told and not any(span.start < first < span.stop for span in spans):
            edited = (
                edited[: words[first].start] + edited[words[stop].start if stop < len(words) else len(edited) :]
            ).rstrip()
            continue
        for span in reversed(inside):
            start, stand_in = _extent(words, span, language)
            edited = edited[: words[start].start] + (stand_in or GONE) + edited[words[span[-1]].end :]
    for pattern, replacement in _TIDYING:
        edited = regex.sub(pattern, replacement, edited)
    if not any(language.is_content(word.key) for word in words_of(edited)):
        return ""
    if edited.count("[") != edited.count("]"):
        edited = regex.sub(r"[\[\]]", "", edited)
    if words[0].text[0].isupper():
        edited = regex.sub(r"\p{L}", lambda letter: letter[0].upper(), edited, count=1)
    if not full_stop and not regex.search(
        r", \p{Lu}[\p{L}.]{0,5}\.\]?\s*$", edited
    ):  # unless it is a name's, as "Ill."
        edited = regex.sub(r"[\s.?]+(?=\]?$)", "", edited)
    return language.mend(edited.strip())


def without_brackets_after(text: str, spans: Sequence[range]) -> str:
    """Remove any brackets straight after these names, as in "Compton [i.e. Campton]".

    A title such as "Mr." is removed too, if the name after it is to stay.
    """
    words = words_of(text)
    for span in sorted(spans, key=lambda span: -span.start):
        last = words[span[-1]]
        if last.key in TITLES and regex.match(r"\. \p{Lu}", text[last.end :]):
            text = text[: last.start] + text[last.end + 2 :]
        else:
            text = text[: last.end] + regex.sub(r"^(?:\.? [(\[][^()\[\]]*[)\]])+", "", text[last.end :])
    return text


def loose_ends(text: str, language: Language) -> set[str]:
    """Function words that end a clause, and any preposition that opens the caption."""
    words = words_of(text)
    last = [word for word, following in pairwise(words) if following.opens or "," in following.gap] + words[-1:]
    ends = {
        word.key for word in last if word.text.islower() and (word.key == "one" or not language.is_content(word.key))
    }
    return ends | {word.key for word in words[:1] if word.key in language.linking_words - {"a", "an", "the"}}


def _extent(words: Sequence[Word], span: range, language: Language) -> tuple[int, str]:
    """The first word to remove with a name, and any word to put in its place."""
    following = next(
        (word for word in words[span.stop : span.stop + 1] if word.gap in (" ", ". ") and not word.opens), None
    )
    has_article = span.start and words[span.start - 1].key in ("a", "an", "the")
    noun = following and (language.may_be_noun(following.key) or (has_article and language.is_thing(following.key)))
    if noun and language.linking_words:
        owns = any(words[n].text.endswith(("'s", "\u2019s", "'", "\u2019")) for n in span)
        return span.start, "the" if owns and not has_article else ""  # it only qualifies that noun
    start = span.start
    if start > 1 and words[start].gap == words[start - 1].gap == " " and words[start - 2].key == "the":
        start -= 1  # an adjective, as in "the upper Delaware"
    while start and words[start].gap in (" ", "", " [") and _leads_to_name(words[start - 1], language):
        start -= 1
    if start > 1 and words[start].key == "of" and (words[start - 2].key, words[start - 1].key) in POSITIONS:
        start -= 2
    if start > 1 and words[start].key in ("by", "to") and _is_participle(words[start - 2], words[start - 1], language):
        start -= 1  # as in "a tower manned by"
    if (
        start == span.start
        and start
        and words[start].is_code
        and words[start].gap == " "
        and "," in words[start - 1].gap
    ):
        start -= 1  # its label, as in ", item 1481"
    acts = following and words[span.start].opens and (len(span) > 1 or words[start].key in TITLES)
    return start, language.someone if acts else ""


def _is_participle(noun: Word, verb: Word, language: Language) -> bool:
    return verb.key.endswith("ed") and language.may_be_noun(noun.key) and not language.may_be_noun(verb.key)


def _leads_to_name(word: Word, language: Language) -> bool:
    if language.linking_words:
        return word.key in language.linking_words
    return word.text.islower() and len(word.text) <= SHORT and not word.opens
