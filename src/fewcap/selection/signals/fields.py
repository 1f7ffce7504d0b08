"""Whether a caption states what the user's records say of its image, and no other place, brand or date."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from fewcap.languages.generic import Language
from fewcap.selection.candidates import Candidates
from fewcap.sources.images import ImageBatch

CONTRADICTION = 20.0  # the cost of stating another value; that of leaving the image's own out is at most 1

Words = tuple[str, ...]


@dataclass(frozen=True)
class KnownFields:
    language: Language
    values: Mapping[str, Sequence[str]]  # of each column: those that would contradict another
    stated: Mapping[str, float]  # of each column: the share of the described captions that state their own value

    @classmethod
    def fit(
        cls,
        language: Language,
        described: Sequence[tuple[Mapping[str, str], Sequence[str]]],
        others: Sequence[Mapping[str, str]],
    ) -> "KnownFields":
        """From each described image's fields and captions, and the other images' fields.

        A value that people's captions use of other images, such as a brand called "Basics", contradicts nothing.
        """
        records = [*(fields for fields, _ in described), *others]
        every = {name: sorted({r[name] for r in records if name in r}) for name in sorted(set().union(*records))}
        reader, values, stated = cls(language, every, {}), {}, {}
        for name in every:
            said = [reader.read(text, name, own[name]) for own, texts in described if name in own for text in texts]
            ordinary = set().union(*(more for _, more in said))
            values[name] = [value for value in every[name] if tuple(language.words(value)) not in ordinary]
            stated[name] = sum(own for own, _ in said) / max(len(said), 1)
        return cls(language, values, stated)

    def __call__(self, images: ImageBatch, candidates: Candidates) -> Tensor:
        each = candidates.finished.shape[1]
        records = [original.context for original in images.originals for _ in range(each)]
        return torch.tensor(list(map(self._cost, candidates.texts, records))).view(-1, each)

    def read(self, text: str, column: str, value: str) -> tuple[bool, set[Words]]:
        """Whether it states this value, and which others it does. "West Virginia" does not state "Virginia"."""
        words, own, (known, longest) = self.language.words(text), tuple(self.language.words(value)), self._known[column]
        found, place = set(), 0
        while place < len(words):
            runs = (tuple(words[place : place + size]) for size in range(max(longest, len(own)), 0, -1))
            run = next((run for run in runs if run == own or run in known), ())
            found.add(run)
            place += len(run) or 1
        return bool(own) and own in found, found - {own, ()}

    def _cost(self, text: str, record: Mapping[str, str]) -> float:
        read = {name: self.read(text, name, value) for name, value in record.items() if name in self.values}
        return float(
            sum(self.stated[name] * (not own) + CONTRADICTION * bool(more) for name, (own, more) in read.items())
        )

    @cached_property
    def _known(self) -> dict[str, tuple[set[Words], int]]:
        sets = {name: {tuple(self.language.words(value)) for value in values} for name, values in self.values.items()}
        return {name: (known, max(map(len, known), default=0)) for name, known in sets.items()}
