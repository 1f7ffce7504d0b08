"""AAT: Huang et al., "Adaptively Aligned Image Captioning via Adaptive Attention Time", NeurIPS 2019."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from fewcap.paper.captioners.layers import perceptron
from fewcap.paper.captioners.standard import Standard, StandardCaptioner
from fewcap.paper.captioners.transformer import Attention
from fewcap.paper.presets import published
from fewcap.sources.config import CaptionerConfig
from fewcap.sources.words.inputs import Inputs
from fewcap.sources.words.layers import blocking, whole_image
from fewcap.sources.words.network import State

MAX_STEPS, DOUBT, TIME_COST = 4, 1e-4, 1e-4


def halt(confidence: Tensor) -> tuple[Tensor, Tensor]:
    """Each step's weight [B, N] and the steps' cost [B], from each one's confidence. A row stops once it is sure."""
    doubt = F.pad((1 - confidence[:, :-1]).cumprod(1), (1, 0), value=1.0)
    taken = doubt > DOUBT
    costs = 1 + torch.arange(1, confidence.shape[1] + 1, device=confidence.device) * (1 - confidence)
    return F.normalize(confidence * doubt * taken, p=1, dim=1), (costs * taken).sum(1)


class AAT(Standard):
    """For each word, a second LSTM looks at the image from none to four times."""

    def __init__(self, config: CaptionerConfig, feature_width: int, vocabulary_size: int) -> None:
        super().__init__(config, feature_width, vocabulary_size)
        width = config.width
        self.reader, self.looker = nn.LSTMCell(2 * width, width), nn.LSTMCell(2 * width, width)
        self.reader_norm, self.looker_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.confidence = perceptron(width, width, 1)
        self.query, self.attention = nn.Linear(2 * width, width), Attention(config)

    def encode(self, inputs: Inputs) -> State:
        regions = self.region_embedding(inputs.features)
        return whole_image(regions, inputs.real), self.attention.remember(regions), blocking(inputs.real)[:, None, None]

    def start(self, memory: State) -> State:
        return (torch.zeros_like(memory[0]),) * 4  # each LSTM's hidden state and cell

    def step(self, memory: State, state: State, tokens: Tensor) -> tuple[Tensor, State]:
        whole, remembered, bias = memory
        word = self.dropout(self.word_embedding(tokens))
        read, read_cell = self.reader(torch.cat([word, whole + state[2]], dim=1), state[:2])
        read, (hidden, cell) = self.reader_norm(read), state[2:]
        states, confidence = [torch.cat([read, read_cell], dim=1)], self.confidence(read).sigmoid()
        for _ in range(MAX_STEPS):
            if not torch.is_grad_enabled() and (1 - confidence).prod(1).max() <= DOUBT:
                break  # but training must give every process the same gradients to share
            query = self.query(torch.cat([read, hidden], dim=1))
            attended = self.attention(query[:, None], remembered, bias)[:, 0]
            hidden, cell = self.looker(torch.cat([attended, query], dim=1), (hidden, cell))
            hidden = self.looker_norm(hidden)
            states.append(torch.cat([hidden, cell], dim=1))
            confidence = torch.cat([confidence, self.confidence(hidden).sigmoid()], dim=1)
        weights, cost = halt(confidence)
        hidden, cell = (weights[:, None] @ torch.stack(states, dim=1))[:, 0].chunk(2, dim=1)
        return torch.cat([hidden, cost[:, None]], dim=1), (read, read_cell, hidden, cell)

    def effort(self, outputs: Tensor) -> Tensor:
        return TIME_COST * outputs[:, -1]


class AATCaptioner(StandardCaptioner):
    architecture = AAT
    paper_sizes = published(1024, 1, 0.5, warm_up_rounds=20, rate=1e-4, rl_rate=1e-5, rate_decay=0.894)
