"""GIC: Zhou et al., "More Grounded Image Captioning by Distilling Image-Text Matching Model", CVPR 2020.

Axes: R regions, T words, W width.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from fewcap.languages.english.inflection import singular
from fewcap.paper.captioners.layers import hinge, padded
from fewcap.paper.captioners.standard import StandardCaptioner
from fewcap.paper.captioners.up_down import UpDown
from fewcap.paper.labels import word_shares
from fewcap.paper.presets import LONG_WARM_UP, published
from fewcap.runtime.config import Changes, merge
from fewcap.runtime.fitting import descend, some_of
from fewcap.sources.config import CaptionerConfig
from fewcap.sources.pairs import Pairs
from fewcap.sources.words.captioner import WordCaptioner
from fewcap.sources.words.inputs import Inputs
from fewcap.sources.words.layers import blocking
from fewcap.sources.words.network import Predictions
from fewcap.sources.words.vocabulary import Caption

SHARPNESS, POOLING, DISTILLATION = 9.0, 6.0, 0.1
BATCH, RATE = 32, 2e-3


class NounMatcher(nn.Module):
    """POS-SCAN: each word attends to the regions, and the score is how well the nouns match what they attend to."""

    is_noun: Tensor

    def __init__(self, feature_width: int, width: int, vocabulary_size: int) -> None:
        super().__init__()
        self.register_buffer("is_noun", torch.zeros(vocabulary_size, dtype=torch.bool))
        self.word_embedding = nn.Embedding(vocabulary_size, width)
        self.gru, self.projection = nn.GRU(width, width, batch_first=True), nn.Linear(feature_width, width)

    def forward(self, inputs: Inputs, captions: Sequence[Caption], across: bool = False) -> tuple[Tensor, Tensor]:
        """Attention [..., T, R] and a score, for each image with its own caption or, `across`, with every one."""
        tokens, real = padded(captions, self.is_noun.device)
        words = F.normalize(self.gru(self.word_embedding(tokens))[0], dim=2) * real[..., None]
        regions, blocked = F.normalize(self.projection(inputs.features), dim=2), blocking(inputs.real)[:, None]
        if across:
            regions, blocked = regions[:, None], blocked[:, None]
        cosines = words @ regions.mT
        attention = (SHARPNESS * F.normalize(F.leaky_relu(cosines, 0.1), dim=-2) + blocked).softmax(-1)
        lengths = (attention @ (regions @ regions.mT) * attention).sum(-1).clamp_min(1e-8).sqrt()  # of what is attended
        found = (attention * cosines).sum(-1) / lengths
        pooled = ((POOLING * found).exp() * (self.is_noun[tokens] & real)).sum(-1)
        return attention, (pooled + torch.e**-POOLING).log() / POOLING  # a caption with no noun scores -1


class GIC(UpDown):
    """Up-Down, whose attention at nouns is taught by a frozen matcher, which also adds to its reward."""

    def __init__(self, config: CaptionerConfig, feature_width: int, vocabulary_size: int) -> None:
        super().__init__(config, feature_width, vocabulary_size)
        self.matcher = NounMatcher(feature_width, config.width, vocabulary_size)

    def pretrain(self, captioner: WordCaptioner, pairs: Pairs, steps: int) -> None:
        objects = word_shares(pairs.texts, captioner.language)
        self.matcher.is_noun[[n for n, form in enumerate(captioner.vocabulary.forms) if singular(form) in objects]] = (
            True
        )

        def loss() -> Tensor:
            one_each = {pairs.owners[pair]: pair for pair in some_of(len(pairs), BATCH)}
            images, texts = pairs.select(list(one_each.values()))
            inputs, captions = captioner.inputs(images), list(map(captioner.target, texts))
            return hinge(self.matcher(self.standardise(inputs), captions, across=True)[1], hardest=False).mean()

        descend(self.matcher.parameters(), loss, steps, RATE)

    def supervision(self, inputs: Inputs, captions: Sequence[Caption], predicted: Predictions) -> Tensor:
        with torch.no_grad():
            taught = self.matcher(self.standardise(inputs), captions)[0][predicted.captions, predicted.positions]
        own, nouns = predicted.outputs[:, self.config.width :], self.matcher.is_noun[predicted.targets]
        divergence = F.kl_div((own + 1e-8).log(), taught, reduction="none").sum(1)
        return DISTILLATION * divergence * nouns / nouns.float().mean().clamp_min(1e-8)

    @torch.no_grad()
    def bonus(self, inputs: Inputs, captions: Sequence[Caption]) -> Tensor:
        return self.matcher(self.standardise(inputs), captions)[1]


class GICCaptioner(StandardCaptioner):
    architecture = GIC
    paper_sizes = published(1024, 1, 0.5, rate=5e-4, rl_rate=5e-5)

    @classmethod
    def defaults(cls) -> Changes:
        return merge(super().defaults(), LONG_WARM_UP)
