"""Writing a caption without some of its words, so that it still reads well."""

from collections.abc import Sequence
from itertools import pairwise

import regex

from fewcap.languages.generic import Language
from fewcap.languages.names.phrases import cut_for
from fewcap.languages.names.words import TITLES, Word, words_of

GONE = "\ue000"  # a placeholder for removed words, until the punctuation around it is tidied
_TIDYING = [
    (rf"{GONE}\.(?=[,)\]]| \p{{Ll}}| [(\[{GONE}])", GONE),  # the name's own full stop
    (rf"{GONE}(?:\s*(?:[?+]|[(\[][^()\[\]]*[)\]]))+", GONE),  # a doubt of it, or a gloss on it
    (rf"(?<=\S\s*)[(\[][^()\[\]]*{GONE}[^()\[\]]*[)\]](?=\s*\S)", GONE),  # an aside that held it
    (rf"(?<={GONE}), {GONE} \p{{Ll}}+(?=[,.](?!\w)|$)", ""),  # a second name and its kind, as ", Acme plant"
    (rf"{GONE}(?:[\s,]*{GONE})+", GONE),
    (rf"[(\[\"]\s*{GONE}[.,]?\s*[)\]\"]", GONE),
    (rf"(?<=^[\[(\"]?){GONE}, (\p{{Ll}}+)(?:,(?= \p{{Ll}})|(?=, {GONE}))", r"\1"),  # what a person is, as ", farmer,"
    (
        rf", (?:\p{{Ll}}+ )?{GONE}(?: \p{{Ll}}+(?: {GONE})?)?(?=[,.](?!\w)|$)|"
        rf"{GONE}, \p{{Ll}}+(?= ?{GONE}|[,.](?!\w)|$)(?<!ing)",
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
        limit = len(text)  # where the last cut began
        for span in reversed(_joined(words, inside)):
            cut, stand_in = cut_for(words, span, language)
            start, end = words[cut.start].start, words[cut[-1]].end
            if stand_in and words[cut[-1]].is_capital and regex.match(r"\.(?:,| \p{Ll})", text[end:]):
                end += 1  # the name's own full stop
            edited, limit = edited[:start] + (stand_in or GONE) + edited[min(end, limit) :], min(start, limit)
    for pattern, replacement in _TIDYING:
        edited = regex.sub(pattern, replacement, edited)
    if not any(language.is_content(word.key) for word in words_of(edited)):
        return ""
    if edited.count("[") != edited.count("]"):
        edited = regex.sub(r"[\[\]]", "", edited)
    if words[0].text[0].isupper():
        edited = regex.sub(r"[\p{L}\d]", lambda letter: letter[0].upper(), edited, count=1)
    if not full_stop and not regex.search(
        r", \[?\p{Lu}[\p{L}.]{0,5}\.\]?\s*$", edited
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


def _joined(words: Sequence[Word], spans: Sequence[range]) -> list[range]:
    """Names that qualify one noun together are cut as one, as in "the Oxley, Ohio fair"."""
    joined: list[range] = []
    for span in spans:
        follows = joined and joined[-1].stop == span.start and words[joined[-1].start - 1].key == "the"
        if follows and any(word.gap == " " for word in words[span.stop : span.stop + 1]):
            span = range(joined.pop().start, span.stop)
        joined.append(span)
    return joined
