"""Pre-norm Transformer parts, with a decoder that takes any number of positions at a time.

Axes: B batch, H heads, R regions, T new positions, S all positions so far, W width.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from fewcap.paper.captioners.layers import perceptron
from fewcap.sources.config import CaptionerConfig
from fewcap.sources.words.layers import blocking


def waves(values: Tensor, count: int, base: float) -> Tensor:
    """[..., 2 count]: sines and cosines at the frequencies base ** (-k / count)."""
    angles = values[..., None] * base ** -(torch.arange(count, device=values.device) / count)
    return torch.cat([angles.sin(), angles.cos()], dim=-1)


class Attention(nn.Module):
    def __init__(self, config: CaptionerConfig) -> None:
        super().__init__()
        self.heads = config.heads
        self.query, self.key, self.value, self.output = (nn.Linear(config.width, config.width) for _ in range(4))

    def remember(self, source: Tensor, codes: Tensor | float = 0.0) -> Tensor:
        """[B, S, 2 W]: keys, which also see `codes`, and values."""
        return torch.cat([self.key(source + codes), self.value(source)], dim=2)

    def forward(self, queries: Tensor, remembered: Tensor, bias: Tensor | None) -> Tensor:
        """`bias` is added to the logits [B, H, T, S]."""
        parts = (self.query(queries), *remembered.chunk(2, dim=2))
        query, key, value = (part.unflatten(2, (self.heads, -1)).transpose(1, 2) for part in parts)
        return self.output(F.scaled_dot_product_attention(query, key, value, bias).transpose(1, 2).flatten(2))


class Geometry(nn.Module):
    """The Object Relation Transformer's bias on attention [B, H, R, R], from each pair of boxes."""

    def __init__(self, heads: int) -> None:
        super().__init__()
        self.weights = nn.Linear(64, heads)

    def forward(self, boxes: Tensor) -> Tensor:
        centres, sizes = (boxes[..., :2] + boxes[..., 2:]) / 2, boxes[..., 2:] - boxes[..., :2] + 1
        offsets = ((centres[:, :, None] - centres[:, None]).abs() / sizes[:, :, None]).clamp_min(1e-3)
        logs = torch.cat([offsets, sizes[:, :, None] / sizes[:, None]], dim=3).log()
        return self.weights(waves(100 * logs, 8, 1000).flatten(3)).clamp_min(1e-6).log().permute(0, 3, 1, 2)


class Block(nn.Module):
    """Self-attention, then attention to a source if it `listens`, then a feed-forward layer."""

    def __init__(self, config: CaptionerConfig, listens: bool = False) -> None:
        super().__init__()
        self.norms = nn.ModuleList(nn.LayerNorm(config.width) for _ in range(2 + listens))
        self.own, self.cross = Attention(config), Attention(config) if listens else None
        self.feed_forward = perceptron(config.width, 4 * config.width, config.width)
        self.dropout = nn.Dropout(config.dropout)

    def forward(
        self, x: Tensor, past: Tensor, bias: Tensor, source: tuple[Tensor, ...] = (), codes: Tensor | float = 0.0
    ) -> tuple[Tensor, Tensor]:
        """`past` holds the earlier positions' keys and values, and comes back with these added."""
        normed = self.norms[0](x)
        past = torch.cat([past, self.own.remember(normed, codes)], dim=1)
        x = x + self.dropout(self.own(normed + codes, past, bias))
        if self.cross:
            x = x + self.dropout(self.cross(self.norms[2](x), *source))
        return x + self.dropout(self.feed_forward(self.norms[1](x))), past


class Encoder(nn.Module):
    def __init__(self, config: CaptionerConfig, geometric: bool = False) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(Block(config) for _ in range(config.layers))
        self.geometries = nn.ModuleList(Geometry(config.heads) for _ in range(config.layers * geometric))
        self.norm = nn.LayerNorm(config.width)

    def forward(self, x: Tensor, real: Tensor, boxes: Tensor | None = None, codes: Tensor | float = 0.0) -> Tensor:
        for number, block in enumerate(self.blocks):
            bias = blocking(real)[:, None, None] + (self.geometries[number](boxes) if self.geometries else 0)
            x, _ = block(x, x.new_zeros(len(x), 0, 2 * x.shape[2]), bias, codes=codes)
        return self.norm(x)


class Decoder(nn.Module):
    """Causal. Its past is [B, layers, S, 2 W]."""

    def __init__(self, config: CaptionerConfig, listens: bool = True) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(Block(config, listens) for _ in range(config.layers))
        self.norm = nn.LayerNorm(config.width)

    def remember(self, source: Tensor) -> Tensor:
        """[B, layers, R, 2 W]"""
        return torch.stack([block.get_submodule("cross").remember(source) for block in self.blocks], dim=1)  # type: ignore[operator]

    def start(self, count: int) -> Tensor:
        return self.norm.weight.new_zeros(count, len(self.blocks), 0, 2 * len(self.norm.weight))

    def forward(
        self, x: Tensor, past: Tensor, remembered: Tensor | None = None, real: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        positions = torch.arange(past.shape[2] + x.shape[1], device=x.device)
        new = positions[past.shape[2] :]
        x = x + waves(new, -(-x.shape[2] // 2), 10_000)[:, : x.shape[2]]
        causal, pasts = blocking(positions <= new[:, None]), []
        for number, block in enumerate(self.blocks):
            source = (
                () if remembered is None or real is None else (remembered[:, number], blocking(real)[:, None, None])
            )
            x, longer = block(x, past[:, number], causal, source)
            pasts.append(longer)
        return self.norm(x), torch.stack(pasts, dim=1)
