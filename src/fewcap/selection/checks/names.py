"""Which names a caption of an image may state: those in its record or its picture, or that are all but certain.

A name's sureness is the weight of the described images whose captions have it, in the image parser's regression. How
sure is sure enough comes from the described images themselves, each read as if it were not one of them.

An image's peers are the described images that have its value of a known field, such as its place. A name that nearly
all of them have is sure too, and the most similar peers count most. A field counts only if cross-validation bears that
out. On the archive, with each image's place, this earns over a quarter more CIDEr-D.

Axes: B images, E examples.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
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
MOST_PEERS = 0.75  # the weighted share of an image's peers that must have a name
PEER = 0.05  # what a peer weighs, beside its weight in the regression
UNSEEN_PEERS = 2  # that are taken to lack the name, so that one or two peers settle nothing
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
    peers: Mapping[str, Mapping[str, Sequence[int]]] = field(default_factory=dict)  # examples, by column and value

    @classmethod
    def fit(
        cls,
        language: Language,
        captions: Sequence[Sequence[str]],
        similarity: Tensor,
        drafted: Collection[int] = (),
        records: Sequence[Mapping[str, str]] = (),
    ) -> "Names":
        """From each example's captions and known fields, and `similarity` [E, E], with none of an example to itself.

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
        peers: dict[str, dict[str, list[int]]] = {}
        for example, record in enumerate(records):
            for column, value in record.items() if written[example] else ():
                peers.setdefault(column, {}).setdefault(value, []).append(example)
        names = cls(finder, examples, None, sum(named) < RARE * len(named), stops, peers)
        weights = similarity.numpy() * np.array(list(map(bool, written)))

        def outcomes(trials: Iterable[tuple[int, list[tuple[float, Key]]]]) -> list[tuple[float, bool]]:
            """A title's names are right or wrong together, so only each example's surest is a trial."""
            surest = ((own, *max(some)) for own, some in trials if some)
            return [(value, any(_has(keys_of(text), key) for text in captions[own])) for own, value, key in surest]

        def tells_names(column: str) -> bool:
            tried = [right for share, right in outcomes(names._peer_trials(column, weights)) if share >= MOST_PEERS]
            return sum(tried) >= MOST_PEERS * (len(tried) + 1)  # one wrong more, against luck

        least = _least(outcomes((own, names._trials(row, own)) for own, row in enumerate(weights) if written[own]))
        return replace(names, least=least, peers={column: peers[column] for column in filter(tells_names, peers)})

    def judge(self, text: str, known: Known, fields: KnownFields | None) -> Verdict:
        record, writing = known.record, known.writing
        words, values, verdict = words_of(text), [keys_of(value) for value in record.values()], Verdict([], [], [])
        keys = tuple(word.key for word in words)
        given = {n for value in values if (at := find_run(value, keys)) is not None for n in range(at, at + len(value))}
        verdict.supported.extend(range(n, n + 1) for n in sorted(given))
        for span in self.finder.spans(words):
            key, written = keys[span.start : span.stop], text[words[span.start].start : words[span[-1]].end]
            parts = (tuple(part for one in value for part in parts_of(one)) for value in values)  # a date has a year
            in_record = any(_has(value, key) for value in (*values, *parts))
            contradicts = fields and any(
                fields.read(written, *one)[1] for one in record.items() if one[0] in fields.values
            )
            is_unclear = not contradicts and self.finder.is_unclear(words, span)
            is_sure = _is_in(writing, key) or self._is_sure(key, known) or (is_unclear and self._is_usual(key))
            if in_record or (is_sure and not contradicts):
                verdict.supported.append(span)
            elif is_unclear:
                verdict.unclear.append(span)
            else:
                verdict.unsupported.extend(_runs([n for n in span if n not in given]))
        return verdict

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
            "peers": self.peers,
        }

    @classmethod
    def restore(cls, saved: Mapping[str, Any], language: Language) -> "Names":
        return cls(**{**saved, "finder": NameFinder(language, **saved["finder"])})

    def _holders(self, key: Key, own: int = -1) -> list[int]:
        """The examples with a name. A code that one image alone has is that image's, however like it another is."""
        holders = sorted({e for name, e in self._by_word.get(key[0], ()) if e != own and _has(name, key)})
        return [] if len(holders) < 2 and any(word.is_code for word in words_of(" ".join(key).upper())) else holders

    def _sureness(self, key: Key, weights: np.ndarray, own: int = -1) -> float:
        return float(weights[self._holders(key, own)].sum())

    def _share(self, key: Key, weights: np.ndarray, peers: Sequence[int], own: int = -1) -> float:
        """The weighted share of these peers that have a name."""
        holders = np.intersect1d(self._holders(key, own), peers).astype(int)
        return float((weights[holders] + PEER).sum() / ((weights[list(peers)] + PEER).sum() + UNSEEN_PEERS * PEER))

    def _names_near(self, weights: np.ndarray, among: Sequence[int], own: int) -> set[Key]:
        near = np.array(among, int)[np.argsort(-weights[list(among)])[:TRIED]]
        return {tuple(name) for other in near if other != own for name in self.examples[other]}

    def _trials(self, weights: np.ndarray, own: int) -> list[tuple[float, Key]]:
        return [(self._sureness(key, weights, own), key) for key in self._names_near(weights, range(len(weights)), own)]

    def _peer_trials(self, column: str, weights: np.ndarray) -> Iterable[tuple[int, list[tuple[float, Key]]]]:
        """For each example, its peers' names. Those that the value itself holds would prove nothing."""
        for value, group in self.peers[column].items():
            for own in group:
                others, given = [other for other in group if other != own], set(keys_of(value))
                keys = (key for key in self._names_near(weights[own], others, own) if given.isdisjoint(key))
                yield own, [(self._share(key, weights[own], others, own), key) for key in keys]

    def _is_usual(self, key: Key) -> bool:
        """Whether most examples have it, as they have a training set's trigger word."""
        return 2 * len({example for name, example in self._by_word.get(key[0], ()) if name == key}) > len(self.examples)

    def _is_sure(self, key: Key, known: Known) -> bool:
        if (weights := known.weights) is None:
            return False
        groups = (by_value.get(known.record.get(column, "")) for column, by_value in self.peers.items())
        return (
            len(self._holders(key)) == len(self.examples) > 1
            or (self.least is not None and self._sureness(key, weights) >= self.least)
            or any(peers and self._share(key, weights, peers) >= MOST_PEERS for peers in groups)
        )

    @cached_property
    def _by_word(self) -> dict[str, list[tuple[Key, int]]]:
        index = defaultdict(list)
        for example, names in enumerate(self.examples):
            for name in names:
                for word in set(name):
                    index[word].append((tuple(name), example))
        return index


def _least(trials: Sequence[tuple[float, bool]]) -> float | None:
    """From some names' sureness, and whether each was right: the least at which they were nearly always right."""
    ranked = sorted(trials)
    right = isotonic_regression([*(float(right) for _, right in ranked), 0.0]).x  # one wrong more, against luck
    sure = (value for (value, _), share in zip(ranked, right, strict=False) if share >= NEARLY_ALWAYS and value > 0)
    return min(sure, default=None)


def _has(keys: Key, key: Key) -> bool:
    return find_run(key, keys) is not None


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
