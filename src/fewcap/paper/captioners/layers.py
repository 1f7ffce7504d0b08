"""Small parts that several architectures use.

Axes: B batch, R regions, T positions, W width.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from fewcap.sources.words.layers import blocking
from fewcap.sources.words.vocabulary import Caption


def padded(captions: Sequence[Caption], device: torch.device) -> tuple[Tensor, Tensor]:
    """Tokens [B, T], and which of them are real."""
    longest = max(1, *map(len, captions))
    tokens = torch.tensor([[*caption, *[-1] * (longest - len(caption))] for caption in captions], device=device)
    return tokens.clamp_min(0), tokens >= 0


def hinge(scores: Tensor, hardest: bool = True, margin: float = 0.2) -> Tensor:
    """[B]: the two-way ranking loss of scores [B, B], whose diagonal holds the true pairs."""
    true, others = scores.diagonal(), 1 - torch.eye(len(scores), device=scores.device)
    losses = torch.stack([(margin + side - true[:, None]).relu() * others for side in (scores, scores.T)])
    return (losses.amax(2) if hardest else losses.mean(2)).sum(0)


class RegionEmbedding(nn.Module):
    """The backbone's pooled vector lies in another space than its cells, so it has its own projection."""

    def __init__(self, feature_width: int, width: int, dropout: float) -> None:
        super().__init__()
        self.whole, self.part = nn.Linear(feature_width, width), nn.Linear(feature_width, width)
        self.dropout = nn.Dropout(dropout)

    def forward(self, features: Tensor) -> Tensor:
        return self.dropout(torch.cat([self.whole(features[:, :1]), self.part(features[:, 1:]).relu()], dim=1))


class AdditiveAttention(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.keys, self.query, self.score = nn.Linear(width, width), nn.Linear(width, width), nn.Linear(width, 1, False)

    def forward(self, query: Tensor, keys: Tensor, real: Tensor) -> Tensor:
        """Weights [B, R], for a query [B, W] and what `keys` made of the regions."""
        return (self.score((keys + self.query(query)[:, None]).tanh())[:, :, 0] + blocking(real)).softmax(1)


class AttentionPool(nn.Module):
    """[B, W], a learned mean of the real rows of [B, R, W]; zero where there are none."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.score = nn.Linear(width, 1, bias=False)

    def forward(self, values: Tensor, real: Tensor) -> Tensor:
        weights = self.score(values)[:, :, 0].masked_fill(~real, -1e9).softmax(1) * real
        return (weights[:, None] @ values)[:, 0]


def perceptron(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.ReLU(), nn.Linear(hidden, outputs))
