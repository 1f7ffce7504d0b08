"""How far a caption lies from the captions of its image's other views: the paper's L_intra.

Axes: B images, V views, S candidates from each view.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import torch
from torch import Tensor
from torch.nn import functional as F

from fewcap.graphs.distance import Clouds, wasserstein
from fewcap.graphs.matcher import GraphMatcher
from fewcap.selection.candidates import Candidates
from fewcap.selection.signals.graph import Watch
from fewcap.sources.images import ImageBatch
from fewcap.sources.words.word_table import describe_words


@dataclass(frozen=True)
class ViewDisagreement:
    matcher: GraphMatcher
    by_graphs: bool  # or else by mean word vectors, as in the paper's SSL ablation
    watch: Watch = lambda _: None

    def __call__(self, images: ImageBatch, candidates: Candidates) -> Tensor:
        """Each image's candidates must be as many from each of its views, in turn."""
        clouds = self.matcher.sentences(candidates.texts) if self.by_graphs else self._mean_words(candidates.texts)
        numbers = torch.arange(len(candidates.texts)).view(len(images), images.source.views, -1)  # [B, V, S]
        views, totals = [clouds.select(view.flatten()) for view in numbers.unbind(1)], torch.zeros(numbers.shape)
        each = numbers.shape[2]
        for first, second in combinations(range(len(views)), 2):
            self.watch(distances := wasserstein(views[first], views[second], self.matcher.config.epsilon, each))
            values = distances.values.view(-1, each, each)
            totals[:, first] += values.sum(2)
            totals[:, second] += values.sum(1)
        return totals.flatten(1) / ((len(views) - 1) * each)

    def _mean_words(self, texts: Sequence[str]) -> Clouds:
        sentences = [[*self.matcher.language.words(text), ""] for text in texts]
        rows = {word: row for row, word in enumerate(sorted({word for words in sentences for word in words}))}
        vectors = describe_words(list(rows), self.matcher)[0]
        means = torch.stack([vectors[[rows[word] for word in words]].mean(0) for words in sentences])
        return Clouds(F.normalize(means, dim=1)[:, None], torch.ones(len(means), 1))
