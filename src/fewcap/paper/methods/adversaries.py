"""Parts for adversarial training. An adversary is part of its captioner, and shares its optimiser and checkpoint."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from fewcap.methods.losses import mean
from fewcap.paper.captioners.layers import padded
from fewcap.sources.words.vocabulary import Caption


def unmoved(module: nn.Module, inputs: Tensor) -> Tensor:
    """The module's output, with a gradient for its inputs and none for its weights."""
    return torch.func.functional_call(module, {name: w.detach() for name, w in module.named_parameters()}, inputs)


def reverse_gradient(values: Tensor) -> Tensor:
    return 2 * values.detach() - values


def verdict_loss(logits: Tensor, truth: bool) -> Tensor:
    return mean(F.softplus(-logits if truth else logits).flatten())


class SentenceCritic(nn.Module):
    """Tells the corpus's sentences from generated ones, at every prefix."""

    def __init__(self, width: int, vocabulary_size: int) -> None:
        super().__init__()
        self.word_embedding = nn.Embedding(vocabulary_size, width)
        self.lstm, self.verdict = nn.LSTM(width, width, batch_first=True), nn.Linear(width, 1)

    def forward(self, captions: Sequence[Caption]) -> tuple[Tensor, Tensor, Tensor]:
        """The logits [B, T], which of them are real, and the last states [B, W]."""
        tokens, real = padded(captions, self.verdict.weight.device)
        states = self.lstm(self.word_embedding(tokens))[0]
        return self.verdict(states)[:, :, 0], real, states[torch.arange(len(states)), real.sum(1) - 1]

    def loss(self, captions: Sequence[Caption], truth: bool) -> Tensor:
        logits, real, _ = self(captions)
        return verdict_loss(logits[real], truth)
