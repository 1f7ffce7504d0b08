"""Up-Down: Anderson et al., "Bottom-Up and Top-Down Attention", CVPR 2018. GIC and SCS build on it."""

import torch
from torch import Tensor, nn

from fewcap.paper.captioners.layers import AdditiveAttention
from fewcap.paper.captioners.standard import Standard
from fewcap.sources.config import CaptionerConfig
from fewcap.sources.words.inputs import Inputs
from fewcap.sources.words.layers import whole_image
from fewcap.sources.words.network import State


class UpDown(Standard):
    """An output is the language LSTM's state, and then the attention on each region."""

    def __init__(self, config: CaptionerConfig, feature_width: int, vocabulary_size: int) -> None:
        super().__init__(config, feature_width, vocabulary_size)
        width = config.width
        self.attention_lstm, self.language_lstm = nn.LSTMCell(3 * width, width), nn.LSTMCell(2 * width, width)
        self.attention = AdditiveAttention(width)

    def encode(self, inputs: Inputs) -> State:
        regions = self.region_embedding(inputs.features)
        return whole_image(regions, inputs.real), regions, self.attention.keys(regions), inputs.real

    def start(self, memory: State) -> State:
        return (torch.zeros_like(memory[0]),) * 4  # each LSTM's hidden state and cell

    def step(self, memory: State, state: State, tokens: Tensor) -> tuple[Tensor, State]:
        whole, regions, keys, real = memory
        word = self.dropout(self.word_embedding(tokens))
        first = self.attention_lstm(torch.cat([state[2], whole, word], dim=1), state[:2])
        weights = self.attention(first[0], keys, real)
        second = self.language_lstm(torch.cat([(weights[:, None] @ regions)[:, 0], first[0]], dim=1), state[2:])
        return torch.cat([second[0], weights], dim=1), (*first, *second)
