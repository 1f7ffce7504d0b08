"""AoANet: Huang et al., "Attention on Attention for Image Captioning", ICCV 2019."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from fewcap.sources.config import CaptionerConfig
from fewcap.sources.words.captioner import WordCaptioner
from fewcap.sources.words.inputs import Inputs
from fewcap.sources.words.layers import blocking, whole_image
from fewcap.sources.words.network import State, WordNetwork


class AttentionOnAttention(nn.Module):
    """Gates what attention found by how well it answers the query."""

    def __init__(self, width: int, dropout: float = 0.0) -> None:
        super().__init__()
        self.dropout = nn.Dropout(dropout)
        self.information_and_gate = nn.Linear(2 * width, 2 * width)

    def forward(self, query: Tensor, attended: Tensor) -> Tensor:
        return F.glu(self.information_and_gate(self.dropout(torch.cat([attended, query], dim=-1))))


class RefinerLayer(nn.Module):
    """Pre-norm residual self-attention with AoA, and no feed-forward block."""

    def __init__(self, config: CaptionerConfig) -> None:
        super().__init__()
        self.heads = config.heads
        self.norm = nn.LayerNorm(config.width)
        self.projection = nn.Linear(config.width, 3 * config.width)
        self.aoa = AttentionOnAttention(config.width, min(config.dropout, 0.3))

    def forward(self, regions: Tensor, real: Tensor) -> Tensor:
        normed = self.norm(regions)
        query, key, value = self.projection(normed).unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        attended = F.scaled_dot_product_attention(query, key, value, real[:, None, None])
        return regions + self.aoa(normed, attended.transpose(1, 2).flatten(2))


class AoANet(WordNetwork):
    def __init__(self, config: CaptionerConfig, feature_width: int, vocabulary_size: int) -> None:
        super().__init__(config, feature_width, vocabulary_size)
        width = config.width
        self.dropout = nn.Dropout(config.dropout)
        # The pooled vector lies in another space than the cells, and says more than any of them.
        self.pooled_embedding = nn.Linear(feature_width, width)
        self.cell_embedding = nn.Linear(feature_width, width)
        self.refiner = nn.ModuleList([*(RefinerLayer(config) for _ in range(config.layers)), nn.LayerNorm(width)])
        self.keys_and_values = nn.Linear(width, 2 * width)
        self.word_embedding = nn.Embedding(vocabulary_size, width)
        self.lstm = nn.LSTMCell(2 * width, width)
        self.query = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width))
        self.aoa = AttentionOnAttention(width)
        self.output = nn.Linear(width, vocabulary_size)

    def encode(self, inputs: Inputs) -> State:
        """[B, W], twice [B, R, heads, W / heads], and [B, R, 1, 1]."""
        embedded = [self.pooled_embedding(inputs.features[:, :1]), self.cell_embedding(inputs.features[:, 1:]).relu()]
        refined, (*layers, norm) = self.dropout(torch.cat(embedded, dim=1)), self.refiner
        for layer in layers:
            refined = layer(refined, inputs.real)
        refined = norm(refined)
        keys, values = self.keys_and_values(refined).unflatten(2, (2, self.config.heads, -1)).unbind(2)
        bias = blocking(inputs.real)[:, :, None, None]
        return whole_image(refined, inputs.real), keys.contiguous(), values.contiguous(), bias

    def start(self, memory: State) -> State:
        zeros = torch.zeros_like(memory[0])
        return zeros, zeros, zeros  # the LSTM's hidden state and cell, and the context

    def step(self, memory: State, state: State, tokens: Tensor) -> tuple[Tensor, State]:
        whole, keys, values, bias = memory
        hidden, cell, context = state
        inputs = torch.cat([self.dropout(self.word_embedding(tokens)), whole + context], dim=1)
        hidden, cell = self.lstm(inputs, (hidden, cell))
        query = self.query(hidden).view(len(tokens), 1, *keys.shape[2:]) * keys.shape[3] ** -0.5
        weights = ((query * keys).sum(3, keepdim=True) + bias).softmax(1)
        context = self.aoa(hidden, (weights * values).sum(1).flatten(1))
        return context, (hidden, cell, context)

    def logits(self, outputs: Tensor) -> Tensor:
        return self.output(self.dropout(outputs))


class AoANetCaptioner(WordCaptioner):
    architecture = AoANet
