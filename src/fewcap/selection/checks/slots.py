"""Putting a known field's value into a caption that lacks it, where the described captions put such values.

A word-level captioner cannot write a value that it has never seen, and a retrieved caption has another image's.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import regex

from fewcap.languages.names.words import Word, find_run, keys_of, words_of

USUAL = 0.6  # the share of captions that must state the value, and of those that must have it in one place
JOINT = regex.compile(r"(?:[,.;:]| -| \p{Ll}{1,4})? $")  # what leads to a value at the end, as ", " or " in "
CLOSING = regex.compile(r"(?:[.?]?[)\]\"\u201d])*")  # brackets and quotation marks


@dataclass(frozen=True)
class Slot:
    """With neither `after` nor `before`, the value has no fixed place, and can only take that of another value."""

    after: str = ""  # what follows a value that opens the caption
    before: str = ""  # what precedes a value that ends it
    in_first_sentence: bool = False  # whether it ends that one, where there are more

    def filled(self, text: str, value: str) -> str:
        """A part of the value that stands where the whole belongs gives way to it, as "Ohio" does to "Oxley, Ohio"."""
        if not (self.after or self.before) or not words_of(text):
            return text
        text = _without_stray_parts(text, value)
        words, keys, run = words_of(text), keys_of(text), keys_of(value)
        parts = list(filter(None, map(keys_of, value.split(","))))
        if all(find_run(part, keys) is not None for part in parts):
            return text
        ends = [end for n in range(len(run) - 1, 0, -1) for end in (run[:n], run[-n:])]  # the longest first
        if self.after:
            size = next((len(end) for end in ends if keys[: len(end)] == end != keys), 0)
            return value + self.after + text[words[size].start if size else 0 :]
        stop = _first_sentence(words) if self.in_first_sentence else len(words)
        whole_parts = (end for end in ends if end[: len(parts[0])] == parts[0] or end in parts)
        size = next((len(end) for end in whole_parts if keys[:stop][-len(end) :] == end), 0)
        end = words[stop - 1].end
        if size and not words[stop - size].text.islower():
            return _joined(text[: words[stop - size].start] + value, text[end:])
        end += len(CLOSING.findall(text, end)[0])
        return _joined(text[:end] + self.before + value, text[end:])


def _joined(start: str, rest: str) -> str:
    return start + (rest.removeprefix(".") if start.endswith(".") else rest)


def _first_sentence(words: Sequence[Word]) -> int:
    """Its length in words."""
    return next((n for n, word in enumerate(words) if n and word.opens), len(words))


def _without_stray_parts(text: str, value: str) -> str:
    """Remove repeats of the value, and parts that stand alone, as the first "Ohio" in "A mill, Ohio, Oxley, Ohio"."""
    parts = [regex.escape(part.strip(" .")) for part in value.split(",")]
    if len(parts) < 2:
        return text
    whole = r"\.?, ".join(parts)
    text = regex.sub(rf"{whole}(*SKIP)(*FAIL)|, (?!{whole})(?:{'|'.join(parts)})\.?(?=,)", "", text)
    return regex.sub(rf"({whole})(?:\.?, \1\b)+", r"\1", text)


def swapped(text: str, value: str, others: Sequence[str]) -> str:
    """With the value in the place of the longest of the others that the text states."""
    words, keys = words_of(text), keys_of(text)
    folded = text.casefold()
    runs = (run for other in others if other.casefold() in folded and find_run(run := keys_of(other), keys) is not None)
    if find_run(keys_of(value), keys) is not None or not (run := max(runs, key=len, default=())):
        return text
    start = find_run(run, keys) or 0
    return _joined(text[: words[start].start] + value, text[words[start + len(run) - 1].end :])


def fit_slots(described: Sequence[tuple[Mapping[str, str], Sequence[str]]]) -> dict[str, Slot]:
    """For each column that captions usually state, from each described image's fields and captions."""
    slots = {}
    for column in sorted({column for fields, _ in described for column in fields}):
        pairs = [(text, keys_of(fields[column])) for fields, texts in described if column in fields for text in texts]
        stated = [(text, at, len(run)) for text, run in pairs if (at := find_run(run, keys_of(text))) is not None]
        if not stated or len(stated) < USUAL * len(pairs):
            continue
        after, before, lead = Counter[str](), Counter[str](), 0  # of the first sentence's end over the caption's
        for text, at, size in stated:
            words = words_of(text)
            if at == 0 and size < len(words):
                after[words[size].gap] += 1
            elif at + size in (ends := (_first_sentence(words), len(words))) and (
                joint := JOINT.search(text[: words[at].start])
            ):
                before[joint[0]] += 1
                lead += (at + size == ends[0]) - (at + size == ends[1])
        usual = [
            joints.most_common(1)[0][0] if joints.total() >= USUAL * len(stated) else "" for joints in (after, before)
        ]
        slots[column] = Slot(usual[0], usual[1], bool(usual[1]) and lead > 0)
    return slots
