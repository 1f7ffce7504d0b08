"""Controls: WGM with one part replaced by something simpler, to measure what that part adds."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from fewcap.graphs.distance import Clouds
from fewcap.graphs.nodes import EmbedTexts
from fewcap.methods.base import Context
from fewcap.methods.wgm import Wgm
from fewcap.selection.candidates import Candidates, Signal
from fewcap.selection.signals.views import ViewDisagreement
from fewcap.sources.images import ImageBatch
from fewcap.sources.protocol import Captioner
from fewcap.sources.words.word_table import describe_words

SCALE = 10.0  # makes the backbone's similarities vary among candidates about as much as W does


class ControlledWgm(Wgm):
    """WGM that obeys `wgm.shuffle_graphs`, `wgm.inter_by` and `wgm.intra_by`."""

    def __init__(self, context: Context, captioner: Captioner) -> None:
        super().__init__(context, captioner)
        self.shortlist *= self.config.inter_by == "graphs"
        self.graph_source = torch.arange(len(context.undescribed))
        if self.config.shuffle_graphs:
            order = torch.randperm(len(self.graph_source), generator=torch.Generator().manual_seed(context.seed))
            self.graph_source[order] = order.roll(1)

    def inter_signal(self) -> Signal:
        return (
            super().inter_signal() if self.config.inter_by == "graphs" else BackboneDistance(self.context.cache.texts)
        )

    def intra_signal(self) -> Signal:
        if self.config.intra_by == "graphs":
            return super().intra_signal()
        return ViewDisagreement(self._mean_words, self.matcher.config.epsilon, self.watch)

    def judging(self, images: ImageBatch) -> ImageBatch:
        return images.source.batch(self.graph_source[images.rows].tolist())

    def _mean_words(self, texts: Sequence[str]) -> Clouds:
        """Each caption as one point, as in the paper's SSL ablation."""
        sentences = [[*self.matcher.language.words(text), ""] for text in texts]
        rows = {word: row for row, word in enumerate(sorted({word for words in sentences for word in words}))}
        vectors = describe_words(list(rows), self.matcher)[0]
        means = torch.stack([vectors[[rows[word] for word in words]].mean(0) for words in sentences])
        return Clouds(F.normalize(means, dim=1)[:, None], torch.ones(len(means), 1))


@dataclass(frozen=True)
class BackboneDistance:
    """The backbone's own distance between an image and a caption."""

    embed: EmbedTexts

    def __call__(self, images: ImageBatch, candidates: Candidates) -> Tensor:
        texts = F.normalize(self.embed(candidates.texts), dim=1).unflatten(0, (len(images), -1))
        return SCALE * (1 - texts @ F.normalize(images.summaries()[:, :1], dim=2).mT)[:, :, 0]
