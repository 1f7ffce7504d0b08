"""Which names a caption of an image may state: those in its record or its picture, or that are all but certain.

A name's sureness is the weight of the described images whose captions have it, in the image parser's regression. How
sure is sure enough comes from the described images themselves, each read as if it were not one of them.

Axes: B images, E examples.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import isotonic_regression
from torch import Tensor

from fewcap.languages.generic import Language
from fewcap.languages.names.finding import NameFinder
from fewcap.languages.names.words import find_run, keys_of, parts_of, words_of
from fewcap.selection.signals.fields import KnownFields

NEARLY_ALWAYS = 0.85  # of names that are just as sure must have been right
TRIED = 3  # nearest examples, whose names are tried on each described image
RARE = 0.1  # of the captions have a name, where names are no part of the collection's style

Key = tuple[str, ...]


class Known(NamedTuple):
    """What could support a name, for one image."""

    weights: np.ndarray | None  # [E]; None for an unfamiliar image
    record: Mapping[str, str]
    writing: str = ""  # what was read in the picture
    is_unfamiliar: bool = False


class Verdict(NamedTuple):
    """On the names of one caption, by the numbers of their words."""

    supported: list[range]
    unsupported: list[range]
    unclear: list[range]  # unsupported, but perhaps no names at all. They stay, with a flag


@dataclass(frozen=True)
class Names:
    finder: NameFinder
    examples: Sequence[Sequence[Sequence[str]]]  # each one's names, as their words
    least: float | None  # the sureness from which a name is stated; None if none was enough
    rare: bool
    full_stop: bool  # whether captions end with one

    @classmethod
    def fit(
        cls, language: Language, captions: Sequence[Sequence[str]], similarity: Tensor, drafted: Collection[int] = ()
    ) -> "Names":
        """From each example's captions, and `similarity` [E, E], with none of an example to itself.

        The examples `drafted` have a model's captions, whose names support nothing.
        """
        texts = [text for group in captions for text in group]
        finder = NameFinder.fit(language, texts)
        found = {
            text: [tuple(words[n].key for n in s) for s in finder.spans(words)]
            for text in texts
            for words in [words_of(text)]
        }
        written = [() if n in drafted else group for n, group in enumerate(captions)]
        examples = [sorted({key for text in group for key in found[text]}) for group in written]
        named = [bool(found[text]) for group in written for text in group]
        plain = [text.rstrip() for text in texts if (words := words_of(text)) and words[-1].text.islower()] or texts
        stops = 2 * sum(text.endswith((".", "\u3002")) for text in plain) > len(plain)
        names = cls(finder, examples, None, sum(named) < RARE * len(named), stops)
        trials = sorted(
            (sureness, any(find_run(key, keys_of(text)) is not None for text in captions[own]))
            for own, weights in enumerate(similarity.numpy() * np.array(list(map(bool, written))))
            if written[own]
            for sureness, key in names._surest(weights, own)
        )
        right = isotonic_regression([*(float(right) for _, right in trials), 0.0]).x  # one wrong more, against luck
        sure = [value for (value, _), share in zip(trials, right, strict=False) if share >= NEARLY_ALWAYS and value > 0]
        return replace(names, least=min(sure, default=None))

    def judge(self, text: str, known: Known, fields: KnownFields | None) -> Verdict:
        weights, record, writing, _ = known
        words, values, verdict = words_of(text), [keys_of(value) for value in record.values()], Verdict([], [], [])
        keys = tuple(word.key for word in words)
        given = {n for value in values if (at := find_run(value, keys)) is not None for n in range(at, at + len(value))}
        verdict.supported.extend(range(n, n + 1) for n in sorted(given))
        for span in self.finder.spans(words):
            key, written = keys[span.start : span.stop], text[words[span.start].start : words[span[-1]].end]
            parts = (tuple(part for one in value for part in parts_of(one)) for value in values)  # a date has a year
            in_record = any(find_run(key, value) is not None for value in (*values, *parts))
            contradicts = fields and any(
                fields.read(written, *field)[1] for field in record.items() if field[0] in fields.values
            )
            is_unclear = not contradicts and self.finder.is_unclear(words, span)
            is_sure = _is_in(writing, key) or self._is_sure(key, weights) or (is_unclear and self._is_usual(key))
            if in_record or (is_sure and not contradicts):
                verdict.supported.append(span)
            elif is_unclear:
                verdict.unclear.append(span)
            else:
                verdict.unsupported.extend(_runs([n for n in span if n not in given]))
        return verdict

    def sureness(self, key: Key, weights: np.ndarray, own: int = -1) -> float:
        """A code that one image alone has is that image's, however like it another is."""
        holders = sorted(
            {e for name, e in self._by_word.get(key[0], ()) if e != own and find_run(key, name) is not None}
        )
        if len(holders) < 2 and any(word.is_code for word in words_of(" ".join(key).upper())):
            return 0.0
        return float(weights[holders].sum())

    def holds(self, word: str) -> bool:
        """Whether a lower-case word is part of some example's name."""
        return word in self._by_word

    def export(self) -> dict[str, Any]:
        finder = {
            name: getattr(self.finder, name) for name in ("habit", "ordinary", "proper", "after_makers", "has_brands")
        }
        return {
            "finder": finder,
            "examples": self.examples,
            "least": self.least,
            "rare": self.rare,
            "full_stop": self.full_stop,
        }

    @classmethod
    def restore(cls, saved: Mapping[str, Any], language: Language) -> "Names":
        return cls(**{**saved, "finder": NameFinder(language, **saved["finder"])})

    def _surest(self, weights: np.ndarray, own: int) -> list[tuple[float, Key]]:
        """At most one of its neighbours' names. A title's names are right or wrong together, so they are one trial."""
        near = (other for other in np.argsort(-weights)[:TRIED] if other != own)
        keys = {tuple(name) for other in near for name in self.examples[other]}
        return sorted((self.sureness(key, weights, own), key) for key in keys)[-1:]

    def _is_usual(self, key: Key) -> bool:
        """Whether most examples have it, as they have a training set's trigger word."""
        return 2 * len({example for name, example in self._by_word.get(key[0], ()) if name == key}) > len(self.examples)

    def _is_sure(self, key: Key, weights: np.ndarray | None) -> bool:
        if weights is None:
            return False
        everywhere = len(self.examples) > 1 and all(
            any(find_run(key, tuple(n)) is not None for n in some) for some in self.examples
        )
        return everywhere or (self.least is not None and self.sureness(key, weights) >= self.least)

    @cached_property
    def _by_word(self) -> dict[str, list[tuple[Key, int]]]:
        index = defaultdict(list)
        for example, names in enumerate(self.examples):
            for name in names:
                for word in set(name):
                    index[word].append((tuple(name), example))
        return index


def _is_in(writing: str, key: Key) -> bool:
    """Where it finds no writing, the reader describes the picture. Its plain words are no names."""
    words = words_of(writing)
    at = find_run(key, tuple(word.key for word in words))
    return at is not None and not words[at].text.islower()


def _runs(numbers: Sequence[int]) -> list[range]:
    runs: list[range] = []
    for number in numbers:
        runs[-1:] = (
            [range(runs[-1].start, number + 1)]
            if runs and runs[-1].stop == number
            else [*runs[-1:], range(number, number + 1)]
        )
    return runs
