"""The described examples' captions, indexed for retrieval.

Axes: E examples.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from fewcap.languages.generic import Language
from fewcap.metrics.cider import CiderD
from fewcap.sources.words.vocabulary import frequent

NEAREST = 8
SHARING = 4  # the power of two examples' cosine; so high that free captions share next to nothing
FORMULAS = 1.0  # the least predictability of such captions; free ones give 0.1 or 0.2
BLANK = "rareword"


@dataclass(frozen=True)
class Examples:
    captions: Sequence[Sequence[str]]  # of each of the image parser's examples
    language: Language

    def __len__(self) -> int:
        return len(self.captions)

    @cached_property
    def words(self) -> Callable[[str], tuple[str, ...]]:
        language = self.language
        return lru_cache(1 << 16)(lambda text: tuple(language.words(text)))

    @cached_property
    def sentences(self) -> list[list[tuple[str, ...]]]:
        return [[self.words(text) for text in group] for group in self.captions]

    @cached_property
    def written(self) -> set[tuple[str, ...]]:
        return {words for group in self.sentences for words in group}

    def is_written(self, text: str) -> bool:
        """Whether some example has these very words."""
        return self.words(text) in self.written

    def new_phrases(self, text: str) -> int:
        """How many of its runs of three words no example has."""
        return sum(run not in self._runs for run in _runs(self.words(text)))

    @cached_property
    def _runs(self) -> set[tuple[str, ...]]:
        return {run for words in self.written for run in _runs(words)}

    def cider(self, texts: Sequence[str], similarity: Tensor) -> tuple[Tensor, Tensor]:
        """Of each image's n texts against its k nearest examples [B, n, k], and those examples' shares [B, k, 1]."""
        weights, examples = similarity.topk(min(NEAREST, len(self)))
        each = examples.repeat_interleave(len(texts) // len(similarity), dim=0)
        scores = torch.from_numpy(self._scorer.scores([self.words(text) for text in texts], each.numpy())).float()
        return scores.unflatten(0, (len(similarity), -1)), F.normalize(weights, p=1, dim=1)[:, :, None]

    def predictability(self, texts: Sequence[str], similarity: Tensor) -> float:
        """The mean CIDEr-D of a text for each example against its nearest others. Sharing would hand its own back."""
        scores, shares = self.cider(texts, similarity)
        return (scores @ shares).mean().item()

    def are_formulas(self, similarity: Tensor) -> bool:
        """Whether they are a few sentences, used again and again. Rare words are blanked, as they may fill a slot."""
        counts = Counter(word for group in self.sentences for words in group for word in words)
        common = set(frequent(counts, 2))
        blanked = [
            [" ".join(w if w in common else BLANK for w in words) for words in group] for group in self.sentences
        ]
        firsts = [group[0] for group in self.captions]
        return replace(self, captions=blanked).predictability(firsts, similarity) >= FORMULAS

    @cached_property
    def sharing(self) -> Tensor:
        """[E, E]: how each shares its weight with the examples whose captions have nearly the same TF-IDF words."""
        bags = [Counter(word for words in group for word in words) for group in self.sentences]
        frequencies = Counter(word for bag in bags for word in bag)
        columns, counts = {word: n for n, word in enumerate(frequencies)}, torch.zeros(len(bags), len(frequencies))
        for row, bag in zip(counts, bags, strict=True):
            row[[columns[word] for word in bag]] = torch.tensor([*bag.values()], dtype=row.dtype)
        vectors = F.normalize(counts * (len(self) / torch.tensor([*frequencies.values()])).log(), dim=1)
        return F.normalize(nearest_only((vectors @ vectors.T).fill_diagonal_(1) ** SHARING), p=1, dim=1)

    def cosines_among(self, texts: Sequence[str]) -> np.ndarray:
        """[texts, texts], by their TF-IDF words and pairs of words. One that no example has is as rare as can be."""
        grams = [set(_grams(self.words(text))) for text in texts]
        every = sorted(set().union(*grams))
        rarity = np.log((len(self) + 2) / np.array([self._gram_counts[gram] + 1 for gram in every]))
        vectors = np.array([[gram in some for gram in every] for some in grams]) * rarity
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-9
        return vectors @ vectors.T

    @cached_property
    def _gram_counts(self) -> Counter[tuple[str, ...]]:
        return Counter(gram for group in self.sentences for gram in {g for words in group for g in _grams(words)})

    @cached_property
    def _scorer(self) -> CiderD:
        return CiderD(self.sentences)


def _runs(words: tuple[str, ...]) -> list[tuple[str, ...]]:
    """Those at the start and the end are padded."""
    return list(zip(("", "", *words), ("", *words), (*words, ""), strict=False))


def _grams(words: tuple[str, ...]) -> list[tuple[str, ...]]:
    return [words[start : start + size] for size in (1, 2) for start in range(len(words) - size + 1)]


def nearest_only(weights: Tensor) -> Tensor:
    """With all but each row's `NEAREST` greatest set to zero."""
    values, columns = weights.topk(min(NEAREST, weights.shape[1]))
    return torch.zeros_like(weights).scatter(1, columns, values)
