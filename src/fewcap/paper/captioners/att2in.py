"""Att2in2: Rennie et al., "Self-critical Sequence Training for Image Captioning", CVPR 2017."""

import torch
from torch import Tensor, nn

from fewcap.paper.captioners.layers import AdditiveAttention
from fewcap.paper.captioners.standard import Standard, StandardCaptioner
from fewcap.paper.presets import LONG_WARM_UP, published
from fewcap.runtime.config import Changes, merge
from fewcap.sources.config import CaptionerConfig
from fewcap.sources.words.inputs import Inputs
from fewcap.sources.words.network import State


class Att2in(Standard):
    """An LSTM whose gates see only the words. The image enters its cell's candidate, through a maxout."""

    def __init__(self, config: CaptionerConfig, feature_width: int, vocabulary_size: int) -> None:
        super().__init__(config, feature_width, vocabulary_size)
        width = config.width
        self.attention = AdditiveAttention(width)
        self.from_words, self.from_image = nn.Linear(2 * width, 5 * width), nn.Linear(width, 2 * width)

    def encode(self, inputs: Inputs) -> State:
        regions = self.region_embedding(inputs.features)
        return regions, self.attention.keys(regions), inputs.real

    def start(self, memory: State) -> State:
        zeros = torch.zeros_like(memory[0][:, 0])
        return zeros, zeros  # the hidden state and the cell

    def step(self, memory: State, state: State, tokens: Tensor) -> tuple[Tensor, State]:
        (enter, forget, show), candidate = self.gates_and_candidate(memory, state[0], tokens)
        cell = forget * state[1] + enter * candidate
        hidden = show * cell.tanh()
        return hidden, (hidden, cell)

    def gates_and_candidate(self, memory: State, hidden: Tensor, tokens: Tensor) -> tuple[State, Tensor]:
        regions, keys, real = memory
        attended = (self.attention(hidden, keys, real)[:, None] @ regions)[:, 0]
        sums = self.from_words(torch.cat([self.dropout(self.word_embedding(tokens).relu()), hidden], dim=1))
        gates, pieces = sums.split(3 * self.config.width, dim=1)
        return gates.sigmoid().chunk(3, dim=1), torch.maximum(*(pieces + self.from_image(attended)).chunk(2, dim=1))


class Att2inCaptioner(StandardCaptioner):
    architecture = Att2in
    paper_sizes = published(512, 1, 0.5, warm_up_rounds=30, rate=5e-4, rl_rate=5e-5)

    @classmethod
    def defaults(cls) -> Changes:
        return merge(super().defaults(), LONG_WARM_UP)
