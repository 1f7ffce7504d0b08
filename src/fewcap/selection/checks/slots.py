"""Putting a known field's value into a caption that lacks it, where the described captions put such values.

A word-level captioner cannot write a value that it has never seen, and a retrieved caption has another image's.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import regex

from fewcap.languages.names.words import find_run, keys_of, words_of

USUAL = 0.6  # the share of captions that must state the value, and of those that must have it in one place
JOINT = regex.compile(r"(?:[,.;:]| -| \p{Ll}{1,4})? $")  # what leads to a value at the end, as ", " or " in "


@dataclass(frozen=True)
class Slot:
    """With neither `after` nor `before`, the value has no fixed place, and can only take that of another value."""

    after: str = ""  # what follows a value that opens the caption
    before: str = ""  # what precedes a value that ends it

    def filled(self, text: str, value: str) -> str:
        if not (words := words_of(text)) or find_run(keys_of(value), keys_of(text)) is not None:
            return text
        if self.after:
            return value + self.after + text
        end = words[-1].end if text[words[-1].end :].strip() in ("", ".") else len(text.rstrip())
        return text[:end] + self.before + value + text[end:] if self.before else text


def swapped(text: str, value: str, others: Sequence[str]) -> str:
    """With the value in the place of the longest of the others that the text states."""
    words, keys = words_of(text), keys_of(text)
    folded = text.casefold()
    runs = (run for other in others if other.casefold() in folded and find_run(run := keys_of(other), keys) is not None)
    if find_run(keys_of(value), keys) is not None or not (run := max(runs, key=len, default=())):
        return text
    start = find_run(run, keys) or 0
    return text[: words[start].start] + value + text[words[start + len(run) - 1].end :]


def fit_slots(described: Sequence[tuple[Mapping[str, str], Sequence[str]]]) -> dict[str, Slot]:
    """For each column that captions usually state, from each described image's fields and captions."""
    slots = {}
    for column in sorted({column for fields, _ in described for column in fields}):
        pairs = [(text, keys_of(fields[column])) for fields, texts in described if column in fields for text in texts]
        stated = [(text, at, len(run)) for text, run in pairs if (at := find_run(run, keys_of(text))) is not None]
        if not stated or len(stated) < USUAL * len(pairs):
            continue
        after, before = Counter[str](), Counter[str]()
        for text, at, size in stated:
            words = words_of(text)
            if at == 0 and size < len(words):
                after[words[size].gap] += 1
            elif at and at + size == len(words) and (joint := JOINT.search(text[: words[at].start])):
                before[joint[0]] += 1
        usual = [
            joints.most_common(1)[0][0] if joints.total() >= USUAL * len(stated) else "" for joints in (after, before)
        ]
        slots[column] = Slot(*usual)
    return slots
