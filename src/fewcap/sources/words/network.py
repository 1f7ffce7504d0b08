"""The network of a word-level captioner, which is public as `fewcap.Captioner`.

Axes: B batch, R regions, D backbone width, V vocabulary.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import ClassVar, NamedTuple, TypeVar

import torch
from torch import Tensor, nn

from fewcap.runtime.devices import send
from fewcap.sources.config import CaptionerConfig
from fewcap.sources.words.inputs import Inputs
from fewcap.sources.words.vocabulary import END, Caption

AnyInputs = TypeVar("AnyInputs", bound=Inputs)
State = tuple[Tensor, ...]  # every tensor has the batch as its first axis


class Predictions(NamedTuple):
    """One row for each token of a batch of captions."""

    logits: Tensor  # [tokens, V]
    targets: Tensor  # [tokens]
    captions: Tensor  # [tokens], which caption of the batch
    positions: Tensor  # [tokens], where in its caption
    outputs: Tensor  # [tokens, ...], from which the logits came


class WordNetwork(nn.Module, ABC):
    """An architecture supplies `encode`, `start`, `step` and `logits`; the rest has defaults."""

    reads_regions: ClassVar[bool] = True  # if not, its features are one vector an image, and are used as they are
    region_mean: Tensor
    region_scale: Tensor
    is_content: Tensor  # [V], 1 for a word that decoding is penalised for repeating

    def __init__(self, config: CaptionerConfig, feature_width: int, vocabulary_size: int) -> None:
        super().__init__()
        self.config, self.feature_width = config, feature_width
        self.register_buffer("is_content", torch.zeros(vocabulary_size))
        if self.reads_regions:
            self.register_buffer("region_mean", torch.zeros(config.rows, feature_width))
            self.register_buffer("region_scale", torch.ones(config.rows, 1))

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

    def standardise(self, inputs: AnyInputs) -> AnyInputs:
        """Move the inputs to the network's device and standardise them. Padding becomes zero."""
        inputs = inputs.to(self.device)
        if not self.reads_regions:
            return inputs
        scale = inputs.real[..., None] / self.region_scale
        return replace(inputs, features=(inputs.features - self.region_mean) * scale)

    def encode_inputs(self, inputs: Inputs) -> State:
        """The memory of some images, whose features are not yet standardised."""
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
