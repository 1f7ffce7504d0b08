"""What most of the paper's captioners share: embeddings of regions and words, the words' logits, and extra losses."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from fewcap.paper.captioners.layers import RegionEmbedding
from fewcap.runtime.config import Changes, merge
from fewcap.sources.config import CaptionerConfig, Recipe
from fewcap.sources.pairs import Pairs
from fewcap.sources.protocol import Materials, TokenValues
from fewcap.sources.words.captioner import WordCaptioner
from fewcap.sources.words.inputs import Inputs
from fewcap.sources.words.losses import TokenReward, cross_entropies, self_critical_losses
from fewcap.sources.words.network import Predictions, WordNetwork
from fewcap.sources.words.vocabulary import Caption


class Standard(WordNetwork):
    """Each output begins with the state that predicts the next word. An architecture may append more to it."""

    def __init__(self, config: CaptionerConfig, feature_width: int, vocabulary_size: int) -> None:
        super().__init__(config, feature_width, vocabulary_size)
        self.dropout = nn.Dropout(config.dropout)
        self.region_embedding = RegionEmbedding(feature_width, config.width, config.dropout)
        self.word_embedding = nn.Embedding(vocabulary_size, config.width)
        self.output = nn.Linear(config.width, vocabulary_size)

    def logits(self, outputs: Tensor) -> Tensor:
        return self.output(self.dropout(outputs[:, : self.config.width]))

    def pretrain(self, captioner: WordCaptioner, pairs: Pairs, steps: int) -> None:
        """Fit and freeze any part that is trained before the rest. `captioner` is the one that owns this network."""

    def effort(self, outputs: Tensor) -> Tensor:
        """[rows]: a cost of each output, in XE and in RL."""
        return outputs.new_zeros(len(outputs))

    def supervision(self, inputs: Inputs, captions: Sequence[Caption], predicted: Predictions) -> Tensor:
        """[tokens]: losses that go with each token's XE."""
        return predicted.logits.new_zeros(len(predicted.logits))

    def bonus(self, inputs: Inputs, captions: Sequence[Caption]) -> Tensor:
        """[B]: what RL adds to the CIDEr-D of each image's caption."""
        return torch.zeros(len(captions))


class StandardCaptioner(WordCaptioner):
    network: Standard
    paper_sizes: ClassVar[Changes]

    @classmethod
    def preset(cls, name: str) -> Changes:
        return merge(super().preset(name), cls.paper_sizes if name == "paper" else {})

    def prepare(self, recipe: Recipe, materials: Materials) -> None:
        super().prepare(recipe, materials)
        self.network.pretrain(self, materials.described, recipe.side_steps)

    def losses_of(self, inputs: Inputs, captions: Sequence[Caption], smoothing: float) -> TokenValues:
        losses, predicted = cross_entropies(self.network, inputs, captions, smoothing)
        losses = losses + self.network.effort(predicted.outputs) + self.network.supervision(inputs, captions, predicted)
        return TokenValues(losses, predicted.captions, list(map(len, captions)))

    def rewarded_losses(self, inputs: Inputs, reward: TokenReward, samples: int) -> Tensor:
        def with_bonus(captions: list[Caption], rows: list[int]) -> np.ndarray:
            return reward(captions, rows) + self.network.bonus(inputs[rows], captions).cpu().numpy()

        losses, predicted = self_critical_losses(self.network, inputs, with_bonus, samples, self.search.max_length)
        return losses + self.network.effort(predicted.outputs)
