"""RSTNet: Zhang et al., "Captioning with Adaptive Attention on Visual and Non-Visual Words", CVPR 2021.

Axes: B batch, R regions, T new positions, W width.
"""

from dataclasses import replace

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from fewcap.paper.captioners.layers import padded, perceptron
from fewcap.paper.captioners.parallel import Parallel
from fewcap.paper.captioners.standard import Standard, StandardCaptioner
from fewcap.paper.captioners.transformer import Attention, Decoder, Encoder, waves
from fewcap.paper.presets import published
from fewcap.runtime.fitting import any_of, descend
from fewcap.sources.config import CaptionerConfig
from fewcap.sources.pairs import Pairs
from fewcap.sources.words.captioner import WordCaptioner
from fewcap.sources.words.inputs import Inputs
from fewcap.sources.words.layers import blocking
from fewcap.sources.words.network import State, without_dropout
from fewcap.sources.words.vocabulary import END

BATCH = 32


class LanguageModel(nn.Module):
    """Causal, unlike the BERT of the authors' code, which sees the words that are still to come."""

    def __init__(self, config: CaptionerConfig, vocabulary_size: int) -> None:
        super().__init__()
        self.word_embedding = nn.Embedding(vocabulary_size, config.width)
        self.decoder = Decoder(replace(config, layers=1), listens=False)
        self.output = nn.Linear(config.width, vocabulary_size)

    def forward(self, tokens: Tensor, past: Tensor) -> tuple[Tensor, Tensor]:
        return self.decoder(self.word_embedding(tokens), past)


class AdaptiveLayer(nn.Module):
    """Each head divides its attention among the regions and the language model's state at that position."""

    def __init__(self, config: CaptionerConfig) -> None:
        super().__init__()
        self.attention, self.signal = Attention(config), nn.Linear(config.width, config.width)
        self.feed_forward = perceptron(config.width, 4 * config.width, config.width)
        self.first_norm, self.last_norm = nn.LayerNorm(config.width), nn.LayerNorm(config.width)
        self.dropout = nn.Dropout(config.dropout)

    def forward(self, x: Tensor, language: Tensor, remembered: Tensor, real: Tensor) -> Tensor:
        count, length = x.shape[:2]
        own = torch.eye(length, dtype=torch.bool, device=x.device).expand(count, -1, -1)
        allowed = torch.cat([real[:, None].expand(-1, length, -1), own], dim=2)
        remembered = torch.cat([remembered, self.attention.remember(self.signal(language))], dim=1)
        x = self.first_norm(x + self.dropout(self.attention(x, remembered, blocking(allowed)[:, None])))
        return self.last_norm(x + self.dropout(self.feed_forward(x)))


class RSTNet(Standard, Parallel):
    def __init__(self, config: CaptionerConfig, feature_width: int, vocabulary_size: int) -> None:
        super().__init__(config, feature_width, vocabulary_size)
        self.encoder, self.decoder = Encoder(config, geometric=True), Decoder(config)
        self.language, self.adaptive = LanguageModel(config, vocabulary_size), AdaptiveLayer(config)

    def pretrain(self, captioner: WordCaptioner, pairs: Pairs, steps: int) -> None:
        def loss() -> Tensor:
            targets, real = padded(
                [captioner.target(pairs.texts[pair]) for pair in any_of(len(pairs), BATCH)], self.device
            )
            states, _ = self.language(F.pad(targets[:, :-1], (1, 0), value=END), self.language.decoder.start(BATCH))
            return F.cross_entropy(self.language.output(self.dropout(states[real])), targets[real])

        descend(self.language.parameters(), loss, steps)

    def encode(self, inputs: Inputs) -> State:
        width, centres = self.config.width, (inputs.boxes[..., :2] + inputs.boxes[..., 2:]) / 2
        codes = waves(2 * torch.pi * centres, -(-width // 4), 10_000).flatten(2)[..., :width]
        regions = self.encoder(self.region_embedding(inputs.features), inputs.real, inputs.boxes, codes)
        return self.decoder.remember(regions), self.adaptive.attention.remember(regions), inputs.real

    def start(self, memory: State) -> State:
        return self.decoder.start(len(memory[0])), self.language.decoder.start(len(memory[0]))

    def advance(self, memory: State, state: State, tokens: Tensor) -> tuple[Tensor, State]:
        remembered, for_adaptive, real = memory
        with torch.no_grad(), without_dropout(self.language):
            language, language_past = self.language(tokens, state[1])
        hidden, past = self.decoder(self.dropout(self.word_embedding(tokens)), state[0], remembered, real)
        return self.adaptive(hidden, language, for_adaptive, real), (past, language_past)


class RSTNetCaptioner(StandardCaptioner):
    architecture = RSTNet
    paper_sizes = published(512, 3, 0.1, batch_size=50, rate=1e-4, rl_rate=5e-6)
