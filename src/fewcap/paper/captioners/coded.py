"""Captioners that reduce an image to one vector, its code. Their decoder can also decode a sentence's code."""

from abc import abstractmethod

import torch
from torch import Tensor, nn

from fewcap.paper.captioners.parallel import Parallel
from fewcap.sources.config import CaptionerConfig
from fewcap.sources.words.inputs import Inputs
from fewcap.sources.words.network import State


class CodeDecoder(Parallel):
    """An LSTM that is fed the code with every word. Its features are codes [B, any], of about unit spread."""

    reads_regions = False

    def __init__(self, config: CaptionerConfig, feature_width: int, vocabulary_size: int) -> None:
        super().__init__(config, feature_width, vocabulary_size)
        self.dropout, self.entry = nn.Dropout(config.dropout), nn.Linear(feature_width, config.width)
        self.word_embedding = nn.Embedding(vocabulary_size, config.width)
        self.lstm = nn.LSTM(2 * config.width, config.width, batch_first=True)
        self.output = nn.Linear(config.width, vocabulary_size)

    def encode(self, inputs: Inputs) -> State:
        return (self.entry(inputs.features),)

    def start(self, memory: State) -> State:
        return (torch.zeros_like(memory[0]),) * 2

    def advance(self, memory: State, state: State, tokens: Tensor) -> tuple[Tensor, State]:
        words = self.word_embedding(tokens)
        return run_lstm(self.lstm, self.dropout(torch.cat([words, memory[0][:, None].expand_as(words)], dim=2)), state)

    def logits(self, outputs: Tensor) -> Tensor:
        return self.output(self.dropout(outputs))


class Coded(Parallel):
    def __init__(self, config: CaptionerConfig, feature_width: int, vocabulary_size: int, code_width: int) -> None:
        super().__init__(config, feature_width, vocabulary_size)
        self.decoder = CodeDecoder(config, code_width, vocabulary_size)

    @abstractmethod
    def code(self, inputs: Inputs) -> Tensor:
        """The code of each image, from standardised inputs."""

    def encode(self, inputs: Inputs) -> State:
        return self.decoder.encode(Inputs.of(self.code(inputs)))

    def start(self, memory: State) -> State:
        return self.decoder.start(memory)

    def advance(self, memory: State, state: State, tokens: Tensor) -> tuple[Tensor, State]:
        return self.decoder.advance(memory, state, tokens)

    def logits(self, outputs: Tensor) -> Tensor:
        return self.decoder.logits(outputs)


def run_lstm(lstm: nn.LSTM, inputs: Tensor, state: State) -> tuple[Tensor, State]:
    """Run an LSTM whose state has the batch as its first axis."""
    outputs, (hidden, cell) = lstm(inputs, (state[0][None].contiguous(), state[1][None].contiguous()))
    return outputs, (hidden[0], cell[0])
