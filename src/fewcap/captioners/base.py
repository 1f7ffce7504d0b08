"""The protocol that every captioner follows.

Axes: B batch, R regions, D backbone width, V vocabulary.
"""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, ClassVar, NamedTuple

import torch
from torch import Tensor, nn

from fewcap.captioners.inputs import Inputs
from fewcap.captioners.word_table import WordTable
from fewcap.config import require
from fewcap.devices import send
from fewcap.text.vocabulary import END, Caption

if TYPE_CHECKING:
    from fewcap.captioners.pairs import Pairs

State = tuple[Tensor, ...]  # every tensor has the batch as its first axis


@dataclass(frozen=True, kw_only=True)
class CaptionerConfig:
    width: int = 128
    layers: int = 1
    heads: int = 4
    dropout: float = 0.2
    grid: int = 3  # it sees the pooled vector and grid x grid cells
    regions: int = 0  # or else, up to this many of a detector's regions
    phrasing: float = 0.0  # the guided captioner's weight on what everyday English lets follow its last words

    def __post_init__(self) -> None:
        require(self, "at least 1", lambda value: value >= 1, "width", "layers", "heads")
        require(self, "a multiple of heads", lambda value: value % self.heads == 0, "width")
        require(self, "from 0 to below 1", lambda value: 0 <= value < 1, "dropout")
        require(self, "0 or more", lambda value: value >= 0, "regions", "phrasing")
        require(self, "from 1 to 7", lambda value: 1 <= value <= 7, "grid")

    @property
    def rows(self) -> int:
        """R, which counts the whole image."""
        return 1 + (self.regions or self.grid**2)


class Predictions(NamedTuple):
    """One row for each token of a batch of captions."""

    logits: Tensor  # [tokens, V]
    targets: Tensor  # [tokens]
    captions: Tensor  # [tokens], which caption of the batch
    positions: Tensor  # [tokens], where in its caption
    outputs: Tensor  # [tokens, ...], from which the logits came


class Captioner(nn.Module, ABC):
    """An architecture supplies `encode`, `start`, `step` and `logits`; the rest has defaults."""

    reads_regions: ClassVar[bool] = True
    reads_graph: ClassVar[bool] = False  # whether its features are the image parser's reading, in their place
    reads_labels: ClassVar[bool] = False
    region_mean: Tensor
    region_scale: Tensor
    is_content: Tensor  # [V], 1 for a word that decoding should be slow to repeat
    learned_likeness: Tensor | None  # see the module of that name; kept here since it too is learned from the targets

    def __init__(self, config: CaptionerConfig, feature_width: int, vocabulary_size: int) -> None:
        super().__init__()
        self.config, self.feature_width = config, feature_width
        self.register_buffer("is_content", torch.zeros(vocabulary_size))
        self.register_buffer("learned_likeness", None)
        if self.reads_regions:
            self.register_buffer("region_mean", torch.zeros(config.rows, feature_width))
            self.register_buffer("region_scale", torch.ones(config.rows, 1))

    @classmethod
    def build(
        cls, config: CaptionerConfig, feature_width: int, vocabulary_size: int, words: Callable[[], WordTable]
    ) -> "Captioner":
        """An untrained captioner. A stored one is made by the constructor, and then given its weights."""
        return cls(config, feature_width, vocabulary_size)

    @property
    def device(self) -> torch.device:
        return self.is_content.device

    @abstractmethod
    def encode(self, inputs: Inputs, /) -> State:
        """The memory: what decoding needs of some images, whose features are standardised. No step changes it."""

    @abstractmethod
    def start(self, memory: State) -> State:
        """The decoder's state before the first word."""

    @abstractmethod
    def step(self, memory: State, state: State, tokens: Tensor) -> tuple[Tensor, State]:
        """Read the previous tokens [B]; give an output for `logits`, and the next state."""

    @abstractmethod
    def logits(self, outputs: Tensor) -> Tensor:
        """[rows, V] for outputs of `step`, from one step or from many."""

    def pretrain(self, pairs: "Pairs", steps: int) -> None:
        """Fit or fill, and freeze, any part that is ready before the rest learns."""

    def effort(self, outputs: Tensor) -> Tensor:
        """[rows]: a cost of each output, in XE and in RL."""
        return outputs.new_zeros(len(outputs))

    def supervision(self, inputs: Inputs, captions: Sequence[Caption], predicted: Predictions) -> Tensor:
        """[tokens]: losses that go with each token's XE."""
        return predicted.logits.new_zeros(len(predicted.logits))

    def bonus(self, inputs: Inputs, captions: Sequence[Caption]) -> Tensor:
        """[B]: what RL adds to the CIDEr-D of each image's caption."""
        return torch.zeros(len(captions))

    def reorder(self, state: State, rows: Tensor | slice) -> State:
        """Select, repeat or drop rows of a state or a memory."""
        return tuple(tensor[rows] for tensor in state)

    def calibrate(self, inputs: Inputs, is_content: Sequence[bool]) -> None:
        """Measure the features' mean and spread on some training images, and note the content words."""
        self.is_content.copy_(torch.tensor(is_content))
        if not self.reads_regions:
            return
        alike = (
            [slice(1), slice(1, None)] if self.config.regions else [slice(n, n + 1) for n in range(self.config.rows)]
        )
        for rows in alike:  # each cell of a grid has its own, and a detector's regions share theirs
            if len(features := inputs.features[:, rows][inputs.real[:, rows]]):
                spread = (features - features.mean(0)).square().mean().sqrt()
                self.region_mean[rows], self.region_scale[rows] = features.mean(0), spread if spread > 1e-4 else 1

    def standardise(self, inputs: Inputs) -> Inputs:
        """From any device. Padding becomes zero."""
        inputs = inputs.to(self.device)
        if not self.reads_regions:
            return inputs
        scale = inputs.real[..., None] / self.region_scale
        return replace(inputs, features=(inputs.features - self.region_mean) * scale)

    def look(self, inputs: Inputs) -> State:
        """The memory of some images."""
        return self.encode(self.standardise(inputs))

    def teacher_force(self, memory: State, captions: Sequence[Caption]) -> Predictions:
        """Predict each token of each caption from the tokens before it. No step is spent on padding."""
        device = self.device
        packed = nn.utils.rnn.pack_sequence([torch.tensor(caption) for caption in captions], enforce_sorted=False)
        assert packed.sorted_indices is not None
        longest_first, words = send(packed.sorted_indices, device), send(packed.data, device)
        sizes = packed.batch_sizes.tolist()
        memory = self.reorder(memory, longest_first)
        state, tokens = self.start(memory), torch.full((len(captions),), END, device=device)
        outputs = []
        for targets in words.split(sizes):
            if len(targets) < len(tokens):
                live = slice(len(targets))
                memory, state, tokens = self.reorder(memory, live), self.reorder(state, live), tokens[live]
            output, state = self.step(memory, state, tokens)
            outputs.append(output)
            tokens = targets
        joined = torch.cat(outputs)
        return Predictions(
            self.logits(joined),
            words,
            torch.cat([longest_first[:size] for size in sizes]),
            send(torch.arange(len(sizes)).repeat_interleave(packed.batch_sizes), device),
            joined,
        )


def copy_of(captioner: Captioner) -> Captioner:
    """`to` gathers each recurrent layer's weights into one block again, or cuDNN would warn and do so at every call."""
    return copy.deepcopy(captioner).to(captioner.device)


@contextmanager
def without_dropout(module: nn.Module) -> Iterator[None]:
    """cuDNN's recurrent layers have a gradient only in training mode, so they keep it and lose just their dropout."""
    was_training = module.training
    rates = {part: part.dropout for part in module.modules() if isinstance(part, nn.RNNBase)}
    module.eval()
    for layer in rates:
        layer.train(torch.is_grad_enabled()).dropout = 0.0
    try:
        yield
    finally:
        module.train(was_training)
        for layer, rate in rates.items():
            layer.dropout = rate
